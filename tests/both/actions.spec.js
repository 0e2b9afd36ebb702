// Actions apply to exactly what the user selected, and report their result.
import { Api, decodeText, generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";
import { DashboardPage } from "../support/dashboard-page.js";

async function createDeadLetters(api, count, inboxSettings) {
  await api.createSubscription("inbox", "dead", inboxSettings);
  await api.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await api.publish(
    "orders",
    generateArray(count, (index) => `order ${index}`),
  );
  await api.nackUntilDeadLettered("workers");
}

test("Ack needs selected rows, an invalid search selects none, and many browsed rows are confirmed", async ({
  ui,
  api,
}) => {
  await api.createSubscription("workers", "orders");
  await api.publish("orders", generateArray(30, String));
  await ui.browse("workers");
  await ui.rows.first().getByRole("checkbox").check();
  await ui.rows.first().getByRole("checkbox").uncheck();
  await expect(ui.getButton("Ack")).toBeDisabled();

  await ui.search.fill("attributes.a =");
  await expect(ui.rows).toHaveCount(0);
  await ui.page.getByRole("checkbox", { name: "Select all" }).click();
  await expect(ui.getButton("Ack")).toBeDisabled();

  await ui.search.fill("");
  await ui.selectAll();
  await ui.click("Ack");
  await expect(ui.dialog).toHaveAccessibleName("Ack 30 messages?");
  await ui.confirm("Cancel");
  expect(await api.pull("workers")).toHaveLength(30);
});

test("two tabs that redrive the same dead letters send each once", async ({ ui, api, context }) => {
  await createDeadLetters(api, 300);
  const tabs = [ui, new DashboardPage(await context.newPage(), ui.url, ui.project)];
  for (const tab of tabs) {
    await tab.browse("inbox");
    await tab.selectAll();
    await tab.click("Redrive");
    await expect(tab.getButton("Redrive", tab.dialog)).toBeEnabled();
  }
  await Promise.all(tabs.map((tab) => tab.confirm("Redrive")));
  for (const tab of tabs) await expect(tab.status).toHaveText(/^Republished/);
  expect([(await api.pull("workers")).length, (await api.pull("inbox")).length]).toEqual([300, 0]);
});

test("a redrive of all reports the messages that it skipped", async ({ ui, api }) => {
  await createDeadLetters(api, 10, { ackDeadlineSeconds: 600 });
  await api.pull("inbox", 3);
  await ui.open("subscriptions/inbox");
  await ui.click("Redrive");
  await ui.confirm("Redrive");
  await expect(ui.main.locator(".outcome.partial")).toHaveText(
    /^Republished 7 messages\. Left 3 messages: leased by a consumer/,
  );
});

test("a replacement is counted and previewed, and one that matches nothing can't be sent", async ({ ui, api }) => {
  await createDeadLetters(api, 3);
  await ui.open("subscriptions/inbox");
  await ui.click("Redrive");
  await ui.dialog.getByLabel("Edit before republishing").check();
  await ui.dialog.getByLabel("Replace with").fill("item");
  await ui.dialog.getByLabel("Find in the body").fill("ordre");
  await expect(ui.dialog).toContainText("No message contains the text: 3 messages checked");
  await expect(ui.getButton("Redrive", ui.dialog)).toBeDisabled();
  await ui.dialog.getByLabel("Find in the body").fill("order 1");
  await expect(ui.dialog).toContainText(/The text is in 1 of 3 messages.*Beforeorder 1Afteritem/);
  await ui.confirm("Redrive");
  await expect(ui.status).toHaveText("Republished 3 messages.");
  expect((await api.pull("workers")).map(decodeText).sort()).toEqual(["item", "order 0", "order 2"]);
});

test("redriving one row at a time dead-letters no other", async ({ ui, api }) => {
  await api.createSubscription("last-resort", "last");
  await createDeadLetters(api, 13, { deadLetterTopic: "last" });
  await ui.browse("inbox");
  for (let remainingCount = 12; remainingCount >= 7; remainingCount--) {
    await ui.rows.last().getByRole("checkbox").check();
    await ui.click("Redrive");
    await ui.confirm("Redrive");
    await expect(ui.rowCount).toHaveText(`${remainingCount} rows`);
    await expect(ui.dialog).toBeHidden();
  }
  const backlogs = await Promise.all(["workers", "inbox", "last-resort"].map((id) => api.pull(id)));
  expect(backlogs.map(({ length }) => length)).toEqual([6, 7, 0]);
});

test("a Pull that could lose a message on its last attempt requires confirmation", async ({ ui, api }) => {
  await api.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await api.publish("orders", ["a"]);
  for (let attempt = 0; attempt < 4; attempt++) await api.nack("workers", await api.pull("workers"));
  await ui.open("subscriptions/workers");
  await ui.click("Pull");
  await expect(ui.dialog).toContainText(/on the last of 5 delivery attempts.*so it may be lost/);
  await ui.confirm("Cancel");
  expect((await api.pull("workers")).map(({ deliveryAttempt }) => deliveryAttempt)).toEqual([5]);
});

test("Replay previews what it will restore and ack, and Undo restores the acked messages", async ({
  ui,
  api,
  page,
}) => {
  await api.createSubscription("workers", "orders", { retainAckedMessages: true });
  await api.publish("orders", ["old", "old"]);
  await page.waitForTimeout(1_100);
  const time = await page.evaluate(() => new Date().toLocaleString("sv").replace(" ", "T").replace(/:00$/, ""));
  await api.publish("orders", ["recent"]);
  await api.ack(
    "workers",
    (await api.pull("workers")).filter((received) => decodeText(received) === "recent"),
  );
  await ui.open("subscriptions/workers");
  await ui.click("Replay…");
  await ui.dialog.locator("input[type=datetime-local]").fill(time);
  await expect(ui.dialog).toContainText(
    /This restores (1 message|an unknown number of messages) and acks 2 messages\./,
  );
  await ui.confirm("Replay");
  await expect(ui.status).toHaveText(
    /^Restored 1 message and acked 2 messages\. The backlog was 2 and is now 1\. To undo/,
  );
  await ui.click("Undo");
  await ui.confirm("Replay");
  await expect(ui.status).toHaveText(/^Restored 2 messages/);
  expect((await api.pull("workers")).map(decodeText)).toEqual(expect.arrayContaining(["old", "old"]));
});

test("pulled rows are removed when their subscription is recreated", async ({ ui, api, server }) => {
  await api.createSubscription("workers", "orders");
  await api.publish("orders", ["a", "b"]);
  await ui.open("subscriptions/workers");
  await ui.pull(2);
  await expect(ui.status).toHaveText(/^Pulled 2/);
  const upstreamApi = new Api(server.upstream.url, api.project);
  await upstreamApi.callMethod("DELETE", "subscriptions/workers");
  await upstreamApi.createSubscription("workers", "orders");
  await expect(ui.rows).toHaveCount(0);
  await expect(ui.main).not.toContainText("Pulled 2");
});
