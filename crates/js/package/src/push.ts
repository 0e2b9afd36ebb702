import { Verifier, parsePush as parse } from "./core.js";
import { Lazy } from "./lazy.js";
import { type Message, createMessageFactory } from "./message.js";
import { requireString, requireSupportedOptions } from "./validation.js";

export interface Pushed {
  /** Respond with a status of 200 or 204 to ack it; `ack` and `nack` do nothing here. */
  message: Message;
  subscription: string;
}

const lazyMessageFactory = new Lazy(createMessageFactory);

/** Reads a push request. Set `unwrapped` for a subscription with no wrapper that does not write metadata. */
export async function parsePush(request: Request, options: { unwrapped?: boolean } = {}): Promise<Pushed> {
  requireSupportedOptions(options, ["unwrapped"], "parsePush");
  const headers = [...request.headers].flat();
  const body = new Uint8Array(await request.arrayBuffer());
  const [message, subscription] = await lazyMessageFactory.use(async (messageFactory) =>
    parse(messageFactory, headers, body, options.unwrapped ?? false),
  );
  return { message, subscription };
}

export interface VerifierOptions {
  /** The audience of the subscription's `oidcToken`, which by default is the endpoint's URL. */
  audience: string;
  /** The service account that the subscription signs as. */
  email: string;
  /** For tests that sign their own tokens. */
  keysUrl?: string;
}

/** Checks that Google sent a push request. Reuse one instance, since it caches Google's keys. */
export class PushVerifier {
  readonly #verifier: Lazy<Verifier>;

  constructor(options: VerifierOptions) {
    requireSupportedOptions(options, ["audience", "email", "keysUrl"], "PushVerifier");
    const { audience, email, keysUrl } = options;
    this.#verifier = new Lazy(
      () =>
        new Verifier(
          requireString(audience, "audience"),
          requireString(email, "email"),
          keysUrl && requireString(keysUrl, "keysUrl"),
        ),
    );
  }

  /** Rejects with `UNAUTHENTICATED` unless the token's signature, issuer, audience, email and expiry are all valid. */
  verify(request: Request): Promise<void> {
    return this.#verifier.use((verifier) => verifier.verify(request.headers.get("authorization") ?? undefined));
  }
}
