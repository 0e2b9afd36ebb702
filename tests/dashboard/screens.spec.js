// Every screen and dialog, when it is busy, empty, loading, failing and huge: axe finds nothing, and nothing overflows.
import { Api, generateArray } from "../support/api.js";
import { test as base, requireGoogleTools } from "../support/fixtures.js";
import { createErrorResponse, startGoogleMock } from "../support/google.js";
import { auditScreen } from "../support/screen-audit.js";
import { startEmulator, startPubscope } from "../support/processes.js";
import { DashboardPage } from "../support/dashboard-page.js";
import { startStaticSite } from "../support/site.js";

const test = base.extend({
  demo: async ({ page, registerCleanup }, use) => {
    const server = await registerCleanup(startPubscope(["--demo"]));
    await use([new DashboardPage(page, server.url, "demo"), new Api(server.url, "demo")]);
  },
});
test.describe.configure({ mode: "parallel", timeout: 180_000 });

const PAGES = [
  "",
  "topics",
  "subscriptions",
  "snapshots",
  "schemas",
  "topics/orders",
  "subscriptions/workers",
  "schemas/order",
];
const createAvroDefinition = (fields) =>
  JSON.stringify({ type: "record", name: "Order", fields: fields.map((name) => ({ name, type: "string" })) }, null, 2);

async function auditPages(ui, state, expected) {
  for (const [path, text] of Object.entries(expected)) {
    await ui.open(path);
    await auditScreen(`${state} ${path.replace("/", " ").slice(0, 30) || "overview"}`, ui.main.getByText(text));
  }
}

async function auditDialogs(ui, state, expected) {
  for (const [buttonName, text] of Object.entries(expected)) {
    await ui.click(buttonName);
    await auditScreen(`${state} dialog ${buttonName.replace(/\W+/g, " ").slice(0, 30)}`, ui.dialog.getByText(text));
    await ui.page.keyboard.press("Escape");
  }
}

test("lists, with their dialogs", async ({ demo: [ui, api], page }) => {
  await api.callMethod("POST", "schemas?schemaId=order", {
    type: "AVRO",
    definition: createAvroDefinition(["id", "sku"]),
  });
  await api.callMethod("PUT", "snapshots/before-release", {
    subscription: api.getResourceName("subscriptions", "thumbnail"),
  });
  await auditPages(ui, "busy", { topics: "5 topics", subscriptions: "6 subscriptions", snapshots: "before-release" });
  await auditDialogs(ui, "busy", { "New snapshot": "Snapshot id" });
  await auditPages(ui, "busy", { schemas: "Avro", "schemas/order": "sku" });
  await auditDialogs(ui, "busy", { "New revision": "Read from a file" });
  await ui.open();
  await page.getByRole("checkbox", { name: "Chart thumbnail" }).check();
  await auditPages(ui, "busy", { "": "Dead letters waiting" });
  await auditDialogs(ui, "busy", {
    "New topic": "Topic id",
    "Import / export": "never deletes",
    "Jump to": "Overview",
    "Project: demo": "Project id",
  });
  await page.keyboard.press("?");
  await auditScreen("busy dialog keys", ui.dialog.getByText("This sheet"));
});

test("a topic and a subscription, with their dialogs", async ({ demo: [ui] }) => {
  await ui.open("topics/orders");
  await ui.body.fill('{"id": 7}');
  for (const action of ["Tail", "Publish"]) await ui.click(action);
  await ui.rows.first().waitFor();
  await ui.click("Pause");
  await ui.rows.first().click();
  await auditPages(ui, "busy", { "topics/orders": "Published message" });
  await auditDialogs(ui, "busy", {
    "New subscription": "Ack deadline",
    "Save as template": "Template name",
    Import: "JSON Lines",
    Delete: "stay, with",
  });
  await auditPages(ui, "busy", { "subscriptions/images-dead-inbox": "Dead letters waiting" });
  await ui.browse();
  await ui.rows.first().click();
  await auditScreen("busy message", ui.details.getByText("Dead letter source"));
  await auditDialogs(ui, "busy", {
    Redrive: "gets a copy",
    "Edit and resend": "Ordering key",
    Columns: "Another attribute",
    Group: "Group by",
    Export: "Saves",
  });
  await auditDialogs(ui, "busy", {
    Settings: "Ack deadline",
    "Alert…": "Backlog over",
    "Replay…": "Replay to",
    "Purge…": "Snapshot id",
  });
});

test("History with a trace, and Requests", async ({ demo: [ui], page }) => {
  await auditPages(ui, "busy", { history: "complete since", requests: "did you mean" });
  await ui.open("history?outcome=dead-lettered");
  await ui.rows.first().click({ timeout: 30_000 });
  await auditScreen("busy trace", page.getByRole("region", { name: "Trace" }).getByText("forwarded"));
});

test("empty", async ({ ui, api }) => {
  const emptyPattern = /has no topics/;
  const missingPattern = /There is no/;
  await auditPages(ui, "empty", {
    "": emptyPattern,
    topics: emptyPattern,
    subscriptions: emptyPattern,
    snapshots: "No snapshots",
    schemas: "No schemas",
    history: "No messages yet",
    nowhere: "No such page",
  });
  await auditPages(ui, "missing", {
    "topics/orders": missingPattern,
    "subscriptions/workers": missingPattern,
    "schemas/order": missingPattern,
  });
  await api.createTopic("orders");
  await auditPages(ui, "unheard", { "": "No subscriptions yet", "topics/orders": "Nobody would receive" });
  await api.createSubscription("workers", "orders");
  await auditPages(ui, "empty", { "subscriptions/workers": "exact" });
});

