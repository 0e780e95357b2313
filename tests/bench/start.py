"""Starting and `status`, with a huge backlog and with a huge configuration."""

import json
import statistics
import time

from bench.meters import STEADY
from harness import free_port
from harness.terminal import Terminal, energy_unit

METERS_PER_REPORT = 500
REPORTS_IN_FLIGHT = 16
TRIES = 15


def start(rig):
    """With no records waiting, and with 10 million. They take turns, on a warm page cache."""
    empty, full = rig.gateway().configure(), rig.gateway()
    flood(rig, full, rig.scaled(10_000_000))
    tries = [{"none": timings(empty), "10 M": timings(full)} for _ in range(rig.scaled(TRIES))]
    return {
        f"{name}: {figure}": statistics.median(it[name][figure] for it in tries)
        for name, figures in tries[0].items()
        for figure in figures
    }


def tenfold_configuration(rig):
    """200 and 2,000 devices with 100 points each in the file, polled once an hour."""
    found = {}
    for devices in (rig.scaled(200), rig.scaled(2000, 2)):
        load = STEADY.but(devices=devices, interval_ms=3_600_000)
        gateway = rig.gateway().configure(**rig.meters.sections(load))
        figures = {"file MiB": gateway.config.stat().st_size / 2**20, "start s": gateway.start()}
        gateway.until_journaled(2 * devices)
        figures["resident MiB"] = gateway.mib()
        figures["reload s"] = seconds_for(gateway, "reload")
        figures["peak MiB"] = gateway.mib("VmHWM")
        gateway.close()
        found |= {f"{devices:,} devices: {name}": value for name, value in figures.items()}
    return found


def flood(rig, gateway, records):
    """A concentrator's reports fill a journal faster than polls do."""
    port, quiet = free_port(), {"read_events": False, "read_archive": False}
    link = {"protocol": "dlt376", "listen": f"127.0.0.1:{port}", "max_records_per_hour": 10**8}
    device = {"link": "net", "address": "4403-7", "read": [], "history": []}
    gateway.configure(links={"net": link | quiet}, devices={"meter": device}).start()
    terminal = rig.own(Terminal(port)).log_in()
    units = b"".join(energy_unit(pn, 7 * pn) for pn in range(2, METERS_PER_REPORT + 1))
    reports = -(-records // METERS_PER_REPORT)
    for number in range(reports + REPORTS_IN_FLIGHT):
        if number < reports:
            terminal.send(terminal.report(number, energy_unit(1, number) + units))
        if number >= REPORTS_IN_FLIGHT:
            assert terminal.receive().afn == 0
    gateway.stop()
    assert json.loads(gateway.configure().cli("status", "--json"))["journal"]["backlog"] >= records


def timings(gateway):
    found = {"start ms": 1000 * gateway.start(), "start CPU ms": 1000 * gateway.cpu_seconds()}
    found["status ms"] = 1000 * seconds_for(gateway, "status")
    gateway.stop()
    return found | {"status ms, agent stopped": 1000 * seconds_for(gateway, "status")}


def seconds_for(gateway, command):
    began = time.monotonic()
    gateway.cli(command)
    return time.monotonic() - began
