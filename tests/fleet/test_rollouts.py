"""The hub's rollouts, on Apache Kafka."""

import json
import time

import pytest

from harness import until
from harness.fleet import BUNDLE_TOPIC, MAIN, files_with

pytestmark = pytest.mark.parametrize("broker", ["kafka"], indirect=True)
LEVEL = files_with("flow", "level")


def until_up(hub, boxes):
    until(lambda: all(hub.gateway(it.name)["state"] == "up" for it in boxes), "heartbeats", 90)


def fleet(hub, *arguments, status=0):
    answer = hub.cli("fleet", *map(str, arguments), timeout=400)
    assert answer.returncode == status, answer.stdout + answer.stderr
    return answer.stdout + answer.stderr


def counts(hub, number):
    return {state: it for state, it in hub.json(f"/v1/rollouts/{number}")["counts"].items() if it}


def until_state(hub, number, state):
    until(lambda: hub.json(f"/v1/rollouts/{number}")["state"] == state, state, 120)


@pytest.mark.timeout(900)
def test_twenty_boxes_take_a_good_bundle_and_only_the_canary_meets_a_bad_one(
    new_box, fleet_hub, signer
):
    boxes = [new_box(f"gw-{it:02}") for it in range(1, 21)]
    hub, canary, absent = fleet_hub(boxes), boxes[0], boxes[5]
    until_up(hub, [it.start() for it in boxes])
    absent.stop()
    until(lambda: hub.gateway(absent.name)["state"] == "stopped", "the last heartbeat")

    good = signer.sign(1, boxes, LEVEL, signer.binary("2", padding=300_000), trial="60s")
    plan = fleet(hub, "rollout", good)
    assert '~ profiles/meter.toml: points[1].name = "flow" -> "level"' in plan
    assert "Canary: gw-01\n" in plan and plan.count("is not known") == 1
    assert hub.json("/v1/rollouts") == {"rollouts": []}
    fleet(hub, "rollout", good, "--yes", "--wait")
    assert counts(hub, 1) == {"kept": 19, "waiting": 1}
    hub.stop()
    hub.start()
    absent.start()
    until_state(hub, 1, "done")
    assert all((it.points(), it.release()) == (["level"], "2") for it in boxes)

    crashes = signer.binary("3", "(sleep 0.5; kill -ABRT $$) & exec OWN")
    for number, (old, new, binary, cause) in enumerate(
        [
            ("{{brokers}}", "127.0.0.1:1", None, "the broker was not reached"),
            ("9600", "19200", None, "no longer read: gw-01-meter"),
            ("5s", "6s", crashes, "signal 6"),
        ],
        2,
    ):
        files = {name: text.replace(old, new) for name, text in LEVEL.items()}
        bad = signer.sign(number, boxes, files, binary, trial="12s")
        assert cause in fleet(hub, "rollout", bad, "--yes", "--wait", status=1)
        assert counts(hub, number) == {"failed": 1, "waiting": 19}
        assert (canary.points(), canary.release()) == (["level"], "2")
    assert {it.update()["number"] for it in boxes[1:]} == {1}
    states = [it["state"] for it in hub.json("/v1/rollouts")["rollouts"]]
    assert states == ["paused", "superseded", "superseded", "done"]

    edited = boxes[7]
    edited.cli("update", "edit")
    edited.commission({"metergate.toml": MAIN.replace('"5s"', '"4s"')}).cli("reload")
    until(lambda: hub.gateway(edited.name)["update"]["drift"], "the drift to show")
    listed = json.loads(fleet(hub, "status", "--json"))["gateways"]
    assert {(it["update"]["config"], it["update"]["binary"]) for it in listed} == {(1, 1)}
    assert [it["gatewayId"] for it in listed if it["update"]["drift"]] == [edited.name]
    assert "edited on the box: 1" in fleet(hub, "status")

    for box in boxes:
        box.stop()
    for box in boxes:
        audit = box.cli("audit", "--gateway", box.name)
        assert audit.returncode == 0, audit.stdout + audit.stderr
    assert {hub.gateway(it.name)["missing"] for it in boxes} == {0}


