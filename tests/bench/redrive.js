// Redrive and import of 50,000 messages in the page, with no ordering keys and with 100 interleaved ones.
import { Api, generateArray } from "../support/api.js";
import { startEmulator, hasEmulator, startPubscope } from "../support/processes.js";
import { DashboardPage } from "../support/dashboard-page.js";
import { getMedian, printResult, measureSeconds, withBrowser } from "./measure.js";

const MESSAGE_COUNT = 50_000;
const RUN_COUNT = 3;

const createMessages = (keyCount) =>
  generateArray(MESSAGE_COUNT, (index) => ({
    data: `order ${index}`.padEnd(200),
    ...(keyCount > 0 && { orderingKey: `key-${index % keyCount}` }),
  }));

/** Each prepares its dialog, and returns the button to time and the report to wait for. */
const operations = {
  async Redrive(ui, api, messages) {
    await api.createSubscription("inbox", "dead");
    await api.publish("dead", messages);
    await ui.open("subscriptions/inbox");
    await ui.click("Redrive");
    await ui.dialog.getByLabel("Topic").fill("orders");
    await ui.dialog.getByText("gets a copy").waitFor();
    return ["Redrive", "Republished 50,000 messages."];
  },
  async Import(ui, _api, messages) {
    await ui.open("topics/orders");
    await ui.click("Import");
    await ui.chooseFile(
      "orders.csv",
      ["data,orderingKey", ...messages.map(({ data, orderingKey = "" }) => `${data},${orderingKey}`)].join("\n"),
    );
    await ui.dialog.getByText("50,000 messages").waitFor();
    return ["Publish", "Published 50,000 messages"];
  },
};

async function measureRun(browser, backend, prepare, keyCount) {
  const google = backend === "emulator" ? await startEmulator() : undefined;
  const server = await startPubscope(google ? ["--emulator", google.host] : ["--in-memory"]);
  const api = new Api(server.url, "bench");
  const ui = new DashboardPage(await browser.newPage(), server.url, "bench");
  await api.createSubscription("workers", "orders");
  const [button, expectedReport] = await prepare(ui, api, createMessages(keyCount));
  const duration = await measureSeconds(async () => {
    await ui.confirm(button);
    await ui.page.waitForFunction((text) => document.body.textContent.includes(text), expectedReport, {
      timeout: 300_000,
    });
  });
  await ui.page.close();
  await server.stop("SIGKILL");
  await google?.stop();
  return duration;
}

export const benchmarkRedrive = () =>
  withBrowser(async (browser) => {
    for (const backend of hasEmulator ? ["embedded", "emulator"] : ["embedded"]) {
      for (const [name, prepare] of Object.entries(operations)) {
        const unkeyed = [];
        const keyed = [];
        for (let run = 0; run < RUN_COUNT; run++) {
          unkeyed.push(await measureRun(browser, backend, prepare, 0));
          keyed.push(await measureRun(browser, backend, prepare, 100));
        }
        printResult(
          `${backend}: ${name} 50,000`,
          "no keys:",
          getMedian(unkeyed),
          "s | 100 keys:",
          getMedian(keyed),
          "s | ratio:",
          getMedian(keyed) / getMedian(unkeyed),
        );
      }
    }
  });
