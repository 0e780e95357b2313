"""The binary, with a configuration and a data directory of its own."""

import json
import os
import signal
import subprocess
import time
from decimal import Decimal
from pathlib import Path

from harness import until

BINARY = os.environ["METERGATE_BINARY"]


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


class Agent:
    def __init__(self, directory):
        self.config = directory / "metergate.toml"
        self.data_dir = directory / "data"
        self.log_file = directory / "agent.log"
        self.log_file.touch()
        self.process = None

    def configure(self, broker=None, text="", **sections):
        """Sections are added to a small base. `broker` is anything with an `address`."""
        base = {
            "gateway": {"id": "gw-01", "tenant": "tenant-demo", "data_dir": "data"},
            "journal": {"commit_interval": "50ms"},
        }
        if broker:
            base["kafka"] = {"brokers": broker.address}
        merged = {name: base.get(name, {}) | sections.get(name, {}) for name in base | sections}
        lines = (
            f"[{name}]\n" + "".join(f"{toml(key)} = {toml(it)}\n" for key, it in table.items())
            for name, table in merged.items()
        )
        self.config.write_text("".join(lines) + text)
        return self

    def start(self, at=None):
        """With `at`, its wall clock starts there. librdkafka does not bear that: use no broker."""
        env = {}
        if at:
            env = {
                "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
                "FAKETIME": f"{at.timestamp() - time.time():+.0f}",
                "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            }
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                [BINARY, "--config", self.config, "run"], stderr=log, env=env
            )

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

    def cli(self, *arguments):
        return metergate("--config", self.config, *arguments)

    def status(self):
        answer = self.cli("status", "--json")
        assert answer.returncode == 0, answer.stderr
        return json.loads(answer.stdout)

    def journal(self):
        return self.status()["journal"]

    def device(self, name):
        return next(device for device in self.status()["devices"] if device["id"] == name)

    def until_state(self, name, state):
        until(lambda: self.device(name)["state"] == state, f"{name} to be {state}")

    def resident_kib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0])

    @property
    def log(self):
        return self.log_file.read_text()
