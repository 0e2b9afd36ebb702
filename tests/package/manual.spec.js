// Runs the JavaScript examples of the manual, and loads its topology examples.
import { createSign, generateKeyPairSync } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Api, decodeText, encodeBase64, generateArray } from "../support/api.js";
import { test } from "../support/client.js";
import { expect } from "../support/fixtures.js";
import { InspectionClient } from "../support/inspection.js";
import {
  createTempDirectory,
  launchProcess,
  repositoryRoot,
  startHttpServer,
  startPubscope,
} from "../support/processes.js";

/** Returns the fenced code blocks in `language`, each with its `file:line`. */
function extractCodeBlocks(language, paths) {
  const pattern = new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, "gms");
  return paths.flatMap((path) => {
    const markdown = readFileSync(join(repositoryRoot, path), "utf8");
    return [...markdown.matchAll(pattern)].map((match) => {
      const lineNumber = markdown.slice(0, match.index).split("\n").length;
      return { location: `${path}:${lineNumber}`, code: match[1] };
    });
  });
}

const javascriptBlocks = extractCodeBlocks("(?:js|javascript)", ["docs/javascript.md", "README.md"]);
const topologyBlocks = extractCodeBlocks("ya?ml", ["docs/topology.md", "README.md"]);

const AsyncFunction = (async () => {}).constructor;

/** Runs `code` with `variables` in scope. Resolves to the value of `resultExpression` after it. */
function runExample(code, variables, resultExpression = "undefined") {
  const example = new AsyncFunction(...Object.keys(variables), `"use strict";\n${code}\nreturn ${resultExpression};`);
  return example(...Object.values(variables));
}

/** Unlike an empty pull, this also proves that no message is leased. */
async function waitUntilAllAcked(api, subscriptionId) {
  const inspection = new InspectionClient(api.url);
  const name = api.getResourceName("subscriptions", subscriptionId);
  await expect.poll(async () => (await inspection.readBacklog("browse", name)).rows).toEqual([]);
}

/** Creates the subscription `workers` with `messageCount` messages, and returns their JSON values. */
async function createBacklog(api, messageCount) {
  const orders = generateArray(messageCount, (id) => ({ id }));
  await api.createSubscription("workers", "orders");
  await api.publish(
    "orders",
    orders.map((order) => JSON.stringify(order)),
  );
  return orders;
}

const sortById = (orders) => orders.toSorted((first, second) => first.id - second.id);

async function checkQuickStart(code, { api, installed, registerCleanup }) {
  await api.createSubscription("audit", "orders");
  const script = code
    .replace('"demo"', JSON.stringify(api.project))
    .replace('"localhost:8085"', JSON.stringify(api.url));
  // The script must connect to the test's broker and no other.
  expect(script).toContain(api.url);
  const example = await registerCleanup(
    launchProcess("node", ["--input-type=module", "-e", script], { cwd: installed.directory }),
  );
  await example.waitForOutput(/\{ id: 1 \}/);
  await waitUntilAllAcked(api, "orders-workers");
  expect(await api.pull("audit")).toMatchObject([
    { message: { data: encodeBase64('{"id":1}'), attributes: { region: "eu" } } },
  ]);
}

async function checkPublishing(code, { api, connect }) {
  await api.createSubscription("workers", "orders");
  const pubsub = await connect();
  const orders = generateArray(50, (id) => ({ id }));
  await runExample(code, { orders, topic: pubsub.topic("orders") });
  const received = await api.pull("workers");
  expect(sortById(received.map((lease) => JSON.parse(decodeText(lease))))).toEqual(orders);
  await expect(runExample(code, { orders, topic: pubsub.topic("missing") })).rejects.toMatchObject({
    status: "NOT_FOUND",
  });
}

/** Checks that the example acks a backlog, and ends when `signal` aborts. Returns the backlog's JSON values. */
async function checkConsuming(code, { api, connect }, variables = {}) {
  const orders = await createBacklog(api, 3);
  const subscription = (await connect()).subscription("workers");
  const abortController = new AbortController();
  const abortWhenAcked = () => waitUntilAllAcked(api, "workers").finally(() => abortController.abort());
  await Promise.all([
    runExample(code, { subscription, signal: abortController.signal, ...variables }),
    abortWhenAcked(),
  ]);
  await subscription.close();
  return orders;
}

