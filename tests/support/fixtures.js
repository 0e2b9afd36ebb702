import { randomUUID } from "node:crypto";
import { test as base, expect } from "@playwright/test";
import { Api } from "./api.js";
import { startEmulator, hasEmulator, startPubscope } from "./processes.js";
import { DashboardPage } from "./dashboard-page.js";

/** Skips a test that needs gcloud or Google's emulator where they are missing. In CI that is a failure. */
export function requireGoogleTools() {
  if (!hasEmulator && process.env.CI) throw new Error("gcloud with its Pub/Sub emulator is not installed");
  test.skip(!hasEmulator, "skipped: gcloud with its Pub/Sub emulator is not installed");
}

export const test = base.extend({
  backend: ["embedded", { option: true, scope: "worker" }],

  /** pubscope. `upstream` is the server that the user's services connect to. Tests share both, one project each. */
  server: [
    async ({ backend }, use) => {
      if (backend === "emulator" && !hasEmulator) return use(undefined);
      const emulator = backend === "emulator" ? await startEmulator() : undefined;
      const server = await startPubscope(emulator ? ["--emulator", emulator.host] : ["--in-memory"]);
      await use({ ...server, upstream: emulator ?? server });
      await server.stop();
      await emulator?.stop();
    },
    { scope: "worker" },
  ],

  /** Goes through pubscope, so that on the emulator a subscription has its shadows as soon as it is created. */
  api: async ({ server }, use) => {
    if (!server) requireGoogleTools();
    const api = new Api(server.url, `p-${randomUUID().slice(0, 8)}`);
    await use(api);
    for (const { name } of await api.listResources("subscriptions"))
      await api.sendRequest("DELETE", name.split("/").slice(2).join("/"));
  },

  /** Any exception, panic or Content Security Policy violation fails the test. */
  context: async ({ context }, use) => {
    const pageErrors = [];
    context.on("weberror", (error) => pageErrors.push(error.error().stack));
    context.on(
      "console",
      (consoleMessage) =>
        /Content.Security.Policy|panicked/.test(consoleMessage.text()) && pageErrors.push(consoleMessage.text()),
    );
    await use(context);
    expect(pageErrors).toEqual([]);
  },

  ui: ({ page, api }, use) => use(new DashboardPage(page, api.url, api.project)),

  /** Awaits and returns a resource, and calls its `stop` after the test. */
  registerCleanup: async ({ backend: _backend }, use) => {
    const resources = [];
    await use(async (pendingResource) => {
      const resource = await pendingResource;
      resources.push(resource);
      return resource;
    });
    for (const resource of resources.toReversed()) await resource.stop();
  },
});

export { expect };
