"""The agent with its default settings. The tests' own has a shorter `commit_interval`."""

import http.client
import json
import socket
import time

from bench.process import Measured
from harness import ZONE_NAME, until
from harness.agent import BINARY, metergate, toml


class Gateway(Measured):
    def __init__(self, directory):
        self.config, self.log = directory / "metergate.toml", directory / "agent.log"
        self.data_dir = directory / "data"

    def configure(self, broker=None, **sections):
        gateway = {"id": "gw-01", "tenant": "tenant-demo", "data_dir": str(self.data_dir)}
        gateway["timezone"] = ZONE_NAME
        if broker:
            sections["kafka"] = {"brokers": broker.address} | sections.get("kafka", {})
        lines = (
            f"[{name}]\n" + "".join(f"{key} = {toml(it)}\n" for key, it in table.items())
            for name, table in ({"gateway": gateway} | sections).items()
        )
        self.config.write_text("".join(lines))
        return self

    def start(self):
        """Gives the seconds until it answers."""
        began = time.monotonic()
        self.launch([BINARY, "--config", self.config, "run"], self.log)
        while True:
            try:
                self.status()
                return time.monotonic() - began
            except (FileNotFoundError, ConnectionRefusedError):
                assert self.process.poll() is None, self.log.read_text()
                assert time.monotonic() < began + 120, "the agent does not start"
                time.sleep(0.001)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log.read_text()

    def cli(self, *arguments):
        answer = metergate("--config", self.config, *arguments)
        assert answer.returncode == 0, answer.stdout + answer.stderr
        return answer.stdout

    def status(self):
        return self._request("GET", "/v1/status")

    def journal(self):
        return self.status()["journal"]

    def until_journaled(self, records, seconds=900):
        until(lambda: self.journal()["lastSeq"] >= records, f"{records} records", seconds)

    def read(self, device):
        """Gives the seconds that the command took."""
        began = time.monotonic()
        command = {"deviceId": device, "action": "read", "items": ["voltage_0"]}
        outcome = self._request("POST", "/v1/commands", json.dumps(command))
        assert outcome["state"] == "succeeded", outcome
        return time.monotonic() - began

    def _request(self, method, path, body=None):
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(60)
            connection.sock.connect(str(self.data_dir / "agent.sock"))
            connection.request(method, path, body)
            return json.load(connection.getresponse())
