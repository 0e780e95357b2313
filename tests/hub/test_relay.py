"""Commands, from the hub's routes to a real agent and back."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import until
from harness.api import by_item
from harness.bus import Request
from harness.hub import device, now_ms

TOPICS = {"command_topic": "commands.{gatewayId}", "result_topic": "gateway.results"}
TOKENS = [
    {"token": "viewer", "tenant": "tenant-demo", "read_only": True},
    {"token": "others", "tenant": "other"},
]


@pytest.fixture
def relay(new_hub, broker):
    for name in ["commands.gw-01", "gateway.results"]:
        broker.topic(name)

    def start(devices=None):
        hub = new_hub().catalog(devices={"boiler": device(None)} | (devices or {}))
        return hub.configure(kafka=TOPICS, http={"tokens": TOKENS}).start()

    return start


@pytest.fixture
def site(boiler, broker):
    return lambda script=Request.reply: boiler(
        script, broker=broker, kafka=TOPICS, gateway={"trust_clock": True}
    )


def writes(bus):
    return [it for it in bus.requests if it.function not in (3, 4)]


@pytest.mark.parametrize("broker", ["mock", "kafka"], indirect=True)
def test_a_partial_result_comes_back_to_every_instance(relay, site, broker):
    hub, bus = relay(), site()
    bus.script = lambda request: request.reply() if request.offset == 1 else None
    answer = hub.api.run("boiler", items=["flow", "mode"])
    assert (answer["state"], answer["gatewayId"]) == ("partial", "gw-01")
    assert by_item(answer)["flow"]["ok"] and by_item(answer)["mode"]["error"] == "timeout"

    other = relay()
    assert other.api.task(answer["cmdId"]) == hub.api.task(answer["cmdId"]) == answer
    listing = other.api.call("GET", "/v1/commands?deviceId=boiler")[1]
    assert listing == {"commands": [answer], "more": False}


def test_a_write_runs_once_to_an_id(relay, site):
    hubs, bus = [relay(), relay()], site()

    def write(hub, value=21.5):
        return hub.api.post("boiler", "write", values={"setpoint": value}, cmdId="one")

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(write, hubs)
    assert first == second and (first[0], first[1]["state"]) == (200, "succeeded")
    assert write(hubs[0]) == first and len(writes(bus)) == 1
    assert write(hubs[1], 22)[1]["error"] == "cmd_id_conflict"


def test_a_gateways_refusal_has_the_agents_status_and_leaves_the_id_free(relay, site, api):
    hub, bus = relay(), site()
    for _ in range(2):
        refusal = hub.api.refusal("boiler", "write", values={"flow": 1}, cmdId="one")
        assert refusal == (400, "not_writable")
    assert hub.api.task("one")["state"] == "failed"
    assert hub.api.run("boiler", "write", values={"mode": 1}, cmdId="one")["state"] == "succeeded"
    assert len(writes(bus)) == 1

    api.run("boiler", cmdId="local")
    assert hub.api.refusal("boiler", items=["flow"], cmdId="local") == (409, "cmd_id_conflict")


def test_a_command_waits_for_its_gateway_and_expires_there(relay, site, agent, broker):
    hub, bus = relay(), site()
    agent.stop()
    stale = hub.api.begin("boiler", "write", values={"mode": 1}, ttlMs=1)
    patient = hub.api.begin("boiler", "write", values={"mode": 2}, whenOnline=True)
    until(lambda: "past its expiry" in hub.api.task(stale)["message"], "the expiry")
    assert hub.api.task(stale)["state"] == hub.api.task(patient)["state"] == "sent"
    sent = until(lambda: broker.topic("commands.gw-01").fetch()[1:], "the commands")[0]
    assert 86_000_000 < sent["expiresAt"] - now_ms() <= 86_400_000

    page = hub.api.call("GET", "/v1/commands?limit=1")[1]
    assert ([it["cmdId"] for it in page["commands"]], page["more"]) == ([patient], True)
    page = hub.api.call("GET", f"/v1/commands?before={patient}")[1]
    assert [it["cmdId"] for it in page["commands"]] == [stale]

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(hub.api.post, "boiler", ttlMs=1)
        until(lambda: len(broker.topic("commands.gw-01").fetch()) == 3, "the third command")
        hub.stop()
        assert waiting.result()[0] == 202
    agent.start()
    hub.start()
    assert hub.api.outcome(stale)["state"] == "expired"
    assert hub.api.outcome(patient)["state"] == "succeeded" and len(writes(bus)) == 1


def test_what_the_hub_refuses_never_reaches_the_topic(relay, broker):
    twin = {"twin": device(None, tenant="other", gateway="gw-09") | {"id": "boiler"}}
    hub = relay(twin | {"pump": device(None)})
    api, viewer, others = hub.api, hub.client("viewer"), hub.client("others")
    assert api.refusal("stranger") == others.refusal("pump") == (404, "unknown_device")
    assert api.refusal("pump", gatewayId="gw-02") == (404, "other_gateway")
    assert api.refusal("boiler") == (400, "several_tenants")
    assert viewer.refusal("pump", "set-clock") == (403, "forbidden")
    assert others.refusal("pump", tenantId="tenant-demo") == (403, "forbidden")
    for fields in [
        {"action": "write"},
        {"ttlMs": 0},
        {"waitMs": 10**6},
        {"typo": 1},
        {"cmdId": ""},
    ]:
        assert api.refusal("pump", **fields) == (400, "invalid_command")
    assert api.refusal("pump", items=["x" * 70_000]) == (413, "too_large")
    assert api.call("DELETE", "/v1/commands/one")[0] == 404

    cmd_id = viewer.begin("boiler")
    assert others.call("GET", f"/v1/commands/{cmd_id}")[0] == 404
    assert others.call("GET", "/v1/commands")[1]["commands"] == []
    commands = until(broker.topic("commands.gw-01").fetch, "the command")
    assert [it["cmdId"] for it in commands] == [cmd_id]

    status, answer = others.post("boiler", cmdId="no-topic")
    assert (status, answer["error"], answer["cmdId"]) == (503, "broker_unavailable", "no-topic")
