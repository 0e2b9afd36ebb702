// What bulk operations on a large stored backlog cost, and how long they make an unrelated publish wait.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Api, encodeBase64, generateArray } from "../support/api.js";
import { sendHttpRequest } from "../support/http.js";
import { startPubscope, createTempDirectory, sleep } from "../support/processes.js";
import { getCpuMicroseconds, getMedian, printResult, measureSeconds } from "./measure.js";

/** The small store's metrics are short and noisy, so it is measured several times. */
const SIZES = [
  { messageCount: 100_000, runCount: 5 },
  { messageCount: 1_000_000, runCount: 1 },
];
const BATCH_SIZE = 1000;
const PURGED_FRACTION = 0.4;
const PROBE_INTERVAL_MS = 20;

async function publishBacklog(server, messageCount) {
  const body = Buffer.from(
    JSON.stringify({ messages: generateArray(BATCH_SIZE, () => ({ data: encodeBase64("x".repeat(1000)) })) }),
  );
  for (let sentCount = 0; sentCount < messageCount; sentCount += BATCH_SIZE) {
    const response = await sendHttpRequest(server, "/v1/projects/bench/topics/orders:publish", {
      method: "POST",
      body,
    });
    if (response.status !== 200) throw new Error(response.text);
  }
}

/** Runs `operation` while publishing one small message at a time to another topic. */
async function measureWithProbe(server, operation) {
  const api = new Api(server.url, "bench");
  let isRunning = true;
  let maxWait = 0;
  const runProbeLoop = async () => {
    while (isRunning) {
      maxWait = Math.max(maxWait, await measureSeconds(() => api.publish("unrelated", ["probe"])));
      await sleep(PROBE_INTERVAL_MS);
    }
  };
  const cpuBefore = getCpuMicroseconds(server);
  const probing = runProbeLoop();
  const duration = await measureSeconds(operation);
  isRunning = false;
  await probing;
  return { maxWaitMs: 1e3 * maxWait, cpuMs: (getCpuMicroseconds(server) - cpuBefore) / 1e3, duration };
}

async function waitUntil(condition) {
  const deadline = Date.now() + 600_000;
  while (!condition()) {
    if (Date.now() > deadline) throw new Error(`Timed out waiting until ${condition}`);
    await sleep(2);
  }
}

/** Returns the measurements of each operation, and the restart times in seconds. */
async function measureStore(messageCount) {
  const dataDirectory = createTempDirectory();
  const startServer = () => startPubscope(["--data-dir", dataDirectory]);
  const isCompacting = () => existsSync(join(dataDirectory, "broker.new"));
  let server = await startServer();
  const callApi = (...request) => new Api(server.url, "bench").callMethod(...request);
  await new Api(server.url, "bench").createSubscription("workers", "orders");
  await new Api(server.url, "bench").createSubscription("unrelated", "unrelated");
  await publishBacklog(server, PURGED_FRACTION * messageCount);
  await sleep(5);
  const purgeTime = new Date().toJSON();
  await sleep(5);
  await publishBacklog(server, (1 - PURGED_FRACTION) * messageCount);

  const restartSeconds = {};
  for (const signal of ["SIGTERM", "SIGKILL"]) {
    await server.stop(signal);
    restartSeconds[signal] = await measureSeconds(async () => (server = await startServer()));
  }

  const operations = {};
  const measure = async (name, operation) => (operations[name] = await measureWithProbe(server, operation));
  await measure("Idle for 2 s", () => sleep(2000));
  await measure("Snapshot", () =>
    callApi("PUT", "snapshots/saved", { subscription: "projects/bench/subscriptions/workers" }),
  );
  await callApi("POST", "subscriptions/workers:seek", { time: new Date().toJSON() });
  await measure("Seek to the snapshot", () =>
    callApi("POST", "subscriptions/workers:seek", { snapshot: "projects/bench/snapshots/saved" }),
  );
  await callApi("DELETE", "snapshots/saved");
  await measure("Purge 40%", () => callApi("POST", "subscriptions/workers:seek", { time: purgeTime }));
  await waitUntil(isCompacting);
  await measure("Compaction", async () => {
    await waitUntil(() => !isCompacting());
    // The old file is freed in the background.
    await sleep(messageCount / 1000);
  });
  await publishBacklog(server, PURGED_FRACTION * messageCount);
  await measure("Delete the subscription", () => callApi("DELETE", "subscriptions/workers"));
  await server.stop();
  rmSync(dataDirectory, { recursive: true });
  return { operations, restartSeconds };
}

/** Reports the longest wait of all runs and the median of the other metrics. Returns the CPU of each operation. */
function reportRuns(label, runs) {
  const cpuByOperation = {};
  for (const name of Object.keys(runs[0].operations)) {
    const listValues = (field) => runs.map(({ operations }) => operations[name][field]);
    cpuByOperation[name] = getMedian(listValues("cpuMs"));
    const maxWaitMs = Math.max(...listValues("maxWaitMs"));
    printResult(
      `${name}, ${label}`,
      "longest wait",
      maxWaitMs,
      "ms | CPU",
      cpuByOperation[name],
      "ms | took",
      getMedian(listValues("duration")),
      "s",
    );
  }
  const getRestartSeconds = (signal) => getMedian(runs.map(({ restartSeconds }) => restartSeconds[signal]));
  printResult(
    `Restart, ${label}`,
    getRestartSeconds("SIGTERM"),
    "s | after kill -9",
    getRestartSeconds("SIGKILL"),
    "s",
  );
  return cpuByOperation;
}

export async function benchmarkLargeStore() {
  const cpuBySize = [];
  for (const { messageCount, runCount } of SIZES) {
    const runs = [];
    while (runs.length < runCount) runs.push(await measureStore(messageCount));
    cpuBySize.push(reportRuns(messageCount.toLocaleString("en"), runs));
  }
  const [smallCpu, largeCpu] = cpuBySize;
  for (const name of Object.keys(smallCpu))
    printResult(`${name}: CPU for 10 times the data`, largeCpu[name] / smallCpu[name], "times");
}
