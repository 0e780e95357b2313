"""`journal` and `audit`."""

import csv
import json
import os
import pty
import shutil
import subprocess
import time
from datetime import datetime

import pytest

from harness import REPOSITORY, ZONE, ZONE_NAME, until
from harness.agent import BINARY, Agent, metergate
from harness.brokers import RAW_TOPIC, MockCluster
from harness.bus import Bus
from harness.reports import audit


def lines(answer):
    assert answer.returncode == 0, answer.stderr
    return [json.loads(line) for line in answer.stdout.splitlines()]


@pytest.fixture
def platform(tmp_path, broker):
    """A configuration for a machine that is no gateway."""

    def write(**topics):
        keys = {"brokers": broker.address} | topics
        path = tmp_path / "platform.toml"
        path.write_text("[kafka]\n" + "".join(f'{key} = "{it}"\n' for key, it in keys.items()))
        return path

    return write


@pytest.fixture
def collected(agent, meters):
    """A stopped agent with two runs in its journal. Gives the records."""

    def collect(broker=None, **sections):
        agent.configure(broker, gateway={"timezone": ZONE_NAME}, **meters(), **sections)
        for goal in [60, 120]:
            agent.start()
            until(lambda goal=goal: agent.journal()["lastSeq"] > goal, "records")
            agent.stop()
        return lines(agent.cli("journal", "export"))

    return collect


def test_show_selects_by_device_time_and_seq(agent, collected):
    records = collected()

    def show(*options):
        return lines(agent.cli("journal", "show", "--json", *options))

    assert show() == records[-50:] and show("--from-seq", 7, "--to-seq", 9) == records[6:9]
    assert (
        show("--device", "meter-2", "--limit", 5)
        == [it for it in records if it["deviceId"] == "meter-2"][-5:]
    )
    since, until_ = records[20]["sourceTs"], records[40]["sourceTs"]
    local = datetime.fromtimestamp(since / 1000, ZONE).strftime("%F %T.%f")
    assert show("--since", local, "--until", until_) == [
        it for it in records if since <= it["sourceTs"] < until_
    ]
    assert show("--since", "1h", "--limit", 2) == records[:2] and not show("--until", "1h")
    table = agent.cli("journal", "show", "--device", "meter-1", "--limit", 1)
    assert "meter-1  p0=" in table.stdout and "--limit" in table.stderr
    assert agent.cli("journal", "show", "--since", "noon").returncode == 2


def test_text_stays_text_in_a_spreadsheet_and_on_a_terminal(agent, closing, tmp_path):
    texts = {0: b"=1+1", 8: b"0012", 16: b"\xff\xff\0\0"}
    bus = closing(
        Bus(
            "tcp",
            lambda it: it.framed(b"\3" + bytes([2 * it.count]) + texts[it.offset][: 2 * it.count]),
        )
    )
    string = {"type": "string", "length": 4}
    points = [
        {"name": "@sum", "register": "holding:0"} | string,
        {"name": "serial", "register": "holding:8"} | string,
        {"name": "电量", "register": "holding:16", "type": "i16", "scale": 0.01},
    ]
    device = {"link": "bus", "address": 1, "points": points}
    agent.configure(links={"bus": bus.link}, devices={"-101": device}).start()
    until(lambda: "serial" in agent.cli("journal", "show").stdout, "a reading")
    sheet = tmp_path / "out.CSV"
    assert agent.cli("journal", "export", "--output", sheet).returncode == 0
    assert sheet.read_bytes().startswith(b"\xef\xbb\xbftenantId,")
    rows = [
        it for it in csv.DictReader(sheet.open(encoding="utf-8-sig")) if it["kind"] == "reading"
    ]
    assert [(it["deviceId"], it["name"], it["value"]) for it in rows[:3]] == [
        ("'-101", "'@sum", "'=1+1"),
        ("'-101", "serial", "'0012"),
        ("'-101", "电量", "-0.01"),
    ]
    again = agent.cli("journal", "export", "--output", sheet)
    assert again.returncode == 1 and "exists" in again.stderr and sheet.exists()


