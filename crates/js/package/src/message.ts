import { type MessageData, copyMessageData } from "./message-data.js";
import type { PubSubError } from "./validation.js";

/** Acks or nacks a delivery. With `awaitsResponse`, returns a promise of the server's response. */
export type Settle = (deliveryId: number, isAck: boolean, awaitsResponse: boolean) => Promise<void> | undefined;

/** The results of `ackWithResponse` and `nackWithResponse`, as in Google's client. */
export const AckResponses = {
  Success: "SUCCESS",
  Invalid: "INVALID",
  PermissionDenied: "PERMISSION_DENIED",
  FailedPrecondition: "FAILED_PRECONDITION",
  Other: "OTHER",
} as const;
export type AckResponse = (typeof AckResponses)[keyof typeof AckResponses];

const ACK_RESPONSE_BY_STATUS: Record<string, AckResponse | undefined> = {
  INVALID_ARGUMENT: AckResponses.Invalid,
  PERMISSION_DENIED: AckResponses.PermissionDenied,
  FAILED_PRECONDITION: AckResponses.FailedPrecondition,
};

/** The error of `ackWithResponse` and `nackWithResponse`. */
export class AckError extends Error implements PubSubError {
  readonly errorCode: AckResponse;
  readonly status: string;
  readonly code: number;

  /** @internal */
  constructor({ message, status, code }: PubSubError) {
    super(message);
    this.errorCode = ACK_RESPONSE_BY_STATUS[status] ?? AckResponses.Other;
    this.status = status;
    this.code = code;
  }
}

const decoder = new TextDecoder();
/** The delivery id of a message that a handler or a push response settles. */
const NO_DELIVERY_ID = 0;

export class Message {
  readonly id: string;
  readonly data: MessageData;
  readonly attributes: Record<string, string>;
  readonly orderingKey: string;
  /** From 1 where the subscription has a dead-letter policy, and otherwise 0. */
  readonly deliveryAttempt: number;
  readonly #length: number;
  readonly #publishTimeMs: number;
  readonly #deliveryId: number;
  readonly #settle: Settle;
  #isSettled = false;
  #isNacked = false;

  /** @internal */
  constructor(
    settle: Settle,
    ...[deliveryId, id, data, flatAttributes, orderingKey, publishTimeMs, attempt]: Parameters<Factory["make"]>
  ) {
    this.#settle = settle;
    this.#deliveryId = deliveryId;
    this.#publishTimeMs = publishTimeMs;
    this.#length = data.length;
    this.id = id;
    // `data` is a view of the WebAssembly's memory, so it has to be copied.
    this.data = copyMessageData(data);
    this.attributes = flatAttributes
      ? Object.fromEntries(
          flatAttributes.flatMap((name, index) => (index % 2 ? [] : [[name, flatAttributes[index + 1]]])),
        )
      : {};
    this.orderingKey = orderingKey ?? "";
    this.deliveryAttempt = attempt;
  }

  /** The payload's size in bytes, as it was received. */
  get length(): number {
    return this.#length;
  }

  get publishTime(): Date {
    return new Date(this.#publishTimeMs);
  }

  /** @internal */
  get isNacked(): boolean {
    return this.#isNacked;
  }

  text(): string {
    return decoder.decode(this.data);
  }

  json<T = unknown>(): T {
    return JSON.parse(this.text()) as T;
  }

  ack(): void {
    void this.#settleDelivery(true, false);
  }

  nack(): void {
    void this.#settleDelivery(false, false);
  }

  /**
   * Acks, and resolves to `SUCCESS` when the server has accepted that, or to `INVALID` if the message was acked or
   * nacked before. With exactly-once delivery, `SUCCESS` means that it will not be redelivered.
   */
  ackWithResponse(): Promise<AckResponse> {
    return this.#settleWithResponse(true);
  }

  nackWithResponse(): Promise<AckResponse> {
    return this.#settleWithResponse(false);
  }

  #settleDelivery(isAck: boolean, awaitsResponse: boolean): Promise<void> | undefined {
    this.#isSettled = this.#deliveryId !== NO_DELIVERY_ID;
    this.#isNacked ||= !isAck;
    return this.#settle(this.#deliveryId, isAck, awaitsResponse);
  }

  async #settleWithResponse(isAck: boolean): Promise<AckResponse> {
    if (this.#isSettled) return AckResponses.Invalid;
    try {
      await this.#settleDelivery(isAck, true);
      return AckResponses.Success;
    } catch (error) {
      throw new AckError(error as PubSubError);
    }
  }
}

/** The WebAssembly calls `make` to create each message. */
export interface Factory {
  make(
    deliveryId: number,
    id: string,
    data: Uint8Array,
    attributes: string[] | undefined,
    orderingKey: string | undefined,
    publishTimeMs: number,
    attempt: number,
  ): Message;
}

export function createMessageFactory(settle: Settle = () => undefined): Factory {
  return { make: (...fields) => new Message(settle, ...fields) };
}
