// Google's own client libraries, over gRPC.
import { join } from "node:path";
import { PubSub } from "@google-cloud/pubsub";
import { generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";
import { startPubscope, repositoryRoot, runCommand } from "../support/processes.js";

function connect(registerCleanup, host, projectId) {
  const client = new PubSub({ projectId, apiEndpoint: host, emulatorMode: true });
  return registerCleanup(Object.assign(client, { stop: () => client.close() }));
}

test("Google's Python client", async ({ server, api }) => {
  const env = { PUBSUB_EMULATOR_HOST: `localhost:${server.port}` };
  await expect(
    runCommand(
      join(repositoryRoot, "target/venv/bin/python"),
      [join(repositoryRoot, "tests/broker/google_client.py"), api.project],
      { env },
    ),
  ).resolves.toBe("");
});

test("Google's Node client streams in key order, exactly once, and the page shows its deliveries", async ({
  server,
  api,
  ui,
  registerCleanup,
}) => {
  const client = await connect(registerCleanup, server.host, api.project);
  await client.createTopic("orders");
  const topic = client.topic("orders", { messageOrdering: true });
  const [subscription] = await topic.createSubscription("workers", {
    enableMessageOrdering: true,
    enableExactlyOnceDelivery: true,
  });
  await Promise.all(
    generateArray(600, (index) =>
      topic.publishMessage({ data: Buffer.from(`${index}`), orderingKey: `k${index % 3}` }),
    ),
  );
  const payloads = [];
  const ackResponses = [];
  subscription.on("message", (message) => {
    if (message.attributes.poison) return void setTimeout(() => message.nack(), 100);
    payloads.push(JSON.parse(message.data));
    ackResponses.push(message.ackWithResponse());
  });
  await expect.poll(() => payloads.length, { timeout: 30_000 }).toBe(600);
  for (const key of [0, 1, 2])
    expect(payloads.filter((number) => number % 3 === key)).toEqual(generateArray(200, (index) => 3 * index + key));
  expect(new Set(await Promise.all(ackResponses))).toEqual(new Set(["SUCCESS"]));

  await topic.publishMessage({ attributes: { poison: "yes" } });
  await ui.open("subscriptions/workers");
  await expect(ui.backlog).toHaveText("1");
  await ui.browse();
  await ui.rows.click();
  await expect(ui.details).toContainText(/nacked after \d+ ms.+ · grpc-node.* at 127\.0\.0\.1, port \d+/);
  await expect(ui.getMetric("Publish to ack")).toHaveText(/\d m?s \/ .*\d m?s/);
  await expect(ui.main).toContainText(/· 1 consumer(?!s)/);
  await subscription.close();
});

test("--read-only is enforced over gRPC", async ({ registerCleanup }) => {
  const server = await registerCleanup(
    startPubscope(["--in-memory", "--read-only"], { env: { PUBSUB_PROJECT1: "app,orders" } }),
  );
  const client = await connect(registerCleanup, server.host, "app");
  expect((await client.getTopics())[0]).toHaveLength(1);
  await expect(client.topic("orders").publishMessage({ json: { n: 1 } })).rejects.toThrow("--read-only");
});

test("with exactly-once, an out-of-order ack is rejected until the earlier message is acked", async ({ api }) => {
  await api.createSubscription("workers", "orders", { enableMessageOrdering: true, enableExactlyOnceDelivery: true });
  await api.publish(
    "orders",
    generateArray(2, (index) => ({ data: `${index}`, orderingKey: "k" })),
  );
  const [first, second] = await api.pull("workers");
  await expect(api.ack("workers", [second])).rejects.toThrow("TRANSIENT_FAILURE_UNORDERED_ACK_ID");
  await api.ack("workers", [second, first]);
});
