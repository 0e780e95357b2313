"""An idle gateway lets the broker hold its fetch for 56 s. No command may wait for that."""

import time

import pytest

from harness import until
from harness.proxy import Proxy

COMMANDS, RESULTS = "commands", "results"
TOPICS = {"command_topic": COMMANDS, "result_topic": RESULTS}
WELL_WITHIN_A_FETCH = 20
pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def proxy(broker, closing):
    broker.topic(COMMANDS, partitions=3), broker.topic(RESULTS)
    return closing(Proxy(broker))


def until_silent(proxy):
    def is_silent():
        before = proxy.bytes_sent.total()
        time.sleep(4)
        return proxy.bytes_sent.total() == before

    until(is_silent, "the gateway to stop asking")


def run_on(broker, partitions, name, seconds=WELL_WITHIN_A_FETCH):
    read = {"tenantId": "tenant-demo", "gatewayId": "gw-01", "deviceId": "boiler"}
    read |= {"action": "read", "items": ["flow"], "expiresAt": int(time.time() + 3600) * 1000}
    for partition in partitions:
        answer = {"cmdId": f"{name}-{partition}", "state": "succeeded"}
        broker.produce_to(COMMANDS, [(partition, read | {"cmdId": answer["cmdId"]})])

        def is_answered(answer=answer):
            return any(answer.items() <= it.items() for it in broker.topic(RESULTS).fetch())

        until(is_answered, answer["cmdId"], seconds)


def test_every_partition_is_heard_at_once_and_a_new_one_in_a_minute(proxy, broker, boiler, agent):
    boiler(broker=proxy, kafka=TOPICS)
    until_silent(proxy)
    run_on(broker, range(3), "idle")
    until_silent(proxy)
    broker.add_partitions(COMMANDS, 4)
    run_on(broker, [3], "added", 70)
    until_silent(proxy)
    agent.stop()
    assert "cannot read commands" not in agent.log


def test_an_idle_gateway_keeps_its_connections_through_a_whole_fetch(proxy, boiler):
    boiler(broker=proxy, kafka=TOPICS)
    until_silent(proxy)
    connections = len(proxy.connections)
    time.sleep(65)
    assert len(proxy.connections) == connections


def test_commands_are_heard_after_an_outage_and_on_a_remade_topic(proxy, broker, boiler, agent):
    # The outage is over long before the fetch would time out.
    boiler(broker=proxy, kafka=TOPICS | {"properties": {"socket.timeout.ms": 5000}})
    until_silent(proxy)
    proxy.swallow()
    proxy.spoilt.update(proxy.connections)
    assert agent.cli("read", "boiler", "flow").returncode == 0
    until(lambda: agent.status()["uplink"]["state"] == "down", "the outage")
    proxy.restore()
    until(lambda: agent.status()["uplink"]["state"] == "up", "the return", 90)
    run_on(broker, range(3), "back")
    until_silent(proxy)
    broker.delete(COMMANDS)
    broker.topic(COMMANDS, partitions=3)
    run_on(broker, range(3), "remade", 70)
