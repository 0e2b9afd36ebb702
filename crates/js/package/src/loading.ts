import { platform } from "#load";
import init, { initSync } from "./core.js";

const { wasm } = platform;
let pendingLoad: Promise<unknown> | undefined;
let isLoaded = !(wasm instanceof URL);
if (isLoaded) initSync({ module: wasm });

/** Returns the pending load, or `undefined` if the WebAssembly is loaded. The next call retries a failed load. */
export function loadWasm(): Promise<unknown> | undefined {
  if (isLoaded) return undefined;
  pendingLoad ??= init({ module_or_path: wasm })
    .then(() => (isLoaded = true))
    .finally(() => (pendingLoad = undefined));
  return pendingLoad;
}
