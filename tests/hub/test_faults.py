"""The store, Redis, an instance and the agent each fail."""

import itertools
import time

import pytest

from harness import until
from harness.hub import device, double
from harness.proxy import Proxy

EVERY_10_S = {"active_power": double(interval="10s")}
DEVICES = {f"meter-{it}": device() for it in range(12)}


@pytest.mark.parametrize("fault", ["down", "frozen", "no-database"])
def test_a_failing_store_holds_up_only_history(hub, gateway, influx, redis, fault):
    history = {"influxdb": {"timeout": "1s"}}
    stream = (
        hub.catalog(EVERY_10_S).configure(history=history, redis=redis.settings).start().stream()
    )
    gateway.report(["a"], [0])
    hub.settle()

    fail, mend = {
        "down": (influx.close, influx.start),
        "frozen": (influx.freeze, influx.thaw),
        "no-database": (
            lambda: influx.query("DROP DATABASE telemetry"),
            lambda: influx.query("CREATE DATABASE telemetry"),
        ),
    }[fault]
    fail()
    for second in range(10, 41):
        gateway.report(["a"], [second])
        stream.until("a", second)
    until(lambda: hub.metric("write_failures_total") >= 5, "five attempts")
    until(lambda: hub.metric("lag", group="persistence") == 31, "the lag to show")
    until(lambda: hub.metric("lag", group="realtime") == 0, "the realtime group's commit")
    assert hub.lag() == 31
    assert hub.metric("oldest_age_seconds", group="persistence") >= 1
    status, health = hub.client(None).call("GET", "/readyz")
    assert status == 503 and "store history" in [it["cannot"] for it in health["problems"]]
    assert hub.gateway()["storedSeq"] == 1
    assert "attempt=4" in hub.log and "attempt=3" not in hub.log

    mend()
    hub.settle()
    assert influx.times("a")[-4:] == gateway.at(10, 20, 30, 40)
    assert not hub.broker.topic("telemetry.dlq").fetch()
    until(lambda: hub.json("/healthz") == {"ok": True}, "the problems to end")
    assert hub.gateway()["storedSeq"] == 32 and "can store history again" in hub.log


def test_a_stop_while_the_store_is_down_loses_nothing(hub, gateway, influx):
    hub.start()
    influx.close()
    gateway.report(["a"], range(5))
    until(lambda: "cannot store" in hub.log, "the failure")
    hub.stop()
    influx.start()
    hub.start().settle()
    assert influx.times("a") == gateway.at(*range(5))


def test_watermarks_outlive_a_restart(hub, gateway, influx):
    hub.catalog(EVERY_10_S).start()
    gateway.report(["a"], range(15))
    hub.settle()
    hub.stop()
    gateway.report(["a"], range(15, 31))
    hub.start().settle()
    assert influx.times("a") == gateway.at(0, 10, 20, 30)


@pytest.mark.parametrize("redis_fault", [None, "frozen"])
def test_an_instance_killed_in_mid_batch(new_hub, gateway, influx, redis, closing, redis_fault):
    proxy = closing(Proxy(influx))
    doomed, heir = (new_hub().catalog(EVERY_10_S, DEVICES) for _ in range(2))
    through_proxy = {"influxdb": {"url": f"http://{proxy.address}"}, "max_points_per_write": 2}
    doomed.configure(redis=redis.settings, history=through_proxy).start()
    heir.configure(redis=redis.settings).start()
    for hub in doomed, heir:
        until(lambda hub=hub: hub.metric("partitions", group="persistence") == 2, "its share")
    gateway.report(DEVICES, range(25))
    heir.settle()

    # Its first chunk is stored, and it never hears so.
    proxy.swallow(["acks"])
    gateway.report(DEVICES, range(25, 55))
    until(lambda: proxy.spoilt, "a write")
    doomed.kill()
    assert heir.lag() > 0
    if redis_fault:
        redis.freeze()
    gateway.report(DEVICES, range(55, 101))
    heir.settle()

    stream = heir.stream()
    for name in DEVICES:
        assert influx.times(name) == gateway.at(*range(0, 101, 10))
        stream.until(name, 100)


def test_from_the_agent_through_an_outage_and_a_kill(hub, agent, broker, influx, meters, closing):
    proxy, sections = closing(Proxy(broker)), meters(count=2, interval="100ms")
    devices = {"meter-1": device(), "meter-2": device(p0={"interval": "2s"})}
    hub.catalog({"p0": {"type": "long", "interval": "1s"}}, devices).start()
    agent.configure(proxy, **sections).start()
    until(lambda: agent.journal()["ackedSeq"] > 20, "the first readings")
    proxy.swallow(["acks"])
    time.sleep(3)
    proxy.refuse()
    agent.kill()
    agent.start()
    time.sleep(3)
    proxy.restore()
    waiting = agent.journal()["lastSeq"]
    until(lambda: agent.journal()["ackedSeq"] > waiting, "the backlog")
    agent.stop()
    records = broker.topic().through(agent.journal()["lastSeq"]).values()
    hub.settle()

    assert hub.metric("records_total", fate="resent") > 0
    for name, interval in [("meter-1", 1000), ("meter-2", 2000)]:
        sent = [it for it in records if it["deviceId"] == name and "values" in it]
        sent = [(it["sourceTs"], it["values"]["p0"], it["runId"], it["seq"]) for it in sent]
        rows = [(it["time"], it["p0"], it["runId"], it["seq"]) for it in influx.rows(deviceId=name)]
        assert len(rows) >= 3 and set(rows) <= set(sent)
        assert all(b[0] - a[0] >= 0.9 * interval for a, b in itertools.pairwise(rows))
        assert all(any(0 <= it[0] - row[0] < interval for row in rows) for it in sent)
    assert len(influx.rows("events", event="start")) == 2
    assert not broker.topic("telemetry.dlq").fetch()
