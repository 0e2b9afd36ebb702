// How the page handles behaviour that is specific to the emulator.
import { Api, generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";

test.use({ backend: "emulator" });

test("a tail reports that its topic was deleted, even if it is recreated", async ({ ui, api, page }) => {
  await api.createTopic("orders");
  await ui.open("topics/orders");
  await ui.click("Tail");
  await expect(ui.getButton("Pause")).toBeEnabled();
  // Blocks the topic list, so that the page does not detect the brief deletion.
  await page.route("**/topics?*", () => {});
  await api.callMethod("DELETE", "topics/orders");
  await api.createTopic("orders");
  await expect(ui.main).toContainText("The tail stopped. Its topic was deleted.");
});

test("an edit that the emulator can't make is explained", async ({ ui, api }) => {
  await api.createTopic("orders", { messageRetentionDuration: "86400s" });
  await ui.open("topics/orders");
  await ui.click("Settings");
  await ui.dialog.getByLabel("Labels").fill("team=a");
  await ui.confirm("Save");
  await expect(ui.dialog).toContainText("Google's emulator can't change labels. Clone the topic instead.");
  await ui.dialog.getByLabel("Labels").fill("");
  await ui.dialog.getByLabel("Retention").fill("");
  await ui.confirm("Save");
  await expect(ui.dialog).toContainText("can't turn a topic's retention off, and has set it to 31 days");
});

test("Browse shows a message that an external client nacked just after it was published", async ({
  ui,
  api,
  server,
}) => {
  await api.createSubscription("workers", "orders");
  await ui.open("subscriptions/workers");
  await expect(ui.backlog).toHaveText("0");
  const upstreamApi = new Api(server.upstream.url, api.project);
  await upstreamApi.publish("orders", ["nacked"]);
  await upstreamApi.publish("orders", generateArray(99, String));
  const [first, ...others] = await upstreamApi.pull("workers", 31);
  await upstreamApi.nack("workers", [first]);
  await upstreamApi.ack("workers", others);
  await ui.browse(undefined, /^Browsed 70 messages/);
  await expect(ui.rows.first()).toContainText("nacked");
  await expect(ui.backlog).toHaveText(/^(about )?70$/);
});

test("a dead letter's redeliveries and those that the page sees add up", async ({ ui, api }) => {
  await api.createSubscription("inbox", "dead");
  await api.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await ui.open("subscriptions/workers");
  await expect(ui.backlog).toHaveText("0");
  await api.publish("orders", ["poison"]);
  await api.nackUntilDeadLettered("workers");
  await expect(ui.getMetric("Redeliveries")).toHaveText("at least 4");
  await api.publish("orders", ["retried"]);
  await api.nack("workers", await api.pull("workers"));
  await ui.click("Pull");
  await ui.confirm("Pull");
  await expect(ui.getMetric("Redeliveries")).toHaveText("at least 5");
});
