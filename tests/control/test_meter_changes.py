"""Relay, tariff, clock, freeze and passthrough, against a meter that shares no code with ours."""

from datetime import datetime, timedelta

import pytest

from harness import until
from harness.meter645 import frame
from harness.relay_meter import (
    CREDENTIALS,
    DATE,
    DAY_TABLE,
    PERIOD_COUNT,
    TARIFF_COUNT,
    TIME,
    RelayMeter,
)
from harness.shops import behind_a_concentrator, new_meters, outcome

SHOP, DONE = "shop-001", ("succeeded", None)
PERIODS = {"tariff_t1": "08:00-12:00", "tariff_t2": "12:00-22:00", "tariff_t3": "22:00-08:00"}


@pytest.fixture
def relay(api):
    return lambda to, **fields: api.run(SHOP, "relay", to=to, **fields)


def records(topic, count):
    def found():
        details = [it["detail"] for it in topic.fetch() if it.get("event") == "command"]
        return len(details) >= count and details

    return until(found, f"{count} records of commands")


def test_a_trip_and_a_close_are_read_back_and_recorded(shop, relay, api, topic):
    meter = shop()
    answer = relay("trip", by="Li")
    assert outcome(answer) == DONE and meter.is_open
    assert api.run(SHOP, items=["relay"])["items"][0]["values"]["relay"] == "off"
    assert outcome(relay("close")) == DONE and not meter.is_open
    assert meter.orders == ["trip", "close"]
    trip, close = records(topic, 2)
    assert (trip["by"], trip["route"], trip["values"]) == ("Li", "socket", {"to": "trip"})
    assert trip["caller"].startswith("uid ") and trip["cmdId"] == answer["cmdId"]
    states = [it[key]["relay"] for it in (trip, close) for key in ("before", "after")]
    assert states == ["on", "off", "off", "on"]


def test_after_silence_the_state_is_read_and_nothing_is_sent_again(shop, relay):
    meter = shop()
    meter.faults = {"trip": "unanswered", "close": "lost"}
    assert outcome(relay("trip")) == DONE
    answer = relay("close")
    assert outcome(answer) == ("unknown", "not_confirmed")
    assert answer["items"][0]["values"]["relay"] == "off"
    meter.faults, meter.dies_at_a_change = {}, True
    assert outcome(relay("close")) == ("unknown", "not_confirmed")
    assert outcome(relay("trip")) == ("failed", "unreachable")
    assert meter.orders == ["trip", "close", "close"]


def test_accepted_is_not_done(shop, relay):
    meter = shop(relay_close="allow")
    meter.is_stuck = True
    answer = relay("trip")
    assert outcome(answer) == ("failed", "still_closed")
    assert answer["items"][0]["values"]["relay"] == "trip_pending"
    meter.is_stuck, meter.is_open, meter.has_button = False, True, True
    meter.faults = {"allow": "ignored"}
    assert outcome(relay("close")) == ("failed", "still_open")
    meter.faults = {}
    answer = relay("close")
    assert outcome(answer) == ("failed", "awaiting_button")
    assert "waiting for its button" in answer["items"][0]["text"]


def test_under_keep_power_no_trip_is_sent(shop, relay):
    meter = shop()
    assert outcome(relay("keep-power")) == DONE
    assert outcome(relay("trip")) == ("failed", "keep_power")
    assert outcome(relay("release")) == outcome(relay("trip")) == DONE
    assert meter.orders == ["keep-power", "release", "trip"]


def test_a_refused_password_is_not_tried_by_the_commands_that_were_waiting(shop, relay, api, topic):
    meter, waiting = shop(), []
    meter.credentials = b"\x02\x11\x11\x11"

    def queue_more(_):
        meter.on_change = lambda _: None
        waiting.append(api.begin(SHOP, "set-tariff", values=PERIODS))
        waiting.append(api.begin(SHOP, "relay", to="keep-power"))

    meter.on_change = queue_more
    answers = [relay("trip"), *map(api.outcome, waiting)]
    assert list(map(outcome, answers)) == [("failed", "password_refused")] * 3
    assert meter.refusals == 1 and records(topic, 1)[0]["before"]["relay"] == "on"
    meter.credentials = CREDENTIALS
    assert outcome(relay("trip")) == DONE


@pytest.mark.parametrize("days", [1, -1])
def test_a_meter_whose_clock_is_a_day_off_gets_a_deadline_by_it_and_can_be_set(
    shop, relay, api, days
):
    meter = shop()
    meter.ahead = timedelta(days=days, minutes=17)
    assert outcome(relay("trip")) == DONE
    assert timedelta() < meter.deadline(meter.changes[0]) - meter.clock < timedelta(minutes=1)
    assert outcome(api.run(SHOP, "set-clock")) == DONE
    assert abs(meter.ahead) < timedelta(seconds=5) and meter.orders[1:] == [TIME, DATE]


