import { gzipSync } from "node:zlib";
import { decodeText, generateArray } from "../support/api.js";
import { expect, requireGoogleTools, test } from "../support/fixtures.js";
import { runCommand } from "../support/processes.js";

const LOSSLESS_JSON = '{"z":9007199254740993,"c":1.10,"z":2}';

test("browsing six times uses no delivery attempt, and search finds one message in 1,000", async ({ ui, api }) => {
  await api.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await api.publish(
    "orders",
    generateArray(1000, (index) => ({
      data: JSON.stringify({ note: `Order ${index}!`, total: index }),
      attributes: { shard: `s${index % 10}` },
    })),
  );
  await ui.open("subscriptions/workers");
  for (let browseIndex = 0; browseIndex < 6; browseIndex++)
    await ui.browse(undefined, /^Browsed 1,000 messages, with no lease taken\.$/);
  await expect(ui.rowCount).toHaveText("1,000 rows");

  await ui.search.fill('"order 873!"');
  await expect(ui.rows).toHaveText([/Order 873!/]);
  await ui.search.fill('attributes.shard = "s3" $.total >= 980');
  await expect(ui.rows).toHaveText([/Order 983/, /Order 993/]);
  await ui.search.fill("attributes.shard = s3");
  await expect(ui.main).toContainText("Expected a value in double quotes at character 20");
  expect(new Set((await api.pull("workers")).map((received) => received.deliveryAttempt))).toEqual(new Set([1]));
});

test("columns, sorting, and selecting from the keyboard", async ({ ui, api, page }) => {
  await api.createSubscription("workers", "orders");
  await api.publish(
    "orders",
    [9, 100, 20, 3].map((total) => JSON.stringify({ order: { total } })),
  );
  await ui.browse("workers");
  await ui.click("Columns");
  await ui.dialog.getByLabel("$.order.total").check();
  await ui.confirm("Done");
  await ui.grid.getByRole("columnheader", { name: "$.order.total" }).click();
  await expect(ui.rows).toHaveText([/:3\}/, /:9\}/, /:20\}/, /:100\}/]);

  await ui.grid.focus();
  for (const key of ["ArrowDown", "ArrowDown", "Shift+ArrowDown"]) await page.keyboard.press(key);
  await expect(ui.grid.getByRole("row", { selected: true })).toHaveText([/:9\}/, /:20\}/]);
  await expect(ui.details).toContainText('"total": 20');
  await page.keyboard.press("Control+a");
  await expect(ui.rowCount).toHaveText("4 selected · 4 rows");
  await ui.search.fill("$.order.total < 10");
  await ui.selectAll();
  await expect(ui.rowCount).toHaveText("2 selected · 2 of 4");
});

test("bytes, text and attributes alone each get a row, and markup stays text", async ({ ui, api, page }) => {
  const markup = "<img src=x onerror=alert(1)>";
  await api.createSubscription("workers", "orders");
  await api.publish("orders", [
    { data: Buffer.from("00fffe8041", "hex") },
    markup,
    { attributes: { [markup]: markup } },
    "=1+1",
  ]);
  await ui.browse("workers");
  await expect(ui.rows).toContainText(["00 ff fe 80 41", markup, `${markup}=${markup}`, "=1+1"]);
  for (const [index, expectedText] of ["000000  00 ff fe 80 41", markup, "The body is empty"].entries()) {
    await ui.rows.nth(index).click();
    await expect(ui.details).toContainText(expectedText);
  }
  await expect(page.locator("img")).toHaveCount(0);
  await ui.click("Export");
  await ui.dialog.getByLabel("Format").selectOption({ index: 1 });
  expect(String(await ui.download(() => ui.confirm("Export")))).toContain(`"'=1+1"`);
});

