import { Api, generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";
import { startPubscope, createTempDirectory, startHttpServer, sleep } from "../support/processes.js";
import { DashboardPage } from "../support/dashboard-page.js";

const getRow = (ui, id) => ui.main.getByRole("row", { name: new RegExp(`^${id} `) });

test("2,000 topics are all listed and searchable, in a virtualized list", async ({ ui, api, page }) => {
  for (let offset = 0; offset < 2000; offset += 100)
    await Promise.all(
      generateArray(100, (index) => api.createSubscription(`sub-${offset + index}`, `topic-${offset + index}`)),
    );
  await ui.open("topics");
  await expect(ui.main).toContainText("2,000 topics");
  expect(await page.getByRole("link").count()).toBeLessThan(100);
  await page.keyboard.press("/");
  await page.keyboard.type("TOPIC-999");
  await expect(ui.main.getByRole("link")).toHaveText(["topic-999"]);
  await ui.open();
  await api.publish("topic-1500", ["one"]);
  await expect(ui.main.getByRole("row").nth(1)).toContainText("sub-1500");
  await page.getByLabel("Focus on").fill("sub-777");
  await expect(page.getByRole("region", { name: "Map" }).getByRole("link")).toHaveText([/topic-777/, /sub-777/]);
  await page.keyboard.press("Control+k");
  await page.getByRole("combobox", { name: /A topic/ }).fill("sub-1234");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("heading", { name: "sub-1234" })).toBeVisible();
});

test("real traffic triggers each diagnosis, and a healthy pipeline none", async ({ ui, api, registerCleanup }) => {
  test.slow();
  const endpoint = await registerCleanup(startHttpServer((_, response) => response.writeHead(500).end("out of order")));
  const settings = {
    healthy: {},
    behind: {},
    draining: {},
    ignored: {},
    storm: {},
    held: {},
    slow: {},
    blocked: { enableMessageOrdering: true },
    filtered: { filter: "attributes:never" },
    pushed: { pushConfig: { pushEndpoint: endpoint.url } },
    exported: { bigqueryConfig: { table: "p.d.t", useTableSchema: true } },
    lossy: { deadLetterTopic: "unread" },
    orphan: {},
    transformed: { messageTransforms: [{ javascriptUdf: { functionName: "f", code: "" } }] },
  };
  for (const [id, fields] of Object.entries(settings)) await api.createSubscription(id, id, fields);
  await api.callMethod("DELETE", "topics/orphan");
  for (const id of ["ignored", "filtered", "pushed", "exported", "blocked"])
    await api.publish(
      id,
      generateArray(10, () => ({ data: "x", orderingKey: "k" })),
    );
  await api.publish("draining", generateArray(3000, String));
  await api.publish("slow", ["x"]);
  const [leasedId] = await api.publish("held", ["held for ever"]);
  await api.callMethod("POST", "subscriptions/held:modifyAckDeadline", {
    ackIds: [(await api.pull("held"))[0].ackId],
    ackDeadlineSeconds: 600,
  });
  const overdueLeases = await api.pull("slow");
  await api.publish(
    "storm",
    generateArray(3, () => ({ attributes: { format: "heic", tenant: "acme" } })),
  );

  const startTime = Date.now();
  const trafficController = new AbortController();
  const pullAndSettle = async (id, maxMessages) => {
    const received = await api.pull(id, maxMessages);
    const shouldFail = (lease) => id === "blocked" || lease.message.attributes?.format === "heic";
    for (const [settle, leases] of [
      [api.nack, received.filter(shouldFail)],
      [api.ack, received.filter((lease) => !shouldFail(lease))],
    ])
      if (leases.length > 0) await settle.call(api, id, leases);
  };
  const traffic = (async () => {
    while (!trafficController.signal.aborted) {
      for (const id of ["healthy", "behind", "storm"])
        await api.publish(
          id,
          generateArray(4, () => ({ attributes: { format: "png", tenant: "acme" } })),
        );
      await Promise.all([
        pullAndSettle("healthy", 100),
        pullAndSettle("behind", 1),
        pullAndSettle("draining", 5),
        pullAndSettle("storm", 7),
        pullAndSettle("blocked", 1),
        sleep(200),
      ]);
      if (Date.now() - startTime > 10_500 && overdueLeases.length > 0) await api.ack("slow", overdueLeases.splice(0));
    }
  })();
  await ui.open();
  await ui.page.setViewportSize({ width: 1440, height: 1400 });
  const expected = {
    orphan: "Topic deleted",
    lossy: "Dead letters are being lost",
    pushed: "Push is failing",
    exported: "Export is failing",
    filtered: "Filter matches nothing",
    transformed: "Settings ignored",
    blocked: "Ordering key blocked",
    storm: "Redelivery storm",
    slow: "Ack deadline too short",
    ignored: "No active subscribers",
    behind: "Falling behind",
    draining: "Draining",
    healthy: "Healthy",
  };
  for (const [id, health] of Object.entries(expected))
    await expect(getRow(ui, id)).toContainText(health, { timeout: 45_000 });
  await ui.open("subscriptions/pushed");
  await expect(ui.getMetric("Last attempt")).toHaveText("HTTP 500");
  await expect(ui.main).toContainText("out of order");
  await ui.open("subscriptions/storm");
  await expect(ui.main).toContainText("100% of them have format=heic");
  await ui.click("Show them");
  await expect(ui.search).toHaveValue('attributes.format = "heic"');
  await expect(ui.rows).toHaveCount(3);
  await ui.open("subscriptions/held");
  await expect(ui.main).toContainText(`has leased message ${leasedId} for`, { timeout: 45_000 });
  await ui.main.locator(".banner").getByRole("button").click();
  await expect(ui.details).toContainText("held for ever");
  await ui.open("subscriptions/healthy");
  await expect(ui.backlog).toHaveText(/^\d/);
  await expect(ui.main.locator(".banner")).toHaveCount(0);
  trafficController.abort();
  await traffic;
});

