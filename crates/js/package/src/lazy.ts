import { loadWasm } from "./loading.js";

/** Creates a WebAssembly object when it is first used. Uses run in the order of the calls. */
export class Lazy<T> {
  #value: T | undefined;
  #waitingCount = 0;
  #lastLoad: Promise<unknown> | undefined;
  readonly #create: () => T;

  constructor(create: () => T) {
    this.#create = create;
  }

  /** Requires the WebAssembly to be loaded. */
  get value(): T {
    return (this.#value ??= this.#create());
  }

  use<R>(action: (value: T) => Promise<R>): Promise<R> {
    const load = loadWasm() ?? (this.#waitingCount > 0 ? this.#lastLoad : undefined);
    if (load) {
      this.#lastLoad = load;
      this.#waitingCount++;
      return load.finally(() => this.#waitingCount--).then(() => action(this.value));
    }
    try {
      return action(this.value);
    } catch (error) {
      return Promise.reject(error);
    }
  }
}
