import { readFileSync, readdirSync } from "node:fs";
import { chromium } from "@playwright/test";
import { launchOptions } from "../support/browser.js";

export const getPercentile = (values, fraction) =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * fraction))];
export const getMedian = (values) => getPercentile(values, 0.5);
const formatValue = (value) => (typeof value === "number" ? Number(value.toPrecision(3)).toLocaleString("en") : value);

export function printResult(label, ...parts) {
  console.log(`${label.padEnd(58)} ${parts.map(formatValue).join(" ")}`);
}

/** A process's CPU time over all its threads, in microseconds. Linux only, as is `getPeakMemoryMb`. */
export function getCpuMicroseconds({ child: { pid } }) {
  const readTaskNanoseconds = (task) => {
    try {
      return Number(readFileSync(`/proc/${pid}/task/${task}/schedstat`, "utf8").split(" ")[0]);
    } catch {
      return 0;
    }
  };
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 13).map(Number);
  // schedstat has the higher resolution, and stat also counts threads that have ended.
  return Math.max(
    readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + readTaskNanoseconds(task), 0) / 1e3,
    (user + system) * 1e4,
  );
}

/** Peak resident memory, in MB. */
export const getPeakMemoryMb = ({ child: { pid } }) =>
  Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1e3;

/** Current resident memory, in MB. */
export const getResidentMemoryMb = ({ child: { pid } }) =>
  Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1e3;

export async function measureSeconds(operation) {
  const startTime = performance.now();
  await operation();
  return (performance.now() - startTime) / 1e3;
}

export async function withBrowser(operation) {
  const browser = await chromium.launch(launchOptions);
  await operation(browser).finally(() => browser.close());
}

/** Opens a page that records its long tasks, and whose memory and main-thread time can be read. */
export async function openInstrumentedPage(browser) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  await page.addInitScript(() => {
    window.longTasks = [];
    const instantiate = WebAssembly.instantiateStreaming;
    WebAssembly.instantiateStreaming = (...args) =>
      instantiate(...args).then((result) => ((window.wasmMemory ??= result.instance.exports.memory), result));
    new PerformanceObserver((list) => window.longTasks.push(...list.getEntries().map((task) => task.duration))).observe(
      { type: "longtask" },
    );
  });
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable");
  const getMetric = async (expected) =>
    (await devtools.send("Performance.getMetrics")).metrics.find(({ name }) => name === expected).value;
  return Object.assign(page, {
    getBusySeconds: () => getMetric("TaskDuration"),
    /** The longest task over 50 ms since the last call. */
    takeLongestTask: () =>
      page.evaluate(() =>
        window.longTasks.length > 0 ? `${Math.max(...window.longTasks.splice(0))} ms` : "none over 50 ms",
      ),
    async getMemoryMb() {
      await devtools.send("HeapProfiler.collectGarbage");
      const wasm = await page.evaluate(() => window.wasmMemory.buffer.byteLength);
      return (wasm + (await getMetric("JSHeapUsedSize"))) / 1e6;
    },
  });
}
