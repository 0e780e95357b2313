"""DL/T 376.1 terminals that dial in, with frames captured from real ones."""

import random
import re
import sqlite3
import time
from datetime import datetime
from decimal import Decimal

import pytest

from harness import until
from harness.terminal import (
    READ_TS,
    Frame,
    address_of,
    energy_unit,
    identifier,
    vectors,
)

STEMS = {
    "fwd_active": "energy_import",
    "rev_active": "energy_export",
    "fwd_reactive": "reactive_energy_import",
    "rev_reactive": "reactive_energy_export",
    **{f"q{it}_reactive": f"reactive_energy_q{it}" for it in range(1, 5)},
    "pf": "power_factor",
    "p": "active_power",
    "q": "reactive_power",
    "s": "apparent_power",
    "u": "voltage",
    "i": "current",
}
CAPTURED_REPLIES = [
    "f129-reply-four-tariffs",
    "f129-reply-total-only",
    "f33-reply-four-tariffs",
    "f33-reply-mostly-no-data",
    "f25-reply-single-phase",
    "f25-reply-three-phase",
]


def published(values):
    """A vector's values under their published names, as text."""
    points = {}
    for name, value in values.items():
        if value is not None and name not in ("read_time", "tariffs"):
            stem = next(stem for stem in STEMS if name.startswith(stem))
            suffix = re.sub(r"_(\d)", r"_t\1", name.removeprefix(stem))
            points[STEMS[stem] + suffix] = str(Decimal(value).scaleb(-2 * (stem == "pf")))
    return points


def test_captured_logins_heartbeats_and_logouts(dial, agent, topic):
    tests = [
        it
        for it in vectors().values()
        if it["expect"]["afn"] == 2 and it["kind"] == "capture" and "options" not in it
    ]
    assert len(tests) >= 10
    connect = dial({address_of(it): {"address": address_of(it)} for it in tests})
    for vector in tests:
        terminal, raw = connect(), bytes.fromhex(vector["hex"])
        terminal.send(raw)
        confirm, sent = terminal.receive(), Frame.parse(raw)
        assert (confirm.control, confirm.address) == (0x0B, sent.address), vector["name"]
        assert confirm.sequence == 0x60 | sent.number
        assert confirm.data == identifier(0, 3) + b"\x02" + sent.data[:4] + b"\0"
        is_logout = vector["expect"]["units"][0]["fn"] == 2
        if not is_logout:
            assert agent.device(address_of(vector))["state"] == "online"
            topic.events("online", deviceId=address_of(vector))


def test_a_logout_is_an_offline_event(dial, topic):
    terminal = dial({"shop": {"address": "0171-2082"}})()
    for name in ["login-0171", "logout-0171"]:
        terminal.send(bytes.fromhex(vectors()[name]["hex"]))
        assert terminal.receive().afn == 0
    assert topic.events("offline", deviceId="shop")[0]["detail"]["reason"] == "logged out"


@pytest.mark.parametrize("asked", [True, False])
@pytest.mark.parametrize("name", CAPTURED_REPLIES)
def test_captured_readings(dial, topic, name, asked):
    vector = vectors()[name]
    [unit], captured = vector["expect"]["units"], Frame.parse(bytes.fromhex(vector["hex"]))
    read = ["instant" if unit["fn"] == 25 else "energy"] if asked else []
    meter = {"address": address_of(vector), "pn": unit["pn"], "read": read, "ct": 40}
    terminal = dial({"shop": meter})(address_of(vector)).log_in()
    if asked:
        while (request := terminal.receive()).subject != captured.subject:
            terminal.send(request.denial())
        captured.sequence = captured.sequence & 0xF0 | request.number
        terminal.send(captured)
        while terminal.hears_anything_within(1):
            terminal.send(terminal.receive().denial())
    else:
        captured.control |= 0x40
        captured.sequence |= 0x10
        terminal.send(captured)
        assert terminal.receive().subject == (0, 0, 1)
    [reading] = topic.readings("shop")
    assert {name: str(it) for name, it in reading["values"].items()} == published(unit["values"])
    read_time = datetime.fromisoformat(unit["values"]["read_time"] + "+08:00")
    assert (reading["sourceTs"], reading["timeFrom"]) == (read_time.timestamp() * 1000, "device")
    assert (reading["source"], reading["ct"]) == (f"{address_of(vector)}/{unit['pn']}", 40)


def test_every_confirmed_report_survives_kill_9(dial, agent, topic):
    connect = dial({"shop": {}}, journal={"commit_interval": "1h"})
    for number in range(1, 6):
        terminal = connect().log_in()
        terminal.send(terminal.report(number, energy_unit(1, number)))
        assert terminal.receive().number == number
        agent.kill()
        agent.start()
    values = [reading["values"]["energy_import"] for reading in topic.readings("shop", 5)]
    assert values == [Decimal(number).scaleb(-4) for number in range(1, 6)]


