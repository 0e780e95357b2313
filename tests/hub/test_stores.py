"""Each kind of store, and the ways from one to another."""

import json
import re
import urllib.parse
from decimal import Decimal

import pytest

from harness import REPOSITORY, TODAY, unix_ms, until
from harness.billing import DAY_MS
from harness.certificates import Authority
from harness.hub import ENERGY, device, double, write_toml
from harness.servers import Postgres
from harness.stores import REAL, STAND_INS, Sqlite, open_store

pytestmark = pytest.mark.timeout(400)
MIDNIGHT = unix_ms(TODAY)


@pytest.mark.parametrize("store", REAL + STAND_INS, indirect=True)
def test_the_conformance_suite(hub, store):
    answer = hub.cli("history", "test", timeout=300)
    assert answer.returncode == 0, answer.stdout + answer.stderr
    assert [it.split()[0] for it in answer.stdout.splitlines()] == ["ok"] * 13


@pytest.mark.parametrize("store", ["influxdb-2"], indirect=True)
def test_the_suite_fails_a_store_that_loses_a_write(hub, store):
    store.answers.append((204, b""))
    answer = hub.cli("history", "test")
    assert answer.returncode == 1 and answer.stdout.count("FAILED") == 1


@pytest.mark.parametrize("store", ["influxdb-2", "influxdb-3"], indirect=True)
def test_only_an_answer_about_the_rows_makes_a_letter(hub, gateway, store):
    store.answers += [(400, b"<h1>Bad Request</h1>"), (200, b"Log in"), (429, b""), (302, b"")]
    names = [f"p{it}" for it in range(2500)] + ["bad"]
    hub.catalog(dict.fromkeys(names, double()))
    assert hub.cli("check").returncode == 0
    gateway.send([gateway.reading("a", 0, dict.fromkeys(names, 1))])
    hub.start().settle()
    assert len(store.influx.query("SELECT seq FROM telemetry")) == 2500
    assert [it["points"] for it in hub.letters(1)] == [["bad"]]
    assert max(store.writes) == 1000 and hub.metric("write_failures_total") == 4


def test_with_no_store_named_it_is_sqlite_and_serves_one_hub(new_hub, gateway, tmp_path):
    hub, same_file, other_file = (new_hub().configure(history=None) for _ in range(3))
    hub.env["STATE_DIRECTORY"] = same_file.env["STATE_DIRECTORY"] = tmp_path / "state"
    gateway.report(["a"], [0])
    hub.start().settle()
    assert Sqlite(tmp_path / "state").sql("SELECT device, point, value, unit FROM samples") == [
        ("a", "active_power", 0, "kW")
    ]
    for second in same_file, other_file:
        answer = second.cli("run")
        assert answer.returncode == 1 and "SQLite serves only one" in answer.stderr
    assert (other_file.config.parent / "history.db").exists()
    gateway.report(["a"], range(1, 9))
    until(lambda: hub.values("a") == list(range(9)), "the first hub to go on", 90)


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_postgres_has_a_partition_to_a_month_and_a_view(hub, gateway, store):
    hub.catalog(ENERGY).configure(kafka={"persistence_threads": 2, "realtime_threads": 3}).start()
    times = [1_767_225_599_999, 1_767_225_600_000]
    gateway.send(gateway.reading("a", 0, {"energy_import": 1.5}, sourceTs=it) for it in times)
    hub.settle()
    tables = store.sql("SELECT tableoid::regclass FROM history_polls ORDER BY ts")
    assert tables.split() == ["history_polls_2025_12", "history_polls_2026_01"]
    assert store.sql("SELECT sum(value::numeric), min(unit) FROM samples") == "3.0|kWh"
    until(lambda: hub.metric("partitions") == 8, "each partition once in each group")


