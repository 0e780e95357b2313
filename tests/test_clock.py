"""Boxes that boot in 1970, and clocks that step."""

import itertools
import json
import time

import pytest

from harness import until
from harness.promise import drain
from harness.proxy import Proxy
from harness.terminal import READ_TS, energy_unit

YEAR_MS = 365 * 86_400_000


def polls(records):
    return [it for it in records.values() if it["kind"] == "reading"]


def collect(agent, count):
    goal = agent.journal()["lastSeq"] + count
    until(lambda: agent.journal()["lastSeq"] >= goal, f"{count} more records")


@pytest.fixture
def in_1970(agent, broker, closing, meters):
    """Starts the agent with the broker out of reach. Gives the way to it."""
    proxy = closing(Proxy(broker))
    proxy.refuse()
    agent.shim.set_time(1000)
    agent.configure(proxy, **meters(count=1)).start()
    collect(agent, 20)
    return proxy


def test_what_is_unsent_at_the_sync_is_corrected_even_across_a_restart(agent, topic, in_1970):
    agent.kill()
    agent.start()
    collect(agent, 20)
    # The broker comes a little before the time does.
    in_1970.restore()
    until(lambda: in_1970.connections, "a connection")
    time.sleep(1)
    agent.shim.sync_time()
    [event] = topic.events("clock_synced")
    collect(agent, 10)
    records = drain(agent, topic)
    assert event["detail"]["correctedFromSeq"] == 1
    assert [it for it, _ in itertools.groupby(it["clock"] for it in records.values())] == [
        "corrected",
        "synced",
    ]
    for record in records.values():
        assert record["sourceTs"] == record["ingestTs"] == pytest.approx(time.time() * 1e3, abs=1e5)
    times = [it["sourceTs"] for it in polls(records)[-30:]]
    assert all(0 <= later - earlier < 1000 for earlier, later in itertools.pairwise(times))


def test_what_was_sent_or_exported_before_the_sync_keeps_its_bytes(agent, topic, in_1970):
    in_1970.restore()
    topic.readings("meter-1", 5)
    in_1970.swallow(["acks"])
    collect(agent, 20)
    agent.kill()
    in_1970.refuse()
    in_1970.swallowed.clear()
    agent.start()
    collect(agent, 20)
    exported = agent.cli("journal", "export").stdout.splitlines()
    collect(agent, 20)
    agent.shim.sync_time()
    in_1970.restore()
    [event] = topic.events("clock_synced")
    records = drain(agent, topic)
    assert len(topic.messages) > len(records), "nothing was sent twice"
    assert event["detail"]["correctedFromSeq"] == len(exported) + 1
    assert {it.encode() for it in exported} <= {it.value() for it in topic.messages}
    last, next_ = records[len(exported)], records[len(exported) + 1]
    assert (last["clock"], next_["clock"]) == ("unsynced", "corrected")
    assert last["ingestTs"] < YEAR_MS < next_["ingestTs"]
    assert agent.cli("journal", "replay", "--from-seq", 1).returncode == 0
    assert agent.cli("audit").returncode == 0


def test_a_repair_outlives_a_salvage(agent, in_1970):
    agent.shim.sync_time()
    until(lambda: "clock_synced" in agent.cli("journal", "show").stdout, "the repair")
    agent.stop()
    before = agent.cli("journal", "export").stdout
    with agent.database.open("r+b") as file:
        file.write(bytes(4096))
    assert agent.start().cli("journal", "export").stdout.startswith(before)
    assert '"corrected"' in before


