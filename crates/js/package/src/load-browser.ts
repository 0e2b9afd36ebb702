import type { Platform } from "./platform.js";

export const platform: Platform = { wasm: new URL("./core_bg.wasm", import.meta.url) };
