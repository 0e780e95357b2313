"""Brokers that we did not write, read by a consumer that we did not write."""

import json
import os
import subprocess

import confluent_kafka

from harness import connect, free_port, until
from harness.agent import exact_json

RAW_TOPIC = "telemetry.raw"


class Broker:
    port: int

    def __init__(self):
        self.topics = {}

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def topic(self, name=RAW_TOPIC):
        if name not in self.topics:
            self.create(name)
            self.topics[name] = Topic(self.address, name)
        return self.topics[name]

    def produce(self, name, messages, **properties):
        """Spreads the messages over the topic's partitions."""
        partitions = self.topic(name).partitions
        settings = {"bootstrap.servers": self.address, "log_level": 0} | properties
        producer = confluent_kafka.Producer(settings)
        for index, message in enumerate(messages):
            value = json.dumps(message) if isinstance(message, dict) else message
            producer.produce(name, value, partition=index % partitions)
        assert producer.flush(30) == 0

    def close(self):
        for topic in self.topics.values():
            topic.consumer.close()


class MockCluster(Broker):
    """librdkafka's. Its topics have four partitions."""

    def __init__(self):
        super().__init__()
        self.owner = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
        [broker] = self.owner.list_topics(timeout=20).brokers.values()
        self.port = broker.port

    def create(self, name):
        self.owner.list_topics(name, timeout=20)


class Tansu(Broker):
    def __init__(self, directory):
        super().__init__()
        directory.mkdir()
        self.port = free_port()
        self.url = f"tcp://{self.address}"
        options = ["--listener-url", self.url, "--advertised-listener-url", self.url]
        self.process = subprocess.Popen(
            [os.environ["TANSU"], "broker", "--silent", *options]
            + ["--storage-engine", "sqlite://tansu.db"],
            cwd=directory,
            env={},
        )
        connect(self.port).close()

    def create(self, name):
        options = ["--broker", self.url, "--partitions", "3", name]
        subprocess.run([os.environ["TANSU"], "topic", "create", *options], check=True, env={})

    def close(self):
        super().close()
        self.process.kill()
        self.process.wait()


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

    def fetch(self):
        while batch := self.consumer.consume(10_000, 0):
            for message in batch:
                if not message.error():
                    self.messages.append(message)
                    self.values.append(exact_json(message.value()))
        return self.values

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
