// The dashboard under load.
import { Api, generateArray } from "../support/api.js";
import { startGoogleMock } from "../support/google.js";
import { startPubscope, sleep } from "../support/processes.js";
import { DashboardPage } from "../support/dashboard-page.js";
import { getMedian, openInstrumentedPage, printResult, withBrowser } from "./measure.js";

const WORDS = "the quick Order was Shipped to a Customer in Berlin after 3 days and 12 hours with no Damage ".repeat(
  12,
);
const createOrder = (index) => ({
  data: JSON.stringify({
    id: index,
    note: WORDS.slice(index % 50, (index % 50) + 945),
    tag: `Ref-${index}-end`,
    total: index % 1000,
  }),
  attributes: { region: index % 2 ? "eu" : "us" },
});

async function runOnBroker(operation) {
  const server = await startPubscope(["--in-memory"]);
  await withBrowser(async (browser) => {
    const page = await openInstrumentedPage(browser);
    await operation(new Api(server.url, "bench"), new DashboardPage(page, server.url, "bench"), page);
  });
  await server.stop();
}

/** Milliseconds from a click or a keystroke until the painted row count matches `rowCount`. */
function measureUntilRowCount(page, selector, inputText, rowCount) {
  return page.evaluate(
    async ([selector, inputText, rowCount]) => {
      const element = document.querySelector(selector);
      const startTime = performance.now();
      if (inputText === undefined) element.click();
      else Object.assign(element, { value: inputText }).dispatchEvent(new Event("input", { bubbles: true }));
      do await new Promise(requestAnimationFrame);
      while (!new RegExp(rowCount).test(document.querySelector(".row-count").textContent));
      return performance.now() - startTime;
    },
    [selector, inputText, rowCount],
  );
}

export const benchmarkWorkbench = () =>
  runOnBroker(async (api, ui, page) => {
    await api.createSubscription("workers", "orders");
    await api.publish("orders", generateArray(100_000, createOrder));
    await ui.open("subscriptions/workers");
    await ui.getButton("Browse").waitFor();
    await sleep(1000);
    await page.takeLongestTask();
    printResult(
      "100,000 messages of 1 KB: first rows",
      await measureUntilRowCount(page, ".messages .primary", undefined, "^[1-9]"),
      "ms",
    );
    printResult("All rows, after that", await measureUntilRowCount(page, "h1", undefined, "^100,000"), "ms");
    for (const [search, expectedCount] of [
      ["ref-87654-END", "1"],
      ["87654", "2"],
      ['attributes.region = "eu"', "50,000"],
      ["$.id = 87654", "1"],
      ["$.total > 997", "200"],
    ]) {
      printResult(
        `Search ${search}`,
        await measureUntilRowCount(page, ".messages [type=search]", search, `^${expectedCount} of`),
        "ms",
      );
      await measureUntilRowCount(page, ".messages [type=search]", "", "^100,000 rows");
    }
    const frames = await ui.grid.evaluate(async (grid) => {
      const startTime = performance.now();
      let count = 0;
      for (; performance.now() - startTime < 3000; count++) {
        grid.scrollTop += 100;
        await new Promise(requestAnimationFrame);
      }
      return count / 3;
    });
    printResult("Scrolling", frames, "frames a second");
    await page.locator("[role=columnheader].body").click();
    await sleep(2000);
    printResult("Longest task, with a sort", await page.takeLongestTask());
    printResult("Memory, JS and wasm, for 100 MB of payload", await page.getMemoryMb(), "MB");

    await api.createSubscription("large", "large");
    await api.publish("large", [
      JSON.stringify(generateArray(9_500, (index) => createOrder(index).data))
        .slice(0, 9_999_000)
        .replace(/,"\{[^}]*$/, "]"),
    ]);
    await ui.open("subscriptions/large");
    await ui.browse();
    await ui.rows.click();
    await sleep(1000);
    printResult("Longest task, to browse and open a 10 MB message", await page.takeLongestTask());
  });

export const benchmarkTail = () =>
  runOnBroker(async (api, ui, page) => {
    await api.createTopic("orders");
    await ui.open("topics/orders");
    await ui.click("Tail");
    await sleep(1000);
    await page.takeLongestTask();
    const startTime = Date.now();
    const batch = generateArray(500, createOrder);
    const memorySamples = [];
    for (let tick = 1; tick <= 600; tick++) {
      await api.publish("orders", batch);
      if (tick % 150 === 0) memorySamples.push(page.getMemoryMb());
      await sleep(startTime + tick * 100 - Date.now());
    }
    await sleep(1000);
    printResult("Tail of 5,000 a second for a minute", await page.locator(".note").textContent());
    printResult("Memory each 15 s", ...(await Promise.all(memorySamples)), "MB");
    printResult("Longest task", await page.takeLongestTask());
  });

