// The modules that wasm-bindgen generates, as far as the scripts in public/ use them.

declare module "*/pubscope-dashboard.js" {
  export default function init(options: { module_or_path: URL }): Promise<unknown>;
}

declare module "*/pubscope-codec.js" {
  export default function init(options: { module_or_path: URL }): Promise<unknown>;
  export function run(step: string, definition: string, payload: Uint8Array): Uint8Array;
}
