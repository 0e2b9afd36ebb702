import { Api, decodeText, generateArray } from "../support/api.js";
import { expect, requireGoogleTools, test } from "../support/fixtures.js";
import { runGcloud } from "../support/processes.js";

test("100 published and 30 acked by external clients show as 70, with no delivery attempt used", async ({
  ui,
  server,
  api,
}) => {
  requireGoogleTools();
  const runUpstreamGcloud = (...args) => runGcloud(server.upstream.url, api.project, args);
  await ui.open();
  await runUpstreamGcloud("topics", "create", "orders", "orders-dead");
  await runUpstreamGcloud("subscriptions", "create", "workers", "--topic=orders", "--dead-letter-topic=orders-dead");
  await ui.main.getByRole("link", { name: "workers", exact: true }).click();
  await expect(ui.backlog).toHaveText("0");

  await runUpstreamGcloud("topics", "publish", "orders", "--message=first");
  await new Api(server.upstream.url, api.project).publish(
    "orders",
    generateArray(99, (index) => `order ${index}`),
  );
  await expect(ui.backlog).toHaveText("100");
  await runUpstreamGcloud("subscriptions", "pull", "workers", "--limit=30", "--auto-ack");
  await expect(ui.backlog).toHaveText("70", { timeout: 2_000 });

  const remaining = JSON.parse(
    await runUpstreamGcloud("subscriptions", "pull", "workers", "--limit=100", "--format=json"),
  );
  expect(remaining.map((received) => received.deliveryAttempt)).toEqual(generateArray(70, () => 1));
});

test("publish from the form, pull, nack, pull again and ack", async ({ ui, api, page }) => {
  await api.createSubscription("workers", "orders");
  await ui.open();
  // Two clicks from the first screen to a published message.
  await page.getByRole("navigation").getByRole("link", { name: "orders", exact: true }).click();
  await expect(ui.body).toBeFocused();
  await page.keyboard.type("hello");
  await ui.click("Publish");
  await expect(ui.status).toHaveText(/^Published message \d+\.$/);

  await ui.main.getByRole("link", { name: "workers" }).click();
  await expect(ui.backlog).toHaveText("1");
  // A chart has one sample a second.
  await page.waitForTimeout(1000);
  await ui.click("Pull");
  await expect(ui.rows).toHaveText([/delivered once.*leased by this page · [45] min.*hello/]);
  await ui.selectAll();
  await ui.click("Nack");
  await expect(ui.rows).toHaveText([/nacked/]);
  await ui.click("Pull");
  await expect(ui.rows).toHaveText([/delivered 2 times/]);
  await expect(ui.getMetric("Redeliveries")).toHaveText(/^(at least )?1$/);
  await ui.selectAll();
  await ui.click("Ack");
  await expect(ui.rows).toHaveCount(0);
  await expect(ui.backlog).toHaveText("0");
  await expect(page.getByRole("img", { name: /Chart of backlog.*highest 1/ })).toBeVisible();
  await page.goBack();
  await expect(ui.body).toHaveValue("hello");
});

test("leases are extended, and nacked on leaving and on closing the tab", async ({ ui, api, page, backend }) => {
  await api.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await api.createSubscription("others", "orders");
  await api.publish("orders", ["one", "two"]);
  await ui.open("subscriptions/workers");
  await expect(ui.main).toContainText("Pull spends one of a message's 5 delivery attempts");
  await ui.click("Pull");
  if (backend === "emulator") await ui.confirm("Pull");
  await expect(ui.rows).toHaveCount(2);
  await page.waitForTimeout(11_500);
  expect(await api.pull("workers")).toEqual([]);

  await page.getByRole("navigation").getByRole("link", { name: "others" }).click();
  // The embedded broker lists the subscription's own messages, from History.
  await expect(ui.rows).toHaveText(backend === "embedded" ? [/unacked, .*two/, /unacked, .*one/] : []);
  await expect(ui.getButton("Ack")).toBeDisabled();
  await expect.poll(async () => (await api.pull("workers")).map(decodeText).sort()).toEqual(["one", "two"]);

  await ui.click("Pull");
  await expect(ui.status).toHaveText(/^Pulled 2/);
  await page.goto("about:blank");
  await expect.poll(async () => (await api.pull("others")).length).toBe(2);
});

