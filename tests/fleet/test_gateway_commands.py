"""Diagnosis from afar, and holes that heal."""

import json

import pytest

from harness import until
from harness.brokers import RAW_TOPIC
from harness.fleet import MAIN, TENANT, TOPICS, files_with
from harness.hub import now_ms


def test_a_box_is_diagnosed_and_restarted_through_the_hub(new_box, fleet_hub, topic):
    login = '[kafka.properties]\n"sasl.password" = "s3cret"\n"sasl.username" = "${USER_NAME}"\n'
    box = new_box().commission({"devices/login.toml": login, "metergate.env": "USER_NAME=s3cret"})
    tokens = [{"token": "others", "tenant": "other", "fleet": True}]
    hub = fleet_hub([box.start()], http={"tokens": tokens})
    until(lambda: hub.gateway()["state"] == "up" and box.points(), "a heartbeat")

    def ask(*arguments):
        answer = hub.cli("fleet", "ask", "gw-01", *arguments)
        assert answer.returncode == 0 and "s3cret" not in answer.stdout, answer.stderr
        return json.loads(answer.stdout)

    assert ask("status")["devices"][0]["state"] == "online"
    assert {"device", "kafka.connection"} <= {it["check"] for it in ask("doctor")["checks"]}
    [found] = ask("scan", "--link", "bus", "--address", "7")["found"]
    assert found["address"] == "7"
    frames = ask("trace", "--link", "bus", "--count", "2")["frames"]
    assert len(frames) == 2 and all(it["hex"].startswith("0103") for it in frames)
    files = ask("get-config")["files"]
    assert files["metergate.toml"]["links"]["bus"]["baud"] == "9600" and len(files) == 4

    copies = len([it for it in topic.fetch() if it["seq"] <= 3])
    replayed = ask("replay", "--from-seq", "1", "--to-seq", "3")
    assert replayed == {"sent": 3, "unavailable": [], "more": False}
    until(lambda: len([it for it in topic.fetch() if it["seq"] <= 3]) == copies + 3, "the copies")

    operator, run_id = hub.client("operator"), box.journal()["runId"]
    for _ in range(2):
        assert operator.run("gw-01", "restart", cmdId="once")["state"] == "succeeded"
    until(lambda: box.running_status()["journal"]["runId"] != run_id, "the restart")
    [event] = topic.events("gateway_command", 5)[4:]
    assert event["detail"]["by"] == "hub fleet_token" and len(topic.events("start", 2)) == 2

    def is_back():
        """The hub refuses commands from the last heartbeat of a run until the first of the next."""
        seen, started = hub.gateway(), topic.events("start", 2)[-1]["ingestTs"]
        return seen["state"] == "up" and seen["lastHeartbeatTs"] >= started

    until(is_back, "the new run's heartbeat")
    assert ask("restart", "--json") is None

    assert hub.api.refusal("gw-01", "get-config") == (403, "forbidden")
    assert hub.api.call("GET", "/v1/commands/once")[0] == 404
    assert hub.client("others").refusal("gw-01", "status") == (404, "unknown_gateway")
    assert hub.client("others").call("GET", "/v1/commands/once")[0] == 404
    assert operator.refusal(box.meter, "write", values={"flow": 1}) == (403, "forbidden")
    assert operator.refusal("gw-01", "trace", link="bus", seconds=121)[0] == 400
    assert operator.refusal("gw-01", "update", manifest="")[0] == 400


def test_the_box_itself_allows_only_what_its_file_says(new_box, broker):
    box = new_box().commission(files_with('["{{key}}"]', "[]")).start()
    results = broker.topic(TOPICS["result_topic"])

    def error(action, **fields):
        address = {"tenantId": TENANT, "gatewayId": "gw-01", "deviceId": "gw-01"}
        command = address | {"action": action, "expiresAt": now_ms() + 60_000} | fields
        count = len(results.fetch())
        broker.produce("commands.gw-01", [command])
        return until(lambda: results.fetch()[count:], "the result")[0].get("error")

    assert [error(it) for it in ["status", "get-config", "restart"]] == [None, *["forbidden"] * 2]
    assert error("status", expiresAt=1) == "expired"
    assert error("status", expiresAt=None) == "invalid_command"
    assert error("status", deviceId=box.meter) == "invalid_command"
    assert error("replay", ranges=[{"fromSeq": 9, "toSeq": 1}]) == "invalid_command"
    only = MAIN.replace("[fleet]", '[fleet]\ncommands = ["get-config"]')
    box.commission({"metergate.toml": only}).cli("reload")
    assert [error("get-config"), error("status")] == [None, "forbidden"]
    assert error("update", manifest="bm8=") == "bundle_damaged"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
def test_history_becomes_whole_after_the_topic_was_emptied(new_box, fleet_hub, broker, topic):
    whole, wiped = new_box("gw-01"), new_box("gw-02")
    hub = fleet_hub([whole.start(), wiped.start()])
    until(
        lambda: all((hub.gateway(it.name)["storedSeq"] or 0) > 3 for it in [whole, wiped]), "some"
    )
    hub.stop()

    def readings(box):
        return {it["seq"] for it in topic.fetch() if it["deviceId"] == box.meter and "values" in it}

    def two_more_readings(box):
        count = len(readings(box))
        until(lambda: len(readings(box)) >= count + 2, "more readings")

    for box in [whole, wiped]:
        two_more_readings(box)
        box.stop()
    whole.start()
    two_more_readings(whole)
    whole.stop()
    last_seq, lost_seq = whole.journal()["lastSeq"], wiped.journal()["lastSeq"]
    for partition in broker.partitions():
        broker.expire(RAW_TOPIC, partition, -1)
    assert not broker.held()
    for file in wiped.data_dir.glob("journal.db*"):
        if file.name != "journal.db-mark":
            file.unlink()
    whole.start()
    wiped.start()

    hub.start()
    until(lambda: (hub.gateway()["storedSeq"] or 0) > last_seq, "the holes to heal", 120)
    assert hub.gateway()["missing"] == 0
    polls = {seq for seq in readings(whole) if seq <= last_seq}
    until(lambda: polls <= {it["seq"] for it in hub.samples(whole.meter, "flow")}, "every poll")
    until(lambda: hub.gateway("gw-02")["unavailable"], "what is gone to be named", 120)
    gone = hub.gateway("gw-02")
    assert gone["missing"] == gone["unavailable"]
    assert max(it["toSeq"] for it in gone["unavailableRanges"]) == lost_seq
    assert "no longer has" in hub.cli("fleet", "status").stdout
    asked = len(broker.held("commands.gw-02"))
    hub.stop()
    assert hub.start().gateway("gw-02") and asked <= 3
    until(lambda: hub.gateway("gw-02")["unavailable"] == gone["unavailable"], "it to be remembered")
