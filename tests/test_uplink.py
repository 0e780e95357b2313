"""Brokers that refuse, and what the agent tells the platform about itself."""

import json
import time

import pytest
from confluent_kafka import KafkaError

from harness import until
from harness.promise import declared, drain
from harness.proxy import Proxy
from harness.reports import until_error

OK, BAD = 0, KafkaError.INVALID_RECORD


@pytest.mark.parametrize("broker", ["one-partition"], indirect=True)
class TestRejections:
    @pytest.mark.parametrize(
        ("error", "named"),
        [
            (KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER, "sequence"),
            (KafkaError.TOPIC_AUTHORIZATION_FAILED, "needs Write on the topic"),
            (KafkaError.INVALID_TIMESTAMP, "LogAppendTime"),
        ],
        ids=["fatal", "not-authorised", "clock"],
    )
    def test_a_failure_is_named_and_nothing_is_skipped(
        self, agent, broker, topic, meters, error, named
    ):
        agent.configure(broker, **meters()).start()
        topic.readings("meter-1", 3)
        broker.answer_produce_with([error] * 3)
        until_error(agent, named)
        assert not declared(drain(agent, topic))

    def test_a_record_that_fails_alone_twice_is_quarantined(self, agent, broker, topic, meters):
        agent.configure(**meters(count=1, interval="10ms")).start()
        until(lambda: agent.journal()["lastSeq"] > 20, "a backlog of readings from seq 3 on")
        agent.stop()
        # The batch; then singly: seq 3 fails, 4 passes, 3 fails again; 5 fails only once.
        broker.answer_produce_with([BAD, OK, OK, BAD, OK, BAD, BAD])
        agent.configure(broker, kafka={"properties": {"linger.ms": 200}}).start()
        topic.matching(1, kind="gap")
        records = drain(agent, topic)
        assert declared(records) == declared(records, "rejected") == {3} and 3 not in records
        assert agent.status()["uplink"]["quarantined"] == 1

    def test_a_run_of_rejections_pauses_and_keeps_the_checkpoint(
        self, agent, broker, topic, backlog
    ):
        backlog(30)
        broker.answer_produce_with([BAD, OK] + [BAD] * 200)
        agent.configure(broker).start()
        until_error(agent, "rejects 10 records in a row")
        assert agent.journal()["ackedSeq"] == 1
        broker.answer_produce_with([])
        assert not declared(drain(agent, topic))

    def test_a_start_is_never_skipped(self, agent, broker, topic, backlog):
        backlog(5)
        broker.answer_produce_with([BAD] * 6)
        agent.configure(broker).start()
        until_error(agent, "rejects a start event")
        assert not declared(drain(agent, topic))


def test_an_oversize_record_blocks_nothing_and_can_be_shown_and_replayed(
    agent, broker, topic, meters
):
    sections = meters(count=2)
    points = [{"name": f"a_long_name_{it}", "register": f"holding:{it}"} for it in range(100)]
    sections["devices"]["meter-2"] |= {"points": points, "interval": "1h"}
    agent.configure(broker, kafka={"properties": {"message.max.bytes": 1000}}, **sections).start()
    # The inventory names those points too.
    _, gap = topic.matching(2, kind="gap", reason="rejected")
    topic.readings("meter-1", 40)
    _, kept = agent.cli("journal", "show", "--quarantined", "--json").stdout.splitlines()
    kept = json.loads(kept)
    assert "too large" in kept["error"] and kept["record"]["seq"] == gap["fromSeq"] == gap["toSeq"]
    assert "2 rejected" in agent.cli("status").stdout
    refused = agent.cli("journal", "replay", "--quarantined")
    assert refused.returncode == 3 and "too large" in refused.stderr
    agent.configure(broker)
    assert agent.cli("journal", "replay", "--quarantined").returncode == 0
    assert topic.readings("meter-2") == [kept["record"]]


def test_a_capped_drain_keeps_to_its_rate_and_tells_its_time_and_the_latest_values(
    agent, broker, topic, closing, backlog, meters
):
    last_seq, rate = backlog(1500, points=20), 4096
    proxy, status = closing(Proxy(broker)), broker.topic("status")
    kafka = {"max_bandwidth": "4KiB/s", "status_topic": "status", "status_interval": "1s"}
    agent.configure(proxy, kafka=kafka, **meters(count=1, interval="500ms")).start()
    began = time.monotonic()
    until(lambda: agent.journal()["ackedSeq"] > last_seq / 3, "a third of the drain")
    estimate = until(lambda: agent.status()["uplink"].get("drainSeconds"), "an estimate")
    told = time.monotonic()
    until(lambda: agent.journal()["ackedSeq"] > last_seq, "the drain", 90)
    ended = time.monotonic()
    assert 0.6 < max(proxy.bytes_sent.values()) / (ended - began) / rate < 1.25
    assert 0.3 < (ended - told) / estimate < 2
    agent.stop()
    records = topic.through(agent.journal()["lastSeq"])
    until(lambda: any(it.get("running") is False for it in status.fetch()), "the last heartbeat")
    latest = [it for it in status.values if it["kind"] == "latest"]
    assert len(latest) > 2 and all(it["seq"] > last_seq for it in latest)
    assert all(it | {"kind": "reading"} == records[it["seq"]] for it in latest)
    beats = [it for it in status.values if it["kind"] == "heartbeat"]
    assert len(beats) > 5 and beats[-1]["journal"]["ackedSeq"] == max(records)
    assert beats[3]["devices"] == {"online": 1, "offline": 0, "unknown": 0}
    assert {it.key() for it in status.messages} == {b"tenant-demo:gw-01", b"tenant-demo:meter-1"}


def test_the_configuration_hash_follows_the_file_but_not_its_secrets(agent, broker):
    status, hashes = broker.topic("status"), []
    for password, batch_size in [("a", 200), ("b", 200), ("b", 100)]:
        kafka = {"status_topic": "status", "batch_size": batch_size}
        agent.configure(broker, kafka=kafka | {"properties": {"sasl.password": password}})
        run_id = agent.start().journal()["runId"]
        agent.stop()
        beats = until(
            lambda id=run_id: [it for it in status.fetch() if it["journal"]["runId"] == id],
            "a beat",
        )
        hashes.append(beats[0]["configHash"])
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize(
    ("kafka", "named"),
    [
        ({"properties": {"acks": 0}}, "every replica"),
        ({"properties": {"retries": 0}}, "must be retried"),
        ({"properties": {"queue.buffering.max.messages": 10}}, "never fit"),
        ({"properties": {"max.in.flight": 6}}, "5 at most"),
        ({"max_bandwidth": "64kb/s"}, "bytes per second"),
        ({"status_topic": "telemetry.raw"}, "holds the records"),
    ],
)
def test_check_refuses_what_would_break_delivery(agent, kafka, named):
    answer = agent.configure(kafka={"brokers": "127.0.0.1:1"} | kafka).cli("check")
    assert answer.returncode == 2 and named in answer.stderr


def test_accepted_events_do_not_condemn_readings_that_are_all_rejected(agent, broker, meters):
    broker.topic("events")
    kafka = {"event_topic": "events", "properties": {"message.max.bytes": 1000}}
    agent.configure(broker, kafka=kafka, **meters(points=125)).start()
    until_error(agent, "rejects 10 records in a row")
    # That one is the inventory, which is too large as well.
    assert agent.status()["uplink"]["quarantined"] == 1 and agent.journal()["ackedSeq"] < 6
