"""One tenant can neither read, block, starve nor pose as another."""

import contextlib
import csv
import io
import resource
from urllib.parse import urlencode

import openpyxl
import pytest

from harness import TODAY, unix_ms, until
from harness.billing import DAY_MS
from harness.hub import SPEC, device
from harness.stores import REAL

# Each could match the other's rows, if it were taken for more than text.
TENANTS = ["*", "secret' OR '1'='1"]
NAMES = [
    "*",
    "x' OR ''='",
    '"; DROP TABLE history_polls; --',
    "a,b=c d\\",
    "=cmd|' /C calc'!A0",
    "/.*/",
    "%",
]


@pytest.mark.timeout(400)
@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
@pytest.mark.parametrize("store", REAL, indirect=True)
def test_no_route_gives_another_tenants_data_whatever_the_names(hub, gateway, broker, store):
    topics = {"status_topic": "status", "command_topic": "commands", "result_topic": "results"}
    for name in topics.values():
        broker.topic(name)
    tokens = [{"token": f"token-{at}", "tenant": it} for at, it in enumerate(TENANTS)]
    hub.trust({"gw-0": {"tenant": TENANTS[0]}, "secret-gw": {"tenant": TENANTS[1]}})
    hub.configure(kafka=topics, http={"tokens": tokens}, history={"replay_enabled": True}).start()
    days = [unix_ms(TODAY) - it * DAY_MS for it in [2, 1]]
    for tenant, sender, mark, names in [
        (TENANTS[0], "gw-0", "own", NAMES),
        (TENANTS[1], "secret-gw", "secret", [*NAMES, "secret-shop"]),
    ]:
        ids = {"tenantId": tenant, "gatewayId": sender}
        records = [
            gateway.inventory(
                [{"id": it, "name": it + mark, "groups": [it]} for it in names], **ids
            )
        ]
        for name in names:
            records += [
                gateway.freeze(name, ts, 10 * at, meterId=name + mark, **ids)
                for at, ts in enumerate(days, 1)
            ]
            records += [
                gateway.reading(name, 0, {name: name + mark}, **ids),
                gateway.event(name, {"note": mark}, name, **ids),
            ]
        gateway.send([*records, gateway.reading(mark, 0, sourceTs=5, **ids)])
        gateway.send([gateway.heartbeat(0, note=mark, **ids)], "status")
    gateway.send([gateway.reading("planted-secret", 0, tenantId=TENANTS[0], gatewayId="secret-gw")])
    until(lambda: hub.lag() == 0, "the records", 200)
    until(lambda: len(hub.json("/v1/dead-letters")["letters"]) == 3, "the letters")
    hub.client("token-1").begin("secret-shop", cmdId="secret")
    own, period, asked = hub.client("token-0"), {"from": days[0], "to": days[1]}, set()

    def ask(route, method="GET", **query):
        asked.add(route)
        status, answer = own.call(method, f"{route}?{urlencode(query)}")
        assert "secret" not in str(answer).replace(
            "secret-shop", "", query.get("deviceId") == "secret-shop"
        ), (route, query)
        assert own.call(method, f"{route}?{urlencode(query | {'tenantId': TENANTS[1]})}")[0] == 403
        return answer if status == 200 else status

    for name in NAMES:
        assert [it["value"] for it in ask("/v1/history", deviceId=name, point=name)["samples"]] == [
            name + "own"
        ]
        assert [it["event"] for it in ask("/v1/events", deviceId=name, event=name)["events"]] == [
            name
        ]
        assert [it["name"] for it in ask("/v1/devices", group=name)["devices"]] == [name + "own"]
        [row] = ask("/v1/consumption", deviceId=name, **period)["rows"]
        assert (row["consumption"], row["segments"][0]["meterId"]) == (10, name + "own")
        series = ask("/v1/series", deviceId=name, point="day_end_energy_import", **period)
        assert [it["value"] for it in series["spans"]] == [10]
        [total] = ask("/v1/consumption/totals", group=name, **period)["totals"]
        assert (total["consumption"], total["devices"]) == (10, 1)
    assert (
        ask("/v1/history", deviceId="secret-shop")["samples"]
        == ask("/v1/devices", gatewayId="secret-gw")["devices"]
        == []
    )
    assert (
        ask("/v1/consumption", deviceId="secret-shop", **period)
        == ask("/v1/commands/secret")
        == ask("/v1/commands/secret/retry", "POST")
        == 404
    )
    assert (
        len(ask("/v1/events")["events"]) == len(NAMES) + 1
        and len(ask("/v1/gateways")["gateways"]) == 1
    )
    assert (
        len(ask("/v1/dead-letters")["letters"])
        == ask("/v1/dead-letters/replay", "POST")["letters"]
        == 1
    )
    assert ask("/v1/commands")["commands"] == [] and own.refusal("secret-shop") == (
        404,
        "unknown_device",
    )
    assert ask("/v1/stream-tickets", "POST")["ticket"] and ask("/metrics") == 403
    stream = hub.stream(token="token-0")
    until(lambda: {it["deviceId"] for it in stream.updates} == set(NAMES), "its own live values")
    assert "secret" not in str(stream.updates)
    assert ask("/v1/live", deviceId="secret-shop")["devices"] == []
    assert [it["name"] for it in ask("/v1/groups")["groups"]] == sorted(NAMES)
    assert len(ask("/v1/events", order="newest")["events"]) == len(NAMES) + 1
    assert own.call("GET", "/v1/session")[1]["tenants"] == TENANTS[:1]
    assert (
        ask("/v1/rollouts") == ask("/v1/rollouts/1") == ask("/v1/rollouts/1/pause", "POST") == 403
    )
    assert asked | {"/v1/stream", "/v1/session", "/healthz", "/readyz"} == {
        it.format(cmdId="secret", number=1, order="pause") for it in SPEC["paths"]
    }
    assert hub.api.call("GET", "/v1/history?deviceId=*")[1]["error"] == "several_tenants"

    def file(form):
        return (
            hub.get(f"/v1/consumption?{urlencode(period)}&format={form}", "token-0")
            .getresponse()
            .read()
        )

    lines = list(csv.reader(io.StringIO(file("csv").decode("utf-8-sig"))))[1:]
    assert [it[0] for it in lines] == ["'" * it.startswith("=") + it for it in sorted(NAMES)]
    cells = openpyxl.load_workbook(io.BytesIO(file("xlsx"))).active["A"][1:]
    assert [(it.value, it.data_type) for it in cells] == [(it, "s") for it in sorted(NAMES)]


