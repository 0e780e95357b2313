"""What reads, writes and set-clock do to a device, and what they say to people."""

import os
import re
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pytest
from pymodbus.client import ModbusTcpClient

from harness import needs_an_unsynced_kernel
from harness.api import by_item
from harness.modbus_peers import COIL, HOLDING, Image, Peer
from harness.terminal import Frame, holding

SHANGHAI = timezone(timedelta(hours=8))
UNITS = [
    "f129-reply-four-tariffs",
    "f25-reply-three-phase",
    "f145-reply",
    "param-f25-reply",
    "param-f21-reply",
    "f167-reply",
    "clock-reply",
    "f27-reply",
    "f28-reply",
    "version-reply",
]
ITEMS = ["energy", "instant", "demand", "ratio", "tariff", "prepaid", "clock", "status", "version"]
TEXTS = {
    "en": {
        "energy": "3711.60 kWh, ",
        "ratio": "CT 40, PT 1 (as configured, which differs from the device's own CT 40, PT 100)",
        "tariff": "Sharp 18:00-21:00; Peak 08:00-12:00; Flat 12:00-18:00, 21:00-24:00; Valley 0",
        "prepaid": "credit_remaining 198.56 yuan",
        "clock": "days behind the gateway",
        "status": "clock battery low, relay open, phase A voltage lost",
        "demand": "max_demand_import 49.3800 kW at 03-02 18:30",
        "version": "software_version CQ02",
    },
    "zh": {
        "energy": "正向有功（峰）：1318.80 kWh",
        "tariff": "尖时段：18:00-21:00；峰时段：08:00-12:00；平时段：12:00-18:00、21:00-24:00；谷",
        "prepaid": "剩余金额：198.56 元",
        "instant": "A 相电压：237.0 V",
        "status": "时钟电池欠压",
    },
}


@pytest.mark.parametrize("language", TEXTS)
def test_every_item_of_a_concentrator(dial, api, topic, language):
    connect = dial({"shop": {"pn": 3, "ct": 40, "pt": 1}}, gateway={"language": language})
    connect().log_in().answer_with(holding(*UNITS))
    answer = api.run("shop", items=ITEMS)
    items = by_item(answer)
    assert answer["state"] == "succeeded" and list(items) == ITEMS
    for item, text in TEXTS[language].items():
        assert text in items[item]["text"]
    assert str(items["energy"]["values"]["energy_import"]) == "92.7900"
    assert items["ratio"]["values"] == {"pt": 100, "ct": 40}
    assert topic.readings("shop")[0]["values"] == items["energy"]["values"]
    latest = api.call("GET", "/v1/devices/shop")[1]["latest"]
    assert latest["voltage_a"]["value"] == Decimal("237.0")


def test_a_tariff_that_never_answers_leaves_the_energy(dial, api):
    def silent_on_tariffs(request):
        return request.subject != (0x0A, 0, 21) and request.denial()

    terminal = dial({"shop": {"ct": 40}}, link={"timeout": "500ms"})().log_in()
    terminal.answer_with(holding(UNITS[0], otherwise=silent_on_tariffs))
    answer = api.run("shop", items=["tariff", "energy", "prepaid"])
    tariff, energy, prepaid = answer["items"]
    assert answer["state"] == "partial"
    assert (tariff["error"], prepaid["error"]) == ("timeout", "denied")
    assert tariff["text"].startswith("No reply in 500 ms")
    assert energy["text"].startswith("3711.60 kWh")
    assert re.search("not read: .*energy_export", energy["text"])


def test_the_devices_own_ratio_counts_if_none_is_configured(dial, api):
    dial({"shop": {}})().log_in().answer_with(holding(*UNITS))
    energy, ratio = api.run("shop", items=["energy", "ratio"])["items"]
    assert energy["text"].startswith("371160.00 kWh") and ratio["text"] == "CT 40, PT 100"


@needs_an_unsynced_kernel
def test_set_clock_needs_a_clock_that_can_be_believed(dial, api):
    terminals = {"wing": {"link": "net", "address": "4403-7"}}
    terminal = dial({"shop": {}}, terminals=terminals)().log_in().answer_with(Frame.denial)
    assert api.refusal("shop", "set-clock") == (403, "control_disabled")
    assert api.refusal("wing", "set-clock") == (409, "clock_unsynced")
    assert 5 not in [request.afn for request in terminal.requests]


