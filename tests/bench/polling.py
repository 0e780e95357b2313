"""CPU and memory for Modbus to Kafka, beside collectd."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench.broker import Tally
from bench.collectd import Collectd
from bench.meters import BUSY, STEADY
from harness import until


def steady(rig):
    """1,000 points a second. The two run at the same time, so they meet the same noise."""
    ours, peer = measure([start_agent(rig, STEADY), start_peer(rig, STEADY)], rig.scaled(30))
    return beside(ours, peer)


def busy(rig):
    """300,000 points a second are offered. The two take turns, as collectd fills the cores."""
    [ours] = measure([start_agent(rig, BUSY)], rig.scaled(10))
    [peer] = measure([start_peer(rig, BUSY)], rig.scaled(10))
    return beside(ours, peer)


def tenfold_polling(rig):
    """Ten times the devices, and ten times the points of each."""
    loads = {
        "1,000 points/s": STEADY,
        "x10 devices": STEADY.but(devices=100),
        "x10 points": STEADY.but(registers=1000),
    }
    found = measure([start_agent(rig, it) for it in loads.values()], rig.scaled(20))
    found += measure([start_agent(rig, BUSY.but(devices=rig.scaled(300)))], rig.scaled(10))
    names = [*loads, "busy, x10 devices"]
    return {
        f"{name}: {figure}": value
        for name, figures in zip(names, found, strict=True)
        for figure, value in figures.items()
    }


def start_agent(rig, load):
    broker = rig.broker()
    gateway = rig.gateway().configure(broker, **rig.meters.sections(load))
    tally = rig.own(Tally(broker))
    gateway.start()
    return gateway, tally


def start_peer(rig, load):
    broker = rig.broker()
    tally = rig.own(Tally(broker))
    return rig.own(Collectd(rig.directory(), rig.meters, load, broker)), tally


def measure(runs, seconds):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda run: measure_and_end(*run, seconds), runs))


def measure_and_end(program, tally, seconds):
    until(lambda: tally.points, "points at the broker")
    # The window opens and closes between two rounds of polls.
    time.sleep(seconds // 5 + 0.5)
    cpu_before, points_before, began = program.cpu_seconds(), tally.points, time.monotonic()
    time.sleep(seconds)
    tally.until_past(points_before)
    cpu, points = program.cpu_seconds() - cpu_before, tally.points - points_before
    found = {
        "points/s": points / (time.monotonic() - began),
        "CPU µs a point": 1e6 * cpu / points,
        "resident MiB": program.mib(),
        "anonymous MiB": program.mib("RssAnon"),
    }
    program.close()
    return found


def beside(ours, peer):
    ratio = peer["CPU µs a point"] / ours["CPU µs a point"]
    theirs = {f"collectd: {figure}": value for figure, value in peer.items()}
    return ours | theirs | {"collectd's CPU a point, over ours": ratio}
