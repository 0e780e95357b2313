"""Bundles from a stick: what is refused, what is kept, and the way back."""

import contextlib
import json
import os
import select
import shutil
import sqlite3
import subprocess
import zipfile
from pathlib import Path

import pytest

from harness import connect, free_port, until
from harness.agent import BINARY
from harness.api import Api
from harness.fleet import FILES, MAIN, PROFILE, Signer, files_with
from harness.promise import assert_starts_form_a_chain, declared, drain
from harness.terminal import Frame, Terminal, energy_unit

LEVEL = files_with("flow", "level")


def kept(box, bundle, *options):
    answer = box.apply(bundle, *options)
    assert answer.returncode == 0, answer.stdout + answer.stderr
    return box.update()


def not_kept(box, bundle, *options):
    answer = box.apply(bundle, *options)
    assert answer.returncode == 1, answer.stdout + answer.stderr
    return answer.stdout + answer.stderr


def test_a_bad_bundle_is_refused_with_its_reason_and_changes_nothing(
    box, new_box, signer, tmp_path
):
    old = signer.sign(5, [box], FILES, trial="10s")
    kept(box, old)
    program, other = signer.binary("2", padding=100_000), new_box("gw-02")
    good = signer.sign(6, [box, other], LEVEL, program, trial="10s")
    cut = tmp_path / "cut.zip"
    cut.write_bytes(good.read_bytes()[:-500])
    foreign = tmp_path / "foreign"
    foreign.write_bytes(program.read_bytes()[:18] + bytes([40, 0]) + program.read_bytes()[20:])

    def signed(**fields):
        return signer.rewrite(good, lambda it: it | fields, signs=True)

    def entries(change):
        return signer.rewrite(
            good, entries=lambda all: dict(filter(None, map(change, all.items())))
        )

    def binary(change):
        return entries(lambda it: (it[0], change(it[1])) if it[0].endswith(".zst") else it)

    def plain(files, *options, binary=None):
        return signer.sign(6, [box], files, binary, *options, trial="10s")

    def probed(release, edit):
        return plain(None, binary=signer.binary(release, probe=f"OWN | sed '{edit}'"))

    stranger = Signer(tmp_path / "stranger")
    huge = {"amd64": {"sha256": "0" * 64, "packedBytes": 1, "bytes": 1 << 40}}
    cases = [
        ("not signed", entries(lambda it: None if it[0].endswith(".minisig") else it)),
        ("not in `public_keys`", stranger.sign(6, [box], LEVEL)),
        ("changed since it was signed", signer.rewrite(good, lambda it: it | {"number": 7})),
        ("not the one that was signed", binary(lambda it: it[:-9] + bytes(9))),
        ("not the one that was signed", binary(lambda it: it[:-9])),
        ("damaged or cut short", cut),
        ("damaged or cut short", program),
        ("not newer than 5", old),
        ("not newer than 5", signer.sign(4, [box], LEVEL)),
        ("larger than", signed(binaries=huge)),
        ("larger than", signed(files={"a.toml": "#" * (17 << 20)})),
        ("nothing for gateway gw-01", signer.sign(6, [other], LEVEL)),
        ("is for gateway gw-02", signed(gatewayId="gw-02")),
        ("is for armhf, and this box is amd64", plain(None, binary=foreign)),
        *[
            ("within the configuration's folder", signed(files={name: ""}))
            for name in ["../a.toml", str(tmp_path / "a.toml"), "a/../../a.toml", "metergate.env"]
        ],
        ("does not understand", signed(onlyOnSundays=True)),
        ("buad", plain(files_with("baud", "buad"))),
        ("would change the gateway's", plain(files_with('id = "{{gateway}}"', 'id = "x"'))),
        ("lacks the key", plain(files_with("{{key}}", stranger.key))),
        ("lacks devices that are being read: gw-01-meter", plain({"metergate.toml": MAIN})),
        ("does not start", plain(None, binary=signer.binary("3", probe="exit 3"))),
        ("0.0.1 is older", probed("4", 's/"version":"[^"]*"/"version":"0.0.1"/')),
        ("journal format 2", probed("5", r"s/Formats.:.2./Formats\":[3]/")),
    ]
    before, run_id = box.kept_files(), box.journal()["runId"]
    for reason, bundle in cases:
        assert reason in not_kept(box, bundle)
        assert {it: data for it, data in box.kept_files().items() if data} == before, reason
    assert box.journal()["runId"] == run_id and not list(tmp_path.rglob("a.toml"))
    # The number is still free, and minisign's own signature is taken.
    assert kept(box, signed())["binary"] == 6
    assert (box.points(), box.release()) == (["level"], "2")


