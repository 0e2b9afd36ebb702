import { createSign, createVerify, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { createServer as createSocketServer } from "node:net";
import { join } from "node:path";
import { encodeBase64, decodeText, generateArray } from "../support/api.js";
import { test } from "../support/client.js";
import { expect } from "../support/fixtures.js";
import { createErrorResponse } from "../support/google.js";
import { getToolPath, startWorker } from "../support/package.js";
import {
  findFreePort,
  launchProcess,
  repositoryRoot,
  runCommand,
  createTempDirectory,
  startHttpServer,
  sleep,
  waitUntilListening,
} from "../support/processes.js";

const keys = generateKeyPairSync("rsa", { modulusLength: 2048 });

test("through a proxy that drops, delays and fails: nothing lost, order kept, maxOutstanding respected", async ({
  connect,
  api,
}) => {
  test.slow();
  let seed = 7;
  let maxLeasedCount = 0;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const leasedAckIds = new Set();
  const pubsub = await connect(async ({ url }, forward, body) => {
    const randomValue = random();
    await sleep(random() * 15);
    if (randomValue < 0.05) return "drop";
    if (randomValue < 0.1) return createErrorResponse("UNAVAILABLE", "Try again.");
    const response = await forward();
    if (randomValue < 0.13) return "drop";
    if (url.endsWith(":acknowledge") || body.ackDeadlineSeconds === 0)
      for (const id of body.ackIds) leasedAckIds.delete(id);
    for (const { ackId } of response[1].receivedMessages ?? [])
      maxLeasedCount = Math.max(maxLeasedCount, leasedAckIds.add(ackId).size);
    return response;
  });
  await api.createSubscription("workers", "orders", { enableMessageOrdering: true });
  const topic = pubsub.topic("orders", { batching: { maxMessages: 10 } });
  await Promise.all(generateArray(600, (index) => topic.publishMessage({ json: index, orderingKey: `k${index % 6}` })));

  const handled = new Set();
  const abortController = new AbortController();
  const subscription = pubsub.subscription("workers", { maxOutstanding: 20, onError: () => {} });
  await subscription.handle(
    async (message) => {
      await sleep(random() * 3);
      if (random() < 0.02) return "nack";
      if (handled.add(message.json()).size === 600) abortController.abort();
    },
    { signal: abortController.signal },
  );
  for (let key = 0; key < 6; key++)
    expect([...handled].filter((number) => number % 6 === key)).toEqual(generateArray(100, (index) => 6 * index + key));
  expect(maxLeasedCount).toBeGreaterThan(9);
  expect(maxLeasedCount).toBeLessThanOrEqual(20);
});

test("publishes are batched; a failed key pauses until resumed; flush reports", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders");
  let requestCount = 0;
  let isRejecting = false;
  const topic = (
    await connect(() => (requestCount++, isRejecting ? createErrorResponse("PERMISSION_DENIED", "No.") : undefined))
  ).topic("orders");
  expect(new Set(await Promise.all(generateArray(2500, (json) => topic.publishMessage({ json })))).size).toBe(2500);
  expect(requestCount).toBe(3);
  isRejecting = true;
  await expect(topic.publishMessage({ data: "a1", orderingKey: "a" })).rejects.toMatchObject({
    status: "PERMISSION_DENIED",
    code: 7,
  });
  isRejecting = false;
  await expect(topic.publishMessage({ data: "a2", orderingKey: "a" })).rejects.toThrow(/paused/);
  await expect(topic.flush()).rejects.toThrow("No.");
  topic.resumePublishing("a");
  void topic.publishMessage({ data: "a3", orderingKey: "a" });
  await topic.flush();
  expect((await api.pull("workers")).slice(2500).map(decodeText)).toEqual(["a3"]);
  for (const value of ["1", 2, "3"])
    topic.publishMessage({ data: `b${value}`, attributes: { n: value }, orderingKey: "b" }).catch(() => {});
  await expect(topic.flush()).rejects.toThrow("must be a string");
  expect((await api.pull("workers")).map(decodeText)).toEqual(["b1"]);
});

