"""`report`, on closings that the real agent has taken."""

import csv
import itertools
from datetime import datetime, timedelta
from decimal import Decimal

import openpyxl
import pytest

from harness import until
from harness.billing import TOTAL, convert, report, totals_bus, words
from harness.bus import Bus
from harness.mall import BERLIN

NAME = '=HYPERLINK("x") 咖啡店'
NOVEMBER = ["--month", "2026-11"]


@pytest.fixture
def site(agent, closing):
    """Has the agent take a closing for each date, and gives the devices."""

    def run(closings, devices, polls=1, **gateway):
        totals = {}
        bus = closing(totals_bus(totals))
        devices = {
            name: {"link": "bus", "address": unit, "points": [TOTAL]} | it
            for unit, (name, it) in enumerate(devices.items(), 1)
        }
        gateway = {"timezone": BERLIN.key, "trust_clock": True} | gateway
        agent.configure(gateway=gateway, links={"bus": bus.link}, devices=devices)
        for time, values in closings.items():
            bus.requests.clear()
            totals.update(enumerate(values, 1))
            agent.start(datetime.fromisoformat(time).replace(tzinfo=BERLIN))
            for name in devices:
                agent.until_state(name, "online")
            until(lambda: len(bus.requests) >= polls, "the polls")
            agent.stop()
        return devices

    return run


@pytest.fixture
def floor(site):
    shop = {"parent": "main", "groups": ["shops"]}
    past = [
        {"from": "2025-03-01", "number": "000012345678", "ct": 40, "closing": Decimal("4410.25")},
        {"from": "2026-11-10T14:30", "number": "202699000008", "ct": "300/5", "opening": 0},
    ]
    devices = {
        "main": {"ct": 200, "values": "primary"},
        "cafe": shop | {"name": NAME, "meters": past},
        "bakery": shop | {"ct": "10/4", "meter": "202601000007"},
        "water": {"ct": 40, "points": [TOTAL | {"name": "volume", "scale": 1, "unit": "L"}]},
    }
    opening, closing = [100000, 431000, 1001, 5], [1600000, 17000, 11002, 2010]
    return site({"2026-11-01T00:00:01": opening, "2026-12-01T00:00:01": closing}, devices)


def test_a_month_by_device_and_group_with_its_balance(agent, floor):
    found = report(agent, *NOVEMBER)
    rows = {it["deviceId"]: it for it in found["rows"]}
    assert {
        name: (str(it["consumption"]), it["unit"], it["flags"]) for name, it in rows.items()
    } == {
        "main": ("15000.00", "kWh", []),
        "cafe": ("14210.00", "kWh", ["meter_changed", "ratio_changed"]),
        "bakery": ("250.025", "kWh", []),
        "water": ("2.005", "m³", []),
    }
    segments = [(it["meterId"], it["ratio"], it["consumption"]) for it in rows["cafe"]["segments"]]
    assert segments == [("000012345678", 40, 4010), ("202699000008", 60, 10200)]
    [balance] = found["balances"]
    assert (balance["loss"], balance["lossPercent"]) == (Decimal("539.975"), Decimal("3.60"))
    assert found["status"] == 0
    assert report(agent, "--from", "2026-11-01", "--to", "2026-12-01") == found
    assert report(agent, *NOVEMBER, "main")["balances"] == [balance]
    assert [it["deviceId"] for it in report(agent, *NOVEMBER, "--group", "shops")["rows"]] == [
        "bakery",
        "cafe",
    ]

    december = report(agent, "--month", "2026-12", "bakery")
    [row] = december["rows"]
    assert (row["consumption"], row["flags"], december["status"]) == (None, ["missing_closing"], 3)


