"""A rollout to many simulated gateways, with one real agent among them to count its bytes."""

import contextlib
import json
import os
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import confluent_kafka

from harness import until
from harness.apache_kafka import Kafka
from harness.brokers import RAW_TOPIC
from harness.fleet import BUNDLE_TOPIC, TENANT, TOPICS, Box, Signer, files_with
from harness.hub import DLQ_TOPIC, Gateway, Hub
from harness.proxy import Proxy
from harness.stores import Sqlite

SHARED, BINARY_BYTES = "commands.shared", 7_000_000


class Crowd(Gateway):
    """Each of them keeps what it is offered at once, without fetching the binary."""

    def __init__(self, broker, names, topics):
        super().__init__(broker)
        self.names, self.is_over = set(names), False
        settings = {"bootstrap.servers": broker.inside, "group.id": "crowd", "log_level": 0}
        self.consumer = confluent_kafka.Consumer(settings | {"enable.auto.commit": False})
        self.consumer.assign([confluent_kafka.TopicPartition(it, 0, 0) for it in topics])
        for name in names:
            self.beat(name, None)
        self.producer.flush(60)
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def beat(self, name, update):
        said = {"version": "0.1.0", "architecture": "amd64", "configHash": "00000000"}
        beat = self.heartbeat(0, gatewayId=name, intervalMs=3_600_000, update=update, **said)
        self.producer.produce(TOPICS["status_topic"], json.dumps(beat), f"{TENANT}:{name}")

    def serve(self):
        while not self.is_over:
            for message in self.consumer.consume(500, 0.2):
                command = {} if message.error() else json.loads(message.value())
                if command.get("gatewayId") in self.names:
                    answer = {it: command[it] for it in ["tenantId", "gatewayId", "deviceId"]}
                    answer |= {it: command[it] for it in ["cmdId", "action"]}
                    result = json.dumps(answer | {"state": "succeeded"})
                    self.producer.produce(TOPICS["result_topic"], result)
                    self.beat(command["gatewayId"], {"number": 1, "state": "kept", "config": 1})
            self.producer.poll(0)

    def close(self):
        self.is_over = True
        self.thread.join()
        self.consumer.close()


def memory_mib(hub, field):
    status = Path(f"/proc/{hub.process.pid}/status").read_text()
    return round(int(status.split(f"{field}:")[1].split()[0]) / 1024)


def timed(hub, *arguments):
    began = time.monotonic()
    answer = hub.cli("fleet", *map(str, arguments), timeout=900)
    assert answer.returncode == 0, answer.stderr
    return round(time.monotonic() - began, 2)


def measure(count, is_shared):
    # Each partition takes some of the broker's heap.
    os.environ["_JAVA_OPTIONS"] = "-Xmx2g"
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:

        def closing(thing):
            return stack.enter_context(contextlib.closing(thing))

        folder, names = Path(folder), [f"gw-{it:05}" for it in range(count)]
        broker, signer = closing(Kafka(folder / "kafka")), Signer(folder / "signer")
        pattern = SHARED if is_shared else TOPICS["command_topic"]
        own = sorted({pattern.replace("{gatewayId}", it) for it in names})
        common = [
            RAW_TOPIC,
            DLQ_TOPIC,
            BUNDLE_TOPIC,
            TOPICS["result_topic"],
            TOPICS["status_topic"],
        ]
        broker.create_many(common + own)
        proxy = closing(Proxy(broker))
        files = files_with(TOPICS["command_topic"], pattern)
        files["metergate.toml"] = files["metergate.toml"].replace('"5s"', '"1m"')
        hub = Hub(folder / "hub", broker, Sqlite(folder))
        stack.callback(hub.kill)
        hub.trust({it: {"tenant": TENANT} for it in names}).configure(
            kafka=TOPICS | {"command_topic": pattern},
            http={"fleet_token": "operator"},
            fleet={"public_keys": [signer.key]},
        ).start()
        until(lambda: hub.api.call("GET", "/v1/commands")[0] == 200, "the command topics", 300)
        until(lambda: hub.api.call("GET", "/readyz")[0] == 200, "the hub to read", 300)
        box = closing(Box(folder / "box", names[0], proxy, signer.key)).commission(files).start()
        closing(Crowd(broker, names[1:], own))
        until(lambda: hub.json("/v1/gateways?limit=1")["counts"]["up"] == count, "heartbeats", 90)
        found = {"hub before, MiB": memory_mib(hub, "VmRSS")}

        sites = [SimpleNamespace(values=box.values | {"gateway": it}) for it in names]
        began, program = time.monotonic(), signer.binary("2", padding=BINARY_BYTES)
        bundle = signer.sign(1, sites, files, program)
        found["sign, s"] = round(time.monotonic() - began, 1)
        received, began = proxy.bytes_received.total(), time.monotonic()
        found["upload, s"] = timed(hub, "rollout", bundle, "--yes")

        def is_done():
            time.sleep(1)
            [rollout] = hub.json("/v1/rollouts")["rollouts"]
            assert rollout["state"] != "paused", rollout
            return rollout["state"] == "done"

        until(is_done, "the rollout", 1800)
        found["rollout, s"] = round(time.monotonic() - began)
        time.sleep(5)
        found["one box's bytes beyond the binary"] = (
            proxy.bytes_received.total() - received - BINARY_BYTES
        )
        found["fleet status, s"] = sorted(timed(hub, "status") for _ in range(3))[1]
        found["hub after, MiB"] = memory_mib(hub, "VmRSS")
        found["hub's peak, MiB"] = memory_mib(hub, "VmHWM")
        return found
