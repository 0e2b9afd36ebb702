// Long actions belong to the app: they outlive their dialog, page and project, and always end in a report.
import { decodeText, generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";

test("a double click publishes once", async ({ ui, api, page }) => {
  await api.createSubscription("workers", "orders");
  await ui.open("topics/orders");
  await ui.body.fill("once");
  await ui.getButton("Publish").dblclick({ delay: 80 });
  await expect(ui.status).toHaveText(/^Published/);
  await page.waitForTimeout(300);
  expect(await api.pull("workers")).toHaveLength(1);
});

test("Escape during an import loses no position", async ({ ui, api, page }) => {
  await api.createSubscription("workers", "orders");
  await ui.open("topics/orders");
  await ui.click("Import");
  await ui.chooseFile("rows.csv", ["data", ...generateArray(500, String)].join("\n"));
  await ui.dialog.getByLabel("Per second").fill("10");
  await ui.confirm("Publish");
  await expect(ui.dialog).toContainText(/Publishing… [1-9]/);
  await page.keyboard.press("Escape");
  await expect(ui.dialog).toBeHidden();
  await expect(ui.status).toHaveText(/^Publishing… \d+ of 500/);
  await ui.click("Cancel");
  await expect(ui.status).toHaveText(/^Cancelled after.*Open Import on the topic to send the rest/);
  await ui.click("Import");
  await ui.confirm("Publish");
  await expect(ui.status).toHaveText(/^Published/);
  expect((await api.pull("workers")).map(decodeText)).toEqual(generateArray(500, String));
});

test("a redrive continues after a switch to another project, and reports there", async ({ ui, api, page }) => {
  await api.createSubscription("inbox", "dead");
  await api.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await api.publish("orders", generateArray(30, String));
  await api.nackUntilDeadLettered("workers");
  await ui.open("subscriptions/inbox");
  await ui.click("Redrive");
  await ui.dialog.getByLabel("Per second").fill("10");
  await ui.confirm("Redrive");
  await expect(ui.dialog).toContainText(/Redriving… [1-9]/);
  await page.goto(`${ui.url}/#/projects/another-project`);
  await expect(ui.activities).toContainText(/inboxRedriving… \d/);
  await expect(ui.activities).toContainText("Republished 30 messages.");
  await ui.click("Dismiss");
  await expect(ui.activities).toBeHidden();
  expect(await api.pull("workers")).toHaveLength(30);
});

test("a rate-limited publish outlives its page, and closing the tab requires confirmation", async ({
  ui,
  api,
  page,
}) => {
  await api.createSubscription("workers", "orders");
  await ui.open("topics/orders");
  await ui.body.fill("paced");
  await page.getByLabel("Number of messages").fill("30");
  await page.getByLabel("Per second").fill("10");
  await ui.click("Publish");
  await ui.open("subscriptions/workers");
  const prompt = page.waitForEvent("dialog");
  await page.close({ runBeforeUnload: true });
  await (await prompt).dismiss();
  await expect(ui.activities).toContainText("Published 30 messages");
  await expect(ui.backlog).toHaveText("30");
});
