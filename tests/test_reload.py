"""A reload changes what the file has changed, and nothing else."""

import json
import signal
import sqlite3

import pytest

from harness import free_port, until
from harness.api import Api
from harness.brokers import MockCluster
from harness.bus import Bus, Request
from harness.promise import declared, drain
from harness.proxy import Proxy
from harness.terminal import Frame, energy_unit


def reload(agent, broker=None, **changes):
    """Each change is merged into its section, and `None` takes an entry out."""
    sections = dict(agent.sections)
    for name, entries in changes.items():
        merged = sections.get(name, {}) | entries
        sections[name] = {key: it for key, it in merged.items() if it is not None}
    answer = agent.configure(broker, **sections).cli("reload", "--json")
    assert answer.returncode == 0, answer.stderr
    return json.loads(answer.stdout)


def report(terminal, number):
    terminal.send(terminal.report(number, energy_unit(1, number)))
    while (frame := terminal.receive()).afn != 0:
        terminal.send(frame.denial())


def events(records, device):
    own = (it.get("event") for it in records.values() if it["deviceId"] == device)
    return [it for it in own if it in ("start", "online", "offline")]


def test_under_load_with_a_backlog_nothing_is_lost_and_connections_stay(
    dial, agent, broker, topic, meters, closing
):
    proxy, load = closing(Proxy(broker)), meters(count=3, interval="20ms")
    proxy.refuse()
    others = {"changing": {"address": "4403-8"}, "leaving": {"address": "4403-9"}}
    connect = dial({"steady": {}} | others, broker=proxy, **load)
    steady, changing, leaving = (connect(f"4403-{it}").log_in() for it in (7, 8, 9))
    until(lambda: agent.journal()["backlog"] > 100, "a backlog")
    devices = agent.sections["devices"]
    for turn in range(1, 6):
        new = {f"new-{turn}": devices["steady"] | {"address": f"4403-{100 + turn}"}}
        changed = {"changing": devices["changing"] | {"ct": turn}, "leaving": None}
        outcome = reload(agent, proxy, devices=new | changed)
        assert (outcome["added"], outcome["restarted"]) == ([f"new-{turn}"], ["changing"])
        assert outcome["removed"] == ["leaving"] * (turn == 1) and outcome["unchanged"] == 3 + turn
        for terminal in (steady, changing, connect(f"4403-{100 + turn}").log_in()):
            report(terminal, turn)
    assert leaving.receive() is None
    proxy.restore()
    records = drain(agent, topic)
    polls = sorted(it["values"]["p0"] for it in records.values() if "p0" in it.get("values", {}))
    assert polls == list(range(1, len(polls) + 1)) and not declared(records)
    assert events(records, "steady") == ["online"] and events(records, "gw-01") == ["start"]
    assert "offline" not in events(records, "changing") + events(records, "leaving")
    assert len(topic.readings("steady")) == 5
    assert [it["ct"] for it in topic.readings("changing")] == [1, 2, 3, 4, 5]


def test_a_bad_file_changes_nothing_whether_by_command_or_by_signal(boiler, agent, api):
    boiler()
    good, running = agent.config.read_text(), agent.status()["configHash"]
    faults = {
        good + "[devices.pump]\nlink = 'buss'": "the nearest is `bus`",
        good.replace("gw-01", "gw-02"): "[gateway] needs a restart",
        good.replace("50ms", "60ms"): "[journal] needs a restart",
        good + "[kafka]\nbrokers = '127.0.0.1:1'\n[kafka.properties]\n"
        "'security.protocol' = 'ssl'\n'ssl.ca.location' = '/no/such.pem'": "ssl.ca.location",
        good + "= =": "invalid TOML",
    }
    for text, cause in faults.items():
        agent.config.write_text(text)
        answer = agent.cli("reload")
        assert answer.returncode == 2 and cause in answer.stderr and "goes on" in answer.stderr
    refusals = agent.log.count("the reload is refused")
    agent.process.send_signal(signal.SIGHUP)
    until(lambda: agent.log.count("the reload is refused") > refusals, "the refusal")
    assert api.call("GET", "/v1/status")[1]["configHash"] == running
    assert api.run("boiler", items=["flow"])["state"] == "succeeded"
    agent.config.write_text(good.replace('"boiler"', '"heater"'))
    agent.process.send_signal(signal.SIGHUP)
    until(lambda: [it["id"] for it in agent.status()["devices"]] == ["heater"], "the reload")


