// Outages and transient errors, through the options and errors of the npm API. The Rust tests cover the timing.
import { decodeText, generateArray } from "../support/api.js";
import { test } from "../support/client.js";
import { expect } from "../support/fixtures.js";
import { createErrorResponse } from "../support/google.js";
import { startWorker } from "../support/package.js";
import { startHttpServer } from "../support/processes.js";

test("retryTimeoutSeconds limits the retries of a publish", async ({ connect }) => {
  let requestCount = 0;
  const pubsub = await connect(() => (requestCount++, createErrorResponse("UNAVAILABLE", "Down.")), {
    retryTimeoutSeconds: 0,
  });
  await expect(pubsub.topic("orders").publishMessage({ data: "x" })).rejects.toMatchObject({ status: "UNAVAILABLE" });
  expect(requestCount).toBe(1);
});

test("in a Worker a publish times out by default before the runtime would cancel it", async ({
  installed,
  registerCleanup,
}) => {
  const unavailable = await registerCleanup(startHttpServer((_, response) => response.writeHead(503).end()));
  const source = `import { PubSub } from "pubscope";
    const topic = new PubSub({ projectId: "p", apiEndpoint: "${unavailable.url}" }).topic("orders");
    export default { async fetch(request) {
      if (request.method !== "POST") return new Response();
      topic.publishMessage({ data: "x" }).catch(() => {});
      return new Response(await topic.flush().catch((error) => error.status));
    } };`;
  const { url } = await registerCleanup(startWorker(installed.directory, source));
  expect(await (await fetch(url, { method: "POST" })).text()).toBe("UNAVAILABLE");
});

test("a token callback that throws is retried, and a subscriber reports it", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders");
  let remainingFailures = 1;
  const token = () => {
    if (remainingFailures-- > 0) throw new Error("token service down");
    return "token";
  };
  const pubsub = await connect(undefined, { token });
  await pubsub.topic("orders").publishMessage({ data: "x" });
  // Five attempts to read the settings, and then the first pull.
  remainingFailures = 6;
  const errors = [];
  const subscription = pubsub.subscription("workers", { onError: (error) => errors.push(error) });
  expect(await subscription.drain(() => {}, { maxMessages: 1 })).toMatchObject({ acked: 1 });
  expect(errors).toMatchObject([{ status: "UNAUTHENTICATED", message: expect.stringContaining("token service down") }]);
});

test("a subscription that is created after its subscriber starts is consumed", async ({ connect, api }) => {
  const errorStatuses = [];
  const payloads = [];
  const subscription = (await connect()).subscription("workers");
  subscription
    .on("error", (error) => errorStatuses.push(error.status))
    .on("message", (message) => (payloads.push(message.text()), message.ack()));
  await expect.poll(() => errorStatuses).toContain("NOT_FOUND");
  await api.createSubscription("workers", "orders");
  await api.publish("orders", ["late"]);
  await expect.poll(() => payloads, { timeout: 20_000 }).toEqual(["late"]);
  await subscription.close();
});

test("an endpoint that never responds is reported", async ({ connect }) => {
  const errorStatuses = [];
  const pubsub = await connect(() => new Promise(() => {}));
  const subscription = pubsub
    .subscription("workers", { onError: (error) => errorStatuses.push(error.status) })
    .on("message", () => {});
  await expect.poll(() => errorStatuses, { timeout: 20_000 }).toEqual(["DEADLINE_EXCEEDED"]);
  await subscription.close();
});

test("drain finds a backlog that immediate pulls do not return, unless its idle timeout is 0", async ({
  connect,
  api,
}) => {
  await api.createSubscription("workers", "orders");
  await api.publish("orders", generateArray(5, String));
  const subscription = (
    await connect((_request, _forward, body) => (body.returnImmediately ? [200, {}] : undefined))
  ).subscription("workers");
  expect(await subscription.drain(() => {}, { idleTimeoutSeconds: 0 })).toMatchObject({ acked: 0 });
  expect(await subscription.drain(() => {})).toMatchObject({ acked: 5 });
  expect((await api.pull("workers")).map(decodeText)).toEqual([]);
});

test("subscriptions that share a dedupe store each handle a message, and keys from 0.1.0 still count", async ({
  connect,
  api,
}) => {
  for (const id of ["billing", "audit"]) await api.createSubscription(id, "orders");
  await api.publish("orders", ["old", "new"]);
  const pubsub = await connect();
  const dedupe = { key: (message) => message.text(), store: new Set(["old"]) };
  for (const id of ["billing", "audit"]) {
    expect(await pubsub.subscription(id, { dedupe }).drain(() => {}, { maxMessages: 2 })).toEqual({
      acked: 1,
      nacked: 0,
      duplicates: 1,
    });
  }
  expect([...dedupe.store]).toEqual([
    "old",
    `${api.getResourceName("subscriptions", "billing")}/new`,
    `${api.getResourceName("subscriptions", "audit")}/new`,
  ]);
});
