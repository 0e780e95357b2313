"""DL/T 698.45 meters on a line: one that we did not write, and scripted ones for the rest."""

import json
import subprocess
import sys
import tomllib
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from harness import TODAY, ZONE, ZONE_NAME, free_port, meter645, unix_ms, until
from harness.agent import exact_json, metergate
from harness.api import by_item
from harness.bus import Bus
from harness.meter698 import (
    ADDRESS,
    CURVE,
    DAYS,
    ENERGY,
    FREEZE_TIME,
    MONTHS,
    NULL,
    Meter,
    array,
    frame,
    integer,
    integers,
    moment,
    parse,
    structure,
)
from harness.modbus_peers import PEERS, cable
from harness.reports import assert_failures, doctor
from harness.terminal import vectors
from harness.text import assert_chinese

GATEWAY = {"timezone": ZONE_NAME, "trust_clock": True}
VOLTAGE, DAY = "20000200", timedelta(days=1)


def texts(values):
    return {name: str(value) for name, value in values.items()}


def frozen(topic, point, count):
    """By its time, each value of a point."""

    def found():
        readings = topic.matching(0, kind="reading")
        values = {it["sourceTs"]: it["values"][point] for it in readings if point in it["values"]}
        return len(values) >= count and values

    return until(found, f"{count} of {point}")


@pytest.fixture
def meter():
    return Meter({ENERGY: integers(1000, 400, 600), VOLTAGE: integers(2301, tag=0x12)})


@pytest.fixture
def wire(agent, broker, closing):
    """Configures the device `shop` on a scripted bus, and gives the agent."""

    def configure(script, transport="rtu", link=None, broker=broker, **device):
        bus = closing(Bus(transport, other=script))
        own = {"protocol": "dlt698", "timeout": "300ms", "read_events": False}
        shop = {"link": "bus", "address": ADDRESS, "interval": "1h"} | device
        links = {"bus": bus.link | own | (link or {})}
        return agent.configure(broker, gateway=GATEWAY, links=links, devices={"shop": shop})

    return configure


@pytest.mark.parametrize(
    ("transport", "profile"),
    [("listen", "local_preset"), ("serial", "local_public"), ("dial", "remote_public")],
)
def test_the_pypi_meter(agent, api, broker, topic, tmp_path, request, transport, profile):
    """With the last two profiles it wants an association, and with the last it logs in."""
    where = free_port()
    link = {"listen" if transport == "dial" else "connect": f"127.0.0.1:{where}"}
    if transport == "serial":
        request.addfinalizer(cable(tmp_path).kill)
        where, link = tmp_path / "far", {"serial": "near", "framing": "8N1"}
    device = {"link": "bus", "address": "201000000012", "history": ["day_end"], "horizon": "3d"}
    links = {"bus": {"protocol": "dlt698", "timeout": "2s"} | link}
    agent.configure(broker, gateway=GATEWAY, links=links, devices={"shop": device})
    if transport == "dial":
        agent.start()
    arguments = [TODAY.date(), profile, transport, where]
    command = [sys.executable, PEERS / "dlt698_meter.py", *map(str, arguments)]
    peer = subprocess.Popen(command, stdout=subprocess.PIPE)
    request.addfinalizer(peer.kill)
    assert peer.stdout.readline() == b"ready\n"
    if transport != "dial":
        agent.start()
    days = [TODAY - back * DAY for back in range(3)]
    assert frozen(topic, "day_end_energy_import_t4", 3) == {unix_ms(it): it.day for it in days}
    [reading, *_] = (it for it in topic.readings("shop") if "voltage_a" in it["values"])
    expected = {"energy_import": "1234.56", "energy_import_t2": "234.50", "voltage_c": "230.3"}
    expected |= {"current_a": "-5.125", "active_power": "-1.2500", "frequency": "49.98"}
    assert expected.items() <= texts(reading["values"]).items()
    assert reading["meterId"] == "201000000012"
    items = by_item(api.run("shop", items=["clock", "demand"]))
    assert items["clock"]["values"]["clock"] == "2026-03-02T00:00:00"
    assert "DAR 4" in items["demand"]["text"]


