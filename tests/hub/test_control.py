"""Control and bulk commands, from the hub's routes to real agents and their meters."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import until
from harness.agent import Agent
from harness.api import Api
from harness.bus import Bus
from harness.hub import now_ms
from harness.lorawan import DEV_EUI
from harness.shops import GATEWAY, USUAL, by_device, new_meters, on_a_bus, outcome

pytestmark = pytest.mark.parametrize("store", ["sqlite"], indirect=True)

TOPICS = {
    "command_topic": "commands.{gatewayId}",
    "result_topic": "results",
    "status_topic": "status",
}
TOKENS = [
    {"token": "landlord", "name": "rent office", "tenant": "tenant-demo", "control": True},
    {"token": "clerk", "tenant": "tenant-demo"},
    {"token": "rival", "tenant": "other", "control": True},
]
DONE, SHOP = ("succeeded", None), "shop-001"
TRIP = {"group": "shops", "action": "relay", "to": "trip"}


@pytest.fixture
def start_hub(new_hub, broker):
    for name in ["commands.gw-01", "commands.gw-02", "commands.gw-03", "results", "status"]:
        broker.topic(name)

    def start(devices=0):
        trusted = {f"gw-0{it}": {"tenant": "tenant-demo"} for it in (1, 2, 3)}
        hub = new_hub().trust(trusted).configure(kafka=TOPICS, http={"tokens": TOKENS}).start()
        until(lambda: len(hub.json("/v1/devices")["devices"]) >= devices, "the inventories", 90)
        return hub

    return start


@pytest.fixture
def site(tmp_path, broker, closing, start_hub):
    agents = []

    def start(number, meters, **more):
        (directory := tmp_path / f"gw-0{number}").mkdir()
        agents.append(Agent(directory))
        sections = on_a_bus(closing(Bus("rtu-over-tcp")), meters)
        sections = {key: it | more.get(key, {}) for key, it in sections.items()}
        sections["gateway"] = GATEWAY | {"id": directory.name}
        return agents[-1].configure(broker, kafka=TOPICS, **sections).start()

    yield start
    for agent in agents:
        agent.kill()
        assert "panicked" not in agent.log


def stop(agent, hub):
    agent.stop()
    name = agent.sections["gateway"]["id"]
    until(lambda: hub.gateway(name)["state"] == "stopped", "the hub to know")


@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
def test_a_group_of_50_is_tripped_and_each_result_is_true(start_hub, site, broker):
    meters = new_meters(50)
    named = list(meters.items())
    agents = [
        site(at + 1, dict(it)) for at, it in enumerate([named[:30], named[30:46], named[46:]])
    ]
    hub = start_hub(50)
    stop(agents[2], hub)
    expected = dict.fromkeys(meters, DONE) | {
        it: ("failed", "gateway_offline") for it, _ in named[46:]
    }
    for name in ["shop-003", "shop-017", "shop-040"]:
        meters[name].is_dead, expected[name] = True, ("failed", "unreachable")
    meters["shop-009"].is_stuck, expected["shop-009"] = True, ("failed", "still_closed")
    meters["shop-033"].dies_at_a_change, expected["shop-033"] = True, ("unknown", "not_confirmed")

    landlord, command = hub.client("landlord"), TRIP | {"cmdId": "arrears", "waitMs": 180_000}
    assert (
        landlord.call("POST", "/v1/commands", command | {"expect": 49})[1]["error"]
        == "unexpected_count"
    )
    status, answer = landlord.call(
        "POST", "/v1/commands", command | {"expect": 50, "waitMs": 50_000}
    )
    answer = until(
        lambda: (it := landlord.outcome("arrears"))["state"] != "sent" and it, "the end", 200
    )
    assert status in (200, 202) and answer["state"] == "partial" and by_device(answer) == expected
    assert {name for name, it in meters.items() if it.is_open} == {
        name for name, it in expected.items() if it[0] != "failed"
    }
    assert landlord.call("POST", "/v1/commands", command | {"expect": 50}) == (200, answer)

    agents[2].start()
    until(lambda: hub.gateway("gw-03")["state"] == "up", "the gateway")
    meters["shop-003"].is_dead = meters["shop-017"].is_dead = meters["shop-040"].is_dead = False
    assert outcome(landlord.run("shop-047", "relay", to="close")) == DONE
    assert [meters[f"shop-0{it}"].orders for it in (47, 48)] == [["close"], []]
    retried = landlord.call("POST", "/v1/commands/arrears/retry", {"waitMs": 50_000})[1]
    assert by_device(retried) == {f"shop-{it:03}": DONE for it in (3, 17, 40, 48, 49, 50)} | {
        "shop-009": ("failed", "still_closed"),
        "shop-047": ("failed", "superseded"),
    }
    assert landlord.call("POST", "/v1/commands/arrears/retry")[1] == retried
    assert all(len(it.orders) == 1 for name, it in meters.items() if name != "shop-009")

    def recorded():
        return hub.json(f"/v1/events?event=command&deviceId={SHOP}", "landlord")["events"]

    [detail] = [it["detail"] for it in until(recorded, "the record")]
    assert (detail["by"], detail["route"], detail["partOf"]) == (
        "hub rent office",
        "kafka",
        "arrears",
    )
    assert (detail["before"]["relay"], detail["after"]["relay"]) == ("on", "off")
    assert any(
        "a command has ended" in it and "arrears" in it and "still_closed" in it
        for it in hub.log.splitlines()
    )
    hub.stop()
    assert hub.start().client("landlord").task("arrears") == answer
    listed = landlord.call("GET", "/v1/commands")[1]["commands"]
    assert [it.get("progress", {}).get("total") for it in listed] == [8, None, 50]


def test_only_a_tenants_control_token_controls_its_devices(start_hub, site):
    meters = new_meters(1)
    site(1, meters)
    hub = start_hub(1)
    landlord, clerk, rival = map(hub.client, ["landlord", "clerk", "rival"])
    for client in (hub.api, clerk):
        assert client.refusal(SHOP, "relay", to="trip") == (403, "forbidden")
    assert rival.refusal(SHOP, "relay", to="trip") == (404, "unknown_device")
    assert rival.call("POST", "/v1/commands", TRIP | {"expect": 0})[0] == 404
    assert "broadcast" in clerk.run(SHOP, "set-clock", dryRun=True)["items"][0]["lines"][0]
    assert not meters[SHOP].changes
    assert outcome(landlord.run(SHOP, "set-clock", cmdId="one")) == DONE
    assert rival.cancel("one")[0] == rival.call("POST", "/v1/commands/one/retry")[0] == 404
    assert landlord.cancel("one")[1]["error"] == "not_cancellable"
    assert meters[SHOP].orders == ["04000102"]


@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
def test_a_gateway_that_is_away_gets_only_what_is_held_for_it_and_not_cancelled(
    start_hub, site, broker
):
    meters = new_meters(2)
    sleeper = {"link": "feed", "address": DEV_EUI}
    feed = {"protocol": "chirpstack", "connect": "127.0.0.1:9"}
    agent = site(1, meters, links={"feed": feed}, devices={"room": sleeper})
    hub = start_hub(3)
    landlord = hub.client("landlord")
    landlord.post("room", waitMs=0)
    [sent] = until(broker.topic("commands.gw-01").fetch, "the command")
    assert sent["expiresAt"] - now_ms() > 86_000_000 and sent["issuedTs"] <= now_ms()

    stop(agent, hub)
    assert landlord.refusal(SHOP) == (409, "gateway_offline")
    with ThreadPoolExecutor(10) as pool:
        statuses = list(
            pool.map(lambda _: landlord.post(SHOP, whenOnline=True, waitMs=0)[0], range(150))
        )
    assert sorted(statuses) == [202] * 100 + [429] * 50
    withdrawn = landlord.begin(SHOP, "relay", to="trip", whenOnline=True)
    kept = landlord.begin("shop-002", "relay", to="trip", whenOnline=True)
    late = landlord.begin(SHOP, "freeze", whenOnline=True, ttlMs=1500)
    assert hub.client("clerk").cancel(withdrawn)[0] == 403 and landlord.cancel(withdrawn)[0] == 202
    assert outcome(landlord.outcome(late)) == ("unknown", "no_result")

    agent.start()
    assert outcome(landlord.outcome(kept)) == DONE
    assert outcome(landlord.outcome(withdrawn)) == ("cancelled", "cancelled")
    until(lambda: landlord.task(late)["state"] == "expired", "the gateway's own word")
    assert [it.orders for it in meters.values()] == [[], ["trip"]]


def test_a_token_without_control_cannot_cancel_a_trip_by_its_id(start_hub, site):
    meters = new_meters(1)
    polled = (
        USUAL
        | {"link": "bus", "address": meters[SHOP].address}
        | {"read": ["relay"], "interval": "300ms"}
    )
    agent = site(1, meters, devices={SHOP: polled})
    clerk, local = start_hub(1).client("clerk"), Api(agent)
    meters[SHOP].is_dead = True
    agent.until_state(SHOP, "offline")
    local.begin(SHOP, "relay", to="trip", whenOnline=True, cmdId="arrears")
    agent.process.send_signal(signal.SIGSTOP)
    clerk.post(SHOP, cmdId="arrears", waitMs=0)
    threading.Timer(2, agent.process.send_signal, [signal.SIGCONT]).start()
    assert clerk.cancel("arrears")[0] == 409
    clerk.post(SHOP)
    assert local.task("arrears")["state"] == "queued"
