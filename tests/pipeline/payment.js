// Consumes the subscription `payment` at PUBSUB_EMULATOR_HOST, and publishes to `payments` and `receipts`.
import { PubSub } from "@google-cloud/pubsub";

const client = new PubSub({ projectId: "shop", apiEndpoint: process.env.PUBSUB_EMULATOR_HOST, emulatorMode: true });

async function handleOrder(message) {
  const order = JSON.parse(message.data);
  // Intentional bug: a voucher is acked, and no payment is published.
  if (order.method === "voucher") return message.ack();
  // Intentional bug: the promise never settles, so the client extends the lease indefinitely.
  if (order.method === "transfer") await new Promise(() => {});

  const attributes = { correlationId: order.id };
  const payment = { id: order.id, address: order.address || null };
  await client.topic("payments").publishMessage({ json: payment, attributes });
  if (order.email) await client.topic("receipts").publishMessage({ json: { id: order.id }, attributes });
  message.ack();
}

client.subscription("payment").on("message", handleOrder);
