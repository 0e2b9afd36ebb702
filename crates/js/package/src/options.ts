import { platform } from "#load";
import { Core } from "./core.js";
import {
  createInvalidArgumentError,
  parseOptionalNumber,
  parseOptionalSeconds,
  requireString,
  requireSupportedOptions,
} from "./validation.js";

export interface PubSubOptions {
  /** The default is the key's project, then `GOOGLE_CLOUD_PROJECT`. */
  projectId?: string;
  /** The default is `PUBSUB_EMULATOR_HOST`, then Google Cloud. */
  apiEndpoint?: string;
  /** With `true`, no credentials are sent. The default is `true` if the endpoint comes from `PUBSUB_EMULATOR_HOST`. */
  emulatorMode?: boolean;
  /** A service account's key file, as text or parsed. For servers and edge runtimes, never for a web page. */
  credentials?: string | { client_email: string; private_key: string; private_key_id?: string; project_id?: string };
  /** The path of a service account's JSON key file. For Node and Deno. */
  keyFilename?: string;
  /** The same as `keyFilename`. Google's client takes both. */
  keyFile?: string;
  /** Returns an OAuth access token. It is called before each request. */
  token?: () => string | Promise<string>;
  /** How long a publish or an ack is retried. The default is 600, and 25 in a Worker. */
  retryTimeoutSeconds?: number;
  /**
   * Payloads over `threshold` bytes (1 MB) go to the first bucket. Subscribers read from these buckets and no others.
   */
  claimCheck?: { buckets: string[]; threshold?: number; apiEndpoint?: string };
}

const OPTION_NAMES: readonly (keyof PubSubOptions)[] = [
  "projectId",
  "apiEndpoint",
  "emulatorMode",
  "credentials",
  "keyFilename",
  "keyFile",
  "token",
  "retryTimeoutSeconds",
  "claimCheck",
];

interface RuntimeGlobals {
  process?: { env: Record<string, string | undefined> };
  Deno?: { permissions: { querySync(descriptor: object): { state: string } } };
}

function readEnvironmentVariable(name: string): string | undefined {
  const runtime = globalThis as RuntimeGlobals;
  // Without the permission, Deno would prompt for it.
  if (runtime.Deno && runtime.Deno.permissions.querySync({ name: "env", variable: name }).state !== "granted")
    return undefined;
  return runtime.process?.env[name] || undefined;
}

/** @internal */
export function validateOptions(options: PubSubOptions): void {
  requireSupportedOptions(options, OPTION_NAMES, "PubSub");
  requireSupportedOptions(options.claimCheck, ["buckets", "threshold", "apiEndpoint"], "claimCheck");
  if ((options.keyFilename ?? options.keyFile) && !platform.readTextFile) {
    throw createInvalidArgumentError("keyFilename requires a file system. Pass the key file's text as credentials.");
  }
}

/** Returns the text of the service account's key, if there is one. */
function readKey({ credentials, keyFilename, keyFile }: PubSubOptions, isEmulator: boolean): string | undefined {
  if (credentials)
    return typeof credentials === "object" ? JSON.stringify(credentials) : requireString(credentials, "credentials");
  const path = keyFilename ?? keyFile;
  if (!path) return undefined;
  try {
    return platform.readTextFile?.(requireString(path, "keyFilename"));
  } catch (error) {
    // With an emulator the key could only supply the project, and a development machine often lacks the file.
    if (isEmulator) return undefined;
    // The error's message would quote `path`, which may be a key passed by mistake.
    throw createInvalidArgumentError(
      `The file that keyFilename names can't be read (${(error as { code?: unknown }).code}).`,
    );
  }
}

/** @internal Returns the retry timeout in milliseconds, or `undefined` for the Rust client's default. */
export function getRetryTimeoutMs(options: PubSubOptions): number | undefined {
  return parseOptionalSeconds(options.retryTimeoutSeconds, "retryTimeoutSeconds") ?? platform.defaultTimeoutMs;
}

/** @internal */
export function createCore(options: PubSubOptions): Core {
  const { projectId, apiEndpoint, emulatorMode, token, claimCheck } = options;
  const emulatorHost = apiEndpoint === undefined ? readEnvironmentVariable("PUBSUB_EMULATOR_HOST") : undefined;
  // An emulator from the environment gets no credentials, so that one program runs in both places.
  const isEmulator = emulatorMode ?? emulatorHost !== undefined;
  const key = readKey(options, isEmulator);
  const project =
    projectId ?? /"project_id"\s*:\s*"([^"]+)"/.exec(key ?? "")?.[1] ?? readEnvironmentVariable("GOOGLE_CLOUD_PROJECT");
  if (token !== undefined && typeof token !== "function")
    throw createInvalidArgumentError("token must be a function that returns a token.");
  const core = new Core(
    requireString(apiEndpoint ?? emulatorHost ?? "https://pubsub.googleapis.com", "apiEndpoint"),
    requireString(project, "projectId"),
    isEmulator ? undefined : key,
    isEmulator ? undefined : token,
    platform.http,
    getRetryTimeoutMs(options),
  );
  if (claimCheck) {
    if (!Array.isArray(claimCheck.buckets))
      throw createInvalidArgumentError("claimCheck.buckets must be a list of bucket names.");
    const buckets = claimCheck.buckets.map((bucket) => requireString(bucket, "A bucket"));
    const storageEndpoint = claimCheck.apiEndpoint && requireString(claimCheck.apiEndpoint, "claimCheck.apiEndpoint");
    core.useClaimCheck(buckets, parseOptionalNumber(claimCheck.threshold, "threshold"), storageEndpoint);
  }
  return core;
}