def test_queued_commands_keep_their_order_and_are_vetted_again(boiler, agent, api):
    bus = boiler(link={"timeout": "10s"})

    def slow_at_first(request):
        bus.script = Request.reply
        request.send_later(2, request.reply())

    bus.script = slow_at_first
    running = api.begin("boiler", "write", values={"setpoint": 1})
    until(lambda: bus.writes, "the first write")
    wanted = [{"setpoint": 2}, {"mode": 9}, {"setpoint": 3}, {"setpoint": 4}]
    queued = [api.begin("boiler", "write", values=it, ttlMs=60_000) for it in wanted]
    device = agent.sections["devices"]["boiler"]
    flow, setpoint, _ = device["points"]
    points = [flow, setpoint | {"scale": 0.01}]
    assert reload(agent, devices={"boiler": device | {"points": points}})["restarted"]
    outcomes = [api.outcome(it) for it in queued]
    assert [it["state"] == "failed" and it["items"] == [] for it in outcomes] == [0, 1, 0, 0]
    assert [it.count for it in bus.writes] == [10, 200, 300, 400]
    assert api.outcome(running)["state"] != "unknown"


def test_a_held_command_outlives_a_change_and_fails_with_its_device(dial, agent, api):
    connect = dial({"kept": {}, "gone": {"address": "4403-8"}})
    kept, gone = (api.begin(it, items=["energy"], whenOnline=True) for it in ("kept", "gone"))
    changed = agent.sections["devices"]["kept"] | {"ct": 40}
    reload(agent, devices={"kept": changed, "gone": None})
    assert api.outcome(gone)["error"] == "unknown_device"
    assert api.task(kept)["state"] == "queued"
    terminal = connect().log_in().answer_with(Frame.denial)
    assert api.outcome(kept)["items"][0]["error"] != "device_offline" and terminal.requests


def test_a_profile_file_and_a_variable_count_as_changes(agent, closing, tmp_path):
    bus, profile = closing(Bus("serial")), tmp_path / "pump.toml"
    profile.write_text('points = [{ name = "flow", register = "holding:1" }]')
    (tmp_path / "metergate.env").write_text("UNIT=2")
    device = {"link": "bus", "interval": "50ms", "profile": "pump.toml"}
    devices = {"pump": device | {"address": "${UNIT}"}}
    agent.configure(links={"bus": bus.link}, devices=devices).start()
    assert reload(agent)["unchanged"] == 1
    before = agent.status()["configHash"]
    profile.write_text('points = [{ name = "flow", register = "holding:7" }]')
    assert reload(agent)["restarted"] == ["pump"] and agent.status()["configHash"] != before
    (tmp_path / "metergate.env").write_text("UNIT=3")
    assert reload(agent)["restarted"] == ["pump"]
    until(lambda: (3, 7) in {(it.unit, it.offset) for it in bus.requests}, "the new poll")


def test_a_dtu_keeps_its_connection_when_another_is_added(agent, closing):
    port, buses = free_port(), [closing(Bus("dtu")) for _ in range(2)]
    link = {"protocol": "modbus-rtu", "listen": f"127.0.0.1:{port}"}
    device = {"address": 1, "interval": "50ms", "points": [{"name": "p", "register": "holding:1"}]}
    links, devices = {"a": link | {"registration": "AAAA"}}, {"first": device | {"link": "a"}}
    agent.configure(links=links, devices=devices).start()
    buses[0].dial(port, b"AAAA")
    agent.until_state("first", "online")
    links, devices = {"b": link | {"registration": "BBBB"}}, {"second": device | {"link": "b"}}
    reload(agent, links=links, devices=devices)
    buses[1].dial(port, b"BBBB")
    agent.until_state("second", "online")
    polls = len(buses[0].requests)
    until(lambda: len(buses[0].requests) > polls + 3, "more polls on the first connection")


def test_the_broker_and_the_token_can_be_changed(agent, broker, topic, meters, closing):
    port, second = free_port(), closing(MockCluster())
    later, http = second.topic(), {"listen": f"127.0.0.1:{port}", "token": "old"}
    agent.configure(http=http, **meters()).start()
    assert reload(agent, broker)["sections"] == ["kafka"]
    topic.readings("meter-1", 10)
    assert reload(agent, second, http={"token": "new"})["sections"] == ["kafka", "http"]
    last = later.readings("meter-1", 10)[-1]["seq"]
    every_seq = set(range(1, last + 1))
    until(lambda: topic.records().keys() | later.records().keys() >= every_seq, "every seq")
    answers = [Api(agent, port, it).call("GET", "/v1/status")[0] for it in ("old", "new")]
    assert answers == [401, 200]


def test_a_report_that_awaits_its_commit_is_confirmed_after_a_reload(dial, agent):
    terminal = dial({"meter": {}})().log_in()
    rival = sqlite3.connect(agent.database, isolation_level=None)
    rival.execute("BEGIN IMMEDIATE")
    terminal.send(terminal.report(1, energy_unit(1, 5)))
    reload(agent, devices={"meter": agent.sections["devices"]["meter"] | {"ct": 2}})
    assert not terminal.hears_anything_within(0.2)
    rival.close()
    assert terminal.receive().afn == 0


