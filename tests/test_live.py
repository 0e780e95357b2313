"""Looking at a running agent: trace, watch, metrics, deadbands, and what it tells systemd."""

import json
import os
import pwd
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import closing as closed
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import free_port, until
from harness.agent import BINARY, Agent, metergate
from harness.bus import Bus
from harness.promise import drain
from harness.reports import trace
from harness.terminal import energy_unit


def lines(process):
    output, _ = process.communicate(timeout=30)
    assert process.returncode == 0
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("transport", ["tcp", "serial"])
def test_trace_shows_requests_replies_and_silences(boiler, agent, api, transport):
    bus = boiler(transport=transport, link={"timeout": "400ms"})
    process = trace(agent, "bus", "--json", "--count", 4)
    # A request is stamped once it has been written, which may be after the device has it.
    bus.script = lambda request: request.send_later(0.2, request.reply())
    api.run("boiler", items=["flow"])
    bus.script = lambda request: None
    api.run("boiler", items=["mode"])
    sent, received, _, silence = frames = lines(process)
    assert [it["kind"] for it in frames] == ["sent", "received", "sent", "timeout"]
    assert bytes.fromhex(sent["hex"]) == bus.requests[-2].frame
    assert received["frame"]["values"] == {"+0": 1001} and 100 <= received["afterMs"] < 400
    assert silence["afterMs"] > 350


def test_trace_cuts_a_terminals_stream_into_frames_and_shows_noise(dial, agent):
    terminal = dial({"meter": {}})().log_in()
    process = trace(agent, "net", "--count", 5)
    both = b"".join(bytes(terminal.report(it, energy_unit(1, 12345 * it))) for it in (1, 2))
    terminal.send(both[:9])
    time.sleep(0.1)
    terminal.send(both[9:])
    assert terminal.receive() and terminal.receive()
    terminal.send(b"\x1b[2Jhello")
    output, _ = process.communicate(timeout=30)
    heads = [line.split()[1] for line in output.splitlines() if not line.startswith(" ")]
    assert heads == ["RX", "RX", "TX", "TX", "RX"]
    assert "1.2345 kWh" in output and "2.4690 kWh" in output and "not a valid" in output
    assert "\x1b" not in output


def test_a_trace_that_ends_leaves_nothing_open_and_a_wrong_link_is_named(boiler, agent):
    boiler()
    descriptors = Path(f"/proc/{agent.process.pid}/fd")
    before, process = len(os.listdir(descriptors)), trace(agent, "bus")
    process.send_signal(signal.SIGINT)
    assert lines(process) == []
    until(lambda: len(os.listdir(descriptors)) <= before, "its connection to close")
    answer = agent.cli("trace", "buss")
    assert answer.returncode == 1 and "it has: bus" in answer.stderr


def test_watch_gives_the_latest_values_and_then_changes(agent, meters):
    agent.configure(**meters(count=2, interval="100ms")).start().until_state("meter-2", "online")
    answer = agent.cli("watch", "meter-2", "--json", "--count", 3)
    updates = [json.loads(line) for line in answer.stdout.splitlines()]
    values = [it["points"][0]["value"] for it in updates]
    assert {it["deviceId"] for it in updates} == {"meter-2"} and sorted(set(values)) == values
    assert "meter-1  p0  " in agent.cli("watch", "--count", 2).stdout
    assert agent.cli("watch", "meter-3").returncode == 1


