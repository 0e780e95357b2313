"""History: refilled after an absence, and journaled once however it comes."""

import random
import sqlite3
import time
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from harness import TODAY, ZONE, ZONE_NAME, unix_ms, until
from harness.bus import Bus
from harness.concentrator import MINUTE, STEP, Store, digits_at, freeze, parse_time
from harness.meter645 import ADDRESS, Meter, energies, faltering, stamp
from harness.terminal import Frame, address_of, identifier, vectors

DAY = timedelta(days=1)
GATEWAY = {"timezone": ZONE_NAME}


def points(topic, name, device="shop"):
    """Each `sourceTs` and value of a point, in the order that they were journaled."""
    readings = topic.readings(device, 0)
    return [(it["sourceTs"], it["values"][name]) for it in readings if name in it["values"]]


def until_point(topic, name, instant):
    until(lambda: unix_ms(instant) in dict(points(topic, name)), f"{name} of {instant}")


def day_ends(*days_ago):
    midnights = [TODAY - days * DAY for days in days_ago]
    return [(unix_ms(it), Decimal(digits_at(it)).scaleb(-4)) for it in midnights]


def curve(first, last, decimals=2):
    instants = (first + index * STEP for index in range((last - first) // STEP + 1))
    return [(unix_ms(it), Decimal(digits_at(it) % 700_000).scaleb(-decimals)) for it in instants]


def missing(topic, count, device="shop"):
    details = (it["detail"] for it in topic.events("history_missing", count, deviceId=device))
    return [(it["series"], it["fromTs"], it["toTs"], it["count"], it["reason"]) for it in details]


def push(terminal, number, data):
    terminal.send(Frame(0xC4, terminal.address, 0x0D, 0x70 | number, data))


def test_three_days_off_and_killed_during_the_refill(dial, agent, broker, topic):
    store, chance = Store(), random.Random(4)
    first, went_off = TODAY - 4 * DAY, TODAY - 3 * DAY + 20 * STEP
    store.holds, store.until, store.longest_curve = lambda it: it >= first, went_off, 24
    connect = dial({"shop": {"history": ["day_end", "curve"]}}, broker=None, gateway=GATEWAY)
    agent.kill()
    agent.start(at=went_off + STEP / 2)
    connect().log_in().answer_with(store)
    until(lambda: agent.journal()["lastSeq"] > 116, "the first day's history")
    agent.stop()

    store.until, store.delay = None, 0.03
    agent.add_broker(broker)
    for _ in range(5):
        agent.start()
        terminal = connect().log_in().answer_with(store)
        asked = chance.randrange(6, 14)
        until(lambda: len(terminal.requests) >= asked, "the refill to be under way")  # noqa: B023
        agent.kill()
    assert agent.journal()["lastSeq"] < 400
    agent.start()
    connect().log_in().answer_with(store)
    last = TODAY + (datetime.now(ZONE) - TODAY - timedelta(minutes=1)) // STEP * STEP
    until_point(topic, "curve_energy_import", last)
    until_point(topic, "day_end_energy_import", TODAY)
    topic.through(agent.journal()["lastSeq"])

    assert points(topic, "day_end_energy_import") == day_ends(4, 3, 2, 1, 0)
    for name, decimals in [("curve_energy_import", 2), ("curve_active_power", 4)]:
        assert [it for it in points(topic, name) if it[0] <= unix_ms(last)] == curve(
            first, last, decimals
        )
    assert all(to_ts < unix_ms(first) for _, _, to_ts, _, _ in missing(topic, 2))


def test_a_freeze_is_stamped_the_next_midnight_with_its_read_time(dial, topic):
    meter = {"history": ["day_end", "month_end"], "horizon": "1h", "ct": 40}
    dial({"shop": meter}, gateway=GATEWAY)().log_in().answer_with(Store())
    for reading, name, midnight in zip(
        topic.readings("shop", 2),
        ["day_end", "month_end"],
        [TODAY, TODAY.replace(day=1)],
        strict=True,
    ):
        assert reading["values"] == {
            f"{name}_energy_import": Decimal(digits_at(midnight)).scaleb(-4)
        }
        assert (reading["sourceTs"], reading["timeFrom"]) == (unix_ms(midnight), "device")
        assert (reading["readTs"], reading["ct"]) == (unix_ms(midnight) - 7 * 60_000, 40)


def test_what_is_gone_is_declared_once_and_not_asked_for_again(dial, agent, topic):
    store = Store(lambda it: it >= TODAY - 4 * DAY and it != TODAY - 2 * DAY)
    connect = dial({"shop": {"history": ["day_end"], "horizon": "8d"}}, gateway=GATEWAY)
    connect().log_in().answer_with(store)
    until_point(topic, "day_end_energy_import", TODAY)
    agent.stop()
    agent.start()
    terminal = connect().log_in().answer_with(store)
    time.sleep(1.5)
    assert [it.afn for it in terminal.requests if it.afn == 0x0D] == []
    assert points(topic, "day_end_energy_import") == day_ends(4, 3, 1, 0)
    ago = [unix_ms(TODAY - days * DAY) for days in range(8)]
    assert missing(topic, 2) == [
        ("day_end", ago[7], ago[5], 3, "not_held"),
        ("day_end", ago[2], ago[2], 1, "not_held"),
    ]


def test_a_freeze_that_comes_late_or_whose_reply_is_lost_is_still_fetched(dial, topic):
    store, ignored = Store(lambda it: it < TODAY), []

    def script(request):
        if request.subject == (0x0D, 1, 161) and not ignored:
            return ignored.append(request)
        return store(request)

    meter = {"history": ["day_end"], "horizon": "2d"}
    terminal = (
        dial({"shop": meter}, {"timeout": "300ms"}, gateway=GATEWAY)().log_in().answer_with(script)
    )
    until(lambda: sum(it.subject == (0x0D, 1, 1) for it in terminal.requests) >= 2, "a denial")
    store.holds = lambda it: True
    until_point(topic, "day_end_energy_import", TODAY)
    assert points(topic, "day_end_energy_import") == day_ends(1, 0)
    assert not missing(topic, 0)


@pytest.mark.parametrize("habit", ["limits", "cuts short", "refuses what is partly gone"])
def test_each_curve_is_fetched_whole_whatever_the_terminal_makes_of_a_long_window(
    dial, topic, habit
):
    first, last = TODAY - 30 * STEP, TODAY + 9 * STEP
    store = Store(lambda it: first <= it <= last)

    def script(request):
        if request.subject == (0x0D, 1, 101):
            start, count = parse_time(request.data[4:9], MINUTE), request.data[10]
            if habit == "cuts short":
                request.data = request.data[:10] + bytes([min(count, 7)])
            elif (
                count > 7 if habit == "limits" else not first <= start <= last - (count - 1) * STEP
            ):
                return request.denial()
        return store(request)

    dial({"shop": {"history": ["curve"], "horizon": "1d"}}, gateway=GATEWAY)().log_in().answer_with(
        script
    )
    missing(topic, 2)
    assert points(topic, "curve_energy_import") == curve(first, last)


def test_a_curve_full_of_holes_declares_only_those(dial, topic):
    held = [TODAY - index * STEP for index in range(40, -38, -2)]
    terminal = dial({"shop": {"history": ["curve"], "horizon": "1d"}}, gateway=GATEWAY)()
    terminal.log_in().answer_with(Store(lambda it: it in held))
    holes = missing(topic, len(held) + 1)
    assert [ts for ts, _ in points(topic, "curve_energy_import")] == list(map(unix_ms, held))
    assert not any(first <= unix_ms(it) <= last for it in held for _, first, last, _, _ in holes)


def test_one_point_does_not_stand_in_for_another(dial, topic):
    store, hole, late = Store(), TODAY + 8 * STEP, Store(lambda it: it < TODAY)

    def script(request):
        is_energy_curve = request.subject == (0x0D, 1, 101)
        return (
            Store(lambda it: it != hole)
            if is_energy_curve
            else late
            if request.subject[2] == 161
            else store
        )(request)

    meter = {"history": ["day_end", "curve"], "horizon": "1d"}
    terminal = dial({"shop": meter}, gateway=GATEWAY)().log_in()
    push(terminal, 1, identifier(1, 163) + freeze(TODAY))
    terminal.answer_with(script)
    assert missing(topic, 1) == [("curve", unix_ms(hole), unix_ms(hole), 1, "not_held")]
    assert topic.events("history_missing")[0]["detail"]["points"] == ["curve_energy_import"]
    late.holds = lambda it: True
    until_point(topic, "day_end_energy_import", TODAY)


@pytest.mark.parametrize("offset", [timedelta(hours=-5), timedelta(days=3650)])
def test_a_terminals_wrong_clock_writes_nothing_off(dial, topic, offset):
    store, clock = Store(), datetime.now(ZONE) + offset
    store.until = min(clock, datetime.now(ZONE))

    def script(request):
        is_clock = request.subject == (0x0C, 0, 2)
        return request.answer(stamp(clock, "%S%M%H%d%m%y")) if is_clock else store(request)

    dial({"shop": {"history": ["curve"], "horizon": "1d"}}, gateway=GATEWAY)().log_in().answer_with(
        script
    )
    until_point(topic, "curve_energy_import", TODAY)
    store.until = None
    until_point(topic, "curve_energy_import", TODAY + 46 * STEP)
    assert not missing(topic, 0)


def test_pushed_and_refilled_is_journaled_once_unless_the_value_differs(dial, agent, topic):
    connect = dial({"shop": {"history": ["day_end"], "horizon": "3d"}}, gateway=GATEWAY)
    terminal, item = connect().log_in(), identifier(1, 161)
    push(terminal, 1, item + freeze(TODAY - DAY))
    topic.readings("shop")
    agent.kill()
    agent.start()
    terminal = connect().log_in().answer_with(Store())
    until_point(topic, "day_end_energy_import", TODAY)
    push(terminal, 2, item + freeze(TODAY))
    push(terminal, 3, item + freeze(TODAY, digits=5))
    until(lambda: len(terminal.confirms) == 2, "both confirms")
    topic.through(agent.journal()["lastSeq"])
    revised = (unix_ms(TODAY), Decimal("0.0005"))
    assert points(topic, "day_end_energy_import") == [*day_ends(1, 2, 0), revised]


def test_a_captured_curve_report_is_published_without_any_history(dial, topic):
    vector = vectors()["curve-report-ten-units"]
    terminal = dial({"shop": {"address": address_of(vector)}})(address_of(vector))
    terminal.send(bytes.fromhex(vector["hex"]))
    [reading] = topic.readings("shop")
    values = [unit["values"]["v_1"] for unit in vector["expect"]["units"]]
    assert len(reading["values"]) == sum(it is not None for it in values)
    assert str(reading["values"]["curve_voltage_a"]) == values[2]
    assert reading["sourceTs"] == unix_ms(datetime.fromisoformat("2024-01-16T20:45+08:00"))


def test_commands_go_ahead_of_a_long_refill(dial, api):
    store = Store()
    store.delay = 0.05
    terminal = dial({"shop": {"history": ["day_end"], "horizon": "300d"}}, gateway=GATEWAY)()
    terminal.log_in().answer_with(store)
    until(lambda: len(terminal.requests) > 5, "the refill")
    assert api.run("shop", items=["energy"])["state"] == "succeeded"
    assert len(terminal.requests) < 100


def test_polls_go_ahead_of_a_long_refill(dial):
    store = Store()
    store.delay = 0.02
    meter = {"history": ["day_end"], "horizon": "300d", "read": ["energy"], "interval": "500ms"}
    terminal = dial({"shop": meter}, gateway=GATEWAY)().log_in().answer_with(store)
    until(lambda: len(terminal.requests) > 200, "some seconds of refill")
    subjects = [it.subject for it in terminal.requests[:200]]
    assert subjects[0] == (0x0C, 1, 129) and subjects.count((0x0C, 1, 129)) >= 6
    assert (0x0D, 1, 161) in subjects


def test_an_absence_longer_than_the_horizon_is_declared(dial, agent, broker, topic):
    connect = dial(
        {"shop": {"history": ["day_end"], "horizon": "1d"}}, broker=None, gateway=GATEWAY
    )
    agent.kill()
    agent.start(at=datetime.now(ZONE) - 4 * DAY)
    connect().log_in().answer_with(Store())
    until(lambda: "day_end_energy" in agent.cli("journal", "export").stdout, "that day's freeze")
    agent.stop()
    agent.add_broker(broker).start()
    connect().log_in().answer_with(Store())
    until_point(topic, "day_end_energy_import", TODAY)
    assert points(topic, "day_end_energy_import") == day_ends(4, 0)
    assert missing(topic, 1) == [
        ("day_end", unix_ms(TODAY - 3 * DAY), unix_ms(TODAY - DAY), 3, "beyond_horizon")
    ]


def test_a_box_that_boots_in_1970_goes_by_the_terminals_clock(dial, agent, broker, topic):
    store = Store()

    def script(request):
        is_clock = request.subject == (0x0C, 0, 2)
        return (
            request.answer(stamp(datetime.now(ZONE), "%S%M%H%d%m%y"))
            if is_clock
            else store(request)
        )

    connect = dial(
        {"shop": {"history": ["day_end"], "horizon": "2d"}}, broker=None, gateway=GATEWAY
    )
    agent.kill()
    agent.start(at=datetime.fromtimestamp(100_000, ZONE))
    connect().log_in().answer_with(script)
    until(lambda: agent.cli("journal", "export").stdout.count("day_end_energy") == 2, "two freezes")
    agent.stop()
    agent.add_broker(broker).start()
    topic.through(agent.journal()["lastSeq"])
    assert points(topic, "day_end_energy_import") == day_ends(1, 0)


def test_the_marks_go_back_over_a_gap_once_there_is_room(dial, agent, broker, topic):
    meter, journal = {"history": ["day_end"], "horizon": "3d"}, {"max_size": "1MiB"}
    connect = dial({"shop": meter}, broker=None, gateway=GATEWAY, journal=journal)
    terminal = connect().log_in().answer_with(Store())
    until(lambda: agent.journal()["lastSeq"] >= 6, "three freezes")
    for number in range(60):
        terminal.send(terminal.report(number, identifier(1, 200) + bytes([number + 1]) * 8000))
    until(lambda: len(terminal.confirms) == 60, "the flood's confirms")
    agent.stop()
    agent.add_broker(broker).start()
    connect().log_in().answer_with(Store())
    until_point(topic, "day_end_energy_import", TODAY)
    assert topic.matching(1, kind="gap")[0]["toSeq"] >= 5
    assert points(topic, "day_end_energy_import") == day_ends(2, 1, 0)


def test_the_marks_go_back_over_damage(dial, agent, broker, topic):
    connect = dial(
        {"shop": {"history": ["day_end"], "horizon": "1d"}}, broker=None, gateway=GATEWAY
    )
    connect().log_in().answer_with(Store())
    until(lambda: agent.journal()["lastSeq"] >= 4, "the freeze")
    agent.stop()
    with sqlite3.connect(agent.data_dir / "journal.db") as journal:
        journal.execute("UPDATE record_1 SET crc = crc + 1 WHERE seq = 4")
    journal.close()
    agent.add_broker(broker).start()
    connect().log_in().answer_with(Store())
    until_point(topic, "day_end_energy_import", TODAY)
    assert topic.matching(1, kind="gap")[0]["fromSeq"] == 4


@pytest.mark.parametrize("protocol", ["modbus-rtu", "dlt645"])
def test_a_device_without_a_store_is_polled_at_midnight(agent, broker, topic, closing, protocol):
    bus = closing(Bus("rtu", other=Meter({"9010": energies(1001)}, edition=1997)))
    point = {"name": "energy_import", "register": "holding:1", "scale": 0.01}
    own = {"address": 1, "points": [point]}
    if protocol == "dlt645":
        own = {"address": ADDRESS, "edition": 1997}
    device = {"link": "bus", "interval": "1h", "history": ["day_end"]} | own
    links = {"bus": bus.link | {"protocol": protocol, "timeout": "200ms"}}
    midnight = TODAY - 2 * DAY
    agent.configure(gateway=GATEWAY, links=links, devices={"shop": device})
    agent.start(at=midnight - timedelta(seconds=3))
    until(lambda: "day_end_energy" in agent.cli("journal", "export").stdout, "the poll at midnight")
    agent.stop()
    agent.add_broker(broker).start()
    assert missing(topic, 1) == [("day_end", unix_ms(TODAY - DAY), unix_ms(TODAY), 2, "not_polled")]
    [reading] = [it for it in topic.readings("shop") if "day_end_energy_import" in it["values"]]
    assert reading["values"] == {"day_end_energy_import": Decimal("10.01")}
    assert reading["timeFrom"] == "gateway" and 0 <= reading["sourceTs"] - unix_ms(midnight) < 3000


@pytest.mark.parametrize("fault", ["silence", "error"])
def test_a_645_meters_freezes_are_found_although_it_was_off_and_falters(
    agent, broker, topic, closing, fault
):
    values = {"00010000": energies(1)}
    for number, days in enumerate([0, 1, 4, 5], 1):
        values[f"050600{number:02X}"] = stamp(TODAY - days * DAY, "%M%H%d%m%y")
        values[f"050601{number:02X}"] = energies(1000 - days, 7)
    bus = closing(Bus("rtu", other=faltering(Meter(values), fault, "05060001", "05060103")))
    device = {
        "link": "bus",
        "address": ADDRESS,
        "read": [],
        "history": ["day_end"],
        "horizon": "6d",
    }
    links = {"bus": bus.link | {"protocol": "dlt645", "timeout": "200ms"}}
    agent.configure(broker, gateway=GATEWAY, links=links, devices={"shop": device}).start()
    until_point(topic, "day_end_energy_import", TODAY)
    assert points(topic, "day_end_energy_import") == [
        (unix_ms(TODAY - days * DAY), Decimal(1000 - days).scaleb(-2)) for days in [5, 4, 1, 0]
    ]
    assert topic.readings("shop")[0]["values"]["day_end_energy_import_t1"] == Decimal("0.07")
    assert missing(topic, 1) == [
        ("day_end", unix_ms(TODAY - 3 * DAY), unix_ms(TODAY - 2 * DAY), 2, "not_held")
    ]