test("create, clone, edit and delete, with external changes detected", async ({ ui, api, page }) => {
  await ui.open();
  await expect(ui.main).toContainText("check the project id");
  await ui.click("New topic");
  await ui.dialog.getByLabel("Topic id").fill("my topic");
  await ui.confirm("Create");
  await expect(ui.dialog).toContainText("can't contain a space");
  await ui.dialog.getByLabel("Topic id").fill("a+b%c");
  await ui.confirm("Create");
  await expect(ui.main).toContainText("Nobody would receive a message published here");

  await ui.click("Add a subscription");
  await ui.dialog.getByLabel("Subscription id").fill("workers");
  await ui.dialog.getByLabel("Ack deadline").fill("601");
  await ui.confirm("Create");
  await expect(ui.dialog).toContainText("ackDeadlineSeconds (601) must be 10 to 600.");
  await ui.dialog.getByLabel("Ack deadline").fill("30");
  await ui.dialog.getByLabel("Minimum backoff").fill("2 s");
  await ui.confirm("Create");
  await expect(ui.main).toContainText("ack deadline 30 s");

  await ui.click("Settings");
  await expect(ui.dialog.getByLabel("Filter")).toBeDisabled();
  await ui.dialog.getByLabel("Message retention", { exact: true }).fill("2 days");
  const [patch] = await Promise.all([
    page.waitForRequest((request) => request.method() === "PATCH"),
    ui.confirm("Save"),
  ]);
  expect(patch.postDataJSON().updateMask).toBe("messageRetentionDuration");
  await expect(ui.main).toContainText("retention 2 days");
  await ui.click("Settings");
  await ui.confirm("Clone…");
  await ui.confirm("Create");
  await expect(page.getByRole("heading", { name: "workers-copy" })).toBeVisible();
  expect(await api.callMethod("GET", "subscriptions/workers-copy")).toMatchObject({
    ackDeadlineSeconds: 30,
    retryPolicy: { minimumBackoff: "2s" },
  });

  await ui.open("topics");
  await api.createTopic("elsewhere");
  await expect(ui.main.getByRole("link", { name: "elsewhere" })).toBeVisible();
  await ui.click("Delete a+b%c");
  await expect(ui.dialog).toContainText("Its subscriptions (workers, workers-copy) stay");
  await ui.confirm("Delete");
  await ui.open("subscriptions/workers");
  await expect(ui.main).toContainText("Topic deleted");
});

test("a publish that fails shows its cause and keeps the draft", async ({ ui, api, page }) => {
  await api.createSubscription("workers", "orders");
  await ui.open("topics/orders");
  await page.getByLabel("Attribute key 1").fill("typed");
  await page.getByLabel("Attribute value 1").fill("not added");
  await page.keyboard.press("Control+Enter");
  await expect(ui.status).toHaveText(/^Published message/);
  expect((await api.pull("workers"))[0].message.attributes).toEqual({ typed: "not added" });

  await ui.body.fill("keep me");
  let attemptCount = 0;
  await page.route("**/*:publish", (route) => (attemptCount++, route.abort()), { times: 5 });
  await ui.click("Publish");
  await expect(ui.status).toHaveText(/Can't reach pubscope.*may have been sent/);
  expect(attemptCount).toBe(1);
  await page.unrouteAll();
  await api.callMethod("DELETE", "topics/orders");
  await ui.click("Publish");
  await expect(ui.status).toHaveText(/no topic "orders"|Topic not found/);
  await api.createTopic("orders");
  await page.reload();
  await expect(ui.body).toHaveValue("keep me");
  await ui.click("Publish");
  await expect(ui.status).toHaveText(/No subscription received it/);
});
