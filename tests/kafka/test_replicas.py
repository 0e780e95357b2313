"""Three brokers, three replicas, and min.insync.replicas=2."""

import time

import pytest

from harness import until
from harness.brokers import RAW_TOPIC
from harness.proxy import Proxy
from harness.reports import audit, doctor, until_acked, until_error

SAFE = {"min.insync.replicas": "2"}
pytestmark = pytest.mark.timeout(500)


def assert_nothing_is_lost(agent, cluster):
    until_acked(agent)
    agent.stop()
    acked = agent.journal()["ackedSeq"]
    assert {it["seq"] for it in cluster.values()} >= set(range(1, acked + 1))
    status, verdict = audit(agent.config)
    assert (status, verdict["missing"], verdict["declaredLost"]) == (0, 0, 0)


def test_a_leader_killed_in_a_drain_and_a_rolling_restart(agent, cluster, backlog, meters):
    cluster.create(RAW_TOPIC, settings=SAFE)
    last_seq = backlog(2500, points=20)
    agent.configure(cluster, kafka={"max_bandwidth": "8KiB/s"}, **meters(interval="200ms")).start()
    until(lambda: agent.journal()["ackedSeq"] > 200, "the drain to begin", 90)
    leader = cluster.partitions()[cluster.held()[-1].partition()].leader
    cluster.kill(leader)
    assert agent.journal()["ackedSeq"] < last_seq
    until_acked(agent, seconds=150)
    assert doctor(agent)[f"kafka.replicas {RAW_TOPIC}"]["message"] == "2 of 3 in sync"
    cluster.start(leader)
    for node in [1, 2, 3]:
        cluster.until_in_sync()
        cluster.stop(node)
        until_acked(agent)
        cluster.start(node)
    assert_nothing_is_lost(agent, cluster)


def test_too_few_replicas_are_named_and_cost_no_more_than_max_bandwidth(
    agent, cluster, meters, closing
):
    rate = 2048
    cluster.create(RAW_TOPIC, settings=SAFE)
    sections = meters(interval="100ms", points=20)
    until_acked(agent.configure(cluster, kafka={"max_bandwidth": "2KiB/s"}, **sections).start())
    cluster.stop(2), cluster.stop(3)
    until_error(agent, "min.insync.replicas", 60)
    checks = doctor(agent)
    assert "1 of 3 in sync, and min.insync" in checks[f"kafka.replicas {RAW_TOPIC}"]["message"]
    assert "min.insync.replicas" in checks["kafka.upload"]["message"]

    agent.stop()
    proxy = closing(Proxy(cluster))
    agent.configure(proxy, kafka={"max_bandwidth": "2KiB/s"}, **sections).start()
    began, causes = time.monotonic(), set()
    until_error(agent, "min.insync.replicas", 60)
    while time.monotonic() - began < 30:
        causes.add(agent.status()["uplink"]["lastError"])
        time.sleep(0.5)
    assert len(causes) == 1
    assert rate < proxy.bytes_sent.total() < 1.1 * rate * (time.monotonic() - began)

    agent.stop()
    agent.configure(cluster, **sections).start()
    until_error(agent, "min.insync.replicas", 60)
    cluster.start(2, 3)
    assert_nothing_is_lost(agent, cluster)