@pytest.mark.parametrize("step_s", [-86_400, 10 * 365 * 86_400], ids=["back", "forward"])
def test_a_step_disturbs_neither_polls_nor_deadlines_nor_kafka(
    agent, broker, topic, closing, meters, step_s
):
    proxy, results, shim = closing(Proxy(broker)), broker.topic("results"), agent.shim
    broker.topic("commands")
    sections, kafka = meters(count=1), {"command_topic": "commands", "result_topic": "results"}
    sections["links"]["net"] = {"protocol": "dlt376", "listen": "127.0.0.1:0"}
    sections["devices"]["absent"] = {"link": "net", "address": "4403-7"}
    agent.configure(proxy, kafka=kafka, **sections).start()
    topic.readings("meter-1", 5)
    # Waiting to reconnect is where librdkafka goes by the wall clock.
    proxy.refuse()
    until(lambda: agent.status()["uplink"]["state"] == "down", "the outage to show")
    began = time.monotonic()
    agent.cli("read", "absent", "--when-online", "--ttl", "3s", "--wait", "0s", "--cmd-id", "late")
    shim.shift_s = step_s
    until(lambda: "expired" in agent.cli("tasks", "late").stdout, "the deadline", 10)
    assert time.monotonic() - began >= 3
    proxy.restore()
    command = {"tenantId": "tenant-demo", "gatewayId": "gw-01", "expiresAt": 1 << 42}
    broker.produce("commands", [command | {"deviceId": "meter-1", "action": "read"}])
    until(lambda: any(it["state"] == "succeeded" for it in results.fetch()), "the result")
    times = [request.time for request in sections.bus.requests]
    assert max(later - earlier for earlier, later in itertools.pairwise(times)) < 1
    assert len(times) < (times[-1] - times[0]) / 0.05 + 10
    assert len(drain(agent, topic)) > 60
    agent.stop()


@pytest.mark.parametrize("ahead_s", [3600, -86_400, 60])
def test_a_device_time_far_from_ours_is_kept_and_flagged_once(dial, agent, topic, ahead_s):
    agent.shim.set_time(READ_TS / 1000 - ahead_s)
    terminal = dial({"shop": {}})().log_in()
    for number in [1, 2]:
        terminal.send(terminal.report(number, energy_unit(1, number)))
        terminal.receive()
    assert [it["sourceTs"] for it in topic.readings("shop", 2)] == [READ_TS] * 2
    flags = [it for it in drain(agent, topic).values() if it.get("event") == "clock_skew"]
    assert [(it["deviceId"], it["detail"]["aheadMs"] / 1000) for it in flags] == (
        [("shop", pytest.approx(ahead_s, abs=30))] if ahead_s != 60 else []
    ), json.dumps(flags)


def test_a_corrected_gap_has_no_times_from_1970(agent, broker, topic, meters):
    agent.shim.set_time(1000)
    agent.configure(journal={"max_size": "1MiB"}, **meters(5, "10ms", 125)).start()
    until(lambda: "dropped unsent" in agent.log, "a drop", 80)
    agent.stop()
    gone = agent.cli("journal", "show", "--from-seq", 2)
    assert gone.returncode == 3 and "the start of the range is gone" in gone.stderr
    agent.shim.sync_time()
    agent.configure(broker).start()
    gap = topic.matching(1, kind="gap")[0]
    assert gap["clock"] == "corrected" and not gap.keys() & {"fromTs", "toTs"}


UNKNOWN = 16_000_000
# Status, maxerror, esterror and offset, as Linux 6.1 gave them under each daemon. The row of
# ntp.org's ntpd is from its source.
KERNEL_STATES = {
    "nothing has set it": (0x40, UNKNOWN, UNKNOWN, 0, "unsynced"),
    "chrony": (0x2000, 1586, 5, 0, "synced"),
    "chrony without rtcsync": (0x2040, 1589, 7, 0, "synced"),
    "ntpsec with no server": (0x01, 516, 16, 0, "unsynced"),
    "ntpsec with no server for 9 h": (0x41, UNKNOWN, 16, 0, "unsynced"),
    "ntpd with no server, or any of them after date -s": (0x41, UNKNOWN, UNKNOWN, 0, "unsynced"),
    "ntpsec": (0x2001, 2995, 2237, 0, "synced"),
    "systemd-timesyncd": (0x2000, 0, 0, 0, "synced"),
    "busybox ntpd": (0xC1, UNKNOWN, UNKNOWN, -2946, "synced"),
}


@pytest.mark.parametrize("keeper", KERNEL_STATES)
def test_a_clock_is_synced_if_a_time_daemon_keeps_it(agent, broker, topic, keeper):
    *state, expected = KERNEL_STATES[keeper]
    agent.shim.set_kernel_state(*state)
    agent.configure(broker).start()
    assert topic.events("start")[0]["clock"] == expected
