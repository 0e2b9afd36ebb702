/** What differs between runtimes. Each `load-*.ts` exports one, and package.json selects it. */
export interface Platform {
  /** The WebAssembly: its bytes, a compiled module, or its URL. */
  wasm: BufferSource | WebAssembly.Module | URL;
  /** Replaces `fetch`. */
  http?: Http;
  /** Whether the runtime cancels a request's timers and I/O once its response is sent. */
  hasRequestScopedIo?: boolean;
  /**
   * The default retry and recovery timeouts, where the runtime would cancel the work before the standard ones expire.
   */
  defaultTimeoutMs?: number;
  /** Unset where there is no file system. */
  readTextFile?: (path: string) => string;
}

export interface Http {
  /** `body` is a view of the WebAssembly's memory, which is valid only during this call. */
  start(method: string, url: string, headers: [string, string][], body: Uint8Array): PendingRequest;
}

export interface PendingRequest {
  /** The response's body. */
  chunks: Promise<Uint8Array[]>;
  /** The HTTP status. It is set before `chunks` resolves. */
  status: number;
  /** Aborts the request if it is still in flight. */
  end(): void;
}
