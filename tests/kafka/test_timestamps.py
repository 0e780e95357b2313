"""No clock of a box makes Kafka refuse its records, or expire them early."""

import time

import pytest

from harness import until
from harness.brokers import RAW_TOPIC
from harness.reports import audit, until_acked

DAY, RETENTION = 86_400, 12
# How far each is off, in seconds, and whether the kernel calls it synced.
CLOCKS = {
    "in 1970": (600 - time.time(), False),
    "9 days behind": (-9 * DAY, False),
    "9 days behind and synced": (-9 * DAY, True),
    "2 h ahead": (7200, False),
    "a year ahead and synced": (365 * DAY, True),
}
pytestmark = pytest.mark.timeout(400)


def set_clock(agent, name):
    shift, agent.shim.is_synced = CLOCKS[name]
    agent.shim.shift_s = round(shift)


def test_a_default_topic_keeps_what_any_clock_sends(agent, broker, meters):
    broker.create("status")
    agent.configure(broker, kafka={"status_topic": "status"}, **meters(count=1))
    for name in CLOCKS:
        set_clock(agent, name)
        until_acked(agent.start())
        agent.stop()
    assert agent.cli("journal", "replay", "--from-seq", 1, "--to-seq", 3).returncode == 0
    time.sleep(2)
    assert {it["seq"] for it in broker.values()} == set(range(1, agent.journal()["lastSeq"] + 1))
    assert len({it["journal"]["runId"] for it in broker.values("status")}) == len(CLOCKS)


def test_a_topic_that_has_timestamps_gets_ones_near_the_true_time(agent, kafka, meters):
    # A clock that is synced and behind is believed here, and the manual says so.
    for name in CLOCKS.keys() - {"9 days behind and synced"}:
        topic = name.replace(" ", "-")
        kafka.topic(topic, partitions=1)
        kafka.produce(topic, ["from another producer"])
        set_clock(agent, name)
        until_acked(agent.configure(kafka, kafka={"raw_topic": topic}, **meters(count=1)).start())
        agent.stop()
        assert agent.cli("journal", "replay", "--from-seq", 1, "--to-seq", 1).returncode == 0
        errors = [it.timestamp()[1] / 1000 - time.time() for it in kafka.held(topic)]
        assert len(errors) > 2 and min(errors) > -150 and max(errors) < 3600, name


@pytest.mark.parametrize("first", ["this gateway", "another producer"])
def test_a_message_with_the_right_time_takes_no_later_one_with_it(agent, kafka, meters, first):
    kafka.topic(RAW_TOPIC, partitions=1)
    agent.configure(kafka, **meters(count=1, interval="200ms"))
    agent.shim.sync_time()
    if first == "this gateway":
        until_acked(agent.start())
        agent.stop()
    else:
        kafka.produce(RAW_TOPIC, ["from another producer"])
    set_clock(agent, "9 days behind")
    acked = [until_acked(agent.start())]
    kafka.alter(RAW_TOPIC, {"retention.ms": str(1000 * RETENTION)})
    for _ in range(2 * RETENTION):
        time.sleep(1)
        acked.append(agent.journal()["ackedSeq"])
        held = {it.offset() for it in kafka.held()}
        assert len(held) >= acked[-1] - acked[0]
    agent.stop()
    until(lambda: not kafka.held(), "retention to take them in the end")
    status, verdict = audit(agent.config)
    assert (status, verdict["expired"]) == (0, agent.journal()["lastSeq"])
