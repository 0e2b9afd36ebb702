import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Api, encodeBase64, generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";
import { findFreePort, startPubscope, createTempDirectory, startHttpServer } from "../support/processes.js";

const countLines = (server, text) => server.output.split("\n").filter((line) => line.includes(text)).length;

test("failed requests and pushes are logged, escaped and rate-limited, with no payload or credential", async ({
  registerCleanup,
}) => {
  const server = await registerCleanup(startPubscope(["--in-memory"]));
  const api = new Api(server.url, "app");
  const endpoint = await registerCleanup(startHttpServer((_, response, body) => response.writeHead(500).end(body)));
  await api.createSubscription("pushed", "orders", {
    pushConfig: { pushEndpoint: `${endpoint.url}/?token=secret-token`, noWrapper: {} },
  });
  await api.publish("orders", ["secret-payload"]);
  await server.waitForOutput(
    /WARN Push failed subscription="projects\/app\/subscriptions\/pushed" message_id="1" error="HTTP 500/,
  );

  await api.sendRequest("POST", "topics/orders:publish", { messages: "secret-payload" });
  await api.callMethod("POST", "schemas?schemaId=order", { type: "AVRO", definition: '"string"' });
  await api.sendRequest("GET", "schemas/order@a%0AWARN%1B?access_token=secret-token");
  await Promise.all(generateArray(100, () => api.sendRequest("GET", "topics/missing")));
  await server.stop();
  expect(server.output).toContain(
    'WARN Request failed method="POST" path="/v1/projects/app/topics/orders:publish" code="INVALID_ARGUMENT"\n',
  );
  expect(server.output).toContain(String.raw`code="NOT_FOUND" error="The schema has no revision \"a\nWARN\u{1b}\"."`);
  expect(countLines(server, "topics/missing")).toBeGreaterThan(0);
  expect(countLines(server, "topics/missing")).toBeLessThan(50);
  for (const secret of ["secret-", encodeBase64("secret-payload")]) expect(server.output).not.toContain(secret);
});

test("--log and PUBSCOPE_LOG set the level, and standard output has no log lines", async ({ registerCleanup }) => {
  for (const [flags, env, expectedCounts] of [
    [["--log", "debug"], {}, [1, 1]],
    [[], { PUBSCOPE_LOG: "off" }, [0, 0]],
    [[], {}, [0, 1]],
  ]) {
    const server = await registerCleanup(startPubscope(["--in-memory", ...flags], { env }));
    let standardOutput = "";
    server.child.stdout.on("data", (text) => (standardOutput += text));
    const api = new Api(server.url, "app");
    await api.createTopic("orders");
    await api.sendRequest("GET", "topics/missing");
    await server.stop();
    expect([countLines(server, "Request succeeded"), countLines(server, "Request failed")]).toEqual(expectedCounts);
    expect(standardOutput).not.toContain("Request");
  }
});

test("a failed proxied request is logged, and the health check fails until the topology is applied", async ({
  registerCleanup,
}) => {
  const topologyFile = join(createTempDirectory(), "topology.yaml");
  writeFileSync(topologyFile, "topics: [orders]\n");
  const upstreamPort = await findFreePort();
  const proxy = await registerCleanup(
    startPubscope([
      "--emulator",
      `127.0.0.1:${upstreamPort}`,
      "--no-shadows",
      "--project",
      "app",
      "--topology",
      topologyFile,
    ]),
  );
  const api = new Api(proxy.url, "app");
  const getHealthStatus = async () => (await fetch(`${proxy.url}/pubscope/health`)).status;
  await api.sendRequest("GET", "topics/orders");
  await proxy.waitForOutput(
    /WARN Request failed method="GET" path="\/v1\/projects\/app\/topics\/orders" code="UNAVAILABLE"/,
  );
  expect(await getHealthStatus()).toBe(503);
  await registerCleanup(startPubscope(["--in-memory", "--port", String(upstreamPort)]));
  await expect.poll(getHealthStatus).toBe(200);
  await api.callMethod("GET", "topics/orders");
});
