"""Consumption, where records come late, twice, from another box or with a wrong time."""

import csv
import io
import re
from datetime import timedelta
from decimal import Decimal

import openpyxl
import pytest

from harness import TODAY, unix_ms, until
from harness.billing import DAY_MS
from harness.hub import ENERGY, device, now_ms

NEW_BOX, HOUR_MS = {"runId": "new-box"}, 3_600_000
pytestmark = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def midnight(ago):
    return unix_ms(TODAY) - ago * DAY_MS


def freezes(gateway, days, name="shop", base=5000, **fields):
    """10 kWh a day, each taken in a minute after its midnight unless `fields` say otherwise."""
    return [
        gateway.freeze(
            name, midnight(it), base - 10 * it, **{"ingestTs": midnight(it) + 60_000} | fields
        )
        for it in days
    ]


@pytest.fixture
def send(hub, gateway, store):
    def send(*lists):
        gateway.send(it for records in lists for it in records)
        hub.settle()

    hub.trust({it: {"tenant": "tenant-demo"} for it in ["gw-01", "gw-02"]}).start()
    return send


def test_a_new_box_fills_a_hole_and_changes_no_bill(hub, gateway, send):
    send(freezes(gateway, [9, 8, 6, 5, 4], ct=40, meterId="7"), [gateway.inventory(["shop"])])
    assert hub.bills(9, 4) == {"shop": (2000, [])}
    send(
        freezes(
            gateway,
            range(12, 0, -1),
            ct=80,
            meterId="7",
            assumed=True,
            ingestTs=now_ms(),
            **NEW_BOX,
        )
    )
    assert hub.bills(9, 4) == {"shop": (2000, [])} and hub.bills(8, 7) == {
        "shop": (400, ["assumed"])
    }
    assert [
        it["ct"]
        for it in hub.samples(
            "shop", "day_end_energy_import", **{"from": midnight(6), "to": midnight(3)}
        )
    ] == [40] * 3


def test_a_later_meters_past_is_not_billed_however_long_the_absence(hub, gateway, send):
    brought = freezes(
        gateway, range(30, 1, -1), base=90_000, meterId="8", assumed=True, ingestTs=now_ms()
    )
    send([gateway.inventory(["shop"])], freezes(gateway, [41, 40], meterId="7"), brought)
    assert hub.bills(12, 8) == {"shop": (None, ["missing_opening", "missing_closing"])}


def test_dated_meters_outrank_the_records_and_outlive_their_box(hub, gateway, send):
    def dated(ct, **fields):
        return gateway.inventory(
            [{"id": "shop", "meters": [{"fromTs": midnight(99), "ct": ct}]}], **fields
        )

    first = dated(60, ingestTs=midnight(9))
    send([first], freezes(gateway, [8, 7, 6], ct=40))
    assert hub.bills(8, 6) == {"shop": (1200, [])}
    send([dated(50, ingestTs=midnight(5)), first])
    assert hub.bills(8, 6) == {"shop": (1000, [])}
    send(
        [gateway.inventory(["shop"], ingestTs=midnight(4), **NEW_BOX)],
        freezes(gateway, [3, 2], ct=80, **NEW_BOX),
    )
    hub.stop()
    assert hub.start().bills(8, 6) == {"shop": (1000, [])} and hub.bills(3, 2) == {
        "shop": (500, ["ratio_mismatch"])
    }


def test_a_meter_that_moves_keeps_its_history_and_its_backlog_lands(hub, gateway, send):
    hub.catalog(ENERGY, {"shop": device()})
    until(lambda: "the catalog has changed" in hub.log, "the first catalog")
    send([gateway.inventory(["shop"])], freezes(gateway, [9]))
    hub.stop()
    hub.catalog(ENERGY, {"shop": device(gateway="gw-02"), "other": device(gateway="gw-03")}).start()
    send(
        freezes(gateway, [6, 5], gatewayId="gw-02"),
        freezes(gateway, [8, 7]),
        [gateway.event("offline", {})],
    )
    send(freezes(gateway, [4], gatewayId="gw-03"))
    assert hub.bills(9, 5, deviceId="shop") == {"shop": (40, [])}
    assert [(it["reason"], it["gatewayId"]) for it in hub.letters(1)] == [
        ("wrong_gateway", "gw-03")
    ]


