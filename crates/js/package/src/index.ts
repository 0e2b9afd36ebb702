import { Connection } from "./connection.js";
import { type PubSubOptions, validateOptions } from "./options.js";
import {
  type Collection,
  type Fields,
  type Metadata,
  Resource,
  Schema,
  collectItems,
  sendAdminRequest,
} from "./resource.js";
import { Subscription, type SubscriptionOptions } from "./subscription.js";
import { Topic, type TopicOptions } from "./topic.js";
import { rejectCallback, rejectExtraArguments } from "./validation.js";

export { AckError, type AckResponse, AckResponses, Message } from "./message.js";
export type { MessageData } from "./message-data.js";
export type { PubSubOptions } from "./options.js";
export { type Pushed, PushVerifier, type VerifierOptions, parsePush } from "./push.js";
export { type Fields, type GetOptions, type Metadata, Resource, Schema } from "./resource.js";
export type { OutgoingMessage } from "./sender.js";
export * from "./subscription.js";
export * from "./topic.js";
export type { PubSubError } from "./validation.js";

/**
 * ```js
 * const pubsub = new PubSub({ projectId: "demo", apiEndpoint: "localhost:8085" });
 * await pubsub.topic("orders").publishMessage({ json: { id: 1 } });
 * await pubsub.subscription("orders-workers").handle((message) => console.log(message.json()));
 * ```
 */
export class PubSub {
  readonly #connection: Connection;
  readonly #topics = new Map<string, Topic>();

  constructor(options: PubSubOptions = {}) {
    validateOptions(options);
    this.#connection = new Connection(options);
  }

  /** False after `close`. */
  get isOpen(): boolean {
    return this.#connection.isOpen;
  }

  /** Closes every subscription, and then waits for unconfirmed publishes. Later calls reject. */
  async close(...extraArguments: unknown[]): Promise<void> {
    rejectCallback(extraArguments[0], "close");
    await this.#connection.close();
  }

  /** Without options, each name has one publisher, so that batches and key order span every call. */
  topic(name: string, options?: TopicOptions): Topic {
    const topic = (options ? undefined : this.#topics.get(name)) ?? new Topic(this.#connection, name, options);
    if (!options) this.#topics.set(name, topic);
    return topic;
  }

  subscription(name: string, options?: SubscriptionOptions): Subscription {
    return new Subscription(this.#connection, name, options);
  }

  snapshot(name: string): Resource {
    return new Resource(this.#connection, "snapshots", name);
  }

  schema(name: string): Schema {
    return new Schema(this.#connection, "schemas", name);
  }

  createTopic(name: string, fields?: Fields, ...extraArguments: never[]): Promise<[Topic, Metadata]> {
    return this.topic(name).create(fields, ...extraArguments);
  }

  createSubscription(
    topic: string | Topic,
    name: string,
    fields?: Fields,
    ...extraArguments: never[]
  ): Promise<[Subscription, Metadata]> {
    return this.subscription(name, { topic }).create(fields, ...extraArguments);
  }

  async #listResources<T>(
    collection: Collection,
    extraArguments: never[],
    createHandle: (name: string) => T,
  ): Promise<[T[]]> {
    rejectExtraArguments(extraArguments, `Listing ${collection}`);
    const pages = await sendAdminRequest(this.#connection, "list", collection, "");
    return [collectItems<Metadata>(pages, collection).map(({ name }) => createHandle(name))];
  }

  getTopics(...extraArguments: never[]): Promise<[Topic[]]> {
    return this.#listResources("topics", extraArguments, (name) => new Topic(this.#connection, name));
  }

  getSubscriptions(...extraArguments: never[]): Promise<[Subscription[]]> {
    return this.#listResources("subscriptions", extraArguments, (name) => this.subscription(name));
  }

  getSnapshots(...extraArguments: never[]): Promise<[Resource[]]> {
    return this.#listResources("snapshots", extraArguments, (name) => this.snapshot(name));
  }

  getSchemas(...extraArguments: never[]): Promise<[Schema[]]> {
    return this.#listResources("schemas", extraArguments, (name) => this.schema(name));
  }
}
