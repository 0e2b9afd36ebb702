import init from "./pubscope-dashboard.js";

await init({ module_or_path: new URL("pubscope-dashboard_bg.wasm", import.meta.url) });
