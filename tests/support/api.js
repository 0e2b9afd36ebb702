// A plain REST client that shares no code with pubscope's own.

export const encodeBase64 = (data) => Buffer.from(data).toString("base64");
export const decodeText = (received) => Buffer.from(received.message.data ?? "", "base64").toString();
export const generateArray = (count, createItem) => Array.from({ length: count }, (_, index) => createItem(index));

export class Api {
  constructor(url, project) {
    Object.assign(this, { url, project });
  }

  getResourceName(collection, id) {
    return `projects/${this.project}/${collection}/${id}`;
  }

  /** Returns the response's JSON, which for a failure has `error`. */
  async sendRequest(method, path, body) {
    const request = {
      method,
      headers: { "content-type": "application/json" },
      ...(body && { body: JSON.stringify(body) }),
    };
    return (await fetch(`${this.url}/v1/projects/${this.project}/${path}`, request)).json();
  }

  async callMethod(method, path, body) {
    const response = await this.sendRequest(method, path, body);
    if (response.error) throw new Error(`${method} ${path}: ${JSON.stringify(response.error)}`);
    return response;
  }

  createTopic(id, fields = {}) {
    return this.callMethod("PUT", `topics/${id}`, fields);
  }

  /** Also creates the topics. `deadLetterTopic` is a topic id, and sets a dead-letter policy of five attempts. */
  async createSubscription(id, topic, { deadLetterTopic, ...fields } = {}) {
    for (const topicId of [topic, deadLetterTopic].filter(Boolean))
      await this.sendRequest("PUT", `topics/${topicId}`, {});
    const deadLetterPolicy = deadLetterTopic && {
      deadLetterTopic: this.getResourceName("topics", deadLetterTopic),
      maxDeliveryAttempts: 5,
    };
    return this.callMethod("PUT", `subscriptions/${id}`, {
      topic: this.getResourceName("topics", topic),
      deadLetterPolicy,
      ...fields,
    });
  }

  /** A message is text, or has `data` as text or bytes. */
  async publish(topic, messages) {
    const encoded = messages
      .map((message) => (typeof message === "string" ? { data: message } : message))
      .map((message) => ({ ...message, data: encodeBase64(message.data ?? "") }));
    const ids = [];
    for (let offset = 0; offset < encoded.length; offset += 1000) {
      ids.push(
        ...(
          await this.callMethod("POST", `topics/${topic}:publish`, { messages: encoded.slice(offset, offset + 1000) })
        ).messageIds,
      );
    }
    return ids;
  }

  /** Pulls until it has `maxMessages`, or a response is empty. */
  async pull(subscription, maxMessages = 1e9) {
    const received = [];
    while (received.length < maxMessages) {
      const request = { maxMessages: Math.min(1000, maxMessages - received.length), returnImmediately: true };
      const { receivedMessages } = await this.callMethod("POST", `subscriptions/${subscription}:pull`, request);
      if (!receivedMessages) break;
      received.push(...receivedMessages);
    }
    return received;
  }

  ack(subscription, received) {
    return this.callMethod("POST", `subscriptions/${subscription}:acknowledge`, {
      ackIds: received.map((lease) => lease.ackId),
    });
  }

  nack(subscription, received) {
    return this.callMethod("POST", `subscriptions/${subscription}:modifyAckDeadline`, {
      ackIds: received.map((lease) => lease.ackId),
      ackDeadlineSeconds: 0,
    });
  }

  /** Nacks every message until it is dead-lettered. */
  async nackUntilDeadLettered(subscription) {
    for (let received = await this.pull(subscription); received.length > 0; received = await this.pull(subscription)) {
      await this.nack(subscription, received);
    }
  }

  async listResources(collection) {
    return (await this.callMethod("GET", `${collection}?pageSize=10000`))[collection] ?? [];
  }
}
