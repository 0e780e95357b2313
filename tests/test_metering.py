"""What a reading gets on its way to the journal: its meter, its ratio, its unit and its checks."""

import itertools
import shutil
import time
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from harness import REPOSITORY, TODAY, ZONE, ZONE_NAME, unix_ms, until
from harness.agent import exact_json
from harness.billing import TOTAL, report, totals_bus, words
from harness.bus import Bus
from harness.concentrator import DAY, MINUTE, Store
from harness.mall import BERLIN
from harness.meter645 import ADDRESS, Meter, energies, stamp
from harness.reports import doctor
from harness.terminal import bcd, energy_unit, identifier

GATEWAY = {"timezone": ZONE_NAME, "trust_clock": True}
DAY_BEFORE = timedelta(days=1)


def journaled(agent, event=None):
    records = map(exact_json, agent.cli("journal", "export").stdout.splitlines())
    return [it for it in records if it.get("event") == event]


@pytest.fixture
def shop(agent, broker, closing):
    """Starts the agent on one Modbus device, with the defaults that users get."""

    def start(bus, at=None, **device):
        agent.keeps_defaults = True
        device = {"link": "bus", "address": 1, "interval": "50ms", "points": [TOTAL]} | device
        links = {"bus": closing(bus).link | {"timeout": "300ms"}}
        agent.configure(broker, gateway=GATEWAY, links=links, devices={"shop": device}).start(at)

    return start


@pytest.fixture
def meter(agent, broker, closing):
    """As `shop`, on a DL/T 645 meter with five freezes."""

    def start(values=None, **device):
        freezes = {}
        for number in range(1, 6):
            freezes[f"050600{number:02X}"] = stamp(TODAY - (number - 1) * DAY_BEFORE, MINUTE)
            freezes[f"050601{number:02X}"] = energies(9000 - 100 * number)
        meter = Meter({"00010000": energies(9000)} | freezes | (values or {}))
        link = closing(Bus("socket", other=meter)).link | {"protocol": "dlt645", "timeout": "500ms"}
        device = {"link": "bus", "address": ADDRESS, "read": ["energy"]} | device
        agent.keeps_defaults = True
        agent.configure(broker, gateway=GATEWAY, links={"bus": link}, devices={"shop": device})
        agent.start()
        return meter

    return start


def reconfigure(agent, broker, **changes):
    devices = {"shop": agent.sections["devices"]["shop"] | changes}
    agent.configure(broker, **agent.sections | {"devices": devices})
    assert agent.cli("reload").returncode == 0


def freezes(topic, count):
    def found():
        return [it for it in topic.readings("shop") if "day_end_energy_import" in it["values"]]

    until(lambda: len(found()) >= count, f"{count} freezes")
    return found()


@pytest.mark.parametrize(
    "bad, event",
    [(0, "register_decreased"), (2**32 - 1, "register_jump"), (0x0003_FFFF, "register_jump")],
)
def test_one_bad_poll_is_published_and_named(shop, topic, bad, event):
    totals = iter([131000, 131000, bad])
    shop(totals_bus({1: lambda: next(totals, 131001)}))
    values = [it["values"]["energy_import"] * 100 for it in topic.readings("shop", 8)]
    assert values[:5] == [131000, 131000, bad, 131001, 131001]
    [found] = [it for it in topic.records().values() if it.get("event", "").startswith("register")]
    expected = {"point": "energy_import", "previous": 1310, "current": Decimal(bad) / 100}
    assert (found["event"], found["detail"]) == (event, expected)


@pytest.mark.parametrize(
    "max_power, event", [(100, "register_rollover"), (1, "register_decreased")]
)
def test_a_fall_is_a_rollover_only_within_max_power(agent, shop, topic, max_power, event):
    totals = {1: 2**32 - 50}
    shop(totals_bus(totals), max_power=max_power)
    topic.readings("shop")
    agent.stop()
    totals[1] = 50
    agent.start()
    assert topic.events(event)[0]["detail"]["current"] == Decimal("0.5")


def test_standard_names_have_standard_units_and_signs(agent, shop, topic):
    units = {"energy_import": "Wh", "active_power": "W", "power_factor": "%", "heat_energy": "GJ"}
    points = [
        {
            "name": name,
            "register": f"holding:{offset}",
            "type": "i16",
            "unit": unit,
            "writable": True,
        }
        for offset, (name, unit) in enumerate([*units.items(), ("energy_total", "kWh")])
    ]
    held = [12345, 65536 - 1500, 90, 7, 3]
    bus = Bus("tcp", lambda it: it.reply(held[it.offset :][: it.count]))
    shop(bus, points=points, ct=40)
    values = {name: str(it) for name, it in topic.readings("shop")[0]["values"].items()}
    converted = {"energy_import": "12.345", "active_power": "-1.500", "power_factor": "-0.90"}
    assert values == converted | {"energy_total": "3"}
    assert "heat_energy is left out, since GJ" in agent.cli("check").stderr
    assert "heat_energy is left out" in agent.device("shop")["lastError"]
    assert topic.events("reverse_power")[0]["detail"] == {"point": "active_power", "value": -1.5}
    text = agent.cli("read", "shop", "energy_import", "energy_total").stdout
    assert "493.80 kWh\n" in text and "3 kWh before CT and PT" in text
    assert "500 W" in agent.cli("write", "shop", "active_power=500").stdout
    assert [it.count for it in bus.writes] == [500]
    assert len(topic.events("reverse_power")) == 1


