"""What a DL/T 376.1 terminal has besides readings: events, an archive, and ways to its meters."""

import time
from datetime import datetime
from decimal import Decimal

import pytest

from harness import unix_ms, until
from harness.api import by_item
from harness.concentrator import Store, input_event
from harness.meter645 import ADDRESS, Meter, frame, parse
from harness.terminal import READ_TS, Frame, address_of, bcd, identifier, vectors

EVENTS, ARCHIVE = {"read_events": True}, {"read_archive": True}


def numbers(topic, count):
    details = [it["detail"] for it in topic.events("input_changed", count)]
    return [it["changed"] * 256 + it["states"] for it in details]


def heartbeat(terminal, counter):
    data = identifier(0, 3) + bytes([counter, 0])
    terminal.send(Frame(0xE9, terminal.address, 2, 0x70, data))


def push(terminal, store, number, record):
    data = identifier(0, 1) + bytes([store.counter, 0, 0, 1]) + record
    terminal.send(Frame(0xC4, terminal.address, 0x0E, 0x70 | number, data))


def test_the_ring_is_read_without_gaps_or_repeats_across_kills_and_its_wrap(dial, agent, topic):
    store, connect = Store(), dial({"shop": {}}, EVENTS)
    store.delay = 0.01
    for batch in range(3):
        store.add_events(*map(input_event, range(100 * batch, 100 * batch + 100)))
        terminal = connect().log_in().answer_with(store)
        until(lambda: len(terminal.requests) > 6, "some of the ring")  # noqa: B023
        agent.kill()
        agent.start()
        terminal = connect().log_in().answer_with(store)
        numbers(topic, 100 * batch + 100)
        terminal.close()
    terminal = connect().log_in().answer_with(store)
    store.add_events(input_event(300), input_event(300))
    heartbeat(terminal, store.counter)
    assert numbers(topic, 302) == [*range(301), 300]
    assert not topic.events("events_missing", 0)
    event = topic.events("input_changed")[0]
    assert (event["deviceId"], event["sourceTs"]) == ("4403-7-p0", READ_TS)


@pytest.mark.parametrize("has_f7", [True, False])
def test_an_old_counter_in_a_late_frame_repeats_nothing(dial, topic, has_f7):
    store = Store()
    store.add_events(*map(input_event, range(5)))
    terminal = dial({"shop": {}}, EVENTS)().log_in()
    terminal.answer_with(lambda it: store(it) if has_f7 or it.afn != 0x0C else it.denial())
    heartbeat(terminal, store.counter)
    numbers(topic, 5)
    heartbeat(terminal, 4)
    time.sleep(0.5)
    store.add_events(input_event(5))
    heartbeat(terminal, store.counter)
    assert numbers(topic, 6) == [*range(6)]
    assert not topic.events("events_missing", 0)


def test_an_event_that_is_pushed_and_read_is_journaled_once(dial, topic):
    store = Store()
    store.add_events(input_event(0))
    terminal = dial({"shop": {}}, EVENTS)().log_in().answer_with(store)
    numbers(topic, 1)
    push(terminal, store, 1, input_event(0))
    store.add_events(input_event(1), input_event(2))
    push(terminal, store, 2, input_event(1))
    assert numbers(topic, 3) == [0, 1, 2]


@pytest.mark.parametrize(
    ("is_erased", "new", "kept"), [(False, 300, 255), (True, 3, 3), (True, 9, 9)]
)
def test_a_ring_that_was_overrun_or_erased_is_declared(dial, topic, is_erased, new, kept):
    store, connect = Store(), dial({"shop": {}}, EVENTS)
    store.add_events(*map(input_event, range(5)))
    connect().log_in().answer_with(store)
    numbers(topic, 5)
    later = Store()
    later.add_events(*map(input_event, range(5 * is_erased, 5 + new)))
    connect().log_in().answer_with(later)
    assert numbers(topic, 5 + kept) == [*range(5), *range(5 + new - kept, 5 + new)]
    assert [it["detail"]["reason"] for it in topic.events("events_missing")] == ["overwritten"]


def test_a_ring_that_was_empty_and_is_overrun_is_declared(dial, topic):
    store, connect = Store(), dial({"shop": {}}, EVENTS)
    terminal = connect().log_in().answer_with(Store())
    until(lambda: any(it.subject == (0x0E, 0, 2) for it in terminal.requests), "both rings")
    store.add_events(*map(input_event, range(300)))
    connect().log_in().answer_with(store)
    assert numbers(topic, 255) == [*range(45, 300)]
    topic.events("events_missing")


def test_an_outage_whose_end_is_filled_in_later_gives_power_on(dial, topic):
    store, connect = Store(), dial({"shop": {}}, EVENTS)
    store.add_events(bytes.fromhex("0E0A 1508010326 EEEEEEEEEE"), input_event(1))
    connect().log_in().answer_with(store)
    numbers(topic, 1)
    store.ring[0] = bytes.fromhex("0E0A 1508010326 1608010326")
    connect().log_in().answer_with(store)
    assert topic.events("power_on")[0]["sourceTs"] == READ_TS + 60_000
    assert len(topic.events("power_off")) == 1


