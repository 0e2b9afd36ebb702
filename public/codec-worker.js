// Decodes one payload off the main thread. The response is the decoded bytes, or an error message as a string.
import init, { run } from "./pubscope-codec.js";

addEventListener("message", async (/** @type {MessageEvent<[string, string, Uint8Array]>} */ { data }) => {
  try {
    await init({ module_or_path: new URL("pubscope-codec_bg.wasm", import.meta.url) });
    postMessage(run(...data));
  } catch (error) {
    postMessage(typeof error === "string" ? error : "the decoder gave up on it");
  }
});
