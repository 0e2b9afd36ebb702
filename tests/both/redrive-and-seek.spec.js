import { decodeText, generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";

async function createDeadLetters(api, messagesByTopic) {
  await api.createSubscription("inbox", "dead");
  for (const [topic, messages] of Object.entries(messagesByTopic)) {
    await api.createSubscription(`${topic}-workers`, topic, { deadLetterTopic: "dead" });
    await api.publish(topic, messages);
    await api.nackUntilDeadLettered(`${topic}-workers`);
  }
}

test("dead letters are redriven to their source topics, with only the reserved attributes removed", async ({
  ui,
  api,
  backend,
}) => {
  const binaryMessage = { data: Buffer.from("00ff80", "hex"), attributes: { a: "1" }, orderingKey: "k" };
  await createDeadLetters(api, {
    orders: [{ ...binaryMessage, attributes: { a: "1", googclient_x: "y" } }],
    images: ["one", "two"],
  });
  await api.createSubscription("audit", "orders");
  await ui.open();
  await expect(ui.main.getByRole("row", { name: /^inbox/ })).toContainText("Dead letters waiting");
  if (backend === "embedded")
    await expect(ui.main.getByRole("row", { name: /^images-workers/ })).toContainText("Dead-lettering");
  await ui.click("Redrive");
  await expect(ui.dialog).toContainText("Each of its subscriptions gets a copy too: audit, orders-workers");
  await ui.confirm("Redrive");
  await expect(ui.status).toHaveText("Republished 3 messages.");
  await expect(ui.backlog).toHaveText("0");
  expect((await api.pull("images-workers")).map(decodeText).sort()).toEqual(["one", "two"]);
  const [{ message }] = await api.pull("orders-workers");
  expect(message).toEqual({
    ...binaryMessage,
    data: "AP+A",
    messageId: expect.any(String),
    publishTime: expect.any(String),
  });
});

test("a browsed dead letter is found, edited and redriven, and the others stay", async ({ ui, api }) => {
  await createDeadLetters(api, { orders: generateArray(150, (index) => `order ${index}.`) });
  await ui.browse("inbox");
  await ui.search.fill('"order 120."');
  await ui.selectAll();
  await ui.click("Redrive");
  await ui.dialog.getByLabel("Edit before republishing").check();
  await ui.body.fill("mended");
  await ui.confirm("Redrive");
  await expect(ui.status).toHaveText(/^Republished 1 message\./);
  await expect(ui.backlog).toHaveText("149");
  expect((await api.pull("orders-workers")).map(decodeText)).toEqual(["mended"]);
  expect(await api.pull("inbox")).toHaveLength(149);
});

test("in a narrow window a dead letter's details come into view, and its copy goes to its source topic", async ({
  ui,
  api,
  page,
}) => {
  await createDeadLetters(api, { orders: ["broken"] });
  await page.setViewportSize({ width: 1024, height: 768 });
  await ui.browse("inbox");
  await ui.rows.click();
  await expect(ui.getButton("Edit and resend")).toBeInViewport();
  await ui.click("Edit and resend");
  await ui.body.fill("mended");
  await ui.confirm("Publish");
  await expect(ui.status).toHaveText(/^Published/);
  expect(
    [await api.pull("orders-workers"), await api.pull("inbox")].map((messages) => messages.map(decodeText)),
  ).toEqual([["mended"], ["broken"]]);
});

test("a redrive that fails, is cancelled or has no target subscription loses nothing", async ({ ui, api, page }) => {
  await createDeadLetters(api, { orders: generateArray(40, String) });
  await api.createTopic("nowhere");
  await ui.open("subscriptions/inbox");
  await ui.click("Redrive");
  await ui.dialog.getByLabel("Topic").fill("nowhere");
  await expect(ui.dialog).toContainText("nobody would receive these");
  await expect(ui.getButton("Redrive", ui.dialog)).toBeDisabled();
  await ui.dialog.getByLabel("Topic").fill("");

  await page.route("**/*:publish", (route) =>
    route.fulfill({ status: 403, json: { error: { message: "No.", status: "PERMISSION_DENIED" } } }),
  );
  await ui.confirm("Redrive");
  await expect(ui.dialog).toContainText("Republished 0 messages. No. The rest are still in the subscription.");
  await page.unrouteAll();
  await ui.dialog.getByLabel("Per second").fill("5");
  await ui.confirm("Redrive");
  await expect(ui.dialog).toContainText(/Redriving… [2-9]/);
  await ui.confirm("Cancel");
  await expect(ui.status).toHaveText(/Cancelled; the rest/);
  const redriven = await api.pull("orders-workers");
  const remaining = await api.pull("inbox");
  expect(redriven.length).toBeGreaterThan(1);
  expect([...redriven, ...remaining].map(decodeText).sort()).toEqual(generateArray(40, String).sort());
});

test("a browsed poison message is acked, and one that is not found is reported", async ({ ui, api, backend }) => {
  await api.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  const [ackedId] = await api.publish("orders", ["gone", "fine", "poison", "also fine"]);
  await ui.browse("workers");
  await api.ack("workers", await api.pull("workers", 1));
  for (const index of [0, 2]) await ui.rows.nth(index).getByRole("checkbox").check();
  await ui.click("Ack");
  if (backend === "emulator") {
    await expect(ui.dialog).toContainText("spends one of its 5 attempts");
    await ui.confirm("Ack");
  }
  await expect(ui.status).toContainText(`Acked 1 message. Did not find 1 message (${ackedId})`);
  const attempt = backend === "emulator" ? 2 : 1;
  expect(
    (await api.pull("workers")).map((received) => [decodeText(received), received.deliveryAttempt]).sort(),
  ).toEqual([
    ["also fine", attempt],
    ["fine", attempt],
  ]);
});

test("an empty pull is not reported as an empty backlog, and 3,000 pulled messages are all acked", async ({
  ui,
  api,
  page,
}) => {
  const id = `w${"x".repeat(200)}`;
  await api.createSubscription(id, "orders");
  await ui.open(`subscriptions/${id}`);
  await ui.click("Pull");
  await expect(ui.status).toHaveText(/^No message was received\. Messages may be leased by other subscribers/);
  await api.publish("orders", generateArray(3000, String));
  await page.route("**/*:pull", (route) => route.fulfill({ json: {} }), { times: 1 });
  await ui.pull(3000);
  await expect(ui.status).toHaveText(/^Pulled 3,000/, { timeout: 30_000 });
  await ui.selectAll();
  await ui.click("Ack");
  await expect(ui.status).toHaveText("Acked 3,000 messages.");
  await expect(ui.backlog).toHaveText("0");
});

for (const enableMessageOrdering of [false, true]) {
  test(`purge can be undone from its snapshot${enableMessageOrdering ? ", with ordering" : ""}`, async ({
    ui,
    api,
    backend,
  }) => {
    await api.createSubscription("workers", "orders", { enableMessageOrdering });
    await api.publish(
      "orders",
      generateArray(250, (index) => ({ data: `${index}`, orderingKey: `k${index % 3}` })),
    );
    await ui.open("subscriptions/workers");
    await ui.click("Purge…");
    await ui.confirm("Purge");
    await expect(ui.status).toHaveText(/^Purged.*was 250 and is now 0.*To undo/);

    await ui.click("Replay…");
    await expect(ui.dialog.getByLabel("Replay to").locator(":checked")).toHaveText(
      /^The snapshot workers-before-purge/,
    );
    await ui.dialog.getByLabel("Replay to").selectOption("A time");
    await ui.confirm("Replay");
    const expectedError =
      enableMessageOrdering && backend === "emulator"
        ? "can't seek an ordered subscription to a time"
        : "Nothing was restored";
    await expect(ui.dialog.getByRole("status")).toContainText(expectedError);
    await ui.dialog.getByLabel("Replay to").selectOption({ index: 1 });
    await ui.confirm("Replay");
    await expect(ui.status).toHaveText(/^Restored 250 messages/);

    await ui.open("snapshots");
    await ui.main.getByRole("button", { name: /^Delete workers-before-purge/ }).click();
    await ui.confirm("Delete");
    await expect(ui.main).toContainText("No snapshots yet");
    await ui.click("New snapshot");
    await ui.dialog.getByLabel("Snapshot id").fill("by-hand");
    await ui.dialog.getByLabel("Subscription").fill("workers");
    await ui.confirm("Create");
    await expect(ui.main.getByRole("cell", { name: "by-hand", exact: true })).toBeVisible();
  });
}

test("replay to a time restores the retained messages", async ({ ui, api }) => {
  await api.createSubscription("workers", "orders", { retainAckedMessages: true });
  await api.publish("orders", ["one", "two"]);
  await api.ack("workers", await api.pull("workers"));
  await ui.open("subscriptions/workers");
  await ui.click("Replay…");
  await ui.dialog.locator("input[type=datetime-local]").fill("2099-01-01T10:00");
  await ui.confirm("Replay");
  await expect(ui.dialog).toContainText("That time is in the future");
  await ui.confirm("Cancel");
  await ui.click("Replay…");
  await ui.confirm("Replay");
  await expect(ui.status).toHaveText(/^Restored 2 messages/);
});

test("a topology is previewed, applied once, and exported", async ({ ui, api }) => {
  const file =
    "subscriptions:\n  - { name: workers, topic: orders, ack_deadline_seconds: 30, deadLetterPolicy: { deadLetterTopic: dead } }\ntopics:\n  - name: orders\n";
  await ui.open();
  await ui.click("Import / export");
  await ui.chooseFile("bad.yaml", `${file}  - name: x\n`);
  await expect(ui.dialog).toContainText(/Line 5: .*3 to 255.*Nothing was applied/);
  await ui.chooseFile("t.yaml", file);
  await expect(ui.dialog.getByRole("listitem")).toHaveText([
    "Create topic dead",
    "Create topic orders",
    "Create subscription workers on orders",
  ]);
  expect(await api.listResources("topics")).toEqual([]);
  await ui.confirm("Apply");
  await expect(ui.main.getByRole("row", { name: /^workers/ })).toContainText("Dead letters are being lost");

  await ui.click("Import / export");
  const exported = await ui.download(() => ui.confirm("Export YAML"));
  expect(String(exported)).toContain("- name: workers\n  topic: orders\n  ackDeadlineSeconds: 30");
  await ui.chooseFile("again.yaml", exported);
  await expect(ui.dialog).toContainText("again.yaml changes nothing");
});
