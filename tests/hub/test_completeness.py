"""Whether a gateway is alive and all of its records are here, and who is told if not."""

import base64
import hmac
import json
import re

import pytest

from harness import until
from harness.brokers import RAW_TOPIC
from harness.hub import now_ms
from harness.proxy import Proxy
from harness.stores import Receiver

STATUS, SECRET = "gateway.status", "a secret of some length"
NAMES = [f"meter-{it}" for it in range(12)]
pytestmark = pytest.mark.timeout(300)


def counts(hub):
    return [hub.gateway()[it] for it in ["storedSeq", "missing"]]


@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_what_retention_took_is_counted_exactly_by_every_instance(new_hub, gateway, broker, store):
    broker.topic(STATUS)
    hubs = [new_hub().trust().configure(kafka={"status_topic": STATUS}).start() for _ in range(2)]
    until(lambda: all(it.metric("partitions", group="persistence") for it in hubs), "their shares")
    gateway.send([gateway.event("start", {"previous": None})])
    gateway.report(NAMES, range(20))
    until(lambda: all(counts(it) == [241, 0] for it in hubs), "the first records")
    for hub in hubs:
        hub.settle()
        hub.stop()
    gateway.report(NAMES, range(20, 120))
    held = broker.held()
    removed = [
        it for it in held if it.partition() == 0 or (it.partition() == 1 and it.offset() < 200)
    ]
    for partition in 0, 1:
        broker.expire(
            RAW_TOPIC,
            partition,
            max(it.offset() for it in removed if it.partition() == partition) + 1,
        )
    lost = sorted(
        (it for it in (json.loads(it.value()) for it in removed) if it["seq"] > 241),
        key=lambda it: it["seq"],
    )
    gateway.send([gateway.heartbeat(1441)], STATUS)
    expected = [lost[0]["seq"] - 1, len(lost)]
    for hub in hubs:
        hub.start()
    until(lambda: all(counts(it) == expected for it in hubs), f"{expected}", 90)
    assert hubs[0].metric("gateway_missing", gateway="gw-01") == len(lost) > 100
    assert hubs[1].gateway()["missingRanges"][0]["toSeq"] == lost[-1]["seq"]
    hubs[0].kill()
    hubs[1].stop()
    hub = hubs[0].start()
    until(lambda: counts(hub) == expected, "the count, after a restart")
    gateway.send(lost)
    until(lambda: counts(hub) == [1441, 0], "the gateway's replay", 90)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_only_what_was_acked_and_is_neither_here_nor_declared_is_missing(
    hub, gateway, broker, store
):
    def until_counts(acked, expected):
        gateway.send([gateway.heartbeat(acked)], STATUS)
        until(lambda: counts(hub) == expected, f"{expected}")

    broker.topic(STATUS)
    hub.configure(kafka={"status_topic": STATUS}).start()
    records = [
        gateway.event("start", {"previous": None}),
        *(gateway.reading("a", it) for it in range(19)),
    ]
    records[3] |= {"deviceId": "stranger"}
    records[4] |= {"kind": "forecast", "fromSeq": 1, "toSeq": 99, "reason": "none"}
    records[8] |= {"ct": 0}
    records[9] |= {"kind": "gap", "fromSeq": 1, "toSeq": 2**64 - 1, "reason": "damaged"}
    gap = gateway.record("gw-01", 0, kind="gap", fromSeq=6, toSeq=8, reason="journal_full")
    gateway.send(it for it in [*records, gap] if it["seq"] not in (6, 7, 8, 11, 18))
    until_counts(15, [10, 1])
    until_counts(25, [10, 6])
    start = gateway.event(
        "start", {"previous": {"runId": gap["runId"], "seq": 30}}, runId="next", seq=31
    )
    gateway.send([start, records[10]])
    gateway.send([gateway.heartbeat(0, journal={"runId": "next", "ackedSeq": 31})], STATUS)
    until(lambda: counts(hub) == [17, 10], "the end of the run before")
    assert hub.gateway()["deadLetters"] == 3
    wiped = {"runId": "wiped", "ackedSeq": 7, "backlog": 0}
    gateway.send([gateway.heartbeat(0, journal=wiped)], STATUS)
    until(lambda: counts(hub) == [0, 17], "a new journal, of which nothing has come")


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_new_runs_heartbeat_may_speak_of_the_backlog_before_it(hub, gateway, broker, store):
    broker.topic(STATUS)
    hub.configure(kafka={"status_topic": STATUS}).start().stop()
    records = [
        gateway.event("start", {"previous": None}),
        *(gateway.reading("a", it) for it in range(69)),
    ]
    gateway.send(records[:40] + records[41:])
    gateway.send(
        [gateway.heartbeat(0, journal={"runId": "next", "ackedSeq": 80, "backlog": 9})], STATUS
    )
    hub.start()
    until(lambda: counts(hub) == [40, 11], "the hole, and what it has acked beyond")
    previous = {"previous": {"runId": records[0]["runId"], "seq": 70}}
    gateway.send([records[40], gateway.event("start", previous, runId="next")])
    gateway.send(gateway.reading("a", it, runId="next") for it in range(70, 79))
    until(lambda: counts(hub) == [80, 0], "its replay")


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_events_on_a_topic_that_the_hub_does_not_read_are_missing(
    hub, agent, broker, meters, store
):
    events = broker.topic("gateway.events")
    hub.trust().start()
    agent.configure(broker, kafka={"event_topic": events.name}, **meters(count=1)).start()
    until(lambda: agent.journal()["ackedSeq"] > 20, "readings")
    agent.stop()
    last = max(broker.topic().records())
    until(lambda: counts(hub) == [0, sum(it < last for it in events.records())], "the count")


