"""The routes that page, search and sum for the console."""

from decimal import Decimal

import pytest

from harness import TODAY, unix_ms, until
from harness.billing import DAY_MS
from harness.hub import Gateway, now_ms

pytestmark = pytest.mark.parametrize("store", ["sqlite"], indirect=True)

MINUTE_MS = 60_000
TOKENS = [{"token": "rival", "tenant": "other", "read_only": True, "name": "Rival"}]
OTHER = {"tenantId": "other", "gatewayId": "gw-09"}


@pytest.fixture
def hub(hub, broker):
    broker.topic("status")
    ours = {f"gw-0{it}": {"tenant": "tenant-demo"} for it in range(1, 6)}
    hub.trust(ours | {"gw-09": {"tenant": "other"}})
    return hub.configure(kafka={"status_topic": "status"}, http={"tokens": TOKENS}).start()


def midnight(days_ago):
    return unix_ms(TODAY) - days_ago * DAY_MS


def test_gateways_and_devices_are_searched_and_paged(hub, gateway, broker):
    def heartbeat(name, backlog=0, **fields):
        journal = {"backlog": backlog}
        counts = {"devices": {"online": 3, "offline": 0}, "intervalMs": 60_000}
        return gateway.heartbeat(0, gatewayId=name, journal=journal, **counts | fields)

    heartbeats = [
        heartbeat("gw-01", 999, configError=None),
        heartbeat("gw-02", 1000, devices={"online": 1, "offline": 2}),
        heartbeat("gw-03", 5000, ts=now_ms() - 4 * MINUTE_MS),
        heartbeat("gw-04", configError="a typo", update={"state": "rolled_back"}),
    ]
    devices = [
        {"id": "a", "name": "咖啡店 Café", "groups": ["shops"], "meters": [{"number": "20260007"}]},
        {"id": "b", "groups": ["shops", "food"]},
        {"id": "c", "groups": ["shops"], "reportIntervalMs": DAY_MS},
        {"id": "d", "groups": ["shops"], "enabled": False},
    ]
    inventory = gateway.inventory(devices)
    abroad = Gateway(broker).inventory([{"id": "a", "groups": ["theirs"]}], **OTHER)
    abroad["detail"]["timezone"] = "America/Lima"
    gateway.send([inventory, abroad])
    hub.settle()
    values = {"active_power": 1.5, "current_a": 2, "voltage_a": 100.0, "power_factor": 0.9}
    gateway.send(
        [
            gateway.reading("a", 3590, values, ct=40, pt=100),
            gateway.poll("b", now_ms() - 180 * MINUTE_MS, 1),
            gateway.poll("c", now_ms() - 180 * MINUTE_MS, 1),
        ]
    )
    gateway.send(heartbeats, "status")
    until(lambda: hub.json("/v1/gateways")["counts"]["withProblems"] == 3, "the heartbeats")
    until(lambda: len(hub.json("/v1/live?deviceId=a&deviceId=b&deviceId=c")["devices"]) == 3, "all")

    pages = list(hub.pages("gateways", "gateways", tenantId="tenant-demo", order="worst", limit=2))
    assert [[(it["gatewayId"], it["problems"]) for it in page] for page in pages] == [
        [("gw-03", ["down"]), ("gw-04", ["config_refused", "update_failed"])],
        [("gw-02", ["behind", "devices_offline"]), ("gw-01", [])],
        [("gw-05", [])],
    ]
    behind = hub.json("/v1/gateways?problem=behind&search=GW-0")
    assert ([it["gatewayId"] for it in behind["gateways"]], behind["matching"]) == (["gw-02"], 1)
    assert behind["counts"]["devices"] == {"online": 7, "offline": 2, "unknown": 3}
    assert hub.json("/v1/gateways", "rival")["counts"]["total"] == 1

    def found(**query):
        pages = hub.pages("devices", "devices", limit=1, **query)
        return [f"{it['tenantId']}:{it['deviceId']}" for page in pages for it in page]

    assert found(search="咖啡 CAFÉ") == found(search="0007") == ["tenant-demo:a"]
    assert found(deviceId="a") == ["other:a", "tenant-demo:a"]
    assert found(silent="true") == ["other:a", "tenant-demo:b"]
    assert list(hub.pages("groups", "groups", tenantId="tenant-demo", limit=1)) == [
        [{"name": "food", "devices": 1}],
        [{"name": "shops", "devices": 3}],
    ]
    [live] = hub.json("/v1/live?deviceId=a")["devices"]
    assert {it["point"]: it.get("primary") for it in live["points"]} == {
        "active_power": 6000,
        "current_a": 80,
        "voltage_a": 10_000,
        "power_factor": None,
    }

    assert hub.json("/v1/session")["otherTimezones"]["other:gw-09"] == "America/Lima"
    session = hub.json("/v1/session", "rival")
    assert (session["name"], session["tenants"], session["readOnly"]) == ("Rival", ["other"], True)
    assert (session["timezone"], session["otherTimezones"]) == ("America/Lima", {})
    assert hub.json("/v1/live?deviceId=a&deviceId=b", "rival")["devices"] == []
    assert hub.json("/v1/groups", "rival")["groups"] == [{"name": "theirs", "devices": 1}]
    for route in [
        "live?deviceId=a&",
        "groups?",
        "series?deviceId=a&point=p&from=0&",
        "events?order=newest&",
        "consumption/totals?month=2026-01&",
    ]:
        path = f"/v1/{route}tenantId=tenant-demo"
        assert [hub.client(it).call("GET", path)[0] for it in [None, "rival"]] == [401, 403]
    status, refusal = hub.api.call("GET", "/v1/gateways?limit=0")
    assert (status, refusal["messageZh"]) == (400, "请求无效：`limit` 须为 1 至 10000 的整数。")


