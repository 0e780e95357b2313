import json

import pytest

from harness import until
from harness.hub import device, double, now_ms


def test_each_bad_message_goes_to_the_dlq_and_changes_nothing(hub, gateway, influx):
    hub.catalog({"active_power": double(interval="10s")}).configure(limits={"max_points": 3})
    stream = hub.start().stream()

    def bad(**fields):
        return gateway.reading("a", 5, {"active_power": 666}) | fields

    cases = [
        ("bad_message", b"not JSON"),
        ("bad_message", b"\xff\xfe"),
        ("bad_message", None),
        ("bad_message", b"[" * 100_000),
        ("bad_message", b"\x01" * 900_000),
        ("bad_message", bad(values={"active_power": None})),
        ("bad_message", bad(values={})),
        ("bad_message", bad(sourceTs="yesterday")),
        ("bad_message", bad(ct=0)),
        ("bad_message", bad(deviceId="a\0")),
        ("schema_version", bad(schemaVersion="2.0")),
        ("future_time", bad(sourceTs=now_ms() + 11 * 60_000)),
        ("future_time", bad(sourceTs=2**63 - 1)),
        ("bad_time", bad(sourceTs=12_345, clock="unsynced")),
        ("bad_time", bad(sourceTs=1_262_304_000_000, clock="unsynced")),
        ("too_many_points", bad(values=dict.fromkeys(["active_power", "b", "c", "d"], 666))),
        ("unknown_device", bad(deviceId="stranger")),
        ("wrong_tenant", bad(tenantId="other")),
        ("wrong_gateway", bad(gatewayId="gw-02")),
        ("unknown_gateway", bad(kind="event", event="start", gatewayId="g", deviceId="g")),
        ("invalid_value", bad(values={"active_power": "password=x"})),
    ]
    later = bad(kind="forecast", values=[1], schemaVersion="1.7")
    gateway.send([it for _, it in cases] + [later, gateway.reading("a", 6, more="ignored")])
    hub.settle()
    stream.until("a", 6)
    assert stream.values("a") == [6] and influx.times("a") == gateway.at(6)

    letters = list(hub.letters(len(cases)))
    assert sorted(it["reason"] for it in letters) == sorted(reason for reason, _ in cases)
    assert len({it["id"] for it in letters}) == len(cases)
    assert all(0 < len(it["message"]) <= 300 for it in letters)
    assert [it["payloadHex"] for it in letters if "payload" not in it] == ["fffe"]
    assert [it["payload"] for it in letters if it.get("truncated")] == ["\x01" * 256]
    assert max(map(len, hub.log.splitlines())) < 1000 and "password" not in hub.log

    hub.stop()
    hub.configure(kafka={"persistence_group": "again"}, limits={"max_points": 3}).start()
    again = hub.letters(2 * len(cases))[len(cases) :]
    assert {it["id"] for it in again} == {it["id"] for it in letters}


def test_a_wrong_type_can_be_mended(hub, gateway, influx):
    hub.catalog({"active_power": {"type": "long"}}).configure(
        history={"replay_enabled": True}
    ).start()
    gateway.report(["a"], [0, 0.5, 1.5])
    hub.letters(2)
    hub.catalog()
    assert hub.cli("dlq", "replay").returncode == 0
    assert hub.values("a") == [0, 0.5, 1.5] and influx.rows()[1]["active_power:float"] == 0.5


@pytest.mark.parametrize("store", ["sqlite", "influxdb"], indirect=True)
def test_a_point_that_the_catalog_lacks_has_one_letter_to_a_device(hub, gateway, store):
    def send(seconds):
        gateway.send(
            gateway.reading(name, it, {"active_power": it, "flow": it})
            for it in seconds
            for name in devices
        )
        hub.settle()

    devices = {"a": device(), "b": device(), "off": device(flow={"enabled": False})}
    hub.catalog(devices=devices).configure(history={"replay_enabled": True}).start()
    send(range(10))
    hub.stop()
    hub.start()
    send(range(10, 20))
    assert sorted((it["deviceId"], *it["points"]) for it in hub.letters(2)) == [
        ("a", "flow"),
        ("b", "flow"),
    ]
    assert hub.gateway()["deadLetters"] == hub.metric("gateway_dead_letters") == 2
    assert json.loads(hub.cli("dlq", "replay", "--json").stdout)["stillRefused"] == {
        "unknown_point": 2
    }
    hub.catalog({"active_power": double(), "flow": double()}, devices)
    until(lambda: "the catalog has changed" in hub.log, "the new catalog")
    assert hub.api.call("POST", "/v1/dead-letters/replay")[1]["stillRefused"] == {}
    assert hub.values("a", "flow") == hub.values("b", "flow") == hub.values("b") == list(range(20))
    assert hub.gateway()["deadLetters"] == 0 and hub.cli("dlq", "list").stdout == ""
    assert len(hub.cli("dlq", "list", "--all").stdout.splitlines()) == 2
    hub.stop()
    hub.catalog(devices=devices).start()
    send([20])
    until(lambda: hub.gateway()["deadLetters"] == 2, "new letters")


