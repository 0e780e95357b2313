"""The .deb, the tarball and the unit, made from the binary under test."""

import gzip
import os
import re
import signal
import stat
import subprocess

import pytest

from harness import REPOSITORY, free_port, until
from harness.agent import BINARY
from harness.bus import Bus
from harness.root import Root

UNIT = REPOSITORY / "systemd/metergate.service"
WANTED = "etc/systemd/system/multi-user.target.wants/metergate.service"
KEPT = ["etc/metergate/metergate.toml", "etc/metergate/metergate.env", "var/lib/metergate/mark"]

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="these package for amd64")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def package(*arguments):
    env = os.environ | {"DPKG_DEB_COMPRESSOR_TYPE": "none"}
    return run(REPOSITORY / "scripts/package", *arguments, env=env)


def settings(key):
    return " ".join(re.findall(f"^{key}=(.*)", UNIT.read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """Two revisions of each package."""
    dist, binary = tmp_path_factory.mktemp("dist"), tmp_path_factory.mktemp("bin") / "metergate"
    subprocess.run(["strip", "-o", binary, BINARY], check=True)
    for revision in "12":
        answer = package("--binary", binary, "--revision", revision, "--output", dist, "amd64")
        assert answer.returncode == 0, answer.stderr
    return dist


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path / "root")


def assert_installed(root, prefix):
    uid, gid = map(int, root.entry("passwd", "metergate")[2:4])
    assert uid and gid
    assert root.entry("group", "dialout")[3] == "metergate"
    for path, expected in {
        "var/lib/metergate": (uid, gid, "drwxr-x---"),
        "etc/metergate": (0, gid, "drwxr-s---"),
        "etc/metergate/metergate.env": (0, gid, "-rw-r-----"),
    }.items():
        found = (root / path).stat()
        assert (found.st_uid, found.st_gid, stat.filemode(found.st_mode)) == expected, path

    share = root / prefix / "share"
    assert b".TH" in gzip.decompress((share / "man/man1/metergate.1.gz").read_bytes())
    for pattern in ["bash-completion/*/metergate", "zsh/*/_metergate", "fish/*/metergate.fish"]:
        [completions] = share.glob(pattern)
        assert "set-clock" in completions.read_text()

    verify = ["systemd-analyze", "verify", "--recursive-errors=no", f"--root={root.path}"]
    answer = run(*verify, "metergate.service")
    assert (answer.returncode, answer.stderr) == (0, "")


def commission(root, prefix):
    """Does what `check` asks for. Gives the files that must outlive the package."""
    config, env, mark = (root / name for name in KEPT)
    check = [root / prefix / "bin/metergate", "--config", config, "check"]
    answer = run(*check, env={})
    assert answer.returncode == 2
    assert "GATEWAY_ID" in answer.stderr and "metergate.env" in answer.stderr

    env.write_text(re.sub("(?m)=$", "=set-by-the-technician", env.read_text()))
    # The commented examples must work too.
    config.write_text(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", config.read_text()))
    answer = run(*check, "--all", env={})
    assert answer.returncode == 0 and "main-meter" in answer.stdout, answer.stderr
    mark.write_text("readings")
    return kept(root)


def kept(root):
    return [(root / name).read_text() for name in KEPT]


def test_the_deb_is_installed_upgraded_and_removed(dist, root):
    first, second = sorted(dist.glob("*.deb"))
    assert "systemctl start metergate" in root.dpkg("--install", first)
    assert_installed(root, "usr")
    assert (root / WANTED).is_symlink()
    before = commission(root, "usr")

    assert "systemctl start" not in root.dpkg("--install", second)
    assert re.search("^Version: .*-2$", root.dpkg("--status", "metergate"), re.MULTILINE)
    assert_installed(root, "usr")
    assert kept(root) == before

    root.dpkg("--remove", "metergate")
    assert not [name for name in root.files() if name.startswith(("usr/", "lib/"))]
    assert kept(root) == before

    root.dpkg("--purge", "metergate")
    assert not (root / "etc/metergate").exists() and not (root / WANTED).is_symlink()
    assert (root / "var/lib/metergate/mark").read_text() == "readings"


def test_an_upgrade_leaves_a_disabled_unit_disabled(dist, root):
    first, second = sorted(dist.glob("*.deb"))
    root.dpkg("--install", first)
    (root / WANTED).unlink()
    root.dpkg("--install", second)
    assert not (root / WANTED).is_symlink()


def test_the_tarball_is_installed_upgraded_and_removed(dist, root, tmp_path):
    for tarball in dist.glob("*.tar.gz"):
        subprocess.run(["tar", "-xf", tarball, "-C", tmp_path], check=True)
    first, second = sorted(tmp_path.glob("metergate_*/install"))
    root.run(first)
    assert_installed(root, "usr/local")
    assert (root / WANTED).is_symlink()
    before = commission(root, "usr/local")

    root.run(second)
    assert_installed(root, "usr/local")
    assert kept(root) == before

    root.run(second, "--remove")
    assert not [name for name in root.files() if name.startswith(("usr/", "etc/systemd/"))]
    assert kept(root) == before


def test_the_checksums_cover_every_package(dist):
    answer = run("sha256sum", "--check", "SHA256SUMS", cwd=dist, env={"LC_ALL": "C"})
    expected = sorted(f"{it.name}: OK" for it in dist.glob("metergate_*"))
    assert sorted(answer.stdout.splitlines()) == expected and len(expected) == 4


def test_a_binary_of_another_architecture_is_refused(tmp_path):
    answer = package("--binary", BINARY, "--output", tmp_path, "arm64")
    assert answer.returncode == 1 and "does not run as arm64" in answer.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_unit_has_an_exposure_of_3_or_less():
    answer = run("systemd-analyze", "security", "--offline=true", "--threshold=30", UNIT)
    assert answer.returncode == 0, answer.stdout + answer.stderr


def system_calls(names):
    """With each of systemd's groups replaced by its members."""
    calls = {name for name in names if not name.startswith("@")}
    for group in set(names) - calls:
        listing = run("systemd-analyze", "syscall-filter", group, check=True).stdout
        calls |= system_calls(re.findall(r"(?m)^ +([@\w-]+)$", listing))
    return calls


def test_the_unit_allows_what_a_working_agent_does(agent, broker, closing, tmp_path):
    points = [{"name": "flow", "register": "holding:1"}]
    agent.configure(
        broker,
        http={"listen": f"127.0.0.1:{free_port()}", "token": "a-token-for-the-test"},
        links={"bus": closing(Bus("serial")).link},
        devices={"boiler": {"link": "bus", "address": 1, "interval": "100ms", "points": points}},
    )
    trace = tmp_path / "trace"
    # With -D the agent is our own child, so the fixture can stop it.
    strace = ["strace", "-D", "-f", "-o", trace]
    agent.process = subprocess.Popen([*strace, BINARY, "--config", agent.config, "run"], env={})
    until((agent.data_dir / "agent.sock").exists, "the agent to start")
    agent.until_state("boiler", "online")
    until(lambda: agent.journal()["ackedSeq"] > 1, "a reading to be delivered")
    agent.process.send_signal(signal.SIGHUP)
    agent.stop()
    until(lambda: "exit_group" in trace.read_text(), "the trace to end")

    used = set(re.findall(r"(?m)^\d+ +(\w+)\(", trace.read_text()))
    assert used & {"adjtimex", "clock_adjtime"}
    assert settings("SystemCallFilter").startswith("~")
    denied = system_calls(settings("SystemCallFilter")[1:].split())
    assert "reboot" in denied and not used & denied
    families = set(re.findall(r"socket(?:pair)?\((AF_\w+)", trace.read_text()))
    assert families <= set(settings("RestrictAddressFamilies").split())
    # Each of these would take away the clock query, the serial ports or the boot id.
    for key in ["ProtectClock", "PrivateDevices", "DevicePolicy", "DeviceAllow", "ProcSubset"]:
        assert not settings(key)
    assert settings("SupplementaryGroups") == "dialout"


def test_the_packages_carry_the_licences_of_what_is_linked_in(dist, root):
    root.dpkg("--install", sorted(dist.glob("*.deb"))[0])
    notices = (root / "usr/share/doc/metergate/third-party-notices").read_text()
    for work in ["OpenSSL", "librdkafka", "Zstandard", "zlib", r"tokio 1\..*", r"calamine .*"]:
        assert re.search(f"(?m)^{work}$", notices), work
    assert "SQLite" in notices and "Magnus Edenhill" in notices and "proptest" not in notices
