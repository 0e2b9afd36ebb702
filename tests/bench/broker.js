// The embedded broker compared with Google's emulator: messages of 1 KB, published, pulled and acked.
import { createRequire } from "node:module";
import { PubSub, v1 } from "@google-cloud/pubsub";
import { Api, encodeBase64, generateArray } from "../support/api.js";
import { sendHttpRequest } from "../support/http.js";
import { startEmulator, hasEmulator, startPubscope, createTempDirectory, sleep } from "../support/processes.js";
import { getCpuMicroseconds, getMedian, getPeakMemoryMb, printResult, measureSeconds } from "./measure.js";

const { credentials } = createRequire(import.meta.url)("@grpc/grpc-js");
const data = Buffer.alloc(1000, "x");
const [topic, subscription] = ["topics/orders", "subscriptions/workers"].map((name) => `projects/bench/${name}`);

/** The client does as little as it can, so that the server is what is measured. */
export async function runRestCycle(server, count, batchSize = 1000, orderingKey) {
  const post = (path, body) =>
    sendHttpRequest(server, `/v1/${path}`, { method: "POST", headers: { "content-type": "application/json" }, body });
  const body = Buffer.from(
    JSON.stringify({ messages: generateArray(batchSize, () => ({ data: encodeBase64(data), orderingKey })) }),
  );
  for (let sentCount = 0; sentCount < count; sentCount += batchSize) await post(`${topic}:publish`, body);
  for (let ackedCount = 0; ackedCount < count;) {
    const { bytes } = await post(`${subscription}:pull`, `{"maxMessages":${batchSize}}`);
    const ackIds = [];
    for (let offset = bytes.indexOf('"ackId"'); offset >= 0; offset = bytes.indexOf('"ackId"', offset + 1300)) {
      const start = bytes.indexOf(34, offset + 7) + 1;
      ackIds.push(bytes.toString("latin1", start, bytes.indexOf(34, start)));
    }
    await post(`${subscription}:acknowledge`, JSON.stringify({ ackIds }));
    ackedCount += ackIds.length;
  }
}

export async function measureGrpcCpu(server) {
  const options = {
    servicePath: "127.0.0.1",
    port: Number(server.port),
    sslCreds: credentials.createInsecure(),
    projectId: "bench",
  };
  const publisher = new v1.PublisherClient(options);
  const subscriber = new v1.SubscriberClient(options);
  const runCycle = async (count) => {
    for (let sentCount = 0; sentCount < count; sentCount += 1000) {
      await publisher.publish({ topic, messages: generateArray(1000, () => ({ data })) });
      for (let ackedCount = 0; ackedCount < 1000;) {
        const [{ receivedMessages }] = await subscriber.pull({ subscription, maxMessages: 1000 });
        await subscriber.acknowledge({ subscription, ackIds: receivedMessages.map(({ ackId }) => ackId) });
        ackedCount += receivedMessages.length;
      }
    }
  };
  await runCycle(10_000);
  const initialCpu = getCpuMicroseconds(server);
  await runCycle(50_000);
  await Promise.all([publisher.close(), subscriber.close()]);
  return (getCpuMicroseconds(server) - initialCpu) / 50_000;
}

async function measureStreamingRate(server) {
  await new Api(server.url, "bench").publish(
    "orders",
    generateArray(30_000, () => ({ data })),
  );
  const client = new PubSub({ projectId: "bench", apiEndpoint: server.host, emulatorMode: true });
  const stream = client.subscription("workers");
  let count = 0;
  const durationSeconds = await measureSeconds(
    () => new Promise((resolve) => stream.on("message", (message) => (message.ack(), ++count === 30_000 && resolve()))),
  );
  await stream.close();
  await client.close();
  return 30_000 / durationSeconds;
}

const createRestMeasurement =
  (count, ...rest) =>
  async (server) =>
    count / (await measureSeconds(() => runRestCycle(server, count, ...rest)));
const startInMemory = () => startPubscope(["--in-memory"]);

async function measureOnServer(start, measure, fields) {
  const server = await start();
  await new Api(server.url, "bench").createSubscription("workers", "orders", fields);
  return measure(server).finally(() => server.stop());
}

async function compareWithEmulator(label, unit, measure, { start = startInMemory, fields, runs = 1 } = {}) {
  const pairs = [];
  while (pairs.length < runs)
    pairs.push([
      await measureOnServer(start, measure, fields),
      hasEmulator ? await measureOnServer(startEmulator, measure, fields) : NaN,
    ]);
  const [pubscopeResult, emulatorResult] = [0, 1].map((side) => getMedian(pairs.map((pair) => pair[side])));
  printResult(
    label,
    pubscopeResult,
    unit,
    "| emulator",
    emulatorResult,
    "| times better",
    unit === "a second" ? pubscopeResult / emulatorResult : emulatorResult / pubscopeResult,
  );
}

async function measureStartupMs(start) {
  const runs = [];
  for (let run = 0; run < 5; run++) {
    let server;
    runs.push(
      1e3 * (await measureSeconds(async () => sendHttpRequest((server = await start()), "/v1/projects/bench/topics"))),
    );
    await server.stop();
  }
  return getMedian(runs);
}

export async function benchmarkBroker() {
  await compareWithEmulator("CPU a message over gRPC", "µs", measureGrpcCpu, { runs: 7 });
  await compareWithEmulator("Messages over REST", "a second", createRestMeasurement(30_000));
  await compareWithEmulator("The same, on disk", "a second", createRestMeasurement(30_000), {
    start: () => startPubscope(["--data-dir", createTempDirectory()]),
  });
  await compareWithEmulator(
    "Peak memory for 30,000 over REST",
    "MB",
    async (server) => (await runRestCycle(server, 30_000), getPeakMemoryMb(server)),
  );
  await compareWithEmulator("One at a time over REST", "a second", createRestMeasurement(1000, 1));
  await compareWithEmulator("With ordering on", "a second", createRestMeasurement(30_000, 1000, "key"), {
    fields: { enableMessageOrdering: true },
  });
  await compareWithEmulator("Streaming pull by Google's Node client", "a second", measureStreamingRate);
  const pubscopeResult = await measureStartupMs(startInMemory);
  const emulatorResult = hasEmulator ? await measureStartupMs(startEmulator) : NaN;
  printResult(
    "Start to first answer",
    pubscopeResult,
    "ms | emulator",
    emulatorResult,
    "| times better",
    emulatorResult / pubscopeResult,
  );
  await measureOnServer(startInMemory, async (server) =>
    printResult(
      "Through a backlog of 1,000,000",
      await createRestMeasurement(1e6)(server),
      "a second; peak",
      getPeakMemoryMb(server),
      "MB",
    ),
  );
  await measureOnServer(startInMemory, async (server) => {
    const api = new Api(server.url, "bench");
    for (let offset = 0; offset < 5000; offset += 100)
      await Promise.all(
        generateArray(100, (index) => api.createSubscription(`sub-${offset + index}`, `topic-${offset + index}`)),
      );
    const initialCpu = getCpuMicroseconds(server);
    await sleep(5000);
    printResult(
      "Idle with 5,000 subscriptions",
      (getCpuMicroseconds(server) - initialCpu) / 5e4,
      "% of a core;",
      getPeakMemoryMb(server),
      "MB",
    );
  });
}
