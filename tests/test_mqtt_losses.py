"""Bursts, floods and lost messages on MQTT: nothing is lost unsaid, and no other device suffers."""

import json
import time
from pathlib import Path

import pytest

from harness import until
from harness.lorawan import DEV_EUI
from harness.mosquitto import Mosquitto
from harness.promise import drain

EVENTS = f"application/17c82e96-be03-4f38-aef3-f83d48582d97/device/{DEV_EUI}/event"
PLAIN = {"topic": "t", "time_field": "ts"}


def exported(agent, device):
    records = map(json.loads, agent.cli("journal", "export").stdout.splitlines())
    return [it for it in records if it["deviceId"] == device and it["kind"] == "reading"]


def test_a_burst_loses_nothing_at_mosquittos_defaults(feed, agent, mosquitto):
    feed("mqtt", PLAIN, {"room": {}})
    for number in range(3000):
        mosquitto.client.publish("t", json.dumps({"ts": 1790000000 + number, "number": number}), 1)
    until(lambda: agent.journal()["lastSeq"] > 3000, "every message")
    assert [it["values"]["number"] for it in exported(agent, "room")] == list(range(3000))


def test_an_oversize_message_costs_no_memory(feed, agent, topic, mosquitto):
    def peak_mib():
        status = Path(f"/proc/{agent.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) >> 10

    feed("mqtt", PLAIN, {"room": {}})
    before = peak_mib()
    mosquitto.publish("t", bytes(100 << 20))
    mosquitto.publish("t", {"number": 1})
    topic.readings("room")
    assert "the limit is" in topic.events("undecoded")[0]["detail"]["reason"]
    assert peak_mib() < before + 20


def test_what_a_frame_counter_shows_to_be_lost_is_declared(feed, agent, topic, mosquitto):
    def publish(*counters):
        for it in counters:
            mosquitto.publish(f"{EVENTS}/up", {"fCnt": it, "fPort": 1, "object": {"n": it}}, qos=0)

    feed()
    publish(7, 8)
    topic.readings("room", 2)
    agent.stop()
    publish(9, 10, 11)
    agent.start()
    until(lambda: agent.link()["counts"].get("connections"), "the subscription")
    # The last two are after a reset of the counter.
    publish(12, 13, 0, 1)
    topic.readings("room", 6)
    assert [it["detail"] for it in topic.events("uplinks_missing")] == [{"count": 3}]
    assert [it["detail"]["reason"] for it in topic.events("link_interrupted")] == ["qos_0"]


def test_a_session_that_the_broker_forgot_is_declared(feed, agent, topic, mosquitto):
    began = time.time() * 1000
    feed()
    for is_forgotten in [False, True]:
        agent.stop()
        mosquitto.close()
        if is_forgotten:
            (mosquitto.config.parent / "mosquitto.db").unlink()
        mosquitto.start()
        agent.start()
        until(lambda: agent.link()["counts"].get("connections"), "the subscription")
    [event] = topic.events("link_interrupted")
    assert event["runId"] == agent.journal()["runId"]
    assert event["detail"]["reason"] == "session_lost" and event["detail"]["fromTs"] > began


def test_a_time_that_cannot_be_read_never_becomes_the_present(feed, agent, topic, mosquitto):
    feed("mqtt", PLAIN, {"room": {}})
    for unreadable in ["260301081500", 20261301081500, "03/01/2026 08:15:00", True, -5, [1]]:
        mosquitto.publish("t", {"ts": unreadable, "number": 0})
    mosquitto.publish("t", [{"ts": it, "number": 0} for it in (60, 120)])
    for digits in [0, 3, 6, 9]:
        mosquitto.publish("t", {"ts": 1790000000 * 10**digits, "number": digits})
    assert [it["sourceTs"] for it in topic.readings("room", 4)] == 4 * [1790000000_000]
    topic.events("undecoded", 7)


def test_fields_that_keep_changing_stop_neither_the_journal_nor_a_poll(
    agent, broker, topic, meters, tmp_path, closing
):
    mosquitto, site = closing(Mosquitto(tmp_path)), meters(count=1, interval="200ms")
    site["links"]["feed"] = {"protocol": "mqtt", "connect": mosquitto.address} | PLAIN
    site["devices"]["room"] = {"link": "feed"}
    agent.configure(journal={"max_size": "1MiB"}, **site).start()
    until(lambda: agent.link()["counts"].get("connections"), "the subscription")
    for number in range(1500):
        mosquitto.publish("t", {f"field_{number}_{it}_{'x' * 60}": it for it in range(30)})
    until(lambda: agent.link()["counts"].get("messages") == 1500, "every message", 90)
    assert agent.journal()["lastError"] is None
    agent.stop()
    agent.add_broker(broker).start()
    assert any(it["kind"] == "gap" for it in drain(agent, topic).values())
    polls = [it["values"]["p0"] for it in topic.readings("meter-1")]
    assert polls[0] == 1 and len(polls) >= polls[-1] - 1


@pytest.mark.parametrize("is_recent", [False, True])
def test_only_a_chirpstack_that_takes_an_expiry_is_sent_one(feed, agent, api, mosquitto, is_recent):
    agent.shim.sync_time()
    feed()
    radio = {"rssi": -57} | ({"nsTime": "2026-03-01T00:15:00Z"} if is_recent else {})
    mosquitto.publish(f"{EVENTS}/up", {"fPort": 1, "object": {"n": 1}, "rxInfo": [radio]})
    api.begin("room", "downlink", port=2, hex="01")
    assert ("expiresAt" in mosquitto.downlink(1)[1]) == is_recent


def test_the_things_stack_sends_once_and_one_that_it_drops_holds_up_no_other(feed, api, mosquitto):
    feed("tts", {"application": "app@ttn", "timeout": "500ms"}, {"room": {"address": "room"}})
    dropped, _ = (api.begin("room", "downlink", port=2, hex=it) for it in ["01", "02"])
    [downlink] = mosquitto.downlink(1)[1]["downlinks"]
    assert downlink["confirmed_retry"] == {"attempt": 1, "max_attempts": 1}
    assert "has not queued it" in api.outcome(dropped)["items"][0]["text"]
    assert mosquitto.downlink(2)[1]["downlinks"][0]["frm_payload"] == "Ag=="
