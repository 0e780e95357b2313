"""DL/T 645 meters: one that we did not write, and scripted ones for what it cannot do."""

import fcntl
import select
import struct
import subprocess
import sys
import time
from datetime import timedelta
from decimal import Decimal

import pytest

from harness import TODAY, ZONE_NAME, free_port
from harness.api import by_item
from harness.bus import Bus, register_value
from harness.meter645 import ADDRESS, Meter, energies, faltering, frame, parse, several
from harness.modbus_peers import PEERS, cable
from harness.terminal import bcd

TOTAL = {"00010000": energies(1000)}


def baud(tty):
    """By TCGETS2, as the agent sets speeds that `termios` cannot show."""
    return struct.unpack_from("I", fcntl.ioctl(tty, 0x802C542A, bytes(44)), 40)[0]


def texts(values):
    return {name: str(value) for name, value in values.items()}


@pytest.fixture
def wire(agent, broker, closing):
    """Starts the agent with the device `shop` on a scripted bus."""

    def start(script, transport="rtu", broker=broker, others=None, at=None, **device):
        bus = closing(Bus(transport, other=script))
        devices = {"shop": {"address": ADDRESS, "read": ["energy"]} | device} | (others or {})
        agent.configure(
            broker,
            gateway={"timezone": ZONE_NAME, "trust_clock": True},
            links={"bus": bus.link | {"protocol": "dlt645", "timeout": "200ms"}},
            devices={name: {"link": "bus", "interval": "1h"} | it for name, it in devices.items()},
        ).start(at)

    return start


@pytest.mark.parametrize("transport", ["tcp", "serial"])
def test_the_pypi_meter(agent, api, broker, topic, tmp_path, request, transport):
    where = free_port()
    link = {"protocol": "dlt645", "connect": f"127.0.0.1:{where}"}
    if transport == "serial":
        request.addfinalizer(cable(tmp_path).kill)
        where, link = tmp_path / "far", {"protocol": "dlt645", "serial": "near", "baud": 9600}
    command = [sys.executable, PEERS / "dlt645_meter.py", transport, str(where)]
    peer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path)
    request.addfinalizer(peer.kill)
    assert b"ready\n" in iter(peer.stdout.readline, b"")
    points = [{"name": "inside", "identifier": "02800007", "format": "XXX.X", "signed": True}]
    device = {"link": "bus", "address": ADDRESS, "points": points, "ct": 40}
    agent.configure(broker, links={"bus": link}, devices={"shop": device}).start()
    [reading] = topic.readings("shop")
    assert {name: it for name, it in texts(reading["values"]).items() if Decimal(it)} == {
        "energy_import": "1234.56",
        "energy_import_t2": "234.50",
        "energy_export": "7.89",
        "voltage_a": "230.1",
        "current_a": "-5.125",
        "active_power": "-1.2500",
        "power_factor": "0.500",
        "frequency": "49.98",
        "inside": "36.5",
    }
    assert (reading["meterId"], reading["source"]) == (ADDRESS, f"bus/{ADDRESS}")
    items = by_item(api.run("shop", items=["energy", "demand", "voltage_a", "status"]))
    assert items["energy"]["text"].startswith("49382.40 kWh")
    assert items["demand"]["text"].startswith("max_demand_import 500.0000 kW at 2025-03-02 18:30")
    assert items["voltage_a"]["values"] == {"voltage_a": Decimal("230.1")}
    assert items["status"]["text"] == "No alarm"


