"""The catalog in PostgreSQL, behind its two caches."""

import pytest

from harness import REPOSITORY, until
from harness.hub import device, double

POINTS = {"active_power": double(unit="kW", interval="60s")}
DEVICES = {"plain": device(), "quick'; --": device(active_power={"interval": "10s", "unit": "W"})}
QUICK = "quick'; --"


@pytest.fixture
def loaded(new_hub, postgres):
    def hub(refresh="200ms", **sections):
        hub = new_hub().catalog(POINTS, DEVICES)
        hub.configure(catalog={"postgres": postgres.url, "refresh": refresh}, **sections)
        if "Migrations applied: 2" in hub.cli("catalog", "migrate").stdout:
            assert hub.cli("catalog", "load").stdout == "Models: 1. Devices: 2.\n"
        return hub

    return hub


def lookups(hub, source, entry="device"):
    return hub.metric("catalog_lookups_total", entry=entry, source=source)


def test_only_a_cold_cache_asks_postgres(loaded, gateway, influx, redis):
    hub = loaded(redis=redis.settings).start()
    gateway.report(DEVICES, range(61))
    gateway.report(["stranger"], range(20))
    hub.settle()
    hub.settle("realtime")
    assert influx.times("plain") == gateway.at(0, 60)
    assert influx.times(QUICK) == gateway.at(*range(0, 61, 10))
    assert influx.rows(deviceId=QUICK)[0]["unit"] == "W"
    # The two groups can miss at the same moment.
    assert 3 <= lookups(hub, "postgres") <= 6 and 1 <= lookups(hub, "postgres", "model") <= 2
    assert lookups(hub, "memory") > 250
    ttls = [int(redis.call("PTTL", it)[0]) for it in redis.call("KEYS", "*catalog*[nr]")]
    assert len(ttls) == 3 and all(7_100_000 < it <= 7_920_000 for it in ttls)
    assert max(ttls) - min(ttls) > 1000

    hub.stop()
    gateway.report(DEVICES, [120])
    hub.start().settle()
    assert lookups(hub, "postgres") == 0 and lookups(hub, "redis") >= 2

    hub.stop()
    redis.freeze()
    gateway.report(DEVICES, range(180, 200))
    hub.start().settle()
    assert influx.times("plain") == gateway.at(0, 60, 120, 180)
    assert lookups(hub, "postgres") >= 2 and hub.metric("redis_bypass_seconds_total") >= 1
    assert hub.metric("redis_failures_total") < 20
    assert redis.PASSWORD not in hub.log


def test_a_load_reaches_running_hubs_through_redis(loaded, gateway, influx, redis):
    hub = loaded(refresh="1h", redis=redis.settings).start()
    gateway.report(DEVICES, [0])
    hub.settle()
    hub.catalog({"active_power": double(interval="5s")}, DEVICES | {QUICK: device()})
    assert hub.cli("catalog", "load").returncode == 0
    until(lambda: "the catalog has changed" in hub.log, "the invalidation")
    gateway.report(DEVICES, range(1, 11))
    hub.settle()
    assert influx.times("plain") == influx.times(QUICK) == gateway.at(0, 5, 10)


def test_an_edit_in_sql_is_taken_up_without_redis(loaded, gateway, influx, postgres):
    hub = loaded().start()
    gateway.report(DEVICES, [0])
    hub.settle()
    postgres.sql(
        "UPDATE device_overrides SET enabled = false; "
        "UPDATE model_points SET sample_interval = '-1 minute'"
    )
    until(lambda: "the catalog has changed" in hub.log, "the new revision")
    gateway.report(DEVICES, [1, 2, 20])
    hub.settle()
    assert influx.times("plain") == gateway.at(0, 1, 2, 20) and "outside 1s to 1d" in hub.log
    assert influx.times(QUICK) == gateway.at(0)


def test_a_missing_table_is_never_an_empty_catalog(loaded, gateway, influx, postgres, broker):
    hub = loaded().start()
    postgres.sql("ALTER TABLE device_overrides RENAME TO aside")
    gateway.report(["plain"], [0])
    until(lambda: '"device_overrides" does not exist' in hub.log, "the cause")
    for command in ["run", "check"]:
        answer = hub.cli(command)
        assert answer.returncode == 1
        assert "no table device_overrides" in answer.stdout + answer.stderr
    assert hub.lag() == 1

    postgres.sql("ALTER TABLE aside RENAME TO device_overrides")
    hub.settle()
    assert influx.times("plain") == gateway.at(0)
    assert not broker.topic("telemetry.dlq").fetch()


def test_known_devices_stay_live_while_postgres_is_down(loaded, gateway, influx, postgres):
    hub = loaded().start()
    stream = hub.stream()
    gateway.report(["plain"], [0])
    stream.until("plain", 0)
    postgres.stop()
    gateway.report([QUICK, "plain"], [60])
    stream.until("plain", 60)
    until(lambda: "cannot check records" in hub.log, "history to wait")
    postgres.start()
    hub.settle()
    assert influx.times(QUICK) == gateway.at(60)
    assert postgres.PASSWORD not in hub.log


def test_the_first_releases_tables_work_until_they_are_migrated(hub, gateway, postgres):
    postgres.sql((REPOSITORY / "hub/migrations/0001_catalog.sql").read_text())
    postgres.sql("CREATE TABLE catalog_migrations AS SELECT 1 AS version")
    assert hub.configure(catalog={"postgres": postgres.url}).cli("catalog", "load").returncode == 0
    gateway.report(["a"], [0])
    hub.start().settle()
    named = {"a": device() | {"name": "咖啡店", "groups": ["2F"]}}
    points = {"active_power": double(interval="10s"), "rssi": double(enabled=False)}
    hub.trust(
        {"gw-01": {"tenant": "tenant-demo", "model": "meter"}},
        models={"meter": {"points": points}},
        devices=named,
    )
    assert "catalog migrate" in hub.cli("catalog", "load").stderr
    assert hub.cli("catalog", "migrate").returncode == hub.cli("catalog", "load").returncode == 0
    until(lambda: "the catalog has changed" in hub.log, "the new revision")
    gateway.send(
        gateway.reading("b", it, {"active_power": it, "rssi": 1, "flow": it}) for it in range(11)
    )
    hub.settle()
    assert [len(hub.values("b", it)) for it in ["active_power", "rssi", "flow"]] == [2, 0, 11]
    listed = [
        (it["deviceId"], it["name"], it["groups"]) for it in hub.json("/v1/devices")["devices"]
    ]
    assert listed == [("a", "咖啡店", ["2F"]), ("b", None, [])] and hub.values("a") == [0]
