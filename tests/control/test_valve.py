"""`valve` has the safety of `relay`."""

import os
import subprocess
import time

import pytest

from harness import until
from harness.agent import BINARY
from harness.bus import Bus
from harness.meter188 import Meter, frame, parse
from harness.meter645 import several
from harness.shops import GATEWAY, by_device, outcome

DONE = ("succeeded", None)
USUAL = {"link": "bus", "control": ["valve"], "valve_wait": "1s", "groups": ["flats"]}


@pytest.fixture
def flats(agent, closing):
    """Starts the agent with these meters as flat-1 and so on. Gives the bus."""

    def start(*meters, broker=None, **keys):
        bus = closing(Bus("rtu-over-tcp", other=several(*meters)))
        devices = {
            f"flat-{number}": USUAL | {"address": it.address} | keys
            for number, it in enumerate(meters, 1)
        }
        links = {"bus": bus.link | {"protocol": "cjt188", "timeout": "500ms"}}
        agent.configure(broker, gateway=GATEWAY, links=links, devices=devices).start()
        for name in devices:
            agent.until_state(name, "online")
        return bus

    return start


def test_a_valve_counts_as_closed_once_it_reads_so(flats, agent, api, broker, topic):
    meter = Meter(order="little", motor_seconds=2.5)
    flats(meter, broker=broker, valve_wait="20s")
    assert api.run("flat-1", "valve", to="close", dryRun=True)["items"][0]["lines"]
    answer = api.run("flat-1", "valve", to="close")
    [item] = answer["items"]
    assert (outcome(answer), answer["to"], meter.valve) == (DONE, "close", "closed")
    assert (item["before"], item["values"]) == ({"valve": "open"}, {"valve": "closed"})
    assert topic.events("command")[-1]["detail"]["values"] == {"to": "close"}
    assert [it["values"]["valve"] for it in topic.readings("flat-1", 2)] == ["open", "closed"]
    meter.motor_seconds = 0
    assert "The valve is open" in agent.cli("valve", "flat-1", "open").stdout
    assert meter.orders == ["close", "open"]
    assert "valve" in topic.events("inventory")[0]["detail"]["devices"][0]["actions"]


def test_a_close_that_does_not_show_is_no_success_and_is_sent_once(flats, api):
    meter = Meter(is_stuck=True)
    bus = flats(meter)

    def close():
        return outcome(api.run("flat-1", "valve", to="close"))

    def on_a_write(answer):
        bus.other = lambda raw: answer(raw) if parse(raw)[2] == 4 else meter(raw)

    assert close() == ("failed", "not_applied")
    meter.valve = "fault"
    assert close() == ("unknown", "valve_fault")
    meter.valve = "open"
    on_a_write(lambda raw: frame(0x10, meter.address, 0xC4, parse(raw)[3][2:3] + bytes(2)))
    assert close() == ("failed", "denied")
    on_a_write(lambda raw: meter(raw) and None)
    assert close() == ("unknown", "not_confirmed")
    meter.is_stuck = False
    assert close() == DONE
    assert meter.orders == ["close"] * 4


def test_nothing_is_sent_without_control_or_to_a_meter_that_cannot_be_read(flats, agent, api):
    meter = Meter()
    bus = flats(meter)
    assert api.refusal("flat-1", "valve", to="trip")[0] == 400
    sent = []
    bus.other = lambda raw: sent.append(parse(raw)[2])
    assert outcome(api.run("flat-1", "valve", to="close")) == ("failed", "unreachable")
    agent.stop()
    flats(meter, control=[])
    assert api.refusal("flat-1", "valve", to="close")[1] == "control_disabled"
    assert set(sent) == {1} and meter.orders == []


@pytest.mark.parametrize("keys", [{"meter_type": "gas"}, {"type_code": 0x30}])
def test_a_gas_valve_is_closed_but_never_opened(flats, api, keys):
    meter = Meter(kind=0x30, order="little")
    flats(meter, **keys)
    assert outcome(api.run("flat-1", "valve", to="close")) == DONE
    assert "never opened from afar" in str(api.post("flat-1", "valve", to="open"))
    assert meter.orders == ["close"]


def test_an_older_close_does_not_follow_a_newer_open(flats, api):
    meter, now = Meter(), int(time.time() * 1000)
    bus = flats(meter, interval="200ms")
    assert outcome(api.run("flat-1", "valve", to="open", issuedTs=now)) == DONE
    assert "superseded" in str(api.post("flat-1", "valve", to="close", issuedTs=now - 5000))
    bus.other = lambda raw: None
    api.agent.until_state("flat-1", "offline")
    close = api.begin("flat-1", "valve", to="close", whenOnline=True)
    reopen = api.begin("flat-1", "valve", to="open", whenOnline=True)
    until(lambda: api.task(close).get("error") == "superseded", "the close to be dropped")
    bus.other = meter
    assert outcome(api.outcome(reopen)) == DONE and meter.orders == ["open", "open"]


def test_closing_many_needs_their_number(flats, api):
    meters = Meter("00000000000001"), Meter("00000000000002")
    flats(*meters)
    command = {"group": "flats", "action": "valve", "to": "close"}
    for wrong in [{}, {"expect": 3}]:
        assert api.call("POST", "/v1/commands", command | wrong)[0] in (400, 409)
    assert [it.orders for it in meters] == [[], []]
    answer = api.call("POST", "/v1/commands", command | {"expect": 2})[1]
    assert by_device(answer) == {"flat-1": DONE, "flat-2": DONE}


def test_a_person_is_asked_before_a_close(flats, agent):
    meter = Meter()
    flats(meter, name="Noodle shop")
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"no\nyes\n")

    def run(*words):
        command = [BINARY, "--config", agent.config, "valve", "flat-1", *words]
        return subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=60)

    declined = run("close")
    assert "Noodle shop" in declined.stderr and "Close the valves" in declined.stderr
    assert (declined.returncode, meter.orders) == (1, [])
    assert run("close").returncode == 0
    assert run("open").stderr == run("close", "--yes").stderr == ""
    assert meter.orders == ["close", "open", "close"]
    os.close(keyboard)
    os.close(terminal)
