// The Rust client compared with Google's crate, both against the embedded broker.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { Api } from "../support/api.js";
import { startPubscope, repositoryRoot, runCommand } from "../support/processes.js";
import { getMedian, printResult } from "./measure.js";

export async function benchmarkRust() {
  const flags = [
    "--release",
    "--locked",
    "--quiet",
    "--manifest-path",
    "tests/bench/rust/Cargo.toml",
    "--target-dir",
    "target",
  ];
  execFileSync("cargo", ["build", ...flags], { cwd: repositoryRoot, stdio: "inherit" });
  const runs = { pubscope: [], google: [] };
  for (let round = 0; round < 5; round++) {
    for (const [library, results] of Object.entries(runs)) {
      const server = await startPubscope(["--in-memory"]);
      await new Api(server.url, "bench").createSubscription("workers", "orders");
      results.push(
        JSON.parse(
          await runCommand(join(repositoryRoot, "target/release/rust-bench"), [library, `http://${server.host}`]),
        ),
      );
      await server.stop();
    }
  }
  const measures = [
    "CPU to publish 1 KB, µs",
    "CPU to consume 1 KB, µs",
    "Publish to handler, p50, ms",
    "Publish to handler, p99, ms",
  ];
  for (const [index, label] of measures.entries()) {
    const [pubscopeResult, googleResult] = Object.values(runs).map((results) =>
      getMedian(results.map((result) => result[index])),
    );
    printResult(label, pubscopeResult, "| Google's", googleResult, "| times better", googleResult / pubscopeResult);
  }
}
