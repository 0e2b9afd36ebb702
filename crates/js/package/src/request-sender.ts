import type { Connection } from "./connection.js";
import { getRetryTimeoutMs } from "./options.js";
import type { BatchSender, OutgoingMessage, Sender } from "./sender.js";

/** Added to the retry timeout, since a publish's last attempt can end after it. */
const TIMEOUT_MARGIN_MS = 10_000;
const MAX_TIMER_MS = 2 ** 31 - 1;
const MAX_PENDING_PUBLISHES = 10_000;

interface KeyedPublish {
  result: Promise<string>;
  /** Unset while the publish waits for an earlier one. */
  sender?: BatchSender;
}

/**
 * For workerd, which cancels a request's timers and fetches when its response is sent. A batch that two requests shared
 * would be cancelled with the first, so only calls with no `await` between them share one.
 */
export class RequestSender implements Sender {
  readonly #connection: Connection;
  readonly #createSender: () => BatchSender;
  #currentSender: BatchSender | undefined;
  /** Each ordering key's latest publish, while it is unconfirmed or has failed. */
  readonly #latestByKey = new Map<string, KeyedPublish>();
  readonly #unconfirmed = new Set<Promise<unknown>>();
  #firstFailure: unknown;

  constructor(connection: Connection, createSender: () => BatchSender) {
    this.#connection = connection;
    this.#createSender = createSender;
  }

  /**
   * Waits for a publish that another request may own. workerd ends a request that waits with no timer or I/O of its
   * own.
   */
  #awaitWithTimeout<T>(publish: Promise<T>): Promise<T> {
    const timeoutMs = Math.min((getRetryTimeoutMs(this.#connection.options) ?? 0) + TIMEOUT_MARGIN_MS, MAX_TIMER_MS);
    const error = Object.assign(new Error("A request ended before its publish was confirmed. Await it, or flush."), {
      status: "CANCELLED",
      code: 1,
    });
    let timer: ReturnType<typeof setTimeout>;
    const timeout = new Promise<never>((_, reject) => (timer = setTimeout(reject, timeoutMs, error)));
    return Promise.race([publish, timeout]).finally(() => clearTimeout(timer));
  }

  #getCurrentSender(): BatchSender {
    if (!this.#currentSender) {
      const sender = this.#createSender();
      this.#currentSender = sender;
      queueMicrotask(() => {
        this.#currentSender = undefined;
        void sender.close();
      });
    }
    return this.#currentSender;
  }

  publish(message: OutgoingMessage): Promise<string> {
    const key = message?.orderingKey ?? "";
    const previous = this.#latestByKey.get(key);
    const latest: KeyedPublish =
      previous && (!previous.sender || previous.sender !== this.#currentSender)
        ? { result: this.#awaitWithTimeout(previous.result).then(() => this.#getCurrentSender().publish(message)) }
        : { result: this.#getCurrentSender().publish(message), sender: this.#currentSender };
    if (key) this.#latestByKey.set(key, latest);
    const settled: Promise<unknown> = latest.result
      .then(() => this.#latestByKey.get(key) === latest && this.#latestByKey.delete(key))
      .catch((error: unknown) => (this.#firstFailure ??= error))
      .finally(() => this.#removeUnconfirmed([settled]));
    this.#unconfirmed.add(settled);
    this.#connection.activeSenders.add(this);
    return latest.result;
  }

  #removeUnconfirmed(publishes: Promise<unknown>[]): void {
    for (const publish of publishes) this.#unconfirmed.delete(publish);
    if (this.#unconfirmed.size === 0) this.#connection.activeSenders.delete(this);
  }

  async #waitForUnconfirmed(): Promise<void> {
    const publishes = [...this.#unconfirmed];
    if (publishes.length > 0)
      await this.#awaitWithTimeout(Promise.all(publishes)).finally(() => this.#removeUnconfirmed(publishes));
  }

  async ready(): Promise<void> {
    if (this.#unconfirmed.size >= MAX_PENDING_PUBLISHES) await this.#waitForUnconfirmed();
  }

  async flush(): Promise<void> {
    await this.#waitForUnconfirmed();
    const failure = this.#firstFailure;
    this.#firstFailure = undefined;
    if (failure) throw failure;
  }

  resume(orderingKey: string): void {
    // Later messages still wait for a publish that is in flight.
    const latest = this.#latestByKey.get(orderingKey);
    if (latest) this.#latestByKey.set(orderingKey, { result: latest.result.catch(() => "") });
  }
}