@pytest.mark.parametrize(
    "language, title, flag",
    [("en", "Consumption", "the meter was changed"), ("zh", "用量", "已换表")],
)
def test_a_spreadsheet_shows_numbers_as_numbers_and_text_as_text(
    agent, floor, tmp_path, language, title, flag
):
    book, sheet = tmp_path / "november.xlsx", tmp_path / "november.csv"
    for file in (book, sheet):
        assert agent.cli("report", *NOVEMBER, "--language", language, "-o", file).returncode == 0
    opened = openpyxl.load_workbook(book)
    assert opened.sheetnames[0] == title and len(opened.sheetnames) == 2
    old, new = ([it.value for it in row] for row in opened[title].rows if row[0].value == "cafe")
    assert (old[1], old[6:12]) == (NAME, ["000012345678", 4310, 4410.25, 40, 4010, 14210])
    assert (new[4], new[6:12]) == (
        datetime(2026, 11, 10, 14, 30),
        ["202699000008", 0, 170, 60, 10200, None],
    )
    assert flag in old[12] and all(it.data_type != "f" for row in opened[title].rows for it in row)

    def first_of_cafe(file, encoding):
        return next(
            it for it in csv.reader(file.read_text(encoding).splitlines()) if it[0] == "cafe"
        )

    shown = first_of_cafe(convert(book, "csv:Text - txt - csv (StarCalc):44,34,76"), "utf-8")
    figures = ["4310.00", "4410.25", "40", "4010.00", "14210.00"]
    assert (shown[1], shown[4], shown[6:12]) == (
        NAME,
        "2026-11-01 00:00",
        ["000012345678", *figures],
    )
    assert sheet.read_bytes().startswith(b"\xef\xbb\xbf")
    written = first_of_cafe(sheet, "utf-8-sig")
    assert (written[1], written[6:12]) == (f"'{NAME}", ["'000012345678", *figures])


def test_a_month_begins_on_the_billing_day_and_a_late_poll_is_flagged(agent, site):
    closings = {"2026-11-25T00:00:01": [100], "2026-12-25T00:10": [350], "2027-01-25T00:20": [900]}
    site(closings, {"shop": {}}, billing_day=25)
    [row] = report(agent, *NOVEMBER)["rows"]
    assert (row["consumption"], row["flags"]) == (Decimal("2.5"), ["not_frozen"])
    assert row["segments"][0]["toTs"] - row["toTs"] > 590_000
    assert report(agent, "--month", "2026-12")["rows"][0]["consumption"] is None


def test_heat_is_reported_in_kwh_and_never_multiplied(agent, site):
    heat = {"ct": 40, "points": [TOTAL | {"name": "heat_energy", "unit": "MWh"}]}
    site({"2026-11-01T00:00:01": [100], "2026-12-01T00:00:01": [225]}, {"heat": heat})
    [row] = report(agent, *NOVEMBER)["rows"]
    assert (row["consumption"], row["unit"], row["flags"]) == (1250, "kWh", [])


def test_dated_meters_put_a_wrong_ratio_right_afterwards(agent, site):
    devices = site(
        {"2026-11-01T00:00:01": [100], "2026-12-01T00:00:01": [200]}, {"shop": {"ct": 4}}
    )
    assert report(agent, *NOVEMBER)["rows"][0]["consumption"] == 4
    del devices["shop"]["ct"]
    for change, used in [({"ct": 40}, 4), ({"meters": [{"from": "2026-01-01", "ct": 40}]}, 40)]:
        agent.configure(**agent.sections | {"devices": {"shop": devices["shop"] | change}})
        assert report(agent, *NOVEMBER)["rows"][0]["consumption"] == used


def test_closings_outlast_the_records_of_a_full_journal(agent, site, meters):
    site({"2026-11-01T00:00:01": [100], "2026-12-01T00:00:01": [200]}, {"meter-1": {}})
    flood, journal = meters(1, "10ms", points=1000), {"max_size": "1MiB"}
    agent.configure(gateway=agent.sections["gateway"], journal=journal, **flood)
    agent.start(datetime(2026, 12, 5, 12, tzinfo=BERLIN))
    until(lambda: (agent.journal()["unsentGapFrom"] or 99) < 5, "the first records to be dropped")
    assert report(agent, *NOVEMBER)["rows"][0]["consumption"] == 1


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["--month", "2026-13"], "2026-11"),
        (["--from", "2026-12-01", "--to", "2026-11-01"], "after the start"),
        (["--from", "2001-01-01", "--to", "2026-11-01"], "3700"),
        ([*NOVEMBER, "shpo"], "the nearest is shop"),
        ([*NOVEMBER, "--group", "none"], "no device is in the group"),
        ([*NOVEMBER, "-o", "report.xls"], ".xlsx or .csv"),
    ],
)
def test_a_wrong_request_names_its_cause(agent, site, arguments, cause):
    site({}, {"shop": {}})
    answer = agent.cli("report", *arguments)
    assert answer.returncode == 2 and cause in answer.stderr


