"""What the persistence group stores, in a real InfluxDB."""

import json
import random
import re
from decimal import Decimal

import pytest

from harness import TODAY, unix_ms, until
from harness.hub import device, double

EVERY_10_S = {"active_power": double(unit="kW", interval="10s")}


@pytest.mark.parametrize("broker", ["mock", "kafka"], indirect=True)
def test_the_stream_ignores_the_storage_interval(hub, gateway, influx, broker):
    hub.catalog({"active_power": double(interval="30s")}).start()
    stream = hub.stream()
    for second in range(65):
        gateway.report(["a"], [second])
        stream.until("a", second)
    hub.settle()
    assert stream.values("a") == list(range(65))
    assert influx.times("a") == gateway.at(0, 30, 60)
    assert sum(map(int, re.findall(r" skipped=(\d+)", hub.log))) == 62
    assert hub.metric("points_total", fate="written") == 3


def test_an_override_wins_and_a_change_to_it_is_taken_up(hub, gateway, influx):
    points = {"active_power": double(unit="kW", interval="60s")}
    devices = {
        "plain": device(),
        "quick": device(active_power={"interval": "10s", "unit": "W"}),
        "off": device(active_power={"enabled": False}),
        "too-short": device(active_power={"interval": "999ms"}),
        "too-long": device(active_power={"interval": "25h"}),
    }
    stream = hub.catalog(points, devices).start().stream()
    gateway.report(devices, range(61))
    hub.settle()
    stream.until("quick", 60)
    assert influx.times("plain") == gateway.at(0, 60)
    assert influx.times("quick") == gateway.at(*range(0, 61, 10))
    assert influx.times("too-short") == influx.times("too-long") == gateway.at(*range(61))
    assert hub.log.count("is outside 1s to 1d") == 2
    assert not influx.times("off") and not stream.values("off")
    assert stream.points("quick")[-1]["unit"] == influx.rows(deviceId="quick")[0]["unit"] == "W"

    devices |= {"quick": device(active_power={"interval": "5s"}), "plain": devices["off"]}
    hub.catalog(points, devices)
    until(lambda: "the catalog has changed" in hub.log, "the new catalog")
    gateway.report(["quick"], range(61, 71))
    hub.settle()
    assert influx.times("quick")[-3:] == gateway.at(60, 65, 70)
    snapshot = hub.stream()
    snapshot.until("quick", 70)
    assert not snapshot.values("plain")

    hub.catalog_file.write_text("[devices.quick\n")
    until(lambda: "catalog.toml:1" in hub.log, "the bad catalog to be reported")
    gateway.report(["quick"], [75])
    hub.settle()
    assert influx.times("quick")[-1:] == gateway.at(75)


def test_history_begins_at_the_earliest_offset_and_the_stream_at_the_latest(hub, gateway, influx):
    gateway.report(["a"], [0, 1])
    stream = hub.catalog(devices={"a": device(), "b": device()}).start().stream()
    gateway.report(["b"], [2])
    stream.until("b", 2)
    hub.settle()
    hub.settle("realtime")
    assert influx.times("a") == gateway.at(0, 1) and not stream.values("a")

    hub.stop()
    assert stream.has_ended
    gateway.report(["a"], [3])
    hub.start().stream().until("a", 3)
    hub.settle()
    assert hub.metric("records_total", group="persistence") == 1
    assert hub.metric("records_total", group="realtime") == 1


def test_a_sample_has_what_a_bill_needs(hub, gateway, influx):
    names = {"energy_import": "double", "clock": "string", "ct": "long", "time": "boolean"}
    points = {name: {"type": kind} for name, kind in names.items()}
    hub.catalog(points | {"counter": double()}).start()
    values = {"energy_import": 92.79, "clock": "12:00", "ct": 60.0, "time": 1, "counter": 2**64 - 1}
    [sent] = gateway.send([gateway.reading("a", 0, values, ct=40, pt=1.5, meterId="0012")])
    hub.settle()
    fields = ["tenantId", "gatewayId", "runId", "seq", "deviceId", "ingestTs", "clock", "timeFrom"]
    common = {name: sent[name] for name in fields} | {"time": sent["sourceTs"]}
    common |= {"ct": 40, "pt": Decimal("1.5"), "meterId": "0012"}
    rows = {row.pop("point"): row for row in influx.rows()}
    assert rows.pop("counter")["exact"] == "18446744073709551615"
    assert rows == {
        "energy_import": common | {"energy_import": Decimal("92.79")},
        "clock": common | {"clock_value": "12:00"},
        "ct": common | {"ct_value": 60},
        "time": common | {"time_value": True},
    }


def test_any_text_comes_back_as_it_was(hub, gateway, influx):
    chance = random.Random(1)

    def text(pieces):
        return "".join(chance.choices(pieces, k=chance.randint(1, 6)))

    pieces = [",", "=", " ", '"', "'", "#", "电", "i", "1", "\N{HIGH VOLTAGE SIGN}"]
    names = sorted({text(pieces).strip() or "x" for _ in range(60)})
    devices = {name: device(tenant=name) for name in names}
    hub.catalog({name: {"type": "string"} for name in names}, devices).start()
    pieces += ["\\", "\n", "\r", "\t", "\0", '\\"', '",x=1 1\nevents y="']
    sent = {(name, point): text(pieces) for name in names for point in chance.sample(names, 5)}
    gateway.send(
        gateway.reading(name, 0, {point: value}, tenantId=name, meterId=value)
        for (name, point), value in sent.items()
    )
    hub.settle()
    rows = influx.rows()
    assert {(it["deviceId"], it["point"]): it[it["point"]] for it in rows} == sent
    assert all(it["tenantId"] == it["deviceId"] and it["meterId"] == it[it["point"]] for it in rows)
    assert influx.query("SHOW MEASUREMENTS") == [{"name": "hub_notes"}, {"name": "telemetry"}]


