"""No write leaves late, twice, or after its caller was told that it would not."""

import shutil
import time

import pytest

from harness import free_port, until
from harness.bus import Bus

TOPICS = {"command_topic": "commands", "result_topic": "results"}
VALVE = [{"name": "valve", "register": "holding:1", "writable": True}]


@pytest.fixture
def dtu(agent, closing):
    """Starts the agent with a unit behind a DTU. Gives a way to dial in."""
    port = free_port()
    link = {"protocol": "modbus-rtu", "listen": f"127.0.0.1:{port}", "timeout": "500ms"}
    device = {"link": "bus", "address": 1, "interval": "200ms", "points": VALVE}
    agent.configure(links={"bus": link}, devices={"d": device})

    def dial():
        bus = closing(Bus("dtu"))
        bus.dial(port, b"")
        return bus

    return dial


def hold(api, value):
    return api.begin("d", "write", values={"valve": value}, whenOnline=True)


def test_the_deadline_holds_while_another_unit_has_the_line(boiler, api):
    other = {"link": "bus", "address": 2, "interval": "1h", "points": VALVE}
    bus = boiler(transport="rtu-over-tcp", link={"timeout": "4s"}, devices={"other": other})
    api.run("other")
    bus.script = lambda request: request.reply() if request.unit == 1 else None
    asked = len(bus.requests)
    reading = api.begin("other")
    until(lambda: len(bus.requests) > asked, "the other's read")
    assert api.run("boiler", "write", values={"mode": 1}, ttlMs=1000)["state"] == "expired"
    api.outcome(reading)
    assert api.run("boiler")["state"] == "succeeded" and not bus.writes


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_held_write_outlives_restarts_and_is_sent_once(dtu, agent, api, end):
    agent.start()
    held = hold(api, 7)
    for _ in range(2):
        getattr(agent, end)()
        agent.start()
        time.sleep(2)
        assert api.task(held)["state"] == "queued"
    bus = dtu()
    assert api.outcome(held)["state"] == "succeeded"
    getattr(agent, end)()
    agent.start()
    again = dtu()
    agent.until_state("d", "online")
    assert [it.count for it in bus.writes + again.writes] == [7]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_write_in_a_restored_backup_does_not_run_again(dtu, agent, api, tmp_path, in_place):
    agent.start()
    held = hold(api, 7)
    agent.stop()
    shutil.copytree(agent.data_dir, tmp_path / "backup", ignore=lambda *_: ["agent.sock"])
    agent.start()
    dtu()
    assert api.outcome(held)["state"] == "succeeded"
    agent.stop()
    time.sleep(1.5)
    if not in_place:
        shutil.rmtree(agent.data_dir)
    shutil.copytree(tmp_path / "backup", agent.data_dir, dirs_exist_ok=True)
    agent.start()
    bus = dtu()
    assert api.outcome(held)["state"] == "unknown"
    assert api.outcome(hold(api, 8))["state"] == "succeeded"
    assert [it.count for it in bus.writes] == [8]


def test_the_writes_on_the_topic_do_not_run_again_after_a_wipe(boiler, agent, broker):
    def send(value):
        ids = {"tenantId": "tenant-demo", "gatewayId": "gw-01", "deviceId": "boiler"}
        write = {"action": "write", "cmdId": f"c{value}", "values": {"mode": value}}
        broker.produce("commands", [ids | write | {"expiresAt": int(time.time() + 600) * 1000}])

    def until_results(count):
        until(lambda: len(results.fetch()) >= count, f"{count} results")
        return {(it["cmdId"], it["state"], it.get("error")) for it in results.fetch()}

    broker.topic("commands")
    results = broker.topic("results")
    bus = boiler(broker=broker, kafka=TOPICS, gateway={"trust_clock": True})
    send(1)
    until_results(1)
    agent.stop()
    for file in agent.data_dir.glob("journal.db*"):
        file.unlink()
    agent.start()
    send(2)
    until(lambda: ("c2", "succeeded", None) in until_results(3), "the new write")
    until(lambda: ("c1", "unknown", "storage_reset") in until_results(3), "the old one's result")
    assert [it.count for it in bus.writes] == [1, 2]


def test_reads_cannot_keep_a_write_out(dtu, agent, api):
    agent.start()
    for _ in range(100):
        api.begin("d", whenOnline=True)
    assert api.refusal("d", whenOnline=True) == (429, "queue_full")
    held, bus = hold(api, 7), dtu()
    assert api.outcome(held)["state"] == "succeeded"
    assert bus.requests.index(bus.writes[0]) < 50
