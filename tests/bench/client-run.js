// One measurement of one client, in a process of its own: `node client-run.js MODULE TASK HOST`.
const [module, task, host] = process.argv.slice(2);
const COUNT = 100_000;
const data = Buffer.alloc(1000, "x");
const startTime = performance.now();
const measureCpuPerMessage = async (operation) => {
  const initialUsage = process.cpuUsage();
  await operation();
  const { user, system } = process.cpuUsage(initialUsage);
  return [(user + system) / COUNT];
};

async function measureFetch() {
  const publish = async (body) =>
    (await fetch(`http://${host}/v1/projects/bench/topics/orders:publish`, { method: "POST", body })).json();
  const createBody = (count) =>
    Buffer.from(JSON.stringify({ messages: Array(count).fill({ data: data.toString("base64") }) }));
  if (task === "cold") return publish(createBody(1)).then(() => [performance.now() - startTime]);
  const batch = createBody(1000);
  await publish(batch);
  return measureCpuPerMessage(async () => {
    for (let sentCount = 0; sentCount < COUNT; sentCount += 1000) await publish(batch);
  });
}

async function measureLibrary() {
  const { PubSub } = await import(module);
  const pubsub = new PubSub({ projectId: "bench", apiEndpoint: host, emulatorMode: true });
  const topic = pubsub.topic("orders", task === "publish-1000" ? { batching: { maxMessages: 1000 } } : undefined);
  const subscription = pubsub.subscription("workers");
  if (task === "cold") return topic.publishMessage({ data }).then(() => [performance.now() - startTime]);
  if (task.startsWith("publish")) {
    const publish = async (count) => {
      for (let sentCount = 0; sentCount < count; sentCount += 1000)
        await Promise.all(Array.from({ length: 1000 }, () => topic.publishMessage({ data })));
    };
    await publish(10_000);
    return measureCpuPerMessage(() => publish(COUNT));
  }
  let onMessage;
  subscription.on("message", (message) => (message.ack(), onMessage()));
  if (task === "consume") {
    const waitForMessages = (count) => new Promise((resolve) => (onMessage = () => --count === 0 && resolve()));
    await waitForMessages(10_000);
    return measureCpuPerMessage(() => waitForMessages(COUNT));
  }
  const latencies = [];
  for (let round = 0; round < 320; round++) {
    const sendTime = performance.now();
    await new Promise((resolve) => ((onMessage = resolve), topic.publishMessage({ data })));
    latencies.push(performance.now() - sendTime);
  }
  return latencies.slice(20);
}

console.log(JSON.stringify(await (module === "fetch" ? measureFetch() : measureLibrary())));
process.exit();
