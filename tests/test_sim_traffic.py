"""What `status` tells of the traffic with Kafka."""

import re
import time

from harness import until
from harness.proxy import Proxy
from harness.reports import until_acked


def test_status_counts_every_connection_with_its_headers(agent, broker, closing):
    broker.topic(), broker.topic("status")
    proxy = closing(Proxy(broker))
    until_acked(agent.configure(proxy, kafka={"status_topic": "status"}).start(), more=0)

    def is_counted():
        payload = proxy.bytes_sent.total() + proxy.bytes_received.total()
        # These exchanges are so small that their headers take about as much again.
        return payload + 200 * len(proxy.bytes_sent) < agent.status()["sim"]["bytes"] < 4 * payload

    until(is_counted, "the first connections to count")
    before = agent.status()["sim"]["bytes"]
    proxy.refuse()
    proxy.restore()
    until(lambda: agent.status()["sim"]["bytes"] > before + 1000, "new connections")
    until(is_counted, "the closed connections to count on")
    assert agent.status()["sim"]["monthBytes"] is None
    assert re.search(r"^SIM      [\d.]+ kB since the start$", agent.cli("status").stdout, re.M)
    chinese = agent.configure(proxy, gateway={"language": "zh"}).cli("status").stdout
    assert re.search(r"^流量  启动以来 [\d.]+ kB$", chinese, re.M)


def test_an_idle_gateway_falls_silent(agent, broker, closing):
    broker.topic(), broker.topic("status")
    proxy = closing(Proxy(broker))
    until_acked(agent.configure(proxy, kafka={"status_topic": "status"}).start(), more=0)

    def is_silent():
        before = proxy.bytes_sent.total()
        time.sleep(5)
        return proxy.bytes_sent.total() == before

    until(is_silent, "five seconds without a request")


def test_without_kafka_there_is_no_count(agent):
    assert "sim" not in agent.configure().start().status()