test("large batches that overlap each arrive as they were sent", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders");
  const topic = (await connect(() => sleep(20))).topic("orders", { batching: { maxMessages: 150 } });
  const bodies = generateArray(3000, (index) => `${index}:`.repeat(300));
  const ids = await Promise.all(bodies.map((data) => topic.publishMessage({ data })));
  const bodyById = new Map(
    (await api.pull("workers")).map((received) => [received.message.messageId, decodeText(received)]),
  );
  expect(ids.filter((id, index) => bodyById.get(id) !== bodies[index])).toEqual([]);
});

test("on Node it supports https, and rejects an untrusted certificate", async ({ installed, registerCleanup }) => {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(installed.directory, name));
  await runCommand("openssl", [
    "req",
    "-x509",
    "-newkey",
    "rsa:2048",
    "-nodes",
    "-subj",
    "/CN=test",
    "-addext",
    "subjectAltName=IP:127.0.0.1",
    "-keyout",
    key,
    "-out",
    cert,
  ]);
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, ({ headers }, response) =>
    response.end(JSON.stringify({ messageIds: [headers.authorization] })),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  await registerCleanup({ stop: () => server.close() });
  const script = `import { PubSub } from "pubscope";
    const pubsub = new PubSub({ projectId: "p", apiEndpoint: "https://127.0.0.1:${server.address().port}", token: () => "mine" });
    console.log(await ("trusted" in process.env ? pubsub.topic("orders").publishMessage({ data: "x" }) : pubsub.getTopics().catch((error) => error.message)));`;
  const runScript = (env) =>
    runCommand("node", ["--input-type=module", "-e", script], { cwd: installed.directory, env });
  expect(await runScript({ trusted: "", NODE_EXTRA_CA_CERTS: cert })).toBe("Bearer mine\n");
  expect(await runScript()).toMatch(/self.signed certificate/);
});

