// An external client changes Google's emulator at random, with no pauses. pubscope's results are checked against a
// model.
import { Api, generateArray } from "../support/api.js";
import { expect, requireGoogleTools, test } from "../support/fixtures.js";
import { InspectionClient } from "../support/inspection.js";
import { startEmulator, startPubscope, sleep } from "../support/processes.js";

const FIRST_SEED = Number(process.env.PUBSCOPE_FIRST_SEED ?? 1);
const SEED_COUNT = Number(process.env.PUBSCOPE_SEED_COUNT ?? 6);
const CHECKPOINT_COUNT = 14;
const SUBSCRIPTION_IDS = ["plain", "limited", "other"];

/** Returns a function that returns an integer below its argument. */
function createRandom(seed) {
  let state = seed * 2_654_435_761;
  return (limit) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
}

/** Each method throws if the emulator returns an error. */
class ExternalClient {
  /** By subscription id: `failures` has the failure count of each unacked message, and `leased` the open leases. */
  subscriptions = new Map();
  log = [];

  constructor(api, random) {
    Object.assign(this, { api, random });
  }

  async create(id) {
    if (this.subscriptions.has(id)) await this.api.callMethod("DELETE", `subscriptions/${id}`);
    await this.api.createSubscription(id, "orders", {
      ackDeadlineSeconds: 600,
      deadLetterTopic: id === "limited" ? "dead" : undefined,
    });
    this.subscriptions.set(id, { failures: new Map(), leased: [] });
  }

  async publish() {
    const messageIds = await this.api.publish("orders", generateArray(1 + this.random(20), String));
    for (const { failures } of this.subscriptions.values())
      for (const messageId of messageIds) failures.set(messageId, 0);
  }

  async pull(id) {
    const subscription = this.subscriptions.get(id);
    subscription?.leased.push(...(await this.api.pull(id, 1 + this.random(30))));
  }

  async settle(id, isAck) {
    const subscription = this.subscriptions.get(id);
    if (!subscription) return;
    // It never uses a message's last attempt, so only pubscope can cause a dead letter.
    const isEligible = ({ message }) => isAck || subscription.failures.get(message.messageId) < 4;
    const share = this.random(3) + 1;
    const selected = subscription.leased.filter((received) => isEligible(received) && this.random(3) < share);
    if (selected.length === 0) return;
    subscription.leased = subscription.leased.filter((received) => !selected.includes(received));
    await (isAck ? this.api.ack(id, selected) : this.api.nack(id, selected));
    for (const {
      message: { messageId },
    } of selected) {
      if (isAck) subscription.failures.delete(messageId);
      else subscription.failures.set(messageId, subscription.failures.get(messageId) + 1);
    }
  }

  /** As a test suite's teardown does. The list includes pubscope's shadows. */
  async recreateTopic() {
    const { subscriptions = [] } = await this.api.callMethod("GET", "topics/orders/subscriptions");
    for (const name of subscriptions) {
      const [, project, ...path] = name.split("/");
      await new Api(this.api.url, project).callMethod("DELETE", path.join("/"));
    }
    await this.api.callMethod("DELETE", "topics/orders");
    await this.api.createTopic("orders");
    this.subscriptions.clear();
  }

  async runStep() {
    const id = SUBSCRIPTION_IDS[this.random(SUBSCRIPTION_IDS.length)];
    const steps = [
      [2, "recreate topic", () => this.recreateTopic()],
      [this.subscriptions.has(id) ? 6 : 60, "create", () => this.create(id)],
      [25, "publish", () => this.publish()],
      [30, "pull", () => this.pull(id)],
      [25, "ack", () => this.settle(id, true)],
      [20, "nack", () => this.settle(id, false)],
      [2, "wait", () => sleep(this.random(700))],
    ];
    let remainder = this.random(steps.reduce((total, [weight]) => total + weight, 0));
    const [, name, run] = steps.find(([weight]) => (remainder -= weight) < 0);
    this.log.push(`${name} ${id}`);
    await run();
  }
}

const getIds = (rows) => rows.map(({ message }) => message.messageId).sort();

/** Returns whether the count was exact. */
async function checkSubscription(inspection, externalClient, id) {
  const name = externalClient.api.getResourceName("subscriptions", id);
  const subscription = externalClient.subscriptions.get(id);
  const expectedIds = [...subscription.failures.keys()].sort();
  const context = `${id} after: ${externalClient.log.slice(-60).join(", ")}`;

  const backlog = await inspection.getBacklog(name);
  if (backlog.exact !== undefined) expect(backlog.exact, context).toBe(expectedIds.length);
  expect(backlog.lowerBound ?? 0, context).toBeLessThanOrEqual(expectedIds.length);

  const { rows, omission } = await inspection.readBacklog("browse", name);
  if (!omission) expect(getIds(rows), context).toEqual(expect.arrayContaining(expectedIds));
  expect(expectedIds, context).toEqual(expect.arrayContaining(getIds(rows.filter((row) => !row.isUncertain))));

  if (externalClient.random(4) === 0) {
    externalClient.log.push(`full read ${id}`);
    const fullRead = await inspection.readBacklog("readFullBacklog", name);
    expect([getIds(fullRead.rows), fullRead.omission], context).toEqual([expectedIds, undefined]);
    expect(await inspection.getBacklog(name), context).toEqual({ exact: expectedIds.length });
    // It ends every lease.
    subscription.leased = [];
  }
  return backlog.exact !== undefined;
}

test("counts, Browse and full reads are correct under random external traffic", async ({ registerCleanup }) => {
  requireGoogleTools();
  test.setTimeout(SEED_COUNT * 60_000);
  const emulator = await registerCleanup(startEmulator());
  let exactCount = 0;
  for (const seed of generateArray(SEED_COUNT, (index) => FIRST_SEED + index)) {
    await test.step(`seed ${seed}`, async () => {
      const api = new Api(emulator.url, `seed-${seed}`);
      const externalClient = new ExternalClient(api, createRandom(seed));
      await api.createTopic("orders");
      await api.createSubscription("dead-letters", "dead");
      const stepsBeforeStart = seed % 2 === 0 ? 0 : 40;
      for (let step = 0; step < stepsBeforeStart; step++) await externalClient.runStep();
      const server = await registerCleanup(startPubscope(["--emulator", emulator.host, "--project", api.project]));
      for (let checkpoint = 0; checkpoint < CHECKPOINT_COUNT; checkpoint++) {
        for (let step = externalClient.random(25); step >= 0; step--) await externalClient.runStep();
        for (const id of externalClient.subscriptions.keys())
          exactCount += await checkSubscription(new InspectionClient(server.url), externalClient, id);
        externalClient.log.push("checkpoint");
      }
      expect(await api.pull("dead-letters")).toEqual([]);
      await server.stop();
    });
  }
  // Returning "unknown" every time would pass the checks above.
  expect(exactCount).toBeGreaterThan((SEED_COUNT * CHECKPOINT_COUNT) / 2);
});