test("loading", async ({ ui, page }) => {
  await page.route("**/v1/**", () => {});
  for (const path of PAGES) {
    await page.goto("about:blank");
    await auditPages(ui, "loading", { [path]: "Loading…" });
  }
});

test("failing", async ({ ui, api, page }) => {
  await page.route("**/v1/**", (route) => route.abort());
  await auditPages(ui, "unreachable", Object.fromEntries(PAGES.map((path) => [path, "Can't reach"])));
  await page.unrouteAll();
  await api.createSubscription("workers", "orders");
  await api.publish("orders", ['{"cut short": ']);
  await ui.browse("workers");
  await ui.rows.first().click();
  await ui.search.fill("attributes.a =");
  await ui.pull(0);
  await auditScreen("failing message", ui.details.getByText("not JSON"));
  await ui.click("Settings");
  await ui.dialog.getByLabel("Ack deadline").fill("9999");
  await ui.confirm("Save");
  await auditScreen("failing dialog", ui.dialog.locator(".failed"));
});

test("huge", async ({ page, registerCleanup }) => {
  const { url } = await registerCleanup(startPubscope(["--in-memory"]));
  const project = "a-project-id-of-thirty-letters";
  const ui = new DashboardPage(page, url, project);
  const api = new Api(url, project);
  const padName = (prefix) => prefix.padEnd(255, "w");
  const [topic, subscription, schema] = ["a-topic", "a-subscription", "a-schema"].map(padName);
  await api.createSubscription(subscription, topic, {
    deadLetterTopic: padName("a-dead"),
    filter: `NOT attributes.a = "${"w".repeat(230)}"`,
    enableMessageOrdering: true,
  });
  for (let offset = 0; offset < 2000; offset += 50)
    await Promise.all(
      generateArray(50, (index) =>
        api.createSubscription(`sub-${offset + index}`, index < 2 ? topic : `topic-${offset + index}`),
      ),
    );
  await api.callMethod("POST", `schemas?schemaId=${schema}`, {
    type: "AVRO",
    definition: createAvroDefinition(generateArray(300, (index) => padName(`field${index}`))),
  });
  await api.callMethod("PUT", `snapshots/${padName("a-snapshot")}`, {
    subscription: api.getResourceName("subscriptions", subscription),
  });
  const attributes = Object.fromEntries(generateArray(100, (index) => [padName(`key${index}`), "w".repeat(1024)]));
  await api.publish(topic, [
    { data: JSON.stringify(generateArray(9000, () => "w".repeat(1000))), attributes, orderingKey: "w".repeat(1024) },
  ]);
  await api.publish(topic, generateArray(20_000, String));
  await auditPages(ui, "huge", {
    "": "20,001",
    topics: "1,922 topics",
    subscriptions: "2,001 subscriptions",
    snapshots: "a-snapshot",
    schemas: "Avro",
  });
  await auditPages(ui, "huge", { [`schemas/${schema}`]: "field299", [`topics/${topic}`]: "Delivers to" });
  await auditDialogs(ui, "huge", { Delete: "stay, with", "Jump to": "Overview" });
  await ui.browse(subscription);
  await ui.rows.first().click();
  await auditScreen("huge message", ui.details.getByText("Show more"));
  await auditDialogs(ui, "huge", {
    Settings: "Ack deadline",
    Columns: "Another attribute",
    "Edit and resend": "Ordering key",
  });
});

test("on Google Cloud", async ({ page, registerCleanup }) => {
  const cloud = await registerCleanup(startGoogleMock());
  await cloud.api.createSubscription("workers", "orders", { deadLetterTopic: "orders-dead" });
  const server = await registerCleanup(cloud.startPubscope());
  const ui = new DashboardPage(page, server.url, "prod");
  await auditPages(ui, "signed out", { "": "Open the link" });
  await page.goto(server.link);
  await auditScreen("google overview", ui.main.getByText("1,284"));
  await auditPages(ui, "google", { "subscriptions/workers": "1,284" });
  await auditDialogs(ui, "google", { Browse: "Google charges", "Purge…": "to confirm" });
  cloud.interceptRequest = (line) =>
    line.includes("/v1/") && createErrorResponse("UNAUTHENTICATED", "Request had invalid authentication credentials.");
  await ui.open();
  await page.reload();
  await auditScreen("google expired", ui.main.getByText("application-default login"));
});

test("as static files, on the emulator", async ({ page, registerCleanup }) => {
  requireGoogleTools();
  const emulator = await registerCleanup(startEmulator());
  const site = await registerCleanup(startStaticSite());
  const api = new Api(emulator.url, "app");
  const ui = new DashboardPage(page, site.url, "app");
  await api.createSubscription("workers", "orders", { filter: "attributes:a" });
  await api.publish("orders", ["from before"]);
  await page.goto(site.url);
  await ui.click("Connect");
  await auditScreen("static connect", page.getByRole("alert"));
  await page.getByLabel("Endpoint").fill(emulator.host);
  await page.getByLabel("Project id").fill("app");
  await ui.click("Connect");
  await auditScreen("static overview", ui.main.getByText("Read full backlog"));
  await ui.main.getByRole("link", { name: "workers" }).first().click();
  await auditScreen("static subscription", ui.main.getByText("not counted"));
  await auditDialogs(ui, "static", { "Read full backlog": "seeks it back" });
});
