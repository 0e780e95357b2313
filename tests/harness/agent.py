"""The binary, with a configuration and a data directory of its own."""

import json
import os
import re
import signal
import subprocess
import time
from decimal import Decimal
from functools import cached_property
from pathlib import Path

from harness import until
from harness.kernel import Disk, Shim

BINARY = os.environ["METERGATE_BINARY"]
USUAL_INTERVALS = {f"modbus-{it}": "10s" for it in ["tcp", "udp", "rtu", "ascii"]}
USUAL_INTERVALS |= {"dlt645": "1m", "dlt376": "15m", "dlt698": "15m", "cjt188": "1h"}
SHORT_FETCHES = {"fetch.wait.max.ms": 1000}


def metergate(*arguments, env=None, cwd=None):
    return subprocess.run(
        [BINARY, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=60,
        env=env or {},
        cwd=cwd,
    )


def exact_json(text):
    return json.loads(text, parse_float=Decimal)


def toml(value):
    """A value in TOML's inline form."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml(key)} = {toml(it)}" for key, it in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


def predictable(device, link):
    """It fetches no history unasked, and a long interval does not fall on the clock, where a second
    poll could come at any moment of a test."""
    usual = USUAL_INTERVALS.get(link.get("protocol"))
    if not usual:
        return device
    interval = device.get("interval", usual)
    is_long = re.fullmatch(r"\d\d+s|\d+[mh]", str(interval))
    history = {} if "horizon" in device else {"history": []}
    return history | device | {"interval": f"{interval} 1s" if is_long else interval}


class Agent:
    def __init__(self, directory):
        self.config = directory / "metergate.toml"
        self.data_dir = directory / "data"
        self.log_file = directory / "agent.log"
        self.log_file.touch()
        self.process = self.disk = self.started_at = None
        self.keeps_defaults = False

    @cached_property
    def shim(self):
        """Its clock and syncs, from the next start on."""
        return Shim.create(self.config.parent)

    @property
    def database(self):
        return self.data_dir / "journal.db"

    def mount_disk(self, size="64M"):
        self.disk = Disk(self.config.parent / "disk", size)
        self.data_dir = self.disk.directory / "data"
        return self.disk

    def configure(self, broker=None, text="", **sections):
        """Sections are added to a small base. `broker` is anything with an `address`."""
        self.sections, data_dir = sections, str(self.data_dir.relative_to(self.config.parent))
        base = {
            "gateway": {"id": "gw-01", "tenant": "tenant-demo", "data_dir": data_dir},
            "journal": {"commit_interval": "50ms"},
        }
        if broker:
            base["kafka"] = {"brokers": broker.address}
        merged = {name: base.get(name, {}) | sections.get(name, {}) for name in base | sections}
        if "command_topic" in merged.get("kafka", {}) and getattr(broker, "holds_fetches", False):
            properties = SHORT_FETCHES | merged["kafka"].get("properties", {})
            merged["kafka"]["properties"] = properties
        if "devices" in merged and not self.keeps_defaults:
            links = merged.get("links", {})
            merged["devices"] = {
                name: predictable(it, links.get(it.get("link"), {}))
                for name, it in merged["devices"].items()
            }
        lines = (
            f"[{name}]\n" + "".join(f"{toml(key)} = {toml(it)}\n" for key, it in table.items())
            for name, table in merged.items()
        )
        self.config.write_text("".join(lines) + text)
        return self

    def launch(self, at=None, wrapper=()):
        """With `at`, its wall clock starts there."""
        if at or self.started_at:
            self.shim.set_time(at.timestamp() if at else time.time())
        self.started_at = at
        env = self.shim.env if "shim" in vars(self) else {}
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                [*wrapper, BINARY, "--config", self.config, "run"], stderr=log, env=env
            )
        return self

    def start(self, at=None, wrapper=()):
        self.launch(at, wrapper)

        def running():
            assert self.process.poll() is None, self.log
            answer = self.cli("status", "--json")
            return answer.returncode == 0 and json.loads(answer.stdout)["running"]

        until(running, "the agent to start")
        return self

    def add_broker(self, broker):
        with self.config.open("a") as config:
            config.write(f'[kafka]\nbrokers = "{broker.address}"\n')
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(10) == 0, self.log

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def cli(self, *arguments, env=None):
        return metergate("--config", self.config, *arguments, env=env)

    def status(self):
        answer = self.cli("status", "--json")
        assert answer.returncode == 0, answer.stderr
        return json.loads(answer.stdout)

    def journal(self):
        return self.status()["journal"]

    def device(self, name):
        return next(device for device in self.status()["devices"] if device["id"] == name)

    def link(self):
        [link] = self.status()["links"]
        return link

    def until_state(self, name, state):
        until(lambda: self.device(name)["state"] == state, f"{name} to be {state}")

    def resident_kib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0])

    @property
    def log(self):
        return self.log_file.read_text()