def test_a_report_is_not_confirmed_while_it_cannot_be_committed(dial, agent):
    terminal = dial({"shop": {}})().log_in()
    until(lambda: agent.journal()["lastSeq"] == 3, "the online event")
    rival = sqlite3.connect(agent.data_dir / "journal.db", isolation_level=None)
    rival.execute("BEGIN IMMEDIATE")
    terminal.send(terminal.report(1, energy_unit(1, 5)))
    assert not terminal.hears_anything_within(1.5)
    rival.close()
    assert terminal.receive().subject == (0, 0, 1)
    assert agent.journal()["lastSeq"] == 5, (
        "the start, online, the reading, and its old time flagged"
    )


def test_a_confirm_does_not_wait_for_the_group_commit(dial):
    terminal = dial({"shop": {}}, journal={"commit_interval": "1h"})().log_in()
    delays = []
    for number in range(21):
        sent = time.monotonic()
        terminal.send(terminal.report(number, energy_unit(1, number)))
        terminal.receive()
        delays.append(time.monotonic() - sent)
    assert sorted(delays)[10] < 0.25


def test_frames_are_found_among_garbage_and_in_pieces(dial, topic):
    terminal, chance = dial({"shop": {}})().log_in(), random.Random(1)
    damaged = bytearray(bytes(terminal.report(0, energy_unit(1, 999))))
    damaged[-4] ^= 1
    false_header = bytes.fromhex("68FEFFFEFF68")
    for number, junk in enumerate([b"\xfe\xfe", chance.randbytes(900), damaged, false_header], 1):
        stream = bytes(junk) + bytes(terminal.report(number, energy_unit(1, number)))
        for at in range(0, len(stream), 7):
            terminal.send(stream[at : at + 7])
            time.sleep(0.001)
        assert terminal.receive().number == number
    values = [reading["values"]["energy_import"] for reading in topic.readings("shop", 4)]
    assert values == [Decimal(number).scaleb(-4) for number in range(1, 5)]


def test_nothing_is_confirmed_and_then_dropped(dial, topic):
    terminal = dial({"shop": {}})().log_in()
    too_long = energy_unit(1, 5) + b"\xee"
    for number, data in enumerate([energy_unit(9, 5), too_long]):
        terminal.send(terminal.report(number, data))
        assert terminal.receive().number == number
    assert topic.readings("4403-7-p9")[0]["sourceTs"] == READ_TS
    assert topic.events("undecoded", deviceId="shop")[0]["detail"]["hex"] == too_long.hex().upper()
    assert not topic.readings("shop", 0)


def test_random_data_in_valid_frames_is_confirmed_without_a_panic(dial):
    terminal, chance = dial({"shop": {}})().log_in(), random.Random(2)
    for number in range(300):
        item = identifier(chance.randrange(3), chance.choice([25, 33, 129, 131, 200]))
        terminal.send(terminal.report(number, item + chance.randbytes(chance.randrange(120))))
    assert [terminal.receive().number for _ in range(300)] == [it % 16 for it in range(300)]


def test_a_late_reply_is_not_credited_to_the_next_request(dial, topic):
    meters = {f"pn-{pn}": {"pn": pn, "read": ["energy"]} for pn in [1, 2]}
    terminal = dial(meters, link={"timeout": "300ms"})().log_in()
    first = terminal.receive()
    while (request := terminal.receive()).subject != (0x0C, 2, 129):
        terminal.send(request.denial())
    late = first.answer(energy_unit(1, 111)[4:])
    late.sequence = 0x60 | request.number
    terminal.send(bytes(late) + bytes(request.answer(energy_unit(2, 222)[4:])))
    assert topic.readings("pn-2")[0]["values"] == {"energy_import": Decimal("0.0222")}


def test_a_new_login_replaces_the_old_connection(dial, agent, topic):
    connect = dial({"shop": {}})
    old, new = connect().log_in(), connect().log_in()
    assert old.receive() is None
    assert agent.device("shop")["state"] == "online"
    new.close()
    topic.events("offline", deviceId="shop")
    assert len(topic.events("online")) == 1


def test_an_unknown_terminal_is_not_confirmed(dial, agent):
    terminal = dial({"shop": {}})("4403-8")
    terminal.send(terminal.report(1, energy_unit(1, 5)))
    assert not terminal.hears_anything_within(1)
    assert agent.journal()["lastSeq"] == 2
    assert "4403-8 is not configured" in agent.log


def test_an_address_outside_allow_is_refused(dial):
    assert dial({"shop": {}}, link={"allow": ["198.51.100.0/24"]})().receive() is None
