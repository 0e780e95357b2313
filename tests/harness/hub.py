"""The hub's binary, a gateway that sends whatever a test wants, and a reader of the stream."""

import contextlib
import http.client
import itertools
import json
import signal
import subprocess
import threading
import time
from datetime import timedelta
from urllib.parse import urlencode

import confluent_kafka
from prometheus_client.parser import text_string_to_metric_families

from harness import TODAY, ZONE_NAME, free_port, hang_up, until
from harness.agent import BINARY as AGENT_BINARY
from harness.agent import exact_json, toml
from harness.api import Api, read_spec
from harness.brokers import RAW_TOPIC
from harness.servers import Server

BINARY = f"{AGENT_BINARY}-hub"
DLQ_TOPIC, TOKEN = "telemetry.dlq", "the-hub-token"
SPEC = read_spec("hub-openapi.yaml")
# The mock cluster's rebalances last about as long as a session.
QUICK_GROUPS = {"session.timeout.ms": 6000}


def now_ms():
    return int(time.time() * 1000)


def device(model="meter", tenant="tenant-demo", gateway="gw-01", **overrides):
    entry = {"tenant": tenant, "gateway": gateway, "model": model, "overrides": overrides}
    return {key: it for key, it in entry.items() if it}


def double(**keys):
    return {"type": "double"} | keys


ENERGY = {"energy_import": double(unit="kWh")}


def merged(base, change):
    if isinstance(base, dict) and isinstance(change, dict):
        both = {key: merged(base.get(key), it) for key, it in change.items()}
        return {key: it for key, it in (base | both).items() if it is not None}
    return change


def write_toml(path, tables):
    path.write_text("".join(f"{name} = {toml(table)}\n" for name, table in tables.items()))


class Hub(Server):
    def __init__(self, directory, broker, store):
        directory.mkdir()
        self.broker, self.store, self.port = broker, store, free_port()
        self.config, self.catalog_file = directory / "hub.toml", directory / "catalog.toml"
        self.log_file, self.process, self.streams = directory / "hub.log", None, []
        self.log_file.touch()
        self.env = {"HUB_TOKEN": TOKEN}
        self.api = self.client(TOKEN)
        self.catalog().configure()

    def client(self, token):
        return Api(None, self.port, token, SPEC)

    def catalog(self, points=None, devices=None):
        points = points or {"active_power": double(unit="kW")}
        tables = {"models": {"meter": {"points": points}}, "devices": devices or {"a": device()}}
        write_toml(self.catalog_file, tables)
        return self

    def trust(self, gateways=None, **tables):
        """A catalog with no devices."""
        write_toml(
            self.catalog_file,
            {"gateways": gateways or {"gw-01": {"tenant": "tenant-demo"}}} | tables,
        )
        return self

    def configure(self, **sections):
        base = {
            "kafka": {"brokers": self.broker.address, "properties": QUICK_GROUPS},
            "http": {"listen": f"127.0.0.1:{self.port}", "token": "${HUB_TOKEN}"},
            "catalog": {"file": "catalog.toml", "refresh": "200ms"},
            "history": self.store.history,
        }
        write_toml(self.config, merged(base, sections))
        return self

    def cli(self, *arguments, timeout=90):
        command = [BINARY, "--config", self.config, *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=timeout, env=self.env
        )

    def start(self, wrapper=()):
        starts = self.log.count(" started ")
        with self.log_file.open("a") as log:
            command = [*wrapper, BINARY, "--config", self.config, "run"]
            self.process = subprocess.Popen(command, stderr=log, env=self.env)

        def started():
            assert self.process.poll() is None, self.log
            return self.log.count(" started ") > starts

        until(started, "the hub to start")
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(12) == 0, self.log

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def close(self):
        self.kill()
        for stream in self.streams:
            stream.close()
        print(self.log[-20_000:])
        assert "panicked" not in self.log

    def get(self, path, token=TOKEN):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        return connection

    def json(self, path, token=TOKEN):
        status, body = self.client(token).call("GET", path)
        assert status == 200, body
        return body

    def pages(self, route, key, token=TOKEN, **query):
        while True:
            page = self.json(f"/v1/{route}?{urlencode(query, doseq=True)}", token)
            yield page[key]
            if not page.get("more"):
                return
            query["cursor"] = page["next"]

    def samples(self, device, point="active_power", **query):
        return [
            it
            for page in self.pages("history", "samples", deviceId=device, point=point, **query)
            for it in page
        ]

    def values(self, device, point="active_power", **query):
        return [it["value"] for it in self.samples(device, point, **query)]

    def consumption(self, first, last, **query):
        """Between the midnights of so many days ago."""
        start, end = (f"{TODAY - timedelta(days=it):%F}" for it in [first, last])
        return self.json("/v1/consumption?" + urlencode({"from": start, "to": end} | query))

    def bills(self, first, last, **query):
        return {
            it["deviceId"]: (it["consumption"], it["flags"])
            for it in self.consumption(first, last, **query)["rows"]
        }

    def gateway(self, name="gw-01"):
        return next(it for it in self.json("/v1/gateways")["gateways"] if it["gatewayId"] == name)

    def metrics(self):
        with contextlib.closing(self.get("/metrics")) as connection:
            text = connection.getresponse().read().decode()
        return [it for family in text_string_to_metric_families(text) for it in family.samples]

    def metric(self, name, **labels):
        named = (it for it in self.metrics() if it.name == f"metergate_hub_{name}")
        return sum(it.value for it in named if labels.items() <= it.labels.items())

    def stream(self, query="", token=TOKEN):
        self.streams.append(Stream(self.get(f"/v1/stream?{query}", token)))
        return self.streams[-1]

    def lag(self, group="persistence", topics=(RAW_TOPIC,)):
        """By the broker's own account."""
        settings = {"bootstrap.servers": self.broker.inside, "group.id": f"metergate-hub-{group}"}
        consumer = confluent_kafka.Consumer(settings | {"log_level": 0})
        with contextlib.closing(consumer):
            partitions = [
                confluent_kafka.TopicPartition(topic, it)
                for topic in topics
                for it in range(self.broker.topic(topic).partitions)
            ]
            return sum(
                consumer.get_watermark_offsets(it, 20)[1] - max(it.offset, 0)
                for it in consumer.committed(partitions, 20)
            )

    def settle(self, group="persistence", topics=(RAW_TOPIC,)):
        until(lambda: self.lag(group, topics) == 0, f"the {group} group to catch up", 60)

    def letters(self, count):
        topic = self.broker.topic(DLQ_TOPIC)
        until(lambda: len(topic.fetch()) >= count, f"{count} dead letters")
        return topic.values

    @property
    def log(self):
        return self.log_file.read_text()


