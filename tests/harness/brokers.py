"""Brokers that we did not write, read by a consumer that we did not write."""

import ctypes
import json
from pathlib import Path

import confluent_kafka
import jsonschema

from harness import REPOSITORY, until
from harness.agent import exact_json

RAW_TOPIC = "telemetry.raw"
SCHEMA = json.loads((REPOSITORY / "docs" / "messages.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


class Broker:
    port: int
    # Whether a fetch lasts for its whole wait, even if a message arrives.
    holds_fetches = False

    def __init__(self):
        self.topics = {}

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def inside(self):
        """Where the tests' own clients connect."""
        return self.address

    def topic(self, name=RAW_TOPIC, **options):
        if name not in self.topics:
            self.create(name, **options)
        return self.reader(name)

    def reader(self, name):
        """Of a topic that exists."""
        if name not in self.topics:
            self.topics[name] = Topic(self.inside, name)
        return self.topics[name]

    def produce(self, name, messages, **properties):
        """Spreads the messages over the topic's partitions."""
        partitions = self.topic(name).partitions
        placed = [(index % partitions, it) for index, it in enumerate(messages)]
        self.produce_to(name, placed, **properties)

    def produce_to(self, name, placed, **properties):
        """Each message comes after its partition."""
        settings = {"bootstrap.servers": self.inside, "log_level": 0} | properties
        producer = confluent_kafka.Producer(settings)
        for partition, message in placed:
            value = json.dumps(message) if isinstance(message, dict) else message
            producer.produce(name, value, partition=partition)
        assert producer.flush(30) == 0

    def close(self):
        for topic in self.topics.values():
            topic.consumer.close()


class MockCluster(Broker):
    """librdkafka's. The Python binding lacks its controls, so they are called directly."""

    PRODUCE, OFFSET_FETCH = 0, 9
    holds_fetches = True

    def __init__(self, partitions=4):
        super().__init__()
        self.partitions = partitions
        libraries = Path(confluent_kafka.__file__).parent.with_suffix(".libs")
        self.library = ctypes.CDLL(next(libraries.glob("librdkafka*")))
        settings = self._call("conf_new")
        self._call("conf_set", settings, b"log_level", b"0", None, 0)
        self.owner = self._call("new", 0, settings, None, 0)
        self.cluster = self._call("mock_cluster_new", self.owner, 1)
        address = ctypes.string_at(self._call("mock_cluster_bootstraps", self.cluster))
        self.port = int(address.split(b":")[1])

    def create(self, name, partitions=None):
        partitions = partitions or self.partitions
        self._call("mock_topic_create", self.cluster, name.encode(), partitions, 1)

    def answer_produce_with(self, errors):
        """The next requests get these, and then all pass again. 0 lets one pass."""
        self._call("mock_clear_request_errors", self.cluster, self.PRODUCE)
        codes, count = (ctypes.c_int * len(errors))(*errors), ctypes.c_size_t(len(errors))
        self._call("mock_push_request_errors_array", self.cluster, self.PRODUCE, count, codes)

    def withdraw(self, api_key):
        """Requests of this kind then fail in the client, as they do after a refused login."""
        self._call("mock_set_apiversion", self.cluster, api_key, -1, -1)

    def expire(self, name, partition, before):
        arguments = name.encode(), partition, ctypes.c_int64(before)
        self._call("mock_partition_delete_records", self.cluster, *arguments)

    def close(self):
        super().close()
        self._call("mock_cluster_destroy", self.cluster)
        self._call("destroy", self.owner)

    def _call(self, name, *arguments):
        function = getattr(self.library, f"rd_kafka_{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))


class Topic:
    """Everything on a topic so far."""

    def __init__(self, address, name):
        self.name = name
        self.consumer = confluent_kafka.Consumer(
            {
                "bootstrap.servers": address,
                "group.id": "tests",
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 100,
                "log_level": 0,
            }
        )
        partitions = until(
            lambda: self.consumer.list_topics(name, timeout=20).topics[name].partitions, name
        )
        self.partitions = len(partitions)
        self.consumer.assign([confluent_kafka.TopicPartition(name, it, 0) for it in partitions])
        self.messages = []
        self.values = []
        self.shapes = set()

    def fetch(self):
        while batch := self.consumer.consume(10_000, 0):
            for message in batch:
                if not message.error():
                    self.messages.append(message)
                    self.values.append(exact_json(message.value()))
                    self._validate(self.values[-1])
        return self.values

    def _validate(self, value):
        """Every test checks the schema, on each shape of message that it sees."""
        shape = (*value, value.get("event"), value.get("reason"), value.get("clock"))
        if "schemaVersion" in value and shape not in self.shapes:
            self.shapes.add(shape)
            VALIDATOR.validate(value)
            assert value.keys() <= SCHEMA["properties"].keys(), "a field is not in the schema"

    def records(self):
        """By seq, each once. A resend must have the same bytes."""
        by_seq = {}
        for value, message in zip(self.fetch(), self.messages, strict=True):
            first = by_seq.setdefault(value["seq"], (value, message.value()))
            assert first[1] == message.value()
        return {seq: value for seq, (value, _) in sorted(by_seq.items())}

    def through(self, seq):
        """Waits for every record up to `seq`."""
        until(lambda: self.records().keys() >= set(range(1, seq + 1)), f"every seq up to {seq}")
        return self.records()

    def readings(self, device, count=1):
        return self.matching(count, kind="reading", deviceId=device)

    def events(self, event, count=1, **fields):
        return self.matching(count, kind="event", event=event, **fields)

    def matching(self, count, **fields):
        """Waits for at least `count` records that have these fields."""

        def found():
            return [it for it in self.records().values() if fields.items() <= it.items()]

        until(lambda: len(found()) >= count, f"{count} records with {fields}")
        return found()