def test_minisign_verifies_what_the_hub_signs_with_a_protected_key(box, signer, tmp_path):
    password, key = {"METERGATE_KEY_PASSWORD": "密码 1"}, tmp_path / "safe.key"
    assert "no terminal" in signer.run("keygen", key, check=False).stderr
    signer.run("keygen", key, env=password)
    assert "not overwritten" in signer.run("keygen", key, check=False, env=password).stderr
    sources = signer.sign(1, [box], FILES).parent
    sign = ["sign", "--key", key, "--number", 1, "--template", sources / "template"]
    signer.run(*sign, "--sites", sources / "sites.csv", "-o", tmp_path / "a.zip", env=password)
    zipfile.ZipFile(tmp_path / "a.zip").extractall(tmp_path)
    manifest = tmp_path / "gateways/tenant-demo/gw-01/update.json"
    subprocess.run(["minisign", "-Vp", tmp_path / "safe.pub", "-m", manifest], check=True)


def test_nothing_is_taken_without_keys_and_keys_can_be_rotated(new_box, signer, tmp_path):
    box, successor = new_box(), Signer(tmp_path / "successor")
    box.commission(files_with('["{{key}}"]', "[]")).start()
    both = files_with("{{key}}", f'{signer.key}", "{successor.key}')
    rotation = signer.sign(1, [box], both, trial="10s")
    assert "no `public_keys`" in not_kept(box, rotation)
    box.commission().cli("reload")
    kept(box, rotation)
    removal = successor.sign(2, [box], files_with("{{key}}", successor.key), trial="10s")
    kept(box, removal)
    assert "trust a key again" in not_kept(box, removal, "--undo")
    assert "not in `public_keys`" in not_kept(box, signer.sign(3, [box], LEVEL))
    kept(box, successor.sign(3, [box], {"profiles/meter.toml": LEVEL["profiles/meter.toml"]}))
    assert box.points() == ["level"]


def test_a_local_edit_is_neither_lost_nor_ignored_silently(box, signer):
    profile = box.config.parent / "profiles/meter.toml"
    assert not kept(box, signer.sign(1, [box], LEVEL, trial="10s"))["drift"]
    assert profile.read_text() == PROFILE and "update edit" in box.cli("check").stdout

    profile.write_text(PROFILE.replace("flow", "mine"))
    assert "update edit" in box.cli("reload").stderr
    depth = signer.sign(2, [box], files_with("flow", "depth"), trial="10s")
    assert "edited on the box, in profiles/meter.toml" in not_kept(box, depth)
    box.stop()
    assert box.start().points() == ["level"] and box.status()["configError"]

    assert box.cli("update", "edit").returncode == 0
    assert "mine" in profile.with_name(".meter.toml.1").read_text()
    assert box.cli("reload").returncode == 0 and not box.update()["drift"]
    profile.write_text(profile.read_text().replace("level", "mine"))
    assert "edited on the box" in not_kept(box, depth)
    assert box.cli("reload").returncode == 0 and box.update()["drift"]
    assert "edited on the box" in not_kept(box, depth) and box.points() == ["mine"]

    forced = signer.sign(2, [box], files_with("flow", "depth"), None, "--replace-local-edits")
    assert not kept(box, forced)["drift"] and box.points() == ["depth"]
    assert "mine" in profile.read_text()
    assert box.cli("update", "reset").returncode == 0
    box.stop()
    assert box.start().points() == ["mine"]


def test_a_change_from_the_page_outlasts_a_restart_and_is_a_local_edit(box, signer):
    port, folder = free_port(), box.config.parent
    http = f'[http]\nlisten = "127.0.0.1:{port}"\ntoken = "a"\nconfig_token = "b"\n'
    box.commission({"metergate.toml": MAIN + http}).cli("reload")
    api, new = Api(box, port, "b"), b'[devices.new]\nlink = "bus"\naddress = 2\n'
    new += b'profile = "profiles/meter.toml"\n'
    connect(port).close()
    digest = api.call("POST", "/v1/devices", new)[1]["digest"]
    assert api.call("POST", f"/v1/devices?digest={digest}", new)[0] == 200
    box.stop()
    box.start().until_state("new", "online")
    assert "edited on the box" in not_kept(box, signer.sign(1, [box], LEVEL))
    assert "devices.new" not in (folder / "devices/meter.toml").read_text()
    box.cli("update", "edit")
    assert "devices.new" in (folder / "devices/meter.toml").read_text()


