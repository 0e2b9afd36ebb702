// `cargo xtask bench [NAME...]`. Those that take ten minutes or more run only when named.
import { benchmarkActions } from "./actions.js";
import { benchmarkBroker } from "./broker.js";
import { benchmarkClient } from "./client.js";
import { benchmarkRedrive } from "./redrive.js";
import { benchmarkRust } from "./rust.js";
import { benchmarkFirstLoad } from "./first-load.js";
import { benchmarkHistory } from "./history.js";
import { benchmarkLargeStore } from "./large-store.js";
import {
  benchmarkGoogleCalls,
  benchmarkHistoryPage,
  benchmarkOverview,
  benchmarkOverviewSoak,
  benchmarkTail,
  benchmarkWorkbench,
} from "./screens.js";

const defaultBenchmarks = {
  "first-load": benchmarkFirstLoad,
  actions: benchmarkActions,
  redrive: benchmarkRedrive,
  workbench: benchmarkWorkbench,
  tail: benchmarkTail,
  overview: benchmarkOverview,
  broker: benchmarkBroker,
  history: benchmarkHistory,
  "history-page": benchmarkHistoryPage,
  "large-store": benchmarkLargeStore,
  client: benchmarkClient,
  rust: benchmarkRust,
};
const benchmarks = {
  ...defaultBenchmarks,
  "google-calls": benchmarkGoogleCalls,
  "overview-soak": benchmarkOverviewSoak,
};
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(defaultBenchmarks);
for (const name of names) {
  if (!benchmarks[name])
    throw new Error(`There is no benchmark "${name}". Choose from: ${Object.keys(benchmarks).join(", ")}`);
  console.log(`\n${name}`);
  await benchmarks[name]();
}
process.exit();
