import type { Connection } from "./connection.js";
import type { Publisher } from "./core.js";
import type { Lazy } from "./lazy.js";
import { createInvalidArgumentError, requireString, requireSupportedOptions, serializeJson } from "./validation.js";

export interface OutgoingMessage {
  data?: Uint8Array | ArrayBuffer | string;
  /** An alternative to `data`: any value that `JSON.stringify` accepts. */
  json?: unknown;
  attributes?: Record<string, string>;
  orderingKey?: string;
}

/** The publishing interface of a topic. */
export interface Sender {
  publish(message: OutgoingMessage): Promise<string>;
  ready(): Promise<void>;
  flush(): Promise<void>;
  resume(orderingKey: string): void;
}

const encoder = new TextEncoder();
/** The WebAssembly's memory is limited, and a copy that does not fit would abort the module. */
const MAX_PAYLOAD_BYTES = 500_000_000;
/** `Publisher.publish` returns `batchId * POSITIONS_PER_BATCH + index`. */
const POSITIONS_PER_BATCH = 1000;
/** The server sets the last four. They are allowed so that a copy of a received message can be published. */
const MESSAGE_FIELDS: readonly string[] = [
  "data",
  "json",
  "attributes",
  "orderingKey",
  "id",
  "messageId",
  "publishTime",
  "deliveryAttempt",
];

function encodePayload({ data, json }: OutgoingMessage): Uint8Array {
  if (json !== undefined && data !== undefined)
    throw createInvalidArgumentError("Give a message data or json, not both.");
  const payload: unknown = json === undefined ? (data ?? "") : serializeJson(json, "The message's json");
  if (typeof payload === "string") return encoder.encode(payload);
  if (payload instanceof Uint8Array) return payload;
  if (ArrayBuffer.isView(payload)) return new Uint8Array(payload.buffer, payload.byteOffset, payload.byteLength);
  if (payload instanceof ArrayBuffer) return new Uint8Array(payload);
  throw createInvalidArgumentError("A message's data is bytes or a string. For an object, use json.");
}

function flattenAttributes(attributes: unknown): string[] | undefined {
  if (attributes === undefined || attributes === null) return undefined;
  if (typeof attributes !== "object" || Array.isArray(attributes))
    throw createInvalidArgumentError("attributes must be an object of strings.");
  return Object.entries(attributes).flatMap(([key, value]) => [key, requireString(value, `The attribute "${key}"`)]);
}

/**
 * Returns the message's encoded position. An invalid message counts as a failed publish, for `flush` and for its key.
 */
function enqueueMessage(publisher: Publisher, message: OutgoingMessage): number {
  let key: string | undefined;
  try {
    if (typeof message !== "object" || message === null)
      throw createInvalidArgumentError("A message is an object such as { json: ... }.");
    key = message.orderingKey ? requireString(message.orderingKey, "orderingKey") : undefined;
    requireSupportedOptions(message, MESSAGE_FIELDS, "publishMessage");
    const data = encodePayload(message);
    if (data.length > MAX_PAYLOAD_BYTES)
      throw createInvalidArgumentError("A payload is at most 500 MB, even with a claim check.");
    return publisher.publish(data, flattenAttributes(message.attributes), key);
  } catch (error) {
    publisher.refuse(key ?? "", String((error as Error).message));
    throw error;
  }
}

/** @internal One of the WebAssembly's publishers. */
export class BatchSender implements Sender {
  readonly #publisher: Lazy<Publisher>;
  readonly #batches = new Map<number, Promise<string[]>>();
  readonly #connection: Connection | undefined;

  /** `connection` flushes this sender when it closes. */
  constructor(publisher: Lazy<Publisher>, connection?: Connection) {
    this.#publisher = publisher;
    this.#connection = connection;
  }

  publish(message: OutgoingMessage): Promise<string> {
    return this.#publisher.use((publisher) => {
      const encodedPosition = enqueueMessage(publisher, message);
      const batchId = Math.floor(encodedPosition / POSITIONS_PER_BATCH);
      return this.#getBatchIds(publisher, batchId).then((ids) => ids[encodedPosition % POSITIONS_PER_BATCH]);
    });
  }

  #getBatchIds(publisher: Publisher, batchId: number): Promise<string[]> {
    let batch = this.#batches.get(batchId);
    if (!batch) {
      batch = publisher
        .latestBatch()
        .then((lines) => lines.split("\n"))
        .finally(() => this.#removeBatch(batchId));
      this.#batches.set(batchId, batch);
      this.#connection?.activeSenders.add(this);
    }
    return batch;
  }

  #removeBatch(batchId: number): void {
    this.#batches.delete(batchId);
    if (this.#batches.size === 0) this.#connection?.activeSenders.delete(this);
  }

  ready(): Promise<void> {
    return this.#publisher.use(async (publisher) => publisher.ready());
  }

  flush(): Promise<void> {
    return this.#publisher.use((publisher) => publisher.flush());
  }

  resume(orderingKey: string): void {
    this.#publisher.use(async (publisher) => publisher.resume(orderingKey)).catch(() => {});
  }

  /** Sends the queued messages, and frees the publisher. */
  async close(): Promise<void> {
    await this.#publisher.use((publisher) => publisher.flush().finally(() => publisher.free())).catch(() => {});
  }
}
