// Publishing many messages: the rate, the counter, and resuming after a cancellation.
import { decodeText, generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";

test("the rate field keeps each typed character, and an invalid rate is rejected", async ({ ui, api, page }) => {
  await api.createSubscription("workers", "orders");
  await ui.open("topics/orders");
  await ui.body.fill("one");
  const rate = page.getByLabel("Per second");
  await rate.pressSequentially("0.5");
  await expect(rate).toHaveValue("0.5");
  await rate.pressSequentially("e");
  await ui.click("Publish");
  await expect(ui.status).toHaveText('The rate ("0.5e") must be a number above 0, or blank for no limit.');
  expect(await api.pull("workers")).toEqual([]);
});

test("the counter repeats no value after leaving the page, or in a second tab", async ({ ui, api, page, context }) => {
  await api.createSubscription("workers", "orders");
  await ui.open("topics/orders");
  await ui.body.fill("{{counter}}");
  await page.getByLabel("Fill in").check();
  const otherPage = await context.newPage();
  await otherPage.goto(page.url());
  await expect(otherPage.getByLabel("Message body")).toHaveValue("{{counter}}");
  await page.getByLabel("Number of messages").fill("1000");
  await page.getByLabel("Per second").fill("10");
  await ui.click("Publish");
  await expect(ui.status).toHaveText(/Publishing… ([3-9]|\d\d) of/);
  await ui.open("subscriptions/workers");
  await ui.getButton("Cancel", ui.activities).click();
  await expect(page.getByText(/Cancelled after/)).toBeVisible();
  await ui.getButton("Publish", otherPage).click();
  await expect(otherPage.getByText(/^Published message/)).toBeVisible();
  const values = (await api.pull("workers")).map(decodeText);
  expect(values.length).toBeGreaterThan(3);
  expect(values).toEqual(generateArray(values.length, (index) => `${index + 1}`));
});

test("a cancelled import resumes from where it stopped", async ({ ui, api }) => {
  await api.createSubscription("workers", "orders");
  await ui.open("topics/orders");
  await ui.click("Import");
  await ui.chooseFile("rows.csv", ["data", ...generateArray(500, String)].join("\n"));
  await ui.dialog.getByLabel("Per second").fill("10");
  await ui.confirm("Publish");
  await expect(ui.dialog).toContainText(/Publishing… [1-9]/);
  await ui.confirm("Cancel");
  await expect(ui.dialog).toContainText("Publish sends the rest.");
  await ui.dialog.getByLabel("Per second").clear();
  await ui.confirm("Publish");
  await expect(ui.dialog).toBeHidden();
  expect((await api.pull("workers")).map(decodeText)).toEqual(generateArray(500, String));
});
