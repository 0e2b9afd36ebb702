import type { ClientRequest } from "node:http";
import { createRequire } from "node:module";
import type { PendingRequest, Http } from "./platform.js";

const requireModule = createRequire(import.meta.url);

/** Request buffers are reused, because allocating one per batch causes frequent garbage collections. */
const bufferPool: Buffer[] = [];
const MAX_POOLED_BUFFERS = 4;
const POOLED_BYTES = { min: 100_000, max: 2_100_000 };

function acquireBuffer(byteCount: number): Buffer {
  if (byteCount < POOLED_BYTES.min || byteCount > POOLED_BYTES.max) return Buffer.allocUnsafe(byteCount);
  return bufferPool.pop() ?? Buffer.allocUnsafe(POOLED_BYTES.max);
}

function releaseBuffer(buffer: Buffer): void {
  if (buffer.length === POOLED_BYTES.max && bufferPool.length < MAX_POOLED_BUFFERS) bufferPool.push(buffer);
}

export const http: Http = {
  start(method: string, url: string, headers: [string, string][], body: Uint8Array): PendingRequest {
    const { request: send } = requireModule(
      /^https:/i.test(url) ? "node:https" : "node:http",
    ) as typeof import("node:http");
    const request: ClientRequest = send(url, {
      method,
      headers: { ...Object.fromEntries(headers), "user-agent": "pubscope-js" },
    });
    const buffer = acquireBuffer(body.length);
    buffer.set(body);
    let isComplete = false;
    const chunks = new Promise<Uint8Array[]>((resolve, reject) => {
      // With several addresses to try, the error has a code and no message.
      const rejectWithError = ({ message, code }: NodeJS.ErrnoException): void => reject(new Error(message || code));
      request.on("error", rejectWithError).on("response", (response) => {
        const receivedChunks: Uint8Array[] = [];
        pendingRequest.status = response.statusCode ?? 0;
        response.on("data", (chunk: Buffer) => receivedChunks.push(chunk)).on("error", rejectWithError);
        response.on("end", () => {
          // A server may respond before it has read the request, and then the socket still reads from the buffer.
          isComplete = request.writableFinished;
          if (isComplete) releaseBuffer(buffer);
          resolve(receivedChunks);
        });
      });
    });
    const pendingRequest: PendingRequest = { chunks, status: 0, end: () => void (isComplete || request.destroy()) };
    request.end(buffer.subarray(0, body.length));
    return pendingRequest;
  },
};
