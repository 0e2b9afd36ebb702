// The cost of recording, and searches over a full history.
import { Api, encodeBase64, generateArray } from "../support/api.js";
import { sendHttpRequest } from "../support/http.js";
import { startPubscope } from "../support/processes.js";
import { measureGrpcCpu, runRestCycle } from "./broker.js";
import { getMedian, getResidentMemoryMb, measureSeconds, printResult } from "./measure.js";

const LIMIT_MB = 256;
const BATCH_SIZE = 1000;
/** The payloads of this many of `runRestCycle`'s messages total the limit. */
const LIMIT_MESSAGE_COUNT = LIMIT_MB * 1000;
const ORDER_COUNT = 500_000;
const RUN_COUNT = 5;

async function postJson(server, path, body) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await sendHttpRequest(server, path, request);
  if (response.status !== 200) throw new Error(`POST ${path}: ${response.text}`);
  return JSON.parse(response.text);
}

const queryHistory = (server, search) =>
  postJson(server, "/pubscope/inspection", { queryHistory: { project: "bench", search, limit: 100 } });
const publishMessages = (server, topic, messages) =>
  postJson(server, `/v1/projects/bench/topics/${topic}:publish`, { messages });
const measureMs = async (operation) => 1e3 * (await measureSeconds(operation));

async function measureOnServer(limitMb, measure) {
  const server = await startPubscope(["--in-memory", "--history-limit", String(limitMb)]);
  await new Api(server.url, "bench").createSubscription("workers", "orders");
  return measure(server).finally(() => server.stop());
}

/** Keeps the backlog short, so that the history is what takes memory. */
async function runTraffic(server, messageCount) {
  for (let sentCount = 0; sentCount < messageCount; sentCount += BATCH_SIZE) await runRestCycle(server, BATCH_SIZE);
}

async function compareCpu(label, initialMessageCount) {
  const measureCpu = async (server) => {
    await runTraffic(server, initialMessageCount);
    return measureGrpcCpu(server);
  };
  const pairs = [];
  while (pairs.length < RUN_COUNT)
    pairs.push([await measureOnServer(LIMIT_MB, measureCpu), await measureOnServer(0, measureCpu)]);
  const [cpuOn, cpuOff] = [0, 1].map((side) => getMedian(pairs.map((pair) => pair[side])));
  printResult(label, cpuOn, "µs | recording off", cpuOff, "| percent more", 100 * (cpuOn / cpuOff - 1));
}

async function measureMemory(server) {
  await runTraffic(server, LIMIT_MESSAGE_COUNT);
  printResult(`Resident memory after ${LIMIT_MB} MB of messages`, getResidentMemoryMb(server), "MB");
  await runTraffic(server, 19 * LIMIT_MESSAGE_COUNT);
  printResult("The same, after 20 times as much", getResidentMemoryMb(server), "MB");
}

function createOrder(id) {
  const items = generateArray(4, (index) => ({ sku: `SKU-${(id + index) % 997}`, quantity: index + 1, price: 19.5 }));
  const data = JSON.stringify({ type: "OrderPlaced", items, order: { id, customer: `customer-${id}` } });
  return { data: encodeBase64(data), attributes: { country: "DE" } };
}

/** Publishes one message at a time until `operation` settles. Returns the longest publish, in milliseconds. */
async function measureLongestPublish(server, operation) {
  let isSettled = false;
  let longestMs = 0;
  const result = operation.finally(() => (isSettled = true));
  const publishUntilSettled = async () => {
    while (!isSettled)
      longestMs = Math.max(longestMs, await measureMs(() => publishMessages(server, "probes", [createOrder(0)])));
  };
  await Promise.all([result, publishUntilSettled()]);
  return longestMs;
}

/** Each run searches for another order, so that no result is cached. */
async function measureSearch(server, label, formatSearch) {
  const durations = [];
  const runSearches = async () => {
    for (let run = 1; run <= RUN_COUNT; run++) {
      const search = formatSearch(ORDER_COUNT - run);
      const expectOneMatch = async () => {
        const { counts } = await queryHistory(server, search);
        if (counts.all !== 1) throw new Error(`The search ${search} has ${counts.all} matches, expected 1`);
      };
      durations.push(await measureMs(expectOneMatch));
    }
  };
  const longestPublishMs = await measureLongestPublish(server, runSearches());
  printResult(label, getMedian(durations), "ms | longest publish", longestPublishMs, "ms");
}

async function measureSearches(server) {
  await new Api(server.url, "bench").createTopic("probes");
  for (let firstId = 0; firstId < ORDER_COUNT; firstId += BATCH_SIZE) {
    const orders = generateArray(BATCH_SIZE, (index) => createOrder(firstId + index));
    await publishMessages(server, "orders", orders);
  }
  const { coverage } = await queryHistory(server, "");
  if (!coverage.hasEvicted) throw new Error(`The history is not full: it uses ${coverage.usedBytes} bytes`);
  printResult("Messages in a full history", coverage.messageCount);
  printResult("A poll without a search", await measureMs(() => queryHistory(server, "")), "ms");
  await measureSearch(server, "A text search", (id) => `customer-${id}`);
  await measureSearch(server, "A field search", (id) => `$.order.id = ${id}`);
}

export async function benchmarkHistory() {
  await compareCpu("CPU a message over gRPC, while the history fills", 0);
  await compareCpu("The same, with a full history", LIMIT_MESSAGE_COUNT);
  await measureOnServer(LIMIT_MB, measureMemory);
  await measureOnServer(LIMIT_MB, measureSearches);
}