@pytest.mark.timeout(400)
def test_a_rollout_is_paused_resumed_and_rolled_back(new_box, fleet_hub, signer):
    boxes = [new_box(f"gw-0{it}") for it in range(1, 4)]
    tokens = [{"token": "tenant", "tenant": "tenant-demo", "fleet": True}]
    hub = fleet_hub(boxes, http={"tokens": tokens})
    boxes[1].commission(files_with('["{{key}}"]', "[]"))
    until_up(hub, [it.start() for it in boxes])
    bundle = signer.sign(1, boxes, LEVEL, signer.binary("2"))
    for token in ["the-hub-token", "tenant"]:
        assert hub.client(token).call("POST", "/v1/rollouts", b"x")[0] == 403
    altered = signer.rewrite(bundle, lambda it: it | {"number": 1 << 50})
    assert "changed since" in fleet(hub, "rollout", altered, "--yes", status=1)

    paused = fleet(hub, "rollout", bundle, "--yes", "--wait", "--waves", "2", status=1)
    assert "gw-02" in paused and "no `public_keys`" in paused
    assert counts(hub, 1) == {"kept": 1, "failed": 1, "waiting": 1}
    assert "已暂停" in fleet(hub, "status", 1, "--language", "zh")
    assert "not newer" in fleet(hub, "rollout", bundle, status=1)

    boxes[1].commission().cli("reload")
    fleet(hub, "resume", 1, "--retry")
    fleet(hub, "pause", 1)
    time.sleep(2)
    assert boxes[2].update() is None
    fleet(hub, "resume", 1)
    until_state(hub, 1, "done")

    until(lambda: boxes[2].release() == "2" and len(boxes[2].processes()) == 1, "its restart")
    boxes[2].stop()
    fleet(hub, "rollback", 1)
    until(lambda: counts(hub, 1) == {"returned": 2, "returning": 1}, "two to return", 120)
    boxes[2].start()
    until_state(hub, 1, "rolled_back")
    until(lambda: all((it.points(), it.release()) == (["flow"], None) for it in boxes), "all three")


@pytest.mark.timeout(400)
def test_a_new_topic_is_kept_only_if_the_hub_is_heard_on_it(new_box, fleet_hub, signer, broker):
    boxes = [new_box(f"gw-0{it}") for it in range(1, 4)]
    hub = fleet_hub(boxes)
    until_up(hub, [it.start() for it in boxes])
    copied = signer.sign(1, boxes, files_with("{gatewayId}", "gw-03"), trial="10s")
    assert "hub was not heard" in fleet(hub, "rollout", copied, "--yes", "--wait", status=1)
    # No wave follows a canary that has failed.
    fleet(hub, "resume", 1)
    until(lambda: counts(hub, 1) == {"failed": 2, "waiting": 1}, "the next canary", 90)
    assert boxes[2].update() is None

    by_name = files_with("{{brokers}}", f"localhost:{broker.port}")
    fleet(hub, "rollout", signer.sign(2, boxes, by_name, trial="60s"), "--yes", "--wait")
    assert counts(hub, 2) == {"kept": 3}
    boxes[0].stop()
    until(lambda: hub.gateway()["state"] == "stopped", "the last heartbeat")
    wait = ["--yes", "--wait", "--canary"]
    held = fleet(hub, "rollout", signer.sign(3, boxes, LEVEL), *wait, "gw-01", status=1)
    assert "gw-01: the canary is not up" in held
    held = fleet(hub, "rollout", signer.sign(4, boxes, LEVEL), *wait, "gw-02", status=1)
    assert "gw-02: it waits for rollout 3" in held


@pytest.mark.timeout(400)
def test_a_transfer_keeps_to_the_bandwidth_and_resumes(new_box, fleet_hub, signer, broker, topic):
    box, rate, size = new_box(), 200_000, 1_500_000
    limit = f'[kafka]\nmax_bandwidth = "{rate}B/s"\n'
    hub = fleet_hub([box.commission({"devices/limit.toml": limit}).start()])
    until_up(hub, [box])
    bundle = signer.sign(1, [box], None, signer.binary("2", padding=size))

    def held():
        return sum(it.stat().st_size for it in (box.data_dir / "fleet/incoming").iterdir())

    fleet(hub, "rollout", bundle, "--yes")
    until(held, "the first bytes")
    began, readings = time.monotonic(), len(topic.readings(box.meter))
    until(lambda: held() > size / 2, "half of it")
    assert held() / (time.monotonic() - began) < rate
    assert len(topic.readings(box.meter)) >= readings + 2
    box.kill()
    # With these gone, only a transfer that resumes can end.
    broker.expire(BUNDLE_TOPIC, 0, size // 2 // 65536)
    box.start()
    until_state(hub, 1, "done")
    assert box.release() == "2" and held() == 0