def test_a_postgres_url_means_what_it_does_to_psql(new_hub, tmp_path, closing):
    authority = Authority(tmp_path)
    postgres, hub = closing(Postgres(authority.issue("broker"))), new_hub()
    (tmp_path / "other").mkdir()
    ours, other = (
        f"sslrootcert={it.certificate}" for it in [authority, Authority(tmp_path / "other")]
    )
    cases = {
        "": 0,
        "sslmode=require": 0,
        f"sslmode=verify-full&{ours}": 0,
        f"sslmode=verify-ca&{ours}": 0,
    }
    cases |= {
        f"sslmode=verify-full&{other}": 1,
        f"sslmode=require&{other}": 1,
        "sslmode=verify-full": 1,
        "sslmode=disable": 1,
    }
    for query, status in cases.items():
        url = f"{postgres.url}?{query}".rstrip("?")
        hub.configure(
            history={"influxdb": None, "postgres": {"url": url}}, catalog={"postgres": url}
        )
        assert hub.cli("catalog", "migrate").returncode == status, query
        assert hub.cli("catalog", "load").returncode == hub.cli("check").returncode == status
        assert bool(postgres.psql("SELECT", url).returncode) == status


def month_of_records(gateway):
    """A meter that freezes and is corrected once, and one that is only polled, every six hours."""
    records = [gateway.inventory(["frozen", "polled"])]
    for ago in range(8, 0, -1):
        ts, kwh = MIDNIGHT - ago * DAY_MS, 1000 - 10 * ago
        records += [gateway.freeze("frozen", ts, kwh + (ago == 2), ct=40)]
        records += [
            gateway.poll("polled", ts + it * DAY_MS // 4 + 7, kwh + 2.5 * it) for it in range(4)
        ]
    return [*records, gateway.freeze("frozen", MIDNIGHT - 2 * DAY_MS, 980, ct=40)]


BILLS = {"frozen": (2000, ["corrected"]), "polled": (50, [])}


@pytest.mark.parametrize("store", ["influxdb"], indirect=True)
def test_a_copy_through_every_store_changes_no_answer(hub, gateway, store, tmp_path, closing):
    def answers():
        routes = ["devices", "events", "history?deviceId=frozen", "history?deviceId=polled"]
        found = [hub.json(f"/v1/{it}") for it in routes]
        [listed] = until(
            lambda: (it := hub.json("/v1/gateways"))["gapsComplete"] and it["gateways"], "the gaps"
        )
        return found, listed["storedSeq"], listed["gaps"], hub.bills(7, 2)

    gap = gateway.record("gw-01", 0, kind="gap", fromSeq=90, toSeq=99, reason="damaged")
    gateway.send([gap, *month_of_records(gateway)])
    hub.trust().start().settle()
    expected = answers()
    assert expected[-1] == BILLS and len(expected[2]) == 1
    for number, kind in enumerate(["tdengine", "postgres", "iotdb", "sqlite", "influxdb"]):
        hub.stop()
        target = closing(open_store(kind, tmp_path / f"copy-{number}"))
        write_toml(tmp_path / "new.toml", {"history": target.history})
        for _ in range(2):
            answer = hub.cli("history", "copy", "--to", tmp_path / "new.toml", timeout=200)
            assert answer.returncode == 0 and "polls: 32\n" in answer.stdout, answer.stderr
        hub.store = target
        hub.configure().start()
        assert answers() == expected, kind


@pytest.mark.parametrize("store", [*REAL, "tdengine"], indirect=True)
def test_retention_removes_polls_and_changes_no_bill(hub, gateway, store):
    gateway.send(month_of_records(gateway))
    hub.trust().start().settle()
    before = hub.consumption(8, 1, step="day")
    hub.stop()
    hub.configure(history={"retention": "4d"}).start()
    until(lambda: "past their retention" in hub.log, "the removal", 120)
    assert hub.consumption(8, 1, step="day") == before and hub.bills(7, 2) == BILLS
    assert hub.values("polled", "energy_import")[:4] == [920, 930, 940, 950]
    assert hub.values("polled", "energy_import")[-12:] == [
        970 + Decimal("2.5") * it for it in range(12)
    ]
    assert len(hub.values("frozen", "day_end_energy_import")) == 8


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_copy_names_a_row_that_is_refused_and_goes_on(hub, gateway, store, tmp_path, closing):
    gateway.send(
        gateway.reading("a", at, {"note": it}) for at, it in enumerate(["a", "b" * 70_000, "c"])
    )
    hub.trust().start().settle()
    hub.stop()
    hub.store = closing(open_store("tdengine", tmp_path))
    write_toml(tmp_path / "old.toml", {"history": store.history})
    answer = hub.configure().cli("history", "copy", "--from", tmp_path / "old.toml")
    assert answer.returncode == 3 and f"{gateway.at(1)[0]}): TDengine holds" in answer.stderr
    assert hub.start().values("a", "note") == ["a", "c"]


def test_what_the_first_release_wrote_is_billed_and_not_doubled(hub, gateway, influx, tmp_path):
    """The fixture has its records, and the lines that it made of them."""
    released = json.loads((REPOSITORY / "tests/fixtures/hub-first-release.json").read_text())
    influx.post("write", "\n".join(released["lines"]).encode())
    hub.catalog(ENERGY, {"frozen": device(), "polled": device()}).start()

    def check():
        query = urllib.parse.urlencode({"from": "2026-11-02", "to": "2026-11-07"})
        rows = hub.json(f"/v1/consumption?{query}")["rows"]
        assert {it["deviceId"]: (it["consumption"], it["flags"]) for it in rows} == BILLS
        assert hub.values("frozen", "day_end_energy_import") == list(range(920, 1000, 10))
        assert len(hub.values("polled", "energy_import")) == 32
        assert [it["event"] for it in hub.json("/v1/events")["events"]] == ["start"]

    check()
    gateway.send(released["records"])
    hub.settle()
    check()
    assert len(influx.rows()) + len(influx.rows("events")) == len(released["lines"])
    hub.stop()
    write_toml(tmp_path / "new.toml", {"history": Sqlite(tmp_path).history})
    assert hub.cli("history", "copy", "--to", tmp_path / "new.toml").returncode == 0
    hub.store = Sqlite(tmp_path)
    hub.configure().start()
    check()


def test_a_plain_query_gives_the_correction(hub, gateway, influx):
    names = [f"shop-{it}" for it in range(100)]
    gateway.send(
        gateway.freeze(it, MIDNIGHT, 7.31 * at, ct=40, meterId="7") for at, it in enumerate(names)
    )
    hub.trust().start().settle()
    gateway.send(gateway.freeze(it, MIDNIGHT, 5) for it in names)
    hub.settle()
    found = influx.query(
        "SELECT last(day_end_energy_import), ct, meterId FROM telemetry GROUP BY deviceId"
    )
    assert [(it["last"], it["ct"], it["meterId"]) for it in found] == [(5, 1, "")] * 100


@pytest.mark.parametrize("store", ["sqlite", "postgres", "influxdb"], indirect=True)
def test_the_manuals_queries_give_one_tenants_polled_freeze(hub, gateway, store):
    hub.trust({"gw-01": {"tenant": "tenant-demo"}, "gw-02": {"tenant": "other"}}).start()
    senders = {7: {}, 9: {"tenantId": "other", "gatewayId": "gw-02"}}
    for kwh, ids in senders.items():
        values = {"day_end_energy_import": kwh}
        gateway.send(
            [gateway.reading("shop-101", 0, values, sourceTs=1790784000000 + kwh, ct=40, **ids)]
        )
    hub.settle()
    manual = (REPOSITORY / "docs/reference/hub-stores.md").read_text()
    sql, influxql = re.findall(r"```sql\n(.*?)```", manual, re.S)
    if "influxdb" in store.history:
        assert [(it["last"], it["ct"]) for it in store.query(influxql)] == [(7, 40)]
    else:
        assert re.findall(r"\d+", str(store.sql(sql))) == ["1790784000007", "7", "40"]


def test_a_replay_refills_a_store_that_has_lost_rows(hub, gateway, influx):
    hub.catalog({"active_power": double(interval="10s")}).start()
    records = gateway.report(["a"], range(41))
    hub.settle()
    influx.query("DROP MEASUREMENT telemetry")
    gateway.send(records)
    hub.settle()
    assert influx.times("a") == gateway.at(0, 10, 20, 30, 40)
