// A Cloudflare Worker that publishes each webhook that it receives.
import { PubSub } from "pubscope";

interface Env {
  PROJECT: string;
  /** For an emulator. */
  ENDPOINT?: string;
  /** A secret that holds a service account's key file. */
  KEY?: string;
}

let pubsub: PubSub | undefined;

export default {
  async fetch(request: Request, env: Env): Promise<Response> {
    pubsub ??= new PubSub({ projectId: env.PROJECT, apiEndpoint: env.ENDPOINT, credentials: env.KEY });
    const data = await request.arrayBuffer();
    const id = await pubsub.topic("webhooks").publishMessage({ data, attributes: { path: new URL(request.url).pathname } });
    return Response.json({ id }, { status: 202 });
  },
};
