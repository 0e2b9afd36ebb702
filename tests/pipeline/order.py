"""Publishes the orders in the JSON array `sys.argv[1]` to the broker at PUBSUB_EMULATOR_HOST.

Intentional bug: a failed publish is only printed, so its order is lost.
"""

import json
import sys

from google.api_core.exceptions import GoogleAPICallError
from google.cloud import pubsub_v1

PUBLISH_TIMEOUT_SECONDS = 10

publisher = pubsub_v1.PublisherClient()
for order in json.loads(sys.argv[1]):
    topic = publisher.topic_path(order.pop("project"), "orders")
    payload = json.dumps(order).encode()
    future = publisher.publish(topic, payload, correlationId=order["id"], country=order["country"])
    try:
        future.result(PUBLISH_TIMEOUT_SECONDS)
    except GoogleAPICallError as error:
        print(order["id"], type(error).__name__)
