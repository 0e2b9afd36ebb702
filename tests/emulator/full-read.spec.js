// Read full backlog, for a backlog that is older than its shadows.
import { PubSub } from "@google-cloud/pubsub";
import { Api, decodeText, generateArray } from "../support/api.js";
import { test as base, expect, requireGoogleTools } from "../support/fixtures.js";
import { sendHttpRequest } from "../support/http.js";
import { InspectionClient } from "../support/inspection.js";
import { startEmulator } from "../support/processes.js";
import { DashboardPage } from "../support/dashboard-page.js";
import { listInternalResources, startBehindProxy, startOnEmulator } from "../support/shadows.js";
import { startStaticSite } from "../support/site.js";

const test = base.extend({
  /**
   * An emulator whose 50 messages have each used four of five attempts. Ten of them are leased on their last attempt.
   */
  failingBacklog: async ({ registerCleanup }, use) => {
    requireGoogleTools();
    const emulator = await registerCleanup(startEmulator());
    const api = new Api(emulator.url, "app");
    await api.createSubscription("dead-letters", "dead");
    await api.createSubscription("workers", "orders", { deadLetterTopic: "dead", ackDeadlineSeconds: 600 });
    await api.publish("orders", generateArray(50, String));
    for (let attempt = 0; attempt < 4; attempt++) await api.nack("workers", await api.pull("workers"));
    await api.pull("workers", 10);
    await use({ emulator, api });
  },
});

async function expectNothingLost(api) {
  expect(await api.pull("dead-letters")).toEqual([]);
  expect((await api.pull("workers")).map(decodeText).sort()).toEqual(generateArray(50, String).sort());
}

async function readFullBacklog(ui) {
  await ui.click("Read full backlog");
  await ui.confirm("Read full backlog");
  await expect(ui.status).toHaveText("Read the full backlog: 50 messages. All are still unacked.");
  await expect(ui.backlog).toHaveText("50");
  await expect(ui.rowCount).toHaveText("50 rows");
}

test("one confirmation gives the exact count and every message, from the overview too", async ({
  failingBacklog: { emulator, api },
  page,
  registerCleanup,
}) => {
  const ui = new DashboardPage(page, (await registerCleanup(startOnEmulator(emulator))).url, "app");
  await ui.browse("workers", /^Browsed 0 messages.*may be older ones.*Read full backlog/);
  await expect(ui.backlog).toHaveText("unknown");
  await expect(page.getByRole("img", { name: /Chart of backlog.*no data/ })).toBeVisible();
  await ui.open();
  await expect(ui.main.getByRole("row", { name: /^workers/ })).toContainText("Read full backlog");
  await readFullBacklog(ui);

  await api.publish("orders", ["later"]);
  await expect(ui.backlog).toHaveText("51");
  await ui.browse(undefined, /^Browsed 51 messages, with no lease taken\.$/);
  expect(await api.pull("dead-letters")).toEqual([]);
  expect(await api.pull("workers")).toHaveLength(51);
});

test("it works in the static page, also after a reload", async ({
  failingBacklog: { emulator, api },
  page,
  registerCleanup,
}) => {
  const site = await registerCleanup(startStaticSite());
  await page.goto(`${site.url}/?endpoint=${emulator.host}#/projects/app/subscriptions/workers`);
  const ui = new DashboardPage(page, site.url, "app");
  await readFullBacklog(ui);
  await page.reload();
  await readFullBacklog(ui);
  await expectNothingLost(api);
});

test("it works with --no-shadows, and --read-only rejects it", async ({
  failingBacklog: { emulator, api },
  page,
  registerCleanup,
}) => {
  const readOnlyServer = await registerCleanup(startOnEmulator(emulator, "--read-only"));
  const body = JSON.stringify({
    readFullBacklog: { subscription: api.getResourceName("subscriptions", "workers"), readerId: 1, cursor: null },
  });
  expect((await sendHttpRequest(readOnlyServer, "/pubscope/action", { method: "POST", body })).text).toContain(
    "--read-only",
  );
  expect(
    (await sendHttpRequest(readOnlyServer, "/pubscope/inspection", { method: "POST", body })).status,
  ).toBeGreaterThanOrEqual(400);

  const ui = new DashboardPage(page, (await registerCleanup(startOnEmulator(emulator, "--no-shadows"))).url, "app");
  await ui.open("subscriptions/workers");
  await ui.click("Read full backlog");
  await ui.confirm("Read full backlog");
  await expect(ui.rowCount).toHaveText("50 rows");
  await expect(ui.status).toHaveText(/^Read the full backlog: 50 messages/);
  await expectNothingLost(api);
});

test("the next run restores a backlog whose full read was killed", async ({
  failingBacklog: { emulator, api },
  registerCleanup,
}) => {
  test.slow();
  // Kills pubscope as soon as the drain has acked.
  const server = await startBehindProxy(emulator, registerCleanup, async ({ url }, forward) => {
    const response = await forward();
    if (url.endsWith("/workers:acknowledge")) await server.stop("SIGKILL");
    return response;
  });
  await expect(
    new InspectionClient(server.url).readBacklog("readFullBacklog", api.getResourceName("subscriptions", "workers")),
  ).rejects.toThrow();
  const isMarker = ({ labels }) => labels?.subscription !== undefined;
  expect((await listInternalResources(emulator)).filter(isMarker)).toHaveLength(1);

  await registerCleanup(startOnEmulator(emulator));
  await expect
    .poll(async () => (await listInternalResources(emulator)).filter(isMarker), { timeout: 60_000 })
    .toEqual([]);
  await expectNothingLost(api);
});

test("with a streaming consumer it reads everything or reports an omission", async ({
  failingBacklog: { emulator, api },
  registerCleanup,
}) => {
  const inspection = new InspectionClient((await registerCleanup(startOnEmulator(emulator))).url);
  const client = new PubSub({ projectId: "app", apiEndpoint: emulator.host });
  await registerCleanup({ stop: () => client.close() });
  const subscription = client.subscription("workers", { closeOptions: { behavior: "NACK" } });
  await new Promise((resolve) => subscription.on("message", resolve));
  const { rows, omission } = await inspection.readBacklog(
    "readFullBacklog",
    api.getResourceName("subscriptions", "workers"),
  );
  expect(omission).toEqual(rows.length === 50 ? undefined : "competingConsumer");
  await subscription.close();
  expect(await api.pull("dead-letters")).toEqual([]);
  await expect
    .poll(
      async () =>
        (await inspection.readBacklog("readFullBacklog", api.getResourceName("subscriptions", "workers"))).rows.length,
    )
    .toBe(50);
});
