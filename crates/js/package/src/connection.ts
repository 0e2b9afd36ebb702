import type { Core } from "./core.js";
import { Lazy } from "./lazy.js";
import { type PubSubOptions, createCore } from "./options.js";

/** @internal The state that one `PubSub` shares with its topics and subscriptions. */
export class Connection {
  readonly options: PubSubOptions;
  readonly core: Lazy<Core>;
  /** The subscriptions that are consuming. */
  readonly activeSubscriptions: Set<{ close(): Promise<void> }> = new Set();
  /** The senders that have unconfirmed messages. */
  readonly activeSenders: Set<{ flush(): Promise<void> }> = new Set();
  isOpen: boolean = true;

  constructor(options: PubSubOptions) {
    this.options = options;
    this.core = new Lazy(() => createCore(options));
  }

  /** Runs `action` on the WebAssembly client, or rejects if the connection is closed. */
  use<R>(action: (core: Core) => Promise<R>): Promise<R> {
    return this.isOpen ? this.core.use(action) : rejectAsClosed();
  }

  async close(): Promise<void> {
    // Subscriptions close first, because their handlers may still publish.
    await Promise.all([...this.activeSubscriptions].map((subscription) => subscription.close()));
    this.isOpen = false;
    // A publish that waits for the WebAssembly to load is not in `activeSenders` yet. This waits behind it.
    await this.core.use(async () => {}).catch(() => {});
    // A failed publish rejects its own promise.
    await Promise.allSettled([...this.activeSenders].map((sender) => sender.flush()));
  }
}

/** @internal */
export function rejectAsClosed(): Promise<never> {
  return Promise.reject(
    Object.assign(new Error("This PubSub client is closed."), { status: "FAILED_PRECONDITION", code: 9 }),
  );
}
