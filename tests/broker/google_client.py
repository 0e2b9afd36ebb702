"""Google's Python client against the broker that PUBSUB_EMULATOR_HOST names."""

import queue
import sys
import time
import unittest
from datetime import datetime, timezone

import grpc
from google.api_core import exceptions
from google.cloud import pubsub_v1
from google.cloud.pubsub_v1.subscriber.exceptions import AcknowledgeStatus
from google.pubsub_v1.types import Encoding, PublishRequest, Schema

PROJECT = f"projects/{sys.argv.pop()}"
publisher = pubsub_v1.PublisherClient(publisher_options=pubsub_v1.types.PublisherOptions(enable_message_ordering=True))
subscriber = pubsub_v1.SubscriberClient()


class GoogleClient(unittest.TestCase):
    def create_subscription(self, **fields):
        self.topic = publisher.create_topic(name=f"{PROJECT}/topics/{self._testMethodName}").name
        request = {"name": f"{PROJECT}/subscriptions/{self._testMethodName}", "topic": self.topic, **fields}
        self.subscription = subscriber.create_subscription(request=request).name

    def publish(self, count, keys=0):
        sent = [publisher.publish(self.topic, b"%d" % n, ordering_key=f"k{n % keys}" if keys else "") for n in range(count)]
        return [future.result(20) for future in sent]

    def open_stream(self, callback, **options):
        stream = subscriber.subscribe(self.subscription, callback, **options)
        self.addCleanup(stream.cancel)
        return stream

    def test_a_seek_to_now_keeps_what_is_published_next(self):
        self.create_subscription()
        for _ in range(30):
            time_before = datetime.now(timezone.utc)
            publisher.api.publish(topic=self.topic, messages=[{"data": b"later"}])
            subscriber.seek(request={"subscription": self.subscription, "time": time_before})
            pulled = subscriber.pull(subscription=self.subscription, max_messages=9, return_immediately=True)
            self.assertEqual(len(pulled.received_messages), 1)

    def test_a_compressed_publish(self):
        self.create_subscription()
        request = PublishRequest(topic=self.topic, messages=[{"data": b"x" * 10_000}])
        publisher.transport.publish(request, compression=grpc.Compression.Gzip)
        [received] = subscriber.pull(subscription=self.subscription, max_messages=1).received_messages
        self.assertEqual(received.message.data, b"x" * 10_000)

    def test_ordering_holds_through_a_nack(self):
        self.create_subscription(enable_message_ordering=True)
        self.publish(300, keys=3)
        handled = queue.Queue()
        failed = set()

        def handle(message):
            if message.data == b"100" and not failed:
                failed.add(message.message_id)
                return message.nack()
            handled.put(int(message.data))
            message.ack()

        self.open_stream(handle)
        seen = []
        while len({n for n in seen}) < 300 or seen[::-1].index(298) > seen[::-1].index(100):
            seen.append(handled.get(timeout=20))
        # The messages after the nacked one are redelivered after it, in order.
        self.assertEqual([n for n in seen[seen.index(100) :] if n % 3 == 1], list(range(100, 300, 3)))
        self.assertEqual([n for n in seen if n % 3 == 0], list(range(0, 300, 3)))

    def test_flow_control_leaves_the_rest_for_others(self):
        self.create_subscription()
        self.publish(50)
        leased = queue.Queue()
        self.open_stream(leased.put, flow_control=pubsub_v1.types.FlowControl(max_messages=5))
        first = [leased.get(timeout=20) for _ in range(5)]
        time.sleep(0.5)
        others = subscriber.pull(subscription=self.subscription, max_messages=40).received_messages
        self.assertEqual(len(others), 40)
        for message in first:
            message.ack()
        self.assertEqual([leased.get(timeout=20).data for _ in range(5)].count(b"49"), 1)

    def test_exactly_once(self):
        self.create_subscription(enable_exactly_once_delivery=True)
        self.publish(1)
        [old] = subscriber.pull(subscription=self.subscription, max_messages=1).received_messages
        subscriber.modify_ack_deadline(subscription=self.subscription, ack_ids=[old.ack_id], ack_deadline_seconds=0)
        with self.assertRaises(exceptions.InvalidArgument) as raised:
            subscriber.acknowledge(subscription=self.subscription, ack_ids=[old.ack_id])
        self.assertEqual(dict(raised.exception.metadata), {old.ack_id: "PERMANENT_FAILURE_INVALID_ACK_ID"})
        ack_futures = queue.Queue()
        self.open_stream(lambda message: ack_futures.put(message.ack_with_response()))
        self.assertEqual(ack_futures.get(timeout=20).result(20), AcknowledgeStatus.SUCCESS)

    def test_a_stream_ends_with_its_subscription(self):
        self.create_subscription()
        stream = self.open_stream(print)
        time.sleep(0.5)
        subscriber.delete_subscription(subscription=self.subscription)
        self.assertRaises(exceptions.NotFound, stream.result, 20)

    def test_admin(self):
        self.create_subscription(labels={"a_b": "c"}, retry_policy={"minimum_backoff": {"seconds": 1, "nanos": 500_000_000}})
        push = {"push_endpoint": "http://127.0.0.1:1/", "no_wrapper": {"write_metadata": True}}
        patch = {"name": self.subscription, "ack_deadline_seconds": 42, "push_config": push}
        changed = subscriber.update_subscription(subscription=patch, update_mask={"paths": ["ack_deadline_seconds", "push_config"]})
        self.assertEqual((changed.ack_deadline_seconds, dict(changed.labels)), (42, {"a_b": "c"}))
        self.assertEqual(changed.retry_policy.minimum_backoff.total_seconds(), 1.5)
        self.assertTrue(changed.push_config.no_wrapper.write_metadata)
        subscriber.modify_push_config(subscription=self.subscription, push_config={})
        self.assertIn(self.topic, [topic.name for topic in publisher.list_topics(request={"project": PROJECT, "page_size": 1})])
        self.assertEqual(list(publisher.list_topic_subscriptions(topic=self.topic)), [self.subscription])

        self.publish(2)
        snapshot = subscriber.create_snapshot(name=f"{PROJECT}/snapshots/saved", subscription=self.subscription).name
        subscriber.seek(request={"subscription": self.subscription, "time": {"seconds": int(time.time()) + 60}})
        subscriber.seek(request={"subscription": self.subscription, "snapshot": snapshot})
        self.assertEqual(len(subscriber.pull(subscription=self.subscription, max_messages=9).received_messages), 2)

        policy = publisher.get_iam_policy(request={"resource": self.topic})
        policy.bindings.add(role="roles/pubsub.viewer", members=["allUsers"])
        publisher.set_iam_policy(request={"resource": self.topic, "policy": policy})
        self.assertEqual(publisher.get_iam_policy(request={"resource": self.topic}).bindings[0].role, "roles/pubsub.viewer")
        publisher.detach_subscription(request={"subscription": self.subscription})
        self.assertTrue(subscriber.get_subscription(subscription=self.subscription).detached)

    def test_schemas(self):
        schemas = pubsub_v1.SchemaServiceClient()
        proto = lambda fields: Schema(type_=Schema.Type.PROTOCOL_BUFFER, definition='syntax = "proto3"; message A { %s }' % fields)
        first = schemas.create_schema(parent=PROJECT, schema_id="order", schema=proto("int32 n = 1;"))
        schemas.commit_schema(name=first.name, schema=proto("int32 n = 1; string note = 2;"))
        self.assertEqual(len(list(schemas.list_schema_revisions(name=first.name))), 2)
        self.assertRaises(exceptions.InvalidArgument, schemas.validate_schema, parent=PROJECT, schema=proto("nonsense"))
        settings = {"schema": first.name, "encoding": Encoding.JSON, "last_revision_id": first.revision_id}
        topic = publisher.create_topic(request={"name": f"{PROJECT}/topics/typed", "schema_settings": settings}).name
        publisher.publish(topic, b'{"n": 1}').result(20)
        self.assertRaises(exceptions.InvalidArgument, publisher.publish(topic, b'{"note": "x"}').result, 20)


unittest.main()