def test_a_gateway_that_a_meter_has_left_changes_no_bill_by_a_restart_or_by_leaving(
    hub, gateway, send
):
    def listing(ago, sender, *meters, **keys):
        meters = [{"fromTs": midnight(it), "ct": ct} for it, ct in meters]
        entry = {"id": "shop", "meters": meters} | keys
        return gateway.inventory(
            [entry], ingestTs=midnight(ago), gatewayId=sender, runId=f"run-{ago}"
        )

    send(
        [listing(30, "gw-01", (99, 40))],
        freezes(gateway, [8, 7, 6], ct=40),
        freezes(gateway, [8, 7], "plain", ct=40),
    )
    send([listing(5, "gw-02", (99, 40), (20, 80)), listing(4, "gw-01", (99, 40))])
    assert hub.bills(8, 6, deviceId="shop") == {"shop": (1600, [])}
    # A correction that comes after the next box's inventory.
    send([listing(2, "gw-01", values="primary"), listing(3, "gw-01", (99, 50))])
    assert hub.bills(8, 6, deviceId="shop") == {"shop": (1000, [])}
    send(
        gateway.inventory([{"id": "plain", "values": it}], runId="last")
        for it in ["secondary", "primary"]
    )
    assert hub.bills(8, 7, deviceId="plain") == {"plain": (400, [])}
    hub.stop()
    assert hub.trust({"gw-02": {"tenant": "tenant-demo"}}).start().bills(8, 6) == {
        "shop": (1000, [])
    }


def test_two_gateways_that_use_one_id_are_flagged(hub, gateway, send):
    send(
        [gateway.inventory(["shop"])],
        freezes(gateway, [9, 8, 7]),
        freezes(gateway, [9, 8, 7], base=70, gatewayId="gw-02", ingestTs=midnight(8)),
    )
    assert "address_conflict" in hub.bills(9, 7)["shop"][1]


def test_events_flag_the_rows_that_they_touch(hub, gateway, send):
    noon = {"sourceTs": midnight(8) + 12 * HOUR_MS}
    skew = gateway.event("clock_skew", {"aheadMs": -HOUR_MS, "asked": True}, "slow", **noon)
    send(
        [
            gateway.inventory(["shop", "slow"]),
            gateway.event("meter_mismatch", {}, "shop", **noon),
            skew,
        ]
    )
    send(freezes(gateway, range(10, 4, -1)), freezes(gateway, range(10, 4, -1), "slow"))
    assert hub.bills(8, 7) == {"shop": (10, ["meter_mismatch"]), "slow": (10, ["clock_doubtful"])}
    assert hub.bills(10, 9) == hub.bills(6, 5) == {"shop": (10, []), "slow": (10, [])}


def test_the_catalog_overrides_the_inventory_and_its_unit_is_converted_to(hub, gateway, send):
    listed = {
        "id": "shop",
        "name": "old",
        "groups": ["2F"],
        "points": [{"name": "energy_import", "unit": "kWh"}, {"name": "total", "unit": "Wh"}],
    }
    overrides = {"energy_import": {"unit": "Wh"}, "total": {"unit": "kWh"}}
    hub.trust(devices={"shop": device(None, **overrides) | {"name": "new"}})
    until(lambda: "the catalog has changed" in hub.log, "the catalog")
    send(freezes(gateway, [8], base=5000.5))
    send([gateway.inventory([listed], ingestTs=midnight(9))])
    send(
        freezes(gateway, [7], base=5000.5),
        [gateway.reading("shop", 0, {"total": 41, "voltage_a": 230})],
    )
    found = [(it["point"], it["value"], it["unit"]) for it in hub.samples("shop", [])]
    assert found[1:] == [
        ("day_end_energy_import", 4930500, "Wh"),
        ("total", Decimal("0.041"), "kWh"),
        ("voltage_a", 230, "V"),
    ]
    [row] = hub.consumption(8, 7, group="2F")["rows"]
    assert (row["name"], row["consumption"], row["unit"]) == ("new", 10, "kWh")