test("a server that is not Pub/Sub is reported, and its early response keeps no process alive", async ({
  installed,
  registerCleanup,
}) => {
  const sockets = [];
  const server = createSocketServer((socket) =>
    socket.once(
      "data",
      () => (
        sockets.push(socket),
        socket.pause().write("HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
      ),
    ),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  await registerCleanup({ stop: () => (sockets.forEach((socket) => socket.destroy()), server.close()) });
  const script = `import { PubSub } from "pubscope";
    const topic = new PubSub({ projectId: "p", apiEndpoint: "127.0.0.1:${server.address().port}" }).topic("orders", { batching: { maxMessages: 1, maxMilliseconds: 60000 } });
    for (const call of [() => topic.exists(), () => topic.publishMessage({ data: new Uint8Array(7e6) })]) console.log(await call().catch((error) => error.message));`;
  const output = await runCommand("node", ["--input-type=module", "-e", script], {
    cwd: installed.directory,
    timeout: 10_000,
  });
  expect(output.match(/did not answer as Pub\/Sub does/g)).toHaveLength(2);
});

test("its types compile in a strict project", async ({ installed }) => {
  writeFileSync(
    join(installed.directory, "use.ts"),
    'import { PubSub } from "pubscope"; export const id: string = await new PubSub().topic("a").publishMessage({ json: 1 });',
  );
  expect(
    await runCommand(
      getToolPath("tsc"),
      ["--strict", "--noEmit", "--module", "nodenext", "--target", "es2022", "use.ts"],
      { cwd: installed.directory },
    ),
  ).toBe("");
});

test("lists go through every page, and a schema has revisions", async ({ connect, api }) => {
  for (let offset = 0; offset < 1100; offset += 100)
    await Promise.all(generateArray(100, (index) => api.createTopic(`topic-${offset + index}`)));
  await api.createSubscription("workers", "topic-1");
  const pubsub = await connect();
  expect((await pubsub.getTopics())[0]).toHaveLength(1100);
  expect((await pubsub.topic("topic-1").getSubscriptions())[0].map(({ name }) => name)).toEqual([
    api.getResourceName("subscriptions", "workers"),
  ]);
  await pubsub.schema("order").create("AVRO", '"int"');
  await pubsub.schema("order").commit("AVRO", '"long"');
  expect((await pubsub.schema("order").revisions()).map(({ definition }) => definition)).toEqual(['"long"', '"int"']);
  const [typed] = await pubsub.createTopic("typed", { schemaSettings: { schema: "order", encoding: "JSON" } });
  expect((await typed.getMetadata())[0].schemaSettings.schema).toBe(api.getResourceName("schemas", "order"));
});

test("bad input is an Error with a status, and the client keeps working", async ({ connect, api }) => {
  await api.createTopic("orders");
  const pubsub = await connect();
  const invalidMessages = [
    undefined,
    {},
    { data: 5 },
    { json: 1n },
    { data: "x", attributes: { a: 1 } },
    { data: "x", orderingKey: 3 },
    { data: new Uint8Array(11e6) },
  ];
  const calls = [
    ...invalidMessages.map((message) => pubsub.topic("orders").publishMessage(message)),
    pubsub.topic(7).getMetadata(),
    pubsub.topic("a/b").publishMessage({ data: "x" }),
    pubsub.subscription("workers").handle(),
  ];
  const errors = await Promise.all(calls.map((call) => call.catch((error) => error)));
  expect(errors.map((error) => error instanceof Error && error.status)).toEqual(calls.map(() => "INVALID_ARGUMENT"));
  expect(errors[6].message).toContain("claim-check");
  await expect(pubsub.subscription("missing", { recoveryTimeoutSeconds: 0 }).handle(() => {})).rejects.toMatchObject({
    status: "NOT_FOUND",
  });
  expect(await api.listResources("subscriptions")).toEqual([]);
  await expect(pubsub.topic("orders").publishMessage({ data: "fine" })).resolves.toMatch(/^\d+$/);
});

test("a slow handler keeps its lease, close waits for it, and a throw is nacked and reported", async ({
  connect,
  api,
}) => {
  await api.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await api.publish("orders", ["slow", "throws"]);
  const errors = [];
  const attempts = [];
  const subscription = (await connect()).subscription("workers", { onError: (error) => errors.push(error.message) });
  const running = subscription.handle(async (message) => {
    attempts.push(`${message.text()} ${message.deliveryAttempt}`);
    if (message.text() === "slow") await sleep(12_000);
    else if (message.deliveryAttempt === 1) throw new Error("boom");
  });
  await sleep(11_000);
  await subscription.close();
  expect(await running).toEqual({ acked: 2, nacked: 1, duplicates: 0 });
  expect([attempts, errors]).toEqual([
    ["slow 1", "throws 1", "throws 2"],
    [expect.stringContaining("was nacked: boom")],
  ]);
});

test("drain is bounded, and dedupe records a key only after success", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders");
  await api.publish("orders", ["a", "a", "b", "a", "c", "d"]);
  const store = new Set();
  const handled = [];
  const subscription = (await connect()).subscription("workers", {
    dedupe: { key: (message) => message.text(), store },
  });
  const handleMessage = async (message) => (await sleep(10), handled.push(message.text()) === 1 ? "nack" : "ack");
  expect(await subscription.drain(handleMessage, { maxMessages: 4 })).toEqual({ acked: 2, nacked: 1, duplicates: 1 });
  expect(await subscription.drain(handleMessage)).toEqual({ acked: 2, nacked: 0, duplicates: 1 });
  expect(handled.sort()).toEqual(["a", "a", "b", "c", "d"]);
});

test("a slow server makes batches larger, and drain continues behind a busy key", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders", { enableMessageOrdering: true });
  let requestCount = 0;
  const topic = (await connect(async () => void (requestCount++, await sleep(300)))).topic("orders");
  for (let index = 0; index < 100; index++) await Promise.race([topic.publishMessage({ json: index }), sleep(5)]);
  await topic.flush();
  expect(requestCount).toBeLessThan(40);
  await api.ack("workers", await api.pull("workers"));
  await api.publish(
    "orders",
    generateArray(9, (index) => ({ data: `${index}`, orderingKey: "k" })),
  );
  expect((await (await connect()).subscription("workers", { maxOutstanding: 4 }).drain(() => sleep(200))).acked).toBe(
    9,
  );
});