def test_a_record_on_a_gateways_topic_is_that_gateways_or_a_letter(hub, gateway, broker):
    for name in ["raw.gw-01", "raw.gw-02", "status.gw-02"]:
        broker.create(name)
    hub.catalog(devices={"a": device(), "b": device(tenant="other", gateway="gw-02")})
    hub.configure(
        kafka={"raw_topic": "raw.{gatewayId}", "status_topic": "status.{gatewayId}"}
    ).start()
    stream = hub.stream()
    gateway.send([gateway.heartbeat(99)], "status.gw-02")
    gateway.send([gateway.reading("a", 1), gateway.reading("a", 2, gatewayId="gw-02")], "raw.gw-02")
    assert [it["reason"] for it in hub.letters(2)] == ["wrong_topic", "wrong_gateway"]
    gateway.send([gateway.reading("a", 0, seq=7)], "raw.gw-01")
    stream.until("a", 0)
    until(lambda: hub.values("a") == stream.values("a") == [0], "its own record")
    assert [hub.gateway()[it] for it in ["state", "storedSeq", "deadLetters"]] == ["unknown", 0, 0]


def test_a_tenant_cannot_take_every_stream(hub):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    hub.configure(http={"tokens": [{"token": it, "tenant": it} for it in "ab"]}).start()
    with contextlib.ExitStack() as stack:

        def statuses(token, count):
            return [
                stack.enter_context(contextlib.closing(hub.get("/v1/stream", token))).getresponse()
                for _ in range(count)
            ]

        greedy, other = statuses("a", 700), statuses("b", 170)
        assert [sum(it.status == 200 for it in answers) for answers in [greedy, other]] == [
            668,
            166,
        ]
        assert greedy[-1].status == 429
        for answer in greedy + other:
            answer.close()
    until(lambda: hub.metric("streams") == 0, "their places")


def test_a_trusted_gateway_has_only_so_many_points(hub, gateway):
    hub.trust().configure(history={"influxdb": None}).start()
    points = {f"p{it}": 1 for it in range(10_000)}
    gateway.send(
        [gateway.reading("a", at, {f"{at}{name}": 1 for name in points}) for at in [*range(21), 0]]
    )
    hub.settle()
    assert [it["reason"] for it in hub.letters(1)] == ["too_many_points"]


def test_thousands_of_names_do_not_stop_influxdb(hub, gateway):
    hub.trust().start()
    for value in 1, 2:
        gateway.send([gateway.reading("a", 0, {f"day_end_{it}": value for it in range(4000)})])
        hub.settle()
    assert hub.values("a", "day_end_7") == [2] and hub.metric("write_failures_total") == 0
