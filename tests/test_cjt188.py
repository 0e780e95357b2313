"""Water, heat and gas meters, on a line and behind a concentrator."""

import json
import time
import tomllib
from datetime import datetime
from decimal import Decimal

import pytest

from harness import ZONE, ZONE_NAME, free_port, meter188, unix_ms, until
from harness.agent import exact_json, metergate
from harness.api import by_item
from harness.billing import report
from harness.bus import Bus
from harness.concentrator import Store
from harness.meter188 import ADDRESS, GJ, LITRES, Meter, clock, frame, parse
from harness.meter645 import several
from harness.reports import assert_failures, doctor, trace
from harness.terminal import vectors

GATEWAY = {"trust_clock": True, "timezone": ZONE_NAME}


@pytest.fixture
def site(agent, closing):
    """Configures a link with these meters, each by its id and with its keys. Gives the bus."""

    def configure(meters, transport="rtu-over-tcp", broker=None, gateway=GATEWAY):
        bus = closing(Bus(transport, other=several(*(it for it, _ in meters.values()))))
        link = bus.link | {"protocol": "cjt188", "timeout": "400ms"}
        devices = {
            name: {"link": "bus", "address": meter.address} | keys
            for name, (meter, keys) in meters.items()
        }
        agent.configure(broker, gateway=gateway, links={"bus": link}, devices=devices)
        return bus

    return configure


def numbers(record, *names):
    return [str(record["values"].get(name)) for name in names]


def test_every_vector_decodes_and_is_refused_with_a_bad_checksum():
    def plain(value):
        return Decimal(value) if str(value).replace(".", "").isdigit() else value

    for name, vector in vectors("cjt188").items():
        options, expect = vector.get("options", {}), vector["expect"]
        flags = ["--unit-first"] * ("unit_first" in options)
        flags += ["--first-field=cooling"] * ("first_field" in options)
        found = exact_json(metergate("decode", "--json", *flags, vector["hex"]).stdout)
        assert (found["protocol"], found["address"]) == ("cjt188", expect["address"]), name
        assert found.get("identifier") == expect.get("di"), name
        assert found.get("values", {}) == {k: plain(v) for k, v in expect["values"].items()}, name
        assert ("reason" in found) == (expect.get("layout") == "unknown"), name
        raw = bytearray.fromhex(vector["hex"])
        raw[-2] ^= 0x10
        refusal = json.loads(metergate("decode", "--json", raw.hex()).stdout)
        assert (refusal["protocol"], refusal["check"]) == ("cjt188", "checksum"), name


def test_decode_gives_units_and_the_status_in_chinese():
    reply = Meter(heat=100, status=4)(frame(0x20, ADDRESS, 1, b"\x90\x1f\0"))
    text = metergate("decode", "--language=zh", reply.hex()).stdout
    assert "供水温度 supply_temperature：55.00 °C" in text and "电池欠压" in text


@pytest.mark.parametrize("transport", ["serial", "rtu-over-tcp"])
def test_meters_of_every_type_and_habit_are_read_in_standard_units(
    site, agent, broker, topic, transport
):
    cooling = {"meter_type": "cooling", "type_code": 0x20, "first_field": "cooling"}
    meters = {
        "water": (Meter("00000000000001"), {}),
        "litres": (Meter("00000000000002", volume_unit=LITRES, order="little"), {}),
        "mute": (Meter("00000000000003", echoes_serial=False, months=[1]), {}),
        "gas": (
            Meter("00000000000004", kind=0x30, refuses_other_order=True),
            {"meter_type": "gas"},
        ),
        "heat": (Meter("000000000000F5", heat=36100, energy_unit=GJ), {"meter_type": "heat"}),
        "chiller": (
            Meter("00000000000006", heat=5, first_energy=777, unit_first=True),
            cooling | {"unit_first": True},
        ),
    }
    site(meters, transport, broker)
    agent.start()
    first = {name: topic.readings(name)[0] for name in meters}
    assert {name: str(it["values"]["volume"]) for name, it in first.items()} == dict.fromkeys(
        meters, "123.45"
    ) | {"litres": "0.12345"}
    assert [it["meterId"] for it in first.values()] == [it.address for it, _ in meters.values()]
    names = "heat_energy", "heat_power", "flow_rate", "return_temperature", "operating_hours"
    assert numbers(first["heat"], *names) == ["100277.778", "11.60", "1.0000", "45.00", "720"]
    assert numbers(first["chiller"], "cooling_energy", "heat_energy") == ["7.77", "0.05"]
    assert [it["lastError"] for it in agent.status()["devices"] if it.get("lastError")] == []