def test_resends_add_nothing(hub, gateway, influx):
    hub.catalog(EVERY_10_S).start()
    records = gateway.report(["a"], range(35))
    gateway.send(records[3:])
    hub.settle()
    assert influx.times("a") == gateway.at(0, 10, 20, 30)
    assert hub.metric("records_total", fate="resent") == 32
    records += gateway.report(["a"], range(35, 100))
    hub.settle()
    hub.stop()
    gateway.send(records[9:] + records)
    hub.start().settle()
    assert influx.times("a") == gateway.at(*range(0, 100, 10))


@pytest.mark.parametrize("store", ["sqlite", "influxdb"], indirect=True)
def test_two_polls_of_one_millisecond_are_two_samples(hub, gateway, store):
    polls = gateway.send(gateway.reading("a", 0, {"active_power": it}) for it in [1.5, 2.5, 1.5])
    gateway.send(polls)
    hub.start().settle()
    assert hub.values("a") == [1.5, 2.5, 1.5]


@pytest.mark.parametrize("store", ["sqlite", "influxdb"], indirect=True)
def test_thinning_keeps_all_that_matters(hub, gateway, store):
    hourly = {"energy_import": double(), "door": {"type": "boolean"}, "mode": {"type": "string"}}
    points = {name: it | {"interval": "1h"} for name, it in hourly.items()}
    hub.trust(
        {"gw-01": {"tenant": "tenant-demo", "model": "m"}},
        models={"m": {"points": points | {"active_power": double(interval="1m")}}},
    )
    chance, start = random.Random(1), unix_ms(TODAY) - 30 * 60_000
    gateway.send([gateway.inventory(["a"])])
    hub.start().settle()

    def poll(minute):
        """Midnight is in minute 29, a fall before 40, a bad poll at 45, and a swap before 50."""
        kwh = (
            0
            if minute == 45
            else 4000 + minute
            if minute < 40
            else 100 + minute
            if minute < 50
            else 900 + minute
        )
        values = {
            "energy_import": kwh,
            "door": minute == 7,
            "mode": "ab"[minute > 20],
            "active_power": minute,
        }
        ts = start + 60_000 * minute + 20_000 + chance.randrange(-6, 7)
        return gateway.reading("a", 0, values, sourceTs=ts, meterId=str(minute // 50))

    polls = [poll(it) for it in range(55)]
    # What it has not stored yet, it must remember through a restart.
    for part in [polls[:30], polls[30:40], polls[40:41], polls[41:50], polls[50:], polls]:
        gateway.send(part)
        hub.settle()
        hub.stop()
        hub.start()
    assert hub.values("a", "energy_import") == [
        4000,
        4029,
        4030,
        4039,
        140,
        141,
        144,
        0,
        146,
        149,
        950,
    ]
    assert hub.values("a", "door") == [False, True, False] and hub.values("a", "mode") == ["a", "b"]
    assert hub.values("a") == list(range(55))


def test_late_samples_are_thinned_and_move_no_watermark(hub, gateway, influx):
    hub.catalog(EVERY_10_S).configure(history={"late_window": "100s"}).start()
    gateway.report(["a"], [200, 99, *range(100, 125), 208, 210])
    hub.settle()
    assert influx.times("a") == gateway.at(100, 110, 120, 200, 210)
    [letter] = hub.letters(1)
    assert (letter["reason"], letter["points"]) == ("too_late", ["active_power"])
    assert json.loads(letter["payload"])["values"] == {"active_power": 99}


def test_frozen_history_events_and_gaps_are_all_stored_even_with_no_late_window(
    hub, gateway, influx, broker
):
    events = broker.topic("gateway.events").name
    hub.catalog({"energy_import": double(interval="1h")}, {"a": device(), "wing": device(None)})
    hub.configure(history={"late_window": "0s"}, kafka={"event_topic": events}).start()
    frozen = ["day_end_energy_import", "month_end_energy_import_t2", "curve_energy_import"]
    values = dict.fromkeys([*frozen, "energy_import_t1", "energy_import_x"], 1)
    gateway.send(
        gateway.reading("a", second, values, readTs=5, timeFrom="device") for second in [10, 11, 9]
    )
    others = [
        gateway.record("gw-01", 0, kind="event", event="start", detail={"previous": None}),
        gateway.record("wing", 0, kind="event", event="power_off", detail={"n": 1}),
        gateway.record("wing", 0, kind="event", event="power_off", detail={"n": 2}),
        gateway.record("gw-01", 0, kind="gap", fromSeq=3, toSeq=9, reason="journal_full"),
    ]
    gateway.send(others, events)
    hub.settle(topics=["telemetry.raw", events])

    for point in frozen:
        assert influx.times("a", point) == gateway.at(9, 10, 11)
    assert influx.rows(point=frozen[0])[0]["readTs"] == 5
    assert influx.times("a", "energy_import_t1") == gateway.at(10)
    assert [it["points"] for it in hub.letters(2)] == [["energy_import_t1"], ["energy_import_x"]]
    assert hub.metric("points_total", fate="unknown") == 3
    stored = [(it["event"], json.loads(it["detail"])) for it in influx.rows("events")]
    assert stored == [(it["event"], it["detail"]) for it in others[:3]]
    [gap] = influx.rows("gaps")
    assert (gap["fromSeq"], gap["toSeq"], gap["reason"]) == (3, 9, "journal_full")
