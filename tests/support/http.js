import { request } from "node:http";

/** Sends a request with any `Host` and `Origin`, which `fetch` does not allow. */
export function sendHttpRequest(server, path, { method = "GET", headers = {}, body } = {}) {
  return new Promise((resolve, reject) => {
    const clientRequest = request({ host: "127.0.0.1", port: server.port, path, method, headers }, async (response) => {
      const bytes = Buffer.concat(await response.toArray());
      resolve({
        status: response.statusCode,
        headers: response.headers,
        bytes,
        get text() {
          return String(bytes);
        },
      });
    });
    clientRequest.on("error", reject).end(body);
  });
}