def test_a_ring_is_read_singly_if_need_be_and_a_bad_record_is_kept_as_hex(dial, topic):
    store = Store()
    store.add_events(input_event(0), input_event(1) + b"\x77", input_event(2))

    def script(request):
        is_several = request.afn == 0x0E and (request.data[5] - request.data[4]) % 256 > 1
        return None if is_several else store(request)

    dial({"shop": {}}, EVENTS | {"timeout": "200ms"})().log_in().answer_with(script)
    assert numbers(topic, 2) == [0, 2]
    assert topic.events("undecoded")[0]["detail"]["hex"].endswith("000177")


def test_the_rings_count_against_the_cap(dial, topic):
    store = Store()
    store.add_events(*map(input_event, range(200)))
    dial({"shop": {}}, EVENTS | {"max_records_per_hour": 20})().log_in().answer_with(store)
    topic.events("rate_limited")
    assert numbers(topic, 24) == [*range(24)]


def test_a_meter_that_was_moved_leaves_its_old_point(dial, api):
    store, connect = Store(), dial({"shop": {}, "next-door": {"pn": 2}}, ARCHIVE)
    store.meter = Meter({"02800002": bcd(5003, 2)})
    for pn, states in [(1, ["succeeded", "failed"]), (2, ["failed", "succeeded"])]:
        store.install(1, pn, ADDRESS)
        terminal = connect().log_in().answer_with(store)
        until(lambda: len(terminal.requests) > 1, "the archive")  # noqa: B023
        assert [api.run(it, items=["frequency"])["state"] for it in ["shop", "next-door"]] == states


def test_captured_events_have_names_times_and_values(dial, topic):
    names = ["event-erc14-le11", "event-erc24", "event-vendor-erc36"]
    connect = dial({it: {"address": it} for it in {address_of(vectors()[name]) for name in names}})
    for name in names:
        report = Frame.parse(bytes.fromhex(vectors()[name]["hex"]))
        report.control, report.sequence = report.control | 0x40, report.sequence | 0x10
        terminal = connect()
        terminal.send(report)
        assert terminal.receive().afn == 0
    for name, minute in [("power_off", "14:05"), ("power_on", "15:40")]:
        [event] = topic.events(name)
        assert event["sourceTs"] == unix_ms(datetime.fromisoformat(f"2025-03-09T{minute}+08:00"))
    [event] = topic.events("voltage_limit", deviceId=address_of(vectors()["event-erc24"]))
    assert (event["detail"]["began"], str(event["detail"]["voltage_a"])) == (False, "219.0")
    assert topic.events("undecoded")[0]["detail"]["hex"].startswith("2417181402")


def test_the_archive_gives_meter_ids_and_shows_a_replacement(dial, agent, topic):
    store = Store()
    store.install(1, 1, ADDRESS)
    store.install(45, 2, "000000000002")
    meters = {
        name: {"pn": pn, "read": ["energy"], "interval": "200ms"}
        for name, pn in [("shop", 1), ("far", 2)]
    }
    connect = dial(meters, ARCHIVE)
    connect().log_in().answer_with(store)
    assert topic.readings("shop")[0]["meterId"] == ADDRESS
    topic.matching(1, deviceId="far", meterId="000000000002")
    agent.kill()
    store.install(45, 2, "000000000003")
    agent.start()
    connect().log_in().answer_with(store)
    [event] = topic.events("meter_changed")
    assert (event["deviceId"], event["detail"]) == (
        "far",
        {"previous": "000000000002", "current": "000000000003"},
    )
    topic.matching(1, kind="reading", deviceId="far", meterId="000000000003")
    assert not any(b"secret".hex().encode() in it.value().lower() for it in topic.messages)


def test_what_the_terminal_lacks_is_read_from_the_meter(dial, api, topic):
    store = Store()
    store.install(1, 1, ADDRESS)
    store.meter = Meter(
        {"02800002": bcd(5003, 2), "00900200": bcd(19856, 4), "02800007": bcd(365, 2)}
    )
    meter = {"read": ["frequency"], "points": [{"name": "inside", "identifier": "02800007"}]}
    terminal = dial({"shop": meter}, ARCHIVE | EVENTS)().log_in().answer_with(store)
    reading = topic.readings("shop")[0]
    assert reading["values"] == {"frequency": Decimal("50.03"), "inside": Decimal("36.5")}
    assert (reading["timeFrom"], reading["meterId"]) == ("gateway", ADDRESS)
    items = by_item(api.run("shop", items=["prepaid", "energy_import", "demand"]))
    assert items["prepaid"]["values"] == {"credit_remaining": Decimal("198.56")}
    assert items["energy_import"]["values"] == {"energy_import": Decimal("0.0001")}
    assert items["demand"]["error"] == "denied"

    store.meter = Meter(store.meter.values, address="000000000009")
    assert by_item(api.run("shop", items=["frequency"]))["frequency"]["error"] == "timeout"
    store.meter = lambda raw: frame("000000000009", 0x91, parse(raw)[2] + bcd(1, 2))
    assert api.run("shop", items=["frequency"])["state"] == "failed"
    assert {it.afn for it in terminal.requests} <= {0x0A, 0x0C, 0x0E, 0x10}


def test_a_terminal_that_ignores_its_housekeeping_is_still_polled(dial, topic):
    store = Store()
    script = lambda request: request.subject == (0x0C, 1, 129) and store(request)  # noqa: E731
    link = ARCHIVE | EVENTS | {"timeout": "200ms"}
    terminal = dial({"shop": {"read": ["energy"]}}, link)().log_in().answer_with(script)
    topic.readings("shop")
    time.sleep(1)
    assert sum(it.subject[1] == 0 for it in terminal.requests) == 2