def test_every_vector_is_decoded_and_refused_with_a_bad_checksum():
    def all_values(tree):
        inner = [it for key in ("items", "results", "records", "rows") for it in tree.get(key, [])]
        inner += tree.get("meters", []) + tree.get("targets", []) + [tree.get("inner")]
        own = [texts(tree["values"])] if tree.get("values") else []
        return own + [values for it in inner if it for values in all_values(it)]

    for name, vector in vectors("dlt698").items():
        raw, expect = bytearray.fromhex(vector["hex"]), vector["expect"]
        found = exact_json(metergate("decode", "--json", raw.hex()).stdout)
        assert (found["protocol"], found["address"]) == ("dlt698", expect["address"]), name
        assert "undecoded" not in found and all_values(found) == all_values(expect.get("apdu", {}))
        raw[-2] ^= 1
        refusal = json.loads(metergate("decode", "--json", raw.hex()).stdout)
        assert (refusal["protocol"], refusal["check"]) == ("dlt698", "checksum"), name


def test_a_frame_is_explained_in_chinese():
    for name in ["report-curve", "login-300", "list-reply-with-dar", "connect-reply"]:
        assert_chinese(metergate("decode", "--language=zh", vectors("dlt698")[name]["hex"]).stdout)
    shown = metergate("decode", "--language=zh", vectors("dlt698")["proxy-reply"]["hex"]).stdout
    assert "正向有功 energy_import：2181.07 kWh" in shown


def test_demand_ratios_and_filler(wire, api, meter):
    peak = datetime(2026, 3, 2, 18, 30)
    meter.values["10100200"] = array(structure(integer(123456), moment(peak)))
    meter.values |= {"401C0200": integer(40), "401D0200": integer(0)}
    meter.values[VOLTAGE] = array(integer(2301, 0x12), NULL, integer(0xFFFF, 0x12))
    meter.takes_lists = False
    wire(meter).start().until_state("shop", "online")
    items = api.run("shop", items=["demand", "ratio", "instant", "energy_import_t2"])["items"]
    assert [texts({k: v for k, v in it["values"].items() if v is not None}) for it in items] == [
        {"max_demand_import": "12.3456", "max_demand_import_time": peak.isoformat()},
        {"ct": "40"},
        {"voltage_a": "230.1"},
        {"energy_import_t2": "6.00"},
    ]


def test_a_random_number_is_sent_where_wanted_and_keys_are_named(wire, agent, api, topic, meter):
    meter.guarded, meter.locked = {VOLTAGE}, {"10100200", "20140203"}
    wire(meter).start()
    assert topic.readings("shop")[0]["values"]["voltage_a"] == Decimal("230.1")
    items = api.run("shop", items=["demand", "relay"])["items"]
    assert ["utility's keys" in it["text"] and not it.get("values") for it in items] == [True] * 2


@pytest.mark.parametrize(("scaling", "energy"), [(None, None), ("meter", 1), ("standard", 10)])
def test_a_scaler_that_is_not_the_standards(wire, agent, topic, meter, scaling, energy):
    meter.values |= {"00100300": b"\x59\xfd\x21", "20000300": b"\x59\xff\x26"}
    wire(meter, **{"scaling": scaling} if scaling else {}).start()
    values = topic.readings("shop")[0]["values"]
    assert (values.get("energy_import"), values["voltage_a"]) == (energy, Decimal("230.1"))
    assert ("set scaling" in (agent.device("shop").get("lastError") or "")) == (not scaling)