def test_a_payloads_and_a_meters_own_points_are_converted_too(agent, meter, topic, tmp_path):
    point = {"name": "current_n", "identifier": "02800099", "format": "XXXX", "unit": "mA"}
    meter({"02800099": bcd(1250, 2)}, points=[point], history=[])
    assert topic.readings("shop")[0]["values"]["current_n"] == Decimal("1.25")
    points = '{name="volume",at=0,type="u16",unit="L"},{name="heat_energy",at=0,unit="GJ"}'
    (tmp_path / "water.toml").write_text(f"[[uplinks]]\nlength = 2\npoints = [{points}]\n")
    shown = agent.cli("decode", "--profile", tmp_path / "water.toml", "04D2").stdout
    assert "1.234" in shown and "heat_energy" not in shown


def test_an_alarm_waits_for_its_time_and_outlasts_a_restart(agent, shop):
    volts, alarm = [230], {"point": "voltage_a", "below": 198, "above": 242, "for": "10m"}
    points, now = [{"name": "voltage_a", "register": "holding:0"}], datetime.now(ZONE)
    shop(Bus("tcp", lambda it: it.reply(volts)), now, points=points, alarms=[alarm])
    steps = [(0, 250, 0, 0), (5, 230, 0, 0), (12, 250, 0, 0), (18, 251, 0, 0), (23, 252, 1, 0)]
    for minutes, volts[0], raised, cleared in [
        *steps,
        (40, 250, 1, 0),
        (41, 230, 1, 0),
        (52, 230, 1, 1),
    ]:
        agent.stop()
        agent.start(now + timedelta(minutes=minutes)).until_state("shop", "online")
        agent.stop()
        counts = [len(journaled(agent, it)) for it in ["alarm", "alarm_cleared"]]
        assert counts == [raised, cleared], minutes
        agent.start(now + timedelta(minutes=minutes))
    detail = journaled(agent, "alarm")[0]["detail"]
    assert (detail["point"], detail["value"], detail["limit"]) == ("voltage_a", 252, 242)


def test_link_stats_come_daily_and_midnight_has_its_closing(agent, shop, topic):
    script = itertools.chain(["good", "silent", "garbled"], itertools.repeat("good"))

    def answer(request):
        reply = request.reply((words(77) + request.count * [0])[: request.count])
        return {"good": reply, "garbled": reply[:-1] + bytes([reply[-1] ^ 1])}.get(next(script))

    points = [TOTAL, {"name": "mode", "register": "input:0"}]
    shop(Bus("socket", answer), TODAY - timedelta(minutes=5), points=points, interval="100ms")
    topic.readings("shop", 10)
    assert agent.device("shop")["linkStats"]["requests"] > 10
    assert " ms" in agent.cli("status", "--all").stdout
    agent.stop()
    agent.start(TODAY)
    [stats] = (it["detail"] for it in topic.events("link_stats"))
    assert stats["timeouts"] >= 1 and stats["garbled"] >= 1 and stats["medianMs"] < 300
    assert stats["requests"] > 10 and stats["toTs"] == unix_ms(TODAY)
    assert freezes(topic, 1)[0]["values"] == {"day_end_energy_import": Decimal("0.77")}


def test_the_first_poll_is_made_at_once_and_the_next_on_the_clock(shop, topic):
    quarter = TODAY + timedelta(hours=12, minutes=15)
    shop(totals_bus({1: 5}), quarter - timedelta(seconds=12), interval="15m")
    first, second = (it["sourceTs"] - unix_ms(quarter) for it in topic.readings("shop", 2))
    assert first < 0 and abs(second) < 5000