test("rows are not reordered under the pointer; backlogs overlay on a chart that exports", async ({
  ui,
  api,
  page,
}) => {
  for (const id of ["aaa", "bbb"]) await api.createSubscription(id, id);
  await ui.open();
  await expect(getRow(ui, "bbb")).toContainText("Healthy");
  await getRow(ui, "aaa").hover();
  await api.publish("bbb", generateArray(7, String));
  await expect(getRow(ui, "bbb")).toContainText("7");
  await expect(ui.main.getByRole("row").nth(1)).toContainText("aaa");
  // Sorting resumes once the pointer is idle.
  await expect(ui.main.getByRole("row").nth(1)).toContainText("bbb");
  for (const id of ["aaa", "bbb"]) await page.getByLabel(`Chart ${id}`).check();
  const chart = page.getByRole("img", { name: /latest aaa 0, bbb 7/ });
  await chart.hover();
  await expect(chart).toContainText("aaa no data");
  expect(String(await ui.download(() => ui.click("CSV of the backlogs chart")))).toMatch(
    /^time,"aaa","bbb"\r\n\S+Z,,\r\n[^]*Z,0(\.0)?,7(\.0)?\r\n/,
  );
});

test("an alert works in a hidden tab and reports when its data stops; the page outlives a restart", async ({
  page,
  registerCleanup,
}) => {
  const directory = createTempDirectory();
  const server = await registerCleanup(startPubscope(["--data-dir", directory]));
  const api = new Api(server.url, "app");
  const ui = new DashboardPage(page, server.url, "app");
  await api.createSubscription("workers", "orders");
  await page.addInitScript(() => {
    window.notified = [];
    window.Notification = Object.assign(
      function (_, { body }) {
        window.notified.push(body);
      },
      { permission: "granted", requestPermission: async () => "granted" },
    );
  });
  await ui.open("subscriptions/workers");
  await ui.click("Alert…");
  await ui.dialog.getByLabel("Backlog over").fill("2");
  await ui.confirm("Save");
  await page.reload();
  await expect(ui.backlog).toHaveText("0");
  await page.evaluate(() => Object.defineProperty(document, "hidden", { value: true, configurable: true }));
  await api.publish("orders", generateArray(3, String));
  await expect(page).toHaveTitle(/^\(1\) ⚠/);
  expect(await page.evaluate(() => window.notified)).toEqual(["workers: backlog 3, over 2"]);
  await page.evaluate(() => delete document.hidden);

  await server.stop();
  await expect(ui.main).toContainText("workers: no data for this alert");
  await expect(page.getByRole("alert").first()).toContainText("Can't reach pubscope");
  await expect(ui.backlog).toHaveText("unknown", { timeout: 15_000 });
  await registerCleanup(startPubscope(["--data-dir", directory, "--port", server.port]));
  await expect(ui.backlog).toHaveText("3");
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("a hung broker and a cleared alert are both announced", async ({ page, registerCleanup }) => {
  const server = await registerCleanup(startPubscope(["--in-memory"]));
  const api = new Api(server.url, "app");
  const ui = new DashboardPage(page, server.url, "app");
  await api.createSubscription("workers", "orders");
  await api.publish("orders", generateArray(3, String));
  await ui.open("subscriptions/workers");
  await ui.click("Alert…");
  await ui.dialog.getByLabel("Backlog over").fill("2");
  await ui.confirm("Save");
  await expect(ui.main).toContainText("workers: backlog 3, over 2");
  await api.ack("workers", await api.pull("workers"));
  await expect(ui.main).toContainText("workers: the alert on backlog has cleared");
  server.child.kill("SIGSTOP");
  try {
    await expect(ui.main).toContainText("workers: no data for this alert", { timeout: 13_000 });
  } finally {
    server.child.kill("SIGCONT");
  }
});

test("the tiles and charts name one quantity each, and discarded messages stay counted", async ({ ui, api, page }) => {
  await api.createTopic("orders");
  await api.publish("orders", generateArray(4, String));
  await api.createSubscription("workers", "orders");
  await api.publish("orders", generateArray(35, String));
  await api.nack("workers", await api.pull("workers"));
  await ui.open("subscriptions/workers");
  const chartTotals = ui.main
    .locator(".chart", { has: page.getByRole("img", { name: /Chart of redeliveries/ }) })
    .locator(".key b");
  await expect(ui.getMetric("Redeliveries")).toHaveText("0");
  await expect(chartTotals).toHaveText(["0", "0"]);
  await api.pull("workers");
  await expect(ui.getMetric("Redeliveries")).toHaveText("35");
  await expect(chartTotals).toHaveText(["35", "0"]);
  await expect(ui.getMetric("Publish to ack")).toHaveText(/^no acks in \d+ s$/);
  await expect(ui.main).toContainText("discarded 4 messages");
  await ui.open("topics/orders");
  await expect(ui.main).toContainText("discarded 4 messages");
});

test("a schema is created, revised and tested; a filter is tested on the messages in view", async ({
  ui,
  api,
  page,
}) => {
  await ui.open("schemas");
  await ui.click("New schema");
  await ui.dialog.getByLabel("Schema id").fill("order");
  await ui.dialog.getByLabel("Definition").fill('{"type":"record","name":"A","fields":[{"name":"n","type":"int"}]}');
  await ui.confirm("Create");
  await ui.click("New revision");
  await ui.confirm("Commit");
  await expect(page.getByLabel("Revision", { exact: true }).getByRole("option")).toHaveCount(2);
  await page.getByLabel("Message to validate").fill('{"n":"one"}');
  await ui.click("Check");
  await expect(ui.status).toContainText("n: expected int");

  await api.createSubscription("workers", "orders");
  await api.publish(
    "orders",
    ["eu", "eu", "us"].map((region) => ({ attributes: { region } })),
  );
  await ui.browse("workers");
  await ui.click("Settings");
  await ui.confirm("Clone…");
  await ui.dialog.getByLabel("Filter").fill("attributes.region == 1");
  await expect(ui.dialog.locator("mark")).toHaveText("= 1");
  await ui.dialog.getByLabel("Filter").fill('attributes.region = "eu"');
  await expect(ui.dialog).toContainText("It matches 2 of the 3 messages in view");
});