def test_a_clock_that_does_not_take_the_date_is_not_called_set(shop, api):
    meter = shop()
    meter.ahead, meter.faults = timedelta(days=3), {DATE: "refused"}
    assert outcome(api.run(SHOP, "set-clock")) == ("partial", "not_confirmed")


def test_a_day_table_is_written_after_its_counts_and_filled_up(shop, api, topic):
    meter = shop()
    assert outcome(api.run(SHOP, "set-tariff", values=PERIODS)) == DONE
    assert meter.orders == [TARIFF_COUNT, PERIOD_COUNT, DAY_TABLE]
    assert meter.values[DAY_TABLE] == bytes.fromhex("030000 010008 020012 030022")
    assert outcome(api.run(SHOP, "set-tariff", values={"tariff_t2": "00:00-24:00"})) == DONE
    assert meter.orders[3:] == [DAY_TABLE] and meter.values[DAY_TABLE] == b"\2\0\0" * 4
    first = records(topic, 2)[0]
    assert first["before"] == {"tariff_t1": "00:00-12:00", "tariff_t2": "12:00-24:00"}
    assert first["after"]["tariff_t3"] == "00:00-08:00,22:00-24:00"

    meter.values["04010000"] = bytes.fromhex("010101 020107")
    assert outcome(api.run(SHOP, "set-tariff", values=PERIODS)) == ("failed", "unsupported")
    assert len(meter.orders) == 4


def test_a_tariff_write_that_fails_at_any_step_stops_there_and_says_which(shop, api):
    meter = shop()
    steps = {
        TARIFF_COUNT: "number of tariffs",
        PERIOD_COUNT: "number of periods",
        DAY_TABLE: "day table",
    }
    for at, (step, name) in enumerate(steps.items()):
        for fault, expected in {
            "refused": ("partial" if at else "failed", "denied"),
            "ignored": ("partial", "not_applied"),
            "lost": ("unknown", "not_confirmed"),
            "unanswered": DONE if step == DAY_TABLE else ("partial", "not_run"),
        }.items():
            meter.values, meter.changes = RelayMeter(meter.address).values, []
            meter.faults = {step: fault}
            answer = api.run(SHOP, "set-tariff", values=PERIODS)
            assert (outcome(answer), meter.orders) == (expected, list(steps)[: at + 1]), fault
            assert name in answer["items"][0]["text"] or fault == "unanswered"


def test_a_freeze_and_a_frame_of_ones_own_are_sent_once(shop, api):
    meter = shop()
    # A second freeze in another minute would be confirmed by its time.
    meter.ahead -= timedelta(seconds=meter.clock.second)
    answer = api.run(SHOP, "freeze")
    assert outcome(answer) == DONE and "freeze_time" in answer["items"][0]["values"]
    read = frame(meter.address, 0x11, bytes.fromhex("00000100"))
    reply = api.run(SHOP, "passthrough", hex=read.hex())["items"][0]["values"]["reply"]
    assert bytes.fromhex(reply) == meter(read)
    meter.faults = {"freeze": "unanswered"}
    assert outcome(api.run(SHOP, "freeze")) == ("unknown", "timeout")
    assert meter.orders == ["freeze"] * 2


def test_through_a_concentrator_only_the_meter_that_the_file_names_is_tripped(dial, relay):
    meters = new_meters(2)
    concentrator = behind_a_concentrator(dial, meters)
    concentrator.ahead = timedelta(hours=3)
    assert outcome(relay("trip")) == DONE
    [(sent_at, now)] = concentrator.stamps
    sent_at = datetime.strptime(sent_at.hex(), "%S%M%H%d").time()
    assert abs(datetime.combine(now, sent_at, now.tzinfo) - now) < timedelta(seconds=10)

    concentrator.install(1, 1, meters["shop-002"].address)
    answer = relay("trip")
    assert outcome(answer) == ("failed", "undeliverable")
    assert "archive diff" in answer["items"][0]["text"]
    del concentrator.slots[1]
    assert outcome(relay("close")) == ("failed", "undeliverable")
    assert [it.orders for it in meters.values()] == [["trip"], []]


def test_a_freeze_is_judged_by_its_time(shop, api):
    meter = shop()
    meter.values["05010001"], meter.faults = bytes.fromhex("0000010126"), {"freeze": "ignored"}
    assert outcome(api.run(SHOP, "freeze")) == ("failed", "not_applied")
    meter.faults = {"freeze": "unanswered"}
    assert outcome(api.run(SHOP, "freeze")) == ("succeeded", None)
