"""The monthly report of a large site."""

import re
import subprocess
import time
from datetime import timedelta
from pathlib import Path

from harness import TODAY, free_port
from harness.agent import BINARY
from harness.concentrator import DAY, MINUTE
from harness.meter645 import stamp
from harness.terminal import Frame, Terminal, bcd, identifier

METERS_PER_TERMINAL = 250


def report(rig):
    """30 days of 500 and of 5,000 meters, each with a total and four tariffs."""
    found = {}
    for count in (rig.scaled(500), rig.scaled(5000, 2)):
        gateway = rig.gateway()
        push_closings(rig, gateway, count)
        period = ["--from", f"{TODAY - timedelta(33):%F}", "--to", f"{TODAY - timedelta(3):%F}"]
        for form in ["csv", "xlsx"]:
            file = gateway.config.parent / f"report.{form}"
            command = [BINARY, "--config", gateway.config, "report", *period, "--output", file]
            seconds, mib = measure(command)
            found |= {
                f"{count:,} meters, {form}: s": seconds,
                f"{count:,} meters, {form}: peak MiB": mib,
            }
    return found


def push_closings(rig, gateway, count):
    port, places = free_port(), [divmod(it, METERS_PER_TERMINAL) for it in range(count)]
    link = {"protocol": "dlt376", "listen": f"127.0.0.1:{port}", "max_records_per_hour": 10**8}
    devices = {
        f"shop-{terminal}-{pn}": {
            "link": "net",
            "address": f"4403-{terminal + 1}",
            "pn": pn + 1,
            "read": [],
            "ct": 40,
        }
        for terminal, pn in places
    }
    link |= {"read_events": False, "read_archive": False}
    gateway.configure(links={"net": link}, devices=devices).start()
    for number in {terminal for terminal, _ in places}:
        terminal = rig.own(Terminal(port, f"4403-{number + 1}")).log_in()
        for day in range(37):
            midnight = TODAY - timedelta(36 - day)
            head = stamp(midnight - timedelta(1), DAY) + stamp(midnight, MINUTE) + b"\4"
            body = head + bcd(400_000 * day, 5) + 4 * bcd(100_000 * day, 5)
            units = b"".join(identifier(pn + 1, 161) + body for own, pn in places if own == number)
            terminal.send(Frame(0xC4, terminal.address, 0x0D, 0x70 | day % 16, units))
            assert terminal.receive().afn == 0
    gateway.stop()


def measure(command):
    began, peak_kib = time.monotonic(), 0
    with subprocess.Popen(command) as process:
        # The kernel's own figure for a child begins at its parent's size.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.002)
    assert process.returncode == 0
    return time.monotonic() - began, peak_kib / 1024
