// How the page handles changes that other clients make.
import { decodeText, generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";

test("a redrive whose target subscription is deleted concurrently acks nothing", async ({ ui, api }) => {
  await api.createSubscription("inbox", "dead");
  await api.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await api.publish("orders", generateArray(20, String));
  await api.nackUntilDeadLettered("workers");
  await ui.open("subscriptions/inbox");
  await ui.click("Redrive");
  await expect(ui.dialog).toContainText("Its subscription workers gets a copy");
  await api.callMethod("DELETE", "subscriptions/workers");
  await ui.confirm("Redrive");
  await expect(ui.dialog).toContainText(
    "Republished 0 messages. The subscription of orders that was to receive them is gone.",
  );
  expect(await api.pull("inbox")).toHaveLength(20);
});

test("acking a browsed row keeps its ordering key in order", async ({ ui, api, backend }) => {
  await api.createSubscription("workers", "orders", { enableMessageOrdering: true });
  await api.publish(
    "orders",
    generateArray(12, (index) => ({ data: `m${index}`, orderingKey: "k" })),
  );
  await ui.browse("workers");
  const ackRow = async (index) => {
    await ui.rows.nth(index).getByRole("checkbox").check();
    await ui.click("Ack");
    if (backend === "emulator") await ui.confirm("Ack");
  };
  await ackRow(0);
  await expect(ui.status).toHaveText(/^Acked 1 message\./);
  await expect(ui.rows.first()).toContainText("m1");
  await ackRow(2);
  await expect(ui.rowCount).toHaveText(backend === "emulator" ? /11 rows/ : "10 rows");
  await expect(ui.status).toHaveText(
    backend === "emulator" ? /^Acked 0 messages\. Left 1 message: behind an unacked/ : "Acked 1 message.",
  );
  const expectedBodies = generateArray(12, (index) => `m${index}`).filter(
    (body) => body !== "m0" && (backend === "emulator" || body !== "m3"),
  );
  expect((await api.pull("workers")).map(decodeText)).toEqual(expectedBodies);
});

test("an alert is deleted with its subscription, and one that outlives it can be removed", async ({
  ui,
  api,
  page,
}) => {
  for (const id of ["first", "second"]) await api.createSubscription(id, "orders");
  await api.publish("orders", ["a", "b"]);
  for (const id of ["first", "second"]) {
    await ui.open(`subscriptions/${id}`);
    await expect(page.getByRole("heading", { name: id })).toBeVisible();
    await ui.click("Alert…");
    await ui.dialog.getByLabel("Backlog over").fill("1");
    await ui.confirm("Save");
    await expect(ui.main).toContainText(`${id}: backlog 2, over 1`);
  }
  await ui.click("Delete");
  await ui.confirm("Delete");
  await api.callMethod("DELETE", "subscriptions/first");
  await expect(ui.main).toContainText("first: no data for this alert");
  await expect(page).toHaveTitle(/^\(1\)/);
  await ui.click("Change it");
  await ui.dialog.getByLabel("Backlog over").fill("");
  await ui.confirm("Save");
  await expect(page).not.toHaveTitle(/⚠/);
});

test("a subscription whose topic is deleted is not listed under another", async ({ ui, api, page }) => {
  await api.createSubscription("orphan", "gone");
  await api.createTopic("orders");
  await api.callMethod("DELETE", "topics/gone");
  await ui.open();
  await expect(page.getByRole("group", { name: "Topology" })).toHaveText(/^ordersTopic deleted or externalorphan/);
});