def test_every_command_item(wire, api):
    periods = bytes.fromhex("020008 010019 040022 040022")
    values = {
        "0001FF00": [energies(1000, 100), energies(200, 300), energies(400)],
        "0201FF00": bcd(2256, 2) + b"\xff" * 4,
        "0101FF00": (bcd(12345, 3) + bytes.fromhex("3018020325")) * 2,
        "04000306": bcd(40, 3),
        "04000307": bcd(0, 3),
        "00900200": bcd(19856, 4),
        "040005FF": bytes.fromhex("0000 0000 1100") + bytes(8),
        "04000503": bytes.fromhex("3100"),
        "04020000": bytes.fromhex("020101"),
        "04020002": periods,
        "04010001": bytes.fromhex("030000"),
        "04800001": b"V1.2".ljust(32, b"\0")[::-1],
    }
    wire(Meter(values, drift=90.5), read=[])
    names = [
        "energy",
        "instant",
        "demand",
        "ratio",
        "tariff",
        "prepaid",
        "clock",
        "status",
        "version",
    ]
    answer = api.run("shop", items=names)
    assert answer["state"] == "succeeded", answer
    items = {name: item["text"].split("; not read")[0] for name, item in by_item(answer).items()}
    assert list(by_item(answer)["energy"]["values"].values()) == [10, 1, 2, 3, 4]
    assert items["energy"].startswith("400.00 kWh")
    assert items["instant"] == "voltage_a 225.6 V"
    assert items["ratio"] == "CT 40"
    assert items["tariff"] == "Sharp 19:00-22:00; Peak 08:00-19:00; Valley 00:00-08:00, 22:00-24:00"
    assert items["prepaid"] == "credit_remaining 198.56 yuan"
    assert abs(by_item(answer)["clock"]["values"]["clock_drift"] - 90) <= 2
    assert (items["status"], items["version"]) == ("relay open", "software_version V1.2")


@pytest.mark.parametrize("block", ["refused", None, energies(1)[:3], energies(777)])
def test_without_blocks_single_items_are_read(wire, topic, block):
    meter = Meter(
        TOTAL | {"0001FF00": block, "00010100": energies(400), "00020000": energies(1) * 2}
    )
    wire(meter, interval="100ms")
    readings = topic.readings("shop", 6)
    assert all(
        texts(it["values"]) == {"energy_import": "10.00", "energy_import_t1": "4.00"}
        for it in readings
    )
    assert meter.asked.count("0001FF00") <= 3


def test_a_1997_meter_is_recognised_and_its_direction_applied(wire, topic):
    values = {
        "9010": energies(3000),
        "901F": energies(3000, 1000) + b"\xaa",
        "B630": bcd(12345, 3),
        "B631": bcd(12345, 3),
        "B611": bcd(220, 2),
        "B621": bcd(8501, 2),
        "C020": b"\x10",
    }
    wire(Meter(values, edition=1997), read=["energy", "instant"])
    assert texts(topic.readings("shop")[0]["values"]) == {
        "energy_import": "30.00",
        "energy_import_t1": "10.00",
        "active_power": "-1.2345",
        "voltage_a": "220",
        "current_a": "85.01",
    }


@pytest.mark.parametrize("fault", ["silence", "error"])
def test_a_power_is_not_published_without_its_direction(wire, topic, fault):
    meter = Meter(
        {"9010": energies(1), "B630": bcd(12345, 3), "B611": bcd(220, 2), "C020": b"\x10"},
        edition=1997,
    )
    wire(faltering(meter, fault, "C020", times=[0, 2, 3, 4]), read=["instant"], interval="100ms")
    powers = [it["values"].get("active_power") for it in topic.readings("shop", 3)]
    assert powers[:3] == [Decimal("-1.2345"), None, Decimal("-1.2345")]


def test_a_lost_reply_does_not_pick_the_wrong_tariff_table(wire, api):
    tables = {
        "04010001": "010000",
        "04020000": "020101",
        "04020001": "020000",
        "04020002": "040000",
    }
    meter = Meter(
        TOTAL | {"04000503": b"\x21\0"} | {name: bytes.fromhex(it) for name, it in tables.items()}
    )
    wire(faltering(meter, "silence", "04000503", "04020000"), read=[])
    assert api.run("shop", items=["tariff"])["items"][0]["text"] == "Valley 00:00-24:00"


def test_a_meter_that_refuses_the_other_edition_is_not_taken_for_it(wire, topic):
    meter = faltering(Meter(TOTAL), "silence", "00010000")
    wire(
        lambda raw: meter(raw) if parse(raw)[1] > 0x10 else frame(ADDRESS, 0xC1, b"\2"),
        interval="100ms",
    )
    assert topic.readings("shop")[0]["values"] == {"energy_import": 10}


