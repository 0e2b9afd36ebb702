// The names that the package shares with Google's Node client.
import { createVerify, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { decodeText } from "../support/api.js";
import { test } from "../support/client.js";
import { expect } from "../support/fixtures.js";
import { createTempDirectory } from "../support/processes.js";

const keys = generateKeyPairSync("rsa", { modulusLength: 2048 });
const credentials = {
  client_email: "robot@app.example",
  private_key: keys.privateKey.export({ type: "pkcs8", format: "pem" }),
};

/** Returns the `Authorization` header of a request from a client with `options`. */
async function captureAuthorization(connect, options) {
  let authorization;
  const pubsub = await connect(({ headers }) => void (authorization = headers.authorization), options);
  await pubsub.getTopics();
  return authorization;
}

function isSignedByKey(authorization) {
  const [header, claims, signature] = authorization.replace("Bearer ", "").split(".");
  return createVerify("RSA-SHA256").update(`${header}.${claims}`).verify(keys.publicKey, signature, "base64url");
}

test("removing the last message listener closes the subscription, and open resumes after close", async ({
  connect,
  api,
}) => {
  await api.createSubscription("workers", "orders");
  const subscription = (await connect()).subscription("workers");
  const payloads = [];
  const listener = (message) => (payloads.push(message.data.toString()), message.ack());
  const stopMethods = {
    removeListener: () => subscription.removeListener("message", listener),
    removeAllListeners: () => subscription.removeAllListeners("message"),
    close: () => subscription.close(),
  };
  for (const [name, stop] of Object.entries(stopMethods)) {
    subscription.addListener("message", listener);
    expect([subscription.isOpen, subscription.listenerCount("message")]).toEqual([true, 1]);
    await api.publish("orders", [name]);
    await expect.poll(() => payloads.at(-1), { timeout: 20_000 }).toBe(name);
    await Promise.all([once(subscription, "close"), stop()]);
    expect(subscription.isOpen).toBe(false);
  }
  subscription.open();
  await api.publish("orders", ["reopened"]);
  await expect.poll(() => payloads, { timeout: 20_000 }).toEqual([...Object.keys(stopMethods), "reopened"]);
  await subscription.close();
});

test("once delivers one message, and an error that ends the subscriber is followed by close", async ({
  connect,
  api,
}) => {
  await api.createSubscription("workers", "orders");
  await api.publish("orders", ["é", "second"]);
  const pubsub = await connect();
  const subscription = pubsub.subscription("workers", { maxOutstanding: 1 });
  const lengths = [];
  subscription.once("message", (message) => (lengths.push(message.length), message.ack()));
  await once(subscription, "close");
  expect(lengths).toEqual([2]);
  expect((await api.pull("workers")).map(decodeText)).toEqual(["second"]);

  const events = [];
  const missing = pubsub.subscription("missing", { recoveryTimeoutSeconds: 0 });
  missing
    .on("error", (error) => events.push(error.status))
    .on("close", () => events.push("close"))
    .on("message", () => {});
  await expect.poll(() => events).toEqual(["NOT_FOUND", "close"]);
});

test("ackWithResponse resolves to an AckResponse, or rejects with an AckError", async ({ connect, api, installed }) => {
  const { AckError, AckResponses } = await installed.load();
  await api.createSubscription("workers", "orders", { enableExactlyOnceDelivery: true });
  await api.publish("orders", ["acked", "purged"]);
  const messages = [];
  const subscription = (await connect())
    .subscription("workers")
    .on("error", () => {})
    .on("message", (message) => messages.push(message));
  await expect.poll(() => messages.length).toBe(2);
  expect([await messages[0].ackWithResponse(), await messages[0].nackWithResponse()]).toEqual([
    "SUCCESS",
    AckResponses.Invalid,
  ]);
  await subscription.seek(new Date(Date.now() + 60_000));
  const error = await messages[1].ackWithResponse().catch((rejection) => rejection);
  expect([error instanceof AckError, error.errorCode, error.status]).toEqual([true, "INVALID", "INVALID_ARGUMENT"]);
  await subscription.close();
});

test("credentials need no key id, keyFilename is read, and emulatorMode sends neither", async ({ connect }) => {
  const keyFilename = join(createTempDirectory(), "key.json");
  writeFileSync(keyFilename, JSON.stringify(credentials));
  for (const options of [{ credentials }, { keyFilename }, { keyFile: keyFilename }]) {
    expect(isSignedByKey(await captureAuthorization(connect, options))).toBe(true);
  }
  expect(await captureAuthorization(connect, { credentials, emulatorMode: true })).toBeUndefined();
  await expect(captureAuthorization(connect, { keyFilename: `${keyFilename}.missing` })).rejects.toThrow(
    /keyFilename.*ENOENT/,
  );
});

test("get creates a missing resource only with autoCreate, also concurrently", async ({ connect, api }) => {
  const pubsub = await connect();
  const topic = pubsub.topic("orders");
  await expect(topic.get()).rejects.toMatchObject({ code: 5 });
  for (const [handle, metadata] of await Promise.all([
    topic.get({ autoCreate: true }),
    topic.get({ autoCreate: true }),
  ])) {
    expect([handle === topic, metadata.name]).toEqual([true, api.getResourceName("topics", "orders")]);
  }
  expect((await topic.subscription("workers").get({ autoCreate: true }))[1].topic).toBe(
    api.getResourceName("topics", "orders"),
  );
  expect((await pubsub.createSubscription(topic, "audit"))[1].topic).toBe(api.getResourceName("topics", "orders"));
});

test("pubsub.close finishes handlers, sends queued publishes and rejects later calls", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders");
  await api.createSubscription("inbox", "results");
  await api.publish("orders", ["order"]);
  const pubsub = await connect();
  const results = pubsub.topic("results", { batching: { maxMilliseconds: 600_000 } });
  let closing;
  const handled = await pubsub.subscription("workers").handle(async () => {
    closing = pubsub.close();
    await api.listResources("topics");
    void results.publishMessage({ data: "result" });
  });
  await closing;
  expect([handled.acked, pubsub.isOpen]).toEqual([1, false]);
  expect((await api.pull("inbox")).map(decodeText)).toEqual(["result"]);
  for (const call of [
    () => results.publishMessage({ data: "x" }),
    () => pubsub.getTopics(),
    () => pubsub.subscription("workers").handle(() => {}),
  ]) {
    await expect(call()).rejects.toMatchObject({ status: "FAILED_PRECONDITION" });
  }
});