def test_a_whole_configuration_hides_the_files_that_it_lacks(box, signer):
    files = {"metergate.toml": MAIN, "devices/二楼.toml": FILES["devices/meter.toml"]}
    first = signer.sign(1, [box], files | {"profiles/meter.toml": LEVEL["profiles/meter.toml"]})
    kept(box, first)
    assert box.points() == ["level"]
    assert kept(box, first, "--undo")["config"] is None and box.points() == ["flow"]
    assert "not newer" in not_kept(box, first)


FAILURES = {
    "crash": ("kill -SEGV $$", "signal 11"),
    "exit": ("exit 0", "exit status was 0"),
    "hang": ("exec sleep 300", "hangs"),
    "hang at work": ("(sleep 0.6; kill -STOP $$) & exec OWN", "hangs"),
}


@pytest.mark.parametrize(("run", "cause"), FAILURES.values(), ids=FAILURES)
def test_a_binary_that_fails_is_given_up_with_its_files(box, signer, topic, run, cause):
    bundle = signer.sign(1, [box], LEVEL, signer.binary("2", run), trial="12s")
    assert cause in not_kept(box, bundle)
    assert (box.points(), box.release(), len(box.processes())) == (["flow"], None, 1)
    assert topic.events("update")[0]["detail"]["state"] == "rolled_back"
    records = drain(box, topic)
    assert_starts_form_a_chain(records)
    assert not declared(records) and not list((box.data_dir / "fleet/files").iterdir())


def test_a_binary_on_trial_ends_with_its_launcher_even_before_it_has_started(box, signer):
    hanging = signer.binary("2", "exec sleep 300")
    bundle = signer.sign(1, [box], LEVEL, hanging, trial="60s")
    applying = subprocess.Popen([BINARY, "--config", box.config, "update", "apply", bundle])

    def sleeper():
        with contextlib.suppress(OSError):
            child = Path(f"/proc/{box.processes()[-1]}")
            return (child / "cmdline").read_text().startswith("sleep") and int(child.name)

    child = os.pidfd_open(until(sleeper, "the trial to begin"))
    applying.kill()
    applying.wait()
    box.process.kill()
    assert select.select([child], [], [], 20)[0], "it has outlived the launcher"


def test_a_binary_with_a_later_journal_format_can_be_gone_back_from(box, signer, topic):
    later = signer.binary("2", probe=r"OWN | sed 's/Formats.:.2./Formats\":[2,3]/'")
    bundle = signer.sign(1, [box], files_with("{{brokers}}", "127.0.0.1:1"), later, trial="6s")
    assert "broker was not reached" in not_kept(box, bundle)
    records = drain(box, topic)
    runs = {it["runId"] for it in records.values() if it["kind"] == "reading"}
    assert len(runs) >= 2 and not declared(records)


def test_a_journal_that_a_trial_has_made_unreadable_is_kept_and_declared(box, signer, topic):
    migrate = f"import sqlite3; sqlite3.connect('{box.database}').execute('PRAGMA user_version=3')"
    run = f'timeout 2 OWN; python3 -c "{migrate}"; exit 1'
    files = files_with("{{brokers}}", "127.0.0.1:1")
    not_kept(box, signer.sign(1, [box], files, signer.binary("2", run), trial="20s"))
    assert box.points() == ["flow"] and declared(drain(box, topic))
    [aside] = box.data_dir.glob("journal-format-3-*.db")
    assert sqlite3.connect(aside).execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_package_that_is_installed_later_wins(new_box, signer, tmp_path):
    box, installed = new_box(), tmp_path / "metergate"
    shutil.copy(BINARY, installed)
    as_installed = ["sh", "-c", f'shift; exec {installed} "$@"', "sh"]
    box.start(wrapper=as_installed)
    kept(box, signer.sign(1, [box], LEVEL, signer.binary("2"), trial="10s"))
    box.stop()
    assert box.start(wrapper=as_installed).release() == "2" and len(box.processes()) == 1
    box.stop()
    os.utime(installed, (1e9, 1e9))
    assert box.start(wrapper=as_installed).release() is None
    assert box.points() == ["level"] and box.update()["binary"] is None


