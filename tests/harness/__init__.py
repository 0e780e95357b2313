"""What the tests run the real binary with. Everything stays on loopback."""

import contextlib
import ctypes
import itertools
import os
import socket
import time
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]

# A time zone in which it is about noon, so that no test meets midnight by chance.
_hours = 12 - datetime.now(UTC).hour
ZONE, ZONE_NAME = timezone(timedelta(hours=_hours)), f"Etc/GMT{-_hours:+}"
TODAY = datetime.now(ZONE).replace(hour=0, minute=0, second=0, microsecond=0)

TIME_ERROR = 5
needs_an_unsynced_kernel = pytest.mark.skipif(
    ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) not in (-1, TIME_ERROR),
    reason="this kernel's clock is synced",
)

# Below the range that the kernel hands out, and apart for each worker, so that a port stays
# free while its server is stopped.
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ports = itertools.cycle(range(20000 + 500 * _worker, 20500 + 500 * _worker))


def unix_ms(time):
    return int(time.timestamp() * 1000)


def free_port():
    for port in itertools.islice(_ports, 500):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise AssertionError("no port is free")


def until(condition, what, seconds=40):
    """Gives the condition's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return result


def connect(port, source="127.0.0.1", seconds=40):
    def attempt():
        try:
            return socket.create_connection(("127.0.0.1", port), 20, (source, 0))
        except ConnectionRefusedError:
            return None

    return until(attempt, f"port {port} to open", seconds)


def hang_up(connection):
    """Also wakes a thread that waits on it, which closing alone would not."""
    with connection, contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
