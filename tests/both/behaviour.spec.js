// One set of behaviours, on the embedded broker and on Google's emulator. Where they differ, `selectByBackend` has both
// results, and docs/broker.md says what Google documents for the real service.
import { Api, encodeBase64, decodeText, generateArray } from "../support/api.js";
import { expect, test as base } from "../support/fixtures.js";
import { startHttpServer, sleep } from "../support/processes.js";

const test = base.extend({
  upstreamApi: ({ server, api }, use) => use(new Api(server.upstream.url, api.project)),
  selectByBackend: ({ backend }, use) => use((valueByBackend) => valueByBackend[backend]),
});
const getStatus = async (response) => (await response).error?.status ?? "OK";

test("each subscription gets its own copy of what is published after it exists", async ({ upstreamApi }) => {
  await upstreamApi.createTopic("orders");
  await upstreamApi.publish("orders", ["unheard"]);
  await upstreamApi.createSubscription("first", "orders");
  await upstreamApi.publish("orders", ["one"]);
  await upstreamApi.createSubscription("second", "orders");
  await upstreamApi.publish("orders", ["two"]);
  expect((await upstreamApi.pull("first", 1)).map(decodeText)).toEqual(["one"]);
  expect((await upstreamApi.pull("first")).map(decodeText)).toEqual(["two"]);
  expect((await upstreamApi.pull("second")).map(decodeText)).toEqual(["two"]);
});

test("an expired lease is redelivered, and an extended or acked one is not", async ({ upstreamApi }) => {
  await upstreamApi.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await upstreamApi.publish("orders", ["expires", "extended", "acked"]);
  const [expires, extended, acked] = await upstreamApi.pull("workers");
  for (const [{ ackId }, ackDeadlineSeconds] of [
    [expires, 1],
    [extended, 60],
  ]) {
    await upstreamApi.callMethod("POST", "subscriptions/workers:modifyAckDeadline", {
      ackIds: [ackId],
      ackDeadlineSeconds,
    });
  }
  await upstreamApi.ack("workers", [acked]);
  const { receivedMessages } = await upstreamApi.callMethod("POST", "subscriptions/workers:pull", { maxMessages: 10 });
  expect(receivedMessages.map((received) => [decodeText(received), received.deliveryAttempt])).toEqual([
    ["expires", 2],
  ]);
});

test("a message is dead-lettered after its attempts, with its source", async ({ upstreamApi }) => {
  await upstreamApi.createSubscription("inbox", "dead");
  await upstreamApi.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await upstreamApi.publish("orders", [{ data: "poison", attributes: { a: "1" } }]);
  await upstreamApi.nackUntilDeadLettered("workers");
  expect((await upstreamApi.pull("inbox"))[0].message.attributes).toMatchObject({
    a: "1",
    CloudPubSubDeadLetterSourceDeliveryCount: "5",
    CloudPubSubDeadLetterSourceSubscription: "workers",
    CloudPubSubDeadLetterSourceSubscriptionProject: upstreamApi.project,
  });
});

test("status codes", async ({ upstreamApi, selectByBackend }) => {
  await upstreamApi.createSubscription("workers", "orders");
  const topic = upstreamApi.getResourceName("topics", "orders");
  const message = { data: encodeBase64("x") };
  const publish = (...messages) => upstreamApi.sendRequest("POST", "topics/orders:publish", { messages });
  expect(
    await Promise.all(
      [
        upstreamApi.sendRequest("PUT", "topics/orders", {}),
        upstreamApi.sendRequest("GET", "topics/missing"),
        upstreamApi.sendRequest("PUT", "subscriptions/lost", { topic: `${topic}-not` }),
        upstreamApi.sendRequest("PUT", "topics/goog-x", {}),
        upstreamApi.sendRequest("PUT", "topics/odd", { colour: "red" }),
        upstreamApi.sendRequest("PUT", "subscriptions/slow", { topic, ackDeadlineSeconds: 601 }),
        upstreamApi.sendRequest("POST", "subscriptions/workers:pull", {}),
        upstreamApi.sendRequest("POST", "subscriptions/workers:acknowledge", { ackIds: ["junk"] }),
        upstreamApi.sendRequest("PATCH", "subscriptions/workers", { subscription: {}, updateMask: "filter" }),
        publish({}),
        publish(...generateArray(1001, () => message)),
      ].map(getStatus),
    ),
  ).toEqual(["ALREADY_EXISTS", "NOT_FOUND", "NOT_FOUND", ...generateArray(8, () => "INVALID_ARGUMENT")]);
  const beyondGooglesLimits = [
    publish({ ...message, attributes: { google: "x" } }),
    publish({ ...message, attributes: { a: "x".repeat(1025) } }),
    upstreamApi.sendRequest("PUT", "subscriptions/quick", { topic, ackDeadlineSeconds: 1 }),
    upstreamApi.sendRequest("PUT", "subscriptions/filtered", { topic, filter: "nonsense" }),
  ];
  expect(await Promise.all(beyondGooglesLimits.map(getStatus))).toEqual(
    generateArray(4, () => selectByBackend({ embedded: "INVALID_ARGUMENT", emulator: "OK" })),
  );
});

