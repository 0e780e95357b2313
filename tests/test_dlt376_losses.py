"""What a DL/T 376.1 terminal says arrives under the right meter and time, or is declared lost."""

import itertools
import json
import time
from datetime import timedelta
from decimal import Decimal

import pytest

from harness import TODAY, ZONE_NAME, billing, unix_ms, until
from harness.concentrator import DAY, MINUTE, Store, freeze, input_event
from harness.meter645 import ADDRESS, frame, stamp
from harness.promise import drain
from harness.reports import trace
from harness.terminal import Frame, bcd, energy_unit, identifier

GATEWAY = {"timezone": ZONE_NAME}


def curve(pn, day, digits):
    """A whole day of F101."""
    label = stamp(day, MINUTE) + bytes([1, 96])
    return identifier(pn, 101) + label + b"".join(bcd(it, 4) for it in digits)


def newest(agent, topic, name):
    readings = (it for it in drain(agent, topic).values() if name in it.get("values", {}))
    return {it["sourceTs"]: it["values"][name] for it in readings}


@pytest.fixture
def push(dial):
    """Sends history, and waits for its confirm."""
    terminal = dial({"shop": {}}, gateway=GATEWAY)().log_in().answer_with(Frame.denial)
    numbers = itertools.count(1)

    def send(data):
        number = next(numbers)
        terminal.send(Frame(0xC4, terminal.address, 0x0D, 0x70 | number % 16, data))
        until(lambda: len(terminal.confirms) == number, "the confirm")

    return send


class TestCorrections:
    def test_of_one_tariff(self, push, agent, topic):
        head = identifier(1, 161) + stamp(TODAY - timedelta(days=1), DAY) + stamp(TODAY, MINUTE)
        for tariffs in [(1000, 0), (600, 400)]:
            push(head + b"\2" + b"".join(bcd(it * 10_000, 5) for it in (1000, *tariffs)))
        assert newest(agent, topic, "day_end_energy_import_t1") == {unix_ms(TODAY): 600}

    @pytest.mark.parametrize("age", [0, 400])
    def test_back_to_the_first_value_however_old(self, push, agent, topic, age):
        midnight = TODAY - timedelta(days=age)
        push(identifier(1, 161) + freeze(TODAY))
        for digits in [10_000, 1, 10_000]:
            push(identifier(1, 161) + freeze(midnight, digits=digits))
        assert newest(agent, topic, "day_end_energy_import")[unix_ms(midnight)] == 1

    def test_of_every_point_of_an_old_curve(self, push, agent, topic):
        days = [TODAY - timedelta(days=it) for it in range(6, 0, -1)]
        for day in days:
            push(curve(1, day, 96 * [0]))
        push(curve(1, days[0], range(100, 196)))
        values = sorted(newest(agent, topic, "curve_energy_import").items())
        assert [it[1] * 100 for it in values] == [*range(100, 196), *5 * 96 * [0]]


def test_a_days_curves_of_every_meter_trip_no_cap(dial, agent, topic):
    terminal = dial({f"m{pn}": {"pn": pn} for pn in range(1, 101)}, gateway=GATEWAY)().log_in()
    terminal.answer_with(Frame.denial)
    for number, (days, pn) in enumerate(itertools.product((3, 2, 1), range(1, 101))):
        data = curve(pn, TODAY - timedelta(days=days), range(96))
        terminal.send(Frame(0xC4, terminal.address, 0x0D, 0x60 | number % 16, data))
        time.sleep(0.01)
    until(lambda: agent.journal()["lastSeq"] > 300 * 96, "every point", 90)
    assert "rate_limited" not in agent.cli("journal", "export").stdout


def test_what_the_cap_drops_unconfirmed_is_counted(dial, topic):
    terminal = dial({"shop": {}}, {"max_records_per_hour": 22})().log_in().answer_with(Frame.denial)
    for number in range(50):
        data = energy_unit(1, number + 1)
        terminal.send(Frame(0xC4, terminal.address, 0x0C, 0x60 | number % 16, data))
    [event] = topic.events("reports_dropped")
    assert event["detail"]["count"] + len(topic.readings("shop", 20)) == 50


