// A push endpoint for Workers or Deno, which accepts only what Google signed for it.
import { type PubSubError, PushVerifier, parsePush } from "pubscope";

interface Env {
  AUDIENCE: string;
  EMAIL: string;
  /** For tests that sign their own tokens. */
  KEYS_URL?: string;
}

let verifier: PushVerifier | undefined;

export default {
  async fetch(request: Request, env: Env): Promise<Response> {
    verifier ??= new PushVerifier({ audience: env.AUDIENCE, email: env.EMAIL, keysUrl: env.KEYS_URL });
    try {
      await verifier.verify(request);
      const { message } = await parsePush(request);
      return new Response(`Handled ${message.id}: ${message.text()}`);
    } catch (error) {
      const { status, message } = error as PubSubError;
      return new Response(message, { status: status === "UNAUTHENTICATED" ? 401 : status === "INVALID_ARGUMENT" ? 400 : 503 });
    }
  },
};
