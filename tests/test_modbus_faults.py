"""Devices and lines that misbehave. No value may ever stand under the wrong point."""

import collections
import itertools
import random
import time

import pytest

from harness import until
from harness.bus import Bus, register_value

TIMEOUT = 0.3


def device(unit, offsets, interval="50ms"):
    points = [{"name": str(offset), "register": f"holding:{offset}"} for offset in offsets]
    return {"link": "bus", "address": unit, "interval": interval, "points": points}


def start(agent, broker, bus, devices, **link):
    link = bus.link | {"timeout": f"{int(TIMEOUT * 1000)}ms"} | link
    agent.configure(broker, links={"bus": link}, devices=devices).start()


def right_values(topic):
    """Checks every reading, and counts the values of each unit and offset."""
    counts = collections.Counter()
    for reading in topic.matching(0, kind="reading"):
        unit = int(reading["source"].split("/")[1])
        for offset, value in reading["values"].items():
            assert value == register_value(unit, int(offset)), reading
            counts[unit, int(offset)] += 1
    return counts


@pytest.mark.parametrize(
    ("transport", "echo"), [("serial", False), ("serial", True), ("rtu-over-tcp", False)]
)
def test_lateness_noise_a_dead_unit_and_a_bad_address_together(
    agent, broker, topic, closing, transport, echo
):
    chance, faults = random.Random(1), collections.Counter()

    def script(request):
        if echo:
            request.send(request.frame)
        if request.unit == 3:
            return None
        if request.unit == 2 and request.covers(12):
            return request.exception(2)
        reply, wrong = request.reply(), [9] * request.count
        fault = chance.choice(["late", "noise", "crc", "other", "short", "split"] + ["none"] * 24)
        faults[fault] += 1
        match fault:
            case "late":
                return request.send_later(TIMEOUT * chance.uniform(1.1, 1.95), reply)
            case "noise":
                return chance.randbytes(chance.randrange(1, 80)) + reply
            case "crc":
                return request.reply(wrong)[:-2] + reply[-2:]
            case "other":
                return request.reply(wrong, unit=9) + reply
            case "short":
                return request.reply(wrong + [9])
            case "split":
                request.send(reply[:3])
                return request.send_later(0.02, reply[3:])
        return reply

    devices = {
        "apart": device(1, [10, 20, 30, 40]),
        "holed": device(2, [10, 11, 12, 13]),
        "dead": device(3, [10]),
    }
    start(agent, broker, closing(Bus(transport, script)), devices, echo=echo)
    good = {(1, 10), (1, 20), (1, 30), (1, 40), (2, 10), (2, 11), (2, 13)}
    until(lambda: len(faults) == 7 and faults["late"] >= 6, "every fault", 90)
    before = right_values(topic)
    until(lambda: all(right_values(topic)[it] >= before[it] + 3 for it in good), "more values", 60)
    assert right_values(topic).keys() == good
    agent.until_state("dead", "offline")


@pytest.mark.parametrize("transport", ["serial", "rtu-over-tcp", "tcp"])
@pytest.mark.parametrize("lateness", [1.2, 2.0])
def test_a_reply_up_to_a_whole_timeout_late(agent, broker, topic, closing, transport, lateness):
    turns = itertools.count()

    def script(request):
        # A slow device answers in order, so the next reply queues behind the late one.
        if next(turns) % 7 == 2:
            time.sleep(TIMEOUT * lateness)
        return request.reply()

    start(agent, broker, closing(Bus(transport, script)), {"meter": device(1, [10, 20, 30])})
    topic.readings("meter", 10)
    assert right_values(topic).keys() == {(1, 10), (1, 20), (1, 30)}


def test_an_echo_that_was_not_declared_is_no_reply(agent, broker, topic, closing):
    def script(request):
        return request.frame + (request.reply() if request.unit == 1 else b"")

    devices = {"there": device(1, [0x0200]), "gone": device(2, [0x0200])}
    start(agent, broker, closing(Bus("serial", script)), devices)
    agent.until_state("gone", "offline")
    topic.readings("there", 3)
    assert right_values(topic).keys() == {(1, 0x0200)}


@pytest.mark.parametrize(
    "fault",
    [
        lambda request: request.reply([9]),
        lambda request: request.reply([9, 9, 9]),
        lambda request: request.reply([9, 9], unit=2),
        lambda request: b"\xaa\xaa" + request.reply([9, 9])[2:],
        lambda request: request.framed(b"\x03\x04\x00"),
        lambda request: request.framed(b"\x03"),
        lambda request: request.framed(b""),
        lambda request: request.framed(b"\x04\x04\x00\x09\x00\x09"),
        lambda request: b"HTTP/1.1 400 Bad Request\r\n\r\n",
        lambda request: request.reply() * 2,
    ],
)
def test_a_bad_tcp_reply_costs_one_poll(agent, broker, topic, closing, fault):
    turns = itertools.count()
    bus = Bus("tcp", lambda request: fault(request) if next(turns) == 2 else request.reply())
    start(agent, broker, closing(bus), {"meter": device(1, [10, 11])})
    topic.readings("meter", 6)
    assert right_values(topic).keys() == {(1, 10), (1, 11)}


def test_neighbours_share_a_request_and_a_point_keeps_its_own_interval(
    agent, broker, topic, closing
):
    bus, meter = closing(Bus("tcp")), device(1, [*range(130), 500])
    meter["points"][-1]["interval"] = "1h"
    start(agent, broker, bus, {"meter": meter})
    topic.readings("meter", 6)
    requests = collections.Counter((it.offset, it.count) for it in bus.requests)
    assert requests.keys() == {(0, 125), (125, 5), (500, 1)}
    assert requests[500, 1] == 1


def test_dead_units_take_little_of_the_bus(agent, broker, topic, closing):
    bus = closing(Bus("serial", lambda request: request.unit == 1 and request.reply()))
    devices = {f"unit-{unit}": device(unit, [0]) for unit in [1, 2, 3, 4]}
    start(agent, broker, bus, devices)
    for unit in [2, 3, 4]:
        agent.until_state(f"unit-{unit}", "offline")
    bus.requests.clear()
    time.sleep(10)
    asked = collections.Counter(request.unit == 1 for request in bus.requests)
    assert asked[False] * TIMEOUT < 1
    assert asked[True] > 100


def test_a_gateway_whose_device_is_silent_means_offline(agent, broker, closing):
    bus = closing(Bus("tcp", lambda request: request.exception(0x0B if request.unit == 1 else 4)))
    start(agent, broker, bus, {"silent": device(1, [0]), "faulty": device(2, [0])})
    agent.until_state("silent", "offline")
    assert agent.device("faulty")["state"] == "online"