test("digits and key order survive view, search, copy, export, import and resend", async ({
  ui,
  api,
  page,
  context,
}) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await api.createSubscription("workers", "orders");
  await api.createSubscription("copies", "copy");
  const messages = [
    { data: LOSSLESS_JSON, attributes: { a: "1" }, orderingKey: "k" },
    { data: Buffer.from("fbff00", "hex") },
    { data: '{"z":9007199254740992}\r\n' },
  ];
  await api.publish("orders", messages);
  await ui.browse("workers");
  await ui.click("Export");
  const exported = await ui.download(() => ui.confirm("Export"));

  await ui.search.fill("$.z = 9007199254740993");
  await ui.rows.click();
  await expect(ui.details).toContainText('"z": 9007199254740993,"c": 1.10,"z": 2');
  await ui.details.getByLabel("Copy as").selectOption("Body only");
  await expect.poll(() => page.evaluate(() => navigator.clipboard.readText())).toBe(LOSSLESS_JSON);
  await ui.click("Edit and resend");
  await ui.dialog.getByLabel("Topic").fill("copy");
  await ui.confirm("Publish");
  await expect(ui.status).toHaveText(/^Published/);
  expect((await api.pull("copies")).map(decodeText)).toEqual([LOSSLESS_JSON]);

  await ui.open("topics/copy");
  await ui.click("Import");
  await ui.chooseFile("bad.jsonl", `${exported}{"data":"not base64!"}\n`);
  await expect(ui.dialog).toContainText('Row 4 (line 4): Its "data" is not base64');
  await expect(ui.getButton("Publish", ui.dialog)).toBeDisabled();
  await ui.chooseFile("workers.jsonl", exported);
  await ui.confirm("Publish");
  await expect(ui.status).toHaveText(/^Published 3 messages/);
  const getContent = ({ message: { data, attributes, orderingKey } }) => ({ data, attributes, orderingKey });
  expect((await api.pull("copies")).map(getContent)).toEqual((await api.pull("workers")).map(getContent));
});

test("the copied curl and gcloud commands publish the same message", async ({ ui, api, page, context }) => {
  requireGoogleTools();
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await api.createSubscription("workers", "orders");
  await api.publish("orders", [
    { data: 'it\'s $(touch pwned) `x`\n"é"', attributes: { "a b": "$HOME" }, orderingKey: "k'1" },
    { data: Buffer.from("00ff27", "hex") },
    { data: "text 🙂", attributes: { "k,=": "a,b='c' ü" } },
  ]);
  await ui.browse("workers");
  for (const [index, { message }] of (await api.pull("workers")).entries()) {
    await ui.rows.nth(index).click();
    for (const tool of ["curl", "gcloud"]) {
      await ui.details.getByLabel("Copy as").selectOption(tool);
      await expect(ui.main).toContainText(`Copied the ${tool} command`);
      await runCommand("sh", ["-c", await page.evaluate(() => navigator.clipboard.readText())], {
        env: { LC_ALL: "C.UTF-8" },
      });
      const copies = await api.pull("workers");
      await api.ack("workers", copies);
      expect(copies.at(-1).message).toEqual({
        ...message,
        messageId: expect.any(String),
        publishTime: expect.any(String),
      });
    }
  }
});

