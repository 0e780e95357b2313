"""A scratch root to install packages in."""

import os
import subprocess

import pytest

# A package's scripts run outside the root here, so a slip in one must find nothing to write to.
READ_ONLY = """
for directory in /etc /usr /var/lib /var/log; do
    mount --bind -o ro $directory $directory
done
mount -t tmpfs tmpfs /run
exec "$@"
"""

# The package depends on passwd, and uses this machine's.
STATUS = """Package: passwd
Status: install ok installed
Version: 1
Architecture: all
Maintainer: none
Description: stand-in
"""


class Root:
    def __init__(self, path):
        if os.geteuid() or subprocess.run(["unshare", "--mount", "true"]).returncode:
            assert "CI" not in os.environ, "this needs root and a mount namespace"
            pytest.skip("this needs root and a mount namespace")
        self.path = path
        for name, text in {
            "etc/passwd": "root:x:0:0::/root:/bin/sh\n",
            "etc/group": "root:x:0:\ndialout:x:20:\n",
            "var/lib/dpkg/status": STATUS,
        }.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_text(text)

    def __truediv__(self, name):
        return self.path / name

    def run(self, *command):
        answer = subprocess.run(
            ["unshare", "--mount", "sh", "-ec", READ_ONLY, "sh", *command],
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DESTDIR": str(self.path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert answer.returncode == 0, answer.stdout + answer.stderr
        return answer.stdout

    def dpkg(self, *arguments):
        options = [f"--root={self.path}", f"--log={self.path}/dpkg.log"]
        return self.run("dpkg", *options, "--force-script-chrootless", *arguments)

    def entry(self, database, name):
        """The fields of a user in "passwd", or of a group in "group"."""
        lines = (self / "etc" / database).read_text().splitlines()
        [fields] = [line.split(":") for line in lines if line.startswith(f"{name}:")]
        return fields

    def files(self):
        return {str(it.relative_to(self.path)) for it in self.path.rglob("*") if not it.is_dir()}
