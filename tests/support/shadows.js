import { Api } from "./api.js";
import { startPubscope, startHttpServer } from "./processes.js";

/** Returns every resource that pubscope has created on `emulator`. */
export async function listInternalResources(emulator) {
  const api = new Api(emulator.url, "pubscope-shadows");
  return (
    await Promise.all(["subscriptions", "snapshots", "topics"].map((collection) => api.listResources(collection)))
  ).flat();
}

export function startOnEmulator(emulator, ...flags) {
  return startPubscope(["--emulator", emulator.host, "--project", "app", ...flags]);
}

/** Starts pubscope on a proxy of `emulator`. `intercept` receives each request and a function that forwards it. */
export async function startBehindProxy(emulator, registerCleanup, intercept) {
  const proxy = await registerCleanup(
    startHttpServer(async (request, response, body) => {
      const options = {
        method: request.method,
        headers: { "content-type": "application/json" },
        ...(body.length > 0 && { body }),
      };
      const upstream = await intercept(request, () => fetch(emulator.url + request.url, options));
      response.writeHead(upstream.status, { "content-type": "application/json" }).end(await upstream.text());
    }),
  );
  return registerCleanup(startOnEmulator({ host: `127.0.0.1:${proxy.port}` }));
}
