"""Boxes that take bundles, the machine that signs those, and stand-ins for later binaries."""

import contextlib
import http.client
import json
import os
import random
import shlex
import signal
import subprocess
import zipfile
from pathlib import Path

from harness import until
from harness.agent import BINARY, Agent
from harness.api import Api
from harness.bus import Bus, speed_of
from harness.hub import BINARY as HUB_BINARY

TENANT, BUNDLE_TOPIC = "tenant-demo", "telemetry.bundles"
TOPICS = {
    "command_topic": "commands.{gatewayId}",
    "result_topic": "gateway.results",
    "status_topic": "gateway.status",
}
MAIN = """include = ["devices/*.toml"]

[gateway]
id = "{{gateway}}"
tenant = "{{tenant}}"
data_dir = "{{data}}"
trust_clock = true

[journal]
commit_interval = "100ms"

[kafka]
brokers = "{{brokers}}"
command_topic = "commands.{gatewayId}"
result_topic = "gateway.results"
status_topic = "gateway.status"
status_interval = "5s"
properties."fetch.wait.max.ms" = 1000

[fleet]
public_keys = ["{{key}}"]

[links.bus]
protocol = "modbus-rtu"
serial = "{{port}}"
baud = 9600
"""
DEVICE = """[devices.{{gateway}}-meter]
link = "bus"
address = 1
interval = "2s"
history = []
profile = "profiles/meter.toml"
"""
PROFILE = 'points = [{ name = "flow", register = "holding:1", writable = true }]\n'
FILES = {"metergate.toml": MAIN, "devices/meter.toml": DEVICE, "profiles/meter.toml": PROFILE}

STAND_IN = """#include <unistd.h>
int main(int count, char **words) {
    char *all[32] = {"sh", "-c", SCRIPT, "sh"};
    for (int at = 1; at < count && at < 28; at++) all[3 + at] = words[at];
    return execv("/bin/sh", all);
}
"""


def files_with(old, new):
    assert any(old in text for text in FILES.values())
    return {name: text.replace(old, new) for name, text in FILES.items()}


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Box(Agent):
    """An agent with one meter, which hears only 9600 baud."""

    def __init__(self, directory, name, broker, key):
        directory.mkdir(exist_ok=True)
        super().__init__(directory)
        self.name, self.broker, self.key, self.meter = name, broker, key, f"{name}-meter"
        self.bus = Bus("serial", lambda it: speed_of(self.bus.near) == 9600 and it.reply())

    @property
    def values(self):
        """Its row in the table of sites."""
        return {
            "gateway": self.name,
            "tenant": TENANT,
            "data": str(self.data_dir),
            "brokers": self.broker.address,
            "key": self.key,
            "port": self.bus.link["serial"],
        }

    def filled(self, files):
        for name, value in self.values.items():
            files = {it: text.replace(f"{{{{{name}}}}}", value) for it, text in files.items()}
        return files

    def commission(self, files=FILES):
        write_files(self.config.parent, self.filled(files))
        return self

    def running_status(self):
        """It may be restarting itself."""

        def running():
            assert self.process.poll() is None, self.log
            answer = self.cli("status", "--json")
            status = answer.returncode == 0 and json.loads(answer.stdout)
            return status and status["running"] and status

        return until(running, f"{self.name} to run")

    def update(self):
        return self.running_status()["update"]

    def points(self):
        """The names of those that it reads now."""

        def read():
            with contextlib.suppress(OSError, http.client.HTTPException):
                return list(Api(self).call("GET", f"/v1/devices/{self.meter}")[1]["latest"])

        return until(read, f"a reading on {self.name}")

    def release(self):
        """That of the stand-in that has started the agent, if one has."""
        self.running_status()
        environment = until(self._environment, "its environment").split("\0")
        variables = dict(it.split("=", 1) for it in environment if it)
        return variables.get("RELEASE") if "METERGATE_LAUNCHER" in variables else None

    def _environment(self):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{self.processes()[-1]}/environ").read_text() + "\0"

    def processes(self):
        pid = self.process.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    def cut_power(self):
        """The launcher is held first. A child that it started after the listing would outlive the
        disk, and take its read errors for damage."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.disk.cut_power(self.process, *self.processes()[1:])
        self.shim.reboots += 1

    def apply(self, bundle, *options):
        return self.cli("update", "apply", bundle, *options)

    def kept_files(self):
        folder = self.data_dir / "fleet"
        return {it: it.read_bytes() for it in folder.rglob("*") if it.is_file()}

    def close(self):
        self.kill()
        self.bus.close()
        if self.disk:
            self.disk.close()
        print(self.log[-6000:])
        assert "panicked" not in self.log


class Signer:
    def __init__(self, directory):
        directory.mkdir()
        self.directory, self.private_key, self.count = directory, directory / "fleet.key", 0
        self.key = json.loads(self.run("keygen", self.private_key, "--no-password").stdout)
        self.key = self.key["publicKey"]

    def run(self, *arguments, check=True, env=None):
        command = [HUB_BINARY, "fleet", "--json", *map(str, arguments)]
        answer = subprocess.run(command, capture_output=True, text=True, env=env or {}, input="")
        assert answer.returncode == 0 or not check, answer.stderr
        return answer

    def sign(self, number, boxes, files=None, binary=None, *options, trial="30s"):
        self.count += 1
        folder = self.directory / str(self.count)
        write_files(folder / "template", files or {})
        rows = [boxes[0].values, *(it.values.values() for it in boxes)]
        write_files(folder, {"sites.csv": "".join(",".join(row) + "\n" for row in rows)})
        options = [*options, "--trial", trial, "--sites", folder / "sites.csv"]
        options += ["--template", folder / "template"] if files else []
        options += ["--binary", binary] if binary else []
        output = folder / "bundle.zip"
        self.run("sign", "--key", self.private_key, "--number", number, *options, "-o", output)
        return output

    def rewrite(self, bundle, change=None, signs=False, entries=None):
        """A copy whose manifests `change` has edited. With `signs`, minisign itself signs them."""
        self.count += 1
        output, scratch = self.directory / f"{self.count}.zip", self.directory / "manifest"
        with zipfile.ZipFile(bundle) as old:
            parts = {name: old.read(name) for name in old.namelist()}
        for name in [it for it in parts if it.endswith("update.json") and change]:
            parts[name] = json.dumps(change(json.loads(parts[name]))).encode()
            if signs:
                scratch.write_bytes(parts[name])
                subprocess.run(["minisign", "-Ss", self.private_key, "-m", scratch], check=True)
                parts[f"{name}.minisig"] = scratch.with_suffix(".minisig").read_bytes()
        with zipfile.ZipFile(output, "w") as new:
            for name, data in (entries(parts) if entries else parts).items():
                new.writestr(name, data)
        return output

    def binary(self, release, run=None, probe=None, padding=0):
        """A program that stands for a later release. By default it is the binary under test."""
        own = f'{shlex.quote(BINARY)} "$@"'
        probe, run = (it.replace("OWN", own) if it else f"exec {own}" for it in [probe, run])
        script = f'export RELEASE={release}; case "$*" in *probe) {probe};; *) {run};; esac'
        program = self.directory / f"metergate-{release}"
        command = ["cc", "-xc", "-", f"-DSCRIPT={json.dumps(script)}", "-o", program]
        subprocess.run(command, input=STAND_IN, text=True, check=True)
        with program.open("ab") as file:
            file.write(random.Random(release).randbytes(padding))
        return program