def test_a_plausible_bad_poll_at_midnight_is_not_billed(agent, site):
    wrong = iter([196607])
    closings = {
        "2026-11-01T00:00:01": [100000],
        "2026-12-01T00:00:01": [lambda: next(wrong, 131080)],
    }
    site(closings, {"shop": {"interval": "50ms"}}, polls=6)
    [row] = report(agent, *NOVEMBER)["rows"]
    assert (row["consumption"], row["flags"]) == (Decimal("310.80"), [])


def test_a_side_register_that_falls_or_has_its_own_interval_costs_no_other(agent, closing):
    total, falling = [100], itertools.count(9000, -1)

    def script(request):
        return request.reply(words(next(falling) if request.offset == 20 else total[0]))

    points = [
        TOTAL,
        TOTAL | {"name": "energy_import_t1", "register": "holding:10", "interval": "7h"},
        TOTAL | {"name": "reactive_energy_import", "register": "holding:20"},
    ]
    device = {"link": "bus", "address": 1, "points": points, "max_gap": 0, "interval": "100ms"}
    bus, gateway = closing(Bus("tcp", script)), {"timezone": BERLIN.key, "trust_clock": True}
    agent.keeps_defaults = True
    agent.configure(gateway=gateway, links={"bus": bus.link}, devices={"shop": device})
    for count, (month, total[0]) in enumerate([(11, 100), (12, 350)], 1):
        agent.start(datetime(2026, month, 1, tzinfo=BERLIN) - timedelta(seconds=2))
        until(
            lambda count=count: (
                agent.cli("journal", "export").stdout.count("day_end_energy_import_t1") == count
            ),
            "the closing",
        )
        agent.stop()
    rows = [(it["consumption"], it["flags"]) for it in report(agent, *NOVEMBER)["rows"]]
    assert rows[:2] == 2 * [(Decimal("2.5"), [])]


def test_a_later_meter_changes_no_earlier_month_without_a_word(agent, site):
    old = {"meter": "7", "ct": 40}
    site({"2026-11-01T00:00:01": [100], "2026-12-01T00:00:01": [200]}, {"shop": old})
    old, new = (
        {"from": "2026-01-01", "number": "7", "ct": 40},
        {"from": "2026-12-10", "number": "8"},
    )
    for meters, expected in [
        ([old, new | {"values": "primary"}], (40, [])),
        ([new], (0, ["meter_mismatch"])),
        ([old | {"from": "2026-12-10"}], (0, ["meter_mismatch"])),
        ([old | {"from": "2026-11-01"}], (40, [])),
    ]:
        shop = {"link": "bus", "address": 1, "points": [TOTAL], "meters": meters}
        agent.configure(**agent.sections | {"devices": {"shop": shop}})
        [row] = report(agent, *NOVEMBER)["rows"]
        assert (row["consumption"], row["flags"]) == expected


def test_a_sleepers_reading_nearest_to_midnight_is_its_closing(agent, feed, mosquitto, topic):
    link = {"topic": "site/{device}", "time_field": "time", "points": [{"name": "volume"}]}
    feed("mqtt", link, address="a", interval="24h")
    times = ["10-31T23:45", "11-01T00:00", "11-01T00:15", "11-01T00:30", "12-01T05:00"]
    for volume, time in enumerate(times):
        mosquitto.publish("site/a", {"time": f"2026-{time}:00+08:00", "volume": volume})
    topic.readings("room", len(times))
    [row] = report(agent, *NOVEMBER)["rows"]
    assert (row["consumption"], row["flags"]) == (3, ["not_frozen"])