const measureBusyOverview = (minutes) =>
  runOnBroker(async (api, ui, page) => {
    await api.createTopic("orders");
    for (let offset = 0; offset < 2000; offset += 100)
      await Promise.all(generateArray(100, (index) => api.createSubscription(`sub-${offset + index}`, "orders")));
    const traffic = setInterval(() => api.publish("orders", ["x"]), 1000);
    await ui.open();
    await sleep(15_000);
    const memorySamples = [await page.getMemoryMb()];
    const longestTasks = [];
    const INTERVAL_COUNT = 6;
    let busySeconds = 0;
    for (let interval = 0; interval < INTERVAL_COUNT; interval++) {
      // Reading the memory forces a collection, which is not the page's own work.
      await page.takeLongestTask();
      busySeconds -= await page.getBusySeconds();
      await sleep((minutes * 60_000) / INTERVAL_COUNT);
      busySeconds += await page.getBusySeconds();
      longestTasks.push(await page.takeLongestTask());
      memorySamples.push(await page.getMemoryMb());
    }
    printResult("Overview of 2,000 changing subscriptions: main thread", busySeconds / (minutes * 0.6), "% of a core");
    printResult("Longest task in each sixth of the run", longestTasks.join(", "));
    printResult(`Memory through ${minutes} min`, ...memorySamples, "MB");
    clearInterval(traffic);
  });
export const benchmarkOverview = () => measureBusyOverview(0.5);
export const benchmarkOverviewSoak = () => measureBusyOverview(30);

/** Counts the upstream calls during ten minutes on a page, in a project of 100 subscriptions. */
export function benchmarkGoogleCalls() {
  const measurePage = async (browser, path) => {
    const cloud = await startGoogleMock();
    await Promise.all(
      generateArray(100, (index) => cloud.api.createSubscription(`sub-${index}`, `topic-${index % 20}`)),
    );
    const server = await cloud.startPubscope();
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
    await page.goto(server.link);
    await page.getByText("100 subscriptions").waitFor();
    await sleep(3000);
    await new DashboardPage(page, server.url, "prod").open(path);
    cloud.calls.length = 0;
    await sleep(600_000);
    const reads = cloud.calls.filter(({ series }) => series > 0);
    const series = reads.reduce((sum, call) => sum + call.series, 0);
    printResult(
      `Ten minutes on ${path || "the overview"}`,
      cloud.calls.length - reads.length,
      "other calls;",
      reads.length,
      "Monitoring reads;",
      series,
      "series",
    );
    await Promise.all([server.stop(), cloud.stop()]);
  };
  return withBrowser((browser) => Promise.all(["subscriptions/sub-1", ""].map((path) => measurePage(browser, path))));
}

export const benchmarkHistoryPage = () =>
  runOnBroker(async (api, ui, page) => {
    await api.createSubscription("workers", "orders");
    await ui.open("history");
    await ui.main.getByText("No messages yet").waitFor();
    const latencies = [];
    for (let index = 0; index < 30; index++) {
      const marker = `marker-${index}-end`;
      const displayTime = page.evaluate(async (text) => {
        while (!document.querySelector("[role=grid]").textContent.includes(text))
          await new Promise(requestAnimationFrame);
        return Date.now();
      }, marker);
      await sleep(100 + Math.random() * 200);
      const publishTime = Date.now();
      await api.publish("orders", [marker]);
      latencies.push((await displayTime) - publishTime);
    }
    printResult("Publish to row: median, maximum", getMedian(latencies), "ms,", Math.max(...latencies), "ms");

    await page.takeLongestTask();
    const startTime = Date.now();
    for (let batchIndex = 0; batchIndex < 200; batchIndex++) {
      await api.publish("orders", generateArray(500, createOrder));
      await sleep(startTime + 100 * (batchIndex + 1) - Date.now());
    }
    printResult("Messages a second, for 20 s", 100_000 / ((Date.now() - startTime) / 1e3));
    printResult("Longest task", await page.takeLongestTask());
  });
