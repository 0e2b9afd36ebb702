import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Api, encodeBase64 } from "../support/api.js";
import { DashboardPage } from "../support/dashboard-page.js";
import { expect, requireGoogleTools, test } from "../support/fixtures.js";
import { createTempDirectory, launchProcess, startEmulator, startPubscope } from "../support/processes.js";

const getRequestRows = (page) => page.getByRole("grid", { name: "Requests" }).getByRole("rowgroup").getByRole("row");
const getBanner = (page) => page.getByRole("region", { name: "Failed requests" });
const tryPublish = (api, topic, text) =>
  api.sendRequest("POST", `topics/${topic}:publish`, { messages: [{ data: encodeBase64(text) }] });

/** Runs `source` in a Node process whose script is `fileName`. It has `api`, and keeps running afterwards. */
function startService(api, fileName, source) {
  const path = join(createTempDirectory(), fileName);
  const lines = [
    `import { Api } from ${JSON.stringify(new URL("../support/api.js", import.meta.url).href)};`,
    `const api = new Api(${JSON.stringify(api.url)}, ${JSON.stringify(api.project)});`,
    "setInterval(() => {}, 1000);",
    source,
  ];
  writeFileSync(path, lines.join("\n"));
  return launchProcess(process.execPath, [path, "--token", "top-secret"]);
}

test("a publish to the wrong project shows on both overviews, also the empty one", async ({ ui, api, page }) => {
  const topic = `orders-${api.project}`;
  await api.createSubscription("workers", topic);
  const wrongApi = new Api(api.url, `${api.project}-typo`);
  for (const order of [4711, 4712, 4713]) await tryPublish(wrongApi, topic, `{"order":${order}}`);
  const cause = `${topic} exists in project ${api.project}`;

  await new DashboardPage(page, api.url, wrongApi.project).open();
  await expect(ui.main).toContainText("has no topics or subscriptions");
  await expect(getBanner(page)).toContainText(cause);

  await ui.open();
  await expect(page.getByRole("heading", { name: api.project, exact: true })).toBeVisible();
  await expect(page.getByRole("navigation", { name: "Project" })).toContainText("3 failed");
  await expect(getBanner(page)).toContainText(cause);
  await getBanner(page).getByRole("link").click();
  await expect(getRequestRows(page).first()).toContainText(/Publish.*-typo.*NOT_FOUND3/);
  await page.getByRole("searchbox", { name: "Search" }).fill("4712");
  await expect(getRequestRows(page)).toHaveCount(1);
  const details = page.getByRole("region", { name: "Request details" });
  await expect(details).toContainText(cause);
  await expect(details).toContainText('{"order":4712}');
});

test("routine failures and the page's own reads raise no alarm, and a typo does", async ({ ui, api, page }) => {
  await api.createSubscription("workers", "shipments");
  await api.sendRequest("PUT", "topics/shipments", {});
  await ui.open("topics/absent");
  await expect(page.getByRole("heading", { name: "absent" }).first()).toBeVisible();
  await ui.open("requests");
  await page.getByRole("searchbox", { name: "Search" }).fill(api.project);
  await expect(getRequestRows(page)).toHaveText([/ALREADY_EXISTS/, /CreateSubscription.*OK/, /CreateTopic.*OK/]);

  await tryPublish(api, "shipment", "one");
  await expect(getRequestRows(page).first()).toContainText("no topic shipment; did you mean shipments?");
  await expect(page.getByRole("navigation", { name: "Project" })).toContainText("1 failed");
  await getRequestRows(page).first().click();
  await page.keyboard.press("ArrowDown");
  await expect(page.getByRole("region", { name: "Request details" })).toContainText("CreateTopic · ALREADY_EXISTS");
});

test("services are named after their scripts, and join the map", async ({ ui, api, page, registerCleanup }) => {
  test.skip(process.platform !== "linux", "skipped: process names are read from Linux's /proc");
  await api.createSubscription("payment", "orders");
  await api.createSubscription("shipping", "payments", { ackDeadlineSeconds: 600 });
  await registerCleanup(startService(api, "order.mjs", 'await api.publish("orders", ["one", "two"]);'));
  const createConsumerSource = (subscription, handler) => `setInterval(async () => {
    const received = await api.pull("${subscription}");
    if (received.length > 0) { ${handler} }
  }, 100);`;
  const forward = 'await api.publish("payments", received.map(() => "paid")); await api.ack("payment", received);';
  await registerCleanup(startService(api, "payment.mjs", createConsumerSource("payment", forward)));
  await registerCleanup(startService(api, "shipping.mjs", createConsumerSource("shipping", "")));

  await ui.open();
  await expect(page.getByRole("region", { name: "Services" }).getByRole("listitem")).toHaveText([
    /^order\.mjspublishes to orders/,
    /^payment\.mjsconsumes paymentpublishes to payments0 leased/,
    /^shipping\.mjsconsumes shipping2 leased/,
  ]);
  await expect(ui.main).not.toContainText("top-secret");
  const map = page.getByRole("region", { name: "Map" });
  const pipeline = ["order.mjs", "orders", "payment", "payment.mjs", "payments", "shipping", "shipping.mjs"];
  const boxes = await Promise.all(pipeline.map((title) => map.getByTitle(title, { exact: true }).boundingBox()));
  const offsets = boxes.map((box) => box.x);
  expect(offsets).toEqual([...new Set(offsets)].toSorted((first, second) => first - second));
});

test("on Google's emulator the page says what it can't see", async ({ page, registerCleanup }) => {
  requireGoogleTools();
  const emulator = await registerCleanup(startEmulator());
  const server = await registerCleanup(startPubscope(["--emulator", emulator.host]));
  const ui = new DashboardPage(page, server.url, "shop");
  await ui.open("requests");
  await expect(ui.main).toContainText("pubscope can't see their requests");
});