def test_a_meter_behind_a_dtu_is_read(agent, broker, topic, closing):
    port, bus = free_port(), closing(Bus("dtu", other=Meter(months=[2, 1])))
    link = {"protocol": "cjt188", "listen": f"127.0.0.1:{port}", "registration": "DTU-1"}
    devices = {"tap": {"link": "bus", "address": ADDRESS}}
    agent.configure(broker, links={"bus": link}, devices=devices).start()
    bus.dial(port, b"DTU-1")
    assert numbers(topic.readings("tap")[0], "volume") == ["123.45"]


def test_by_default_a_meter_is_asked_once_an_hour(site, agent):
    meter, agent.keeps_defaults = Meter(), True
    site({"tap": (meter, {})})
    agent.start(datetime(2026, 11, 10, 12, 29, 58, tzinfo=ZONE)).until_state("tap", "online")
    time.sleep(3)
    assert meter.asked == ["901F"]
    agent.stop()
    agent.start(datetime(2026, 11, 10, 12, 59, 57, tzinfo=ZONE))
    until(lambda: meter.asked == ["901F"] * 3, "the poll on the hour")


@pytest.mark.parametrize("ignores_others", [False, True])
def test_a_meter_that_has_only_one_reply_is_read(site, agent, broker, topic, ignores_others):
    meter = Meter(echoes_serial=False)
    reply = meter(frame(0x10, ADDRESS, 1, b"\x90\x1f\0"))
    bus = site({"tap": (meter, {"interval": "100ms"})}, "serial", broker)
    bus.other = lambda raw: None if ignores_others and b"\x90\x1f" not in raw else reply
    agent.start()
    assert numbers(topic.readings("tap", 3)[-1], "volume") == ["123.45"]


def test_what_is_not_understood_gives_no_value_and_says_why(site, agent, api, broker, topic):
    odd, encrypted = Meter("00000000000001"), Meter("00000000000002")
    odd.readings = lambda: bytes(11)
    meters = {
        "layout": (odd, {}),
        "encrypted": (encrypted, {}),
        "unit": (Meter("00000000000003", volume_unit=0x47), {"interval": "100ms"}),
        "swapped": (Meter("00000000000004", heat=5012345, unit_first=True), {"meter_type": "heat"}),
        "told": (Meter("00000000000005", volume_unit=0), {"volume_unit": "m3"}),
    }
    bus = site(meters, broker=broker)
    plain = bus.other

    def script(raw):
        kind, address, _, data = parse(plain(raw) or b"") or [None] * 4
        return address and frame(
            kind, address, 0x89 if address == encrypted.address else 0x81, data
        )

    bus.other = script
    agent.start()
    reasons = {
        "layout": "23 data bytes has no known layout",
        "encrypted": "encrypted",
        "unit": "unit code 47",
        "swapped": "unit_first = true",
    }
    for name, reason in reasons.items():
        assert reason in topic.events("undecoded", deviceId=name)[0]["detail"]["reason"]
        assert reason in until(lambda name=name: agent.device(name).get("lastError"), name)
        [item] = api.run(name, items=["energy"])["items"]
        assert item["error"] == "bad_reply" and reason in item["text"]
    topic.readings("unit", 3)
    topic.readings("told")
    assert len(topic.events("undecoded")) == 4
    billed = {"volume", "heat_energy"}
    readings = topic.matching(1, kind="reading")
    assert {it["deviceId"] for it in readings if billed & it["values"].keys()} == {"told"}
    failed = {it["subject"]: it for it in doctor(agent).values() if it["check"] == "device"}
    assert all(reason in failed[name]["message"] for name, reason in reasons.items())


def test_a_late_reply_is_not_taken_for_the_next(site, agent, api):
    meter, held = Meter(), []
    bus = site({"tap": (meter, {"identifier_order": "high-first"})}, "serial")
    agent.start().until_state("tap", "online")
    api.run("tap", items=["volume"])
    bus.other = lambda raw: held.append(meter(raw))
    assert api.run("tap", items=["volume"])["items"][0]["error"] == "timeout"
    meter.volume, bus.other = 20000, lambda raw: [held[0], 0.05, meter(raw)]
    assert api.run("tap", items=["volume"])["items"][0]["values"] == {"volume": 200}


