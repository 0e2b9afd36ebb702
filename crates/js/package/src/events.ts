import type { Message } from "./message.js";
import { type PubSubError, createInvalidArgumentError } from "./validation.js";

/** The events of a subscription, and their listeners. */
export interface SubscriptionEvents {
  message: (message: Message) => unknown;
  error: (error: PubSubError) => void;
  /** Consuming has ended, and the acks are sent. */
  close: () => void;
  /** An error that is retried or that affects one message. The `error` listeners get it too. */
  debug: (event: { message: string; error: PubSubError }) => void;
}

export type EventName = keyof SubscriptionEvents;

interface Registration {
  listener: (...values: never[]) => unknown;
  isOnce: boolean;
}

/**
 * @internal The listeners of one subscription. The arrays are replaced, never changed, so a listener may add or remove
 * others.
 */
export class ListenerRegistry {
  readonly #registrations: Record<EventName, Registration[]> = { message: [], error: [], close: [], debug: [] };

  add(event: EventName, listener: Registration["listener"], isOnce: boolean): void {
    if (!Object.hasOwn(this.#registrations, event)) {
      throw createInvalidArgumentError(
        `A subscription has no event "${String(event)}". The events are ${Object.keys(this.#registrations).join(", ")}.`,
      );
    }
    if (typeof listener !== "function") throw createInvalidArgumentError("A listener must be a function.");
    // A listener that is added twice is called once.
    this.remove(event, listener);
    this.#registrations[event] = [...this.#registrations[event], { listener, isOnce }];
  }

  /** Without `listener`, removes all listeners of `event`. Without `event`, those of every event. */
  remove(event?: EventName, listener?: Registration["listener"]): void {
    for (const name of Object.keys(this.#registrations) as EventName[]) {
      if (event !== undefined && event !== name) continue;
      this.#registrations[name] = this.#registrations[name].filter(
        (registration) => listener && registration.listener !== listener,
      );
    }
  }

  getCount(event: EventName): number {
    return this.#registrations[event]?.length ?? 0;
  }

  /** Calls `invoke` with each listener of `event`, and removes those that were added with `once`. */
  forEach<Event extends EventName>(event: Event, invoke: (listener: SubscriptionEvents[Event]) => void): void {
    for (const { listener, isOnce } of this.#registrations[event]) {
      if (isOnce) this.remove(event, listener);
      invoke(listener as SubscriptionEvents[Event]);
    }
  }
}