def test_a_package_that_cannot_read_the_journal_does_not_win(box, signer):
    program = signer.binary("2", 'test -e "$2.later" && exit 7; exec OWN')
    kept(box, signer.sign(1, [box], None, program, trial="10s"))
    box.stop()
    sqlite3.connect(box.database).execute("PRAGMA user_version = 3")
    box.config.with_suffix(".toml.later").touch()
    installed = shutil.copy(BINARY, box.config.parent)
    assert subprocess.run([installed, "--config", box.config, "run"], timeout=30).returncode == 7


def test_a_kept_binary_that_begins_to_crash_is_given_up(box, signer):
    program = signer.binary("2", 'test -e "$2.later" && exit 7; exec OWN')
    kept(box, signer.sign(1, [box], LEVEL, program, trial="10s"))
    for _ in range(6):
        box.stop()
        assert box.start().release() == "2"
    box.stop()
    box.config.with_suffix(".toml.later").touch()
    assert [box.cli("run").returncode for _ in range(5)] == [7] * 5
    assert (box.start().release(), box.points()) == (None, ["flow"])
    assert "5 times" in box.update()["detail"]


def test_a_trial_is_given_up_on_a_full_disk(new_box, signer):
    box = new_box()
    disk = box.mount_disk("32M")
    box.commission().start()
    program = signer.binary("2", 'touch "$2.began"; until test -e "$2.full"; do sleep 0.1; done')
    command = [BINARY, "--config", box.config, "update", "apply"]
    with subprocess.Popen([*command, signer.sign(1, [box], LEVEL, program)]) as applying:
        until(box.config.with_suffix(".toml.began").exists, "the trial")
        disk.fill()
        box.config.with_suffix(".toml.full").touch()
        assert applying.wait(60) == 1
    assert (box.update()["state"], box.points()) == ("rolled_back", ["flow"])


def test_a_meter_that_only_reports_must_dial_in_and_need_not_report(new_box, signer, closing):
    port = free_port()
    link = f'[links.net]\nprotocol = "dlt376"\nlisten = "127.0.0.1:{port}"\n'
    link += '[devices.shop]\nlink = "net"\naddress = "4403-7"\nread = []\nhistory = []\n'
    box = new_box().commission({"devices/net.toml": link}).start()
    for number, dials in [(1, False), (2, True)]:
        terminal = closing(Terminal(port)).log_in()
        terminal.send(terminal.report(number, energy_unit(1, 5)))
        box.until_state("shop", "online")
        bundle = signer.sign(number, [box], LEVEL | {"devices/net.toml": link}, trial="8s")
        run_id, command = box.journal()["runId"], [BINARY, "--config", box.config, "update"]
        with subprocess.Popen([*command, "apply", bundle]) as applying:
            until(lambda old=run_id: box.running_status()["journal"]["runId"] != old, "the trial")
            if dials:
                closing(Terminal(port)).log_in().answer_with(Frame.denial)
            assert applying.wait(60) == (0 if dials else 1)


def test_a_binary_that_rots_on_the_disk_gives_way_to_the_installed_one(box, signer):
    kept(box, signer.sign(1, [box], None, signer.binary("2"), trial="10s"))
    box.stop()
    with (box.data_dir / "fleet/metergate").open("ab") as file:
        file.write(b"x")
    assert box.start().release() is None and "damaged" in box.update()["detail"]


def test_a_stop_during_a_trial_ends_both_processes_and_the_trial_goes_on(box, signer):
    bundle = signer.sign(1, [box], LEVEL, signer.binary("2"), trial="80s")
    with subprocess.Popen([BINARY, "--config", box.config, "update", "apply", bundle]) as applying:
        until(lambda: len(box.processes()) == 2 and box.release() == "2", "the trial")
        box.stop()
        assert not json.loads(box.cli("status", "--json").stdout)["running"]
        box.start()
        assert applying.wait(60) == 0


def test_a_disk_without_room_refuses_it_first(new_box, signer):
    box = new_box()
    box.mount_disk("24M")
    box.commission().start()
    bundle = signer.sign(1, [box], None, signer.binary("2", padding=8 << 20))
    assert "it needs" in not_kept(box, bundle) and box.update() is None