@pytest.mark.parametrize(
    ("script", "state"),
    [(Frame.confirm, "succeeded"), (Frame.denial, "failed"), (lambda _: None, "unknown")],
)
def test_set_clock_is_sent_once_with_the_password(dial, api, topic, script, state):
    wing = {"link": "net", "address": "4403-7", "password": "open sesame"}
    sections = {"gateway": {"trust_clock": True}, "terminals": {"wing": wing}}
    terminal = dial({}, link={"timeout": "500ms"}, **sections)().log_in()
    terminal.answer_with(lambda request: (script if request.afn == 5 else Frame.denial)(request))
    assert api.run("wing", "set-clock")["state"] == state
    [request] = [it for it in terminal.requests if it.afn == 5]
    clock = bytearray(request.data[4:10])
    weekday, clock[4] = clock[4] >> 5, clock[4] & 0x1F
    sent = datetime.strptime(clock.hex(), "%S%M%H%d%m%y").replace(tzinfo=SHANGHAI)
    assert abs(datetime.now(SHANGHAI) - sent).total_seconds() < 10
    assert (weekday, request.data[10:]) == (sent.isoweekday(), b"open sesame".ljust(16, b"\0"))
    assert topic.events("command", deviceId="wing")[0]["detail"]["state"] == state


@pytest.mark.parametrize("transport", ["tcp", "serial"])
def test_writes_in_every_type_and_order(agent, api, closing, tmp_path, transport):
    image = Image()
    image.add_every_type_and_order(HOLDING, writable=True)
    rest = {"writable": True}
    image.add("cold", HOLDING, 0, [65436], Decimal(-50), type="i16", scale=0.1, offset=-40, **rest)
    image.add("bit", HOLDING, 1, [0x8401], True, type="bit", bit=10, **rest)
    image.add("name", HOLDING, 2, [0x5344, 0x4D00], "SDM", type="string", length=4, **rest)
    image.add("coil", COIL, 5, [1], True, **rest)
    expected = image.cells
    image.cells = dict.fromkeys(expected, 0) | {(HOLDING, 1): 0x8001}
    peer = closing(Peer("pymodbus", transport, image, tmp_path))
    meter = {"link": "bus", "address": 1, "interval": "1h", "points": image.points}
    agent.configure(links={"bus": peer.link}, devices={"meter": meter}).start()
    text = {name: str(it) if it is not True else "true" for name, it in image.values.items()}
    written = agent.cli("write", "meter", *(f"{name}={it}" for name, it in text.items()))
    assert written.returncode == 0, written.stdout + written.stderr
    read = api.run("meter", items=list(image.values))
    assert {it["item"]: it["values"][it["item"]] for it in read["items"]} == image.values
    if transport == "tcp":
        with ModbusTcpClient("127.0.0.1", port=peer.port) as client:
            assert client.read_coils(5).bits[0]
            for (table, offset), word in expected.items():
                if table == HOLDING:
                    assert client.read_holding_registers(offset).registers == [word], offset


@pytest.mark.parametrize(
    ("values", "error"),
    [
        ({"flow": 1}, "not_writable"),
        ({"mode": 1, "nothing": 1}, "unknown_point"),
        ({"mode": 1, "setpoint": 6553.6}, "out_of_range"),
        ({"mode": -1}, "out_of_range"),
        ({"mode": "high"}, "invalid_value"),
    ],
)
def test_one_unfit_value_keeps_the_whole_write_back(boiler, api, values, error):
    bus = boiler()
    assert api.refusal("boiler", "write", values=values) == (400, error)
    assert bus.writes == []


def test_a_write_leaves_an_event(boiler, api, broker, topic):
    boiler(broker=broker)
    answer = api.run("boiler", "write", values={"setpoint": 21.57})
    assert answer["items"][0]["text"] == "Set to 21.6, the nearest to 21.57"
    [event] = topic.events("command", deviceId="boiler")
    assert event["detail"] == {
        "cmdId": answer["cmdId"],
        "route": "socket",
        "action": "write",
        "values": {"setpoint": Decimal("21.57")},
        "state": "succeeded",
        "caller": f"uid {os.getuid()}",
        "issuedTs": answer["acceptedTs"],
        "before": {"setpoint": Decimal("100.2")},
        "after": {"setpoint": Decimal("21.6")},
        "items": [{key: it for key, it in answer["items"][0].items() if key != "before"}],
    }


def test_a_reply_that_confirms_another_value_is_no_success(boiler, api):
    boiler(lambda it: it.reply() if it.function == 3 else it.framed(it.pdu[:4] + b"\x09"))
    assert api.run("boiler", "write", values={"mode": 1})["state"] == "unknown"


def test_an_echo_is_not_taken_for_a_writes_reply(boiler, api):
    def echo_and_ignore_writes(request):
        return request.frame + (request.reply() if request.function == 3 else b"")

    boiler(echo_and_ignore_writes, "serial", {"timeout": "300ms"})
    assert api.run("boiler", "write", values={"mode": 1})["state"] == "unknown"


def test_a_device_without_function_6_gets_16(boiler, api):
    bus = boiler(lambda it: it.exception(1) if it.function == 6 else it.reply())
    assert api.run("boiler", "write", values={"mode": 1})["state"] == "succeeded"
    assert [request.function for request in bus.writes] == [6, 16]