def test_a_tool_whose_reader_has_stalled_does_not_hold_up_the_agent(agent, meters, closing):
    sections = meters(count=5, interval="10ms", points=125)
    agent.configure(journal={"max_size": "1MiB"}, **sections).start()
    until(lambda: agent.journal()["lastSeq"] > 1100, "a backlog")
    screen, terminal = pty.openpty()
    command = [BINARY, "--config", agent.config, "journal", "export"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env={"TERM": "xterm"}
    ) as export:
        first = export.stdout.readline()
        until(lambda: agent.journal()["lastSeq"] > 3500, "the journal to go round")
        assert agent.journal()["bytes"] <= 1 << 20
        seqs = [json.loads(line)["seq"] for line in [first, *export.stdout]]
    assert export.returncode == 0 and seqs == sorted(set(seqs)) and len(seqs) > 100
    assert b"%" in os.read(screen, 4096), "no progress bar"
    assert agent.cli("journal", "verify").returncode == 0


def test_an_export_is_uploaded_from_another_machine(
    agent, broker, topic, collected, platform, tmp_path
):
    records, stick, events = collected(), tmp_path / "stick.jsonl", broker.topic("events.gw-01")
    assert agent.cli("journal", "export", "--output", stick).returncode == 0
    exported = set(stick.read_bytes().splitlines())
    config = platform(event_topic="events.{gatewayId}")
    # As Notepad saves it, and cut short.
    stick.write_bytes(b"\xef\xbb\xbf" + stick.read_bytes().replace(b"\n", b"\r\n") + b'\r\n{"sch')
    answer = metergate("--config", config, "journal", "upload", stick, "--json")
    assert (answer.returncode, json.loads(answer.stdout)) == (
        3,
        {"sent": len(records), "skipped": 1},
    )
    assert f"line {len(records) + 2} is not a record" in answer.stderr
    until(lambda: len(topic.fetch()) + len(events.fetch()) == len(records), "every record")
    assert {it.value() for it in topic.messages + events.messages} == exported
    assert {it["kind"] for it in topic.values} == {"reading"}
    assert topic.messages[0].key().decode() == f"tenant-demo:{topic.values[0]['deviceId']}"
    status, verdict = audit(config, "--gateway", "gw-01")
    assert (status, verdict["delivered"], verdict["duplicated"]) == (0, len(records), 0)


@pytest.mark.parametrize("broker", ["mock", "kafka"], indirect=True)
@pytest.mark.parametrize("event_topic", [None, "events"])
def test_audit_finds_a_planted_loss_and_replay_mends_it(
    agent, broker, collected, platform, closing, event_topic, tmp_path
):
    kafka, elsewhere = {"event_topic": event_topic} if event_topic else {}, closing(MockCluster())
    for cluster in [broker, elsewhere]:
        cluster.topic(), cluster.topic("events")
    records = collected(elsewhere, kafka=kafka)
    second_start = max(it["seq"] for it in records if it.get("event") == "start")
    lost = [[10, 12], [second_start - 1, second_start], [len(records), len(records)]]
    kept = (it for it in records if not any(first <= it["seq"] <= last for first, last in lost))
    stick = tmp_path / "with-holes.jsonl"
    stick.write_text("".join(json.dumps(it, separators=(",", ":")) + "\n" for it in kept))
    agent.configure(broker, kafka=kafka)
    assert agent.cli("journal", "upload", stick).returncode == 0
    status, verdict = audit(platform(**kafka))
    assert (status, verdict["missing"], verdict["ackedSeq"]) == (1, 5, None)
    status, verdict = audit(agent.config)
    ranges = [[it["fromSeq"], it["toSeq"]] for it in verdict["missingRanges"]]
    assert (status, ranges) == (1, lost)
    assert "journal replay --from-seq 10 --to-seq 12" in agent.cli("audit").stdout
    for first, last in [[9, 12], *lost[1:]]:
        assert agent.cli("journal", "replay", "--from-seq", first, "--to-seq", last).returncode == 0
    status, verdict = audit(agent.config)
    assert (status, verdict["delivered"], verdict["duplicated"]) == (0, len(records), 1)
    gone = agent.cli("journal", "replay", "--from-seq", 9999)
    assert gone.returncode == 1 and f"holds seq 1 to {len(records)}" in gone.stderr


