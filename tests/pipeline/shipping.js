// A push endpoint on a free loopback port. It prints its URL.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

// Intentional bug: throws a TypeError if `payment.address` is null.
const formatLabel = (payment) => payment.address.toUpperCase();

const server = createServer(async (request, response) => {
  try {
    const { message } = await json(request);
    const payment = JSON.parse(Buffer.from(message.data, "base64"));
    response.end(formatLabel(payment));
  } catch (error) {
    response.writeHead(500).end(String(error));
  }
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
