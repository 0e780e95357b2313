"""Framings and units beyond the standard's usual. No value may ever stand under the wrong point."""

import itertools
import json
import time

import pytest

from harness import free_port, odd_units, until
from harness.bus import Bus, Request, register_value
from harness.reports import trace

APART = [10, 20, 30]
BOTH = ["transaction_id", "unit"]


def device(offsets, unit=1, interval="50ms", **point):
    points = [{"name": str(it), "register": f"holding:{it}"} | point for it in offsets]
    return {"link": "bus", "address": unit, "interval": interval, "points": points}


def values_of(offsets, unit=1):
    return {str(it): register_value(unit, it) for it in offsets}


@pytest.fixture
def start(agent, broker, closing):
    def start(transport, script, link=None, framing=None, **devices):
        bus, port = closing(Bus(transport, script, framing=framing)), free_port()
        dialled = {"protocol": f"modbus-{bus.framing}", "listen": f"127.0.0.1:{port}"}
        link = (dialled if transport == "dtu" else bus.link) | {"timeout": "300ms"} | (link or {})
        agent.configure(broker, links={"bus": link}, devices=devices).start()
        if transport == "dtu":
            bus.dial(port, link.get("registration", "").encode())
        return bus

    return start


def until_whole_and_never_wrong(topic, name, right, count=3):
    def values():
        return [it["values"] for it in topic.readings(name, 0)]

    until(lambda: values().count(right) >= count, f"whole readings of {name}", 90)
    assert all(it.items() <= right.items() for it in values())


@pytest.mark.parametrize("framing", ["rtu", "ascii"])
def test_a_unit_at_255(start, topic, framing):
    def script(request):
        return request.unit == 255 and request.reply([7] * request.count)

    start("serial", script, framing=framing, meter=device([0], 255))
    until_whole_and_never_wrong(topic, "meter", {"0": 7})


def test_tcp_frames_from_a_dtu_among_short_heartbeats(start, agent, api, topic):
    def script(request):
        return b"Q" + request.reply()

    link = {"registration": "PLC-7", "heartbeat": "Q", "timeout": "5s"}
    bus = start("dtu", script, link, "tcp", meter=device(APART, writable=True))
    until_whole_and_never_wrong(topic, "meter", values_of(APART))
    assert api.run("meter", "write", values={"10": 5})["state"] == "succeeded"
    assert [(it.offset, it.count) for it in bus.writes] == [(10, 5)]
    traced, _ = trace(agent, "bus", "--count", 9, "--json").communicate(timeout=60)
    lines = [it for it in map(json.loads, traced.splitlines()) if it["hex"] != "51"]
    assert {it["frame"]["protocol"] for it in lines} == {"modbus-tcp"}


def test_ascii_is_traced_as_text_and_decoded(start, agent):
    start("serial", Request.reply, framing="ascii", meter=device([10]))
    agent.until_state("meter", "online")
    traced, _ = trace(agent, "bus", "--count", 4).communicate(timeout=60)
    assert "TX :0103000A0001F1\n" in traced and "RX :01030203F205 (+" in traced
    assert "modbus-ascii" in traced and "1010" in traced


@pytest.mark.parametrize("ignore", [[], ["transaction_id"]])
def test_datagrams_that_are_lost_cut_doubled_or_overtaken(start, topic, ignore):
    turns, held = itertools.count(), []

    def script(request):
        while held:
            send, reply = held.pop()
            send(reply)
        match next(turns) % 40:
            case 9:
                return None
            case 19:
                return held.append((request.send, request.reply()))
            case 29:
                request.send(request.reply()[:-1])
                request.send(b"")
            case 39:
                held.append((request.send, request.reply()))
        return request.reply()

    bus = start("udp", script, {"ignore": ignore}, meter=device(APART))
    until(lambda: len(bus.requests) > 90, "each fault twice")
    until_whole_and_never_wrong(topic, "meter", values_of(APART))


@pytest.mark.parametrize(
    ("transport", "script", "ignore"),
    [
        ("tcp", odd_units.one_transaction_ahead, ["transaction_id"]),
        ("tcp", odd_units.answering_as_unit_9, ["unit"]),
        ("tcp", odd_units.wrong_in_both, BOTH),
        ("dtu", odd_units.wrong_in_both, BOTH),
        ("udp", odd_units.always_transaction_0, ["transaction_id"]),
    ],
)
def test_a_relaxed_check_takes_no_late_or_doubled_reply(start, topic, transport, script, ignore):
    """The bridge hands what it owes to whoever asks next, on whichever connection."""
    turns, owed = itertools.count(), []

    def bridge(request):
        while owed:
            request.send(owed.pop())
            time.sleep(0.02)
        turn = next(turns) % 30
        if turn in (14, 15, 29):
            owed.append(script(request))
        return turn not in (14, 15) and script(request)

    units = {"one": device(APART, 1), "two": device(APART, 2)}
    bus = start(transport, bridge, {"ignore": ignore}, "tcp", **units)
    until(lambda: len(bus.requests) > 100, "each fault three times", 90)
    until_whole_and_never_wrong(topic, "one", values_of(APART, 1))
    until_whole_and_never_wrong(topic, "two", values_of(APART, 2))