def test_echoes_noise_strangers_and_slow_or_late_replies_give_no_wrong_value(wire, agent, topic):
    good, late = Meter(TOTAL), Meter({"00010000": energies(666)}, address="000000000002")

    def script(raw):
        address, control, data = parse(raw)
        if reply := late(raw):
            return [0.3, reply]
        if not (reply := good(raw)):
            return None
        lies = frame("000000000003", 0x91, data + energies(666)) + frame(
            ADDRESS, 0x91, b"\0\0\x09\0" + energies(666)
        )
        start = raw + b"\x68\x16\x68" + lies
        is_total = data == bytes.fromhex("00000100")
        return [start, 0.15, reply[:8], 0.2, reply[8:]] if is_total else start + reply

    others = {
        name: {"address": address, "edition": 2007, "interval": "100ms"}
        for name, address in [("late", "2"), ("dead", "4")]
    }
    wire(script, "serial", others=others, interval="100ms")
    assert all(it["values"] == {"energy_import": 10} for it in topic.readings("shop", 3))
    agent.until_state("dead", "offline")
    assert not topic.readings("late", 0)


def test_a_wildcard_finds_the_meter_and_shows_its_replacement(wire, topic):
    meter = Meter(TOTAL)
    wire(meter, address="AAAAAAAAAAAA", interval="100ms")
    topic.matching(1, meterId=ADDRESS)
    meter.address = "000000000002"
    assert topic.events("meter_changed")[0]["detail"] == {
        "previous": ADDRESS,
        "current": meter.address,
    }


def test_follow_up_frames_are_capped(wire, api):
    meter = Meter(TOTAL | {"02800002": [b"\1"] * 200})
    wire(meter, read=[])
    assert by_item(api.run("shop", items=["frequency"]))["frequency"]["error"] == "bad_reply"
    assert meter.asked.count("02800002") == 16


def test_the_time_is_broadcast_once_a_day_and_within_five_minutes(wire, agent, api):
    meter, far_off = Meter(TOTAL, drift=200), Meter(TOTAL, address="000000000002", drift=-400)
    wire(several(meter, far_off), others={"far": {"address": "2"}})
    assert api.run("far", "set-clock")["items"][0]["error"] == "clock_too_far_off"
    assert not meter.broadcasts
    answer = api.run("shop", "set-clock")
    assert answer["state"] == "succeeded" and "every meter on the bus" in answer["items"][0]["text"]
    assert abs(meter.drift) < 2
    agent.kill()
    agent.start()
    answer = api.run("shop", "set-clock")
    assert (answer["state"], answer["items"][0]["error"]) == ("failed", "once_per_day")
    assert [address for address, _ in meter.broadcasts] == ["999999999999"]


def test_a_broadcast_that_the_meter_ignores_is_not_called_done(wire, api):
    meter = Meter(TOTAL, drift=200)
    wire(lambda raw: parse(raw)[1] != 0x08 and meter(raw))
    assert api.run("shop", "set-clock")["state"] == "unknown"


def test_no_broadcast_near_midnight(wire, api):
    wire(meter := Meter(TOTAL), broker=None, at=TODAY - timedelta(minutes=3))
    assert api.run("shop", "set-clock")["items"][0]["error"] == "near_midnight"
    assert not meter.broadcasts


def test_modbus_and_645_share_a_port_each_at_its_own_speed(agent, broker, topic, closing):
    meter, speeds, overlaps = Meter(TOTAL), set(), []

    def at(protocol, answer):
        speeds.add((protocol, baud(bus.near)))
        time.sleep(0.01)
        overlaps.extend(select.select([bus.far], [], [], 0)[0])
        return answer

    bus = closing(
        Bus("serial", lambda it: at("modbus", it.reply()), lambda raw: at("645", meter(raw)))
    )
    links = {
        "fast": bus.link | {"baud": 9600},
        "slow": bus.link | {"protocol": "dlt645", "baud": 2400},
    }
    devices = {
        "boiler": {
            "link": "fast",
            "address": 1,
            "points": [{"name": "flow", "register": "holding:1"}],
        },
        "shop": {"link": "slow", "address": ADDRESS, "read": ["energy"]},
    }
    devices = {name: it | {"interval": "50ms"} for name, it in devices.items()}
    agent.configure(broker, links=links, devices=devices).start()
    assert all(it["values"] == {"energy_import": 10} for it in topic.readings("shop", 5))
    assert all(it["values"] == {"flow": register_value(1, 1)} for it in topic.readings("boiler", 5))
    assert speeds == {("modbus", 9600), ("645", 2400)} and not overlaps
