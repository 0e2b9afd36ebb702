// History on its own page, on a topic's page and on a subscription's page.
import { expect, test } from "../support/fixtures.js";
import { Api, generateArray } from "../support/api.js";
import { DashboardPage } from "../support/dashboard-page.js";
import { startPubscope } from "../support/processes.js";

const createOrder = (number) => JSON.stringify({ order: number });

async function ackAll(api, subscription) {
  const received = await api.pull(subscription);
  const ackIds = received.map(({ ackId }) => ackId);
  await api.callMethod("POST", `subscriptions/${subscription}:acknowledge`, { ackIds });
  return received.map(({ message }) => message.messageId);
}

test("a message published by hand shows each outcome as it happens, and can be redelivered", async ({ ui, api, page }) => {
  await api.createSubscription("payment", "orders");
  await api.createSubscription("audit-de", "orders", { filter: 'attributes.country = "DE"' });
  await ui.open("topics/orders");
  await ui.body.fill(createOrder(4711));
  await ui.click("Publish");
  const outcome = page.getByRole("group", { name: "Outcome of the published message" });
  await expect(outcome).toContainText("payment unacked");
  await expect(outcome).toContainText("audit-de filtered: country is not set");
  const [messageId] = await ackAll(api, "payment");
  await expect(outcome).toContainText("payment acked after");
  await expect(ui.rows).toHaveText([/payment acked.*4711/]);

  await outcome.getByRole("link", { name: "Trace" }).click();
  await expect(page.getByRole("region", { name: "Trace" })).toContainText("acked after");
  await ui.click("Redeliver on payment");
  await expect(ui.status).toHaveText(`Message ${messageId} is unacked again on payment.`);
  expect(await ackAll(api, "payment")).toEqual([messageId]);
  await expect(ui.rows).toHaveText([/payment acked after 2 attempts/]);
});

test("a search, an outcome and an open message survive a reload, and new messages come first", async ({ ui, api, page }) => {
  await api.createSubscription("payment", "orders");
  await api.publish("orders", generateArray(300, createOrder));
  await ui.open();
  await expect(ui.main).toContainText("1 subscription");
  await page.keyboard.press("Control+k");
  await page.getByRole("combobox", { name: "A topic, subscription or action" }).fill("$.order < 3");
  await page.getByRole("option", { name: /search messages/ }).click();
  await expect(ui.rows).toHaveText([/"order":2/, /"order":1/, /"order":0/]);
  await ui.click("Unacked 3");
  await ui.rows.last().click();
  await page.reload();
  await expect(ui.search).toHaveValue("$.order < 3");
  await expect(ui.getButton("Unacked 3")).toHaveAttribute("aria-pressed", "true");
  await expect(ui.details).toContainText('"order": 0');

  await ui.search.fill("");
  await expect(ui.rowCount).toHaveText("newest 200 of 300");
  await ui.click("Pause");
  await expect(ui.main).toContainText("paused");
  await api.publish("orders", [createOrder(9000)]);
  await ui.click("Load more");
  await expect(ui.rowCount).toHaveText("300 rows");
  await ui.click("Resume");
  await expect(ui.rows.first()).toContainText('"order":9000');
  await expect(ui.details).toContainText('"order": 0');
});

test("a subscription opens on its recent messages, takes no lease, and acks the selected ones", async ({ ui, api }) => {
  await api.createSubscription("payment", "orders", { retryPolicy: { minimumBackoff: "600s" } });
  await api.publish("orders", ["first"]);
  await ackAll(api, "payment");
  await api.publish("orders", ["second", "third"]);
  await ui.open("subscriptions/payment");
  await expect(ui.rows).toHaveText([/unacked.*third/, /unacked.*second/, /(?<!un)acked.*first/]);
  await ui.rows.first().getByRole("checkbox").check();
  await ui.click("Ack");
  await expect(ui.status).toHaveText("Acked 1 message.");
  await expect(ui.getButton("Unacked 1")).toBeVisible();

  const [{ ackId }] = await api.pull("payment");
  await api.callMethod("POST", "subscriptions/payment:modifyAckDeadline", { ackIds: [ackId], ackDeadlineSeconds: 0 });
  await ui.rows.filter({ hasText: "second" }).click();
  expect(await api.pull("payment")).toEqual([]);
  await ui.click("Retry now on payment");
  await expect(ui.status).toHaveText(/^Ended the backoff/);
  await ui.browse();
  await expect(ui.rows).toHaveText([/second/]);
  expect(await ackAll(api, "payment")).toHaveLength(1);
  await ui.click("Recent");
  await expect(ui.getButton("Unacked 0")).toBeVisible();
  await expect(ui.rows).toHaveCount(3);
});

test("with --history-limit 0 the pages say that History is off", async ({ registerCleanup, page }) => {
  const server = await registerCleanup(startPubscope(["--in-memory", "--history-limit", "0"]));
  const ui = new DashboardPage(page, server.url, "shop");
  await ui.open("history");
  await expect(ui.main).toContainText("History is off");
});

test("a message that reuses an id after a restart is not taken for the open one", async ({ registerCleanup, page }) => {
  const server = await registerCleanup(startPubscope(["--in-memory"]));
  const api = new Api(server.url, "shop");
  await api.createSubscription("payment", "orders");
  const topicUi = new DashboardPage(page, server.url, "shop");
  await topicUi.open("topics/orders");
  await topicUi.body.fill("before");
  await topicUi.click("Publish");
  const outcome = page.getByRole("group", { name: "Outcome of the published message" });
  await expect(outcome).toContainText("payment unacked");
  const historyPage = await page.context().newPage();
  await new DashboardPage(historyPage, server.url, "shop").open("history?message=1");
  const trace = historyPage.getByRole("region", { name: "Trace" });
  await expect(trace).toContainText("payment");

  await server.stop();
  await registerCleanup(startPubscope(["--in-memory", "--port", server.port]));
  await api.createSubscription("shipping", "orders");
  await api.publish("orders", ["after"]);
  await expect(trace).toContainText("does not hold message 1");
  await expect(topicUi.rows).toHaveText([/shipping unacked.*after/]);
  await expect(outcome).toBeHidden();
});
