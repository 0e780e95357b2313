"""A journal that reaches max_size, and a disk that something else has filled."""

import time

import pytest

from harness import until
from harness.promise import declared, drain
from harness.proxy import Proxy
from harness.terminal import energy_unit

MIB = 1 << 20


@pytest.fixture
def outage(broker, closing):
    proxy = closing(Proxy(broker))
    proxy.refuse()
    return proxy


@pytest.fixture
def flood(meters):
    return meters(count=5, interval="10ms", points=125)


def until_within(agent, limit, condition, what):
    """Checks all the while that the files, and the blocks held for them, stay within the limit."""

    def check():
        files = [path.stat() for path in agent.data_dir.iterdir()]
        assert sum(max(it.st_size, it.st_blocks * 512) for it in files) <= limit
        return condition()

    until(check, what, 100)


def test_drop_oldest_declares_what_it_drops_and_never_a_gap(agent, topic, outage, flood):
    agent.configure(outage, journal={"max_size": "1MiB"}, **flood).start()
    until_within(agent, MIB, lambda: agent.journal()["lastSeq"] > 4000, "the journal to go round")
    assert agent.journal()["unsentGapFrom"] == 1 and "dropped unsent" in agent.log
    agent.kill()
    outage.restore()
    agent.configure(outage).start()
    records = drain(agent, topic)
    gaps = topic.matching(2, kind="gap", reason="journal_full")
    assert records[1]["event"] == "start" and gaps[0]["seq"] in declared(records)
    assert [gap["fromSeq"] for gap in gaps] == [1] + [gap["toSeq"] + 1 for gap in gaps[:-1]]
    assert all(gap["fromTs"] <= gap["toTs"] < gap["ingestTs"] for gap in gaps)
    assert agent.cli("audit").returncode == 0


def test_stop_neither_polls_nor_confirms_and_says_so(agent, topic, outage, flood, dial):
    journal = {"max_size": "1MiB", "when_full": "stop"}
    terminal = dial({"shop": {}}, broker=outage, journal=journal, **flood)().log_in()
    until_within(agent, MIB, lambda: agent.journal()["lastError"], "the journal to fill")
    assert 'full and when_full is "stop"' in agent.cli("status").stdout
    assert agent.journal()["hoursLeft"] == 0
    time.sleep(0.5)
    polls, report = len(flood.bus.requests), terminal.report(1, energy_unit(1, 7))
    terminal.send(report)
    assert not terminal.hears_anything_within(1.5) and len(flood.bus.requests) == polls
    outage.restore()
    until(lambda: len(flood.bus.requests) > polls + 500, "polls to resume")
    terminal.send(report)
    assert terminal.receive().afn == 0
    assert not declared(drain(agent, topic)) and len(topic.readings("shop")) == 1


def test_status_tells_how_long_the_room_will_last(agent, meters):
    journal = {"max_size": "1MiB", "when_full": "stop"}
    agent.configure(journal=journal, **meters(count=1, interval="20ms", points=125)).start()
    time.sleep(4)
    told, seconds = time.monotonic(), agent.journal()["hoursLeft"] * 3600
    assert "h at the present rate" in agent.cli("status").stdout
    until(lambda: agent.journal()["lastError"], "the journal to fill", 120)
    assert 0.4 < (time.monotonic() - told) / seconds < 2.5


def test_on_a_full_disk_acked_rows_give_way_even_across_a_restart(agent, broker, topic, flood):
    disk = agent.mount_disk("16M")
    agent.configure(broker, **flood).start()
    topic.readings("meter-1", 20)
    disk.fill()

    def has_reused_its_room():
        disk.fill()
        topic.fetch()
        return not agent.cli("journal", "show", "--to-seq", 600, "--json").stdout

    until(has_reused_its_room, "acked rows to go", 100)
    for end in [agent.stop, agent.kill]:
        end()
        disk.fill()
        last_seq = agent.start().journal()["lastSeq"]
        until(
            lambda goal=last_seq + 500: topic.fetch() and agent.journal()["ackedSeq"] > goal, "more"
        )
    assert not declared(drain(agent, topic)) and "cannot" not in agent.log


@pytest.mark.parametrize("when_full", ["drop-oldest", "stop"])
def test_a_full_disk_in_an_outage_recovers_by_itself(agent, topic, outage, flood, when_full):
    disk = agent.mount_disk("16M")
    agent.configure(outage, journal={"when_full": when_full}, **flood).start()
    disk.fill()
    sign = "the disk is full" if when_full == "stop" else "dropped unsent"
    until(lambda: sign in agent.log, "the room to end", 100)
    stalled = agent.journal()["lastSeq"]
    disk.empty()
    until(lambda: agent.journal()["lastSeq"] > stalled + 1000, "collecting to go on")
    assert agent.journal()["lastError"] is None
    disk.fill()
    outage.restore()
    lost = declared(drain(agent, topic))
    assert max(lost, default=0) < stalled and bool(lost) == (when_full == "drop-oldest")


def test_it_starts_after_a_power_cut_on_a_disk_that_stays_full(agent, broker, topic, meters):
    disk = agent.mount_disk("32M")
    agent.configure(broker, **meters()).start()
    for _ in range(2):
        disk.fill()
        disk.cut_power(agent.process)
        disk.fill()
        last_seq = agent.start().journal()["lastSeq"]
        topic.through(last_seq + 20)