def test_audit_takes_the_tail_from_heartbeats(broker, collected, platform):
    broker.topic("status"), broker.topic("other")
    records = collected(broker, kafka={"status_topic": "status", "raw_topic": "other"})
    status, verdict = audit(platform(status_topic="status"))
    assert (status, verdict["missing"], verdict["ackedSeq"]) == (1, len(records), len(records))


def test_audit_tells_what_retention_removed(agent, broker, topic, collected):
    records = collected(broker)
    topic.through(len(records))
    old = [m for m, it in zip(topic.messages, topic.values, strict=True) if it["seq"] <= 80]
    for partition in {it.partition() for it in old}:
        broker.expire(RAW_TOPIC, partition, sum(it.partition() == partition for it in old))
    status, verdict = audit(agent.config)
    assert (status, verdict["missing"]) == (0, 0)
    assert 60 < verdict["expired"] == len(records) - verdict["delivered"]


def test_audit_passes_a_live_gateway_and_flags_its_clone(agent, broker, meters, platform, tmp_path):
    agent.configure(broker, **meters(interval="10ms")).start().stop()
    (tmp_path / "clone").mkdir()
    clone = Agent(tmp_path / "clone").configure(broker, **meters())
    shutil.copytree(agent.data_dir, clone.data_dir, ignore=shutil.ignore_patterns("*.sock"))
    agent.start()
    assert [audit(config)[0] for config in [platform(), agent.config] * 3] == [0] * 6
    try:
        clone.start()
        time.sleep(1)
        status, verdict = audit(platform())
        run_ids = {it.journal()["runId"] for it in [agent, clone]}
    finally:
        clone.kill()
    assert (status, set(verdict["twoBoxes"]), verdict["missing"]) == (1, run_ids, 0)


@pytest.mark.parametrize(
    "release", sorted((REPOSITORY / "tests" / "fixtures").glob("format-*")), ids=lambda it: it.name
)
def test_what_a_release_stored_opens_whole(agent, broker, topic, release):
    shutil.copytree(release, agent.config.parent, dirs_exist_ok=True)
    (agent.config.parent / "metergate.env").write_text(f"BROKERS={broker.address}\n")
    for file in agent.data_dir.glob("fleet/*.json"):
        file.write_text(file.read_text().replace("/etc/metergate", str(agent.config.parent)))
    if (release / "report.json").exists():
        # One of its devices is known only to the files that the page has stored.
        rows = json.loads(agent.cli("report", "--month", "2026-11", "--json").stdout)["rows"]
        assert rows == json.loads((release / "report.json").read_text())["rows"]
    expected = (release / "records.jsonl").read_text()
    assert agent.cli("journal", "export").stdout == expected
    assert agent.cli("journal", "verify").returncode == 0
    topic.through(agent.start().journal()["lastSeq"])
    assert {it.value().decode() for it in topic.messages} > set(expected.splitlines())
    assert json.loads(agent.cli("tasks", "kept", "--json").stdout)["state"] == "succeeded"
    assert agent.cli("journal", "export").stdout.startswith(expected)
    assert "salvaged" not in agent.log


def test_a_rejected_record_does_not_block_an_upload(agent, broker, topic, collected, tmp_path):
    records, stick = collected(), tmp_path / "stick.jsonl"
    records[20]["padding"] = "x" * 4000
    stick.write_text("\n".join(map(json.dumps, records)))
    agent.configure(broker, kafka={"properties": {"message.max.bytes": 3000}})
    answer = agent.cli("journal", "upload", stick)
    assert answer.returncode == 3 and "seq 21 is skipped" in answer.stderr
    topic.matching(len(records) - 1)
