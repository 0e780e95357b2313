"""Readers whose offsets come to name other messages, and hubs that share the work."""

import threading
import time

import pytest

from harness import until
from harness.brokers import RAW_TOPIC
from harness.hub import DLQ_TOPIC, Gateway, device

COMMANDS, RESULTS = "commands", "results"
TOPICS = {"command_topic": COMMANDS, "result_topic": RESULTS}
pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def site(boiler, kafka):
    """A gateway whose topics have one partition each, and have been through a restart."""
    for name in [RAW_TOPIC, DLQ_TOPIC, COMMANDS, RESULTS]:
        kafka.topic(name, partitions=1)
    kafka.restart()
    return boiler(broker=kafka, kafka=TOPICS, gateway={"trust_clock": True})


@pytest.fixture
def broker(kafka):
    return kafka


def send(kafka, *values, point="mode"):
    address = {"tenantId": "tenant-demo", "gatewayId": "gw-01", "deviceId": "boiler"}
    write = address | {"action": "write", "expiresAt": int(time.time() + 3600) * 1000}
    kafka.produce(COMMANDS, [write | {"cmdId": f"c{it}", "values": {point: it}} for it in values])


def until_results(kafka, *values):
    """Gives the id and state of every result."""

    def results():
        return [(it["cmdId"], it["state"]) for it in kafka.values(RESULTS)]

    wanted = {f"c{it}" for it in values}
    until(lambda: wanted <= dict(results()).keys(), f"the results of {wanted}", 100)
    return results()


def written(bus):
    return [request.count for request in bus.writes]


@pytest.mark.parametrize("is_running", [False, True], ids=["stopped", "running"])
def test_after_a_lost_tail_new_commands_run_and_a_refused_one_does_not(
    site, agent, kafka, is_running
):
    send(kafka, *range(20, 30), 1, point="flow")
    until_results(kafka, 1)
    size = kafka.log_size(COMMANDS)
    agent.sections["devices"]["boiler"]["points"][0]["writable"] = True
    assert agent.configure(kafka, **agent.sections).cli("reload").returncode == 0
    send(kafka, 2, 3, 4)
    until_results(kafka, 2, 3, 4)
    if not is_running:
        agent.stop()
    kafka.lose_tail(COMMANDS, size)
    # The log now ends just at the last message that was read.
    send(kafka, 5, 6)
    if not is_running:
        agent.start()
    results = until_results(kafka, 5, 6)
    assert written(site) == [2, 3, 4, 5, 6]
    assert [state for name, state in results if name == "c1"] == ["failed"]


@pytest.mark.parametrize("is_running", [False, True], ids=["stopped", "running"])
def test_a_command_topic_that_is_made_again_is_read_whole(site, agent, kafka, is_running):
    send(kafka, 1, 2, 3)
    until_results(kafka, 1, 2, 3)
    assert kafka.held(COMMANDS)[0].leader_epoch() > 0
    if not is_running:
        agent.stop()
    kafka.delete(COMMANDS)
    kafka.topic(COMMANDS, partitions=1)
    send(kafka, *range(11, 16))
    if not is_running:
        agent.start()
    until_results(kafka, *range(11, 16))
    assert written(site) == [1, 2, 3, *range(11, 16)]


def test_a_command_on_a_new_partition_runs(site, kafka):
    send(kafka, 1)
    until_results(kafka, 1)
    kafka.add_partitions(COMMANDS, 2)
    kafka.topics[COMMANDS].partitions = 2
    send(kafka, 2, 3)
    until_results(kafka, 2, 3)
    assert sorted(written(site)) == [1, 2, 3]


@pytest.mark.parametrize("is_running", [False, True], ids=["stopped", "running"])
def test_after_a_lost_tail_the_hub_stores_the_new_records(site, kafka, hub, influx, is_running):
    def report(seconds):
        gateway = Gateway(kafka)
        gateway.epoch, gateway.seqs = epoch, iter(range(seconds[0] + 1, 1000))
        gateway.report(["a"], seconds)
        return gateway.at(*seconds)

    epoch = Gateway(kafka).epoch
    hub.trust().start()
    kept = report(range(100))
    size = kafka.log_size(RAW_TOPIC)
    lost = report(range(100, 130))
    until(lambda: influx.times("a") == kept + lost, "the first readings", 90)
    hub.settle()
    hub.freeze() if is_running else hub.stop()
    kafka.lose_tail(RAW_TOPIC, size)
    new = report(range(130, 190))
    hub.thaw() if is_running else hub.start()
    until(lambda: influx.times("a") == kept + lost + new, "the new readings", 90)
    assert not kafka.held(DLQ_TOPIC)


def test_the_hub_follows_topics_that_are_made_again(site, kafka, hub, influx):
    hub.catalog(devices={"a": device(), "boiler": device(None)}).configure(kafka=TOPICS).start()
    gateway, stream = Gateway(kafka), hub.stream()
    gateway.report(["a", "stranger"], range(5))
    stream.until("a", 4), hub.letters(5)
    assert hub.api.run("boiler", "write", values={"mode": 1})["state"] == "succeeded"
    for name in [RAW_TOPIC, DLQ_TOPIC, COMMANDS, RESULTS]:
        kafka.delete(name)
        kafka.topic(name, partitions=1)
    gateway.producer = Gateway(kafka).producer
    gateway.report(["a", "stranger"], range(5, 20))
    until(lambda: influx.times("a") == gateway.at(*range(20)), "the new readings", 90)
    assert len(hub.letters(15)) >= 15
    seconds = iter(range(20, 2000))
    until(lambda: gateway.report(["a"], [next(seconds)]) and stream.values("a")[-1] >= 20, "live")
    write = {"cmdId": "after", "values": {"mode": 2}, "ttlMs": 300_000, "waitMs": 10_000}
    until(lambda: hub.api.post("boiler", "write", **write)[0] == 200, "a command's result", 150)
    assert written(site) == [1, 2]


def test_commands_and_readings_go_on_through_rebalances(boiler, kafka, new_hub, influx):
    for name in [RAW_TOPIC, COMMANDS, RESULTS]:
        kafka.topic(name)
    bus = boiler(broker=kafka, kafka=TOPICS, gateway={"trust_clock": True})
    names, gateway, stop, seconds = list("abcdef"), Gateway(kafka), threading.Event(), []
    devices = {name: device() for name in names} | {"boiler": device(None)}
    first, second = (new_hub().catalog(devices=devices).configure(kafka=TOPICS) for _ in range(2))

    def feed():
        while len(seconds) < 1500 and not stop.wait(0.2):
            gateway.report(names, [len(seconds)])
            seconds.append(len(seconds))

    def write(value, through, asking):
        answer = through.api.run("boiler", "write", values={"mode": value}, cmdId=f"c{value}")
        assert answer["state"] == "succeeded" and asking.api.outcome(f"c{value}") == answer

    def until_shares(*hubs):
        def shares():
            return [hub.metric("partitions", group="persistence") for hub in hubs]

        until(lambda: sum(shares()) == 3 and all(shares()), "the partitions to be shared", 90)

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    try:
        write(1, first.start(), first)
        write(2, second.start(), first)
        until_shares(first, second)
        write(3, first, second)
        first.kill()
        write(4, second, second)
        until_shares(second)
        write(5, first.start(), second)
        until_shares(first, second)
        second.stop()
        write(6, first, first)
    finally:
        stop.set()
        feeder.join()
    first.settle()
    assert written(bus) == [1, 2, 3, 4, 5, 6]
    assert all(influx.times(name) == gateway.at(*seconds) for name in names)