@pytest.mark.parametrize(
    "behind_ms", [9 * DAY_MS, -2 * DAY_MS, unix_ms(TODAY)], ids=["stale", "fast", "1970"]
)
def test_records_from_before_the_clock_was_set_get_their_true_time(hub, gateway, send, behind_ms):
    def unsynced(second, point="energy_import", **fields):
        [ts] = gateway.at(second)
        return gateway.reading(
            "shop",
            0,
            {point: 1110 + second},
            sourceTs=ts - behind_ms,
            ingestTs=ts - behind_ms,
            clock="unsynced",
            **fields,
        )

    # By the stale clock it is midnight.
    gateway.epoch = midnight(0) + 7
    earlier = [
        gateway.reading(
            "shop", 0, {"day_end_energy_import": 1100 - 10 * it}, sourceTs=midnight(it) + 5
        )
        for it in [11, 10]
    ]
    send([gateway.inventory(["shop"])], earlier)
    records = [unsynced(0, "day_end_energy_import"), unsynced(1), unsynced(2)]
    records += [
        gateway.event(
            "online", {}, "shop", **{it: records[0][it] for it in ["sourceTs", "ingestTs", "clock"]}
        )
    ]
    send(records)
    assert "clock_doubtful" in hub.bills(10, 9)["shop"][1] or behind_ms != 9 * DAY_MS
    steps = [{"fromSeq": records[0]["seq"], "stepMs": behind_ms}]
    send(
        [
            gateway.event(
                "clock_synced",
                {"bootTs": gateway.epoch - 5000, "steps": steps},
                sourceTs=gateway.at(9)[0],
            )
        ]
    )
    until(lambda: "dated the records" in hub.log, "the mending")
    for _ in range(2):
        found = [
            (it["sourceTs"], it["value"], it["clock"])
            for it in hub.samples("shop", "energy_import")
        ]
        assert found == [(ts, 1110 + it, "corrected") for it, ts in enumerate(gateway.at(0, 1, 2))]
        assert hub.values("shop", "day_end_energy_import") == [990, 1000]
        assert (
            hub.bills(10, 9) == {"shop": (None, ["missing_closing"])}
            and hub.gateway()["deadLetters"] == 0
        )
        assert [
            it["sourceTs"] for it in hub.json("/v1/events?event=online")["events"]
        ] == gateway.at(0)
        send(records)


def test_a_clock_that_loses_its_sync_again_is_not_mended_again(hub, gateway, send):
    def sync(first):
        steps = [{"fromSeq": first["seq"], "stepMs": 0}]
        detail = {"bootTs": gateway.epoch, "steps": steps}
        send([first, gateway.event("clock_synced", detail, sourceTs=now_ms())])

    sync(gateway.reading("a", 0, clock="unsynced"))
    until(lambda: "dated the records" in hub.log, "the mending")
    for second in range(1, 4):
        send([gateway.reading("a", second, clock="unsynced")])
    sync(gateway.reading("a", 4, clock="unsynced"))
    until(
        lambda: hub.samples("a")[-1]["clock"] == "corrected" and hub.log.count("dated the") > 1,
        "the second",
    )
    assert re.findall(r"dated the records.* written=(\d+)", hub.log) == ["1", "1"]


def test_polls_that_come_before_the_inventory_give_the_same_bill(hub, gateway, send):
    for ago in 2, 1:
        closing = gateway.reading(
            "shop", 0, {"day_end_energy_import": 101 - 10 * ago}, sourceTs=midnight(ago) + 9000
        )
        send([gateway.poll("shop", midnight(ago) + 5, 100 - 11 * ago), closing])
    send([gateway.inventory(["shop"])])
    assert hub.bills(2, 1) == {"shop": (11, [])}


