import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Api, generateArray } from "../support/api.js";
import { expect, requireGoogleTools, test } from "../support/fixtures.js";
import {
  binaryPath,
  startEmulator,
  findFreePort,
  launchProcess,
  startPubscope,
  createTempDirectory,
  sleep,
} from "../support/processes.js";
import { DashboardPage } from "../support/dashboard-page.js";
import { listInternalResources, startBehindProxy, startOnEmulator } from "../support/shadows.js";
import { startStaticSite } from "../support/site.js";

test.beforeEach(requireGoogleTools);

test("a backlog older than pubscope is a lower bound until it has been empty", async ({ page, registerCleanup }) => {
  const emulator = await registerCleanup(startEmulator());
  const api = new Api(emulator.url, "app");
  await api.createSubscription("workers", "orders", { retryPolicy: {} });
  await api.publish("orders", generateArray(5, String));
  const server = await registerCleanup(startOnEmulator(emulator));
  const ui = new DashboardPage(page, server.url, "app");
  await ui.open("subscriptions/workers");
  await expect(ui.backlog).toHaveText("unknown");
  await api.publish("orders", generateArray(3, String));
  await expect(ui.backlog).toHaveText("at least 3");
  await ui.browse(undefined, /^Browsed 3 messages.*may be older ones.*Read full backlog shows them/);
  await api.ack("workers", await api.pull("workers"));
  await expect(ui.backlog).toHaveText("0");
  await api.publish("orders", generateArray(10_500, String));
  await expect(ui.backlog).toHaveText("at least 10,000", { timeout: 30_000 });

  expect(await api.listResources("subscriptions")).toHaveLength(1);
  await server.stop();
  expect(await listInternalResources(emulator)).toEqual([]);
});

test("subscriptions are shadowed with no page open, and two tabs agree", async ({ context, registerCleanup }) => {
  const emulator = await registerCleanup(startEmulator());
  const server = await registerCleanup(startOnEmulator(emulator));
  const api = new Api(emulator.url, "app");
  await api.createSubscription("workers", "orders");
  await expect
    .poll(
      async () =>
        (await listInternalResources(emulator)).filter(({ name }) => name.includes("subscriptions/count-")).length,
    )
    .toBe(1);
  const tabs = [
    new DashboardPage(await context.newPage(), server.url, "app"),
    new DashboardPage(await context.newPage(), server.url, "app"),
  ];
  await api.publish("orders", generateArray(700, String));
  for (const tab of tabs) await tab.open("subscriptions/workers");
  for (const tab of tabs) await expect(tab.backlog).toHaveText("700");
  await Promise.all(tabs.map((tab) => tab.browse(undefined, /^Browsed 700 messages, with no lease taken\.$/)));

  // As a test suite does, between two polls.
  await api.callMethod("DELETE", "subscriptions/workers");
  await api.createSubscription("workers", "orders");
  await expect(tabs[0].backlog).toHaveText("0");
  await api.publish("orders", generateArray(2, String));
  for (const tab of tabs) await expect(tab.backlog).toHaveText("2");
});

test("the emulator may start late and restart, and gets its topology each time", async ({ page, registerCleanup }) => {
  const port = await findFreePort();
  const file = join(createTempDirectory(), "topology.yaml");
  writeFileSync(file, "subscriptions:\n  - { name: workers, topic: orders }\n");
  const env = {
    PUBSCOPE_EMULATOR: "true",
    PUBSUB_EMULATOR_HOST: `127.0.0.1:${port}`,
    PUBSCOPE_TOPOLOGY: file,
    GOOGLE_CLOUD_PROJECT: "app",
    PUBSUB_PROJECT1: "other,aaa,bbb:sub1:sub2",
  };
  const ui = new DashboardPage(page, (await registerCleanup(startPubscope([], { env }))).url, "app");
  await ui.open("subscriptions/workers");
  for (const count of [4, 2]) {
    await expect(page.getByRole("alert").first()).toContainText(`Can't reach the emulator at http://127.0.0.1:${port}`);
    const emulator = await registerCleanup(startEmulator(port));
    await expect(ui.backlog).toHaveText("0", { timeout: 15_000 });
    await new Api(emulator.url, "app").publish("orders", generateArray(count, String));
    await expect(ui.backlog).toHaveText(`${count}`);
    await expect.poll(() => new Api(emulator.url, "other").listResources("subscriptions")).toHaveLength(2);
    await emulator.stop();
  }
});

