"""The hub's throughput on one core, and the stream's delay with the store healthy and stalled."""

import argparse
import contextlib
import http.server
import json
import os
import random
import statistics
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import confluent_kafka

from harness import free_port, until
from harness.brokers import RAW_TOPIC, MockCluster
from harness.hub import DLQ_TOPIC, Gateway, Hub, device, double, now_ms
from harness.servers import Influx, Redis

DEVICES = [f"meter-{it}" for it in range(100)]
POINTS = [f"point_{it}" for it in range(100)]
# The mock cluster keeps 5 MiB of each.
PARTITIONS = 32
ON_ONE_CORE = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]


class Sink(http.server.BaseHTTPRequestHandler):
    """A store that only counts rows."""

    protocol_version, rows = "HTTP/1.1", 0

    def do_POST(self):
        Sink.rows += self.rfile.read(int(self.headers["Content-Length"])).count(b"\n")
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


class Load(Gateway):
    def __init__(self, broker):
        super().__init__(broker)
        settings = {"compression.type": "zstd", "partitioner": "murmur2_random", "log_level": 0}
        self.producer = confluent_kafka.Producer(settings | {"bootstrap.servers": broker.address})
        chance = random.Random(1)
        values = ({it: chance.randrange(10**6) / 100 for it in POINTS} for _ in range(997))
        self.values = [json.dumps(it) for it in values]

    def put(self, name, ts):
        record = self.record(name, 0, sourceTs=ts, ingestTs=ts)
        text = f'{json.dumps(record)[:-1]},"values":{self.values[record["seq"] % 997]}}}'
        self.producer.produce(RAW_TOPIC, text, f"tenant-demo:{name}")


@contextlib.contextmanager
def platform(make_store, interval, hubs=1, **sections):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        broker = stack.enter_context(contextlib.closing(MockCluster(PARTITIONS)))
        for topic in RAW_TOPIC, DLQ_TOPIC:
            broker.create(topic)
        store = make_store(Path(folder), stack)
        points = dict.fromkeys(POINTS, double(unit="kW", **interval))
        made = [Hub(Path(folder) / f"hub-{it}", broker, store) for it in range(hubs)]
        for hub in made:
            stack.callback(hub.kill)
            hub.catalog(points, dict.fromkeys(DEVICES, device())).configure(**sections)
            hub.start(ON_ONE_CORE)
        share = 2 * PARTITIONS / hubs
        until(lambda: all(it.metric("partitions") == share for it in made), "the groups")
        yield made[0], store, Load(broker)


def sink(_, stack):
    server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", free_port()), Sink))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    Sink.rows = 0
    url = f"http://127.0.0.1:{server.server_port}"
    return SimpleNamespace(settings={"url": url, "database": "telemetry"})


def influx(folder, stack):
    return stack.enter_context(contextlib.closing(Influx(folder / "influx")))


def cpu_seconds(hub):
    fields = Path(f"/proc/{hub.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def throughput(make_store, interval, rounds):
    """Gives points for each second, and for each second of the hub's CPU, through both groups."""
    with platform(make_store, interval) as (hub, store, load):
        hub.freeze()
        for ts in load.at(*range(rounds)):
            for name in DEVICES:
                load.put(name, ts)
        assert load.producer.flush(60) == 0
        count, began, cpu = rounds * len(DEVICES) * len(POINTS), time.monotonic(), cpu_seconds(hub)
        hub.thaw()

        def is_through():
            time.sleep(0.05)
            fates = {it.labels.get("fate"): it.value for it in hub.metrics()}
            stored = fates.get("written", 0) + fates.get("skipped", 0)
            return fates.get("received") == stored == count

        until(is_through, "every point", 600)
        took, cpu = time.monotonic() - began, cpu_seconds(hub) - cpu
        assert make_store is influx or Sink.rows == hub.metric("points_total", fate="written")
        return count / took, count / cpu


def delays(is_stalled, seconds, **platform_options):
    """Gives the median and the 99th percentile, in ms from the producer's call to the client."""
    with platform(influx, {"interval": "60s"}, **platform_options) as (hub, store, load):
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
    options = parser.parse_args()
    runs, rounds, seconds = options.runs, options.rounds, options.seconds

    units = ["points/s", "points/CPU-s"]
    report(
        "60 s interval, sink", units, runs, lambda: throughput(sink, {"interval": "60s"}, rounds)
    )
    report("Every sample, sink", units, runs, lambda: throughput(sink, {}, rounds))
    report("Every sample, InfluxDB", units, runs, lambda: throughput(influx, {}, -(-rounds // 5)))
    units = ["ms median", "ms at the 99th percentile", "% of readings shown"]
    report("Delay, store healthy", units, runs, lambda: delays(False, seconds))
    report("Delay, store stalled", units, runs, lambda: delays(True, seconds))

    def through_redis():
        with contextlib.closing(Redis()) as redis:
            return delays(False, seconds, hubs=2, redis=redis.settings)

    report("Delay, two hubs and Redis", units, runs, through_redis)


if __name__ == "__main__":
    main()
