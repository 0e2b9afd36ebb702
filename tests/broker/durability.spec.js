import { cpSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Api, decodeText, generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";
import {
  binaryPath,
  launchProcess,
  startPubscope,
  expectStartupError,
  createTempDirectory,
  sleep,
} from "../support/processes.js";

async function startPersistentBroker(registerCleanup, directory, ...flags) {
  const server = await registerCleanup(startPubscope(["--data-dir", directory, ...flags]));
  return Object.assign(new Api(server.url, "app"), { server });
}

test("resources, messages, acks, attempts and snapshots survive a restart", async ({ registerCleanup }) => {
  const directory = createTempDirectory();
  let api = await startPersistentBroker(registerCleanup, directory);
  await api.callMethod("POST", "schemas?schemaId=order", { type: "AVRO", definition: '"string"' });
  const subscription = await api.createSubscription("workers", "orders", {
    deadLetterTopic: "dead",
    labels: { team: "a" },
  });
  const ids = await api.publish("orders", [
    "acked",
    { data: "nacked", attributes: { a: "1" }, orderingKey: "k" },
    "leased",
  ]);
  await api.callMethod("PUT", "snapshots/saved", { subscription: subscription.name });
  const [acked, nacked, leased] = await api.pull("workers");
  await api.ack("workers", [acked]);
  await api.nack("workers", [nacked]);
  await api.server.stop();

  api = await startPersistentBroker(registerCleanup, directory);
  expect(await api.callMethod("GET", "subscriptions/workers")).toEqual(subscription);
  expect((await api.callMethod("GET", "schemas/order")).definition).toBe('"string"');
  expect(await api.pull("workers")).toMatchObject([
    { message: nacked.message, deliveryAttempt: 2 },
    { message: leased.message, deliveryAttempt: 1 },
  ]);
  await api.callMethod("POST", "subscriptions/workers:seek", { snapshot: api.getResourceName("snapshots", "saved") });
  expect((await api.pull("workers")).map(decodeText)).toEqual(["acked", "nacked", "leased"]);
  expect(ids).not.toContain((await api.publish("orders", ["new"]))[0]);
});

test("confirmed publishes and acks survive kill -9 under load", async ({ registerCleanup }) => {
  const directory = createTempDirectory();
  const published = new Set();
  const ackRequested = new Set();
  const acked = new Set();
  for (let round = 0; round < 4; round++) {
    const api = await startPersistentBroker(registerCleanup, directory);
    if (round === 0) await api.createSubscription("workers", "orders");
    const runPublishLoop = async () => {
      for (;;)
        for (const id of await api.publish(
          "orders",
          generateArray(20, () => "x".repeat(500)),
        ))
          published.add(id);
    };
    const runConsumeLoop = async () => {
      for (;;) {
        const received = await api.pull("workers", 30);
        for (const { message } of received) ackRequested.add(message.messageId);
        if (received.length > 0) await api.ack("workers", received);
        for (const { message } of received) acked.add(message.messageId);
      }
    };
    const load = Promise.allSettled([runPublishLoop(), runPublishLoop(), runPublishLoop(), runConsumeLoop()]);
    await sleep(500 + 130 * round);
    await api.server.stop("SIGKILL");
    await load;
  }
  const remainingIds = new Set(
    (await (await startPersistentBroker(registerCleanup, directory)).pull("workers")).map(
      ({ message }) => message.messageId,
    ),
  );
  expect(Math.min(acked.size, remainingIds.size)).toBeGreaterThan(100);
  expect([...published].filter((id) => !remainingIds.has(id) && !ackRequested.has(id))).toEqual([]);
  expect([...acked].filter((id) => remainingIds.has(id))).toEqual([]);
});

test("a second process, a newer store and a damaged one are rejected, and the files are not modified", async ({
  registerCleanup,
}) => {
  const directory = createTempDirectory();
  const api = await startPersistentBroker(registerCleanup, directory);
  await api.createSubscription("workers", "orders");
  await api.publish(
    "orders",
    generateArray(200, () => "a marker in the payload"),
  );
  expect(await expectStartupError(["--port", "0", "--data-dir", directory])).toContain("Another pubscope is using");
  await api.server.stop();
  const originalBytes = readFileSync(join(directory, "broker.redb"));
  const corruptedBytes = Buffer.from(originalBytes.toString("latin1").replaceAll("a marker", "a markeR"), "latin1");
  const cases = [
    ["FORMAT", "2\n", "newer pubscope"],
    ...[corruptedBytes, originalBytes.subarray(0, originalBytes.length / 2), "junk", ""].map((bytes) => [
      "broker.redb",
      bytes,
      "is damaged",
    ]),
  ];
  for (const [file, contents, expectedError] of cases) {
    const copyDirectory = createTempDirectory();
    cpSync(directory, copyDirectory, { recursive: true });
    writeFileSync(join(copyDirectory, file), contents);
    expect(await expectStartupError(["--port", "0", "--data-dir", copyDirectory])).toContain(expectedError);
    expect(readFileSync(join(copyDirectory, file)).equals(Buffer.from(contents))).toBe(true);
  }
});

test("a full disk or the memory limit rejects a publish and loses nothing", async ({ registerCleanup }) => {
  const directory = createTempDirectory();
  const limitedServer = await registerCleanup(
    launchProcess("sh", [
      "-c",
      `trap "" XFSZ; ulimit -f 16000; exec "$0" --port 0 --no-open --data-dir "$1"`,
      binaryPath,
      directory,
    ]),
  );
  const [url] = await limitedServer.waitForOutput(/http:\/\/localhost:\d+/);
  const publishUntilError = async (api) => {
    await api.createSubscription("workers", "orders");
    for (let confirmedCount = 0; ; confirmedCount++) {
      const { error } = await api.sendRequest("POST", "topics/orders:publish", {
        messages: [{ data: "eHh4".repeat(100_000) }],
      });
      if (error) return { confirmedCount, error };
    }
  };
  const diskResult = await publishUntilError(new Api(url, "app"));
  expect(diskResult.error).toMatchObject({
    status: "RESOURCE_EXHAUSTED",
    message: expect.stringContaining("Free some disk space"),
  });
  await limitedServer.stop("SIGKILL");
  expect(diskResult.confirmedCount).toBeGreaterThan(3);
  expect(await (await startPersistentBroker(registerCleanup, directory)).pull("workers")).toHaveLength(
    diskResult.confirmedCount,
  );

  const api = await startPersistentBroker(registerCleanup, createTempDirectory(), "--memory-limit", "3");
  expect(await publishUntilError(api)).toMatchObject({
    confirmedCount: 9,
    error: { status: "RESOURCE_EXHAUSTED", message: expect.stringContaining("--memory-limit") },
  });
  await api.ack("workers", await api.pull("workers"));
  await api.publish("orders", ["x".repeat(1e6)]);
});

test("disk space is reclaimed after acks, even if the broker stops first", async ({ registerCleanup }) => {
  const directory = createTempDirectory();
  const api = await startPersistentBroker(registerCleanup, directory);
  const getStoreSize = () => statSync(join(directory, "broker.redb")).size;
  await api.createSubscription("workers", "orders");
  for (const shouldRestart of [false, true]) {
    await api.publish(
      "orders",
      generateArray(30_000, () => "x".repeat(1000)),
    );
    expect(getStoreSize()).toBeGreaterThan(30e6);
    await api.callMethod("POST", "subscriptions/workers:seek", { time: new Date(Date.now() + 1000).toJSON() });
    if (shouldRestart) await api.server.stop().then(() => startPersistentBroker(registerCleanup, directory));
    await expect.poll(getStoreSize, { timeout: 20_000 }).toBeLessThan(5e6);
  }
});

test("exports write JSON Lines, and no name escapes the export directory", async ({ registerCleanup }) => {
  const directory = createTempDirectory();
  const api = await startPersistentBroker(
    registerCleanup,
    join(directory, "data"),
    "--export-dir",
    join(directory, "a/b/out"),
  );
  await api.createSubscription("table", "events", { bigqueryConfig: { table: "p.d.events", writeMetadata: true } });
  await api.createSubscription("typed", "events", { bigqueryConfig: { table: "../../up", useTableSchema: true } });
  await api.createSubscription("files", "events", {
    cloudStorageConfig: { bucket: "..", filenamePrefix: "/../../raw/ev-" },
  });
  const [id] = await api.publish("events", [{ data: '{"n":\n9007199254740993}', attributes: { a: "1" } }]);
  const listExportFiles = () =>
    readdirSync(directory, { recursive: true })
      .filter((path) => path.endsWith(".jsonl"))
      .sort();
  await expect
    .poll(listExportFiles)
    .toEqual(
      ["bigquery/%2E.%2F..%2Fup.jsonl", "bigquery/p.d.events.jsonl", "storage/%2E./%2E./%2E./raw/ev-files.jsonl"].map(
        (path) => `a/b/out/${path}`,
      ),
    );
  await expect
    .poll(() => listExportFiles().map((path) => readFileSync(join(directory, path), "utf8")))
    .toEqual(['{"n": 9007199254740993}\n', expect.stringMatching(/\n$/), '{"n": 9007199254740993}\n']);
  const row = JSON.parse(readFileSync(join(directory, listExportFiles()[1])));
  expect(row).toEqual({
    data: '{"n":\n9007199254740993}',
    attributes: { a: "1" },
    message_id: id,
    publish_time: expect.any(String),
    subscription_name: api.getResourceName("subscriptions", "table"),
  });
});
