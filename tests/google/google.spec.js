import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { generateArray } from "../support/api.js";
import { test as base, expect } from "../support/fixtures.js";
import { SECRETS, createErrorResponse, startGoogleMock } from "../support/google.js";
import { sendHttpRequest } from "../support/http.js";
import { expectStartupError, createTempDirectory, sleep } from "../support/processes.js";
import { DashboardPage } from "../support/dashboard-page.js";
import { startStaticSite } from "../support/site.js";

const test = base.extend({
  cloud: async ({ registerCleanup }, use) => {
    const cloud = await registerCleanup(startGoogleMock());
    await cloud.api.createSubscription("workers", "orders", {
      filter: "attributes:a",
      messageRetentionDuration: "864000s",
    });
    await use(cloud);
  },
  /**
   * Starts pubscope, signs in with its link and opens a page. Afterwards, no response and no log may hold a credential.
   */
  openDashboard: async ({ cloud, page, registerCleanup }, use) => {
    const responseBodies = [];
    page.on(
      "response",
      (response) => response.url().match(/\/(v1|pubscope)\//) && responseBodies.push(response.text().catch(() => "")),
    );
    let server;
    await use(async (path, flags, env) => {
      server = await registerCleanup(cloud.startPubscope(flags, env));
      await page.goto(server.link);
      await expect(page.getByRole("banner")).toContainText(/Google Cloud.*prod/);
      const ui = Object.assign(new DashboardPage(page, server.url, "prod"), { server });
      await ui.open(path);
      return ui;
    });
    await page.close();
    const output = [...(await Promise.all(responseBodies)), server.output].join();
    for (const secret of Object.values(SECRETS)) expect(output).not.toContain(secret);
  },
});
const listWriteCalls = (cloud) =>
  cloud.calls.map(({ line }) => line).filter((line) => !/^GET|\/token|:testIamPermissions|:getIamPolicy/.test(line));
const listTemporaryResources = async ({ api }) =>
  [...(await api.listResources("subscriptions")), ...(await api.listResources("snapshots"))].filter(({ name }) =>
    name.includes("pubscope-temp"),
  );

test("metrics come from Monitoring with their age, and opening pages only reads", async ({
  cloud,
  openDashboard,
  page,
  context,
}) => {
  cloud.pageSize = 25;
  const ui = await openDashboard("subscriptions/workers");
  await expect(ui.backlog).toHaveText("1,284");
  await expect(ui.main).toContainText(/Cloud Monitoring · [23] min.* ago · 2.1 MB/);
  await expect(ui.getMetric("Oldest unacked")).toHaveText(/^2 min 1[34] s$/);
  await expect(ui.getMetric("Redeliveries")).toHaveText(/^about 3,\d\d\d$/);
  await expect(page.getByRole("img", { name: /Chart of throughput/ })).toHaveAccessibleName(
    /published 1.5, acked 1, sent 2/,
  );
  await expect(ui.main).toContainText("An estimated 50% of deliveries are redeliveries");
  await page.getByLabel("Window").selectOption("Last 7 days");
  await expect(ui.getMetric("Redeliveries")).toHaveText(/^about 60\d,\d\d\d$/);
  await expect(page.getByRole("img", { name: /Chart of throughput/ })).toHaveAccessibleName(/highest 2$/);

  for (const path of ["topics/orders", "topics", "snapshots", "schemas", ""]) {
    await ui.open(path);
    await expect(ui.main.getByRole("heading", { level: 1 })).toBeVisible();
  }
  await expect(ui.main.getByRole("row", { name: /^workers/ })).toContainText(/[23] min.* ago1,284/);
  await ui.click("Project: prod");
  await expect(ui.dialog.getByRole("link")).toHaveText(["prod", "staging"]);
  const tab = new DashboardPage(await context.newPage(), ui.url, "prod");
  await tab.open("subscriptions/workers");
  await expect(tab.backlog).toHaveText("1,284");
  expect(listWriteCalls(cloud)).toEqual([]);
  expect(cloud.calls.filter(({ headers }) => headers["x-goog-user-project"] || headers["x-pubscope-token"])).toEqual(
    [],
  );
});

test("Monitoring is read once a minute, and not for a hidden tab", async ({ cloud, openDashboard, page }) => {
  const ui = await openDashboard("subscriptions/workers");
  await expect(ui.backlog).toHaveText("1,284");
  const countMonitoringReads = () => cloud.calls.filter(({ series }) => series > 0).length;
  await page.waitForTimeout(1_500);
  const initialReadCount = countMonitoringReads();
  await page.reload();
  await expect(ui.backlog).toHaveText("1,284");
  expect(countMonitoringReads()).toBe(initialReadCount);
  await page.evaluate(() => Object.defineProperty(document, "hidden", { value: true }));
  await page.waitForTimeout(1_500);
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.waitForTimeout(6_000);
  expect(requests).toEqual([]);
});

test("Count now, Browse and Tail state their cost, use labelled resources and remove them", async ({
  cloud,
  openDashboard,
}) => {
  test.slow();
  const leftover = { labels: { "pubscope-temporary": "1000" } };
  await cloud.api.createSubscription("pubscope-temp-old", "orders", leftover);
  await cloud.api.createSubscription("pubscope-temp-theirs", "orders");
  await cloud.api.createSubscription("labelled-by-them", "orders", leftover);
  await cloud.api.publish(
    "orders",
    generateArray(25, (index) => ({ data: `${index}`, attributes: index < 20 ? { a: "1" } : {} })),
  );
  // Simulates a seek that takes 15 s to propagate.
  let seekCompletionTime = Infinity;
  cloud.interceptRequest = (line) => {
    if (line.endsWith(":seek")) seekCompletionTime = Date.now() + 15_000;
    return line.endsWith(":pull") && Date.now() < seekCompletionTime ? [200, {}] : undefined;
  };
  const ui = await openDashboard("subscriptions/workers");
  await ui.click("Count now");
  await expect(ui.dialog).toContainText("USD 0.06");
  await expect.poll(() => listWriteCalls(cloud)).toEqual(["DELETE /v1/projects/prod/subscriptions/pubscope-temp-old"]);
  await ui.confirm("Count now");
  await expect(ui.status).toHaveText("Counting… 20", { timeout: 30_000 });
  const temporarySubscription = (await listTemporaryResources(cloud)).find(({ filter }) => filter);
  expect(temporarySubscription).toMatchObject({
    filter: "attributes:a",
    messageRetentionDuration: "864000s",
    expirationPolicy: { ttl: "864000s" },
    labels: { "pubscope-temporary": expect.any(String) },
  });
  await expect(ui.status).toHaveText("Counted at least 20 messages.", { timeout: 100_000 });
  expect((await cloud.api.listResources("subscriptions")).map(({ name }) => name.split("/").pop())).toEqual([
    "labelled-by-them",
    "pubscope-temp-theirs",
    "workers",
  ]);

  cloud.interceptRequest = () => undefined;
  await ui.click("Browse");
  await ui.confirm("Browse");
  await expect(ui.rowCount).toHaveText("20 rows");
  await ui.open("topics/orders");
  await ui.click("Tail");
  await ui.confirm("Tail");
  await expect(ui.getButton("Pause")).toBeEnabled();
  await cloud.api.publish("orders", ["live"]);
  await expect(ui.rows).toHaveText([/live/]);
  await ui.click("Stop");
  await expect.poll(() => listTemporaryResources(cloud)).toHaveLength(1);
  expect(listWriteCalls(cloud).filter((line) => line.includes("/workers"))).toEqual([]);
});

test("Pull is confirmed once; Purge and Delete need the name; a missing permission is named", async ({
  cloud,
  openDashboard,
}) => {
  await cloud.api.publish(
    "orders",
    generateArray(2, (index) => ({ data: `${index}`, attributes: { a: "1" } })),
  );
  cloud.deniedPermissions = ["pubsub.topics.publish"];
  const ui = await openDashboard("subscriptions/workers");
  await ui.pull(1);
  await expect(ui.dialog).toContainText("real consumers");
  await ui.confirm("Pull");
  await expect(ui.status).toHaveText(/^Pulled 1/);
  await ui.click("Pull");
  await expect(ui.rows).toHaveCount(2);
  for (const [buttonName, action] of [
    ["Replay…", "Replay"],
    ["Delete", "Delete"],
    ["Purge…", "Purge"],
  ]) {
    await ui.click(buttonName);
    await expect(ui.getButton(action, ui.dialog)).toBeDisabled();
    await ui.dialog.getByLabel("Type workers to confirm").fill("workers");
    await ui.confirm(action === "Purge" ? action : "Cancel");
  }
  await expect(ui.status).toHaveText(/can take a minute to settle/);
  await ui.open("topics/orders");
  await expect(ui.getButton("Publish")).toBeDisabled();
  await expect(ui.main).toContainText("you lack pubsub.topics.publish");
});

test("the service agent's missing grants are found", async ({ cloud, openDashboard }) => {
  await cloud.api.createSubscription("failing", "orders", { deadLetterTopic: "dead" });
  const members = ["serviceAccount:service-4711@gcp-sa-pubsub.iam.gserviceaccount.com"];
  await cloud.api.callMethod("POST", "topics/dead:setIamPolicy", {
    policy: { bindings: [{ role: "roles/pubsub.publisher", members }] },
  });
  await expect((await openDashboard("subscriptions/failing")).main).toContainText(
    "service agent has no roles/pubsub.subscriber on",
  );
});

const monitoringFailures = {
  "an empty response": [[200, {}], "has no data for this subscription"],
  "403": [createErrorResponse("PERMISSION_DENIED", "Permission denied."), "monitoring.timeSeries.list"],
  "a disabled API": [
    createErrorResponse("PERMISSION_DENIED", "Not enabled.", "SERVICE_DISABLED", {
      service: "monitoring.googleapis.com",
    }),
    "gcloud services enable monitoring.googleapis.com",
  ],
  "429": [createErrorResponse("RESOURCE_EXHAUSTED", "Quota exceeded."), "Wait a minute"],
  "503": [createErrorResponse("UNAVAILABLE", "Backend error."), "try again in a moment"],
};
for (const [name, [response, expectedAdvice]] of Object.entries(monitoringFailures)) {
  test(`${name} from Monitoring is unknown and a gap, and the rest works`, async ({ cloud, openDashboard, page }) => {
    cloud.interceptRequest = (line) => line.endsWith("/timeSeries") && response;
    const ui = await openDashboard("subscriptions/workers");
    await expect(ui.main).toContainText(expectedAdvice);
    await expect(ui.backlog).toHaveText("unknown");
    await expect(ui.getMetric("Redeliveries")).toHaveText("unknown");
    await expect(page.getByRole("img", { name: /Chart of backlog.*no data/ })).toBeVisible();
    await ui.open("topics/orders");
    await ui.body.fill("still works");
    await ui.click("Publish");
    await expect(ui.status).toHaveText(/^Published/);
  });
}

test("an oldest message close to retention is diagnosed", async ({ cloud, openDashboard }) => {
  cloud.metrics.oldest_unacked_message_age_by_region = 9 * 86_400 + 60;
  await expect((await openDashboard("")).main.getByRole("row", { name: /^workers/ })).toContainText(
    "Close to retention",
  );
});

test("a backlog too old for a snapshot is reported in advance, with Pull offered", async ({ cloud, openDashboard }) => {
  cloud.metrics.oldest_unacked_message_age_by_region = 7 * 86_400 - 600;
  await cloud.api.publish("orders", [{ data: "old", attributes: { a: "1" } }]);
  const ui = await openDashboard("subscriptions/workers");
  await expect(ui.backlog).toHaveText("1,284");
  await ui.click("Purge…");
  await expect(ui.dialog).toContainText("This can't be undone: Google Cloud refuses a snapshot");
  await ui.confirm("Cancel");
  await ui.click("Browse");
  await expect(ui.dialog).toContainText("Browse needs a snapshot, and Google Cloud refuses one");
  await ui.confirm("Pull");
  await expect(ui.rows).toHaveText([/old/]);
  expect(listWriteCalls(cloud).filter((line) => line.includes("/snapshots/"))).toEqual([]);
});

test("an idle subscription with a backlog has no active subscribers", async ({ cloud, openDashboard }) => {
  Object.assign(cloud.metrics, {
    sent_message_count: 0,
    ack_message_count: 0,
    expired_ack_deadlines_count: 0,
    oldest_unacked_message_age_by_region: 4_000,
  });
  const ui = await openDashboard("");
  await expect(ui.main.getByRole("row", { name: /^workers/ })).toContainText("No active subscribers");
  const { headers } = cloud.calls.find(({ series }) => series > 0);
  for (const name of ["accept-encoding", "user-agent"]) expect(headers[name]).toContain("gzip");
});

test("a cancelled Pull takes no later message", async ({ cloud, openDashboard, page }) => {
  const ui = await openDashboard("subscriptions/workers");
  await ui.click("Pull");
  await ui.confirm("Pull");
  await expect.poll(() => listWriteCalls(cloud)).toHaveLength(1);
  await ui.click("Cancel");
  await expect(ui.status).toHaveText("Cancelled; no message was pulled.");
  await page.waitForTimeout(1_000);
  await cloud.api.publish("orders", [{ attributes: { a: "1" } }]);
  await page.waitForTimeout(500);
  expect(await cloud.api.pull("workers")).toHaveLength(1);
});

test("sent payloads last only for the tab, and can be cleared", async ({ openDashboard, page }) => {
  const ui = await openDashboard("topics/orders");
  await ui.body.fill("card 4111");
  await ui.click("Publish");
  await expect(page.getByLabel("Sent", { exact: true })).toContainText("card 4111");
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain("card 4111");
  await ui.click("Clear sent");
  await expect(page.getByLabel("Sent", { exact: true })).toBeHidden();
  expect(await page.evaluate(() => JSON.stringify([localStorage, sessionStorage]))).not.toContain("card 4111");
});

test("credentials are found under CLOUDSDK_CONFIG", async ({ cloud, openDashboard }) => {
  const directory = createTempDirectory();
  copyFileSync(
    cloud.createCredentialsEnv().GOOGLE_APPLICATION_CREDENTIALS,
    join(directory, "application_default_credentials.json"),
  );
  await expect((await openDashboard("subscriptions/workers", [], { CLOUDSDK_CONFIG: directory })).backlog).toHaveText(
    "1,284",
  );
});

test("a clone keeps a field that is newer than pubscope, and a Bigtable subscription is shown as one", async ({
  cloud,
  openDashboard,
}) => {
  const bigtableConfig = { table: "projects/prod/instances/i/tables/events" };
  cloud.interceptRequest = async (line, forward) => {
    if (line.startsWith("PUT")) return [200, { name: "projects/prod/subscriptions/workers-copy" }];
    if (!/^GET .*prod\/subscriptions(\/workers)?$/.test(line)) return undefined;
    const [status, body] = await forward();
    for (const subscription of body.subscriptions ?? [body])
      Object.assign(subscription, { bigtableConfig, newerField: 1 });
    return [status, body];
  };
  const ui = await openDashboard("subscriptions/workers");
  await expect(ui.main).toContainText("Bigtable projects/prod/instances/i/tables/events");
  await ui.click("Settings");
  await ui.confirm("Clone…");
  await ui.confirm("Create");
  await expect.poll(() => cloud.calls.some(({ line }) => line.startsWith("PUT"))).toBe(true);
  expect(JSON.parse(cloud.calls.find(({ line }) => line.startsWith("PUT")).body)).toMatchObject({
    bigtableConfig,
    newerField: 1,
  });
});

test("SIGHUP during a Browse deletes the temporary resources", async ({ cloud, openDashboard }) => {
  const ui = await openDashboard("subscriptions/workers");
  await ui.click("Browse");
  await ui.confirm("Browse");
  await expect.poll(() => listTemporaryResources(cloud)).toHaveLength(2);
  await ui.server.stop("SIGHUP");
  expect(await listTemporaryResources(cloud)).toEqual([]);
});

test("partial data is a lower bound", async ({ cloud, openDashboard }) => {
  cloud.isPartial = true;
  const ui = await openDashboard("subscriptions/workers");
  await expect(ui.backlog).toHaveText("at least 1,284");
  await expect(ui.main).toContainText("partial data");
});

test("a user who may not list opens a resource by name, and a dropped publish is not repeated", async ({
  cloud,
  openDashboard,
  page,
}) => {
  cloud.interceptRequest = async (line, forward) => {
    if (/^GET .*(\/topics|\/subscriptions|:search)$/.test(line))
      return createErrorResponse("PERMISSION_DENIED", "User not authorized.", "IAM_PERMISSION_DENIED", {
        permission: "pubsub.topics.list",
      });
    return line.endsWith(":publish") && (await forward()) && "drop";
  };
  const ui = await openDashboard("");
  await expect(page.getByRole("alert")).toContainText("Ask for pubsub.topics.list");
  await ui.click("Project: prod");
  await expect(ui.dialog).toContainText("so type an id");
  await page.keyboard.press("Escape");
  await page.keyboard.press("Control+k");
  await page.getByRole("combobox", { name: /A topic/ }).fill("orders");
  await page.getByRole("option", { name: /open topic/ }).click();
  await page.getByLabel("Attribute key 1").fill("a");
  await ui.click("Publish");
  await expect(ui.status).toContainText("may have been sent");
  expect(await cloud.api.pull("workers")).toHaveLength(1);
});

test("expired credentials and a disabled API name their fix, and a quota project is passed on", async ({
  cloud,
  openDashboard,
  page,
}) => {
  cloud.interceptRequest = (line) =>
    line.endsWith("/token") && [
      400,
      { error: "invalid_grant", error_description: `Token ${SECRETS.refresh} has expired.` },
    ];
  await openDashboard("", [], cloud.createCredentialsEnv({ quota_project_id: "billed" }));
  await expect(page.getByRole("alert")).toContainText(
    /expired or were refused \(invalid_grant\).*gcloud auth application-default login/,
  );
  // The page detects that the user has signed in again.
  cloud.interceptRequest = (line) =>
    line.includes("/v1/") &&
    createErrorResponse("PERMISSION_DENIED", "Not enabled.", "SERVICE_DISABLED", { service: "pubsub.googleapis.com" });
  await expect(page.getByRole("alert")).toContainText("gcloud services enable pubsub.googleapis.com", {
    timeout: 30_000,
  });
  expect(cloud.calls.findLast(({ line }) => line.includes("/v1/")).headers["x-goog-user-project"]).toBe("billed");
});

test("a token error for an aborted request is not returned to the next request", async ({ cloud, registerCleanup }) => {
  const server = await registerCleanup(cloud.startPubscope());
  const tokenResponse = await sendHttpRequest(server, "/pubscope/token", {
    method: "POST",
    body: JSON.stringify(server.link.split("#code=")[1]),
  });
  const listTopics = (signal) =>
    fetch(`${server.url}/v1/projects/prod/topics`, {
      signal,
      headers: { "x-pubscope-token": JSON.parse(tokenResponse.bytes) },
    });
  const abortController = new AbortController();
  await new Promise((resolve) => {
    cloud.interceptRequest = async () => (
      abortController.abort(),
      await sleep(200),
      resolve(),
      [400, { error: "invalid_grant" }]
    );
    listTopics(abortController.signal).catch(() => {});
  });
  cloud.interceptRequest = () => undefined;
  expect((await listTopics()).status).toBe(200);
});

test("--read-only creates nothing, and a topology is not applied unconfirmed", async ({
  cloud,
  openDashboard,
  registerCleanup,
}) => {
  const ui = await openDashboard("subscriptions/workers", ["--read-only"]);
  await expect(ui.backlog).toHaveText("1,284");
  for (const name of ["Browse", "Pull", "Count now", "Purge…", "Delete"])
    await expect(ui.getButton(name)).toBeDisabled();
  const headers = { "x-pubscope-token": await ui.page.evaluate(() => localStorage["pubscope:1:token"]) };
  const tailRequest = JSON.stringify({ readTail: { topic: "projects/prod/topics/orders", readerId: 1 } });
  for (const [path, body] of [
    ["/pubscope/inspection", tailRequest],
    ["/v1/projects/prod/subscriptions/workers:pull", "{}"],
  ]) {
    expect((await sendHttpRequest(ui.server, path, { method: "POST", headers, body })).text).toContain("--read-only");
  }
  const file = join(createTempDirectory(), "t.yaml");
  writeFileSync(file, "topics: [fresh]");
  expect((await registerCleanup(cloud.startPubscope(["--topology", file]))).output).toMatch(
    /Create topic fresh\nNothing was applied/,
  );
  expect(listWriteCalls(cloud)).toEqual([]);
});

test("access control requires this run's token, its own Host and its own Origin", async ({
  cloud,
  registerCleanup,
  page,
}) => {
  const server = await registerCleanup(
    cloud.startPubscope([], { ...cloud.createCredentialsEnv(), PUBSUB_EMULATOR_HOST: "127.0.0.1:1" }),
  );
  const exchangeCode = () =>
    sendHttpRequest(server, "/pubscope/token", { method: "POST", body: JSON.stringify(server.link.split("code=")[1]) });
  const tokenHeader = { "x-pubscope-token": JSON.parse((await exchangeCode()).text) };
  const getHttpStatus = async (headers, path = "/v1/projects/prod/topics") =>
    (await sendHttpRequest(server, path, { headers })).status;
  expect([
    await getHttpStatus(tokenHeader),
    await getHttpStatus({}),
    await getHttpStatus({ "x-pubscope-token": "guess" }),
    await getHttpStatus({}, "/pubscope/about"),
  ]).toEqual([200, 401, 401, 401]);
  for (const foreignHeaders of [
    { host: "rebound.example" },
    { origin: "https://other.example" },
    { origin: "http://localhost:1" },
  ]) {
    expect(await getHttpStatus({ ...tokenHeader, ...foreignHeaders })).toBe(403);
  }
  cloud.calls.length = 0;
  for (const path of ["/v1/projects/prod/secrets", "/v1/projects/../topics", "/v1/projects/prod/topics/a%2F..%2Fb"])
    expect(await getHttpStatus(tokenHeader, path)).toBeGreaterThanOrEqual(400);
  expect(cloud.calls).toEqual([]);
  await page.goto(server.link);
  await expect(page.getByRole("alert")).toContainText("This link works once");
  await page.goto((await server.waitForOutput(/another browser: (\S+)/))[1]);
  await expect(page.getByRole("banner")).toContainText("Google Cloud");
});

test("--google refuses to start unsafely, or with no credentials", async ({ cloud }) => {
  const flags = ["--google", "--port", "0", "--endpoint", cloud.url];
  expect(await expectStartupError(flags)).toContain("gcloud auth application-default login");
  expect(await expectStartupError([...flags, "--host", "0.0.0.0"], { env: cloud.createCredentialsEnv() })).toContain(
    "loopback only",
  );
});

test("the static page sends a pasted token to Google's hosts only, and never stores it", async ({
  cloud,
  page,
  registerCleanup,
}) => {
  const site = await registerCleanup(startStaticSite());
  const hosts = new Set();
  await page.route(/^https:/, async (route) => {
    const url = new URL(route.request().url());
    hosts.add(url.host);
    const response = await route.fetch({ url: cloud.url + url.pathname + url.search });
    await route.fulfill({ response, headers: { "access-control-allow-origin": "*" } });
  });
  await page.goto(`${site.url}/?endpoint=https://pubsub.googleapis.com#/projects/prod/subscriptions/workers`);
  const ui = new DashboardPage(page, site.url, "prod");
  await page.getByLabel("Access token").fill(SECRETS.access);
  await ui.click("Connect");
  await expect(ui.backlog).toHaveText("1,284");
  expect(hosts).toEqual(new Set(["pubsub.googleapis.com", "monitoring.googleapis.com"]));
  expect(await page.evaluate(() => JSON.stringify([localStorage, sessionStorage, location.href]))).not.toContain(
    SECRETS.access,
  );

  await page.goto(`${site.url}/?endpoint=${cloud.url}&project=prod`);
  await expect(page.getByRole("banner")).toContainText("emulator");
  await expect.poll(() => cloud.calls.at(-1).headers.authorization).toBeUndefined();
});
