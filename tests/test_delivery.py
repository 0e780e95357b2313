"""From the journal to the topic, through outages and crashes."""

import collections
import json
import time

import pytest

from harness import until
from harness.promise import assert_starts_form_a_chain
from harness.proxy import Proxy

BOTH_BROKERS = pytest.mark.parametrize("broker", ["mock", "kafka"], indirect=True)


def java_partition(key, partitions):
    """Kafka's default partitioner: murmur2 with its seed, made positive."""
    m, mask = 0x5BD1E995, 0xFFFFFFFF
    whole = len(key) // 4 * 4
    h = 0x9747B28C ^ len(key)
    for at in range(0, whole, 4):
        k = int.from_bytes(key[at : at + 4], "little") * m & mask
        h = h * m & mask ^ (k ^ k >> 24) * m & mask
    if key[whole:]:
        h = (h ^ int.from_bytes(key[whole:], "little")) * m & mask
    h = (h ^ h >> 13) * m & mask
    return ((h ^ h >> 15) & 0x7FFFFFFF) % partitions


@BOTH_BROKERS
def test_a_backlog_arrives_whole_keyed_and_in_batches(agent, broker, topic, meters):
    sections = meters(count=12)
    agent.configure(**sections).start()
    until(lambda: agent.journal()["backlog"] > 650, "a backlog")
    agent.stop()
    agent.configure(broker, **sections).start()
    until(lambda: agent.journal()["ackedSeq"] > 650, "the acks")
    agent.stop()
    journal = agent.journal()
    assert journal["backlog"] == 0
    records = topic.through(journal["lastSeq"])
    assert len(topic.messages) == journal["lastSeq"]
    assert_starts_form_a_chain(records)
    batches = collections.defaultdict(set)
    for record, message in zip(topic.values, topic.messages, strict=True):
        assert message.key().decode() == f"tenant-demo:{record['deviceId']}"
        assert message.partition() == java_partition(message.key(), topic.partitions)
        batches[dict(message.headers())["batchId"]].add(record["seq"])
    assert sorted(batches.values(), key=min)[:3] == [
        set(range(first, first + 200)) for first in [1, 201, 401]
    ]
    reading = topic.readings("meter-1")[0]
    assert reading["sourceTs"] == reading["ingestTs"] == pytest.approx(time.time() * 1e3, abs=2e5)
    assert (reading["schemaVersion"], reading["gatewayId"]) == ("1.0", "gw-01")


@BOTH_BROKERS
@pytest.mark.parametrize("killed", [False, True], ids=["running", "kill-9"])
@pytest.mark.parametrize("outage", ["refuse", "swallow"])
def test_an_outage_loses_nothing(agent, broker, topic, closing, meters, outage, killed):
    proxy = closing(Proxy(broker))
    agent.configure(proxy, **meters(interval="200ms")).start()
    until(lambda: agent.journal()["ackedSeq"] > 20, "the first acks")
    getattr(proxy, outage)()
    until(lambda: agent.status()["uplink"]["state"] == "down", "the outage to show")
    until(lambda: agent.journal()["backlog"] > 50, "a backlog")
    if killed:
        committed = agent.journal()["lastSeq"]
        agent.kill()
        assert agent.journal()["lastSeq"] >= committed
        agent.start()
        until(lambda: agent.journal()["lastSeq"] > committed + 30, "more records")
    waiting = agent.journal()
    topic.through(waiting["ackedSeq"])
    assert waiting["lastSeq"] not in topic.records()
    proxy.restore()
    until(lambda: agent.journal()["ackedSeq"] >= waiting["lastSeq"], "the drain", 90)
    uplink = agent.status()["uplink"]
    assert (uplink["state"], uplink["lastError"]) == ("up", None)
    until(lambda: agent.journal()["backlog"] < 50, "what came in meanwhile")
    assert agent.status()["uplink"] == {"state": "up", "lastError": None}
    agent.stop()
    records = topic.through(agent.journal()["lastSeq"])
    assert_starts_form_a_chain(records)
    if not killed:
        polls = sorted(it["values"]["p0"] for it in records.values() if "values" in it)
        assert polls == list(range(1, len(polls) + 1))


def test_records_whose_acks_were_lost_are_resent_with_the_same_bytes(
    agent, broker, topic, closing, meters
):
    proxy = closing(Proxy(broker))
    agent.configure(proxy, **meters()).start()
    until(lambda: agent.journal()["ackedSeq"] > 20, "the first acks")
    proxy.swallow(["acks"])
    until(lambda: agent.journal()["backlog"] > 100, "a backlog")
    assert max(topic.records()) > agent.journal()["ackedSeq"]
    agent.kill()
    proxy.restore()
    # What was committed keeps its ids, whatever the file says now.
    agent.configure(proxy, gateway={"tenant": "renamed"}).start().stop()
    records = topic.through(agent.journal()["lastSeq"])
    assert len(topic.messages) > len(records)


def test_memory_stays_flat_through_an_outage(agent, broker, closing, meters):
    proxy = closing(Proxy(broker))
    agent.configure(proxy, **meters(count=5, interval="10ms", points=125)).start()
    until(lambda: agent.journal()["ackedSeq"] > 100, "the first acks")
    proxy.swallow()
    until(lambda: agent.journal()["backlog"] > 2500, "a backlog", 80)
    before = agent.resident_kib()
    # Held in memory as JSON, these 3,000 would take 5 MB.
    until(lambda: agent.journal()["backlog"] > 5500, "a longer backlog", 80)
    assert agent.resident_kib() - before < 1024
    assert len(agent.log.splitlines()) < 15


def test_a_missing_topic_is_named_and_waited_for(agent, kafka):
    agent.configure(kafka).start()
    until(lambda: "telemetry.raw" in (agent.status()["uplink"]["lastError"] or ""), "the error")
    assert agent.journal()["ackedSeq"] == 0
    kafka.topic().events("start")


def test_events_can_have_a_topic_of_their_own(agent, broker, topic, meters):
    events = broker.topic("events.gw-01")
    agent.configure(broker, kafka={"event_topic": "events.{gatewayId}"}, **meters(count=1)).start()
    topic.readings("meter-1", 3)
    assert [it["event"] for it in events.matching(3)] == ["start", "inventory", "online"]
    assert {record["kind"] for record in topic.records().values()} == {"reading"}


def test_upload_interval_holds_readings_back_until_the_stop(agent, broker, topic, meters):
    agent.configure(broker, kafka={"upload_interval": "1h"}, **meters(count=1)).start()
    topic.events("online")
    until(lambda: agent.journal()["backlog"] >= 30, "readings to gather")
    agent.stop()
    topic.through(agent.journal()["lastSeq"])


def test_a_stop_commits_what_was_polled_on_a_slow_disk(agent, meters):
    shim, site = agent.shim, meters(count=1, interval="100ms")
    agent.configure(**site).start().until_state("meter-1", "online")
    shim.sync_ms = 4000
    time.sleep(5)
    polled = len(site.bus.requests) - 1
    agent.process.terminate()
    assert agent.process.wait(70) == 0, agent.log
    records = map(json.loads, agent.cli("journal", "export").stdout.splitlines())
    assert {it["values"]["p0"] for it in records if "values" in it} >= set(range(1, polled + 1))