test("lists are paged, and an update changes only what its mask names", async ({ upstreamApi }) => {
  for (const id of ["ccc", "aaa", "bbb"])
    await upstreamApi.createSubscription(id, id, { ackDeadlineSeconds: 20, retainAckedMessages: true });
  const first = await upstreamApi.callMethod("GET", "topics?pageSize=2");
  const second = await upstreamApi.callMethod(
    "GET",
    `topics?pageSize=2&pageToken=${encodeURIComponent(first.nextPageToken)}`,
  );
  expect([...first.topics, ...second.topics].map(({ name }) => name.slice(-3))).toEqual(["aaa", "bbb", "ccc"]);
  expect(second.nextPageToken).toBeUndefined();
  const patch = {
    subscription: { ackDeadlineSeconds: 40, retainAckedMessages: false },
    updateMask: "ack_deadline_seconds",
  };
  expect(await upstreamApi.callMethod("PATCH", "subscriptions/aaa", patch)).toMatchObject({
    ackDeadlineSeconds: 40,
    retainAckedMessages: true,
  });
});

test("a deleted topic's subscription keeps its backlog and joins no new topic", async ({ upstreamApi }) => {
  await upstreamApi.createSubscription("workers", "orders");
  await upstreamApi.publish("orders", ["old"]);
  await upstreamApi.callMethod("DELETE", "topics/orders");
  await upstreamApi.createTopic("orders");
  await upstreamApi.publish("orders", ["new"]);
  expect((await upstreamApi.callMethod("GET", "subscriptions/workers")).topic).toBe("_deleted-topic_");
  expect((await upstreamApi.pull("workers")).map(decodeText)).toEqual(["old"]);
});

test("filters", async ({ upstreamApi, selectByBackend }) => {
  await upstreamApi.createSubscription("workers", "orders", { filter: 'attributes.region = "eu"' });
  await upstreamApi.publish(
    "orders",
    ["eu", "us"].map((region) => ({ data: region, attributes: { region } })),
  );
  expect((await upstreamApi.pull("workers")).map(decodeText)).toEqual(
    selectByBackend({ embedded: ["eu"], emulator: ["eu", "us"] }),
  );
});

test("an ordering key has one outstanding batch, and keeps its order after a nack", async ({
  upstreamApi,
  selectByBackend,
}) => {
  await upstreamApi.createSubscription("workers", "orders", { enableMessageOrdering: true });
  await upstreamApi.publish(
    "orders",
    generateArray(3, (index) => ({ data: `A${index}`, orderingKey: "A" })),
  );
  const first = await upstreamApi.pull("workers", 1);
  expect(await upstreamApi.pull("workers")).toEqual([]);
  await upstreamApi.nack("workers", first);
  expect((await upstreamApi.pull("workers")).map(decodeText)).toEqual(
    selectByBackend({ embedded: ["A0", "A1", "A2"], emulator: ["A1", "A2", "A0"] }),
  );
});

