// The npm package, installed, and connected through a proxy whose requests a test can intercept.
import { test as base } from "./fixtures.js";
import { installPackage } from "./package.js";
import { startHttpServer } from "./processes.js";

export const test = base.extend({
  installed: [async ({ backend: _backend }, use) => use(await installPackage()), { scope: "worker" }],
  /**
   * A client behind a proxy. `interceptRequest` may return `[status, body]` or "drop" to replace the broker's response.
   */
  connect: async ({ installed, api, registerCleanup }, use) => {
    const { PubSub } = await installed.load();
    await use(async (interceptRequest = () => {}, options = {}) => {
      const proxy = await registerCleanup(
        startHttpServer(async (request, response, body) => {
          const abortController = new AbortController();
          response.on("close", () => abortController.abort());
          const forward = async () => {
            const brokerResponse = await fetch(api.url + request.url, {
              method: request.method,
              signal: abortController.signal,
              ...(body.length > 0 && { body }),
            });
            return [brokerResponse.status, await brokerResponse.json()];
          };
          const result =
            (await interceptRequest(request, forward, body.length > 0 ? JSON.parse(body) : {})) ?? (await forward());
          if (result === "drop") response.destroy();
          else response.writeHead(result[0]).end(JSON.stringify(result[1]));
        }),
      );
      return new PubSub({ projectId: api.project, apiEndpoint: proxy.url, ...options });
    });
  },
});
