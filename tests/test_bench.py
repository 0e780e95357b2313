"""The benchmark still runs. What it measures at this size, on a debug build, means nothing."""

import os
import re
import subprocess
import sys

import pytest

from harness import REPOSITORY

# A figure of each scenario, which is positive only if the work was done.
FIGURES = {
    "steady": "collectd's CPU a point, over ours",
    "busy": "collectd's CPU a point, over ours",
    "tenfold-polling": "x10 points: points/s",
    "stored": "bytes a point, 10 a reading",
    "written": "bytes a point, at max_size",
    "small-site-written": "Modbus TCP: MB a day",
    "bus-round": "the slowest later round, over the least",
    "traffic": "20 points/s: bytes a point",
    "drain": "10 M points: wire bytes a point",
    "sim": "idle: status over the packets",
    "kafka-drain": "10 M points: wire bytes a point",
    "outage": "resident MiB in the drain",
    "far-drain": "ratio",
    "commands": "draining: p99 ms",
    "terminals": "second storm: resident MiB",
    "terminals-698": "resident, 698.45 over 376.1",
    "report": "5 meters, xlsx: peak MiB",
    "page": "list of devices: s",
    "start": "10 M: start ms",
    "tenfold-configuration": "2 devices: reload s",
    "soak": "audit: delivered",
}


@pytest.mark.parametrize("scenario", FIGURES)
def test_the_benchmark_still_runs(scenario, tmp_path):
    trial = ["--size", "0.001", "--repeats", "1", "--plot", tmp_path / "soak.svg"]
    command = [sys.executable, "-m", "bench", scenario, *trial]
    run = subprocess.run(command, cwd=REPOSITORY / "tests", capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    if "skipped" in run.stderr and "CI" not in os.environ:
        pytest.skip(run.stderr)
    [figure] = re.findall(rf"^  {re.escape(FIGURES[scenario])} +(\S+)", run.stdout, re.MULTILINE)
    assert float(figure.replace(",", "")) > 0
