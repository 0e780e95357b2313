"""Topics that change under a running agent, or that are set up badly."""

import json
import random

import pytest

from harness import until
from harness.apache_kafka import Kafka, tool
from harness.brokers import RAW_TOPIC
from harness.promise import declared
from harness.reports import assert_failures, audit, doctor, until_acked

pytestmark = pytest.mark.timeout(300)


def assert_replay_refills(agent):
    """Gives the ranges that were missing."""
    status, verdict = audit(agent.config)
    assert (status, verdict["expired"]) == (1, 0) and verdict["missing"] > 0
    ranges = [[it["fromSeq"], it["toSeq"]] for it in verdict["missingRanges"]]
    replay = agent.cli("journal", "replay", "--from-seq", ranges[0][0], "--to-seq", ranges[-1][1])
    assert replay.returncode == 0, replay.stderr
    status, verdict = audit(agent.config)
    assert (status, verdict["delivered"]) == (0, agent.journal()["lastSeq"])
    return ranges


def test_a_topic_that_is_made_again_on_another_broker(agent, meters, tmp_path, closing):
    cluster = closing(Kafka(tmp_path / "cluster", size=2))
    names = [RAW_TOPIC, "status"]
    for name in names:
        cluster.create(name, 1, replica_assignment=[[1]])
    cluster.restart()
    kafka = {"status_topic": "status", "status_interval": "1s"}
    gone = until_acked(agent.configure(cluster, kafka=kafka, **meters(interval="500ms")).start())
    assert cluster.held()[0].leader_epoch() > 0
    for name in names:
        cluster.delete(name)
        cluster.create(name, 1, replica_assignment=[[2]])
    until_acked(agent, more=5)
    until(lambda: cluster.held("status"), "a heartbeat", 90)
    agent.stop()
    [[first, last]] = assert_replay_refills(agent)
    assert first == 1 and last >= gone


def test_a_topic_that_gains_partitions(agent, kafka, meters):
    kafka.create(RAW_TOPIC, 1)
    properties = {"topic.metadata.refresh.interval.ms": 1000}
    until_acked(agent.configure(kafka, kafka={"properties": properties}, **meters(12)).start())
    kafka.add_partitions(RAW_TOPIC, 3)
    until(lambda: len({it.partition() for it in kafka.held()}) == 3, "every partition to be used")
    agent.stop()
    status, verdict = audit(agent.config)
    assert (status, verdict["delivered"]) == (0, agent.journal()["lastSeq"])


def test_compaction_is_named_and_what_it_took_can_be_sent_again(agent, kafka, meters):
    settings = {"cleanup.policy": "compact", "segment.ms": "500", "min.cleanable.dirty.ratio": "0"}
    kafka.create(RAW_TOPIC, 1, settings)
    expected = {f"kafka.topic_settings {RAW_TOPIC}": "cleanup.policy=compact -> Compaction keeps"}
    assert_failures(doctor(agent.configure(kafka, **meters(interval="200ms"))), expected)
    acked = until_acked(agent.start(), more=20)
    until(lambda: sum(it["seq"] <= acked for it in kafka.values()) < 5, "the compaction", 90)
    kafka.alter(RAW_TOPIC, {"cleanup.policy": "delete"})
    until_acked(agent, more=30)
    agent.stop()
    assert_replay_refills(agent)


def test_a_quota_only_slows_it(agent, broker, backlog):
    last_seq = backlog(1500, points=20)
    quota = ["--add-config", "producer_byte_rate=3000", "--entity-type", "clients"]
    where = ["--bootstrap-server", broker.inside, "--entity-name", "metergate"]
    tool("kafka-configs.sh", "--alter", *quota, *where)
    agent.configure(broker, kafka={"properties": {"compression.codec": "none"}})
    agent.start()
    until(lambda: agent.journal()["ackedSeq"] > 0 or broker.held(), "the first records")
    until(lambda: agent.status()["uplink"]["state"] == "down", "the quota to hold it back")
    assert agent.journal()["ackedSeq"] < last_seq
    tool("kafka-configs.sh", "--alter", "--delete-config", "producer_byte_rate", *quota[2:], *where)
    until_acked(agent, more=0, seconds=150)
    assert {it["seq"] for it in broker.values()} == set(range(1, last_seq + 2))


def test_a_small_message_limit_costs_only_the_records_that_do_not_fit(agent, kafka, meters):
    kafka.create(RAW_TOPIC, 1, {"max.message.bytes": "1500"})
    sections = meters(count=2, interval="20ms")
    names = [f"p{random.Random(it).getrandbits(96):x}" for it in range(120)]
    points = [{"name": name, "register": f"holding:{at}"} for at, name in enumerate(names)]
    sections["devices"]["meter-2"] |= {"points": points, "interval": "1h"}
    agent.configure(**sections).start()
    until(lambda: agent.journal()["lastSeq"] > 300, "a backlog")
    agent.stop()
    agent.configure(kafka)
    assert "max.message.bytes" in doctor(agent)[f"kafka.topic_settings {RAW_TOPIC}"]["message"]
    until_acked(agent.start(), more=1)
    agent.stop()
    kept = agent.cli("journal", "show", "--quarantined", "--json").stdout.splitlines()
    inventory, reading = (json.loads(it)["record"] for it in kept)
    seqs, records = {inventory["seq"], reading["seq"]}, {it["seq"]: it for it in kafka.values()}
    assert (inventory["event"], reading["deviceId"]) == ("inventory", "meter-2")
    assert declared(records, "rejected") == seqs
    assert records.keys() == set(range(1, agent.journal()["lastSeq"] + 1)) - seqs
    kafka.alter(RAW_TOPIC, {"max.message.bytes": "1000000"})
    until(lambda: agent.cli("journal", "replay", "--quarantined").returncode == 0, "the replay")
    assert audit(agent.config)[1]["delivered"] == agent.journal()["lastSeq"]


@pytest.mark.parametrize("flooded", ["another partition", "its own partition"])
def test_audit_takes_no_loss_for_what_retention_took_from_others(agent, broker, backlog, flooded):
    backlog(30)
    lines = agent.cli("journal", "export").stdout.splitlines()
    other = json.loads(lines[-1]) | {"gatewayId": "other"}
    flood = [(0, json.dumps(other | {"seq": seq})) for seq in range(1, 81)]
    own = [(1, line) for line in lines[:20] + lines[25:-1]]
    broker.produce_to(RAW_TOPIC, [*own, *flood, (int(flooded == "another partition"), lines[-1])])
    broker.expire(RAW_TOPIC, 0, 60)
    # On the gateway they would count as pending, since the broker has not acked them.
    agent.config.write_text(f'[kafka]\nbrokers = "{broker.address}"\n')
    for options in [[], ["--gateway", "gw-01"]]:
        answer = agent.cli("audit", "--json", *options)
        verdict = json.loads(answer.stdout)["gateways"][0]
        assert (answer.returncode, verdict["missing"], verdict["expired"]) == (1, 5, 0)