test("a killed owner's resources are deleted, and a running owner's are not", async ({ registerCleanup }) => {
  test.slow();
  const emulator = await registerCleanup(startEmulator());
  await new Api(emulator.url, "app").createSubscription("workers", "orders");
  const listOwnerIds = async () =>
    new Set(
      (await listInternalResources(emulator))
        .filter(({ name }) => name.includes("/count-"))
        .map(({ name }) => name.split("-").at(-2)),
    );
  const killedServer = await registerCleanup(startOnEmulator(emulator));
  await expect.poll(async () => (await listOwnerIds()).size).toBe(1);
  const [killedOwnerId] = await listOwnerIds();
  await Promise.all([registerCleanup(startOnEmulator(emulator)), registerCleanup(startOnEmulator(emulator))]);
  await expect.poll(async () => (await listOwnerIds()).size).toBe(3);
  await killedServer.stop("SIGKILL");
  await expect
    .poll(async () => (await listInternalResources(emulator)).some(({ name }) => name.includes(killedOwnerId)), {
      timeout: 60_000,
      intervals: [1_000],
    })
    .toBe(false);
  expect((await listOwnerIds()).size).toBe(2);
});

async function expectObservedRedelivery(ui, emulator) {
  await new Api(emulator.url, "app").publish("orders", ["twice"]);
  await ui.click("Pull");
  await ui.rows.getByRole("checkbox").check();
  await ui.click("Nack");
  await expect(ui.rows).toHaveText([/nacked/]);
  await ui.click("Pull");
  await expect(ui.getMetric("Redeliveries")).toHaveText("at least 1");
}

test("where creating shadows is denied, the page's own redeliveries still count", async ({ page, registerCleanup }) => {
  const emulator = await registerCleanup(startEmulator());
  await new Api(emulator.url, "app").createSubscription("workers", "orders");
  const reject = () =>
    Response.json({ error: { status: "PERMISSION_DENIED", message: "No shadows." } }, { status: 403 });
  const intercept = ({ method, url }, forward) =>
    method === "PUT" && url.includes("/pubscope-shadows/") ? reject() : forward();
  const ui = new DashboardPage(page, (await startBehindProxy(emulator, registerCleanup, intercept)).url, "app");
  await ui.open("subscriptions/workers");
  await expect(ui.main).toContainText("No shadows.");
  await expectObservedRedelivery(ui, emulator);
});

test("with --no-shadows the backlog is unknown and no shadow is created", async ({ page, registerCleanup }) => {
  const emulator = await registerCleanup(startEmulator());
  await new Api(emulator.url, "app").createSubscription("workers", "orders");
  const ui = new DashboardPage(page, (await registerCleanup(startOnEmulator(emulator, "--no-shadows"))).url, "app");
  await ui.browse("workers", /--no-shadows.*Pull/);
  await expect(ui.backlog).toHaveText("unknown");
  await expectObservedRedelivery(ui, emulator);
  expect(await listInternalResources(emulator)).toEqual([]);
});

