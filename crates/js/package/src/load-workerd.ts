// workerd compiles an imported module, and forbids compiling one from bytes.
import * as imported from "./core_bg.wasm";
import type { Platform } from "./platform.js";

export const platform: Platform = {
  wasm: (imported as unknown as { default: WebAssembly.Module }).default,
  hasRequestScopedIo: true,
  // A Worker's `waitUntil` work is cancelled 30 s after the response.
  defaultTimeoutMs: 25_000,
};
