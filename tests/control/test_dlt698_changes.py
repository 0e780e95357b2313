"""The relay and the clock of DL/T 698.45 meters, on each of the three ways to one."""

from datetime import timedelta

import pytest

from harness import ZONE_NAME, free_port
from harness.bus import Bus
from harness.meter698 import ADDRESS, ENERGY, Meter, integers
from harness.shops import outcome
from harness.terminal698 import TERMINAL, Connection, Store

DONE = ("succeeded", None)


@pytest.fixture(params=["on a line", "with a modem", "behind a terminal"])
def meter(request, agent, closing):
    """The device `shop`, which is online."""
    meter, store, port = Meter({ENERGY: integers(1)}), Store(), free_port()
    link, sections = {"listen": f"127.0.0.1:{port}", "forward_timeout": "1s"}, {}
    shop = {"link": "way", "address": ADDRESS, "control": ["relay", "clock"], "relay_wait": "1s"}
    if request.param == "on a line":
        link = closing(Bus("rtu", other=meter)).link
    elif request.param == "behind a terminal":
        shop |= {"address": TERMINAL, "meter": store.install(meter).address}
        sections["terminals"] = {"riser": {"link": "way", "address": TERMINAL}}
    agent.configure(
        gateway={"timezone": ZONE_NAME, "trust_clock": True},
        links={"way": link | {"protocol": "dlt698", "timeout": "1s"}},
        devices={"shop": shop},
        **sections,
    ).start()
    meter.server = store if sections else meter
    if "listen" in link:
        closing(Connection(port, meter.server)).log_in()
    agent.until_state("shop", "online")
    return meter


def test_only_what_is_read_back_counts(meter, api):
    def relay(to):
        return outcome(api.run("shop", "relay", to=to))

    meter.server.drift = timedelta(days=-400)
    assert relay("trip") == DONE and meter.is_open
    # By the clock of whoever judges it.
    assert abs(meter.time_tag[0] - meter.now() - meter.server.drift) < timedelta(minutes=1)
    assert relay("close") == DONE and relay("keep-power") == DONE
    assert relay("trip") == ("failed", "keep_power")
    assert relay("release") == DONE
    assert meter.changes == [
        ("80008100", [["F2050201", 0, 0, 0]]),
        ("80008200", [["F2050201", 1]]),
        ("80017F00", None),
        ("80018000", None),
    ]
    meter.is_stuck = True
    assert relay("trip") == ("failed", "still_closed")
    meter.drift = timedelta(hours=-5)
    assert outcome(api.run("shop", "set-clock")) == DONE
    assert abs(meter.drift) < timedelta(seconds=5) and meter.changes[-1][0] == "40000200"


def test_a_change_is_sent_once_whatever_the_answer(meter, api):
    meter.takes_changes = False
    for answer in [api.run("shop", "relay", to="trip"), api.run("shop", "set-clock")]:
        assert answer["state"] == "failed" and "utility's keys" in answer["items"][0]["text"]
    answer = meter.server.answer

    def deaf(request):
        count = len(meter.changes)
        reply = answer(request)
        return reply if len(meter.changes) == count else None

    meter.server.answer = deaf
    assert outcome(api.run("shop", "relay", to="trip")) == ("unknown", "not_confirmed")
    assert len(meter.changes) == 3 and not meter.is_open
    assert api.refusal("shop", "freeze")[0] >= 400


@pytest.mark.parametrize("meter", ["behind a terminal"], indirect=True)
def test_a_terminals_clock_is_set_without_a_control_entry(meter, api):
    meter.server.drift = timedelta(hours=3)
    assert outcome(api.run("riser", "set-clock")) == DONE
    assert abs(meter.server.drift) < timedelta(seconds=5) and not meter.changes
    assert api.refusal("riser", "relay", to="trip")[0] >= 400
