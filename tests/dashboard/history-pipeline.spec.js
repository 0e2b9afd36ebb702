// A pipeline of real processes loses orders to ordinary bugs. Each cause is found from the overview in at most 3 steps.
import { join } from "node:path";
import { Api } from "../support/api.js";
import { DashboardPage } from "../support/dashboard-page.js";
import { expect, test } from "../support/fixtures.js";
import { launchProcess, repositoryRoot, runCommand, startPubscope } from "../support/processes.js";

const DEFAULT_ORDER = { project: "shop", country: "DE", total: 129.9, method: "card", address: "Berlin", email: "" };
const ORDERS = {
  shipped: { id: "A-4711" },
  ackedWithoutWork: { id: "A-4712", method: "voucher" },
  filtered: { id: "A-4713", country: "FR" },
  wrongProject: { id: "A-4714", project: "shop-dev" },
  schemaViolation: { id: "A-4715", total: "free" },
  handlerThrows: { id: "A-4716", address: "" },
  handlerHangs: { id: "A-4717", method: "transfer" },
  lateSubscription: { id: "A-4718", email: "ada@example.com" },
};
const ORDER_SCHEMA = {
  type: "record",
  name: "Order",
  fields: [
    ...["id", "country", "method", "address", "email"].map((name) => ({ name, type: "string" })),
    { name: "total", type: "double" },
  ],
};

const getProgramPath = (fileName) => join(repositoryRoot, "tests/pipeline", fileName);

async function createTopology(api, pushEndpoint) {
  await api.callMethod("POST", "schemas?schemaId=order", { type: "AVRO", definition: JSON.stringify(ORDER_SCHEMA) });
  const schemaSettings = { schema: api.getResourceName("schemas", "order"), encoding: "JSON" };
  await api.createTopic("orders", { schemaSettings });
  await api.createTopic("receipts");
  await api.createSubscription("payment", "orders", { filter: 'attributes.country = "DE"' });
  await api.createSubscription("shipping", "payments", {
    pushConfig: { pushEndpoint },
    deadLetterTopic: "shipping-dead",
    retryPolicy: { minimumBackoff: "0.05s", maximumBackoff: "0.1s" },
  });
  await api.createSubscription("shipping-dead-inbox", "shipping-dead");
}

/** Starts its own broker, so that no other test's project has a topic `orders`. */
async function runPipeline(registerCleanup) {
  const server = await registerCleanup(startPubscope(["--in-memory"]));
  const api = new Api(server.url, "shop");
  const env = { PUBSUB_EMULATOR_HOST: server.host };
  const shipping = await registerCleanup(launchProcess(process.execPath, [getProgramPath("shipping.js")]));
  const [pushEndpoint] = await shipping.waitForOutput(/http\S+(?=\n)/);
  await createTopology(api, pushEndpoint);
  await registerCleanup(launchProcess(process.execPath, [getProgramPath("payment.js")], { env }));
  const orders = Object.values(ORDERS).map((order) => ({ ...DEFAULT_ORDER, ...order }));
  const pythonPath = join(repositoryRoot, "target/venv/bin/python");
  const output = await runCommand(pythonPath, [getProgramPath("order.py"), JSON.stringify(orders)], { env });
  expect(output).toBe(`${ORDERS.wrongProject.id} NotFound\n${ORDERS.schemaViolation.id} InvalidArgument\n`);
  return api;
}

async function openFromOverview(ui, linkName) {
  await ui.open();
  await ui.page.getByRole("navigation").getByRole("link", { name: linkName }).click();
}

/** Takes the 3 steps: opens History, searches for the order's id, and opens the row that contains `deliveryText`. */
async function openTrace(ui, order, deliveryText) {
  await openFromOverview(ui, "History");
  await ui.search.fill(order.id);
  await ui.rows.filter({ hasText: order.id }).filter({ hasText: deliveryText }).click();
  await expect(ui.details).toContainText(order.id);
}

test("each lost order of a pipeline is explained in at most 3 steps", async ({ page, registerCleanup }) => {
  test.setTimeout(40_000);
  const api = await runPipeline(registerCleanup);
  const ui = new DashboardPage(page, api.url, api.project);
  const trace = page.getByRole("region", { name: "Trace" });
  const traceRows = trace.getByRole("row").filter({ has: page.getByRole("cell") });
  const requestRows = page.getByRole("grid", { name: "Requests" }).getByRole("row");

  await test.step("a shipped order is traced through both services", async () => {
    await openTrace(ui, ORDERS.shipped, "payment acked");
    await expect(traceRows).toHaveText([
      /^orders.*order\.py.*published/,
      /^payment.*payment\.js.*acked after/,
      /^payments.*payment\.js.*published/,
      /^shipping.*acked after/,
    ]);
  });

  await test.step("a handler that acks without working", async () => {
    await openTrace(ui, ORDERS.ackedWithoutWork, "payment acked");
    await expect(traceRows).toHaveText([/^orders/, /^payment.*payment\.js.*acked after/]);
    await expect(ui.rows).toHaveCount(1);
  });

  await test.step("a filter", async () => {
    await openTrace(ui, ORDERS.filtered, "payment filtered");
    await expect(traceRows).toHaveText([/^orders/, /^payment.*filtered: country is "FR"/]);
  });

  await test.step("a wrong project", async () => {
    await ui.open();
    await expect(ui.main).toContainText("orders exists in project shop");
    await openFromOverview(ui, /^Requests/);
    await expect(requestRows.filter({ hasText: "NOT_FOUND" })).toContainText(/order\.py.*Publish.*shop-dev/);
  });

  await test.step("a schema rejection", async () => {
    await openFromOverview(ui, /^Requests/);
    await requestRows.filter({ hasText: "INVALID_ARGUMENT" }).filter({ hasText: "order.py" }).click();
    await expect(ui.main).toContainText(ORDERS.schemaViolation.id);
    await expect(ui.main).toContainText('"total": "free"');
  });

  await test.step("a handler that throws", async () => {
    await openTrace(ui, ORDERS.handlerThrows, "shipping dead-lettered after 5 attempts");
    await expect(traceRows.filter({ hasText: "HTTP 500" })).toHaveCount(5);
    await expect(traceRows.last()).toHaveText(/^shipping-dead-inbox.*unacked/);
    const lastAttempt = traceRows.filter({ hasText: "HTTP 500, dead-lettered" });
    await expect(lastAttempt).toHaveAttribute("title", /TypeError: Cannot read properties of null/);
    // The tooltip already gave the cause. A click shows the same response as text.
    await lastAttempt.click();
    await expect(trace).toContainText("TypeError: Cannot read properties of null");
  });

  await test.step("a hung handler", async () => {
    await openTrace(ui, ORDERS.handlerHangs, "payment leased");
    await expect(traceRows).toHaveText([/^orders/, /^payment.*payment\.js.*leased, [\d.]+ s/]);
  });

  await test.step("a subscription created too late", async () => {
    await openTrace(ui, ORDERS.lateSubscription, "discarded: the topic had no subscription");
    await api.createSubscription("mailer", "receipts");
    await expect(traceRows.filter({ hasText: "mailer" })).toContainText("created after this message");
  });
});
