"""Power cuts and kills during trips and closes that come by every route at once."""

import contextlib
import http.client
import itertools
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import free_port, until
from harness.api import Api
from harness.bus import Bus
from harness.shops import new_meters, on_a_bus

ROUNDS, TTL_MS = 50, 4000
# For the last bytes to reach a thread of this test.
TRANSIT_S = 1


def now_ms():
    return int(time.time() * 1000)


class Callers:
    """Each sends one command, and notes what it was told."""

    def __init__(self, agent, port, broker, chance):
        self.agent, self.broker, self.chance = agent, broker, chance
        self.apis = {"socket": Api(agent), "http": Api(agent, port, "control")}
        self.numbers, self.sent, self.told = itertools.count(), {}, {}

    def draw(self, route, devices):
        to, device = self.chance.choice(["trip", "close"]), self.chance.choice(devices)
        cmd_id = f"{route}-{next(self.numbers)}"
        self.sent[cmd_id] = {"deviceId": device, "action": "relay", "to": to, "cmdId": cmd_id}
        return route, self.sent[cmd_id]

    def send(self, route, command):
        if route == "kafka":
            ids = {"tenantId": "tenant-demo", "gatewayId": "gw-01", "issuedTs": now_ms()}
            command |= ids | {"expiresAt": now_ms() + TTL_MS}
            return self.broker.produce("commands", [command])
        if route == "cli":
            words = [command[it] for it in ("deviceId", "to")]
            options = ["--json", "--ttl", f"{TTL_MS}ms", "--cmd-id", command["cmdId"]]
            text = self.agent.cli("relay", *words, *options).stdout
            return self.note(command["cmdId"], json.loads(text or "{}"))
        with contextlib.suppress(OSError, http.client.HTTPException):
            answer = self.apis[route].call("POST", "/v1/commands", command | {"ttlMs": TTL_MS})
            self.note(command["cmdId"], answer[1])

    def note(self, cmd_id, answer):
        if answer and answer.get("state") not in ("queued", "running"):
            self.told.setdefault(cmd_id, []).append(answer)


def explains(tasks, changes):
    """Whether the frames are those of the tasks in order: one for each that has succeeded, at
    most one for each that is unknown, none for any other, and none early or late."""
    reachable = {0}
    for task in tasks:
        window = task["acceptedTs"] / 1000 - 0.01, task["deadline"] / 1000 + TRANSIT_S
        taken = {
            at + 1
            for at in reachable
            if at < len(changes)
            and changes[at].what == task["to"]
            and window[0] <= changes[at].time <= window[1]
        }
        reachable = {"succeeded": taken, "unknown": taken | reachable}.get(task["state"], reachable)
    return len(changes) in reachable


@pytest.mark.parametrize("seed", range(4))
def test_no_command_arrives_twice_late_or_out_of_order_and_nobody_is_misled(
    agent, api, broker, closing, seed
):
    chance, port, meters = random.Random(seed), free_port(), new_meters(2)
    _, results, disk = broker.topic("commands"), broker.topic("results"), agent.mount_disk()
    sections = on_a_bus(closing(Bus("rtu-over-tcp")), meters, "150ms")
    kafka = {
        "command_topic": "commands",
        "result_topic": "results",
        "properties": {"fetch.wait.max.ms": 50},
    }
    http = {"listen": f"127.0.0.1:{port}", "token": "other", "control_token": "control"}
    agent.configure(broker, kafka=kafka, http=http, **sections)
    callers, reached = Callers(agent, port, broker, chance), threading.Event()
    for meter in meters.values():
        meter.on_change = lambda _: reached.set()

    with ThreadPoolExecutor(8) as pool:
        for turn in range(ROUNDS):
            agent.start()
            reached.clear()
            orders = [callers.draw(it, list(meters)) for it in ("kafka", "cli", "socket", "http")]
            calls = [pool.submit(callers.send, *it) for it in orders]
            # Mostly just after a frame has reached a meter, and else at any time.
            reached.wait(5 if turn % 3 else chance.uniform(0, 0.4))
            time.sleep(chance.choice([0, 0, 0.01, 0.05, 0.2]))
            disk.cut_power(agent.process) if turn % 2 else agent.kill()
            for call in calls:
                call.result()

    agent.start()
    from_kafka = {it for it in callers.sent if it.startswith("kafka")}
    until(lambda: from_kafka <= {it["cmdId"] for it in results.fetch()}, "every result", 90)
    for result in results.fetch():
        callers.note(result["cmdId"], result)
    listed = api.call("GET", "/v1/commands?limit=1000")[1]["commands"]
    tasks = {it["cmdId"]: api.outcome(it["cmdId"]) for it in reversed(listed)}
    for cmd_id, answers in callers.told.items():
        told = {it.get("state", "failed") for it in answers}
        assert told == {tasks.get(cmd_id, {"state": "failed"})["state"]}, (
            answers,
            tasks.get(cmd_id),
        )

    for name, meter in meters.items():
        own = [it for it in tasks.values() if it["deviceId"] == name]
        for task in own:
            task["deadline"] = callers.sent[task["cmdId"]].get(
                "expiresAt", task["acceptedTs"] + TTL_MS
            )
        assert explains(own, meter.changes), (own, meter.changes)
        left = [it for it in own if it["state"] in ("succeeded", "unknown")]
        issued = [callers.sent[it["cmdId"]].get("issuedTs", it["acceptedTs"]) for it in left]
        assert all(later >= earlier - 2 for earlier, later in itertools.pairwise(issued))
        # The check can fail: it does for a frame that comes twice in place of another.
        assert not explains(own, [it for it in meter.changes for _ in range(2)])
    assert {"succeeded", "unknown", "failed"} <= {it["state"] for it in tasks.values()}
