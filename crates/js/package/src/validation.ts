// The WebAssembly trusts the types that it is given, so arguments are checked here.

/** The error that this package throws and rejects with. */
export interface PubSubError extends Error {
  /** Google's status, such as `NOT_FOUND`. */
  status: string;
  /** The same as gRPC's number. */
  code: number;
}

export function createInvalidArgumentError(message: string): PubSubError {
  return Object.assign(new Error(message), { status: "INVALID_ARGUMENT", code: 3 });
}

export function hasStatus(error: unknown, status: string): boolean {
  return (error as Partial<PubSubError> | undefined)?.status === status;
}

export function requireString(value: unknown, name: string): string {
  if (typeof value !== "string") throw createInvalidArgumentError(`${name} must be a string.`);
  return value;
}

export function serializeJson(value: unknown, name: string): string {
  try {
    return requireString(JSON.stringify(value), "JSON");
  } catch (error) {
    throw createInvalidArgumentError(`${name} can't be written as JSON: ${(error as Error).message}`);
  }
}

const MAX_INT32 = 2 ** 31 - 1;

export function parseOptionalNumber(value: unknown, name: string): number | undefined {
  if (value === undefined) return undefined;
  if (typeof value !== "number" || !(value >= 0))
    throw createInvalidArgumentError(`${name} must be a number of 0 or more.`);
  return Math.min(value, MAX_INT32);
}

/** Returns `seconds` in milliseconds. */
export function parseOptionalSeconds(seconds: unknown, name: string): number | undefined {
  const checkedSeconds = parseOptionalNumber(seconds, name);
  return checkedSeconds === undefined ? undefined : Math.min(checkedSeconds * 1000, MAX_INT32);
}

/** Throws if `options` has a defined property that is not in `supportedNames`. `owner` names the call in the error. */
export function requireSupportedOptions(options: unknown, supportedNames: readonly string[], owner: string): void {
  if (options === undefined || options === null) return;
  rejectCallback(options, owner);
  if (typeof options !== "object") throw createInvalidArgumentError(`The options of ${owner} must be an object.`);
  for (const name of Object.keys(options)) {
    if (supportedNames.includes(name) || (options as Record<string, unknown>)[name] === undefined) continue;
    const hint =
      supportedNames.length > 0 ? `The supported options are ${supportedNames.join(", ")}.` : "It has no options.";
    throw createInvalidArgumentError(`${owner} does not support the option "${name}". ${hint}`);
  }
}

/** Google's client also takes a callback in place of returning a promise. Here it would never be called. */
export function rejectCallback(argument: unknown, owner: string): void {
  if (typeof argument === "function")
    throw createInvalidArgumentError(`${owner} does not support a callback. It returns a promise.`);
}

/** Throws for the call options and the callback that Google's client takes after a method's own arguments. */
export function rejectExtraArguments(extraArguments: readonly unknown[], owner: string): void {
  for (const argument of extraArguments) {
    if (typeof argument === "object" || typeof argument === "function") requireSupportedOptions(argument, [], owner);
  }
}