def test_freezes_come_unasked_and_a_new_name_or_ratio_fetches_nothing_again(
    agent, broker, meter, topic
):
    meter(ct=40)
    assert [(it["ct"], it["meterId"], it["assumed"]) for it in freezes(topic, 5)] == 5 * [
        (40, ADDRESS, True)
    ]
    reconfigure(agent, broker, name="咖啡店", ct="300/5", interval="100ms")
    live = topic.matching(5, kind="reading", ct=60)
    assert len(freezes(topic, 5)) == 5 and not any("assumed" in it for it in live)
    days = ["--from", f"{TODAY - 2 * DAY_BEFORE:%F}", "--to", f"{TODAY:%F}"]
    [row] = report(agent, *days)["rows"]
    assert (row["consumption"], row["flags"]) == (80, ["assumed"])

    answer = agent.cli("history", "refetch", "shop", "--since", f"{TODAY - DAY_BEFORE:%F}")
    assert answer.returncode == 0, answer.stderr
    assert [it["sourceTs"] for it in freezes(topic, 7)[5:]] == [
        unix_ms(TODAY - DAY_BEFORE),
        unix_ms(TODAY),
    ]
    assert report(agent, *days)["rows"] == [row]
    assert "1100 days" in agent.cli("history", "refetch", "shop", "--since", "2020-01-01").stderr


def test_a_device_without_a_store_has_nothing_to_refetch(agent, shop):
    shop(totals_bus({1: 5}))
    assert "unsupported" in agent.cli("history", "refetch", "shop", "--since", f"{TODAY:%F}").stderr


def test_history_has_the_meter_and_ratio_of_its_time(meter, topic):
    starts = [f"{TODAY - timedelta(hours=it):%FT%R}" for it in (84, 36)]
    meter(
        meters=[
            {"from": starts[0], "number": ADDRESS, "ct": 40},
            {"from": starts[1], "number": ADDRESS, "ct": 60},
        ]
    )
    found = [(it["ct"], it.get("assumed", False)) for it in freezes(topic, 5)]
    assert found == [(60, True), (40, False), (40, False), (60, False), (60, False)]


def test_an_upgrade_fetches_only_the_latest_closing(agent, meter):
    shutil.copytree(REPOSITORY / "tests" / "fixtures" / "format-2" / "data", agent.data_dir)
    meter(interval="100ms")

    def own():
        return [it for it in journaled(agent) if it["deviceId"] == "shop" and "values" in it]

    until(lambda: len(own()) > 10 and any("readTs" in it for it in own()), "a closing")
    assert [it["sourceTs"] for it in own() if "readTs" in it] == [unix_ms(TODAY)]


def test_a_meters_own_number_and_ratio_are_checked_against_the_file(agent, meter, topic):
    meter({"04000306": bcd(30, 3)}, meter="202601000007", ct="200/5")
    assert topic.events("meter_mismatch")[0]["detail"] == {
        "expected": "202601000007",
        "found": ADDRESS,
    }
    assert topic.events("ratio_mismatch")[0]["detail"] == {
        "point": "ct",
        "expected": 40,
        "found": 30,
    }
    [row] = report(agent, "--from", f"{TODAY:%F}", "--to", f"{TODAY + DAY_BEFORE:%F}")["rows"]
    assert {"meter_mismatch", "ratio_mismatch"} <= set(row["flags"])


def test_a_primary_meters_ratio_is_never_applied_again(agent, shop, topic):
    shop(totals_bus({1: 12345}), ct=40, values="primary", meter="A-7")
    reading = topic.readings("shop")[0]
    assert "ct" not in reading and reading["meterId"] == "A-7"
    assert "123.45 kWh" in agent.cli("read", "shop").stdout


def test_the_inventory_comes_at_a_start_and_when_it_changes(agent, broker, shop, topic):
    bus = totals_bus({1: 5})
    shop(bus, name="咖啡店", groups=["floor-2"], meter="7", ct="200/5")
    [first] = (it["detail"] for it in topic.events("inventory"))
    assert (first["timezone"], first["billingDay"]) == (ZONE_NAME, 1)
    expected = {
        "id": "shop",
        "name": "咖啡店",
        "groups": ["floor-2"],
        "protocol": "modbus-tcp",
        "meters": [{"fromTs": None, "number": "7", "ct": 40, "pt": None}],
        "points": [{"name": "energy_import", "unit": "kWh", "wrapsAt": Decimal("42949672.96")}],
        "actions": ["read"],
    }
    assert {key: first["devices"][0][key] for key in expected} == expected
    reconfigure(agent, broker, interval="60ms")
    reconfigure(agent, broker, enabled=False)
    _, second = topic.events("inventory", 2)
    assert not second["detail"]["devices"][0]["enabled"] and agent.status()["devices"] == []
    polls = len(bus.requests)
    time.sleep(0.3)
    assert len(bus.requests) == polls


def test_a_large_site_takes_several_inventories(dial, topic):
    dial({f"shop-{pn}": {"pn": pn} for pn in range(1, 301)})
    parts = topic.events("inventory", topic.events("inventory")[0]["detail"]["parts"])
    listed = [device["id"] for it in parts for device in it["detail"]["devices"]]
    assert len(parts) > 1 and listed == [f"shop-{pn}" for pn in range(1, 301)]


