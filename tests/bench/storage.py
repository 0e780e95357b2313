"""What a point takes in the journal, and what it costs the flash."""

import itertools
import json
import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench.broker import Tally
from bench.meters import BUSY, STEADY, Load
from harness.bus import Request
from harness.kernel import POWERCUT, Disk
from harness.timed_bus import TimedBus


def stored(rig):
    """The database's size after a clean stop, with all its tables."""
    found = {}
    for registers in (100, 10):
        load = BUSY.but(devices=100, registers=registers)
        gateway = rig.gateway().configure(**rig.meters.sections(load))
        gateway.start()
        gateway.until_journaled(rig.scaled(50_000, 200))
        gateway.stop()
        readings = json.loads(gateway.cli("status", "--json"))["journal"]["lastSeq"]
        readings -= 1 + load.devices  # The start, and each `online`.
        size = (gateway.data_dir / "journal.db").stat().st_size
        found[f"bytes a point, {registers} a reading"] = size / (readings * registers)
    return found


def written(rig):
    """By the counters of a block device that holds nothing else, at 1,000 points a second."""
    if not can_count_writes():
        return {}
    new, relaxed = Box(rig), Box(rig, commit_interval="10s")
    full = Box(rig, max_size=f"{rig.scaled(64)}MiB")
    full.fill(rig.scaled(200_000, 4000))
    minute = rig.scaled(60)
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda box: box.run([minute, 4 * minute]), [new, full, relaxed])
        (opening, first, later), (*_, at_max_size), (*_, rarely) = found
    return {
        "KiB for a start, with the growing of the WAL": opening / 1024,
        "bytes a point, first minute": first,
        "bytes a point, the next four": later,
        "bytes a point, at max_size": at_max_size,
        'bytes a point, commit_interval = "10s"': rarely,
    }


def small_site_written(rig):
    """20 meters of 10 points every 10 s, by the counters of a block device with nothing else."""
    if not can_count_writes():
        return {}
    load = Load(devices=rig.scaled(20), registers=10, interval_ms=rig.scaled(10_000, 1000))
    apart = rig.meters.sections(load)
    devices = enumerate(apart["devices"].items(), 1)
    on_a_bus = {
        "links": {"bus": rig.own(TimedBus(Request.reply)).link},
        "devices": {name: it | {"link": "bus", "address": unit} for unit, (name, it) in devices},
    }
    sites = {"Modbus TCP": apart, "one bus at 9600 baud": on_a_bus, "lazytime": apart}
    boxes, rounds = [Box(rig) for _ in sites], rig.scaled(30, 2)
    subprocess.run(["mount", "-o", "remount,lazytime", boxes[-1].disk.directory], check=True)

    def measure(box, sections):
        return box.bytes_a_round(sections, load.interval_ms / 1000, rounds)

    with ThreadPoolExecutor() as pool:
        found = zip(sites, pool.map(measure, boxes, sites.values()), strict=True)
        return {f"{name}: MB a day": it * 8640 / 1e6 for name, it in found}


def can_count_writes():
    if os.geteuid() or not POWERCUT.exists():
        print(f"skipped, as it needs root and {POWERCUT}", file=sys.stderr)
        return False
    return True


class Box:
    """An agent with a disk and a broker of its own."""

    def __init__(self, rig, **journal):
        self.disk, self.broker = rig.own(Disk(rig.directory() / "disk", "2G")), rig.broker()
        self.tally, self.gateway = rig.own(Tally(self.broker)), rig.gateway()
        self.gateway.data_dir = self.disk.directory / "data"
        self.meters, self.journal = rig.meters, journal

    def start(self, load):
        sections = self.meters.sections(load)
        self.gateway.configure(self.broker, journal=self.journal, **sections).start()

    def fill(self, records):
        self.start(BUSY.but(devices=100))
        self.gateway.until_journaled(records)
        self.gateway.stop()
        with closing(sqlite3.connect(self.gateway.data_dir / "journal.db")) as database:
            [[oldest]] = database.execute("SELECT min(first_seq) FROM segment")
        assert oldest > 1, "the journal is not full"

    def run(self, spans):
        """The bytes until the agent answers, and then the bytes a point in each span of seconds."""
        before, _ = self.count()
        self.start(STEADY)
        began, counts = time.monotonic(), [self.count()]
        for end in itertools.accumulate(spans):
            time.sleep(max(0, began + end + 0.5 - time.monotonic()))
            counts.append(self.count())
        rates = ((b[0] - a[0]) / max(1, b[1] - a[1]) for a, b in itertools.pairwise(counts))
        return counts[0][0] - before, *rates

    def bytes_a_round(self, sections, interval, rounds):
        """With the pages that the rounds have added, which the WAL's next lap will copy."""
        self.gateway.configure(self.broker, **sections).start()
        self.tally.until_past(0)
        # Shortly before a round, when the one before it has been dealt with.
        began, counts = (time.time() // interval + 2.9) * interval, []
        for end in (began, began + rounds * interval):
            time.sleep(max(0, end - time.time()))
            uri = f"file:{self.gateway.data_dir}/journal.db?mode=ro"
            with closing(sqlite3.connect(uri, uri=True)) as database:
                [[pages]] = database.execute("PRAGMA page_count")
            counts.append(self.count()[0] + pages * 4096)
        return (counts[1] - counts[0]) / rounds

    def count(self):
        points, directory = self.tally.points, self.disk.directory
        # What is only dirty so far has been caused all the same.
        subprocess.run(["sync", "--file-system", directory], check=True)
        stats = subprocess.check_output([sys.executable, POWERCUT, "stats", directory])
        return json.loads(stats)["bytes_written"], points