test("as static files the page manages the shadows itself, and its tabs share their shadows", async ({
  page,
  context,
  registerCleanup,
}) => {
  const [emulator, site] = await Promise.all([registerCleanup(startEmulator()), registerCleanup(startStaticSite())]);
  const api = new Api(emulator.url, "app");
  const ui = new DashboardPage(page, site.url, "app");
  await api.createSubscription("workers", "orders");
  await page.goto(site.url);
  await page.getByLabel("Endpoint").fill(`127.0.0.1:${await findFreePort()}`);
  await page.getByLabel("Project id").fill("wrong");
  await ui.click("Connect");
  await expect(page.getByRole("alert")).toContainText("Check the host and port");
  await page.getByLabel("Endpoint").fill(emulator.host);
  await ui.click("Connect");
  await expect(ui.main).toContainText("check the project id");
  await ui.click("Switch project");
  await page.getByLabel("Project id").fill("app");
  await ui.confirm("Open");
  await ui.main.getByRole("link", { name: "workers", exact: true }).click();
  await expect(ui.backlog).toHaveText("0");
  await api.publish("orders", generateArray(100, String));
  await api.ack("workers", await api.pull("workers", 30));
  await expect(ui.backlog).toHaveText("70");

  const second = new DashboardPage(await context.newPage(), site.url, "app");
  await second.page.goto(page.url());
  await expect(second.backlog).toHaveText("70");
  await page.goto("about:blank");
  await api.publish("orders", ["one more"]);
  await expect(second.backlog).toHaveText("71");
  await second.browse(undefined, /^Browsed 71 messages, with no lease taken\.$/);
  await second.page.goto("about:blank");
  await expect
    .poll(async () => (await listInternalResources(emulator)).filter(({ name }) => name.includes("/subscriptions/")))
    .toEqual([]);
});

test("two static tabs that close together leave no resources after the next start", async ({
  context,
  registerCleanup,
}) => {
  const [emulator, site] = await Promise.all([registerCleanup(startEmulator()), registerCleanup(startStaticSite())]);
  await new Api(emulator.url, "app").createSubscription("workers", "orders");
  const pages = [await context.newPage(), await context.newPage()];
  for (const page of pages) {
    await page.goto(`${site.url}/?endpoint=${emulator.host}#/projects/app/subscriptions/workers`);
    await expect(new DashboardPage(page).backlog).toHaveText("0");
  }
  const url = pages[0].url();
  const listNames = async () => (await listInternalResources(emulator)).map(({ name }) => name);
  const earlierNames = await listNames();
  await Promise.all(pages.map((page) => page.goto("about:blank")));
  await pages[0].goto(url);
  await expect.poll(async () => (await listNames()).filter((name) => earlierNames.includes(name))).toEqual([]);
});

test("SIGHUP, and Ctrl+C just after the start, leave no resources", async ({ registerCleanup }) => {
  const emulator = await registerCleanup(startEmulator());
  await Promise.all(
    generateArray(20, (index) =>
      new Api(emulator.url, "app").createSubscription(`workers-${index}`, `orders-${index}`),
    ),
  );
  const server = await registerCleanup(startOnEmulator(emulator));
  await expect.poll(async () => (await listInternalResources(emulator)).length).toBeGreaterThan(20);
  await server.stop("SIGHUP");
  expect(await listInternalResources(emulator)).toEqual([]);
  for (const delay of [10, 25, 50, 75, 100, 150, 250]) {
    const running = launchProcess(binaryPath, [
      "--no-open",
      "--port",
      "0",
      "--emulator",
      emulator.host,
      "--project",
      "app",
    ]);
    await sleep(delay);
    await running.stop("SIGINT");
    expect(await listInternalResources(emulator), `after ${delay} ms`).toEqual([]);
  }
});

test("a teardown that deletes every subscription of a topic gets no error", async ({ registerCleanup }) => {
  const emulator = await registerCleanup(startEmulator());
  const api = new Api((await registerCleanup(startOnEmulator(emulator))).url, "app");
  for (let run = 0; run < 4; run++) {
    await api.createSubscription("workers", "orders");
    const { subscriptions } = await new Api(emulator.url, "app").callMethod("GET", "topics/orders/subscriptions");
    expect(subscriptions.length).toBeGreaterThan(1);
    // The user's subscription is deleted first, and pubscope then has time to detect that.
    for (const name of subscriptions.toSorted()) {
      expect((await fetch(`${emulator.url}/v1/${name}`, { method: "DELETE" })).status).toBe(200);
      await sleep(name.includes("/app/") ? 1_500 : 0);
    }
  }
});