class Stream:
    def __init__(self, connection):
        self.socket, self.response = connection.sock, connection.getresponse()
        assert self.response.status == 200, self.response.read()
        assert self.response.headers["Content-Type"] == "text/event-stream"
        self.updates, self.has_ended = [], False
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            for line in self.response:
                if line.startswith(b"data:"):
                    self.updates.append(exact_json(line[5:]))
            self.has_ended = True

    def points(self, device, point="active_power"):
        updates = (it for it in list(self.updates) if it["deviceId"] == device)
        return [it for update in updates for it in update["points"] if it["pointCode"] == point]

    def values(self, device, point="active_power"):
        return [it["value"] for it in self.points(device, point)]

    def until(self, device, value, point="active_power"):
        until(lambda: self.values(device, point)[-1:] == [value], f"{device} to show {value}")

    def close(self):
        hang_up(self.socket)


class Gateway:
    """Its seconds count from an hour ago."""

    def __init__(self, broker):
        settings = {"bootstrap.servers": broker.inside, "partitioner": "murmur2_random"}
        self.producer = confluent_kafka.Producer(
            settings | {"log_level": 0, "enable.idempotence": True, "message.max.bytes": 10 << 20}
        )
        self.epoch, self.seqs = now_ms() // 1000 * 1000 - 3_600_000, itertools.count(1)

    def at(self, *seconds):
        return [self.epoch + round(1000 * second) for second in seconds]

    def record(self, device, second, **fields):
        [ts] = self.at(second)
        return {
            "schemaVersion": "1.0",
            "kind": "reading",
            "tenantId": "tenant-demo",
            "gatewayId": "gw-01",
            "runId": "5f0c9d1e7a3b2c48",
            "seq": next(self.seqs),
            "deviceId": device,
            "sourceTs": ts,
            "timeFrom": "gateway",
            "ingestTs": ts,
            "clock": "synced",
        } | fields

    def reading(self, device, second, values=None, **fields):
        return self.record(device, second, values=values or {"active_power": second}, **fields)

    def event(self, name, detail, device="gw-01", **fields):
        return self.record(device, 0, kind="event", event=name, detail=detail, **fields)

    def inventory(self, devices, billing_day=1, **fields):
        """Each device is its id, or its entry."""
        usual = {"protocol": "dlt645", "points": [{"name": "energy_import", "unit": "kWh"}]}
        listed = [usual | ({"id": it} if isinstance(it, str) else it) for it in devices]
        detail = {"timezone": ZONE_NAME, "billingDay": billing_day, "devices": listed}
        detail |= {"part": 1, "parts": 1}
        return self.event("inventory", detail, fields.get("gatewayId", "gw-01"), **fields)

    def poll(self, device, ts, kwh, **fields):
        return self.reading(
            device, 0, {"energy_import": kwh}, **{"sourceTs": ts, "ingestTs": ts} | fields
        )

    def freeze(self, device, ts, kwh, **fields):
        return self.reading(
            device, 0, {"day_end_energy_import": kwh}, sourceTs=ts, timeFrom="device", **fields
        )

    def heartbeat(self, acked, **fields):
        journal = {"runId": "5f0c9d1e7a3b2c48", "ackedSeq": acked, "backlog": 0}
        sender = {"schemaVersion": "1.0", "tenantId": "tenant-demo", "gatewayId": "gw-01"}
        return (
            sender
            | {
                "kind": "heartbeat",
                "ts": now_ms(),
                "clock": "synced",
                "running": True,
                "journal": journal,
            }
            | fields
        )

    def report(self, devices, seconds):
        return self.send(self.reading(device, second) for second in seconds for device in devices)

    def send(self, records, topic=RAW_TOPIC):
        """Bytes go as they are."""
        records = list(records)
        for record in records:
            if isinstance(record, dict):
                key = f"{record.get('tenantId')}:{record.get('deviceId')}"
                self.producer.produce(topic, json.dumps(record), key)
            else:
                self.producer.produce(topic, record, "tenant-demo:a")
        assert self.producer.flush(30) == 0
        return records
