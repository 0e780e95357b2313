"""Reads across the gaps between points: only where that is safe, and never with a wrong value."""

import itertools
import json

import pytest

from harness import until
from harness.bus import Bus, Request, register_value
from harness.timed_bus import SDM630_OFFSETS, sdm630_reply

OFFSETS = [10, 11, 14, 17, 20, 21]
APART = {(10, 2), (14, 1), (17, 1), (20, 2)}


def safe(first, last):
    return {"safe_to_read": [{"from": f"holding:{first}", "to": f"holding:{last}"}]}


def meter(offsets=OFFSETS, **keys):
    points = [{"name": str(it), "register": f"holding:{it}"} for it in offsets]
    return {"link": "bus", "address": 1, "interval": "100ms", "points": points} | keys


@pytest.fixture
def poll(agent, broker, closing):
    def poll(device, script=Request.reply, transport="tcp"):
        bus = closing(Bus(transport, script))
        links = {"bus": bus.link | {"timeout": "300ms"}}
        agent.configure(broker, links=links, devices={"meter": device}).start()
        return bus

    return poll


def until_it_reads(bus, reads):
    """Until five polls in a row have sent just these."""
    count = 5 * len(reads)

    def latest():
        return sorted((it.offset, it.count) for it in bus.requests[-count:])

    until(lambda: latest() == sorted([*reads] * 5), f"the reads {reads}")


def assert_whole_and_right(topic, offsets=OFFSETS):
    expected = {str(it): register_value(1, it) for it in offsets}
    assert all(it["values"] == expected for it in topic.readings("meter", 5))


def test_an_sdm630_takes_two_requests_from_its_second_poll_on(poll, topic):
    device = {"link": "bus", "address": 1, "profile": "eastron-sdm630", "interval": "300ms"}
    bus = poll(device, sdm630_reply, "serial")
    until_it_reads(bus, {(0, 36), (0x34, 28)})
    # Once in the first poll, and once to be compared with the joined read.
    assert sum(it.offset == 0x46 for it in bus.requests) == 2
    for reading in topic.readings("meter", 5):
        values = reading["values"]
        assert len(values) == len(SDM630_OFFSETS)
        assert int(values["frequency"]) == 100 + 0x46 and int(values["active_power"] * 1000) == 152


@pytest.mark.parametrize(
    ("keys", "reads", "crossed"),
    [
        ({}, APART, set()),
        (safe(0, 99) | {"max_gap": 0}, APART, set()),
        (safe(0, 18), {(10, 8), (20, 2)}, {12, 13, 15, 16}),
        (safe(0, 99) | {"max_registers": 5}, {(10, 5), (17, 5)}, {12, 13, 18, 19}),
    ],
    ids=["by-default", "max-gap", "a-part", "max-registers"],
)
def test_only_what_the_configuration_allows_is_ever_read(poll, topic, keys, reads, crossed):
    bus = poll(meter(**keys))
    until_it_reads(bus, reads)
    asked = {at for it in bus.requests for at in range(it.offset, it.offset + it.count)}
    assert asked == {*OFFSETS, *crossed}
    assert_whole_and_right(topic)


def test_a_slow_answer_makes_a_wider_gap_worth_crossing(poll):
    def script(request):
        request.send_later(0.1, request.reply())

    until_it_reads(poll(meter([10, 30, 130], **safe(0, 199)), script), {(10, 21), (130, 1)})


@pytest.mark.parametrize("refusal", [2, None], ids=["exception", "silence"])
def test_the_one_gap_that_is_refused_is_found_and_left_alone(poll, agent, topic, refusal):
    def script(request):
        return (refusal and request.exception(refusal)) if request.covers(15) else request.reply()

    bus = poll(meter(**safe(0, 99)), script, "serial")
    until_it_reads(bus, {(10, 5), (17, 5)})
    reads = [(it.offset, it.count) for it in bus.requests if it.covers(15)]
    # What comes before the first trial is the markers of a start.
    assert reads[reads.index((10, 12)) :] == [(10, 12), (14, 4)]
    assert_whole_and_right(topic)
    assert agent.device("meter")["lastError"] is None


