// The npm package compared with Google's Node client, both against the embedded broker.
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { brotliCompressSync } from "node:zlib";
import { Api, generateArray } from "../support/api.js";
import { installPackage } from "../support/package.js";
import { startPubscope, repositoryRoot, runCommand } from "../support/processes.js";
import { getMedian, getPercentile, printResult } from "./measure.js";

async function measureClient(module, task, runs = 1) {
  const server = await startPubscope(["--in-memory"]);
  const api = new Api(server.url, "bench");
  const results = [];
  await api.createSubscription("workers", "orders");
  // The surplus covers the messages that arrive between the warm-up and the measurement.
  if (task === "consume")
    await api.publish(
      "orders",
      generateArray(115_000, () => "x".repeat(1000)),
    );
  while (runs-- > 0)
    results.push(
      ...JSON.parse(
        await runCommand("node", [join(repositoryRoot, "tests/bench/client-run.js"), module, task, server.host]),
      ),
    );
  await server.stop();
  return results;
}

export async function benchmarkClient() {
  const directory = join((await installPackage()).directory, "node_modules/pubscope");
  const codeFiles = readdirSync(directory).filter((name) => /\.(js|wasm)$/.test(name));
  printResult(
    "All JavaScript and wasm, brotli",
    codeFiles.reduce((sum, name) => sum + brotliCompressSync(readFileSync(join(directory, name))).length, 0) / 1e3,
    "KB",
  );
  const measureBothClients = async (task, runs) => [
    await measureClient(join(directory, "index.js"), task, runs),
    await measureClient("@google-cloud/pubsub", task, runs),
  ];
  const printComparison = (label, unit, [pubscopeResult, googleResult]) =>
    printResult(
      label,
      pubscopeResult,
      unit,
      "| Google's",
      googleResult,
      "| times better",
      googleResult / pubscopeResult,
    );
  const baseline = getMedian(await measureClient("fetch", "cold", 7));
  const [pubscopeResult, googleResult] = (await measureBothClients("cold", 7)).map(getMedian);
  printResult(
    "Cold start to a first publish",
    pubscopeResult,
    "ms | Google's",
    googleResult,
    "| a bare fetch",
    baseline,
  );
  printComparison(
    "CPU to publish 1 KB, each with its defaults",
    "µs",
    (await measureBothClients("publish", 5)).map(getMedian),
  );
  printComparison(
    "The same, both with batches of 1,000",
    "µs",
    (await measureBothClients("publish-1000", 5)).map(getMedian),
  );
  printResult(
    "The same, by bare fetch of ready-made bodies",
    getMedian(await measureClient("fetch", "publish", 3)),
    "µs",
  );
  printComparison("CPU to consume 1 KB", "µs", (await measureBothClients("consume")).map(getMedian));
  const latencies = await measureBothClients("latency");
  for (const fraction of [0.5, 0.99])
    printComparison(
      `Publish to handler, p${fraction * 100}`,
      "ms",
      latencies.map((values) => getPercentile(values, fraction)),
    );
}
