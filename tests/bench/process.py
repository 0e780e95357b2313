"""A program under measurement, as the kernel accounts for it."""

import os
import subprocess
import time
from pathlib import Path


def evict(program):
    """A file fresh from the linker is cached in larger pieces, and so counts as more resident."""
    with open(program, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Measured:
    process = None

    def launch(self, command, log):
        with log.open("a") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env={})

    def cpu_seconds(self):
        """User and system time of all its threads. This is clock_getcpuclockid(3)."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def mib(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def forget_peak(self):
        """Gives the resident MiB, from which VmHWM then starts again."""
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")
        return self.mib()

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
