// The packed npm package in each runtime, and the examples.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { decodeText } from "../support/api.js";
import { test as base, expect } from "../support/fixtures.js";
import { installPackage, getToolPath, startWorker } from "../support/package.js";
import { launchProcess, repositoryRoot, runCommand } from "../support/processes.js";
import { serveDirectory } from "../support/site.js";

const ROUND_TRIP = `
  import { PubSub } from "pubscope";
  export async function roundTrip(options) {
    const pubsub = new PubSub(options);
    const subscription = await pubsub.topic("orders").subscription("workers").createWithTopic();
    await Promise.all([1, 2, 3].map((json) => pubsub.topic("orders").publishMessage({ json, attributes: { from: "é" }, orderingKey: "k" })));
    const seen = [];
    for await (const message of subscription) {
      message.ack();
      const encodings = [message.data.toString(), message.data.toString("hex"), message.data.toString("base64"), message.length];
      if (seen.push([message.json() + message.attributes.from, ...encodings].join(" ")) === 3) break;
    }
    return [...seen, await pubsub.topic("missing").publishMessage({ data: "x" }).catch((error) => error instanceof Error && error.status)].join();
  }`;
const EXPECTED_OUTPUT = "1é 1 31 MQ== 1,2é 2 32 Mg== 1,3é 3 33 Mw== 1,NOT_FOUND";

const test = base.extend({
  project: async ({ server, api }, use) => {
    const { directory } = await installPackage();
    writeFileSync(join(directory, "round-trip.js"), ROUND_TRIP);
    const roundTripCall = `roundTrip(${JSON.stringify({ projectId: api.project, apiEndpoint: server.upstream.url })})`;
    await use({ directory, roundTripCall, imports: 'import { roundTrip } from "./round-trip.js";' });
  },
});

for (const [name, command, args] of [
  ["Node", "node", []],
  ["Deno", getToolPath("deno"), ["run", "--allow-read", "--allow-net=127.0.0.1,localhost"]],
]) {
  test(`${name} publishes and consumes, and then exits`, async ({
    project: { directory, roundTripCall, imports },
    api,
  }) => {
    writeFileSync(join(directory, "main.js"), `${imports} console.log(await ${roundTripCall});`);
    expect((await runCommand(command, [...args, "main.js"], { cwd: directory, timeout: 15_000 })).trim()).toBe(
      EXPECTED_OUTPUT,
    );
    await api.callMethod("PUT", "snapshots/after", { subscription: api.getResourceName("subscriptions", "workers") });
    await api.callMethod("POST", "subscriptions/workers:seek", { snapshot: api.getResourceName("snapshots", "after") });
    expect(await api.pull("workers")).toEqual([]);
  });
}

test("a drain leaves no pull open that would take the next message", async ({ server, api }) => {
  const { PubSub } = await (await installPackage()).load();
  await api.createSubscription("workers", "orders");
  const subscription = new PubSub({ projectId: api.project, apiEndpoint: server.upstream.url }).subscription("workers");
  expect(await subscription.drain(() => {}, { idleTimeoutSeconds: 1 })).toMatchObject({ acked: 0 });
  await api.publish("orders", ["next"]);
  expect((await api.pull("workers")).map(decodeText)).toEqual(["next"]);
});

test("Chromium publishes and consumes, through Vite", async ({
  project: { directory, roundTripCall, imports },
  page,
  registerCleanup,
}) => {
  writeFileSync(
    join(directory, "index.html"),
    `<meta charset="utf-8"><script type="module">${imports} ${roundTripCall}.then((output) => document.body.append(output));</script>`,
  );
  await runCommand(getToolPath("vite"), ["build"], { cwd: directory });
  await page.goto((await registerCleanup(serveDirectory(join(directory, "dist")))).url);
  await expect(page.locator("body")).toHaveText(EXPECTED_OUTPUT);
});

test("workerd publishes and consumes", async ({ project: { directory, roundTripCall, imports }, registerCleanup }) => {
  const source = `${imports} export default { fetch: async (request) => new Response(request.method === "POST" ? await ${roundTripCall} : "") };`;
  expect(
    await (await fetch((await registerCleanup(startWorker(directory, source))).url, { method: "POST" })).text(),
  ).toBe(EXPECTED_OUTPUT);
});

test("the example Worker publishes webhooks, many at a time", async ({ project, server, api, registerCleanup }) => {
  const source = readFileSync(join(repositoryRoot, "crates/js/examples/webhook-worker.ts"), "utf8");
  const { url } = await registerCleanup(
    startWorker(project.directory, source, { PROJECT: api.project, ENDPOINT: server.upstream.url }),
  );
  await api.createSubscription("hooks", "webhooks");
  const bodies = Array.from({ length: 20 }, (_, index) => `event ${index}`);
  const responses = await Promise.all(bodies.map((body) => fetch(`${url}/github`, { method: "POST", body })));
  expect(responses.map(({ status }) => status)).toEqual(bodies.map(() => 202));
  expect((await api.pull("hooks")).map(decodeText).sort()).toEqual(bodies.sort());
});

test("requests to a Worker share an ordering key and a flush", async ({ project, server, api, registerCleanup }) => {
  await api.createSubscription("workers", "orders");
  const source = `import { PubSub } from "pubscope";
    const topic = new PubSub(${JSON.stringify({ projectId: api.project, apiEndpoint: server.upstream.url })}).topic("orders");
    let next = 0;
    export default { async fetch(request) {
      for (let n = 0; n < 3 && request.method === "POST"; n++) topic.publishMessage({ json: next++, orderingKey: "k" });
      return new Response(await topic.flush());
    } };`;
  const { url } = await registerCleanup(startWorker(project.directory, source));
  const responses = await Promise.all(Array.from({ length: 15 }, () => fetch(url, { method: "POST" })));
  expect(responses.filter(({ ok }) => !ok)).toEqual([]);
  expect((await api.pull("workers")).map(decodeText)).toEqual(Array.from({ length: 45 }, (_, index) => `${index}`));
});

test("the native example handles two subscriptions, reports a bad payload and stops cleanly", async ({
  server,
  api,
  registerCleanup,
  backend,
}) => {
  const example = await registerCleanup(
    launchProcess(join(repositoryRoot, "target/debug/examples/worker"), [api.project], {
      env: { PUBSUB_EMULATOR_HOST: server.upstream.host },
    }),
  );
  await example.waitForOutput(/ready/);
  await api.createSubscription("inbox", "orders-dead");
  await api.publish("orders", ['{"id":7}', "junk"]);
  for (const expectedLine of [/billed 7/, /audited junk/, /its payload did not decode/])
    await example.waitForOutput(expectedLine);
  // The emulator can't dead-letter with ordering on.
  if (backend === "embedded")
    await expect.poll(async () => (await api.pull("inbox")).map(decodeText)).toEqual(["junk"]);
  expect(await example.stop("SIGINT")).toBe(0);
  expect(example.output).toContain("billing 1 and auditing 2");
});
