// The broker as a process: its start, its file descriptors and its files.
import { existsSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { Api, generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";
import {
  binaryPath,
  findFreePort,
  launchProcess,
  startPubscope,
  createTempDirectory,
  startHttpServer,
  waitUntilListening,
} from "../support/processes.js";

/** Starts an in-memory broker after the shell command `ulimitCommand`. */
async function startWithLimit(registerCleanup, ulimitCommand) {
  const server = await registerCleanup(
    launchProcess("sh", ["-c", `${ulimitCommand}; exec "$0" --port 0 --no-open --in-memory`, binaryPath]),
  );
  const [url, port] = await server.waitForOutput(/http:\/\/localhost:(\d+)/);
  return Object.assign(server, { url, port });
}

function openConnections(server, count) {
  const sockets = generateArray(count, () => connect(server.port, "127.0.0.1").on("error", () => {}));
  return { stop: () => sockets.forEach((socket) => socket.destroy()) };
}

test("no request is served before the topology is applied", async ({ registerCleanup }) => {
  const topologyFile = join(createTempDirectory(), "topology.json");
  writeFileSync(
    topologyFile,
    JSON.stringify({
      subscriptions: generateArray(300, (index) => ({ name: `sub-${index}`, topic: `topic-${index}` })),
    }),
  );
  const port = await findFreePort();
  await registerCleanup(
    launchProcess(binaryPath, [
      "--no-open",
      "--port",
      String(port),
      "--data-dir",
      createTempDirectory(),
      "--project",
      "app",
      "--topology",
      topologyFile,
    ]),
  );
  await waitUntilListening(`http://127.0.0.1:${port}/pubscope/health`);
  expect(await new Api(`http://127.0.0.1:${port}`, "app").listResources("subscriptions")).toHaveLength(300);
});

test("push endpoints that hang block neither clients nor other pushes", async ({ registerCleanup }) => {
  const server = await startWithLimit(registerCleanup, "ulimit -n 256");
  const api = new Api(server.url, "app");
  const hangingPaths = new Set();
  let deliveredCount = 0;
  const hangingEndpoint = await registerCleanup(startHttpServer((request) => hangingPaths.add(request.url)));
  const healthyEndpoint = await registerCleanup(startHttpServer((_, response) => response.end(() => deliveredCount++)));
  for (let index = 0; index < 70; index++) {
    await api.createSubscription(`hanging-${index}`, "orders", {
      ackDeadlineSeconds: 600,
      pushConfig: { pushEndpoint: `${hangingEndpoint.url}/${index}` },
    });
  }
  await api.publish("orders", generateArray(20, String));
  await expect.poll(() => hangingPaths.size).toBe(70);

  const newConnectionApi = new Api(`http://127.0.0.1:${server.port}`, "app");
  await newConnectionApi.createSubscription("healthy", "events", { pushConfig: { pushEndpoint: healthyEndpoint.url } });
  await newConnectionApi.publish("events", generateArray(50, String));
  await expect.poll(() => deliveredCount).toBe(50);
});

test("the soft limit on file descriptors is raised, and reaching the hard limit is logged", async ({
  registerCleanup,
}) => {
  const softLimited = await startWithLimit(registerCleanup, "ulimit -S -n 64");
  await registerCleanup(openConnections(softLimited, 100));
  await new Api(`http://127.0.0.1:${softLimited.port}`, "app").createTopic("orders");

  const hardLimited = await startWithLimit(registerCleanup, "ulimit -n 64");
  const connections = await registerCleanup(openConnections(hardLimited, 100));
  await expect.poll(() => hardLimited.output).toMatch(/ERROR Failed to accept a connection error="Too many open files/);
  connections.stop();
  await new Api(hardLimited.url, "app").createTopic("orders");
});

test("in memory, exports go to a private temporary directory that is removed on exit", async ({ registerCleanup }) => {
  const homeDirectory = createTempDirectory();
  const server = await registerCleanup(
    startPubscope(["--in-memory"], { env: { HOME: homeDirectory, TMPDIR: createTempDirectory() } }),
  );
  const api = new Api(server.url, "app");
  await api.createSubscription("table", "events", { bigqueryConfig: { table: "p.d.events" } });
  await api.publish("events", ["one"]);
  await expect.poll(() => server.output).toContain("--export-dir");
  const [, exportDirectory] = /path="(.*)"/.exec(server.output);
  const exportFile = join(exportDirectory, "bigquery/p.d.events.jsonl");
  await expect.poll(() => existsSync(exportFile) && readFileSync(exportFile, "utf8")).toBe('{"data":"one"}\n');
  expect(statSync(exportDirectory).mode & 0o777).toBe(0o700);
  await server.stop();
  expect(existsSync(exportDirectory)).toBe(false);
  expect(readdirSync(homeDirectory)).toEqual([]);
});
