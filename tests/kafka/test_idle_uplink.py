"""The uplink's state while there is nothing to send."""

import time
import urllib.request

import pytest

from harness import free_port, until
from harness.apache_kafka import Kafka
from harness.proxy import Proxy
from harness.reports import until_acked

pytestmark = pytest.mark.timeout(300)


def state(agent):
    return agent.status()["uplink"]["state"]


def test_a_broker_that_goes_away_shows_within_30_s(agent, broker):
    port = free_port()
    agent.configure(broker, http={"listen": f"127.0.0.1:{port}", "token": "token"}).start()
    until_acked(agent, more=0)
    with broker.frozen():
        # Nobody looks meanwhile, so the first answer has to be right.
        time.sleep(25)
        request = urllib.request.Request(f"http://127.0.0.1:{port}/metrics")
        request.add_header("Authorization", "Bearer token")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            assert b"\nmetergate_uplink_up 0\n" in answer.read()
        until(lambda: state(agent) == "down", "the outage to be named")
    until(lambda: agent.status()["uplink"] == {"state": "up", "lastError": None}, "the return")
    broker.kill()
    until(lambda: state(agent) != "up", "the kill to show", 30)
    until(lambda: "refused" in (agent.status()["uplink"]["lastError"] or ""), "its cause")
    broker.start()
    until(lambda: state(agent) == "up", "the return")
    assert agent.journal()["lastSeq"] == 1


def test_an_idle_connection_that_kafka_closes_is_no_outage(agent, tmp_path, closing):
    kafka = closing(Kafka(tmp_path / "kafka", settings={"connections.max.idle.ms": 4000}))
    kafka.topic()
    proxy = closing(Proxy(kafka))
    until_acked(agent.configure(proxy).start(), more=0)
    connections, end = len(proxy.connections), time.monotonic() + 45
    while time.monotonic() < end:
        assert state(agent) == "up"
        time.sleep(0.5)
    assert len(proxy.connections) > connections and "down" not in agent.log


def test_the_check_costs_nothing_unless_somebody_looks(agent, broker, closing):
    proxy = closing(Proxy(broker))
    until_acked(agent.configure(proxy).start(), more=0)

    def spent():
        return proxy.bytes_sent.total() + proxy.bytes_received.total()

    time.sleep(2)
    before = spent()
    time.sleep(25)
    assert spent() == before
    assert [state(agent) for _ in range(10)] == ["up"] * 10
    assert 0 < spent() - before < 200