def test_items_are_read_in_words(site, agent, api):
    meter = Meter(
        heat=5000, months=[4000, 3000], status=0x0104, valve="closed", clock=clock(hours=1)
    )
    keys = {"meter_type": "heat", "has_valve": True}
    site({"flat": (meter, keys)}, gateway=GATEWAY | {"language": "zh"})
    agent.start().until_state("flat", "online")
    usual = by_item(api.run("flat"))
    assert usual["energy"]["text"] == "累计热量：50.00 kWh，累计流量：123.45 m³"
    assert "回水温度 return_temperature：45.00 °C" in usual["instant"]["text"]
    assert usual["status"]["text"] == "阀门已关，电池欠压，厂商自定义的第 8 位为 1"
    more = by_item(api.run("flat", items=["months", "clock", "valve", "voltage_a"]))
    assert more["months"]["values"] == {"settled_1_heat_energy": 40, "settled_2_heat_energy": 30}
    assert "第 3 个起未读到" in more["months"]["lines"][-1]
    assert abs(more["clock"]["values"]["clock_drift"] - 3600) < 30
    assert more["valve"]["values"] == {"valve": "closed"}
    assert more["voltage_a"]["error"] == "unsupported"


def test_polls_at_midnight_make_a_report_that_no_ratio_multiplies(site, agent):
    water, heat = Meter("00000000000001"), Meter("00000000000002", heat=0)
    agent.keeps_defaults = True
    site({"tap": (water, {"ct": 40}), "flat": (heat, {"meter_type": "heat"})})
    for month, water.volume, heat.heat in [(11, 10000, 500000), (12, 11250, 623456)]:
        water.asked.clear()
        heat.asked.clear()
        agent.start(datetime(2026, month, 1, 0, 0, 5, tzinfo=ZONE))
        until(lambda: min(it.asked.count("901F") for it in (water, heat)) >= 2, "the closings")
        agent.stop()
    rows = report(agent, "--month", "2026-11")["rows"]
    assert {(it["deviceId"], str(it["consumption"]), it["unit"], *it["flags"]) for it in rows} == {
        ("tap", "12.50", "m³"),
        ("flat", "1234.56", "kWh"),
        ("flat", "0.00", "m³"),
    }


def test_stored_months_close_a_report_only_where_the_meters_clock_dates_them(
    site, agent, broker, topic
):
    now, months = datetime(2026, 12, 9, 12, tzinfo=ZONE), [11250, 10000, 0]
    keys = {"history": ["month_end"], "settlement_day": 1, "horizon": "80d"}
    meters = {
        "dated": (Meter("00000000000001", months=months, clock=lambda: now), keys),
        "astray": (
            Meter("00000000000002", months=months, clock=lambda: now.replace(month=11)),
            keys,
        ),
    }
    site(meters, broker=broker)
    agent.start(now)

    def frozen():
        readings = topic.matching(0, kind="reading")
        return [it for it in readings if "month_end_volume" in it["values"]]

    until(lambda: len(frozen()) >= 2 and len(meters["astray"][0].asked) > 2, "the months")
    assert [
        (it["deviceId"], it["sourceTs"], *numbers(it, "month_end_volume")) for it in frozen()
    ] == [
        ("dated", unix_ms(datetime(2026, 11, 1, tzinfo=ZONE)), "100.00"),
        ("dated", unix_ms(datetime(2026, 12, 1, tzinfo=ZONE)), "112.50"),
    ]
    missing = topic.events("history_missing", deviceId="dated")[0]["detail"]
    assert missing["fromTs"] == missing["toTs"] == unix_ms(datetime(2026, 10, 1, tzinfo=ZONE))
    rows = report(agent, "--month", "2026-11")["rows"]
    assert {it["deviceId"]: it["consumption"] for it in rows} == {"dated": 12.5, "astray": None}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"address": "AAAAAAAAAAAAAA"}, "without the wildcard"),
        ({"history": ["month_end"]}, "settlement_day = 1"),
        ({"meter_type": "cooling"}, "needs `first_field`"),
        ({"energy_unit": "GJ"}, "not heat or cooling"),
        ({"control": ["relay"]}, "is not one of valve"),
    ],
)
def test_keys_that_could_give_a_wrong_value_are_refused(site, agent, keys, message):
    site({"tap": (Meter(), keys)})
    answer = agent.cli("check")
    assert answer.returncode == 2 and message in answer.stderr


def scan(agent, *options):
    return exact_json(agent.cli("scan", "bus", "--json", "--timeout=150ms", *options).stdout)


