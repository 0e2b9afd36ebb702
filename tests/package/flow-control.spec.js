// How many messages a subscriber leases, and when it nacks them.
import { generateArray } from "../support/api.js";
import { test } from "../support/client.js";
import { expect } from "../support/fixtures.js";
import { createErrorResponse } from "../support/google.js";
import { sleep } from "../support/processes.js";

const CONCURRENT_PULL_COUNT = 2;
const MAX_PULL_RESPONSE_BYTES = 10e6;

const createKeyedMessages = (count) => generateArray(count, (index) => ({ data: `${index}`, orderingKey: "k" }));

test("leaving a loop early dead-letters nothing, and a long loop still prefetches", async ({ connect, api }) => {
  await api.createSubscription("inbox", "dead");
  await api.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await api.publish("orders", generateArray(100, String));
  let pullCount = 0;
  const subscription = (await connect(({ url }) => void (pullCount += url.endsWith(":pull")))).subscription("workers");
  const consumeMessages = async (count) => {
    for await (const message of subscription) if ((message.ack(), --count === 0)) break;
  };
  for (let run = 0; run < 6; run++) await consumeMessages(1);
  expect(await api.pull("inbox")).toEqual([]);
  await api.publish("orders", generateArray(3000, String));
  await consumeMessages(3094);
  expect(pullCount).toBeLessThan(500);
});

test("key order holds where the settings can't be read", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders", { enableMessageOrdering: true });
  await api.publish("orders", createKeyedMessages(4));
  const pubsub = await connect(({ method }) =>
    method === "GET" ? createErrorResponse("PERMISSION_DENIED", "No.") : undefined,
  );
  const payloads = [];
  await pubsub
    .subscription("workers", { dedupe: true })
    .drain((message) => (payloads.push(message.json()) === 1 ? "nack" : "ack"));
  expect(payloads).toEqual([0, 0, 1, 2, 3]);
});

test("drain counts only what it handled, and stops at a message that always fails", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders", { enableMessageOrdering: true });
  await api.publish("orders", createKeyedMessages(400));
  const subscription = (await connect()).subscription("workers");
  let callCount = 0;
  expect(await subscription.drain(() => (++callCount <= 2 ? "nack" : "ack"), { maxMessages: 500 })).toMatchObject({
    acked: 400,
    nacked: 2,
  });
  await api.publish("orders", createKeyedMessages(3));
  expect(await subscription.drain(() => "nack")).toMatchObject({ acked: 0, nacked: 6 });
});

test("a message that is never settled is reported, and no longer counts against maxOutstanding", async ({
  connect,
  api,
}) => {
  await api.createSubscription("workers", "orders");
  await api.publish("orders", ["forgotten"]);
  const messages = [];
  const errors = [];
  const subscription = (await connect()).subscription("workers", {
    maxOutstanding: 1,
    maxExtensionSeconds: 1,
    onError: (error) => errors.push(error.status),
  });
  subscription.on("message", (message) => messages.push(message));
  await expect.poll(() => messages.length, { timeout: 20_000 }).toBe(2);
  expect(errors).toEqual(["DEADLINE_EXCEEDED"]);
  await messages[1].ackWithResponse();
  await api.callMethod("DELETE", "subscriptions/workers");
  await expect.poll(() => errors).toContain("NOT_FOUND");
  await subscription.close();
});

test("a short maxExtensionSeconds does not shorten the subscription's ack deadline", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders", { ackDeadlineSeconds: 60 });
  await api.publish("orders", ["slow"]);
  const errors = [];
  const subscription = (await connect()).subscription("workers", {
    maxExtensionSeconds: 1,
    onError: (error) => errors.push(error.status),
  });
  expect(await subscription.drain(() => sleep(12_500))).toMatchObject({ acked: 1 });
  expect(errors).toEqual([]);
});

test("a handler that hangs on one key does not block other keys", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders", { enableMessageOrdering: true });
  await api.publish("orders", createKeyedMessages(3));
  const payloads = [];
  const pendingResolvers = [];
  const subscription = (await connect()).subscription("workers", {
    maxOutstanding: 4,
    maxExtensionSeconds: 1,
    onError: () => {},
  });
  const abortController = new AbortController();
  const running = subscription.handle(
    (message) =>
      message.orderingKey === "k" && !abortController.signal.aborted
        ? new Promise((resolve) => pendingResolvers.push(resolve))
        : void payloads.push(message.text()),
    { signal: abortController.signal },
  );
  await sleep(13_000);
  await api.publish("orders", ["other"]);
  await expect.poll(() => payloads, { timeout: 20_000 }).toEqual(["other"]);
  expect(pendingResolvers).toHaveLength(1);
  abortController.abort();
  pendingResolvers[0]();
  await running;
});

test("drain waits for a slow key while another message keeps failing", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders", { enableMessageOrdering: true });
  await api.publish("orders", ["poison", ...createKeyedMessages(1)]);
  const handleMessage = async (message) => {
    if (message.text() === "poison") return "nack";
    if (message.text() !== "0") return;
    await sleep(1000);
    await api.publish("orders", [{ data: "1", orderingKey: "k" }]);
  };
  expect(await (await connect()).subscription("workers").drain(handleMessage)).toMatchObject({ acked: 2 });
});

test("flowControl.maxBytes is exceeded only by the pulls that are already in flight", async ({ connect, api }) => {
  const messageBytes = 1e6;
  await api.createSubscription("workers", "orders");
  for (let index = 0; index < 60; index++) await api.publish("orders", ["x".repeat(messageBytes)]);
  const messages = [];
  const subscription = (await connect()).subscription("workers", { flowControl: { maxBytes: messageBytes } });
  subscription.on("message", (message) => messages.push(message));
  await expect.poll(() => messages.length).toBeGreaterThan(0);
  await sleep(1000);
  // One message reaches the limit, so no pull starts after the first response.
  expect(messages.length * messageBytes).toBeLessThanOrEqual(CONCURRENT_PULL_COUNT * MAX_PULL_RESPONSE_BYTES);
  const ackAllAndCount = () => {
    for (const message of messages) message.ack();
    return messages.length;
  };
  await expect.poll(ackAllAndCount, { timeout: 20_000 }).toBe(60);
  await subscription.close();
});