test("dead-lettering with ordering on", async ({ upstreamApi, selectByBackend, ui }) => {
  await upstreamApi.createSubscription("workers", "orders", { enableMessageOrdering: true, deadLetterTopic: "dead" });
  await upstreamApi.createSubscription("inbox", "dead");
  await upstreamApi.publish("orders", [{ data: "poison", orderingKey: "A" }]);
  for (let attempt = 0; attempt < 5; attempt++) await upstreamApi.nack("workers", await upstreamApi.pull("workers", 1));
  const nextPullStatus = await getStatus(
    upstreamApi.sendRequest("POST", "subscriptions/workers:pull", { maxMessages: 1, returnImmediately: true }),
  );
  expect([nextPullStatus, (await upstreamApi.pull("inbox")).map(decodeText)]).toEqual(
    selectByBackend({ embedded: ["OK", ["poison"]], emulator: ["UNKNOWN", []] }),
  );

  await ui.open("subscriptions/workers");
  // The first sample has arrived. On the emulator its count can be unknown, since the message is older than the shadow.
  await expect(ui.main.locator(".tile").first()).toContainText(/\d s ago/);
  await expect(ui.main.getByText("Dead-lettering with ordering is unsupported")).toHaveCount(
    selectByBackend({ embedded: 0, emulator: 1 }),
  );
  await upstreamApi.callMethod("PATCH", "subscriptions/workers", {
    subscription: { name: upstreamApi.getResourceName("subscriptions", "workers") },
    updateMask: "deadLetterPolicy",
  });
  expect((await upstreamApi.pull("workers")).map(decodeText)).toEqual(
    selectByBackend({ embedded: [], emulator: ["poison"] }),
  );
});

test("a retry policy delays a nacked message", async ({ upstreamApi, selectByBackend }) => {
  await upstreamApi.createSubscription("workers", "orders", {
    retryPolicy: { minimumBackoff: "2s", maximumBackoff: "4s" },
  });
  await upstreamApi.publish("orders", ["one"]);
  await upstreamApi.nack("workers", await upstreamApi.pull("workers"));
  await sleep(500);
  const earlyMessages = await upstreamApi.pull("workers");
  expect(earlyMessages).toHaveLength(selectByBackend({ embedded: 0, emulator: 1 }));
  if (earlyMessages.length === 0) await expect.poll(async () => (await upstreamApi.pull("workers")).length).toBe(1);
});

test("exactly-once rejects a superseded ack id", async ({ upstreamApi, selectByBackend }) => {
  await upstreamApi.createSubscription("workers", "orders", { enableExactlyOnceDelivery: true });
  await upstreamApi.publish("orders", ["one"]);
  const supersededLeases = await upstreamApi.pull("workers");
  await upstreamApi.nack("workers", supersededLeases);
  const currentLeases = await upstreamApi.pull("workers");
  const { error } = await upstreamApi.sendRequest("POST", "subscriptions/workers:acknowledge", {
    ackIds: [supersededLeases[0].ackId],
  });
  expect(error.status).toBe("INVALID_ARGUMENT");
  expect(error.details?.[0].metadata).toEqual(
    selectByBackend({ embedded: { [supersededLeases[0].ackId]: "PERMANENT_FAILURE_INVALID_ACK_ID" } }),
  );
  await upstreamApi.ack("workers", currentLeases);
});

test("a snapshot restores acked messages, also to a new subscription", async ({ upstreamApi, selectByBackend }) => {
  await upstreamApi.createSubscription("workers", "orders");
  await upstreamApi.publish("orders", ["before"]);
  await upstreamApi.callMethod("PUT", "snapshots/saved", {
    subscription: upstreamApi.getResourceName("subscriptions", "workers"),
  });
  await upstreamApi.publish("orders", ["after"]);
  await upstreamApi.ack("workers", await upstreamApi.pull("workers"));
  await upstreamApi.createSubscription("late", "orders");
  for (const id of ["workers", "late"])
    await upstreamApi.callMethod("POST", `subscriptions/${id}:seek`, {
      snapshot: upstreamApi.getResourceName("snapshots", "saved"),
    });
  expect((await upstreamApi.pull("workers")).map(decodeText)).toEqual(["before", "after"]);
  expect(await upstreamApi.pull("late")).toHaveLength(selectByBackend({ embedded: 2, emulator: 0 }));
});

test("a topic's retention serves a later subscription that seeks", async ({ upstreamApi, selectByBackend }) => {
  await upstreamApi.createTopic("orders", { messageRetentionDuration: "3600s" });
  await upstreamApi.publish("orders", ["early"]);
  await upstreamApi.createSubscription("late", "orders");
  expect(await upstreamApi.pull("late")).toHaveLength(selectByBackend({ embedded: 0, emulator: 1 }));
  await upstreamApi.callMethod("POST", "subscriptions/late:seek", { time: new Date(Date.now() - 60_000).toJSON() });
  expect((await upstreamApi.pull("late")).map(decodeText)).toEqual(["early"]);
});

