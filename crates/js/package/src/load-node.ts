import { readFileSync } from "node:fs";
import { http } from "./node-http.js";
import type { Platform } from "./platform.js";

export const platform: Platform = {
  wasm: readFileSync(new URL("core_bg.wasm", import.meta.url)),
  http,
  readTextFile: (path: string): string => readFileSync(path, "utf8"),
};