async function checkHandle(code, fixtures) {
  const savedOrders = [];
  const orders = await checkConsuming(code, fixtures, { save: (order) => savedOrders.push(order) });
  expect(sortById(savedOrders)).toEqual(orders);
}

async function checkDrain(code, { api, connect }) {
  await createBacklog(api, 510);
  const subscription = (await connect()).subscription("workers");
  expect(await runExample(code, { subscription, handler: () => {} }, "acked")).toBe(500);
  expect(await api.pull("workers")).toHaveLength(10);
}

async function checkPush(code, { installed, registerCleanup }) {
  const { PushVerifier, parsePush } = await installed.load();
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const keySet = JSON.stringify({ keys: [{ ...publicKey.export({ format: "jwk" }), kid: "k1" }] });
  const keyServer = await registerCleanup(startHttpServer((_request, response) => response.end(keySet)));
  /** Fetches the test's keys instead of Google's. */
  class LocalPushVerifier extends PushVerifier {
    constructor(options) {
      super({ ...options, keysUrl: keyServer.url });
    }
  }
  const sendPush = (audience) => {
    const now = Math.floor(Date.now() / 1000);
    const claims = {
      iss: "https://accounts.google.com",
      aud: audience,
      email: "pusher@my-project.iam.gserviceaccount.com",
      email_verified: true,
      iat: now,
      exp: now + 3600,
    };
    const signingInput = [{ alg: "RS256", kid: "k1" }, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    const signature = createSign("RSA-SHA256").update(signingInput).sign(privateKey, "base64url");
    const request = new Request("http://127.0.0.1/push", {
      method: "POST",
      headers: { authorization: `Bearer ${signingInput}.${signature}` },
      body: JSON.stringify({
        subscription: "projects/p/subscriptions/s",
        message: { data: encodeBase64("hello"), messageId: "9" },
      }),
    });
    return runExample(code, { PushVerifier: LocalPushVerifier, parsePush, request }, "message.text()");
  };
  expect(await sendPush("https://example.com/push")).toBe("hello");
  await expect(sendPush("https://other.example/push")).rejects.toMatchObject({ status: "UNAUTHENTICATED" });
}

/** An example is checked by the first entry whose text it contains. */
const CHECKS = [
  ["new PubSub(", checkQuickStart],
  ["topic.flush(", checkPublishing],
  ["subscription.handle(", checkHandle],
  ["subscription.drain(", checkDrain],
  ["subscription.messages(", checkConsuming],
  ['subscription.on("message"', checkConsuming],
  ["new PushVerifier(", checkPush],
];

const findCheck = (code) => CHECKS.find(([marker]) => code.includes(marker));

test("every JavaScript example has a check, every check has an example, and a topology example exists", () => {
  const markers = javascriptBlocks.map(({ code, location }) => findCheck(code)?.[0] ?? `no check for ${location}`);
  expect(new Set(markers)).toEqual(new Set(CHECKS.map(([marker]) => marker)));
  expect(topologyBlocks.length).toBeGreaterThan(0);
});

for (const { location, code } of javascriptBlocks) {
  test(`the JavaScript example at ${location} runs`, async ({ api, connect, installed, registerCleanup }) => {
    const [, checkExample] = findCheck(code);
    await checkExample(code, { api, connect, installed, registerCleanup });
  });
}

for (const { location, code } of topologyBlocks) {
  test(`the topology example at ${location} creates each resource that it names`, async ({ registerCleanup }) => {
    const topologyFile = join(createTempDirectory(), "topology.yaml");
    writeFileSync(topologyFile, code);
    const server = await registerCleanup(
      startPubscope(["--in-memory", "--project", "app", "--topology", topologyFile]),
    );
    const api = new Api(server.url, "app");
    const resources = await Promise.all(
      ["topics", "subscriptions", "schemas"].map((collection) => api.listResources(collection)),
    );
    const createdIds = resources.flat().map(({ name }) => name.split("/").pop());
    const expectedIds = code.match(/(?<=\b(?:name|topic|deadLetterTopic): )[\w-]+/g);
    expect(new Set(createdIds)).toEqual(new Set(expectedIds));
  });
}
