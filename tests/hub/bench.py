"""The hub's throughput on one core, the stream's delay, and the times of bills and the console."""

import argparse
import contextlib
import functools
import json
import os
import random
import statistics
import tempfile
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import bench_console
import bench_fleet
import confluent_kafka

from harness import TODAY, unix_ms, until
from harness.billing import DAY_MS
from harness.brokers import RAW_TOPIC, MockCluster
from harness.hub import DLQ_TOPIC, Gateway, Hub, double, now_ms
from harness.stores import open_store

DEVICES = [f"meter-{it}" for it in range(100)]
POINTS = [f"point_{it}" for it in range(100)]
# The mock cluster keeps 5 MiB of each.
PARTITIONS = 32
COPIES = """
WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {copies})
INSERT INTO history_polls SELECT tenant, device, ts + n * {step}, name, slot, body
FROM (SELECT * FROM history_polls WHERE ts = {first}) AS first CROSS JOIN copies"""
ON_ONE_CORE = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]


class Load(Gateway):
    def __init__(self, broker, points):
        super().__init__(broker)
        settings = {"compression.type": "zstd", "partitioner": "murmur2_random", "log_level": 0}
        self.producer = confluent_kafka.Producer(settings | {"bootstrap.servers": broker.address})
        chance = random.Random(1)
        values = ({it: chance.randrange(10**6) / 100 for it in points} for _ in range(997))
        self.values = [json.dumps(it) for it in values]

    def put(self, name, ts):
        record = self.record(name, 0, sourceTs=ts, ingestTs=ts)
        text = f'{json.dumps(record)[:-1]},"values":{self.values[record["seq"] % 997]}}}'
        self.producer.produce(RAW_TOPIC, text, f"tenant-demo:{name}")
        self.producer.poll(0)


@contextlib.contextmanager
def platform(kind, interval, points=POINTS, wrapper=ON_ONE_CORE):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        broker = stack.enter_context(contextlib.closing(MockCluster(PARTITIONS)))
        for topic in RAW_TOPIC, DLQ_TOPIC:
            broker.create(topic)
        store = stack.enter_context(contextlib.closing(open_store(kind, Path(folder) / "store")))
        if kind == "postgres":
            # With its syncs, and the memory that a server would have.
            store.stop()
            store.start("-c", "shared_buffers=2GB", "-c", "max_wal_size=8GB", "-c", "fsync=on")
        model = {"points": dict.fromkeys(points, double(**interval))}
        hub = Hub(Path(folder) / "hub", broker, store)
        stack.callback(hub.kill)
        hub.trust({"gw-01": {"tenant": "tenant-demo", "model": "m"}}, models={"m": model})
        hub.start(wrapper)
        until(lambda: hub.metric("partitions") == 2 * PARTITIONS, "the groups")
        yield hub, store, Load(broker, points)


