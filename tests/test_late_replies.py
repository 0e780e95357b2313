"""On a line whose replies carry no request number, no late one answers a later request."""

import itertools
import queue
import threading
import time

import pytest

from harness import free_port, hang_up, until
from harness.bus import Bus, Request, register_value
from harness.meter645 import ADDRESS, Meter, energies

OFFSETS = [100, 200, 300, 400]
POINTS = [{"name": str(it), "register": f"holding:{it}", "writable": True} for it in OFFSETS]
METER = {"link": "bus", "address": 1, "interval": "100ms", "points": POINTS}
RIGHT = {str(it): register_value(1, it) for it in OFFSETS}


def until_whole_and_never_wrong(topic):
    def values():
        return [it["values"] for it in topic.readings("meter", 0)]

    until(lambda: values()[-3:] == 3 * [RIGHT], "whole readings")
    assert all(it.items() <= RIGHT.items() for it in values())


class SlowUnit:
    """It answers in order, on whichever connection is the latest, and stalls once."""

    def __init__(self, stall):
        self.requests, self.stall, self.has_stalled = queue.Queue(), stall, threading.Event()
        threading.Thread(target=self.answer, daemon=True).start()

    def __call__(self, request):
        self.send = request.send
        self.requests.put(request)

    def answer(self):
        for turn in itertools.count():
            request = self.requests.get()
            time.sleep(self.stall if turn == 9 else 0.02)
            self.send(request.reply())
            if turn == 9:
                self.has_stalled.set()


@pytest.mark.parametrize("transport", ["serial", "rtu-over-tcp"])
@pytest.mark.parametrize("timeouts", [2.6, 5.3, 14])
def test_a_reply_of_any_lateness(agent, broker, topic, closing, transport, timeouts):
    unit = SlowUnit(0.3 * timeouts)
    link = closing(Bus(transport, unit)).link | {"timeout": "300ms"}
    agent.configure(broker, links={"bus": link}, devices={"meter": METER}).start()
    assert unit.has_stalled.wait(60)
    topic.readings("meter", len(topic.readings("meter", 0)) + 4)
    until_whole_and_never_wrong(topic)


def test_a_reply_from_before_a_restart(agent, broker, topic, closing):
    port, owed = free_port(), []

    def keeping_one(request):
        return owed.append(request) if request.offset == 400 else request.reply()

    def one_behind(request):
        request.send(owed.pop().reply() if owed else b"")
        request.send_later(0.1, request.reply())

    link = {"protocol": "modbus-rtu", "listen": f"127.0.0.1:{port}"}
    agent.configure(broker, links={"bus": link}, devices={"meter": METER}).start()
    closing(Bus("dtu", keeping_one)).dial(port, b"")
    until(lambda: owed, "the last read")
    agent.kill()
    agent.start()
    closing(Bus("dtu", one_behind)).dial(port, b"")
    until_whole_and_never_wrong(topic)


def test_a_healthy_line_is_sent_no_marker_after_its_first_poll(agent, broker, topic, closing):
    bus = closing(Bus("serial"))
    link = bus.link | {"timeout": "3s"}
    agent.configure(broker, links={"bus": link}, devices={"meter": METER}).start()
    topic.readings("meter", 10)
    asked = [(it.function, it.offset, it.count) for it in bus.requests]
    assert all(it[:2] == (3, 100) for it in asked[:5])
    assert asked[5:37] == 8 * [(3, it, 1) for it in OFFSETS]


def test_a_unit_that_ignores_every_marker_is_still_read(agent, broker, topic, closing):
    def strict(request):
        return request.reply() if (request.function, request.count) == (3, 1) else None

    link = closing(Bus("serial", strict)).link | {"timeout": "200ms"}
    agent.configure(broker, links={"bus": link}, devices={"meter": METER}).start()
    until_whole_and_never_wrong(topic)


def test_a_late_confirmation_is_not_taken_for_that_of_the_next_write(boiler, api):
    bus = boiler(transport="serial", link={"timeout": "300ms"})
    owed = []

    def confirming_late(request):
        request.send(owed.pop() if owed else b"")
        if request.function == 6 and len(bus.writes) == 1:
            owed.append(request.reply())
        return request.reply() if request.function < 5 else None

    bus.script = confirming_late
    outcomes = [api.run("boiler", "write", values={"mode": 1})["state"] for _ in range(2)]
    assert outcomes == ["unknown", "unknown"] and len(bus.writes) == 2
    bus.script = Request.reply
    assert api.run("boiler", "write", values={"mode": 1})["state"] == "succeeded"


def test_a_meters_old_total_is_not_taken_for_the_present_one(agent, broker, api, closing):
    meter, owed = Meter({"00010000": energies(1000)}), []
    bus = closing(Bus("serial", other=meter))
    link = bus.link | {"protocol": "dlt645", "timeout": "300ms"}
    point = {"name": "total", "identifier": "00010000"}
    device = {"link": "bus", "address": ADDRESS, "edition": 2007, "interval": "1h", "read": []}
    agent.configure(broker, links={"bus": link}, devices={"shop": device | {"points": [point]}})
    agent.start().until_state("shop", "online")
    bus.other = lambda raw: owed.append(meter(raw))
    assert api.run("shop", items=["total"])["state"] == "failed"
    later = Meter({"00010000": energies(2000), "00000000": energies(0), "00020000": energies(0)})
    bus.other = lambda raw: [*(owed.pop(0) for _ in owed[:] if owed), 0.05, later(raw)]
    assert api.run("shop", items=["total"])["items"][0]["values"] == {"total": 20}


def test_two_dtus_with_one_registration_are_declared(agent, broker, topic, closing):
    port = free_port()
    link = {"protocol": "modbus-rtu", "listen": f"127.0.0.1:{port}", "registration": "DTU-1"}
    agent.configure(broker, links={"bus": link}, devices={"meter": METER}).start()
    connections = []
    for turn in range(4):
        assert not topic.events("address_conflict", 0), turn
        bus = closing(Bus("dtu"))
        connections.append(bus.dial(port, b"DTU-1"))
        until(lambda bus=bus: bus.requests, "a poll")
    [event] = topic.events("address_conflict", deviceId="meter")
    assert len(event["detail"]["peers"]) == 4
    until(lambda: "several peers" in (agent.device("meter")["lastError"] or ""), "the status")
    hang_up(connections[-1])
