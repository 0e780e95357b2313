"""Live values, gateways, and who may see them."""

import base64
import hmac
import json
from pathlib import Path

import jsonschema

from harness import until
from harness.api import SPEC
from harness.browser import Browser
from harness.hub import device, double, now_ms
from harness.stores import StandIn

STATUS = "gateway.status"


def heartbeat(backlog, **ids):
    sender = {"tenantId": "tenant-demo", "gatewayId": "gw-01"} | ids
    return {"schemaVersion": "1.0", "kind": "heartbeat", "journal": {"backlog": backlog}} | sender


def test_a_snapshot_comes_first_and_nothing_older_replaces_it(hub, gateway, broker, influx):
    broker.create(STATUS)
    hub.catalog({"active_power": double(unit="kW"), "voltage_a": double()})
    first = hub.configure(kafka={"status_topic": STATUS}).start().stream()
    newest = gateway.reading("a", 100, {"active_power": "NUMBER"}, ct=40, kind="latest")
    gateway.send([json.dumps(newest).replace('"NUMBER"', "92.7900").encode()], STATUS)
    until(lambda: first.updates, "the latest reading")

    stream = hub.stream()
    backfill = [gateway.reading("a", it, {"active_power": it, "voltage_a": it}) for it in range(50)]
    gateway.send(backfill + backfill[:10])
    stream.until("a", 49, "voltage_a")
    hub.settle("realtime")
    point = {"pointCode": "active_power", "unit": "kW", "sourceTs": newest["sourceTs"]}
    assert str(stream.updates[0]["points"][0].pop("value")) == "92.7900"
    assert stream.updates[0] == {"tenantId": "tenant-demo", "deviceId": "a", "ct": 40} | {
        "points": [point]
    }
    assert len(stream.points("a")) == 1 and stream.values("a", "voltage_a")[-1] == 49
    assert hub.metric("points_total", fate="published") < 30

    # The voltage was read with no ratio, and must not be shown under one.
    again = hub.stream()
    until(lambda: len(again.updates) == 2, "two lines")
    assert [it.get("ct") for it in again.updates] == [40, None]
    for update in again.updates:
        jsonschema.validate(update, SPEC | {"$ref": "#/components/schemas/Update"})
    hub.settle()
    assert influx.times("a") == gateway.at(*range(50))


def test_tokens_and_filters(hub, gateway):
    devices = {"a": device(), "b": device(), "twin": device(tenant="other") | {"id": "a"}}
    tokens = [{"token": "others", "tenant": "other"}]
    hub.catalog({"active_power": double(), "voltage_a": double()}, devices)
    hub.configure(http={"read_token": "viewer", "tokens": tokens}).start()
    values = {"active_power": 1, "voltage_a": 2}
    gateway.send([gateway.reading(it, 0, values) for it in "ab"])
    gateway.send([gateway.reading("a", 0, values, tenantId="other")])
    hub.settle("realtime")

    def shown(query="", token="viewer", count=1):
        stream = hub.stream(query, token)
        until(lambda: len(stream.updates) >= count, "the snapshot")
        return sorted((it["tenantId"], it["deviceId"], len(it["points"])) for it in stream.updates)

    assert len(shown(count=3)) == 3
    assert shown(token="others") == shown("tenantId=other") == [("other", "a", 2)]
    assert shown("deviceId=b&deviceId=c&pointCode=voltage_a") == [("tenant-demo", "b", 1)]
    assert hub.metric("streams") == 4

    for path in ["/v1/stream", "/v1/gateways", "/v1/commands", "/metrics", "/nothing"]:
        for token in [None, "wrong"]:
            assert hub.client(token).call("GET", path)[0] == 401
    assert hub.client(None).call("GET", "/healthz") == (200, {"ok": True})
    others = hub.client("others")
    for path in [
        "/v1/stream?tenantId=tenant-demo",
        "/v1/gateways?tenantId=tenant-demo",
        "/metrics",
    ]:
        assert others.call("GET", path)[0] == 403
    assert [it["tenantId"] for it in others.call("GET", "/v1/gateways")[1]["gateways"]] == ["other"]
    assert hub.api.call("GET", "/v1/stream?device=a")[0] == 400
    assert hub.api.refusal("a") == (501, "no_command_topic")
    labels = {name for sample in hub.metrics() for name in sample.labels}
    assert labels <= {"group", "fate", "stage", "le", "tenant", "gateway", "state"}


