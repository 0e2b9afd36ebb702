// Each screen and action, on each back end, in a small project and a large one.
import { Api, generateArray } from "../support/api.js";
import { startGoogleMock } from "../support/google.js";
import { startEmulator, hasEmulator, startPubscope, sleep } from "../support/processes.js";
import { DashboardPage } from "../support/dashboard-page.js";
import { openInstrumentedPage, printResult, measureSeconds, withBrowser } from "./measure.js";

const backends = {
  async embedded() {
    const server = await startPubscope(["--in-memory"]);
    return { server, api: new Api(server.url, "prod"), backlog: 1_000_000 };
  },
  async emulator() {
    const upstream = await startEmulator();
    const server = await startPubscope(["--emulator", upstream.host]);
    // Only the subscription with the backlog is created through pubscope, so that it has shadows from the start.
    return {
      server,
      upstream,
      api: new Api(server.url, "prod"),
      bulkApi: new Api(upstream.url, "prod"),
      backlog: 30_000,
    };
  },
  async google() {
    const upstream = await startGoogleMock();
    return { server: await upstream.startPubscope(), upstream, api: upstream.api, backlog: 30_000, isGoogle: true };
  },
};

/** Each step is a name, an action, and the text that marks its completion. */
const createSteps = (ui, link, isGoogle, { page } = ui) => [
  ["Overview, from a cold page", () => page.goto(link, { waitUntil: "commit" }), /sub-\d/],
  ["Search the overview", () => page.getByRole("searchbox").fill("main-w"), /main-workers/],
  ["Topic list", () => ui.open("topics"), /Settings[^]*topic-0/],
  ["Subscription list", () => ui.open("subscriptions"), /Health[^]*sub-0/],
  [
    "Jump to",
    () => page.keyboard.press("Control+k").then(() => page.getByRole("combobox").last().fill("main")),
    /main-workers\s*subscription/i,
  ],
  ["Topic page", () => page.keyboard.press("Escape").then(() => ui.open("topics/main")), /Delivers to[^]*main-workers/],
  ["Publish", () => ui.body.fill("x").then(() => ui.click("Publish")), /Published message/],
  ["Subscription page", () => ui.open("subscriptions/main-workers"), /Backlog\s*(at least )?\d/],
  [
    "Browse, to the first rows",
    () => ui.click("Browse").then(() => isGoogle && ui.confirm("Browse")),
    /[1-9][\d,]* rows/,
  ],
  ["Settings", () => ui.click("Settings"), /Ack deadline[^]*Clone/],
];

async function measureSteps(browser, startBackend, isLarge) {
  const { server, upstream, api, bulkApi = api, backlog, isGoogle } = await startBackend();
  await api.createSubscription("main-workers", "main");
  const batch = generateArray(1000, () => "x".repeat(1000));
  for (let sentCount = 0; sentCount < (isLarge ? backlog : 1000); sentCount += 1000) await api.publish("main", batch);
  for (let offset = 0; offset < (isLarge ? 10_000 : 50); offset += 50)
    await Promise.all(
      generateArray(50, (index) => bulkApi.createSubscription(`sub-${offset + index}`, `topic-${offset + index}`)),
    );
  const page = await openInstrumentedPage(browser);
  const results = new Map();
  for (const [name, runAction, completionPattern] of createSteps(
    new DashboardPage(page, server.url, "prod"),
    isGoogle ? server.link : `${server.url}/#/projects/prod`,
    isGoogle,
  )) {
    const waitForCompletion = () =>
      page.waitForFunction(
        (completionPattern) =>
          completionPattern.test(
            [...document.querySelectorAll("main, dialog")].map((element) => element.innerText).join(),
          ),
        completionPattern,
        { timeout: 60_000 },
      );
    const durationSeconds = await measureSeconds(() => runAction().then(waitForCompletion));
    await sleep(1500);
    results.set(name, [durationSeconds * 1e3, `ms (longest task: ${await page.takeLongestTask()})`]);
  }
  await page.close();
  await server.stop("SIGKILL");
  await upstream?.stop();
  return results;
}

export const benchmarkActions = () =>
  withBrowser(async (browser) => {
    for (const [backend, startBackend] of Object.entries(backends).filter(
      ([name]) => name !== "emulator" || hasEmulator,
    )) {
      const small = await measureSteps(browser, startBackend, false);
      const large = await measureSteps(browser, startBackend, true);
      for (const [name, result] of small)
        printResult(`${backend}: ${name}`, "50:", ...result, "| 10,000:", ...large.get(name));
    }
  });
