import { readFileSync } from "node:fs";
import type { Platform } from "./platform.js";

export const platform: Platform = {
  wasm: readFileSync(new URL("core_bg.wasm", import.meta.url)),
  readTextFile: (path: string): string => readFileSync(path, "utf8"),
};