def test_events_come_newest_first_however_they_crowd(hub, gateway, broker):
    now, theirs = now_ms(), Gateway(broker)
    # More in one minute, and in one millisecond, than one read of the store takes.
    times = [now + MINUTE_MS, 5000, now - 400 * DAY_MS, *[now - DAY_MS] * 2100]
    times += [now - 3 * DAY_MS + 20 * it for it in range(2500)]
    sent = gateway.send(gateway.event("alarm", {}, "a", sourceTs=it) for it in times)
    sent += theirs.send([theirs.event("online", {}, "b", sourceTs=now - 2 * DAY_MS, **OTHER)])
    hub.settle()

    def listed(**query):
        pages = hub.pages("events", "events", order="newest", **query)
        return [(it["sourceTs"], it["seq"], it["tenantId"]) for page in pages for it in page]

    wanted = sorted(((it["sourceTs"], it["seq"], it["tenantId"]) for it in sent), reverse=True)
    assert listed(limit=1500) == wanted
    assert listed(token="rival") == listed(event="online") == [(now - 2 * DAY_MS, 1, "other")]
    assert listed(deviceId="a", to=now - 4 * DAY_MS, limit=1) == wanted[-2:]


def test_a_series_keeps_its_extremes_and_marks_gaps_and_swaps(hub, gateway):
    first = midnight(2)

    def poll(minute):
        meter = {"meterId": "1", "ct": 40} if minute < 500 else {"meterId": "2", "ct": 60}
        values = {"active_power": 9 if minute == 123 else 2, "energy_import": minute % 500}
        values["reactive_energy_q1"] = minute % 500
        ts = first + minute * MINUTE_MS
        return gateway.reading("a", 0, values, sourceTs=ts, ingestTs=ts, **meter)

    gateway.send([gateway.inventory(["a"])])
    gateway.send(poll(it) for it in range(600) if not 200 < it < 260)
    hub.settle()

    def series(point):
        period = f"from={first}&to={first + 600 * MINUTE_MS}"
        return hub.json(f"/v1/series?deviceId=a&point={point}&{period}&limit=2")

    power = series("active_power")
    assert [(it["value"], it["min"], it["max"]) for it in power["spans"]] == [
        (80, 80, 360),
        (80, 80, 80),
        (80, 80, 80),
        (120, 120, 120),
    ]
    assert power["gaps"] == [{"fromTs": first + 200 * MINUTE_MS, "toTs": first + 260 * MINUTE_MS}]
    [change] = power["changes"]
    assert change["ts"] == first + 500 * MINUTE_MS
    assert change["current"] == {"meterId": "2", "ct": 60, "pt": None}
    assert (power["unit"], power["beforeRatio"], power["more"]) == ("kW", False, False)
    for register in map(series, ["energy_import", "reactive_energy_q1"]):
        assert (register["spans"][-1]["value"], register["beforeRatio"]) == (99, True)


def test_a_sum_counts_no_meter_twice_and_names_what_it_lacks(hub, gateway):
    devices = [
        {"id": "main", "groups": ["floor"]},
        {"id": "riser", "parent": "main"},
        {"id": "a", "groups": ["floor", "shops"], "parent": "riser"},
        {"id": "b", "groups": ["floor", "shops"], "parent": "riser"},
        {"id": "dead", "groups": ["plant"]},
    ]
    used = {"main": 100.5, "riser": 90, "a": 30.1, "b": 50.2}
    gateway.send([gateway.inventory(devices)])
    gateway.send(gateway.freeze(it["id"], midnight(2), 0) for it in devices)
    gateway.send(gateway.freeze(name, midnight(1), kwh) for name, kwh in used.items())
    hub.settle()

    def sums(more=""):
        answer = hub.json(
            f"/v1/consumption/totals?tenantId=tenant-demo&from={midnight(2)}&to={midnight(1)}{more}"
        )
        totals = answer.pop("totals")
        return {
            it["group"]: (it["consumption"], it["known"], it["counted"]) for it in totals
        }, answer

    totals, named = sums()
    assert totals == {
        None: (None, Decimal("100.5"), 2),
        "floor": (Decimal("100.5"), Decimal("100.5"), 1),
        "shops": (Decimal("80.3"), Decimal("80.3"), 2),
        "plant": (None, 0, 1),
    }
    assert (named["flaggedIds"], named["mainMeterIds"]) == (["dead"], ["main", "riser"])
    assert sums("&group=floor")[0] == {"floor": totals["floor"]}


def test_a_sum_has_the_sub_meters_of_a_main_meter_that_is_disabled(hub, gateway):
    devices = [
        {"id": "main", "groups": ["floor"], "enabled": False},
        {"id": "a", "groups": ["floor", "floor"], "parent": "main"},
    ]
    gateway.send([gateway.inventory(devices)])
    gateway.send([gateway.freeze("a", midnight(2), 0), gateway.freeze("a", midnight(1), 30)])
    hub.settle()
    period = f"from={midnight(2)}&to={midnight(1)}"
    totals = hub.json(f"/v1/consumption/totals?tenantId=tenant-demo&{period}")["totals"]
    assert {it["group"]: it["consumption"] for it in totals} == {None: 30, "floor": 30}


def test_the_session_tells_when_a_tenants_month_begins(hub, gateway):
    gateway.send([gateway.inventory(["a"], billing_day=25)])
    until(lambda: hub.json("/v1/session")["billingDays"].get("tenant-demo") == 25, "the day")
    assert "tenant-demo" not in hub.json("/v1/session", "rival")["billingDays"]
