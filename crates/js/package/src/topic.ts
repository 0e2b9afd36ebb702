import { platform } from "#load";
import { type Connection, rejectAsClosed } from "./connection.js";
import type { Publisher } from "./core.js";
import { Lazy } from "./lazy.js";
import { RequestSender } from "./request-sender.js";
import { type Fields, type GetOptions, type Metadata, Resource } from "./resource.js";
import { BatchSender, type OutgoingMessage, type Sender } from "./sender.js";
import { Subscription, type SubscriptionOptions } from "./subscription.js";
import {
  parseOptionalNumber,
  rejectCallback,
  rejectExtraArguments,
  requireString,
  requireSupportedOptions,
} from "./validation.js";

export interface TopicOptions {
  batching?: { maxMessages?: number; maxBytes?: number; maxMilliseconds?: number };
  /** The limits that `ready()` applies. */
  flowControlOptions?: { maxOutstandingMessages?: number; maxOutstandingBytes?: number };
  /** As in Google's client, messages with an ordering key are sent in order whatever this is. */
  messageOrdering?: boolean;
}

export class Topic extends Resource {
  readonly #sender: Sender;

  /** @internal */
  constructor(connection: Connection, name: string, options: TopicOptions = {}) {
    super(connection, "topics", name);
    const { batching, flowControlOptions } = options;
    requireSupportedOptions(options, ["batching", "flowControlOptions", "messageOrdering"], "topic");
    requireSupportedOptions(batching, ["maxMessages", "maxBytes", "maxMilliseconds"], "batching");
    requireSupportedOptions(
      flowControlOptions,
      ["maxOutstandingMessages", "maxOutstandingBytes"],
      "flowControlOptions",
    );
    const createPublisher = (): Publisher =>
      connection.core.value.publisher(
        requireString(name, "A topic's name"),
        parseOptionalNumber(batching?.maxMessages, "maxMessages"),
        parseOptionalNumber(batching?.maxBytes, "maxBytes"),
        parseOptionalNumber(batching?.maxMilliseconds, "maxMilliseconds"),
        parseOptionalNumber(flowControlOptions?.maxOutstandingMessages, "maxOutstandingMessages"),
        parseOptionalNumber(flowControlOptions?.maxOutstandingBytes, "maxOutstandingBytes"),
      );
    this.#sender = platform.hasRequestScopedIo
      ? new RequestSender(connection, () => new BatchSender(new Lazy(createPublisher)))
      : new BatchSender(new Lazy(createPublisher), connection);
  }

  /**
   * Resolves to the message's id. Messages are batched, and those with one ordering key go in the order of the calls.
   */
  publishMessage(message: OutgoingMessage): Promise<string>;
  publishMessage(message: OutgoingMessage, callback?: unknown): Promise<string> {
    rejectCallback(callback, "publishMessage");
    return this.connection.isOpen ? this.#sender.publish(message) : rejectAsClosed();
  }

  /** Flow control: resolves when there is capacity for another message. */
  ready(): Promise<void> {
    return this.#sender.ready();
  }

  /**
   * Sends the queued messages, and resolves when all are confirmed. Rejects with the first failure since the last
   * flush.
   */
  async flush(...extraArguments: unknown[]): Promise<void> {
    rejectCallback(extraArguments[0], "flush");
    await this.#sender.flush();
  }

  /** Accepts an ordering key again, after a failure has paused it. */
  resumePublishing(orderingKey: string): void {
    this.#sender.resume(requireString(orderingKey, "orderingKey"));
  }

  async create(fields: Fields = {}, ...extraArguments: never[]): Promise<[Topic, Metadata]> {
    rejectExtraArguments(extraArguments, "create");
    return [this, await this.sendRequest("create", fields)];
  }

  async get(options?: GetOptions, ...extraArguments: never[]): Promise<[Topic, Metadata]> {
    rejectExtraArguments(extraArguments, "get");
    return this.getOrCreate(options, () => this.create());
  }

  subscription(name: string, options?: SubscriptionOptions): Subscription {
    return new Subscription(this.connection, name, { topic: this.name, ...options });
  }

  async createSubscription(
    name: string,
    fields?: Fields,
    ...extraArguments: never[]
  ): Promise<[Subscription, Metadata]> {
    return this.subscription(name).create(fields, ...extraArguments);
  }

  async getSubscriptions(...extraArguments: never[]): Promise<[Subscription[]]> {
    rejectExtraArguments(extraArguments, "getSubscriptions");
    const names = await this.listItems<string>("subscriptions", "subscriptions");
    return [names.map((name) => this.subscription(name))];
  }
}