def test_a_client_that_does_not_read_costs_no_memory_and_delays_nobody(hub, gateway):
    devices = {f"meter-{it}": device() for it in range(8)}
    hub.catalog({"note": {"type": "string", "interval": "1d"}}, devices).start()
    stalled, quick = [hub.get("/v1/stream") for _ in range(30)], hub.stream()

    def resident_mib_after(seconds):
        for second in seconds:
            note = f"{second:20000}"
            gateway.send(gateway.reading(it, second, {"note": note}) for it in devices)
            for name in devices:
                quick.until(name, note, "note")
        status = Path(f"/proc/{hub.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024

    # Queued for each of them, these 60 rounds would take 275 MiB.
    before = resident_mib_after(range(30))
    assert resident_mib_after(range(30, 90)) - before < 30
    lines = (it for it in stalled[0].getresponse() if it.startswith(b"data:"))
    last = b'"sourceTs":%d' % gateway.at(89)[0]
    assert next(count for count, line in enumerate(lines) if last in line) < 8 * 89
    for connection in stalled:
        connection.close()


def test_every_instance_serves_every_device_and_redis_fills_a_new_one(
    new_hub, gateway, broker, redis
):
    broker.create(STATUS)
    devices, kafka = {f"meter-{it}": device() for it in range(12)}, {"status_topic": STATUS}
    hubs = [
        new_hub().catalog(devices=devices).configure(redis=redis.settings, kafka=kafka)
        for _ in range(3)
    ]
    streams = [
        hubs[0].start().stream(),
        hubs[1].configure(kafka=kafka | {"realtime_threads": 3}).start().stream(),
    ]

    def all_show(second):
        for stream in streams:
            for name in devices:
                stream.until(name, second)

    redis.freeze()
    gateway.report(devices, [7, 6])
    gateway.send([heartbeat(242)], STATUS)
    all_show(7)
    redis.thaw()
    until(lambda: len(redis.call("KEYS", "*live:device*")) == 12, "the values")
    hubs[0].settle("realtime", ["telemetry.raw", STATUS])
    streams = [hubs[2].start().stream()]
    all_show(7)
    until(lambda: all(hub.gateway()["backlog"] == 242 for hub in hubs), "the heartbeat")


def test_a_sample_from_the_future_hides_no_later_one(hub, gateway):
    stream = hub.start().stream()
    [ahead] = gateway.report(["a"], [3600 + 540])
    stream.until("a", 4140)
    for second in range(5):
        gateway.report(["a"], [second])
        stream.until("a", second)
    gateway.send([ahead])
    hub.settle("realtime")
    assert stream.values("a") == [4140, *range(5)]


def test_a_browser_opens_the_stream_with_a_ticket(new_hub, gateway, closing, tmp_path):
    devices, tokens = {"a": device(), "b": device()}, [{"token": "own", "tenant": "tenant-demo"}]
    issuer, hub = (
        new_hub().catalog(devices=devices).configure(http={"tokens": tokens}).start()
        for _ in range(2)
    )
    gateway.report("ba", [7])
    ticket = issuer.client("own").call("POST", "/v1/stream-tickets?deviceId=a")[1]["ticket"]
    assert issuer.api.call("POST", "/v1/stream-tickets?deviceId=")[0] == 400
    page, browser = closing(StandIn()), closing(Browser(tmp_path))
    url = f"http://127.0.0.1:{hub.port}/v1/stream?ticket={ticket}"
    script = f"new EventSource('{url}').onmessage = it => document.title = it.data"
    html = f"<html><script>{script}</script>"
    page.answer = lambda *_: (200, html.encode())
    browser.open(page.url)
    update = json.loads(until(lambda: browser.evaluate("document.title"), "the page's message"))
    assert (update["deviceId"], update["points"][0]["value"]) == ("a", 7) and "own" not in ticket

    def signed(**limits):
        text = encode(json.dumps({"tenant": "tenant-demo", "devices": ["a"]} | limits).encode())
        mac = hmac.digest(b"own", f"metergate stream ticket {text}".encode(), "sha256")
        return f"{text}.{encode(mac)}"

    good, anonymous = signed(expires=now_ms() + 60_000), hub.client(None)
    assert anonymous.call("GET", f"/v1/stream?ticket={good}&deviceId=b")[0] == 403
    assert anonymous.call("GET", f"/v1/stream?ticket={good}&tenantId=other")[0] == 403
    widened = f"{signed(expires=now_ms() + 60_000, devices=[]).split('.')[0]}.{good.split('.')[1]}"
    for path in [
        f"devices?ticket={good}",
        f"stream?ticket={signed(expires=now_ms() - 1)}",
        f"stream?ticket={widened}",
    ]:
        assert anonymous.call("GET", f"/v1/{path}")[0] == 401


def encode(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def test_gateways_show_their_heartbeat_backlog_and_gaps(hub, gateway, broker, influx):
    def gap(second, **fields):
        return gateway.record("gw-01", second, kind="gap", reason="journal_full", **fields)

    def listing():
        return hub.api.call("GET", "/v1/gateways")[1]

    broker.create(STATUS)
    gateway.send([gap(0, fromSeq=3, toSeq=9, fromTs=1, toTs=2)])
    hub.catalog(devices={"a": device(), "b": device(gateway="gw-02")})
    hub.configure(kafka={"status_topic": STATUS}).start().settle()
    gateway.send([heartbeat(1, gatewayId="stranger"), heartbeat(500), heartbeat(242)], STATUS)
    gateway.send([gap(1, fromSeq=20, toSeq=21)])
    hub.settle()
    hub.settle("realtime", ["telemetry.raw"])
    until(lambda: listing()["gateways"][0]["backlog"] == 242, "the heartbeat")
    heard, silent = listing()["gateways"]
    assert heard["heartbeat"] == heartbeat(242) and now_ms() - heard["lastHeartbeatTs"] < 60_000
    assert [(it["fromSeq"], it["toTs"]) for it in heard["gaps"]] == [(20, None), (3, 2)]
    assert (silent["gatewayId"], silent["heartbeat"], silent["gaps"]) == ("gw-02", None, [])
    assert listing()["gapsComplete"]

    influx.freeze()
    gateway.send([gap(2, fromSeq=30, toSeq=31)])
    until(lambda: len(listing()["gateways"][0]["gaps"]) == 3, "the gap that is not stored yet")
    until(lambda: not listing()["gapsComplete"], "the store to be missed")


def test_a_topic_to_each_gateway(hub, gateway, broker, influx):
    for name in ["raw.gw-01", "rawXgw-02"]:
        broker.create(name)
    stream = hub.configure(kafka={"raw_topic": "raw.{gatewayId}"}).start().stream()
    gateway.send([gateway.reading("a", 1)], "rawXgw-02")
    gateway.send([gateway.reading("a", 0)], "raw.gw-01")
    stream.until("a", 0)
    hub.settle(topics=["raw.gw-01"])
    assert influx.times("a") == gateway.at(0)