def test_what_an_earlier_hub_has_read_is_not_missing(new_hub, gateway, broker):
    broker.topic(STATUS)
    gateway.report(["a"], range(10))
    earlier = new_hub().configure(history={"influxdb": None}).start()
    earlier.settle()
    earlier.stop()
    hub = new_hub().configure(kafka={"status_topic": STATUS}).start()
    until(lambda: hub.metric("partitions", group="persistence"), "the group")
    gateway.send(gateway.reading("a", 20, seq=it, ingestTs=now_ms()) for it in [11, 12, 14])
    gateway.send([gateway.heartbeat(14)], STATUS)
    until(lambda: counts(hub) == [12, 1], "only the new hole")


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_state_goes_by_the_heartbeats_own_time(hub, gateway, broker, store):
    assert hub.start().gateway()["state"] == "unknown"
    hub.stop()
    broker.topic(STATUS)
    hub.configure(kafka={"status_topic": STATUS}).start().stop()
    old = now_ms() - 600_000
    for fields, state in [
        ({"ts": old}, "down"),
        ({"ts": old + 1, "intervalMs": 3_600_000}, "up"),
        ({"ts": old + 2, "running": False}, "stopped"),
    ]:
        gateway.send([gateway.heartbeat(0, **fields)], STATUS)
        for _ in range(2):
            hub.start()
            until(
                lambda fields=fields: hub.gateway()["lastHeartbeatTs"] == fields["ts"],
                "the heartbeat",
            )
            assert hub.gateway()["state"] == state and hub.metric("gateway_state", state=state) == 1
            hub.stop()


@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_the_webhook_hears_of_everything_through_its_own_outage_and_a_kill(
    hub, gateway, broker, agent, meters, closing, store
):
    topics = {"status_topic": STATUS, "command_topic": "commands", "result_topic": "results"}
    for name in topics.values():
        broker.topic(name)
    receiver = closing(Receiver())
    gateway.send([gateway.event("alarm", {"point": "old"}, "a", gatewayId="gw-02")])
    hub.trust({it: {"tenant": "tenant-demo"} for it in ["gw-01", "gw-02"]})
    hub.configure(kafka=topics, webhook={"url": receiver.url, "secret": SECRET}).start()
    until(lambda: hub.metric("partitions", group="webhook"), "its group")
    receiver.status, sections = 500, meters(count=1)
    sections["devices"]["meter-1"]["alarms"] = [{"point": "p0", "above": 2, "for": "100ms"}]
    agent.configure(
        broker,
        kafka={"status_topic": STATUS, "status_interval": "1s"},
        gateway={"trust_clock": True},
        **sections,
    ).start()
    until(lambda: receiver.calls and hub.gateway()["state"] == "up", "the first attempt")
    # Heartbeats are stored each second, and a kill loses those since.
    first = hub.gateway()["lastHeartbeatTs"]
    until(lambda: hub.gateway()["lastHeartbeatTs"] > first + 2500, "a heartbeat to be stored")
    assert "call the webhook" in str(hub.json("/healthz")) and hub.json("/readyz")["ok"]
    ending = {"cmdId": "c1", "state": "unknown"}
    gateway.send(
        [ending | {"tenantId": "tenant-demo", "gatewayId": it} for it in ["stranger", "gw-02"]],
        "results",
    )
    gateway.send(
        [
            gateway.event(
                "command",
                ending | {"cmdId": "c2"},
                "a",
                gatewayId="gw-02",
                seq=4,
                sourceTs=now_ms() + 3_600_000,
            )
        ]
    )
    hub.kill()
    agent.kill()
    receiver.status = 204
    hub.start()
    [alarm] = receiver.until("alarm")
    assert (alarm["deviceId"], alarm["detail"]["limit"], alarm["id"]) == (
        "meter-1",
        2,
        receiver.calls[0][1]["webhook-id"],
    )
    until(
        lambda: (
            sorted(it["detail"]["cmdId"] for it in receiver.notices("command_unknown"))
            == ["c1", "c2"]
        ),
        "both commands",
    )
    assert [
        (it["gatewayId"], it["detail"]["missing"]) for it in receiver.until("records_missing")
    ] == [("gw-02", 2)]
    assert receiver.until("gateway_down")[0]["gatewayId"] == "gw-01"
    receiver.status, earlier = 500, len(receiver.calls)
    agent.start()
    until(lambda: len(receiver.calls) > earlier + 2, "some attempts")
    receiver.status = 204
    receiver.until("gateway_up")
    assert len({it[2] for it in receiver.calls if b"gateway_up" in it[2]}) == 1
    assert len(receiver.notices("gateway_down")) == len(receiver.notices("records_missing")) == 1
    for _, headers, body in receiver.calls:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        assert (
            headers["webhook-signature"]
            == "v1," + base64.b64encode(hmac.digest(SECRET.encode(), signed, "sha256")).decode()
        )
    assert SECRET not in hub.log


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_each_outage_of_the_broker_is_logged_from_its_first_attempt(hub, broker, closing, store):
    proxy = closing(Proxy(broker))
    hub.configure(kafka={"brokers": proxy.address}).start().settle()
    for outage in range(1, 3):
        proxy.refuse()
        until(
            lambda outage=outage: (
                len(re.findall("cannot reach Kafka.* attempt=1\n", hub.log)) >= 2 * outage
            ),
            "both groups to say so",
        )
        assert hub.client(None).call("GET", "/readyz")[0] == 503
        proxy.restore()
        until(lambda: hub.json("/healthz") == {"ok": True}, "its end")
    assert hub.log.count("can reach Kafka again") >= 4