@pytest.mark.parametrize("transport", ["rtu", "dtu"])
def test_freezes_and_curves_come_in_blocks_and_fragments(agent, topic, broker, closing, transport):
    meter = Meter({ENERGY: integers(9000)})
    meter.block_items, meter.fragment_bytes, meter.guarded = 4, 40, {DAYS}
    for back in (3, 1, 0):
        meter.freeze(TODAY - back * DAY, 8000 - back, 8000 - back)
    meter.freeze(TODAY.replace(day=1), 7000, store=MONTHS)
    hours = [TODAY + timedelta(hours=it) for it in range(-9, 10)]
    for number, hour in enumerate(hours):
        meter.freeze(hour, 100 * number, 1, store=CURVE)
    bus, port = closing(Bus(transport, other=meter)), free_port()
    link = {"listen": f"127.0.0.1:{port}", "dtu": True} if transport == "dtu" else bus.link
    device = {"link": "bus", "address": ADDRESS, "history": ["day_end", "month_end", "curve"]}
    device |= {"horizon": "4d", "curves": ["energy_import"], "curve_interval": "1h"}
    links = {"bus": link | {"protocol": "dlt698", "read_events": False}}
    agent.configure(broker, gateway=GATEWAY, links=links, devices={"shop": device}).start()
    if transport == "dtu":
        bus.dial(port, b"")
    days = {unix_ms(TODAY - it * DAY): Decimal(8000 - it) / 100 for it in (3, 1, 0)}
    assert frozen(topic, "day_end_energy_import_t1", 3) == days
    assert frozen(topic, "month_end_energy_import", 1) == {unix_ms(TODAY.replace(day=1)): 70}
    assert frozen(topic, "curve_energy_import", 19) == {
        unix_ms(it): n for n, it in enumerate(hours)
    }
    missing = [it["detail"] for it in topic.events("history_missing", 2)]
    [day] = (it for it in missing if it["series"] == "day_end")
    assert (day["fromTs"], day["count"], day["reason"]) == (unix_ms(TODAY - 2 * DAY), 1, "not_held")


def test_a_freeze_counts_only_for_the_time_that_it_gives(wire, topic, meter):
    meter.freeze(TODAY - DAY, 111)[FREEZE_TIME] = NULL
    meter.freeze(TODAY, 222)
    meter.select = lambda rows, selector, cursor: Meter.select(meter, [], selector, cursor) or rows
    wire(meter, history=["day_end"], horizon="3d").start()
    assert topic.events("history_missing")[0]["detail"]["count"] == 2
    assert frozen(topic, "day_end_energy_import", 1) == {unix_ms(TODAY): Decimal("2.22")}


def test_a_poll_stands_in_for_freezes_that_need_the_keys(wire, topic, meter):
    meter.freeze(TODAY, 1)
    meter.locked = {DAYS}
    wire(meter, history=["day_end"]).start(TODAY + timedelta(minutes=1))
    assert list(frozen(topic, "day_end_energy_import", 1).values()) == [10]


def test_a_late_reply_an_echo_and_a_cut_frame_give_no_value(wire, topic, meter):
    stale = Meter({ENERGY: integers(666)})

    def script(raw):
        address, control, request = parse(raw)
        earlier = frame(address, control, request[:2] + bytes([request[2] ^ 1]) + request[3:])
        foreign = frame("202604000699", 0xC3, stale.answer(request))
        return raw + stale(earlier) + foreign + frame(address, 0xC3, bytes(900))[:20] + meter(raw)

    wire(script, read=["energy"], interval="100ms").start()
    assert {it["values"]["energy_import"] for it in topic.readings("shop", 5)} == {10}


