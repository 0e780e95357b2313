"""What a usual site costs on its SIM, with status, command and result topics."""

import sys
import time

from bench import network
from bench.broker import PARTITIONS
from bench.meters import Load, Meters
from harness import until
from harness.apache_kafka import SecureKafka

MONTH_SECONDS = 30 * 86400
# All that recurs does so within this, but for an hourly look at the topics' timestamps.
WINDOW_SECONDS = 900
TOPICS = {
    "raw_topic": "telemetry.raw",
    "status_topic": "telemetry.status",
    "result_topic": "gateway.results",
    "command_topic": "gateway.commands",
}


def sim(rig):
    """MB in 30 days, both ways, with TCP/IP headers. On Apache Kafka unless it says mock."""
    if not network.is_possible():
        print("sim: skipped, as it needs root and a network namespace", file=sys.stderr)
        return {}
    kafka, mock = rig.own(SecureKafka(rig.directory() / "kafka")), rig.broker()
    plain, tls = {"brokers": kafka.inside}, kafka.certified_client()
    patient = {"upload_interval": f"{rig.scaled(60_000, 100)}ms"}
    idle = Load(devices=1, registers=10, interval_ms=86_400_000)
    often = Load(devices=20, registers=10, interval_ms=rig.scaled(10_000, 500))
    rarely = often.but(interval_ms=rig.scaled(900_000, 500))
    plans = {
        "idle": (kafka, idle, plain),
        "15 min, TLS": (kafka, rarely, tls | patient),
        "10 s, mock": (mock, often, {"brokers": mock.address} | patient),
    }
    if rig.size >= 1:
        plans |= {
            "10 s": (kafka, often, plain | patient),
            "10 s, 6 partitions": (kafka, often, plain | patient, 6),
            "10 s, 1 partition": (kafka, often, plain | patient, 1),
            "10 s, not waiting": (kafka, often, plain),
            "10 s, waiting 5 min": (
                kafka,
                often,
                plain | {"upload_interval": "5m", "batch_size": 1000},
            ),
            "idle, TLS": (kafka, idle, tls),
            "idle, mock": (mock, idle, {"brokers": mock.address}),
        }
    sites = {name: Site(rig, at, *plan) for at, (name, plan) in enumerate(plans.items())}
    time.sleep(rig.scaled(30))
    before = {name: site.network.totals() for name, site in sites.items()}
    time.sleep(seconds := rig.scaled(WINDOW_SECONDS))
    found = {}
    for name, site in sites.items():
        spent = site.network.totals() - before[name]
        for label, part in ({"MB": "all", "of it, headers": "headers"} | site.topics).items():
            if spent[part] or part == "all":
                found[f"{name}: {label}"] = spent[part] * MONTH_SECONDS / seconds / 1e6
    for name, site in sites.items():
        counted = site.gateway.status().get("sim", {}).get("bytes", 0)
        found[f"{name}: status over the packets"] = counted / site.network.totals()["all"]
    for name in ["idle", "15 min, TLS"]:
        times = [sites[name].command(f"c{it}") for it in range(rig.scaled(5))]
        found[f"{name}: slowest command, s"] = max(times)
    return found


class Site:
    def __init__(self, rig, number, broker, load, kafka, partitions=PARTITIONS):
        self.broker, self.gateway = broker, rig.gateway()
        self.topics = {key: f"{name}.{number}" for key, name in TOPICS.items()}
        for key, topic in self.topics.items():
            broker.create(topic, partitions if key == "raw_topic" else 1)
        port = int(kafka["brokers"].split(":")[1])
        self.network = rig.own(network.Network(port, self.topics.values()))
        with self.network.entered():
            sections = rig.own(Meters(rig.directory())).sections(load)
            self.gateway.configure(kafka=kafka | self.topics, **sections).start()
        until(lambda: self.gateway.journal()["ackedSeq"], "the first ack", 90)

    def command(self, name):
        """Gives the seconds from its sending until its result has been read from Kafka."""
        results = self.broker.reader(self.topics["result_topic"])
        read = {"tenantId": "tenant-demo", "gatewayId": "gw-01", "deviceId": "meter-0"}
        read |= {"cmdId": name, "action": "read", "items": ["voltage_0"]}
        read["expiresAt"] = int(time.time() + 600) * 1000
        began = time.monotonic()
        self.broker.produce_to(self.topics["command_topic"], [(0, read)])
        [result] = until(lambda: [it for it in results.fetch() if it["cmdId"] == name], name, 90)
        assert result["state"] == "succeeded", result
        return time.monotonic() - began