def test_a_record_too_large_for_its_letter_is_read_again(hub, gateway, broker):
    note = '"' * 400_000
    hub.configure(history={"replay_enabled": True, "influxdb": None}).start()
    gateway.send(gateway.reading("new", it, {"note": note}) for it in range(2))
    first, _ = hub.letters(2)
    assert first["truncated"]
    broker.expire(first["topic"], first["partition"], first["offset"] + 1)
    hub.catalog({"note": {"type": "string"}}, {"new": device()})
    assert json.loads(hub.cli("dlq", "replay", "--json").stdout)["stillRefused"] == {"expired": 1}
    assert hub.values("new", "note") == [note] and hub.cli("dlq", "list").stdout == ""


def test_a_refused_sample_does_not_thin_out_the_next(hub, gateway, influx):
    influx.query("ALTER RETENTION POLICY autogen ON telemetry DURATION 2h SHARD DURATION 1h")
    hub.catalog({"active_power": double(interval="1d")})
    gateway.report(["a"], [-4 * 3600, 0, 1])
    hub.start().settle()
    assert influx.times("a") == gateway.at(0)
    assert ["retention" in it["message"] for it in hub.letters(1)] == [True]


def test_a_backlog_beyond_the_stores_retention_takes_few_writes(hub, gateway, influx):
    influx.query("ALTER RETENTION POLICY autogen ON telemetry DURATION 2h SHARD DURATION 1h")
    gateway.report(["a"], [*range(-20_000, -19_500), 0])
    hub.start().settle()
    assert hub.values("a") == [0] and len(hub.letters(500)) == 500
    assert hub.metric("write_rows_count") < 60


def test_without_its_dlq_the_hub_waits_and_commits_nothing(hub, gateway, broker):
    hub.configure(kafka={"dlq_topic": "later"}).start()
    gateway.send([b"bad"])
    until(lambda: "cannot write to the DLQ" in hub.log, "the failure")
    assert hub.lag() == 1 and hub.client(None).call("GET", "/readyz")[0] == 503
    topic = broker.topic("later")
    hub.settle()
    assert until(topic.fetch, "the letter")[0]["payload"] == "bad"


def test_replay_needs_its_switch_is_logged_and_stores_each_sample_once(hub, gateway, influx):
    points = {"active_power": double(interval="10s")}
    hub.catalog(points).configure(history={"late_window": "0s"}).start()
    gateway.report(["a"], [100, 50])
    gateway.report(["new"], range(25))
    gateway.send([b"bad"])
    hub.settle()
    listed = hub.cli("dlq", "list", "--reason", "too_late", "--json").stdout.splitlines()
    assert [json.loads(it)["points"] for it in listed] == [["active_power"]]
    assert len(hub.cli("dlq", "list").stdout.splitlines()) == 27

    refused = hub.cli("dlq", "replay")
    assert refused.returncode == 1 and "replay_enabled" in refused.stderr
    assert influx.times("a") == gateway.at(100)

    hub.catalog(points, {"a": device(), "new": device()})
    hub.configure(history={"replay_enabled": True})
    assert hub.cli("dlq", "replay", "--id", json.loads(listed[0])["id"]).returncode == 0
    assert influx.times("a") == gateway.at(50, 100) and not influx.times("new")
    for counts in [
        {"letters": 26, "written": 3, "thinned": 22},
        {"letters": 1, "written": 0, "thinned": 0},
    ]:
        answer = hub.cli("dlq", "replay", "--json")
        assert answer.returncode == 3 and "dlq_replay_began" in answer.stderr
        assert json.loads(answer.stdout) == counts | {"stillRefused": {"bad_message": 1}}
        assert influx.times("new") == gateway.at(0, 10, 20)
    began = influx.rows("events", event="dlq_replay_began")
    assert len(began) == 3 and json.loads(began[0]["detail"])["user"]