def closed_up(request):
    held = [register_value(1, it) for it in OFFSETS if request.covers(it)]
    return request.reply(held + [0] * (request.count - len(held)))


def blank_after_a_gap(request):
    run = itertools.takewhile(OFFSETS.__contains__, range(request.offset, 99))
    return request.reply(([register_value(1, it) for it in run] + [0xFFFF] * 99)[: request.count])


@pytest.mark.parametrize("script", [closed_up, blank_after_a_gap])
def test_a_device_that_misreads_a_gap_without_a_word_gives_no_wrong_value(poll, topic, script):
    bus = poll(meter(**safe(0, 99)), script)
    until_it_reads(bus, APART)
    assert sum(it.covers(12) for it in bus.requests) == 3
    assert_whole_and_right(topic)


@pytest.mark.parametrize(("interval", "joins"), [("60000ms", True), ("60001ms", False)])
def test_nothing_is_joined_where_a_meter_could_be_swapped_between_two_polls(
    poll, topic, interval, joins
):
    bus = poll(meter(interval=interval, **safe(0, 99)))
    topic.readings("meter", 1)
    assert any(it.covers(12) for it in bus.requests) == joins


def test_blank_values_prove_nothing(poll):
    bus = poll(meter([10, 14], **safe(0, 99)), lambda it: it.reply([0] * it.count))
    until_it_reads(bus, {(10, 1), (14, 1)})
    assert sum(it.covers(12) for it in bus.requests) == 1


@pytest.mark.parametrize("is_offline_between", [False, True])
def test_a_join_is_undone_for_another_meter(poll, agent, topic, is_offline_between):
    def refusing(request):
        return request.exception(2) if request.count > 2 else request.reply()

    bus = poll(meter(**safe(0, 99)))
    until_it_reads(bus, {(10, 12)})
    if is_offline_between:
        bus.script = lambda request: None
        agent.until_state("meter", "offline")
    bus.script = closed_up if is_offline_between else refusing
    until_it_reads(bus, APART)
    assert_whole_and_right(topic)


def test_a_join_that_finds_the_device_busy_is_undone(poll, topic):
    bus = poll(meter(**safe(0, 99)))
    until_it_reads(bus, {(10, 12)})
    bus.script = lambda it: it.exception(6) if it.count == 12 else it.reply()
    until_it_reads(bus, APART)
    assert_whole_and_right(topic)


def test_a_join_is_undone_although_its_own_poll_missed_the_outage(poll, agent, topic):
    device = meter(interval="5s", **safe(0, 99))
    device["points"].append({"name": "quick", "register": "holding:500", "interval": "100ms"})
    bus = poll(device)

    def slow():
        return [it["values"] for it in topic.readings("meter") if "10" in it["values"]]

    # The outage fits between this poll and the next.
    until(lambda: sum(it.count == 12 for it in bus.requests) >= 3, "a joined poll")
    bus.script = lambda request: None
    agent.until_state("meter", "offline")
    bus.script = lambda it: it.reply() if it.offset >= 500 else closed_up(it)
    count = len(slow())
    until(lambda: len(slow()) >= count + 2, "more slow polls")
    assert all(value == register_value(1, int(at)) for it in slow() for at, value in it.items())


@pytest.mark.parametrize(
    ("ranges", "error"),
    [
        ([{"from": "holding:9", "to": "holding:1"}], "the lower first"),
        ([{"from": "input:1", "to": "holding:9"}], "both be input registers"),
        ([{"from": "coil:1", "to": "coil:9"}], "not an input or a holding register"),
        ([{"from": "input:1"}], "`to`"),
        ([{"from": "input:1", "to": "input:2"}] * 65, "more than 64"),
    ],
)
def test_a_bad_range_is_refused(agent, ranges, error):
    link = {"protocol": "modbus-rtu", "serial": "/dev/null"}
    agent.configure(links={"bus": link}, devices={"meter": meter(safe_to_read=ranges)})
    found = json.loads(agent.cli("check", "--json").stdout)["error"]
    assert error in found
