"""A command's life: its turn, its three deadlines, and every way out."""

import functools
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import until
from harness.api import by_item
from harness.bus import Bus

PATIENT = {"timeout": "1m"}


class Gate:
    """A script that answers polls, and holds back its replies to commands until it is opened."""

    def __init__(self):
        self.opened = threading.Event()
        self.held = []

    def __call__(self, request):
        if self.opened.is_set() or (request.function == 3 and request.count == 3):
            return request.reply()
        self.held.append(request)

    def until_held(self):
        until(lambda: self.held, "a request")

    def open(self):
        self.opened.set()
        for request in self.held:
            request.send(request.reply())


def test_250_commands_at_once_to_a_slow_terminal(boiler, agent, api, closing):
    gate, outstanding, overlaps = Gate(), [], []

    def slow(request):
        if not gate.opened.is_set():
            return gate(request)
        overlaps.extend(outstanding)
        outstanding.append(request)
        threading.Timer(0.02, lambda: request.send(outstanding.pop().reply())).start()

    other = closing(Bus("tcp"))
    pump = {"link": "other", "address": 2, "points": [{"name": "flow", "register": "40001"}]}
    bus = boiler(slow, link=PATIENT, links={"other": other.link}, devices={"pump": pump})
    with ThreadPoolExecutor(250) as pool:
        calls = [pool.submit(api.post, "boiler", items=["flow"], ttlMs=90_000) for _ in range(250)]
        until(lambda: sum(call.done() for call in calls) == 149, "the refusals")
        assert (agent.device("boiler")["queued"], len(gate.held)) == (100, 1)
        assert api.run("pump", items=["flow"], waitMs=5000)["state"] == "succeeded"
        gate.open()
        answers = [call.result() for call in calls]
    outcomes = Counter((status, it.get("state") or it["error"]) for status, it in answers)
    assert outcomes == {(200, "succeeded"): 101, (429, "queue_full"): 149}
    assert all(it["queued"] == 100 for status, it in answers if status == 429)
    # The poll, the read that was held, and one that the other hundred share.
    assert not overlaps and len(bus.requests) == 3


def test_polls_and_commands_do_not_starve_each_other(boiler, api):
    def slow(request):
        request.send_later(0.03, request.reply())

    points = [{"name": "flow", "register": "holding:9"}]
    eager = {"link": "bus", "address": 1, "interval": "10ms", "points": points}
    bus = boiler(slow, devices={"eager": eager})
    with ThreadPoolExecutor(30) as pool:
        answers = list(
            pool.map(lambda _: api.run("boiler", "write", values={"mode": 1}), range(30))
        )
    assert {answer["state"] for answer in answers} == {"succeeded"}
    order = "".join({3: "c", 9: "p"}.get(request.offset, "") for request in bus.requests)
    assert order.strip("p").count("p") >= 20 and "cccc" not in order


@pytest.mark.parametrize(
    ("fault", "error"),
    [("exception", "denied"), ("silence", "timeout"), ("garbage", "bad_reply")],
)
def test_the_next_command_runs_after_a_failure(boiler, api, fault, error):
    def script(request):
        if (request.offset, request.count) != (1, 1):
            return request.reply()
        return {"exception": request.exception(4), "garbage": request.framed(b"\x03\0")}.get(fault)

    boiler(script, link={"timeout": "400ms"})
    failed = api.run("boiler", items=["flow"])
    assert (failed["state"], failed["items"][0]["error"]) == ("failed", error)
    mixed = api.run("boiler", items=["flow", "mode", "tariff"])
    assert mixed["state"] == "partial"
    assert [it.get("error") for it in mixed["items"]] == [error, None, "unsupported"]
    assert by_item(mixed)["mode"]["values"] == {"mode": 1003}


def test_the_next_command_runs_after_a_lost_link(dial, api):
    connect = dial({"shop": {}})
    terminal = connect().log_in()
    terminal.answer_with(lambda _: terminal.close())
    assert api.run("shop", items=["instant"])["items"][0]["error"] == "link_lost"
    connect().log_in().answer_with(lambda request: request.answer(bytes.fromhex("001508012326")))
    assert api.run("shop", items=["clock"])["state"] == "succeeded"


def test_the_wait_ends_and_the_command_goes_on(boiler, api):
    boiler(gate := Gate(), link=PATIENT)
    status, answer = api.post("boiler", items=["flow"], waitMs=300)
    assert status == 202 and f"/v1/commands/{answer['cmdId']}" in answer["message"]
    gate.until_held()
    gate.open()
    assert api.outcome(answer["cmdId"])["items"][0]["text"] == "1001 m³/h"


def test_an_expired_or_cancelled_command_is_never_sent(boiler, api):
    bus = boiler(gate := Gate(), link=PATIENT)
    first = api.begin("boiler", items=["flow"])
    gate.until_held()
    started = time.monotonic()
    assert api.run("boiler", "write", values={"mode": 1}, ttlMs=300)["state"] == "expired"
    assert 0.3 <= time.monotonic() - started < 5
    queued = api.begin("boiler", "write", values={"mode": 2})
    assert [api.cancel(it)[1]["state"] for it in [queued, first]] == ["cancelled"] * 2
    gate.open()
    assert api.run("boiler", items=["mode"])["state"] == "succeeded"
    assert bus.writes == []