def test_the_only_unit_of_a_bus_may_answer_as_another(start, topic):
    start("serial", odd_units.answering_as_unit_9, {"ignore": ["unit"]}, meter=device(APART))
    until_whole_and_never_wrong(topic, "meter", values_of(APART))


@pytest.mark.parametrize("transport", ["tcp", "rtu-over-tcp"])
def test_the_pauses_are_kept(start, topic, transport):
    script = odd_units.NeedingAPause()
    link = {"connect_delay": "2s", "silence": "150ms", "timeout": "3s"}
    bus = start(transport, script, link, meter=device(APART))
    until_whole_and_never_wrong(topic, "meter", values_of(APART), 2)
    assert script.dropped == 0 and bus.requests[0].time - bus.requests[0].opened > 1


@pytest.mark.parametrize("transport", ["tcp", "rtu-over-tcp"])
@pytest.mark.parametrize("keep_open", [False, True])
def test_the_socket_is_let_go_between_polls(start, api, topic, transport, keep_open):
    link = {"keep_open": keep_open, "timeout": "2s"}
    bus = start(transport, Request.reply, link, meter=device(APART, interval="1h"))
    until_whole_and_never_wrong(topic, "meter", values_of(APART), 1)
    if keep_open:
        time.sleep(0.5)
    else:
        until(lambda: all(it.fileno() < 0 for it in bus.connections), "the socket to close")
    assert api.run("meter")["state"] == "succeeded"
    assert (len(bus.connections) == 1) == keep_open
    assert len(bus.connections) < len(bus.requests)


@pytest.mark.parametrize("transport", ["serial", "tcp"])
def test_wide_registers_beside_ordinary_ones(start, topic, transport):
    def script(request):
        return odd_units.with_wide_registers(request) if request.offset >= 100 else request.reply()

    offsets = [*range(100, 170), 200]
    wide = device(offsets, type="u32") | {"register_bytes": 4}
    bus = start(transport, script, wide=wide, narrow=device([10, 11]))
    until_whole_and_never_wrong(
        topic, "wide", {str(it): odd_units.wide_value(it) for it in offsets}
    )
    until_whole_and_never_wrong(topic, "narrow", values_of([10, 11]))
    assert {(100, 62), (162, 8), (200, 1)} <= {(it.offset, it.count) for it in bus.requests}


def test_a_unit_that_takes_only_function_16(start, api):
    meter = device([10], writable=True)
    meter["points"].append(meter["points"][0] | {"name": "flag", "type": "bit", "bit": 15})
    units = {"told": meter | {"write_function": 16}, "untold": meter | {"address": 2}}
    bus = start("tcp", lambda it: it.function in (3, 16) and it.reply(), **units)
    assert api.run("told", "write", values={"10": 80, "flag": True})["state"] == "succeeded"
    written = {(it.function, int.from_bytes(it.pdu[6:])) for it in bus.writes}
    assert written == {(16, 80), (16, 0x8000 | register_value(1, 10))}
    outcome = api.run("untold", "write", values={"10": 80})
    assert (outcome["state"], outcome["items"][0]["error"]) == ("unknown", "timeout")
    assert "write_function = 16" in str(outcome) and len(bus.writes) == 3


@pytest.mark.parametrize(
    ("transport", "lacks"), [("serial", [17]), ("tcp", [10]), ("tcp", [11, 12, 16]), ("udp", [13])]
)
def test_silence_on_a_merged_read_costs_only_what_the_unit_lacks(
    start, agent, topic, transport, lacks
):
    offsets = range(10, 18)
    start(transport, odd_units.lacking(*lacks), meter=device(offsets, interval="1h"))
    others = values_of(it for it in offsets if it not in lacks)
    until_whole_and_never_wrong(topic, "meter", others, 1)
    meter = agent.device("meter")
    assert meter["state"] == "online"
    assert any(f"{it} at holding:0x{it:04X}: no reply" in meter["lastError"] for it in lacks)


def test_a_read_on_demand_avoids_what_the_polls_have_found(start, api, topic):
    meter = device([10, 11, 12], interval="1h")
    for point, phase in zip(meter["points"], "abc", strict=True):
        point["name"] = f"voltage_{phase}"
    start("tcp", odd_units.lacking(11), meter=meter)
    topic.readings("meter")
    [item] = api.run("meter", items=["instant"])["items"]
    assert {name: it for name, it in item["values"].items() if it} == {
        "voltage_a": register_value(1, 10),
        "voltage_c": register_value(1, 12),
    }


def test_a_dead_unit_with_merged_reads_costs_one_request_a_poll(start, agent):
    bus = start("tcp", lambda request: None, meter=device(range(10, 18)))
    agent.until_state("meter", "offline")
    assert [it.count for it in bus.requests[:3]] == [8, 1, 8]
