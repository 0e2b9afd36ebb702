// Cold loads of the topic list, compared with a plain-JS page that prints 50 names. One server serves both.
import { Api, generateArray } from "../support/api.js";
import { sendHttpRequest } from "../support/http.js";
import { startPubscope, startHttpServer } from "../support/processes.js";
import { getMedian, printResult, withBrowser } from "./measure.js";

const LOAD_COUNT = 15;
const createBaselineHtml = (project) => `<!doctype html><main></main><script>
  fetch("/v1/projects/${project}/topics").then((reply) => reply.json()).then(({ topics }) => {
    for (const { name } of topics.slice(0, 50)) document.querySelector("main").append(Object.assign(document.createElement("a"), { textContent: name }));
  });</script>`;

function recordPaintTime() {
  new MutationObserver((_, observer) => {
    if (!document.querySelector("main a")) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => (window.painted = performance.now())));
  }).observe(document, { childList: true, subtree: true });
}

export async function benchmarkFirstLoad() {
  const server = await startPubscope(["--in-memory"]);
  const responseCache = new Map();
  let bytes = 0;
  const proxy = await startHttpServer(async ({ url, method }, response, body) => {
    if (url.startsWith("/baseline/"))
      return response.writeHead(200, { "content-type": "text/html" }).end(createBaselineHtml(url.slice(7)));
    const upstreamResponse =
      responseCache.get(url) ??
      (await sendHttpRequest(server, url, { method, body, headers: { "accept-encoding": "br" } }));
    if (upstreamResponse.headers.etag) bytes += responseCache.set(url, upstreamResponse).get(url).bytes.length;
    response.writeHead(upstreamResponse.status, upstreamResponse.headers).end(upstreamResponse.bytes);
  });
  await withBrowser(async (browser) => {
    const measurePageLoad = async (path, settleMs = 0) => {
      const page = await browser.newPage();
      await page.addInitScript(recordPaintTime);
      await page.goto("about:blank");
      // Opening a tab keeps both cores busy for a moment.
      await page.waitForTimeout(500);
      bytes = 0;
      await page.goto(proxy.url + path, { waitUntil: "commit" });
      const paintTime = await (
        await page.waitForFunction(() => window.painted, undefined, { polling: 200 })
      ).jsonValue();
      await page.waitForTimeout(settleMs);
      await page.close();
      return paintTime;
    };
    for (const count of [50, 2000]) {
      const api = new Api(server.url, `p${count}`);
      for (let offset = 0; offset < count; offset += 50)
        await Promise.all(generateArray(50, (index) => api.createTopic(`topic-${offset + index}`)));
      const dashboardTimes = [];
      const baselineTimes = [];
      for (let round = 0; round < LOAD_COUNT; round++) {
        dashboardTimes.push(await measurePageLoad(`/#/projects/p${count}/topics`));
        baselineTimes.push(await measurePageLoad(`/baseline/p${count}`));
      }
      printResult(
        `Painted list of ${count} topics`,
        getMedian(dashboardTimes),
        "ms; baseline",
        getMedian(baselineTimes),
        "ms; ratio",
        getMedian(dashboardTimes) / getMedian(baselineTimes),
      );
    }
    await new Api(server.url, "p50").createSubscription("workers", "topic-1");
    for (const [screen, path] of [
      ["topic list", "/topics"],
      ["overview, with its map", ""],
      ["subscription page", "/subscriptions/workers"],
    ]) {
      await measurePageLoad(`/#/projects/p50${path}`, 1000);
      printResult(`Brotli bytes for the ${screen}`, bytes / 1e3, "KB");
    }
  });
  await Promise.all([proxy.stop(), server.stop()]);
}