test("listeners, and exactly-once ack responses", async ({ connect, api }) => {
  await api.createSubscription("workers", "orders", { enableExactlyOnceDelivery: true });
  await api.publish("orders", ["one", "two"]);
  const messages = [];
  const subscription = (await connect())
    .subscription("workers")
    .on("error", () => {})
    .on("message", (message) => messages.push(message));
  await expect.poll(() => messages.length).toBe(2);
  await messages[0].ackWithResponse();
  await api.callMethod("POST", "subscriptions/workers:seek", { time: new Date(0).toJSON() });
  await expect(messages[1].ackWithResponse()).rejects.toMatchObject({ status: "INVALID_ARGUMENT" });
  await expect.poll(() => messages.length).toBe(3);
  messages[2].ack();
  await subscription.close();
});

test("createWithTopic creates missing resources concurrently, keeps existing ones and names a missing permission", async ({
  connect,
  api,
}) => {
  const pubsub = await connect(({ method, url }) =>
    method === "PUT" && url.endsWith("/denied") ? createErrorResponse("PERMISSION_DENIED", "No.") : undefined,
  );
  const createSubscription = (name, topic = "orders") =>
    pubsub
      .subscription(name, { topic })
      .createWithTopic({ ackDeadlineSeconds: 20, deadLetterPolicy: { deadLetterTopic: "dead" } });
  await Promise.all(generateArray(4, () => createSubscription("fresh")));
  const deadLetterPolicy = { deadLetterTopic: api.getResourceName("topics", "dead"), maxDeliveryAttempts: 5 };
  expect(await api.callMethod("GET", "subscriptions/fresh")).toMatchObject({
    enableMessageOrdering: true,
    ackDeadlineSeconds: 20,
    deadLetterPolicy,
  });
  const original = await api.createSubscription("old", "orders", { ackDeadlineSeconds: 99 });
  await createSubscription("old");
  expect(await api.callMethod("GET", "subscriptions/old")).toEqual({ ...original, deadLetterPolicy });
  await expect(createSubscription("other", "denied")).rejects.toThrow("pubsub.topics.create");

  await pubsub.subscription("old").setMetadata({ ackDeadlineSeconds: 11 });
  await (await pubsub.subscription("old").createSnapshot("saved"))[0].getMetadata();
  await pubsub.subscription("fresh").seek("saved");
  await pubsub.schema("order").create("AVRO", '"string"');
  await pubsub.subscription("fresh").delete();
  const lists = await Promise.all([pubsub.getSubscriptions(), pubsub.getSnapshots(), pubsub.getSchemas()]);
  expect(lists.flat(2).map(({ name }) => name.split("/").pop())).toEqual([
    "dead-subscription",
    "old",
    "saved",
    "order",
  ]);
});

test("createWithTopic keeps dead letters, and an explicit enableMessageOrdering wins", async ({ connect, api }) => {
  const subscription = (await connect()).topic("orders").subscription("workers");
  await subscription.createWithTopic({ enableMessageOrdering: false, deadLetterPolicy: { deadLetterTopic: "dead" } });
  expect((await api.callMethod("GET", "subscriptions/workers")).enableMessageOrdering ?? false).toBe(false);
  await api.publish("orders", ["poison"]);
  await api.nackUntilDeadLettered("workers");
  expect((await api.pull("dead-subscription")).map(decodeText)).toEqual(["poison"]);
  expect((await api.callMethod("GET", "subscriptions/dead-subscription")).expirationPolicy).toEqual({});
});

