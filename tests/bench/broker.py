"""librdkafka's mock cluster, and a count of the points that reach it."""

import threading

import confluent_kafka

from harness import until
from harness.brokers import RAW_TOPIC, MockCluster

PARTITIONS = 12


class Broker(MockCluster):
    def __init__(self):
        super().__init__(PARTITIONS)
        self.create(RAW_TOPIC)

    def set_round_trip(self, ms):
        self._call("mock_broker_set_rtt", self.cluster, 1, ms)


class Tally:
    """Consumes as messages come, since the mock keeps only 5 MiB of a partition."""

    def __init__(self, broker):
        self.points, self.error, self.is_open = 0, None, True
        settings = {"group.id": "bench", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        self.consumer = confluent_kafka.Consumer(
            {"bootstrap.servers": broker.inside, "log_level": 0, "auto.offset.reset": "error"}
            | settings
        )
        self.consumer.assign(
            [confluent_kafka.TopicPartition(RAW_TOPIC, it, 0) for it in range(PARTITIONS)]
        )
        self.thread = threading.Thread(target=self._consume)
        self.thread.start()

    def until_past(self, points):
        """A trial's window is so short that it can fall between two commits."""
        until(lambda: self.points > points, "more points at the broker")

    def _consume(self):
        while self.is_open:
            for message in self.consumer.consume(2000, 0.02):
                self.error = self.error or message.error()
                self.points += points_in(message.value())

    def close(self):
        self.is_open = False
        self.thread.join()
        self.consumer.close()
        assert not self.error, f"points went uncounted: {self.error}"


def points_in(message):
    """A message of collectd's has a list of one value, and one of ours an object of many."""
    _, found, values = message.partition(b'"values":')
    return values.count(b":") if values.startswith(b"{") else int(bool(found))
