"""The Modbus load, and how the agent is configured for it."""

import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from harness import connect, free_port

QUANTITIES = {
    "voltage": 0.1,
    "current": 0.01,
    "active_power": 0.001,
    "reactive_power": 0.001,
    "apparent_power": 0.001,
    "power_factor": 0.001,
    "frequency": 0.01,
    "temperature": 0.1,
    "energy_import": 0.01,
    "energy_export": 0.01,
}


@dataclass(frozen=True)
class Load:
    devices: int
    registers: int = 100
    interval_ms: int = 1000

    but = replace

    def points(self):
        """Each register's name and scale."""
        kinds = list(QUANTITIES.items())
        return [
            (f"{kinds[at % 10][0]}_{at // 10}", kinds[at % 10][1]) for at in range(self.registers)
        ]

    @property
    def points_per_second(self):
        return self.devices * self.registers * 1000 / self.interval_ms


STEADY = Load(devices=10)
BUSY = Load(devices=30, interval_ms=10)


class Meters:
    def __init__(self, directory):
        program, self.port = directory / "meters", free_port()
        subprocess.run(["cc", "-O2", "-o", program, Path(__file__).with_suffix(".c")], check=True)
        self.process = subprocess.Popen([program, str(self.port)])
        connect(self.port).close()

    def sections(self, load):
        """Each device has a connection of its own."""
        points = [
            {"name": name, "register": f"holding:{at}", "scale": scale}
            for at, (name, scale) in enumerate(load.points())
        ]
        link = {"protocol": "modbus-tcp", "connect": f"127.0.0.1:{self.port}"}
        device = {"address": 1, "interval": f"{load.interval_ms}ms", "points": points}
        return {
            "links": {f"tcp-{it}": link for it in range(load.devices)},
            "devices": {
                f"meter-{it}": device | {"link": f"tcp-{it}"} for it in range(load.devices)
            },
        }

    def close(self):
        self.process.kill()
        self.process.wait()
