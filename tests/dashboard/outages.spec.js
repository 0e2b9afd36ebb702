// An overview that is left open during an outage.
import { launch } from "puppeteer-core";
import { Api, generateArray } from "../support/api.js";
import { launchOptions } from "../support/browser.js";
import { expect, test } from "../support/fixtures.js";
import { startPubscope, sleep } from "../support/processes.js";
import { DashboardPage } from "../support/dashboard-page.js";

const outages = {
  "the server hangs": ({ child }) => [() => child.kill("SIGSTOP"), () => child.kill("SIGCONT")],
  "the network drops": (_, context) => [() => context.setOffline(true), () => context.setOffline(false)],
};

for (const [name, createOutage] of Object.entries(outages)) {
  test(`when ${name}, metrics show their age, become unknown, and recover`, async ({
    page,
    context,
    registerCleanup,
  }) => {
    const server = await registerCleanup(startPubscope(["--in-memory"]));
    const api = new Api(server.url, "app");
    const ui = new DashboardPage(page, server.url, "app");
    const [startOutage, endOutage] = createOutage(server, context);
    const row = ui.main.getByRole("row", { name: /^workers/ });
    const map = page.getByRole("region", { name: "Map" });
    await api.createSubscription("workers", "orders");
    await api.publish("orders", generateArray(7, String));
    await ui.open();
    await expect(map).toContainText("backlog 7");
    await expect(row).toContainText("Messages waiting");

    await startOutage();
    try {
      await expect(row).toContainText(/\d s ago/);
      await expect(row).toContainText("No recent metrics", { timeout: 10_000 });
      await expect(map).toContainText("backlog unknown");
    } finally {
      await endOutage();
    }
    await api.publish("orders", ["one more"]);
    await expect(map).toContainText("backlog 8");
    await expect(row).not.toContainText("ago");
    await expect(page.getByRole("alert")).toHaveCount(0);
  });
}

// Through Puppeteer, since a tab that Playwright drives can't be frozen.
test("a tab that was frozen marks its metrics as stale, and then refreshes them", async ({
  playwright,
  api,
  server,
  registerCleanup,
}) => {
  const executablePath = launchOptions.executablePath ?? playwright.chromium.executablePath();
  const browser = await launch({ executablePath, args: [...launchOptions.args, "--no-sandbox"] });
  await registerCleanup({ stop: () => browser.close() });
  const page = await browser.newPage();
  const devtools = await page.createCDPSession();
  const getMainText = () => page.evaluate(() => document.querySelector("main")?.innerText);
  await api.createSubscription("workers", "orders");
  await page.goto(`${api.url}/#/projects/${api.project}`);
  await expect.poll(getMainText).toContain("backlog 0");
  await page.evaluate(() => ((window.ticks = 0), setInterval(() => window.ticks++, 500)));

  // The tab is frozen with a request in flight.
  server.child.kill("SIGSTOP");
  await sleep(1_200);
  await devtools.send("Page.setWebLifecycleState", { state: "frozen" }).finally(() => server.child.kill("SIGCONT"));
  await api.publish("orders", generateArray(7, String));
  await sleep(12_000);
  // Prevents a response before the stale state is asserted.
  server.child.kill("SIGSTOP");
  try {
    await devtools.send("Page.setWebLifecycleState", { state: "active" });
    await devtools.send("Emulation.setFocusEmulationEnabled", { enabled: true });
    expect(await page.evaluate(() => window.ticks)).toBeLessThan(20);
    await expect.poll(getMainText, { timeout: 4_000 }).toMatch(/\d\d s ago[^]*No recent metrics/);
  } finally {
    server.child.kill("SIGCONT");
  }
  await expect.poll(getMainText, { timeout: 20_000 }).toContain("backlog 7");
});
