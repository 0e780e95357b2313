"""A relay that a Modbus profile describes."""

import subprocess

import pytest
from pymodbus.client import ModbusTcpClient

from harness import until
from harness.agent import BINARY
from harness.bus import Bus
from harness.modbus_peers import COIL, HOLDING, Image, Peer
from harness.shops import outcome

POINTS = [{"name": "load", "register": "holding:0", "interval": "1h"}]
UNLOCK = {"register": "holding:8", "value": [0x1234, 0x5678]}
RELAY = {
    "trip": [UNLOCK, {"register": "holding:16", "value": 0xAAAA}],
    "close": [UNLOCK, {"register": "holding:16", "value": 0x5555}],
    "state": {"register": "holding:17", "bit": 3, "open": 1, "closed": 0},
}


def configure(agent, link, others=None, **keys):
    device = {"link": "bus", "address": 1, "points": POINTS, "relay": RELAY}
    device |= {"control": ["relay"], "relay_wait": "1s"} | keys
    device = {key: value for key, value in device.items() if value is not None}
    return agent.configure(links={"bus": link}, devices={"shop": device} | (others or {}))


class Breaker:
    def __init__(self):
        self.is_open = self.is_stuck = False
        self.writes, self.answer = [], lambda request: request.reply()

    def __call__(self, request):
        if request.function <= 4:
            return request.reply([0xFFF7 | self.is_open << 3] * request.count)
        self.writes.append(request.offset)
        if request.offset == 16 and not self.is_stuck:
            self.is_open = request.pdu[-1] == 0xAA
        return self.answer(request) if request.offset == 16 else request.reply()


@pytest.fixture
def breaker(agent, closing):
    breaker = Breaker()
    configure(agent, closing(Bus("tcp", breaker)).link).start()
    return breaker


def test_a_coil_of_pymodbus_is_switched_and_read_back(agent, api, closing, tmp_path):
    image = Image()
    image.add("load", HOLDING, 0, [7], 7)
    image.add("coil", COIL, 5, [1], True)
    peer = closing(Peer("pymodbus", "tcp", image, tmp_path))
    coil = {"register": "coil:5"}
    relay = {"trip": coil | {"value": 0}, "close": coil | {"value": 1}}
    configure(agent, peer.link, relay=relay | {"state": coil | {"open": 0, "closed": 1}}).start()
    host, port = peer.link["connect"].split(":")
    with ModbusTcpClient(host, port=int(port)) as client:
        for to, before, after in [("trip", "on", "off"), ("close", "off", "on")]:
            [item] = api.run("shop", "relay", to=to)["items"]
            assert (item["before"], item["values"]) == ({"relay": before}, {"relay": after})
            assert client.read_coils(5).bits[0] == (to == "close")
    assert api.run("shop", items=["relay"])["items"][0]["values"] == {"relay": "on"}
    assert api.refusal("shop", "relay", to="keep-power") == (400, "unsupported")


def test_only_the_state_counts_and_no_write_is_repeated(breaker, api):
    shown = api.run("shop", "relay", to="trip", dryRun=True)["items"][0]["lines"]
    assert "43690" in shown[1] and "4660" not in shown[0] and not breaker.writes
    breaker.is_stuck = True
    assert outcome(api.run("shop", "relay", to="trip")) == ("failed", "still_closed")
    breaker.answer = lambda request: None
    assert outcome(api.run("shop", "relay", to="trip")) == ("unknown", "not_confirmed")
    # The write before the refused one may have moved it.
    breaker.answer = lambda request: request.exception(4)
    assert outcome(api.run("shop", "relay", to="trip")) == ("unknown", "not_confirmed")
    breaker.is_stuck, breaker.answer = False, lambda request: None
    assert outcome(api.run("shop", "relay", to="trip")) == ("succeeded", None)
    assert breaker.writes == [8, 16] * 4


def test_there_is_no_way_round_control(agent, api, tmp_path):
    link = {"protocol": "modbus-tcp", "connect": "127.0.0.1:9"}

    def error(**keys):
        checked = configure(agent, link, **keys).cli("check")
        assert checked.returncode == 2
        return checked.stderr

    for register, kind in [("holding:16", "u16"), ("holding:15", "u32"), ("holding:9", "u16")]:
        points = [{"name": "back_door", "register": register, "type": kind, "writable": True}]
        assert "`back_door` cannot be `writable`" in error(points=points)
        for name in ("annexe", "store"):
            other = {"link": "bus", "address": 1, "points": points}
            assert "relay of shop" in error(others={name: other})
    assert "without a `relay` table" in error(relay=None)
    (tmp_path / "own.toml").write_text('control = ["relay"]')
    assert "control" in error(profile=str(tmp_path / "own.toml"))
    configure(agent, link, control=[]).start()
    assert api.refusal("shop", "relay", to="trip") == (403, "control_disabled")


def test_a_trace_hides_the_write_that_unlocks(breaker, agent, api, tmp_path):
    shown, command = tmp_path / "trace", [BINARY, "--config", agent.config, "trace", "bus"]
    with shown.open("w") as file, subprocess.Popen(command, stdout=file) as trace:
        try:
            until(lambda: api.run("shop") and shown.read_text(), "a trace")
            api.run("shop", "relay", to="trip")
            until(lambda: "AA AA" in shown.read_text(), "the trip")
        finally:
            trace.kill()
    assert "12 34" not in shown.read_text() and breaker.is_open