test("an unsupported option, event or callback is an error that names it", async ({ connect, api, installed }) => {
  const { PubSub, PushVerifier, parsePush } = await installed.load();
  await api.createSubscription("workers", "orders");
  const pubsub = await connect();
  const topic = pubsub.topic("orders", { messageOrdering: true, gaxOpts: undefined });
  const subscription = pubsub.subscription("workers", { flowControl: { maxMessages: 5, allowExcessMessages: false } });
  const cases = [
    ["sslCreds", () => new PubSub({ sslCreds: {} })],
    ["bucket", () => new PubSub({ claimCheck: { bucket: "b" } })],
    ["gaxOpts", () => pubsub.topic("orders", { gaxOpts: { timeout: 1 } })],
    ["maxMillis", () => pubsub.topic("orders", { batching: { maxMillis: 1 } })],
    ["maxBytes", () => pubsub.topic("orders", { flowControlOptions: { maxBytes: 1 } })],
    ["streamingOptions", () => topic.subscription("workers", { streamingOptions: { maxStreams: 1 } })],
    ["maxExtensionMinutes", () => pubsub.subscription("workers", { flowControl: { maxExtensionMinutes: 1 } })],
    ["ttl", () => pubsub.subscription("workers", { dedupe: { ttl: 1 } })],
    ["orderingkey", () => topic.publishMessage({ data: "x", orderingkey: "k" })],
    ["maxMessages", () => subscription.handle(() => {}, { maxMessages: 1 })],
    ["limit", () => subscription.drain(() => {}, { limit: 1 })],
    ["timeout", () => subscription.messages({ timeout: 1 }).next()],
    ["mesage", () => subscription.on("mesage", () => {})],
    ["pageSize", () => pubsub.getTopics({ pageSize: 1 })],
    ["timeout", () => topic.get({ timeout: 1 })],
    ["retry", () => topic.delete({ retry: {} })],
    ["callback", () => topic.publishMessage({ data: "x" }, () => {})],
    ["callback", () => pubsub.createTopic("other", () => {})],
    ["callback", () => topic.createSubscription("other", () => {})],
    ["callback", () => topic.exists(() => {})],
    ["callback", () => subscription.close(() => {})],
    ["issuer", () => new PushVerifier({ audience: "a", email: "e", issuer: "i" })],
    ["raw", () => parsePush(new Request("http://127.0.0.1/"), { raw: true })],
  ];
  for (const [expectedName, call] of cases) {
    await expect(Promise.resolve().then(call), expectedName).rejects.toMatchObject({
      status: "INVALID_ARGUMENT",
      message: expect.stringContaining(expectedName),
    });
  }
  expect(await api.pull("workers")).toEqual([]);
});

test("a copy of a received message can be published", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders");
  await api.createSubscription("inbox", "copies");
  await api.publish("orders", ["original"]);
  const pubsub = await connect();
  await pubsub
    .subscription("workers")
    .drain((message) => pubsub.topic("copies").publishMessage({ ...message }), { maxMessages: 1 });
  expect((await api.pull("inbox")).map(decodeText)).toEqual(["original"]);
});
