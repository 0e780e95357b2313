"""Following a guide: its blocks, and a shell that runs its commands."""

import os
import re
import signal
import subprocess

from harness import REPOSITORY, until
from harness.agent import BINARY

START, SEARCH = "systemctl start metergate", "metergate scan rs485-1"


def read(page):
    return (REPOSITORY / page).read_text()


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", read(page), re.S | re.M)


def commands(console):
    """Each with the output that is shown for it."""
    return [tuple(it.split("\n", 1)) for it in re.split(r"^\$ ", console, flags=re.M)[1:]]


def shows(shown, output):
    """`...` stands for any lines if it is alone on one, and else for any text in its line."""
    lines = (
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r" *\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), output)


class Shell:
    """In the configuration's folder, with the binary on its path."""

    def __init__(self, agent):
        self.folder = agent.config.parent
        (self.folder / "metergate").symlink_to(os.path.abspath(BINARY))
        self.env = {"PATH": str(self.folder), "METERGATE_CONFIG": str(agent.config)}

    def attempt(self, command):
        with subprocess.Popen(
            ["/bin/sh", "-c", f"exec {command}"],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            output = process.stdout.readline()
            if command == SEARCH:
                # As the guide says: Ctrl-C once the meter has been found.
                process.send_signal(signal.SIGINT)
            output += process.stdout.read()
        return process.returncode, output

    def run(self, command):
        status, output = self.attempt(command)
        assert status == 0, f"{command}\n{output}"
        return output

    def follow(self, command, shown):
        if command == "metergate status":
            until(lambda: shows(shown, self.run(command)), f"status to show\n{shown}")
        else:
            output = self.run(command)
            assert shows(shown, output), f"{command}\n{output}"