test("details decode gzip, zstd, Avro, Protobuf and CloudEvents, and report decoding errors", async ({ ui, api }) => {
  const definition = JSON.stringify({
    type: "record",
    name: "Order",
    fields: [
      { name: "sku", type: "string" },
      { name: "count", type: "long" },
    ],
  });
  await api.callMethod("POST", "schemas?schemaId=order", { type: "AVRO", definition });
  await api.createTopic("typed", {
    schemaSettings: { schema: api.getResourceName("schemas", "order"), encoding: "BINARY" },
  });
  await api.createSubscription("avro", "typed");
  await api.publish("typed", [{ data: Buffer.from("0461620e", "hex") }]);
  await ui.browse("avro");
  await ui.rows.click();
  await expect(ui.details).toContainText('"sku": "ab","count": 7');

  await api.createSubscription("workers", "orders");
  const cases = [
    [gzipSync('{"packed":true}'), '"packed": true'],
    [Buffer.from("28b52ffd2005290000" + Buffer.from("zippy").toString("hex"), "hex"), "zippy"],
    [gzipSync("whole").subarray(0, 12), /can't be shown as gzip.*1f 8b/s],
    [gzipSync(Buffer.alloc(65e6)), /limit of 64 MB.*1f 8b/s],
    ["[".repeat(150) + "]".repeat(150), "nested more than 100 deep"],
    ['{"cut":', "This is not JSON"],
    ['{"specversion":"1.0","type":"order.placed","data":{"file":"gs://big/a b"}}', /CloudEvent.*order\.placed/],
    [Buffer.from("0a026162", "hex"), "0a 02 61 62"],
  ];
  await api.publish(
    "orders",
    cases.map(([data]) => ({ data })),
  );
  await ui.browse("workers");
  for (const [index, [, expectedText]] of cases.entries()) {
    await ui.rows.nth(index).click();
    await expect(ui.details).toContainText(expectedText, { timeout: 20_000 });
    if (index === 6)
      await expect(ui.details.getByRole("link", { name: "gs://" })).toHaveAttribute("href", /storage\/browser\/_details\/big\/a$/);
  }
  await ui.details.getByLabel("Decoding").selectOption("Avro or Protobuf");
  await ui.chooseFile("order.proto", 'syntax = "proto3"; message Order { string sku = 1; }', ui.details);
  await expect(ui.details).toContainText('"sku": "ab"');
});

test("deeply nested Avro is rejected, and the page keeps working", async ({ ui, api }) => {
  await api.createSubscription("workers", "orders");
  await api.publish(
    "orders",
    [100_000, 20].map((nodeCount) => ({ data: Buffer.from([...generateArray(nodeCount - 1, () => 2), 0]) })),
  );
  await ui.browse("workers");
  const definition = JSON.stringify({
    type: "record",
    name: "Node",
    fields: [{ name: "next", type: ["null", "Node"] }],
  });
  for (const [index, expectedText] of ["nested more than 64 levels deep", '"next": null'].entries()) {
    await ui.rows.nth(index).click();
    await ui.details.getByLabel("Decoding").selectOption("Avro or Protobuf");
    await ui.chooseFile("node.avsc", definition, ui.details);
    await expect(ui.details).toContainText(expectedText);
  }
});

test("5 MB of JSON publishes and opens with a truncated preview, and 11 MB is rejected", async ({ ui, api }) => {
  const largeJson = JSON.stringify(generateArray(100_000, (index) => ({ n: index, text: "x".repeat(30) })));
  await api.createSubscription("workers", "orders");
  await ui.open("topics/orders");
  await ui.body.evaluate((textarea) =>
    Object.assign(textarea, { value: "x".repeat(11e6) }).dispatchEvent(new Event("input", { bubbles: true })),
  );
  await expect(ui.main).toContainText("Pasted text · 11 MB");
  await ui.click("Publish");
  await expect(ui.status).toHaveText(/over Pub\/Sub's limit of 10 MB.*claim-check/);
  await ui.chooseFile("large.json", largeJson, ui.main);
  await expect(ui.main).toContainText("large.json");
  await ui.click("Publish");
  await expect(ui.status).toHaveText(/^Published/);
  await ui.browse("workers");
  await ui.rows.click();
  await expect(ui.details).toContainText("Truncated (5.2 MB total)");
  expect(String(await ui.download(() => ui.click("Download all"))) === largeJson).toBe(true);
});

test("tail pauses and resumes, consumes nothing, and leaves no subscription", async ({ ui, api, page }) => {
  await api.createTopic("orders");
  await ui.open("topics/orders");
  await ui.click("Tail");
  await expect(ui.getButton("Pause")).toBeEnabled();
  await ui.body.fill("n={{counter}} {{uuid}}");
  await page.getByLabel("Fill in").check();
  await page.getByLabel("Number of messages").fill("3");
  await ui.click("Publish");
  await expect(ui.rows).toHaveText([/n=1 [0-9a-f-]{36}/, /n=2/, /n=3/]);
  await expect(ui.main).toContainText("Nobody would receive a message published here");
  expect(await api.listResources("subscriptions")).toEqual([]);

  await ui.click("Pause");
  await api.publish(
    "orders",
    generateArray(20_000, (index) => `burst ${index}`),
  );
  await expect(ui.main).toContainText("20,003 messages received. Paused, with 20,000 waiting", { timeout: 40_000 });
  await expect(ui.rowCount).toHaveText("3 rows");
  await ui.click("Resume");
  await expect(ui.rows.last()).toContainText("burst 19999");
  await ui.open("topics");
  await expect.poll(() => api.callMethod("GET", "topics/orders/subscriptions")).toEqual({});
});

test("sending at a rate can be cancelled; history and templates restore a draft", async ({ ui, api, page }) => {
  await api.createSubscription("workers", "orders");
  await ui.open("topics/orders");
  await ui.body.fill(LOSSLESS_JSON);
  await ui.click("Format JSON");
  await expect(ui.body).toHaveValue('{\n  "z": 9007199254740993,\n  "c": 1.10,\n  "z": 2\n}');
  await ui.body.fill("slowly");
  await ui.click("Save as template");
  await ui.dialog.getByLabel("Template name").fill("slow");
  await ui.confirm("Save");
  await page.getByLabel("Number of messages").fill("1000");
  await page.getByLabel("Per second").fill("10");
  await ui.click("Publish");
  await expect(ui.status).toHaveText(/Publishing… ([3-9]|\d\d) of 1,000/);
  await ui.click("Cancel");
  await expect(ui.status).toHaveText(/^Cancelled after \d\d? of/);
  expect(await api.pull("workers")).toHaveLength(Number(/\d+/.exec(await ui.status.textContent())[0]));
  for (const [menu, label] of [
    ["Sent", "slowly"],
    ["Templates", "slow"],
  ]) {
    await ui.body.fill("other");
    await page.reload();
    await page.getByLabel(menu, { exact: true }).selectOption(label);
    await expect(ui.body).toHaveValue("slowly");
  }
});
