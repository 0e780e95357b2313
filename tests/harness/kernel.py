"""A clock and a disk for one agent alone. The machine's own are never changed."""

import ctypes
import mmap
import os
import subprocess
import sys
import threading
import time

import pytest

from harness import REPOSITORY

STA_UNSYNC = 0x40
POWERCUT = REPOSITORY.parent / "shared" / "tools" / "powercut"


class Shim(ctypes.Structure):
    """What `peers/kernel_shim.c` goes by. A change takes effect at once."""

    _fields_ = [
        (name, ctypes.c_int64)
        for name in ["shift_s", "is_synced", "skips_syncs", "failing_syncs", "sync_ms"]
        + ["status", "maxerror", "esterror", "offset", "reboots"]
    ]

    @classmethod
    def create(cls, directory):
        library, control = directory / "kernel_shim.so", directory / "kernel_shim"
        source = REPOSITORY / "tests" / "peers" / "kernel_shim.c"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        control.write_bytes(bytes(ctypes.sizeof(cls)))
        with control.open("r+b") as file:
            shim = cls.from_buffer(mmap.mmap(file.fileno(), 0))
        shim.env = {"LD_PRELOAD": str(library), "KERNEL_SHIM": str(control)}
        return shim

    def set_time(self, unix_s):
        self.shift_s = round(unix_s - time.time())

    def set_kernel_state(self, status, maxerror, esterror, offset):
        """What `adjtimex` gives."""
        self.status, self.maxerror, self.esterror, self.offset = status, maxerror, esterror, offset
        self.is_synced = not status & STA_UNSYNC

    def sync_time(self):
        self.shift_s = 0
        self.is_synced = True


class Disk:
    """An ext4 filesystem on a loop device."""

    def __init__(self, directory, size):
        if not POWERCUT.exists() or os.geteuid():
            assert "CI" not in os.environ, f"this needs root and {POWERCUT}"
            pytest.skip(f"this needs root and {POWERCUT}")
        self.directory = directory
        self._run("mount", "--size", size)

    def cut_power(self, process, *others):
        """`others` are the ids of its children."""
        self._run("cut", *(f"--kill={pid}" for pid in [process.pid, *others]))
        process.wait()

    def fail_under(self, process, seconds):
        """Each read and write fails for that long. Then the power goes too."""
        threading.Timer(seconds, process.kill).start()
        self._run("cut")
        process.wait()

    def fill(self):
        self._run("fill")

    def empty(self):
        (self.directory / "powercut.fill").unlink()

    def close(self):
        self._run("unmount")

    def _run(self, command, *options):
        subprocess.run([sys.executable, POWERCUT, command, self.directory, *options], check=True)