@pytest.mark.parametrize(
    "device, cause",
    [
        ({"ct": "100/3"}, "is not a ratio"),
        ({"parent": "shop"}, "circle"),
        ({"parent": "nobody"}, "is not the id of a device"),
        ({"ct": 4, "meters": [{"from": "2026-01-01"}]}, "a device with `meters`"),
        ({"meters": [{"from": "2026-02-01"}, {"from": "2026-01-01"}]}, "must be later"),
        ({"meters": [{"from": "2026-02-01", "opening": {"voltage": 1}}]}, "not a cumulative point"),
        ({"alarms": [{"point": "voltage_a"}]}, "needs `below`"),
        ({"enabled": False, "address": 999}, "0 to 255"),
    ],
)
def test_a_wrong_metering_point_is_refused(agent, device, cause):
    links = {"bus": {"protocol": "modbus-tcp", "connect": "127.0.0.1:1"}}
    device = {"link": "bus", "address": 1, "points": [TOTAL]} | device
    answer = agent.configure(links=links, devices={"shop": device}).cli("check")
    assert answer.returncode == 2 and cause in answer.stderr


def test_a_meter_that_its_concentrator_cannot_read_is_offline_or_stale(agent, dial, topic):
    now, denies = datetime.now(ZONE), [True]
    read_times = {1: now, 2: now, 3: now - 9 * DAY_BEFORE}

    def script(request):
        afn, pn, item = request.subject
        if (afn, item) != (0x0C, 129) or (pn == 2 and denies):
            return request.denial()
        return request.answer(stamp(read_times[pn], MINUTE) + energy_unit(pn, 5)[9:])

    polled = {"read": ["energy"], "interval": "100ms"}
    meters = {name: polled | {"pn": pn} for pn, name in enumerate(["good", "dead", "old"], 1)}
    dial(meters, gateway=GATEWAY)().log_in().answer_with(script)
    assert "cannot read it" in topic.events("offline", deviceId="dead")[0]["detail"]["reason"]
    topic.readings("good", 6)
    assert (agent.device("good")["state"], agent.device("dead")["state"]) == ("online", "offline")
    assert agent.device("dead")["lastSeenTs"] is None
    assert agent.device("old")["lastError"].startswith("stale") and len(topic.readings("old")) == 1
    checks = doctor(agent)
    assert checks["device dead"]["result"] == "failed" and "wires" in checks["device dead"]["fix"]
    assert checks["device old"]["result"] != "ok"
    denies.clear()
    topic.events("online", 2, deviceId="dead")


@pytest.mark.parametrize("fold", [0, 1])
def test_a_reading_in_the_hour_that_comes_twice_has_its_own_time(agent, dial, fold):
    now = datetime(2026, 10, 25, 2, 30, tzinfo=BERLIN, fold=fold)
    connect = dial({"shop": {}}, broker=None, gateway={"timezone": BERLIN.key})
    agent.stop()
    agent.start(now)
    terminal = connect().log_in()
    terminal.send(terminal.report(1, identifier(1, 129) + stamp(now, MINUTE) + b"\0" + bcd(5, 5)))
    assert terminal.receive().afn == 0
    assert [it["sourceTs"] for it in journaled(agent)] == [unix_ms(now)]


def test_a_freeze_by_a_wrong_clock_or_read_late_is_flagged(agent, dial, topic):
    store = Store()

    def script(request):
        if request.subject == (0x0C, 0, 2):
            ahead = datetime.now(ZONE) + timedelta(hours=1)
            return request.answer(stamp(ahead, "%S%M%H%d%m%y"))
        if request.subject == (0x0D, 1, 161):
            day = datetime.strptime(request.data[4:].hex(), DAY)
            read = stamp(day + timedelta(hours=34), MINUTE)
            return request.answer(request.data[4:] + read + b"\0" + bcd(day.toordinal(), 5))
        return store(request)

    meters = {"shop": {"history": ["day_end"], "horizon": "3d"}}
    dial(meters, gateway=GATEWAY)().log_in().answer_with(script)
    freezes(topic, 3)
    [row] = report(agent, "--from", f"{TODAY - DAY_BEFORE:%F}", "--to", f"{TODAY:%F}")["rows"]
    assert row["flags"] == ["assumed", "clock_doubtful", "read_late"]


def test_status_words_hide_neither_a_missing_word_nor_an_unnamed_bit(agent, meter):
    status = {f"040005{it:02X}": bytes(2) for it in (1, 2, 4, 5, 6)} | {"04000507": b"\x60\x06"}
    meter(status, history=[])
    text = agent.cli("read", "shop", "status").stdout
    assert "status_word_7 bits 5, 6, 9, 10" in text and "the relay's state is unknown" in text
