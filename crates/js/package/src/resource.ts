import type { Connection } from "./connection.js";
import {
  hasStatus,
  rejectCallback,
  rejectExtraArguments,
  requireString,
  requireSupportedOptions,
  serializeJson,
} from "./validation.js";

/** A resource with the REST API's fields. */
export interface Metadata {
  name: string;
  [field: string]: unknown;
}

export type Fields = Record<string, unknown>;
export type Collection = "topics" | "subscriptions" | "snapshots" | "schemas";

export interface GetOptions {
  /** Creates the resource, with default settings, if it is missing. */
  autoCreate?: boolean;
}

/** @internal Returns the response, or each page of a list. */
export async function sendAdminRequest(
  connection: Connection,
  method: string,
  collection: Collection,
  name: string,
  body: Fields = {},
  updateMask: string = "",
): Promise<Fields[]> {
  rejectCallback(body, method);
  const responses = await connection.use((core) =>
    core.admin(method, collection, requireString(name, "A name"), serializeJson(body, "The fields"), updateMask),
  );
  return responses.map((json) => JSON.parse(json) as Fields);
}

/** @internal */
export function collectItems<T>(pages: Fields[], collection: Collection): T[] {
  return pages.flatMap((page) => (page[collection] ?? []) as T[]);
}

/** A topic, subscription, snapshot or schema, which may or may not exist. */
export class Resource {
  /** An id in the client's project, or a full name. */
  readonly name: string;
  /** @internal */
  protected readonly connection: Connection;
  readonly #collection: Collection;

  /** @internal */
  constructor(connection: Connection, collection: Collection, name: string) {
    this.connection = connection;
    this.#collection = collection;
    this.name = name;
  }

  /** @internal */
  protected async sendRequest(method: string, body?: Fields, updateMask?: string): Promise<Metadata> {
    return (
      await sendAdminRequest(this.connection, method, this.#collection, this.name, body, updateMask)
    )[0] as Metadata;
  }

  /** @internal */
  protected async listItems<T>(method: string, itemCollection: Collection): Promise<T[]> {
    return collectItems(await sendAdminRequest(this.connection, method, this.#collection, this.name), itemCollection);
  }

  /** @internal */
  protected async getOrCreate(
    options: GetOptions | undefined,
    create: () => Promise<[unknown, Metadata]>,
  ): Promise<[this, Metadata]> {
    requireSupportedOptions(options, ["autoCreate"], "get");
    try {
      return [this, await this.sendRequest("get")];
    } catch (error) {
      if (!options?.autoCreate || !hasStatus(error, "NOT_FOUND")) throw error;
    }
    try {
      const [, metadata] = await create();
      return [this, metadata];
    } catch (error) {
      if (!hasStatus(error, "ALREADY_EXISTS")) throw error;
    }
    // Another process created it between the two requests.
    return [this, await this.sendRequest("get")];
  }

  async getMetadata(...extraArguments: never[]): Promise<[Metadata]> {
    rejectExtraArguments(extraArguments, "getMetadata");
    return [await this.sendRequest("get")];
  }

  /** Changes the fields given, and no others. For topics and subscriptions. */
  async setMetadata(fields: Fields, ...extraArguments: never[]): Promise<[Metadata]> {
    rejectExtraArguments(extraArguments, "setMetadata");
    return [await this.sendRequest("update", fields, Object.keys(fields).join(","))];
  }

  async exists(...extraArguments: never[]): Promise<[boolean]> {
    rejectExtraArguments(extraArguments, "exists");
    try {
      await this.sendRequest("get");
      return [true];
    } catch (error) {
      if (hasStatus(error, "NOT_FOUND")) return [false];
      throw error;
    }
  }

  async delete(...extraArguments: never[]): Promise<void> {
    rejectExtraArguments(extraArguments, "delete");
    await this.sendRequest("delete");
  }
}

export class Schema extends Resource {
  async create(type: "AVRO" | "PROTOCOL_BUFFER", definition: string, ...extraArguments: never[]): Promise<Metadata> {
    rejectExtraArguments(extraArguments, "create");
    return this.sendRequest("create", { type, definition });
  }

  /** Adds a revision. */
  async commit(type: "AVRO" | "PROTOCOL_BUFFER", definition: string): Promise<Metadata> {
    return this.sendRequest("commit", { type, definition });
  }

  async revisions(): Promise<Metadata[]> {
    return this.listItems("revisions", "schemas");
  }
}
