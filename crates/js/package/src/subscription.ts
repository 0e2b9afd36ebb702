import { platform } from "#load";
import type { Connection } from "./connection.js";
import { type Core, Deduplication, type Subscriber } from "./core.js";
import { type EventName, ListenerRegistry, type SubscriptionEvents } from "./events.js";
import { type Message, createMessageFactory } from "./message.js";
import { type Fields, type GetOptions, type Metadata, Resource, sendAdminRequest } from "./resource.js";
import {
  type PubSubError,
  createInvalidArgumentError,
  parseOptionalNumber,
  parseOptionalSeconds,
  rejectCallback,
  rejectExtraArguments,
  requireString,
  requireSupportedOptions,
} from "./validation.js";

export type { SubscriptionEvents } from "./events.js";

/** Remembers the keys that were handled. It can be a `Set` or a wrapper around a database. */
export interface SeenStore {
  has(key: string): boolean | Promise<boolean>;
  add(key: string): unknown;
}

export interface SubscriptionOptions {
  /** A name or a `Topic`, for `create`, `createWithTopic` and `get`. */
  topic?: string | { name: string };
  /** The maximum number of messages leased at once. The default is 1,000. */
  maxOutstanding?: number;
  /**
   * `maxMessages` is Google's name for `maxOutstanding`. Pulling pauses while `maxBytes` (100 MB) are leased. The limit
   * on messages is never exceeded, whatever `allowExcessMessages` is.
   */
  flowControl?: { maxMessages?: number; maxBytes?: number; allowExcessMessages?: boolean };
  /** A lease is extended for this long at most. The default is an hour. */
  maxExtensionSeconds?: number;
  /** How long a missing subscription, permission or token is retried. The default is 60, and 25 in a Worker. */
  recoveryTimeoutSeconds?: number;
  /** Makes `handle` and `drain` skip what this subscription has handled: by message id, or by `key`. */
  dedupe?: boolean | { key?: (message: Message) => string | undefined; store?: SeenStore };
  /** Is called for a handler that threw, a failed request or another error. The default is `console.error`. */
  onError?: (error: PubSubError) => void;
}

/**
 * The message is acked when the handler returns, unless it returns `"nack"` or calls `message.nack()`. If the handler
 * throws, the message is nacked and the error is reported.
 */
export type Handler = (message: Message) => unknown;

export interface Handled {
  acked: number;
  nacked: number;
  duplicates: number;
}

export interface Abortable {
  /** Stops gracefully, as `close` does. */
  signal?: AbortSignal;
}

export interface DrainOptions extends Abortable {
  /** The default is 1,000. */
  maxMessages?: number;
  /** The run ends when no message has arrived for this long. The default is 5. */
  idleTimeoutSeconds?: number;
}

/** One use of a WebAssembly subscriber. */
interface Run {
  subscriber: Subscriber;
  stopSignal: AbortSignal;
  /** Must be called when the subscriber has finished. */
  finish: () => void;
}

const OPTION_NAMES: readonly (keyof SubscriptionOptions)[] = [
  "topic",
  "maxOutstanding",
  "flowControl",
  "maxExtensionSeconds",
  "recoveryTimeoutSeconds",
  "dedupe",
  "onError",
];
/** How long closing waits for dispatched messages to be acked, before it nacks them. */
const ACK_GRACE_PERIOD_MS = 10_000;
const CLOSE_TIMEOUT_MS = 60_000;
const DEFAULT_DRAIN_LIMIT = 1000;

function shouldAck(message: Message, handlerResult: unknown): boolean {
  return handlerResult !== "nack" && !message.isNacked;
}

export class Subscription extends Resource {
  readonly #options: SubscriptionOptions;
  readonly #listeners = new ListenerRegistry();
  /** The controller that stops each active run, and a promise of its end. */
  readonly #runs = new Map<AbortController, Promise<void>>();
  /** Stops the run that feeds the `message` listeners. */
  #listenerRun: AbortController | undefined;
  #deduplication: Deduplication | undefined;