def test_watch_goes_on_through_a_reload(agent, meters):
    agent.configure(**meters(count=1, interval="1h")).start().until_state("meter-1", "online")
    command = [BINARY, "--config", agent.config, "watch", "--json", "--count", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert "meter-1" in process.stdout.readline()
        agent.config.write_text(agent.config.read_text().replace("meter-1", "renamed"))
        assert agent.cli("reload").returncode == 0
        assert "renamed" in process.stdout.readline()


def test_metrics_need_the_token_and_name_no_device_and_the_tools_are_not_on_tcp(agent, meters):
    port = free_port()
    http = {"listen": f"127.0.0.1:{port}", "token": "full"}
    agent.configure(http=http, **meters()).start().until_state("meter-3", "online")

    def get(path, token="full"):
        headers = {"Authorization": f"Bearer {token}"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=headers)
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            return error

    assert [get(it, "wrong").status for it in ("/metrics", "/v1/stream", "/")] == [401, 401, 200]
    assert get("/cli/trace/bus").status == 404
    until(lambda: agent.journal()["backlog"] > 5, "a backlog")
    text = get("/metrics").read().decode()
    samples = [it for family in text_string_to_metric_families(text) for it in family.samples]
    value = {(it.name, *it.labels.values()): it.value for it in samples}
    assert value["metergate_devices", "online"] == 3 and value[("metergate_uplink_up",)] == 0
    assert value[("metergate_journal_backlog_records",)] > 5 and "meter-1" not in text


class TestDeadbands:
    def start(self, agent, broker, closing, rows, **device):
        rows, bus = list(rows), closing(Bus("tcp"))
        bus.script = lambda it: it.reply(rows[min(len(bus.requests), len(rows)) - 1])
        points = [
            {"name": "level", "register": "holding:0", "scale": 0.1, "deadband": 0.2},
            {"name": "power", "register": "holding:1"},
        ]
        device |= {"link": "bus", "address": 1, "interval": "20ms", "points": points}
        agent.configure(broker, links={"bus": bus.link}, devices={"tank": device}).start()
        until(lambda: len(bus.requests) > len(rows) + 3, "the polls")

    def test_a_drift_is_measured_from_what_was_last_reported(
        self, agent, api, broker, topic, closing
    ):
        rows = [[100, 200], [101, 219], [102, 220], [103, 221], [102, 230], [100, 231]]
        self.start(agent, broker, closing, rows, deadband={"power": "10%"})
        drain(agent, topic)
        reported = [{k: float(v) for k, v in it["values"].items()} for it in topic.readings("tank")]
        assert reported == [
            {"level": 10.0, "power": 200},
            {"level": 10.3, "power": 221},
            {"level": 10.0},
        ]
        assert api.call("GET", "/v1/devices/tank")[1]["latest"]["power"]["value"] == 231

    def test_a_poll_is_news_after_a_read_on_demand_or_a_failure(
        self, agent, api, broker, topic, closing
    ):
        held, bus = [230], closing(Bus("tcp"))
        bus.script = lambda it: it.reply(held) if held[0] else it.exception(4)
        points = [{"name": "level", "register": "holding:0", "deadband": 1}]
        device = {"link": "bus", "address": 1, "interval": "300ms", "points": points}
        agent.configure(broker, links={"bus": bus.link}, devices={"tank": device}).start()
        topic.readings("tank")
        api.run("tank", items=["level"])
        topic.readings("tank", 3)
        held[0] = 0
        until(lambda: agent.device("tank")["lastError"], "a failed poll")
        held[0] = 230
        assert [it["values"]["level"] for it in topic.readings("tank", 4)] == [230] * 4

    def test_a_steady_value_is_repeated_after_the_longest_silence(
        self, agent, broker, topic, closing
    ):
        self.start(agent, broker, closing, [[100, 200]], max_silence="500ms")

        def reports():
            return [it["sourceTs"] for it in topic.readings("tank") if "level" in it["values"]]

        until(lambda: len(reports()) > 2, "three reports")
        assert reports()[2] - reports()[0] >= 990 and len(topic.readings("tank")) > 10

    @pytest.mark.parametrize(
        ("keys", "cause"),
        [
            ({"deadband": {"p1": 1}}, "the nearest is `p0`"),
            ({"deadband": {"p0": -1}}, "is not an amount"),
            ({"deadband": 0.5}, "expected a table"),
            ({"max_silence": "1m"}, "without a `deadband`"),
        ],
    )
    def test_one_that_would_do_nothing_is_refused(self, agent, meters, keys, cause):
        sections = meters(count=1)
        sections["devices"]["meter-1"] |= keys
        answer = agent.configure(**sections).cli("check")
        assert answer.returncode == 2 and cause in answer.stderr


def test_the_watchdog_is_fed_unless_the_writer_hangs(agent, meters, tmp_path):
    with closed(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as systemd:
        systemd.bind(str(tmp_path / "notify"))

        def news(seconds):
            heard, end = [], time.monotonic() + seconds
            while (left := end - time.monotonic()) > 0:
                systemd.settimeout(left)
                try:
                    heard.append(systemd.recv(256).decode().strip())
                except TimeoutError:
                    break
            return heard

        agent.configure(**meters(count=1))
        env = {"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "400000"}
        script = 'WATCHDOG_PID=$$ exec "$0" --config "$1" run'
        agent.process = subprocess.Popen(["/bin/sh", "-c", script, BINARY, agent.config], env=env)
        until(lambda: "READY=1" in news(0.1), "readiness")
        assert agent.status()["running"]
        until(lambda: "WATCHDOG=1" in news(0.3), "the watchdog")
        with closed(sqlite3.connect(agent.database, isolation_level=None)) as rival:
            rival.execute("BEGIN IMMEDIATE")
            until(lambda: not news(0.6), "a writer that is stuck to go unreported")
        until(lambda: "WATCHDOG=1" in news(0.3), "the watchdog again")
        agent.process.terminate()
        until(lambda: "STOPPING=1" in news(0.3), "the stop")


@pytest.mark.skipif(os.geteuid() != 0, reason="it is about root")
def test_root_leaves_only_files_that_the_service_user_owns(meters):
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        agent = Agent(Path(folder))
        agent.data_dir.mkdir(0o750)
        os.chown(agent.data_dir, nobody.pw_uid, nobody.pw_gid)
        try:
            agent.configure(**meters(count=1)).start().stop()
            agent.database.write_text("garbage")
            agent.start().stop()
        finally:
            agent.kill()
        for tool in (["status"], ["journal", "export"], ["journal", "verify", "--repair"]):
            assert agent.cli(*tool).returncode == 0
        agent.cli("doctor")
        files = [it for it in agent.data_dir.rglob("*") if not it.is_socket()]
        assert len(files) > 4 and {it.stat().st_uid for it in files} == {nobody.pw_uid}


def test_every_built_in_profile_is_listed_and_printed():
    listed = json.loads(metergate("profiles", "--json").stdout)["profiles"]
    assert {"chint-dtsu666", "cayenne-lpp"} <= {it["name"] for it in listed}
    assert all(metergate("profiles", it["name"]).stdout == it["toml"] for it in listed)
    assert metergate("profiles", "sdm").returncode == 1
