"""Cuts that really discard what was not synced. POWER_CUTS=500 makes a long run."""

import contextlib
import itertools
import os
import random
import threading
import time
from dataclasses import dataclass, field

import pytest

from harness import free_port, until
from harness.bus import Bus
from harness.promise import assert_starts_form_a_chain, declared, drain
from harness.proxy import Proxy
from harness.terminal import Terminal, energy_unit

CUTS = int(os.environ.get("POWER_CUTS", 20))
COMMIT_INTERVAL = 0.3
# What a busy test machine may add to one commit.
LATENESS = 0.3


@dataclass
class Promised:
    reports: set = field(default_factory=set)
    commands: set = field(default_factory=set)
    polls: set = field(default_factory=set)
    identities: set = field(default_factory=set)


def push(terminal, numbers, confirmed):
    with contextlib.suppress(OSError):
        for number in numbers:
            terminal.send(terminal.report(number, energy_unit(1, number)))
            if not terminal.receive():
                return
            confirmed.add(number)


def broken_promises(agent, broker, topic, closing, cuts):
    """Rounds go through all four of: with and without reports, and the broker up and down."""
    proxy, bus, port, disk = closing(Proxy(broker)), closing(Bus("tcp")), free_port(), agent.disk
    bus.script = lambda request: request.reply(divmod(len(bus.requests), 65536))
    point = {"name": "count", "register": "holding:0", "type": "u32", "order": "ABCD"}
    listener = {"protocol": "dlt376", "listen": f"127.0.0.1:{port}"}
    agent.configure(
        proxy,
        journal={"commit_interval": f"{COMMIT_INTERVAL * 1000:.0f}ms"},
        links={"bus": bus.link, "net": listener | {"read_events": False, "read_archive": False}},
        devices={
            "polled": {"link": "bus", "address": 1, "interval": "20ms", "points": [point]},
            "pushed": {"link": "net", "address": "4403-7", "read": []},
        }
        | {
            f"absent-{it}": {"link": "net", "address": f"4403-{8 + it}", "read": []}
            for it in range(cuts // 100 + 1)
        },
    )
    promised, numbers, chance = Promised(), itertools.count(1), random.Random(1)
    for cut in range(cuts):
        proxy.refuse() if cut & 2 else proxy.restore()
        first_poll = len(bus.requests)
        agent.start()
        options = ["--when-online", "--wait", "0s", "--cmd-id", f"cut-{cut}"]
        assert "queued" in agent.cli("read", f"absent-{cut // 100}", "energy", *options).stdout
        promised.commands.add(f"cut-{cut}")
        if cut & 1:
            terminal = closing(Terminal(port)).log_in()
            pusher = threading.Thread(target=push, args=[terminal, numbers, promised.reports])
            pusher.start()
        time.sleep(chance.uniform(0.1, 1.2))
        journal = agent.journal()
        promised.identities.add((journal["runId"], journal["lastSeq"]))
        safe_before = time.monotonic() - COMMIT_INTERVAL - LATENESS
        disk.cut_power(agent.process)
        polls = enumerate(bus.requests[first_poll:], first_poll + 1)
        promised.polls.update(count for count, request in polls if request.time < safe_before)
        if cut & 1:
            pusher.join()
            terminal.close()
        topic.fetch()
    proxy.restore()
    agent.start()
    last_seq = agent.journal()["lastSeq"]
    until(lambda: agent.journal()["ackedSeq"] >= last_seq, "the drain")
    run_id = agent.journal()["runId"]
    until(lambda: any(it["runId"] == run_id for it in topic.fetch()), "the last run")
    time.sleep(1)
    values = [it["values"] for it in topic.fetch() if "values" in it]
    print({name: len(them) for name, them in vars(promised).items()}, "promised")
    assert promised.reports and promised.polls
    return Promised(
        promised.reports - {int(it.get("energy_import", 0) * 10_000) for it in values},
        {it for it in promised.commands if it not in agent.cli("tasks", it).stdout},
        promised.polls - {it.get("count") for it in values},
        promised.identities - {(it["runId"], it["seq"]) for it in topic.values},
    )


# A peer whose thread has died would leave the later cuts with nothing to lose.
@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.timeout(120 + 5 * CUTS)
def test_nothing_confirmed_is_lost_and_no_identity_is_reused(agent, broker, topic, closing):
    agent.mount_disk("128M")
    assert broken_promises(agent, broker, topic, closing, CUTS) == Promised()
    records = topic.through(agent.journal()["ackedSeq"])
    assert_starts_form_a_chain(records)
    assert not declared(records) and "salvaged" not in agent.log


def test_the_same_cuts_lose_all_of_that_if_syncs_do_nothing(agent, broker, topic, closing):
    agent.mount_disk()
    agent.shim.skips_syncs = True
    broken = broken_promises(agent, broker, topic, closing, 4)
    assert all(vars(broken).values()), broken


@pytest.mark.timeout(120 + 5 * CUTS)
@pytest.mark.parametrize("disk_goes_first", [False, True])
def test_a_cut_between_a_clean_stop_and_the_next_run_damages_nothing(
    agent, broker, topic, disk_goes_first
):
    """The stop empties the WAL, and the start writes it anew. SQLite reports a failed read as
    damage, and that verdict must not outlast the disk's failure."""
    agent.mount_disk("128M")
    agent.configure(broker)
    chance, last_seq = random.Random(1), 0
    for _ in range(CUTS):
        journal = agent.start().journal()
        assert journal["lastSeq"] > last_seq
        last_seq = journal["lastSeq"]
        agent.stop()
        # The cut takes about as long to begin. The `cd` keeps the disk mounted until the kill.
        delay = f'cd {agent.data_dir}; sleep {chance.uniform(0, 0.1):.3f}; exec "$@"'
        agent.launch(wrapper=["sh", "-c", delay, "sh"])
        if disk_goes_first:
            agent.disk.fail_under(agent.process, 0.5)
        else:
            agent.disk.cut_power(agent.process)
    records = drain(agent.start(), topic)
    assert_starts_form_a_chain(records)
    assert not declared(records) and "was salvaged" not in agent.log
    assert not (agent.data_dir / "damaged").exists()
