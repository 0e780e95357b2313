"""Draining a backlog: its traffic, rate and memory, and what it does to a command."""

import random
import shutil
import statistics
import subprocess
import time

from bench.broker import PARTITIONS, Tally
from bench.meters import BUSY, STEADY
from harness import until
from harness.apache_kafka import Kafka
from harness.brokers import RAW_TOPIC
from harness.proxy import Proxy

# Enough keys to use every partition.
SITE = BUSY.but(devices=100)


def drain(rig):
    """Of 10,000 readings of 100 points, and of ten times as many."""
    return drain_to(rig, rig.broker)


def kafka_drain(rig):
    """The same, to Apache Kafka."""
    kafka = rig.own(Kafka(rig.directory() / "kafka"))

    def emptied():
        if kafka.partitions():
            kafka.delete(RAW_TOPIC)
        kafka.create(RAW_TOPIC, PARTITIONS)
        return kafka

    return drain_to(rig, emptied)


def drain_to(rig, new_broker):
    found = {}
    for name, records in {"1 M points": 10_000, "10 M points": 100_000}.items():
        backlog, broker = collect(rig, rig.scaled(records, 300)), new_broker()
        proxy, tally = rig.own(Proxy(broker)), rig.own(Tally(broker))
        gateway, began = resume(rig, backlog, proxy), time.monotonic()
        until_drained(gateway)
        found[f"{name}: records/s"] = gateway.journal()["ackedSeq"] / (time.monotonic() - began)
        cpu, sent = gateway.cpu_seconds(), proxy.bytes_sent.total()
        own = len(gateway.cli("journal", "export", "--device", "gw-01").splitlines())
        points = (gateway.journal()["lastSeq"] - own - SITE.devices) * SITE.registers
        until(lambda: tally.points >= points, "every point at the broker")  # noqa: B023
        found[f"{name}: wire bytes a point"] = sent / tally.points
        found[f"{name}: CPU µs a point"] = 1e6 * cpu / tally.points
        found[f"{name}: peak MiB"] = gateway.mib("VmHWM")
        gateway.close()
        tally.close()
    return found


def outage(rig):
    """1,000 points a second, with three hours of them waiting."""
    backlog, broker = collect(rig, rig.scaled(108_000, 300)), rig.broker()
    proxy = rig.own(Proxy(broker))
    proxy.refuse()
    gateway = resume(rig, backlog, proxy, **rig.meters.sections(STEADY))
    time.sleep(rig.scaled(10))
    found = memory(gateway, "in the outage")
    proxy.restore()
    during = []
    until(lambda: during.append(memory(gateway, "in the drain")) or is_drained(gateway), "it", 600)
    found |= {figure: max(it[figure] for it in during) for figure in during[0]}
    time.sleep(rig.scaled(30))
    return found | memory(gateway, "after it")


def memory(gateway, when):
    return {f"resident MiB {when}": gateway.mib(), f"anonymous MiB {when}": gateway.mib("RssAnon")}


def far_drain(rig):
    """At a round trip of 300 ms, by the broker's acks."""
    backlog, found = collect(rig, rig.scaled(60_000, 6000)), {}
    for name, kafka in {"default": {}, "batches_in_flight = 1": {"batches_in_flight": 1}}.items():
        broker = rig.broker()
        broker.set_round_trip(rig.scaled(300, 100))
        gateway = resume(rig, backlog, broker, kafka=kafka)
        found[f"{name}: records/s"] = ack_rate(gateway, rig.scaled(15))
        found[f"{name}: resident MiB"] = gateway.mib()
        found[f"{name}: anonymous MiB"] = gateway.mib("RssAnon")
        gateway.close()
    ratio = found["default: records/s"] / found["batches_in_flight = 1: records/s"]
    return found | {"ratio": ratio}


def commands(rig):
    """Reads over the socket, at 1,000 points a second, while the broker takes all that it can."""
    records, count = rig.scaled(200_000, 3000), rig.scaled(300, 2)
    backlog, quiet, draining = collect(rig, records), [], []
    while len(draining) < count:
        gateway = resume(rig, backlog, rig.broker(), **rig.meters.sections(STEADY))
        before = len(draining)
        # Each read adds a record, so the backlog may never be seen empty.
        while not draining[before:] or gateway.journal()["ackedSeq"] < records:
            draining.append(read(gateway))
        quiet += [read(gateway) for _ in draining[before:]]
        gateway.close()
    found = {}
    for name, times in {"quiet": quiet, "draining": draining}.items():
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        found |= {f"{name}: median ms": cuts[49], f"{name}: p99 ms": cuts[98]}
    return found | {"added at p99, ms": found["draining: p99 ms"] - found["quiet: p99 ms"]}


def collect(rig, records):
    """A data directory with about so many readings, none of them sent."""
    gateway = rig.gateway().configure(**rig.meters.sections(SITE))
    gateway.start()
    gateway.until_journaled(records)
    gateway.stop()
    return gateway.data_dir


def resume(rig, backlog, broker, **sections):
    gateway = rig.gateway().configure(broker, **sections)
    gateway.data_dir.mkdir()
    for file in backlog.glob("journal.db*"):
        shutil.copy(file, gateway.data_dir)
    # Or the agent's first syncs would wait for the whole copy.
    subprocess.run(["sync", *gateway.data_dir.iterdir()], check=True)
    gateway.start()
    return gateway


def is_drained(gateway):
    return gateway.journal()["backlog"] == 0


def until_drained(gateway):
    until(lambda: is_drained(gateway), "the drain", 600)


def ack_rate(gateway, seconds):
    """From one move of the checkpoint to another, as it moves in steps."""

    def next_move():
        acked = gateway.journal()["ackedSeq"]
        until(lambda: gateway.journal()["ackedSeq"] > acked or is_drained(gateway), "an ack")
        return gateway.journal()["ackedSeq"], time.monotonic()

    first, began = last, ended = next_move()
    while ended < began + seconds and not is_drained(gateway):
        last, ended = next_move()
    return (last - first) / (ended - began)


def read(gateway):
    time.sleep(random.uniform(0, 0.03))
    return 1000 * gateway.read("meter-0")