def test_scan_finds_a_lone_meter_and_writes_the_keys_that_read_it(site, agent, api):
    meter = Meter(heat=5000, kind=0x25, order="little", unit_first=True)
    site({}, "serial").other = meter
    found = scan(agent)
    assert [it["address"] for it in found["found"]] == [ADDRESS]
    assert meter.orders == []
    [name] = tomllib.loads(found["toml"])["devices"]
    agent.config.write_text(agent.config.read_text().replace("[devices]\n", "") + found["toml"])
    agent.start().until_state(name, "online")
    assert api.run(name, items=["heat_energy"])["items"][0]["values"] == {"heat_energy": 50}


def test_scan_of_a_crowd_asks_for_the_labels_and_then_tries_them(site, agent):
    meters = Meter("00000000000001"), Meter("00000000000002", kind=0x30)
    site({}).other = lambda raw: (
        b"\xf8\xe0\x7e\x80\x1e" if b"\xaa" * 7 in raw else several(*meters)(raw)
    )
    crowd = scan(agent)
    assert crowd["found"] == [] and "--address" in crowd["advice"][0]
    named = scan(agent, "--address=1-2")["found"]
    assert [(it["address"][-1], it["model"]) for it in named] == [("1", "water"), ("2", "gas")]


def test_doctor_tries_meters_and_trace_explains_their_frames(site, agent, api):
    bus = site({"tap": (Meter(order="little"), {}), "dead": (Meter("00000000000009"), {})})
    bus.other = Meter(order="little")
    checks = {name: it for name, it in doctor(agent).items() if name.startswith("device")}
    assert_failures(checks, {"device dead": "no reply in 400ms -> Check its power"})
    assert checks["device tap"]["result"] == "ok"
    agent.start().until_state("tap", "online")
    with trace(agent, "bus") as tracing:
        api.run("tap", items=["energy"])
        assert any("volume: 123.45 m³" in line for line in tracing.stdout)
        tracing.terminate()


def test_a_ledger_needs_only_the_meters_number_and_its_link(agent, tmp_path):
    link = {"protocol": "cjt188", "connect": "127.0.0.1:1", "meter_type": "heat"}
    agent.configure(links={"bus": link})
    sheet = tmp_path / "ledger.csv"
    sheet.write_text(f"设备编号,链路,水表号\ntap,bus,{ADDRESS}\n")
    answer = agent.cli("import", "--devices", sheet)
    assert tomllib.loads(answer.stdout)["devices"]["tap"]["address"] == ADDRESS, answer.stderr
    agent.configure(text=answer.stdout, links={"bus": link})
    assert "supply_temperature" in agent.cli("check", "--all").stdout


def test_meters_behind_a_concentrator_are_read_by_forwarding(dial, agent, api, topic):
    meter, store = Meter(order="little", echoes_serial=False, months=[100]), Store()
    store.meter = meter
    store.install(1, 1, "202603000161")
    water = {"meter_type": "water", "interval": "300ms"}
    devices = {
        "tap": water | {"pn": 2, "meter_address": ADDRESS},
        "dead": water | {"pn": 3, "meter_address": "9", "meter": "9"},
    }
    terminal = {"link": "net", "address": "4403-7"}
    devices = {name: terminal | keys for name, keys in devices.items()}
    connect = dial({"shop": {"pn": 1}}, devices=devices, terminals={"riser": terminal})
    connect().log_in().answer_with(store)
    reading = topic.readings("tap")[0]
    assert (reading["meterId"], *numbers(reading, "volume")) == (ADDRESS, "123.45")
    assert api.run("tap", items=["months"])["items"][0]["values"] == {"settled_1_volume": 1}
    agent.until_state("dead", "offline")
    assert api.run("shop", items=["energy_import"])["state"] == "succeeded"
    # `archive apply` must not enter them as electricity meters.
    assert api.run("riser", "archive", to="diff")["items"][0]["values"].keys() == {"pn_1"}
    assert api.refusal("tap", "valve", to="close")[0] >= 400


def test_units_that_come_first_give_no_value_even_beside_an_unknown_code():
    meter = Meter(heat=5442788, first_energy=2741100, unit_first=True, clock=None)
    value = meter.value(0x01, 0x901F, b"").replace(bytes([meter188.KW]), b"\x40", 1)
    reply = meter188.frame(0x20, meter.address, 0x81, b"\x1f\x90\x00" + value)
    shown = metergate("decode", reply.hex()).stdout
    assert "unit_first = true" in shown and "442788" not in shown