def test_events_are_read_once_and_a_loss_is_declared(wire, agent, topic, meter):
    def outage(serial, has_ended=True):
        start = TODAY + timedelta(minutes=serial)
        end = moment(start + timedelta(seconds=9)) if has_ended else NULL
        return {"20220200": integer(serial), "201E0200": moment(start), "20200200": end}

    def serials(event, count):
        return [it["detail"]["serial"] for it in topic.events(event, count)]

    def ignoring_one_kind(raw):
        return None if b"\x30\x13\x02\x00" in raw else meter(raw)

    meter.records |= {"30110200": [outage(1), outage(2, False)], "301B0200": [outage(9)]}
    wire(ignoring_one_kind, link={"read_events": True}).start()
    assert serials("cover_closed", 1) == [9]
    assert topic.events("power_off")[0]["sourceTs"] == unix_ms(TODAY + timedelta(minutes=2))
    for rows, count in [([1, 2, 3], 2), ([6, 7], 4)]:
        agent.stop()
        meter.records["30110200"] = [outage(it) for it in rows]
        agent.start()
        topic.events("power_on", count)
    assert serials("power_off", 4) == serials("power_on", 4) == [2, 3, 6, 7]
    assert [it["detail"]["count"] for it in topic.events("events_missing")] == [2]


def test_the_time_is_broadcast_once_a_day(wire, api, meter):
    meter.drift = timedelta(minutes=-3)
    wire(meter).start().until_state("shop", "online")
    assert api.run("shop", "set-clock")["state"] == "succeeded"
    assert api.run("shop", "set-clock")["items"][0]["error"] == "once_per_day"
    [(method, time)] = meter.changes
    assert method == "40007F00" and abs(time - datetime.now(ZONE)) < timedelta(seconds=30)


def test_it_shares_a_serial_port_with_a_645_meter(agent, broker, topic, closing, meter):
    older = meter645.Meter({"00010000": meter645.energies(777)})
    bus = closing(Bus("serial", other=lambda raw: meter(raw) if parse(raw) else older(raw)))
    links = {
        "new": bus.link | {"protocol": "dlt698", "baud": 9600},
        "old": bus.link | {"protocol": "dlt645", "baud": 2400},
    }
    devices = {
        name: {"link": name, "address": it.address, "read": ["energy"], "interval": "200ms"}
        for name, it in [("new", meter), ("old", older)]
    }
    agent.configure(broker, links=links, devices=devices).start()
    for name, energy in [("new", 10), ("old", Decimal("7.77"))]:
        assert {it["values"]["energy_import"] for it in topic.readings(name, 3)} == {energy}


def test_scan_tells_meters_apart_that_answer_at_once(wire, meter):
    others = [Meter(address="202604000712"), Meter(address="202604000798")]

    def crowd(raw):
        replies = [reply for it in [meter, *others] if (reply := it(raw))]
        return replies and replies[0][:: len(replies)]

    answer = wire(crowd, "serial").cli("scan", "bus", "--timeout", "40ms")
    assert f"{ADDRESS}, 115200 8E1, configured as shop" in answer.stderr
    found = tomllib.loads(answer.stdout)["devices"].values()
    assert sorted(it["address"] for it in found) == [it.address for it in others]


def test_doctor_names_keys_and_silence(wire, meter):
    def checks(**keys):
        found = doctor(wire(meter, broker=None, **keys))
        return {name: it for name, it in found.items() if name.startswith("device")}

    assert checks()["device shop"]["result"] == "ok"
    meter.locked = {VOLTAGE}
    assert_failures(checks(), {"device shop": "utility's keys.*out of `read`"})
    assert_failures(checks(address="1"), {"device shop": "no reply in 300ms"})


def test_a_passing_refusal_of_the_scaler_gives_no_value_of_another_scale(wire, topic):
    meter = Meter({ENERGY: integers(12345678), "00100300": 2})
    agent = wire(meter, scaling="meter", interval="100ms", history=[], read=["energy"]).start()
    until(lambda: sum(b"\x00\x10\x03\x00" in it for it in meter.requests) > 4, "five refusals")
    assert "scaler" in agent.device("shop")["lastError"]
    meter.values["00100300"] = b"\x59\xfc\x21"
    assert str(topic.readings("shop")[0]["values"]["energy_import"]) == "1234.5678"