def cpu_seconds(hub):
    fields = Path(f"/proc/{hub.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def throughput(kind, interval, rounds, devices=DEVICES, points=POINTS):
    """Gives points for each second, and for each second of the hub's CPU, through both groups."""
    with platform(kind, interval, points) as (hub, _, load):
        # A device's first record costs more than its later ones.
        for name in devices:
            load.put(name, load.epoch - 60_000)
        assert load.producer.flush(60) == 0
        hub.settle()
        first = len(devices) * len(points)
        hub.freeze()
        for ts in load.at(*range(rounds)):
            for name in devices:
                load.put(name, ts)
        assert load.producer.flush(60) == 0
        count, began, cpu = rounds * first, time.monotonic(), cpu_seconds(hub)
        hub.thaw()

        def is_through():
            time.sleep(0.1)
            fates = {it.labels.get("fate"): it.value for it in hub.metrics()}
            stored = fates.get("written", 0) + fates.get("skipped", 0)
            return fates.get("received") == stored == first + count

        until(is_through, "every point", 600)
        took, cpu = time.monotonic() - began, cpu_seconds(hub) - cpu
        return count / took, count / cpu


def delays(is_stalled, seconds):
    """Gives the median and the 99th percentile, in ms from the producer's call to the client."""
    with platform("influxdb", {"interval": "60s"}) as (hub, store, load):
        found, connection = [], hub.get("/v1/stream")
        lines = connection.getresponse()

        def read():
            with contextlib.suppress(Exception):
                for line in lines:
                    if line.startswith(b"data:"):
                        found.append(now_ms() - int(line.rpartition(b'"sourceTs":')[2][:13]))

        threading.Thread(target=read, daemon=True).start()
        if is_stalled:
            store.freeze()
        began, count = time.monotonic(), 1000 * seconds
        for number in range(count):
            time.sleep(max(0, began + number / 1000 - time.monotonic()))
            load.put(DEVICES[number % len(DEVICES)], now_ms())
        assert load.producer.flush(60) == 0
        time.sleep(1)
        until(lambda: found, "the stream")
        until(lambda: hub.lag() == (count if is_stalled else 0), "the store to take all, or none")
        shown = len(found) / count
        return statistics.median(found), statistics.quantiles(found, n=100)[98], 100 * shown


def month(kind, devices, samples, runs):
    """The freezes go through the hub. The polls, of ten points, are copies made in SQL."""
    names, first = [f"meter-{it}" for it in range(devices)], unix_ms(TODAY) - 40 * DAY_MS
    with platform(kind, {}, POINTS[:10], wrapper=()) as (hub, store, load):
        load.send(load.inventory(names[at : at + 200]) for at in range(0, devices, 200))
        for day in range(40):
            load.send(
                load.freeze(it, first + day * DAY_MS, 1000.25 + 10 * day, ct=40) for it in names
            )
            until(lambda: hub.lag() < 3 * devices, "the freezes", 300)
        for name in names:
            load.put(name, first)
        assert load.producer.flush(60) == 0
        until(lambda: hub.lag() == 0, "the freezes", 300)
        hub.stop()
        # Within one of PostgreSQL's partitions.
        later = datetime.fromtimestamp(first / 1000, UTC).replace(day=28) + timedelta(days=4)
        month_end = unix_ms(datetime(later.year, later.month, 1, tzinfo=UTC))
        copies = samples // 10 // devices - 1
        store.sql(
            COPIES.format(copies=copies, step=(month_end - first) // (copies + 1), first=first)
        )
        assert str(devices * (copies + 1)) in str(store.sql("SELECT count(*) FROM history_polls"))
        hub.start()
        path = f"/v1/consumption?from={first + 5 * DAY_MS}&to={first + 36 * DAY_MS}"

        def seconds():
            began = time.monotonic()
            text = hub.get(path).getresponse().read()
            took, rows = time.monotonic() - began, json.loads(text)["rows"]
            assert [(it["consumption"], it["flags"]) for it in rows] == [(12_400, [])] * devices
            return [1000 * took]

        hub.json("/v1/devices?limit=1")
        report(
            f"A month for {devices:,} devices, of {samples:,} samples, {kind}",
            ["ms"],
            runs,
            seconds,
        )


def report(title, unit_names, runs, measure):
    results = [measure() for _ in range(runs)]
    columns = zip(unit_names, zip(*results, strict=True), strict=True)
    figures = (
        f"{statistics.median(it):,.0f} {unit} ({min(it):,.0f} to {max(it):,.0f})"
        for unit, it in columns
    )
    print(f"{title}: {'; '.join(figures)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=200, help="readings of each device at once")
    parser.add_argument("--seconds", type=int, default=15, help="of load for a delay")
    parser.add_argument("--devices", type=int, default=10_000, help="of a fleet")
    parser.add_argument(
        "--samples", type=int, default=100_000_000, help="in the store, for a month"
    )
    parser.add_argument(
        "--gateways", type=int, default=10_000, help="behind the console, and in a rollout"
    )
    parser.add_argument("--only", choices=["throughput", "delay", "month", "console", "fleet"])
    options = parser.parse_args()
    runs, rounds, seconds = options.runs, options.rounds, options.seconds
    fleet = [f"meter-{it}" for it in range(options.devices)], POINTS[:10]
    throughputs = {
        "60 s interval, SQLite": ("sqlite", {"interval": "60s"}, rounds),
        "Every sample, SQLite": ("sqlite", {}, rounds),
        "Every sample, PostgreSQL": ("postgres", {}, rounds),
        "Every sample, InfluxDB": ("influxdb", {}, -(-rounds // 5)),
        "A fleet of ten points each, SQLite": ("sqlite", {}, -(-rounds // 25), *fleet),
        "A fleet of ten points each, PostgreSQL": ("postgres", {}, -(-rounds // 25), *fleet),
    }
    if options.only in (None, "throughput"):
        for title, arguments in throughputs.items():
            report(
                title, ["points/s", "points/CPU-s"], runs, functools.partial(throughput, *arguments)
            )
    if options.only in (None, "delay"):
        units = ["ms median", "ms at the 99th percentile", "% of readings shown"]
        report("Delay, store healthy", units, runs, lambda: delays(False, seconds))
        report("Delay, store stalled", units, runs, lambda: delays(True, seconds))
    if options.only in (None, "month"):
        for kind in ["sqlite", "postgres"]:
            month(kind, options.devices, options.samples, runs)
    if options.only in (None, "console"):
        with platform("sqlite", {}, wrapper=()) as (hub, _, load):
            bench_console.fill(hub, load, options.gateways)
            for title, path in bench_console.requests().items():
                report(
                    title, ["ms"], runs, functools.partial(bench_console.milliseconds, hub, path)
                )
    if options.only in (None, "fleet"):
        for title, is_shared in {"A command topic each": False, "One command topic": True}.items():
            print(f"{title}: {bench_fleet.measure(options.gateways, is_shared)}", flush=True)


if __name__ == "__main__":
    main()