def test_a_read_time_that_is_no_date_never_becomes_the_present(dial, agent, topic):
    terminal = dial({"shop": {}})().log_in().answer_with(Frame.denial)
    terminal.send(terminal.report(1, identifier(1, 129) + bytes(6) + bcd(5, 5)))
    assert topic.events("undecoded")[0]["detail"]["reason"] == "invalid read time"
    assert not newest(agent, topic, "energy_import")


def test_two_terminals_with_one_address_are_declared(dial, agent, topic):
    connect = dial({"shop": {}})
    for _ in range(4):
        connect().log_in()
    assert len(topic.events("address_conflict", deviceId="shop")[0]["detail"]["peers"]) == 4
    assert "several peers" in agent.device("shop")["lastError"]
    days = [f"{TODAY + timedelta(it):%F}" for it in (-2, 3)]
    [row] = billing.report(agent, "--from", days[0], "--to", days[1])["rows"]
    assert "address_conflict" in row["flags"]


def test_a_new_meter_never_has_the_id_of_the_old_one(dial, topic):
    store, connect = Store(), dial({"shop": {}}, {"read_archive": True})
    store.install(1, 1, ADDRESS)
    terminal, numbers = connect().log_in().answer_with(store), itertools.count(1)

    def report(digits):
        count = len(topic.readings("shop", 0))
        terminal.send(terminal.report(next(numbers), energy_unit(1, digits)))
        return topic.readings("shop", count + 1)[-1].get("meterId")

    until(lambda: report(next(numbers)) == ADDRESS, "the first meter's id")
    terminal.close()
    store.install(1, 1, "000000000222")
    terminal = connect().log_in()
    assert report(5000) is None
    terminal.close()
    terminal = connect().log_in().answer_with(store)
    topic.events("meter_changed")
    assert report(5001) == "000000000222"
    assert topic.readings("shop")[-1]["values"] == {"energy_import": Decimal("0.5001")}


def test_a_ring_that_goes_round_exactly_is_declared(dial, topic):
    store, connect = Store(), dial({"shop": {}}, {"read_events": True})
    store.add_events(*map(input_event, range(3)))
    terminal = connect().log_in().answer_with(store)
    topic.events("input_changed", 3)
    terminal.close()
    store.add_events(*map(input_event, range(3, 259)))
    connect().log_in().answer_with(store)
    assert topic.events("events_missing")[0]["detail"]["reason"] == "overwritten"
    topic.events("input_changed", 258)


def test_a_ring_that_cannot_be_read_is_declared_and_asked_for_again(dial, agent, topic):
    store, connect = Store(), dial({"shop": {}}, {"read_events": True, "timeout": "200ms"})
    store.add_events(*map(input_event, range(3)))
    connect().log_in().answer_with(lambda it: None if it.afn == 0x0E else store(it))
    detail = topic.events("events_missing")[0]["detail"]
    assert detail == {"ring": "important", "reason": "no_reply", "count": 3}
    assert "does not give them" in agent.device("shop")["lastError"]
    connect().log_in().answer_with(store)
    topic.events("input_changed", 3)


def test_no_password_leaves_in_any_frame_decoded_or_not(dial, agent, topic):
    store, connect = Store(), dial({"shop": {}})
    store.install(1, 1, ADDRESS)
    terminal = connect().log_in().answer_with(Frame.denial)
    process = trace(agent, "net", "--json", "--count", 8)
    archive = identifier(0, 10) + b"\1\0" + store.slots[1]
    write = frame(ADDRESS, 0x14, bytes(4) + b"\2pwd" + bytes(8))
    forwarded = identifier(0, 1) + b"\2" + len(write).to_bytes(2, "little") + write
    reports = [(0x0A, archive + b"\1"), (0x0A, archive[:-4]), (0x0A, archive), (0x10, forwarded)]
    for number, (afn, data) in enumerate(reports):
        raw = bytes(Frame(0xC4, terminal.address, afn, 0x70 | number, data))
        # A password is split between two reads.
        terminal.send(raw[:34])
        time.sleep(0.1)
        terminal.send(raw[34:])
    traced, _ = process.communicate(timeout=30)
    assert topic.events("undecoded")
    told = (traced + agent.log + json.dumps(drain(agent, topic), default=str)).lower()
    on_the_wire = bytes(it + 0x33 for it in b"pwd")
    for secret in [b"sec", b"ret", b"pwd", on_the_wire]:
        assert secret.hex() not in told.replace(" ", "")