test("an abandoned pull", async ({ upstreamApi, selectByBackend }) => {
  await upstreamApi.createSubscription("workers", "orders");
  const request = {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: '{"maxMessages":1}',
    signal: AbortSignal.timeout(300),
  };
  await fetch(`${upstreamApi.url}/v1/${upstreamApi.getResourceName("subscriptions", "workers")}:pull`, request).catch(
    () => {},
  );
  await sleep(200);
  await upstreamApi.publish("orders", ["one"]);
  await sleep(300);
  expect(await upstreamApi.pull("workers")).toHaveLength(selectByBackend({ embedded: 1, emulator: 0 }));
});

test("detach, IAM and Protobuf schemas", async ({ upstreamApi, selectByBackend }) => {
  await upstreamApi.createSubscription("workers", "orders");
  const calls = [
    upstreamApi.sendRequest("POST", "subscriptions/workers:detach", {}),
    upstreamApi.sendRequest("GET", "topics/orders:getIamPolicy"),
    upstreamApi.sendRequest("POST", "schemas?schemaId=proto", {
      type: "PROTOCOL_BUFFER",
      definition: 'syntax = "proto3"; message A { int32 n = 1; }',
    }),
  ];
  expect(await Promise.all(calls.map(getStatus))).toEqual(
    generateArray(3, () => selectByBackend({ embedded: "OK", emulator: "UNIMPLEMENTED" })),
  );
  const pulled = upstreamApi.sendRequest("POST", "subscriptions/workers:pull", {
    maxMessages: 1,
    returnImmediately: true,
  });
  expect(await getStatus(pulled)).toBe(selectByBackend({ embedded: "FAILED_PRECONDITION", emulator: "OK" }));
});

test("an Avro schema is enforced in its JSON encoding, in each revision", async ({ upstreamApi }) => {
  const createSchema = (...fields) => ({
    type: "AVRO",
    definition: JSON.stringify({ type: "record", name: "A", fields }),
  });
  const note = { name: "note", type: ["null", "string"], default: null };
  await upstreamApi.callMethod("POST", "schemas?schemaId=order", createSchema({ name: "n", type: "int" }));
  const { revisionId } = await upstreamApi.callMethod("POST", "schemas/order:commit", {
    schema: createSchema({ name: "n", type: "int" }, note),
  });
  await upstreamApi.createTopic("orders", {
    schemaSettings: {
      schema: upstreamApi.getResourceName("schemas", "order"),
      encoding: "JSON",
      firstRevisionId: revisionId,
    },
  });
  await upstreamApi.createSubscription("workers", "orders");
  const publish = (json) =>
    getStatus(upstreamApi.sendRequest("POST", "topics/orders:publish", { messages: [{ data: encodeBase64(json) }] }));
  for (const invalidJson of ['{"n":"1","note":null}', '{"n":1,"note":"bare"}', "junk"])
    expect(await publish(invalidJson)).toBe("INVALID_ARGUMENT");
  expect(await publish('{"n":1,"note":{"string":"tagged"}}')).toBe("OK");
  expect((await upstreamApi.pull("workers"))[0].message.attributes).toMatchObject({
    googclient_schemaencoding: "JSON",
    googclient_schemarevisionid: revisionId,
  });
});

test("push, wrapped and unwrapped, is retried after a failure", async ({ upstreamApi, registerCleanup }) => {
  const requestsByPath = { "/wrapped": [], "/raw": [] };
  const endpoint = await registerCleanup(
    startHttpServer((request, response, body) =>
      response.writeHead(requestsByPath[request.url].push({ ...request.headers, body }) > 1 ? 204 : 500).end(),
    ),
  );
  await upstreamApi.createSubscription("wrapped", "orders", {
    pushConfig: { pushEndpoint: `${endpoint.url}/wrapped` },
  });
  await upstreamApi.createSubscription("raw", "orders", {
    pushConfig: { pushEndpoint: `${endpoint.url}/raw`, noWrapper: { writeMetadata: true } },
  });
  const [id] = await upstreamApi.publish("orders", [{ data: "hello", attributes: { region: "eu" } }]);
  await expect.poll(() => [requestsByPath["/wrapped"].length, requestsByPath["/raw"].length]).toEqual([2, 2]);
  expect(JSON.parse(requestsByPath["/wrapped"][1].body)).toMatchObject({
    subscription: upstreamApi.getResourceName("subscriptions", "wrapped"),
    message: { data: encodeBase64("hello"), attributes: { region: "eu" }, messageId: id, message_id: id },
  });
  expect(requestsByPath["/raw"][1]).toMatchObject({
    body: Buffer.from("hello"),
    region: "eu",
    "x-goog-pubsub-message-id": id,
  });
});
