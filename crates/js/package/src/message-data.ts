import { createInvalidArgumentError } from "./validation.js";

/** A payload. It is a `Buffer` where the runtime has that class, and has `Buffer`'s `toString` everywhere. */
export interface MessageData extends Uint8Array {
  /** The default encoding is `utf8`. */
  toString(encoding?: "utf8" | "utf-8" | "base64" | "hex" | "latin1" | "binary", start?: number, end?: number): string;
}

const NodeBuffer = (globalThis as { Buffer?: { from(bytes: Uint8Array): MessageData } }).Buffer;
/** Keeps a byte order mark, as `Buffer` does. */
const utf8Decoder = new TextDecoder("utf-8", { ignoreBOM: true });

function decodeLatin1(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
}

class PortableBuffer extends Uint8Array {
  override toString(encoding: string = "utf8", start?: number, end?: number): string {
    const bytes = this.subarray(start, end);
    switch (encoding.toLowerCase()) {
      case "utf8":
      case "utf-8":
        return utf8Decoder.decode(bytes);
      case "base64":
        return btoa(decodeLatin1(bytes));
      case "hex":
        return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
      case "latin1":
      case "binary":
        return decodeLatin1(bytes);
      default:
        throw createInvalidArgumentError(
          `The encoding "${encoding}" is not supported. Use utf8, base64, hex or latin1.`,
        );
    }
  }
}

/** @internal */
export function copyMessageData(bytes: Uint8Array): MessageData {
  return NodeBuffer ? NodeBuffer.from(bytes) : new PortableBuffer(bytes);
}