test("a claim check goes through Cloud Storage, and only its own buckets are read", async ({
  connect,
  api,
  registerCleanup,
}) => {
  const port = await findFreePort();
  const flags = ["start", "--host=127.0.0.1", `--port=${port}`, "--in-memory", "--default-bucket=big"];
  await registerCleanup(
    launchProcess(join(repositoryRoot, "target/venv/bin/gcp-storage-emulator"), flags, { cwd: createTempDirectory() }),
  );
  await waitUntilListening(`http://127.0.0.1:${port}`);
  const connectWithBuckets = (...buckets) =>
    connect(undefined, { claimCheck: { buckets, apiEndpoint: `http://127.0.0.1:${port}` } });
  for (const id of ["workers", "plain"]) await api.createSubscription(id, "orders");
  const payload = Buffer.alloc(12e6, "\x00\xffé");
  await (await connectWithBuckets("big")).topic("orders").publishMessage({ data: payload, attributes: { a: "1" } });
  expect((await api.pull("plain")).map(decodeText)).toEqual([expect.stringMatching(/^gs:\/\/big\/pubscope\//)]);

  const errors = [];
  const messages = [];
  await (
    await connectWithBuckets("other")
  )
    .subscription("workers", { onError: (error) => errors.push(error.message) })
    .drain((message) => messages.push(message), { maxMessages: 1 });
  expect([errors, messages]).toEqual([
    [expect.stringContaining('bucket "big", which this subscriber was not given')],
    [],
  ]);
  await (await connectWithBuckets("big")).subscription("workers").drain((message) => messages.push(message));
  expect([payload.equals(messages[0].data), messages[0].attributes]).toEqual([true, { a: "1" }]);
});

test("a service account key signs its own token, and a callback supplies one", async ({ connect }) => {
  const tokens = [];
  const recordToken = ({ headers }) => void tokens.push(headers.authorization.replace("Bearer ", ""));
  const credentials = {
    client_email: "robot@app.example",
    private_key_id: "k1",
    private_key: keys.privateKey.export({ type: "pkcs8", format: "pem" }),
  };
  await (await connect(recordToken, { credentials })).getTopics();
  await (await connect(recordToken, { token: async () => "mine" })).getTopics();
  const [header, claims, signature] = tokens[0].split(".");
  expect(createVerify("RSA-SHA256").update(`${header}.${claims}`).verify(keys.publicKey, signature, "base64url")).toBe(
    true,
  );
  expect([header, claims].map((part) => JSON.parse(Buffer.from(part, "base64url")))).toMatchObject([
    { alg: "RS256", kid: "k1" },
    { iss: "robot@app.example", sub: "robot@app.example" },
  ]);
  expect(tokens[1]).toBe("mine");
});

test("the example push receiver accepts only what Google signed for it", async ({ installed, registerCleanup }) => {
  const jwks = await registerCleanup(
    startHttpServer((_, response) =>
      response.end(JSON.stringify({ keys: [{ ...keys.publicKey.export({ format: "jwk" }), kid: "k1" }] })),
    ),
  );
  const source = readFileSync(join(repositoryRoot, "crates/js/examples/push-receiver.ts"), "utf8");
  const { url } = await registerCleanup(
    startWorker(installed.directory, source, {
      AUDIENCE: "https://app.example/push",
      EMAIL: "pusher@app.example",
      KEYS_URL: jwks.url,
    }),
  );
  const now = Math.floor(Date.now() / 1000);
  const createToken = (claimOverrides, header = {}, key = keys.privateKey) => {
    const claims = {
      iss: "https://accounts.google.com",
      aud: "https://app.example/push",
      email: "pusher@app.example",
      email_verified: true,
      iat: now,
      exp: now + 3600,
      ...claimOverrides,
    };
    const signingInput = [{ alg: "RS256", kid: "k1", ...header }, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    return `Bearer ${signingInput}.${createSign("RSA-SHA256").update(signingInput).sign(key, "base64url")}`;
  };
  const wrapped = JSON.stringify({
    subscription: "projects/p/subscriptions/s",
    message: { data: encodeBase64("hello"), messageId: "9", message_id: "9" },
  });
  const sendPush = async (authorization, body = wrapped, headers = {}) =>
    (await fetch(url, { method: "POST", body, headers: { authorization, ...headers } })).text();
  expect(await sendPush(createToken())).toBe("Handled 9: hello");
  expect(await sendPush(createToken(), "raw", { "x-goog-pubsub-message-id": "10" })).toBe("Handled 10: raw");
  const authorizationByError = {
    "is missing": "",
    "bad signature": createToken({}, {}, generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey),
    "not an RS256": createToken({}, { alg: "none" }),
    "not Google's": createToken({}, { kid: "k2" }),
    "not issued by Google": createToken({ iss: "https://other.example" }),
    "another audience": createToken({ aud: "other" }),
    "another service account": createToken({ email: "other@app.example" }),
    "has expired": createToken({ exp: now - 3600 }),
  };
  for (const [expectedError, authorization] of Object.entries(authorizationByError))
    expect(await sendPush(authorization)).toContain(expectedError);
});
