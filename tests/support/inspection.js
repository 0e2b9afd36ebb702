// The requests that the dashboard sends to pubscope, for tests that need no page.

export class InspectionClient {
  constructor(url) {
    this.url = url;
  }

  async sendRequest(request) {
    const path = request.readFullBacklog ? "action" : "inspection";
    const response = await fetch(`${this.url}/pubscope/${path}`, { method: "POST", body: JSON.stringify(request) });
    const body = await response.json();
    if (!response.ok) throw new Error(`${JSON.stringify(request)}: ${JSON.stringify(body)}`);
    return body;
  }

  /** Returns `"unknown"`, or an object with one of the keys `exact`, `lowerBound` and `estimated`. */
  async getBacklog(subscription) {
    const { samples } = await this.sendRequest({
      getSeries: { subscription, since: new Date(0), window: "300s", forceRefresh: true },
    });
    return samples.at(-1).stats.backlog ?? "unknown";
  }

  /** `methodName` is `browse` or `readFullBacklog`. */
  async readBacklog(methodName, subscription) {
    const readerId = Math.floor(Math.random() * 1e9);
    const result = { rows: [], omission: undefined };
    let cursor = null;
    do {
      const page = await this.sendRequest({ [methodName]: { subscription, readerId: readerId, cursor } });
      result.rows.push(...page.messages);
      result.omission ??= page.omission ?? undefined;
      cursor = page.nextCursor ?? null;
    } while (cursor !== null);
    await this.sendRequest({ closeReader: readerId });
    return result;
  }
}