def test_a_write_that_has_left_cannot_be_cancelled(boiler, api):
    boiler(gate := Gate(), link=PATIENT)
    cmd_id = api.begin("boiler", "write", values={"mode": 1})
    gate.until_held()
    assert api.cancel(cmd_id)[1]["error"] == "not_cancellable"
    gate.open()
    assert api.outcome(cmd_id)["state"] == "succeeded"


def test_an_offline_device_refuses_or_holds(dial, agent, api):
    connect = dial({"shop": {}})
    assert api.refusal("shop") == (409, "device_offline")
    held = [api.begin("shop", items=["version"], whenOnline=True) for _ in range(3)]
    agent.kill()
    agent.start()
    assert agent.device("shop")["queued"] == 3
    terminal = connect().log_in()
    while (request := terminal.receive()).afn != 9:
        terminal.send(request.denial())
    assert not terminal.hears_anything_within(0.2)
    terminal.send(request.answer(b"ACME".ljust(41, b"\0")))
    for cmd_id in held:
        assert api.outcome(cmd_id)["items"][0]["values"] == {"vendor": "ACME"}


def test_kill_9_in_the_middle_of_a_write(boiler, agent, api, broker, topic):
    bus = boiler(gate := Gate(), link=PATIENT, broker=broker)
    write = {"cmdId": "w-1", "values": {"setpoint": 21.5, "mode": 2}}
    api.begin("boiler", "write", **write)
    gate.until_held()
    behind = api.begin("boiler", items=["flow"])
    stale = api.begin("boiler", "write", values={"mode": 9}, ttlMs=1000)
    agent.kill()
    gate.opened.set()
    time.sleep(1)
    agent.start()
    answer = api.run("boiler", "write", **write)
    assert answer["state"] == "unknown"
    assert [item["error"] for item in answer["items"]] == ["interrupted", "not_run"]
    assert [api.outcome(it)["state"] for it in [behind, stale]] == ["succeeded", "expired"]
    assert [(it.offset, it.count) for it in bus.writes] == [(2, 215)]
    details = [event["detail"] for event in topic.events("command", 2)]
    assert {it["cmdId"]: it["state"] for it in details} == {"w-1": "unknown", stale: "expired"}


def test_a_write_that_times_out_is_unknown_and_not_repeated(boiler, api):
    bus = boiler(lambda it: it.function == 3 and it.reply(), link={"timeout": "300ms"})
    answer = api.run("boiler", "write", values={"mode": 1})
    assert answer["state"] == "unknown" and "read it back" in answer["items"][0]["text"]
    assert api.run("boiler", items=["mode"])["state"] == "succeeded"
    assert len(bus.writes) == 1


@pytest.mark.parametrize("device_answers", [True, False])
def test_sigterm_answers_every_caller_and_keeps_the_queue(boiler, agent, api, device_answers):
    bus = boiler(gate := Gate(), link=PATIENT)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(api.post, "boiler", "write", values={"mode": 1})
        gate.until_held()
        queued = pool.submit(api.post, "boiler", "write", values={"mode": 2}, ttlMs=90_000)
        until(lambda: agent.device("boiler")["queued"], "the second command")
        agent.process.send_signal(signal.SIGTERM)
        signalled = time.monotonic()
        assert queued.result()[0] == 202
        assert api.refusal("boiler") == (503, "stopping")
        if device_answers:
            gate.open()
        assert running.result()[1]["state"] == ("succeeded" if device_answers else "unknown")
    assert agent.process.wait(10) == 0 and time.monotonic() - signalled < 10
    gate.opened.set()
    agent.start()
    assert api.outcome(queued.result()[1]["cmdId"])["state"] == "succeeded"
    assert [it.count for it in bus.writes] == [1, 2]


def test_a_repeated_id_runs_nothing(boiler, agent, api):
    bus = boiler()
    logged_before = len(agent.log)
    first = api.run("boiler", "write", cmdId="一/1", values={"mode": 1, "setpoint": 2.0})
    assert api.run("boiler", "write", cmdId="一/1", values={"setpoint": 2, "mode": 1}) == first
    assert api.refusal("boiler", "write", cmdId="一/1", values={"mode": 2})[1] == "cmd_id_conflict"
    assert api.task("一/1") == first and len(bus.writes) == 2
    lines = agent.log[logged_before:].splitlines()
    assert len(lines) >= 3 and all("一/1" in line for line in lines)


def test_the_task_list_is_bounded_and_forgets_no_named_change(boiler, api):
    boiler(journal={"max_size": "1MiB"})
    named = api.run("boiler", "write", cmdId="kept", values={"mode": 1})
    with ThreadPoolExecutor(20) as pool:
        ids = list(pool.map(lambda _: api.run("boiler", items=["flow"])["cmdId"], range(300)))
        assert api.call("GET", f"/v1/commands/{ids[0]}")[1]["error"] == "unknown_command"
        errors = set(pool.map(lambda it: api.refusal("boiler", cmdId=f"r{it}"), range(300)))
        assert errors == {(200, None)}
        write = functools.partial(api.refusal, "boiler", "write", values={"mode": 2})
        errors = set(pool.map(lambda it: write(cmdId=f"w{it}"), range(300)))
    assert errors == {(200, None), (429, "task_list_full")}
    assert api.task("kept") == named
