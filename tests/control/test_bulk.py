"""One command for many devices."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import until
from harness.bus import Bus
from harness.meter645 import frame
from harness.shops import behind_a_concentrator, by_device, new_meters, on_a_bus, outcome

DONE = ("succeeded", None)
TRIP = {"group": "shops", "action": "relay", "to": "trip"}


@pytest.fixture
def post(api):
    return lambda command, **more: api.call("POST", "/v1/commands", command | more)


def test_a_bulk_trip_must_say_how_many_devices_it_expects(shops, post, agent):
    meters = shops(3)
    assert post(TRIP)[1]["error"] == "invalid_command"
    assert post(TRIP, expect=2) == (
        409,
        {
            "error": "unexpected_count",
            "message": "It expects 2 devices, and would reach 3. Nothing was sent.",
        },
    )
    assert post(TRIP, group="shop", expect=0)[0] == 404
    listed = agent.cli("relay", "--group", "shops", "trip", "--dry-run")
    assert listed.returncode == 0 and all(name in listed.stdout for name in meters)
    assert agent.cli("relay", "--all", "trip").returncode == 2
    assert not any(it.changes for it in meters.values())
    done = agent.cli("relay", "--all", "trip", "--expect", "3")
    assert done.returncode == 0 and "3 devices: 3 succeeded" in done.stdout
    assert agent.cli("relay", "--devices", "shop-001,shop-003", "close").returncode == 0
    assert [it.is_open for it in meters.values()] == [False, True, False]


def test_a_retry_leaves_out_the_doubtful_the_refused_and_those_closed_since(
    shops, post, api, agent
):
    meters = shops(6)
    fine, dead, paid, lost, locked, stuck = meters.values()
    dead.is_dead = paid.is_dead = stuck.is_stuck = True
    lost.faults, locked.credentials = {"trip": "lost"}, bytes(4)
    status, first = post(TRIP, expect=6, cmdId="arrears", waitMs=120_000)
    assert (status, first["state"]) == (200, "partial")
    assert list(by_device(first).values()) == [
        DONE,
        ("failed", "unreachable"),
        ("failed", "unreachable"),
        ("unknown", "not_confirmed"),
        ("failed", "password_refused"),
        ("failed", "still_closed"),
    ]
    assert first["progress"] == {"total": 6, "ended": 6, "succeeded": 1, "unknown": 1}
    assert post(TRIP, expect=6, cmdId="arrears") == (200, first)
    assert post(TRIP, group=None, all=True, expect=6, cmdId="arrears")[0] == 409
    assert [it["cmdId"] for it in api.call("GET", "/v1/commands")[1]["commands"]] == ["arrears"]
    assert api.call("GET", "/v1/commands?deviceId=shop-001")[1]["commands"] == first["results"][:1]

    dead.is_dead = paid.is_dead = stuck.is_stuck = False
    api.run("shop-003", "relay", to="close")
    agent.stop()
    agent.start()
    assert by_device(api.call("POST", "/v1/commands/arrears/retry")[1]) == {
        "shop-002": DONE,
        "shop-003": ("failed", "superseded"),
        "shop-005": ("failed", "password_refused"),
        "shop-006": DONE,
    }
    assert [it.orders for it in (fine, paid, lost)] == [["trip"], ["close"], ["trip"]]
    assert locked.refusals == 1


def test_a_cancel_or_a_newer_command_stops_the_parts_that_have_not_begun(shops, post, api):
    meters = shops(30, timeout="20s")
    reached, go_on = threading.Event(), threading.Event()
    meters["shop-002"].on_change = lambda _: (reached.set(), go_on.wait(15))
    cmd_id = post(TRIP, expect=30, waitMs=0)[1]["cmdId"]
    assert reached.wait(60)
    close = api.begin("shop-030", "relay", to="close")
    assert api.task(cmd_id)["progress"]["ended"] < 10
    threading.Timer(1, go_on.set).start()
    assert api.cancel(cmd_id)[0] == 200
    results = by_device(api.outcome(cmd_id))
    assert results["shop-002"] == DONE and results["shop-029"] == ("cancelled", "cancelled")
    assert outcome(api.outcome(close)) == DONE
    assert {name for name, it in meters.items() if "trip" in it.orders} == {
        name for name, it in results.items() if it == DONE
    }


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_it_goes_on_after_a_restart_and_no_meter_gets_it_twice(shops, post, api, agent, end):
    meters = shops(25)
    cmd_id = post(TRIP, expect=25, waitMs=0)[1]["cmdId"]
    until(lambda: meters["shop-006"].changes, "the sixth trip")
    getattr(agent, end)()
    agent.start()
    results = by_device(api.task(cmd_id, 120_000))
    for name, meter in meters.items():
        assert meter.orders == ["trip"] if results[name] == DONE else len(meter.orders) <= 1
    assert {it[0] for it in results.values()} <= {"succeeded", "unknown"}
    assert sum(it != DONE for it in results.values()) <= 4


def test_500_reads_on_a_busy_bus_all_end_while_its_polls_go_on(agent, api, closing):
    meters, bus = new_meters(500), closing(Bus("rtu-over-tcp"))
    agent.configure(**on_a_bus(bus, meters, "5s", read=["relay"], interval="1s", control=[]))
    by_address, asked = {it.address: it for it in meters.values()}, []

    def answer(raw):
        asked.append(raw[14:18] == b"\x36\x38\x33\x37")
        return by_address[raw[10:4:-1].hex()](raw)

    bus.other = answer
    agent.start()
    command = {"all": True, "action": "read", "items": ["energy_import"], "waitMs": 0}
    began, cmd_id = len(asked), api.call("POST", "/v1/commands", command)[1]["cmdId"]
    deadline = time.monotonic() + 400
    while (answer := api.task(cmd_id, 20_000))["state"] == "running":
        assert time.monotonic() < deadline
    values = [it["items"][0]["values"]["energy_import"] * 100 for it in answer["results"]]
    assert answer["state"] == "succeeded" and values == list(range(1, 501))
    # Each read would otherwise wait for a round of 500 polls.
    assert sum(asked[began:]) > 100 and len(asked) - began < 20_000


def test_a_bulk_command_on_kafka_gives_each_result_and_then_the_whole(shops, broker):
    _, results = broker.topic("commands"), broker.topic("results")
    shops(2, broker, {"kafka": {"command_topic": "commands", "result_topic": "results"}})
    ids = {
        "tenantId": "tenant-demo",
        "gatewayId": "gw-01",
        "expiresAt": int(time.time() + 600) * 1000,
    }
    command = {"action": "freeze", "cmdId": "all", "deviceIds": ["shop-002", "nobody", "shop-001"]}
    broker.produce("commands", [ids | command])
    until(lambda: len(results.fetch()) == 4, "the results")
    [whole] = [it for it in results.fetch() if it["cmdId"] == "all"]
    expected = {"shop-002": DONE, "nobody": ("failed", "unknown_device"), "shop-001": DONE}
    assert by_device(whole) == expected
    assert (
        by_device({"results": [it for it in results.fetch() if it.get("partOf") == "all"]})
        == expected
    )


def test_asking_twice_retries_once(shops, post, api):
    done, lost = meters = list(shops(2).values())
    done.is_dead = lost.is_dead = True
    post(TRIP, expect=2, cmdId="arrears")
    done.is_dead = lost.is_dead = False
    lost.faults = {"trip": "lost"}
    first, second = (api.call("POST", "/v1/commands/arrears/retry")[1] for _ in range(2))
    assert first == second and first["cmdId"] == "arrears~retry1"
    assert [it.orders for it in meters] == [["trip"], ["trip"]]


@pytest.mark.parametrize("life_ms", [30_000, None])
def test_the_retry_of_a_trip_that_came_too_late_does_not_follow_a_close(shops, post, api, life_ms):
    meters, issued = shops(2), int(time.time() * 1000) - 60_000
    api.run("shop-001", "relay", to="close")
    post(TRIP, expect=2, cmdId="old", issuedTs=issued, expiresAt=issued + life_ms if life_ms else 0)
    assert by_device(api.call("POST", "/v1/commands/old/retry")[1]) == {"shop-002": DONE}
    assert [it.orders for it in meters.values()] == [["close"], ["trip"]]
    assert api.refusal("shop-002", "relay", to="close", issuedTs=issued - 1) == (409, "superseded")


def test_a_cancel_outlasts_a_stop_and_no_caller_can_stand_in_for_a_part(shops, post, api, agent):
    meters, reached, go_on = shops(12, timeout="5s"), threading.Event(), threading.Event()
    meters["shop-001"].on_change = lambda _: (reached.set(), go_on.wait(20))
    post(TRIP, expect=12, cmdId="arrears", waitMs=0)
    assert reached.wait(20)
    part = api.task("arrears")["results"][-1]["cmdId"]
    assert api.refusal("shop-012", cmdId=part) == (400, "invalid_command")
    with ThreadPoolExecutor() as pool:
        cancel = pool.submit(agent.cli, "tasks", "--cancel", "arrears")
        until(lambda: api.task("arrears")["results"][-1]["state"] == "cancelled", "the cancel")
        agent.kill()
        cancel.result()
    go_on.set()
    agent.start()
    assert [it["state"] for it in api.outcome("arrears")["results"][8:]] == ["cancelled"] * 4
    assert not any(it.changes for it in list(meters.values())[8:])


def test_a_close_waits_behind_one_part_at_most(dial, post, api):
    meters = new_meters(4)
    behind_a_concentrator(dial, meters, relay_wait="3s")
    *stuck, paid = meters.values()
    for meter in stuck:
        meter.is_stuck = True
    post({"deviceIds": list(meters)[:3], "action": "relay", "to": "trip"}, expect=3, waitMs=0)
    until(lambda: stuck[0].changes, "the first trip")
    paid.on_change = lambda _: setattr(paid, "tripped_before", sum(len(it.changes) for it in stuck))
    assert api.run("shop-004", "relay", to="close")["state"] == "succeeded"
    assert paid.tripped_before < 3


def test_a_part_that_is_refused_displaces_nothing(shops, post, api, agent):
    meter = shops(read=["relay"], interval="300ms", timeout="300ms")["shop-001"]
    meter.is_dead = True
    agent.until_state("shop-001", "offline")
    held = api.begin("shop-001", "relay", to="close", whenOnline=True)
    assert by_device(post(TRIP, to="close")[1]) == {"shop-001": ("failed", "device_offline")}
    meter.is_dead = False
    assert api.outcome(held)["state"] == "succeeded" and meter.orders == ["close"]


def test_each_refused_password_is_remembered_until_the_meter_takes_it(shops, post, api):
    meter = shops()["shop-001"]
    right, meter.credentials = meter.credentials, bytes(4)
    post(TRIP, expect=1, cmdId="arrears")
    other = frame(meter.address, 0x14, bytes.fromhex("010B0004 04222222") + bytes(6)).hex()
    api.run("shop-001", "passthrough", hex=other)
    api.call("POST", "/v1/commands/arrears/retry")
    assert meter.refusals == 2
    meter.credentials, meter.is_stuck = right, True
    assert api.run("shop-001", "relay", to="trip")["items"][0]["error"] == "still_closed"
    assert by_device(post(TRIP, to="close")[1]) == {"shop-001": DONE}
