// Unusual requests, and heavy use.
import { Api, encodeBase64, generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";
import { startPubscope, startHttpServer, sleep } from "../support/processes.js";

test("numbers and booleans may come in quotes, as in Google's examples", async ({ api }) => {
  const subscription = await api.createSubscription("workers", "orders", { ackDeadlineSeconds: "30" });
  expect(subscription.ackDeadlineSeconds).toBe(30);
  await api.publish("orders", ["one", "two"]);
  const { receivedMessages } = await api.callMethod("POST", "subscriptions/workers:pull", {
    returnImmediately: "false",
    maxMessages: "1",
  });
  await api.callMethod("POST", "subscriptions/workers:modifyAckDeadline", {
    ackIds: [receivedMessages[0].ackId],
    ackDeadlineSeconds: "0",
  });
  expect(await api.pull("workers")).toHaveLength(2);
});

test("malformed settings are rejected, and a label is updated by its own key", async ({ api }) => {
  const { name: topic } = await api.createTopic("orders");
  const nestedArray = JSON.parse("[".repeat(125) + "]".repeat(125));
  for (const fields of [
    { expirationPolicy: { ttl: "junk" } },
    { pushConfig: "x" },
    { messageTransforms: nestedArray },
  ]) {
    expect((await api.sendRequest("PUT", "subscriptions/workers", { topic, ...fields })).error?.status).toBe(
      "INVALID_ARGUMENT",
    );
  }
  const updated = await api.callMethod("PATCH", "topics/orders", {
    topic: { labels: { my_key: "a" } },
    updateMask: "labels.my_key",
  });
  expect(updated.labels).toEqual({ my_key: "a" });
});

test("binary Avro may nest deeply, up to a limit that is named", async ({ api }) => {
  const definition = JSON.stringify({
    type: "record",
    name: "Node",
    fields: [{ name: "next", type: ["null", "Node"] }],
  });
  const createLinkedListRequest = (nodeCount) => ({
    schema: { type: "AVRO", definition },
    encoding: "BINARY",
    message: encodeBase64([...generateArray(nodeCount - 1, () => 2), 0]),
  });
  await api.callMethod("POST", "schemas:validateMessage", createLinkedListRequest(20));
  expect(
    (await api.sendRequest("POST", "schemas:validateMessage", createLinkedListRequest(100_000))).error.message,
  ).toContain("more than 64 levels");
});

test("the memory limit counts every subscription that holds a message", async ({ registerCleanup }) => {
  const api = new Api((await registerCleanup(startPubscope(["--in-memory", "--memory-limit", "20"]))).url, "app");
  for (let index = 0; index < 100; index++) await api.createSubscription(`sub-${index}`, "orders");
  const batch = generateArray(1000, () => "x");
  await api.publish("orders", batch);
  await expect(api.publish("orders", batch)).rejects.toThrow("RESOURCE_EXHAUSTED");
  for (let index = 0; index < 60; index++) await api.callMethod("DELETE", `subscriptions/sub-${index}`);
  await api.publish("orders", batch);
});

test("a push endpoint that keeps failing is not flooded, and gets everything once it recovers", async ({
  api,
  registerCleanup,
}) => {
  let status = 500;
  let failureCount = 0;
  const receivedIds = new Set();
  const { url } = await registerCleanup(
    startHttpServer((_, response, body) => {
      if (status === 500) failureCount++;
      else receivedIds.add(JSON.parse(body).message.messageId);
      response.writeHead(status).end();
    }),
  );
  await api.createSubscription("pushed", "orders", { pushConfig: { pushEndpoint: url } });
  await api.publish("orders", generateArray(2000, String));
  await expect.poll(() => failureCount).toBeGreaterThan(100);
  await sleep(1000);
  expect(failureCount).toBeLessThan(500);
  status = 204;
  await expect.poll(() => receivedIds.size, { timeout: 30_000 }).toBe(2000);
});