class TestBehindADtu:
    @pytest.fixture
    def bus(self, agent, closing):
        port, bus = free_port(), closing(Bus("dtu"))
        link = {"protocol": "modbus-rtu", "listen": f"127.0.0.1:{port}", "timeout": "500ms"}
        point = {"name": "p", "register": "holding:1"}
        device = {"link": "a", "address": 1, "interval": "1h", "points": [point]}
        agent.configure(links={"a": link}, devices={"first": device}).start()
        bus.dial(port, b"")
        agent.until_state("first", "online")
        return bus

    @pytest.mark.parametrize("asker", ["the-old-device", "a-scan"])
    def test_a_reply_that_is_owed_to_another_is_not_taken(self, agent, api, bus, asker):
        owed, device = [], agent.sections["devices"]["first"]

        def late(request):
            if request.offset != 7:
                return owed.append(request.reply())
            request.send_later(0.1, request.reply())
            return owed.pop() if owed else None

        bus.script = late
        if asker == "a-scan":
            agent.cli("scan", "a", "--address", 1)
        else:
            api.run("first", items=["p"])
        assert owed
        points = [{"name": "p", "register": "holding:7"}]
        reload(agent, devices={"first": device | {"points": points}})
        latest = until(lambda: api.call("GET", "/v1/devices/first")[1]["latest"], "a poll")
        assert latest["p"]["value"] == 1007

    def test_a_reload_in_mid_exchange_keeps_the_connection(self, agent, bus):
        device = agent.sections["devices"]["first"]
        bus.script = lambda request: request.reply() if request.unit == 1 else None
        dead = device | {"address": 2, "interval": "10ms"}
        reload(agent, devices={"dead": dead})
        until(lambda: bus.requests[-1].unit == 2, "a request to the dead unit")
        reload(agent, devices={"dead": dead | {"address": 1}})
        agent.until_state("dead", "online")

    def test_a_scan_by_an_edited_file_leaves_the_running_link_alone(self, agent, api, bus):
        text = agent.config.read_text()
        agent.config.write_text(text.replace('"timeout"', '"heartbeat" = "PING", "timeout"'))
        assert "reload` first" in agent.cli("scan", "a", "--address", 1).stderr
        assert api.run("first", items=["p"])["state"] == "succeeded"


def test_a_reply_from_before_a_reload_answers_no_later_request(dial, agent, api):
    terminal = dial({"meter": {}}, link={"timeout": "1s"})().log_in()
    first = api.begin("meter", items=["ratio"])
    unanswered = terminal.receive()
    api.outcome(first)
    reload(agent, devices={"meter": agent.sections["devices"]["meter"] | {"ct": 2}})
    api.begin("meter", items=["ratio"])
    assert terminal.receive().number != unanswered.number


def test_a_queued_write_does_not_follow_its_id_to_another_address(boiler, agent, api):
    bus = boiler(link={"timeout": "10s"})
    bus.script = lambda request: request.send_later(1, request.reply())
    api.begin("boiler", "write", values={"setpoint": 1})
    until(lambda: bus.writes, "the first write")
    queued = api.begin("boiler", "write", values={"setpoint": 2}, ttlMs=60_000)
    reload(agent, devices={"boiler": agent.sections["devices"]["boiler"] | {"address": 9}})
    assert "address has changed" in api.outcome(queued)["message"]
    assert [it.unit for it in bus.writes] == [1]


def test_a_port_that_is_taken_refuses_the_reload_and_shows_in_status(boiler, agent, closing):
    port, taken = free_port(), closing(Bus("tcp")).link["connect"]
    boiler(http={"listen": f"127.0.0.1:{port}", "token": "t"})
    agent.config.write_text(agent.config.read_text().replace(f"127.0.0.1:{port}", taken))
    refused = agent.cli("reload")
    assert refused.returncode and f"cannot listen on {taken}" in refused.stderr
    assert "httpError" not in Api(agent, port, "t").call("GET", "/v1/status")[1]
    agent.stop()
    agent.start()
    assert taken in until(lambda: agent.status().get("httpError"), "the fault to show")


def test_a_command_that_outlasts_a_reload_names_it(boiler, agent, api):
    bus = boiler(link={"timeout": "1m"})
    bus.script = lambda request: None
    running = api.begin("boiler", "write", values={"mode": 1})
    until(lambda: bus.writes, "the write")
    reload(agent, devices={"boiler": agent.sections["devices"]["boiler"] | {"ct": 2}})
    answer = api.outcome(running)
    assert (answer["state"], answer["items"][0]["error"]) == ("unknown", "interrupted")
    assert "reload" in answer["items"][0]["text"]
