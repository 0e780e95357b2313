"""Whatever happens to the files, the agent starts, salvages, declares the rest and goes on."""

import json
import os
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing as closed

import pytest

from harness import until
from harness.agent import BINARY
from harness.promise import declared, drain
from harness.proxy import Proxy

PAGE = 4096


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def written(wal):
    """Its length without the zeros that it was grown with."""
    return len(wal.read_bytes().rstrip(b"\0"))


def zero_three_pages(path):
    """Gives how many rows they held."""
    data = path.read_bytes()
    with closed(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
        [[root]] = database.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'record_1'")
    node = data[(root - 1) * PAGE :]
    cells = (int.from_bytes(node[at : at + 2]) for at in (14, 16, 18))
    pages = [(int.from_bytes(node[cell : cell + 4]) - 1) * PAGE for cell in cells]
    assert all(data[at] == 0x0D for at in pages)
    for at in pages:
        overwrite(path, at, bytes(PAGE))
    return sum(int.from_bytes(data[at + 3 : at + 5]) for at in pages)


def flip(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1]))


def flip_in_tables(path, text):
    """Flips its last bit in every table's page, but not in an index."""
    data = path.read_bytes()
    for found in re.finditer(re.escape(text), data):
        if data[found.start() // PAGE * PAGE] == 0x0D:
            flip(path, found.end() - 1)


def flip_a_row(path):
    with closed(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
        [[body]] = database.execute("SELECT body FROM record_1 WHERE seq = 20")
    flip_in_tables(path, body)


def exported(agent):
    lines = agent.cli("journal", "export").stdout.splitlines()
    return {json.loads(line)["seq"]: line.encode() for line in lines}


def marked(agent):
    mark = (agent.data_dir / "journal.db-mark").read_bytes()
    return max(map(int, re.findall(rb'"lastSeq":(\d+)', mark)))


@pytest.fixture
def backlog(agent, meters):
    """Gives the records of a backlog, which is in the database after a stop, else in the WAL."""

    def build(end, count=600, **sections):
        agent.configure(**meters(count=4, interval="10ms", points=40), **sections).start()
        until(lambda: agent.journal()["lastSeq"] > count, "a backlog", 80)
        getattr(agent, end)()
        records = exported(agent)
        if marked(agent) == len(records):
            return records
        # The kill fell between a commit and its mark. Nothing is promised of such a commit.
        assert end == "kill"
        shutil.rmtree(agent.data_dir)
        return build(end, count, **sections)

    return build


def losses(agent, broker, topic, before):
    """Starts the agent. What arrives is unchanged, and the gaps name exactly what does not."""
    agent.add_broker(broker).start()
    topic.events("journal_salvaged")
    until(lambda: agent.journal()["lastSeq"] > len(before) + 50, "new readings")
    records = drain(agent, topic)
    arrived = {it["seq"]: m.value() for it, m in zip(topic.values, topic.messages, strict=True)}
    assert all(arrived[seq] == line for seq, line in before.items() if seq in arrived)
    assert declared(records) == declared(records, "damaged") == before.keys() - records.keys()
    assert records[len(before) + 1]["detail"]["previous"]["seq"] == len(before)
    assert agent.journal()["lastError"] is None
    assert agent.cli("journal", "verify").returncode == 0
    assert agent.cli("audit").returncode == 0
    return declared(records)


def test_three_zeroed_pages_cost_only_their_own_rows(agent, broker, topic, backlog):
    before = backlog("stop")
    rows = zero_three_pages(agent.database)
    verdict = agent.cli("journal", "verify", "--json")
    assert verdict.returncode == 1 and json.loads(verdict.stdout)["unreadable"] >= rows
    assert 0 < len(losses(agent, broker, topic, before)) <= rows
    assert (agent.data_dir / "damaged" / "journal.db").exists()


@pytest.mark.parametrize(
    ("end", "harm", "lost"),
    [
        ("stop", lambda db, wal: flip_a_row(db), "one"),
        ("stop", lambda db, wal: flip_in_tables(db, b'"deviceId":"meter-2'), "none"),
        ("stop", lambda db, wal: flip_in_tables(db, b'"checkpoint":0'), "none"),
        ("stop", lambda db, wal: overwrite(db, 0, bytes(PAGE)), "none"),
        ("stop", lambda db, wal: os.truncate(db, db.stat().st_size // 2 + 100), "some"),
        ("stop", lambda db, wal: os.truncate(db, 0), "all"),
        ("stop", lambda db, wal: db.write_bytes(random.Random(1).randbytes(100_000)), "all"),
        ("stop", lambda db, wal: db.unlink(), "all"),
        ("kill", lambda db, wal: wal.unlink(), "all"),
        ("kill", lambda db, wal: os.truncate(wal, written(wal) // 2), "some"),
        ("kill", lambda db, wal: flip(wal, written(wal) // 3), "none"),
        ("kill", lambda db, wal: overwrite(wal, 0, bytes(32)), "none"),
        ("kill", lambda db, wal: os.truncate(db, 0), "none"),
    ],
    ids=[
        *["bad-crc", "label", "checkpoint", "first-page", "truncated", "empty", "garbage", "gone"],
        *["wal-gone", "wal-truncated", "wal-bit", "wal-header", "only-the-wal"],
    ],
)
def test_each_kind_of_damage(agent, broker, topic, backlog, end, harm, lost):
    before = backlog(end)
    harm(agent.database, agent.data_dir / "journal.db-wal")
    assert agent.journal()["lastSeq"] == len(before)
    expected = {"none": [0], "one": [1], "some": range(2, len(before)), "all": [len(before)]}
    assert len(losses(agent, broker, topic, before)) in expected[lost]


@pytest.mark.parametrize("harm", ["failed-sync", "wal-deleted", "all-deleted"])
def test_damage_under_a_running_agent_loses_no_poll(agent, broker, topic, closing, meters, harm):
    proxy, shim = closing(Proxy(broker)), agent.shim
    proxy.refuse()
    agent.configure(proxy, **meters()).start()
    until(lambda: agent.journal()["lastSeq"] > 50, "a backlog")
    if harm == "failed-sync":
        shim.failing_syncs = 3
    for path in agent.data_dir.glob({"wal-deleted": "*-wal", "all-deleted": "j*"}.get(harm, "-")):
        path.unlink()
    until(lambda: "was salvaged" in agent.log, "the salvage")
    agent.kill()
    proxy.restore()
    agent.configure(proxy).start()
    records = drain(agent, topic)
    polls = sorted(it["values"]["p0"] for it in records.values() if "values" in it)
    assert polls == list(range(1, len(polls) + 1)) and len(polls) > 40 and not declared(records)


def test_only_the_latest_damaged_file_is_kept(agent):
    for attempt in range(3):
        agent.configure().start().stop()
        agent.database.write_text(f"garbage {attempt}")
    agent.start().stop()
    assert (agent.data_dir / "damaged" / "journal.db").read_text() == "garbage 2"
    folders = [it for it in agent.data_dir.rglob("*") if it.is_dir() and "fleet" not in it.parts]
    assert [it.name for it in folders] == ["damaged"]


def test_verify_can_ask_a_box_with_no_broker_for_a_salvage(agent, backlog):
    before = backlog("stop")
    rows = zero_three_pages(agent.database)
    agent.start()
    export = agent.cli("journal", "export")
    assert export.returncode == 3 and "verify --repair" in export.stderr
    assert agent.cli("journal", "verify", "--repair").returncode == 1
    until(lambda: agent.cli("journal", "verify").returncode == 0, "the salvage")
    assert 0 < len(before.keys() - exported(agent).keys()) <= rows


def test_a_write_that_seems_to_be_waiting_after_a_salvage_is_not_sent(agent, boiler):
    bus = boiler()
    bus.script = lambda request: None
    agent.configure(links={"bus": bus.link | {"timeout": "20s"}}, devices=agent.sections["devices"])
    agent.stop()
    agent.start()
    queued = agent.cli(
        "write", "boiler", "mode=1", "--wait", "0s", "--cmd-id", "once", "--ttl", "5m"
    )
    assert "queued" in queued.stdout
    agent.kill()
    (agent.data_dir / "journal.db-repair").touch()
    bus.script = lambda request: request.reply()
    agent.start().until_state("boiler", "online")
    assert json.loads(agent.cli("tasks", "once", "--json").stdout)["state"] == "unknown"
    assert not bus.writes


@pytest.mark.parametrize("restored", ["the-database", "the-directory"])
def test_a_restored_backup_shares_no_identity(agent, broker, topic, meters, tmp_path, restored):
    agent.configure(broker, **meters()).start()
    topic.readings("meter-1", 5)
    agent.stop()
    shutil.copytree(agent.data_dir, tmp_path / "backup", ignore=shutil.ignore_patterns("*.sock"))
    agent.start()
    topic.readings("meter-1", 30)
    agent.stop()
    used = agent.journal()["lastSeq"]
    if restored == "the-directory":
        shutil.rmtree(agent.data_dir)
        shutil.copytree(tmp_path / "backup", agent.data_dir)
    shutil.copy(tmp_path / "backup" / "journal.db", agent.database)
    agent.start()
    until(lambda: agent.journal()["ackedSeq"] > used + 10, "more records")
    agent.stop()
    report = agent.cli("audit", "--json")
    [verdict] = json.loads(report.stdout)["gateways"]
    assert (report.returncode, verdict["seqRepeats"]) == (0, restored == "the-directory")
    until(lambda: len(topic.fetch()) >= verdict["delivered"], "every message")
    identities = {(it["runId"], it["seq"]) for it in topic.values}
    assert len(identities) == len({message.value() for message in topic.messages})


def test_a_newer_format_is_refused_untouched(agent):
    agent.configure().start().stop()
    with closed(sqlite3.connect(agent.database)) as database:
        database.execute("PRAGMA user_version = 3")
    files = {path: path.read_bytes() for path in agent.data_dir.glob("journal.db*")}
    for command in [["run"], ["status"], ["journal", "verify", "--repair"]]:
        answer = agent.cli(*command)
        assert answer.returncode == 1 and "install a newer metergate" in answer.stderr
    assert files == {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("points", [125, 1500], ids=["small-rows", "rows-beyond-a-page"])
def test_power_cuts_during_a_salvage_on_a_full_disk_lose_nothing(
    agent, broker, topic, meters, points
):
    disk = agent.mount_disk("32M")
    agent.configure(journal={"max_size": "8MiB"}, **meters(8, "10ms", points)).start()
    until(lambda: agent.journal()["lastSeq"] > 900_000 / points, "a backlog of 3 MB", 120)
    agent.stop()
    before = exported(agent)
    overwrite(agent.database, 0, bytes(PAGE))
    disk.fill()
    for copied in [300_000, 1_500_000]:
        process = subprocess.Popen([BINARY, "--config", agent.config, "run"])
        copies, deadline = agent.data_dir / "salvage", time.monotonic() + 30
        while copied > max((it.stat().st_size for it in copies.glob("*.db")), default=0):
            assert process.poll() is None and time.monotonic() < deadline
        process.send_signal(signal.SIGSTOP)
        disk.cut_power(process)
    # A full disk has no room for a further backlog at that rate.
    agent.configure(journal={"max_size": "8MiB"}, **meters(1))
    assert not losses(agent, broker, topic, before)


def test_a_small_journal_on_a_full_disk_is_salvaged(agent, broker, topic, backlog, meters):
    disk = agent.mount_disk("32M")
    before = backlog("stop", journal={"max_size": "1MiB"})
    flip_a_row(agent.database)
    disk.fill()
    agent.configure(journal={"max_size": "1MiB"}, **meters(1))
    assert losses(agent, broker, topic, before) == {20}