def test_a_real_box_that_boots_in_1970_loses_no_poll(hub, agent, broker, meters, store):
    sections = meters(count=1, interval="500ms")
    hub.trust().start()
    began = now_ms()
    agent.configure(broker, **sections).start(TODAY.replace(year=1970, month=1, day=2))
    until(lambda: hub.gateway()["deadLetters"] > 3, "polls with no time")
    agent.shim.sync_time()
    broker.topic().events("clock_synced")
    agent.stop()
    polls = [
        it["values"]["p0"]
        for it in broker.topic().through(agent.journal()["lastSeq"]).values()
        if "values" in it
    ]
    until(
        lambda: hub.values("meter-1", "p0") == polls and not hub.gateway()["deadLetters"],
        "every poll",
    )
    assert all(
        began - 2000 < it["sourceTs"] < now_ms() + 2000 for it in hub.samples("meter-1", "p0")
    )


def test_a_devices_wrong_clock_loses_nothing(hub, gateway, send):
    times = [now_ms() + 15 * 60_000, 946_684_800_000]
    send(gateway.reading("a", it, timeFrom="device", sourceTs=ts) for it, ts in enumerate(times))
    assert [(it["sourceTs"], it["timeFrom"]) for it in hub.samples("a")] == [
        (it, "ingest") for it in gateway.at(0, 1)
    ]


def test_pages_steps_and_files(hub, gateway, send):
    names = [f"shop-{it}" for it in range(5)]
    listed = [{"id": it, "name": "=1+1", "parent": "main"} for it in names]
    send(
        [gateway.inventory([*listed, "main"])],
        freezes(gateway, [3, 2, 1], "main", ct=6),
        *(freezes(gateway, [3, 2, 1], it) for it in names),
    )
    whole = hub.consumption(3, 1, step="day")
    assert [(it["consumption"], it["subMeters"], it["loss"]) for it in whole["balances"]] == [
        (60, 50, 10)
    ] * 2
    query = {"from": midnight(3), "to": f"{TODAY - timedelta(days=1):%FT%T%z}", "step": "day"}
    pages = list(hub.pages("consumption", "rows", limit=4, **query))
    assert list(map(len, pages)) == [8, 4] and pages[0] + pages[1] == whole["rows"]
    assert hub.consumption(3, 1, step="day", deviceId="main")["balances"] == whole["balances"]

    def file(form):
        return (
            hub.get(f"/v1/consumption?from={midnight(3)}&to={midnight(1)}&lang=zh&format={form}")
            .getresponse()
            .read()
        )

    lines = list(csv.reader(io.StringIO(file("csv").decode("utf-8-sig"))))
    assert (lines[0][0], lines[2][:2], lines[2][10]) == ("设备编号", ["shop-0", "'=1+1"], "20")
    cell = openpyxl.load_workbook(io.BytesIO(file("xlsx"))).worksheets[0]["B3"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    for query in [
        "",
        "from=2026-11-02&to=2026-11-01",
        "month=11",
        "from=20261101&to=20261102",
        "month=2026-11&step=week",
        "month=2026-11&group=none",
        "month=2026-11&device=a",
        "month=2026-11&format=csv&limit=2",
        "from=0&to=99999999999999999",
    ]:
        assert hub.api.call("GET", f"/v1/consumption?{query}")[1]["error"] == "invalid_request", (
            query
        )
    assert hub.api.call("GET", "/v1/consumption?month=2026-11&deviceId=none")[0] == 404


def test_history_events_and_devices_are_paged(hub, gateway, send):
    records = [
        gateway.reading("a", it // 7, {"p": it, "q": it, "curve_p": it // 7}) for it in range(700)
    ]
    send(records, (gateway.event("online", {"n": it}, f"d{it:02}") for it in range(25)))
    assert hub.values("a", "p", limit=33) == list(range(700))
    everything = [
        (it["sourceTs"], it["point"], it["value"]) for it in hub.samples("a", [], limit=101)
    ]
    assert everything == sorted(everything) and len(set(everything)) == len(everything) == 1500
    assert hub.values(
        "a", "curve_p", **dict(zip(["from", "to"], gateway.at(3, 5), strict=True))
    ) == [3, 4]
    assert [
        it["detail"]["n"] for page in hub.pages("events", "events", limit=4) for it in page
    ] == list(range(25))
    assert [len(it) for it in hub.pages("devices", "devices", limit=13)] == [13, 13]