  /** @internal */
  constructor(connection: Connection, name: string, options: SubscriptionOptions = {}) {
    super(connection, "subscriptions", name);
    requireSupportedOptions(options, OPTION_NAMES, "subscription");
    requireSupportedOptions(options.flowControl, ["maxMessages", "maxBytes", "allowExcessMessages"], "flowControl");
    if (typeof options.dedupe !== "boolean") requireSupportedOptions(options.dedupe, ["key", "store"], "dedupe");
    this.#options = options;
  }

  #reportError(error: PubSubError): void {
    const { onError } = this.#options;
    if (!onError && this.#listeners.getCount("error") === 0) console.error(error);
    this.#listeners.forEach("error", (listener) => listener(error));
    onError?.(error);
  }

  #reportRecoverableError(error: PubSubError): void {
    this.#listeners.forEach("debug", (listener) => listener({ message: error.message, error }));
    this.#reportError(error);
  }

  #shareDeduplication(): Deduplication | undefined {
    const { dedupe } = this.#options;
    if (!dedupe) return undefined;
    const { key, store } = dedupe === true ? ({} as Exclude<typeof dedupe, true>) : dedupe;
    const getKey = key && ((message: Message): string | undefined => key(message)?.toString());
    this.#deduplication ??= new Deduplication(
      createMessageFactory(),
      getKey,
      store?.has.bind(store),
      store?.add.bind(store),
    );
    return this.#deduplication.share();
  }

  #createSubscriber(core: Core, idleTimeoutSeconds: number | undefined): Subscriber {
    const { maxOutstanding, flowControl, maxExtensionSeconds, recoveryTimeoutSeconds } = this.#options;
    const subscriber: Subscriber = core.subscriber(
      requireString(this.name, "A subscription's name"),
      createMessageFactory((...settleArguments) => subscriber.settle(...settleArguments)),
      (error: PubSubError) => queueMicrotask(() => this.#reportRecoverableError(error)),
      parseOptionalNumber(maxOutstanding ?? flowControl?.maxMessages, "maxOutstanding"),
      parseOptionalNumber(flowControl?.maxBytes, "maxBytes"),
      parseOptionalSeconds(maxExtensionSeconds, "maxExtensionSeconds"),
      parseOptionalSeconds(recoveryTimeoutSeconds, "recoveryTimeoutSeconds") ?? platform.defaultTimeoutMs,
      parseOptionalSeconds(idleTimeoutSeconds, "idleTimeoutSeconds"),
      this.#shareDeduplication(),
    );
    return subscriber;
  }

  async #startRun({ signal, idleTimeoutSeconds }: DrainOptions, emitsClose: boolean): Promise<Run> {
    const controller = new AbortController();
    const stop = (): void => controller.abort();
    let resolveEnd!: () => void;
    this.#runs.set(controller, new Promise<void>((resolve) => (resolveEnd = resolve)));
    this.connection.activeSubscriptions.add(this);
    const finish = (): void => {
      signal?.removeEventListener("abort", stop);
      if (this.#runs.delete(controller) && this.#runs.size === 0) {
        this.connection.activeSubscriptions.delete(this);
        // The `message` listeners' run emits `close` itself, after any error that ended it.
        if (emitsClose) queueMicrotask(() => this.#emitClose());
      }
      resolveEnd();
    };
    try {
      const subscriber = await this.connection.use(async (core) => this.#createSubscriber(core, idleTimeoutSeconds));
      signal?.addEventListener("abort", stop);
      if (signal?.aborted) stop();
      if (controller.signal.aborted) subscriber.stop();
      controller.signal.addEventListener("abort", () => subscriber.stop());
      return { subscriber, stopSignal: controller.signal, finish };
    } catch (error) {
      finish();
      throw error;
    }
  }

  async #runHandler(handler: Handler, limit: number | undefined, options: DrainOptions): Promise<Handled> {
    if (typeof handler !== "function") throw createInvalidArgumentError("A handler must be a function.");
    const { subscriber, finish } = await this.#startRun(options, true);
    const handleMessage = (message: Message): boolean | Promise<boolean> => {
      const result = handler(message) as PromiseLike<unknown> | undefined;
      return typeof result?.then === "function"
        ? Promise.resolve(result).then((value) => shouldAck(message, value))
        : shouldAck(message, result);
    };
    const [acked, nacked, duplicates] = await subscriber.run(handleMessage, limit).finally(finish);
    return { acked, nacked, duplicates };
  }

  /** Handles messages until it is stopped: many at once, and those with one ordering key one after another. */
  async handle(handler: Handler, options: Abortable = {}): Promise<Handled> {
    requireSupportedOptions(options, ["signal"], "handle");
    return this.#runHandler(handler, undefined, options);
  }

  /**
   * Like `handle`, for a job on a schedule: it ends after `maxMessages`, or after `idleTimeoutSeconds` without a
   * message.
   */
  async drain(handler: Handler, options: DrainOptions = {}): Promise<Handled> {
    requireSupportedOptions(options, ["signal", "maxMessages", "idleTimeoutSeconds"], "drain");
    return this.#runHandler(
      handler,
      parseOptionalNumber(options.maxMessages, "maxMessages") ?? DEFAULT_DRAIN_LIMIT,
      options,
    );
  }

  /** Yields one message at a time, or with `takeAllAvailable` all that are buffered. */
  async *#iterateBatches(takeAllAvailable: boolean, signal: AbortSignal | undefined): AsyncGenerator<Message[]> {
    const { subscriber, stopSignal, finish } = await this.#startRun({ signal }, !takeAllAvailable);
    let graceTimer: ReturnType<typeof setTimeout> | undefined;
    let isInLoopBody = false;
    stopSignal.addEventListener("abort", () => {
      graceTimer = setTimeout(() => subscriber.giveBack(), ACK_GRACE_PERIOD_MS);
      // A loop whose body calls `close` would otherwise wait for itself. The loop's own end sends the acks.
      if (isInLoopBody && !takeAllAvailable) finish();
    });
    try {
      for (
        let batch = await subscriber.next(takeAllAvailable);
        batch.length > 0;
        batch = await subscriber.next(takeAllAvailable)
      ) {
        isInLoopBody = true;
        yield batch;
        isInLoopBody = false;
        if (stopSignal.aborted && !takeAllAvailable) break;
      }
    } finally {
      clearTimeout(graceTimer);
      subscriber.stop();
      subscriber.giveBack();
      await subscriber.next(takeAllAvailable).finally(finish);
    }
  }

  /** Each message has to be acked or nacked. Leaving the loop nacks those that are neither, and sends the acks. */
  async *messages(options: Abortable = {}): AsyncGenerator<Message> {
    requireSupportedOptions(options, ["signal"], "messages");
    for await (const [message] of this.#iterateBatches(false, options.signal)) yield message;
  }

  [Symbol.asyncIterator](): AsyncGenerator<Message> {
    return this.messages();
  }

  /** Pulling starts with the first `message` listener, and stops when the last is removed. */
  on<Event extends EventName>(event: Event, listener: SubscriptionEvents[Event]): this {
    this.#listeners.add(event, listener, false);
    if (event === "message") this.open();
    return this;
  }

  addListener<Event extends EventName>(event: Event, listener: SubscriptionEvents[Event]): this {
    return this.on(event, listener);
  }

  once<Event extends EventName>(event: Event, listener: SubscriptionEvents[Event]): this {
    this.#listeners.add(event, listener, true);
    if (event === "message") this.open();
    return this;
  }

  off<Event extends EventName>(event: Event, listener: SubscriptionEvents[Event]): this {
    if (listener) this.#listeners.remove(event, listener);
    this.#stopIfNoListeners();
    return this;
  }

  removeListener<Event extends EventName>(event: Event, listener: SubscriptionEvents[Event]): this {
    return this.off(event, listener);
  }

  removeAllListeners(event?: EventName): this {
    this.#listeners.remove(event);
    this.#stopIfNoListeners();
    return this;
  }

  listenerCount(event: EventName): number {
    return this.#listeners.getCount(event);
  }

  /** Whether a handler, a loop or a listener is receiving messages. */
  get isOpen(): boolean {
    return [...this.#runs.keys()].some((controller) => !controller.signal.aborted);
  }

  /** Resumes the `message` listeners after `close`, or after an error that ended them. */
  open(): void {
    if (this.#listenerRun || this.#listeners.getCount("message") === 0) return;
    this.#listenerRun = new AbortController();
    void this.#emitMessages(this.#listenerRun.signal);
  }

  #stopListenerRun(): void {
    this.#listenerRun?.abort();
    this.#listenerRun = undefined;
  }

  #stopIfNoListeners(): void {
    if (this.#listeners.getCount("message") === 0) this.#stopListenerRun();
  }

  #nackWithError(message: Message, cause: unknown): void {
    message.nack();
    this.#reportRecoverableError(
      Object.assign(new Error(`Message ${message.id} was nacked: ${String(cause)}`), { status: "ABORTED", code: 10 }),
    );
  }

  // No named function is created per message here: the bundler's `--keep-names` adds a slow `defineProperty` to each.
  #emitMessage(message: Message): void {
    this.#listeners.forEach("message", (listener) => {
      try {
        (listener(message) as Promise<unknown> | undefined)?.catch?.((error: unknown) =>
          this.#nackWithError(message, error),
        );
      } catch (error) {
        this.#nackWithError(message, error);
      }
    });
    this.#stopIfNoListeners();
  }

  async #emitMessages(signal: AbortSignal): Promise<void> {
    try {
      for await (const batch of this.#iterateBatches(true, signal)) {
        for (const message of batch) {
          if (signal.aborted) message.nack();
          else this.#emitMessage(message);
        }
      }
    } catch (error) {
      if (this.#listenerRun?.signal === signal) this.#listenerRun = undefined;
      this.#reportError(error as PubSubError);
    }
    if (this.#runs.size === 0) this.#emitClose();
  }

  #emitClose(): void {
    this.#listeners.forEach("close", (listener) => listener());
  }

  /**
   * Stops pulling, nacks the buffered messages, and resolves when handlers have finished and acks are sent, or after a
   * minute.
   */
  async close(...extraArguments: unknown[]): Promise<void> {
    rejectCallback(extraArguments[0], "close");
    this.#stopListenerRun();
    const runEnds = [...this.#runs.values()];
    for (const controller of this.#runs.keys()) controller.abort();
    // Without the timeout, a handler that awaits `close` would wait for itself forever.
    let timer: ReturnType<typeof setTimeout> | undefined;
    await Promise.race([
      Promise.all(runEnds),
      new Promise((resolve) => (timer = setTimeout(resolve, CLOSE_TIMEOUT_MS))),
    ]);
    clearTimeout(timer);
  }

  /** Returns `fields` with the `topic` option as the default topic. */
  #addTopic(fields: Fields): Fields {
    rejectCallback(fields, "create");
    const { topic } = this.#options;
    return { topic: typeof topic === "object" ? topic.name : topic, ...fields };
  }

  async create(fields: Fields = {}, ...extraArguments: never[]): Promise<[Subscription, Metadata]> {
    rejectExtraArguments(extraArguments, "create");
    return [this, await this.sendRequest("create", this.#addTopic(fields))];
  }

  /** `autoCreate` requires the `topic` option, which `topic.subscription()` sets. */
  async get(options?: GetOptions, ...extraArguments: never[]): Promise<[Subscription, Metadata]> {
    rejectExtraArguments(extraArguments, "get");
    return this.getOrCreate(options, () => this.create());
  }

  /**
   * Creates the topic, the dead-letter topic and the subscription, where they are missing. A new subscription has
   * ordering on unless `enableMessageOrdering` is `false`. One that exists keeps its settings, except that a declared
   * `deadLetterPolicy` is set. A new dead-letter topic `T` gets the subscription `T-subscription`, which never expires.
   */
  async createWithTopic(fields: Fields = {}): Promise<this> {
    await this.sendRequest("createWithTopic", this.#addTopic(fields));
    return this;
  }

  async createSnapshot(name: string, ...extraArguments: never[]): Promise<[Resource]> {
    rejectExtraArguments(extraArguments, "createSnapshot");
    await sendAdminRequest(this.connection, "create", "snapshots", name, {
      subscription: requireString(this.name, "A subscription's name"),
    });
    return [new Resource(this.connection, "snapshots", name)];
  }

  /** To a time, or to the snapshot with this name. */
  async seek(target: Date | string, ...extraArguments: never[]): Promise<void> {
    rejectExtraArguments(extraArguments, "seek");
    await this.sendRequest("seek", target instanceof Date ? { time: target.toJSON() } : { snapshot: target });
  }
}
