import { readdirSync, writeFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { Api, decodeText } from "../support/api.js";
import { expect, requireGoogleTools, test } from "../support/fixtures.js";
import { sendHttpRequest } from "../support/http.js";
import {
  getGcloudEnv,
  launchProcess,
  startPubscope,
  expectStartupError,
  runCommand,
  createTempDirectory,
} from "../support/processes.js";
import { DashboardPage } from "../support/dashboard-page.js";
import { unpackArchive } from "../support/site.js";

const TOPICS_PATH = "/v1/projects/app/topics";

test("a foreign Host or Origin is rejected, with the flag that would allow it", async ({ registerCleanup }) => {
  const server = await registerCleanup(
    startPubscope(["--in-memory", "--allow-host", "dev.example", "--allow-origin", "https://app.example/"]),
  );
  for (const host of ["localhost:1", "[::1]:8085", "10.1.2.3", "pubsub:8085", "DEV.example:80"])
    expect((await sendHttpRequest(server, TOPICS_PATH, { headers: { host } })).status).toBe(200);
  for (const path of ["/", TOPICS_PATH]) {
    expect(await sendHttpRequest(server, path, { headers: { host: "rebound.example" } })).toMatchObject({
      status: 403,
      text: expect.stringContaining("--allow-host rebound.example"),
    });
  }
  for (const origin of ["http://localhost:3000", "http://127.0.0.1:5173", "https://app.example"]) {
    const { headers } = await sendHttpRequest(server, TOPICS_PATH, {
      method: "OPTIONS",
      headers: { origin, "access-control-request-method": "PUT" },
    });
    expect(headers).toMatchObject({ "access-control-allow-origin": origin, "access-control-allow-methods": "PUT" });
  }
  for (const origin of ["https://other.example", "null", "http://localhost.example", "http://127.0.0.1.example"]) {
    const response = await sendHttpRequest(server, `${TOPICS_PATH}/made`, {
      method: "PUT",
      headers: { origin, "content-type": "application/grpc" },
    });
    expect([
      response.status,
      response.headers["access-control-allow-origin"],
      response.text.includes("--allow-origin"),
    ]).toEqual([403, undefined, true]);
  }
  expect((await sendHttpRequest(server, TOPICS_PATH)).text).toBe("{}");
  const { headers } = await sendHttpRequest(server, "/", { headers: { "accept-encoding": "br" } });
  expect(headers).toMatchObject({
    "content-encoding": "br",
    "content-security-policy": expect.stringMatching(/default-src 'none'.*frame-ancestors 'none'/),
  });
  expect((await sendHttpRequest(server, "/", { headers: { "if-none-match": headers.etag } })).status).toBe(304);
});

test("--read-only is enforced in the binary, and browsing still works", async ({ registerCleanup, page }) => {
  const server = await registerCleanup(startPubscope(["--demo", "--read-only"]));
  const api = new Api(server.url, "demo");
  const ui = new DashboardPage(page, server.url, "demo");
  const calls = [
    "topics/orders:publish",
    "subscriptions/unzip:pull",
    "subscriptions/unzip:modifyAckDeadline",
    "subscriptions/unzip:seek",
  ];
  for (const [method, path] of [
    ["PUT", "topics/new"],
    ["DELETE", "topics/orders"],
    ...calls.map((call) => ["POST", call]),
  ]) {
    expect((await api.sendRequest(method, path, {})).error).toMatchObject({
      status: "PERMISSION_DENIED",
      message: expect.stringContaining("--read-only"),
    });
  }
  expect((await sendHttpRequest(server, "/pubscope/reset", { method: "POST" })).status).toBe(403);
  await ui.open("subscriptions/images-dead-inbox");
  await expect(ui.backlog).toHaveText(/^[1-9]/, { timeout: 30_000 });
  await ui.browse();
  await expect(ui.rows.first()).toContainText("format=heic");
  await expect(ui.getButton("Pull")).toBeDisabled();
  await ui.open("topics/orders");
  await ui.click("Tail");
  await expect(ui.rows.first()).toContainText("region=");
});

test("a busy port and bad flags each name their fix", async ({ registerCleanup }) => {
  const server = await registerCleanup(startPubscope(["--in-memory"]));
  expect(await expectStartupError(["--in-memory", "--port", server.port])).toContain(
    `Port ${server.port} is in use. Choose another with --port.`,
  );
  expect(await expectStartupError(["--demo", "--google"])).toContain("are for the embedded broker");
  expect(await expectStartupError(["--project", "a/b"])).toContain("A project id is");
  const file = join(createTempDirectory(), "t.yaml");
  writeFileSync(
    file,
    "topics:\n  - name: fine\nsubscriptions:\n  - name: workers\n    topic: fine\n    ackDeadline: 3\n",
  );
  expect(await expectStartupError(["--in-memory", "--port", "0", "--topology", file])).toMatch(
    /t\.yaml: Line 4: .*no field "ackDeadline"/,
  );
  // The default port is now in use, either by this pubscope or by another program.
  await registerCleanup(startPubscope(["--in-memory", "--port", "8085"])).catch(() => {});
  expect(await expectStartupError(["--in-memory"])).toContain("pubscope --emulator");
});

test("the archive's binary runs from environment variables alone, and can be reset", async ({ registerCleanup }) => {
  const directory = await unpackArchive(/^pubscope-[\d.]+-.*\.tar\.gz$/);
  expect(readdirSync(directory)).toEqual(["LICENSE", "README.md", "pubscope"]);
  const program = join(directory, "pubscope");
  const env = {
    PUBSCOPE_IN_MEMORY: "1",
    PUBSCOPE_PORT: "0",
    PUBSCOPE_NO_OPEN: "true",
    PUBSCOPE_DEMO: "false",
    PUBSUB_PROJECT1: "app,orders:workers",
  };
  const [url, port] = await (
    await registerCleanup(launchProcess(program, [], { env }))
  ).waitForOutput(/http:\/\/localhost:(\d+)/);
  expect(await (await fetch(`http://127.0.0.1:${port}/pubscope/health`)).text()).toBe("ok");
  const hasIpv6 = Object.values(networkInterfaces())
    .flat()
    .some(({ address }) => address === "::1");
  const api = new Api(hasIpv6 ? `http://[::1]:${port}` : url, "app");
  await api.publish("orders", ["one"]);
  expect((await api.pull("workers")).map(decodeText)).toEqual(["one"]);
  await fetch(`${url}/pubscope/reset`, { method: "POST" });
  expect(await api.listResources("topics")).toEqual([]);
  expect(await runCommand(program, ["--help"])).toContain("Examples:");
  expect(await runCommand(program, ["--completions", "bash"])).toContain("--read-only");
});

test("the exported gcloud script creates the same topology", async ({ ui, api }) => {
  requireGoogleTools();
  await api.callMethod("POST", "schemas?schemaId=order", {
    type: "AVRO",
    definition: '{"type":"record","name":"A","doc":"it\'s $HOME","fields":[]}',
  });
  await api.createTopic("orders", {
    labels: { a: "1", b: "2" },
    schemaSettings: { schema: api.getResourceName("schemas", "order"), encoding: "JSON" },
  });
  await api.createSubscription("workers", "orders", {
    deadLetterTopic: "dead",
    filter: 'attributes.a = "it\'s"',
    enableMessageOrdering: true,
    expirationPolicy: {},
    retryPolicy: {},
  });
  await api.createSubscription("pushed", "orders", { pushConfig: { pushEndpoint: "http://127.0.0.1:1/production" } });
  await ui.open();
  await ui.click("Import / export");
  const script = String(await ui.download(() => ui.confirm("Export gcloud script")));
  expect(script).not.toContain("production");
  const copyApi = new Api(api.url, `${api.project}-copy`);
  await runCommand("sh", ["-c", script], { env: getGcloudEnv(api.url, copyApi.project) });
  for (const path of ["topics/orders", "subscriptions/workers"]) {
    expect(JSON.stringify(await copyApi.callMethod("GET", path)).replaceAll("-copy", "")).toBe(
      JSON.stringify(await api.callMethod("GET", path)),
    );
  }
});
