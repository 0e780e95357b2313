"""DL/T 698.45 terminals that dial in."""

import json
import time
import tomllib
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from harness import TODAY, ZONE, ZONE_NAME, connect, free_port, unix_ms, until
from harness.agent import metergate
from harness.meter698 import (
    ADDRESS,
    DAYS,
    ENERGY,
    FREEZE_TIME,
    Meter,
    frame,
    integer,
    integers,
    moment,
    parse,
    tsa,
)
from harness.reports import trace
from harness.terminal import Terminal, energy_unit, vectors
from harness.terminal698 import (
    COLLECTED,
    DAY_COLUMN,
    METER,
    PASSWORD,
    READ_TIME,
    TERMINAL,
    Connection,
    Store,
    link_test,
    report,
)
from harness.text import assert_chinese

DAY, OTHER = timedelta(days=1), "202604000699"
LIVE_COLUMNS = [METER, READ_TIME, ENERGY]


def live(store, number, hundredths, address=ADDRESS):
    read = TODAY + timedelta(hours=11, seconds=number)
    row = store.collect(address, read, read, {ENERGY: integers(hundredths)})
    return report(number, COLLECTED, LIVE_COLUMNS, [row])


@pytest.fixture
def store():
    store = Store()
    store.install(Meter({ENERGY: integers(1000)}))
    return store


@pytest.fixture
def call(agent, broker, closing):
    """Starts the agent with `riser` and its meter `shop`, and gives a way to connect to it."""

    def start(shop=None, terminal=TERMINAL, link=None, others=None, **sections):
        start.port = free_port()
        where = {"link": "net", "address": terminal}
        link = {"protocol": "dlt698", "listen": f"127.0.0.1:{start.port}"} | (link or {})
        devices = {"shop": {"meter": ADDRESS} | (shop or {})} | (others or {})
        agent.configure(
            broker,
            gateway={"timezone": ZONE_NAME, "trust_clock": True},
            links={"net": link},
            terminals={"riser": where},
            devices={name: where | {"read": ["energy"]} | it for name, it in devices.items()},
            **sections,
        ).start()
        return lambda server, **options: closing(Connection(start.port, server, **options))

    return start


def test_login_heartbeats_logout_and_silence(call, agent, topic, store):
    connection = call()(store).log_in()
    [confirm] = connection.link_confirms
    assert confirm[:3] == b"\x81\x00\x80" and confirm[3:13] == link_test()[5:]
    assert confirm[13:17] == moment(TODAY)[1:5]
    reading = topic.readings("shop")[0]
    assert (reading["meterId"], reading["source"]) == (ADDRESS, f"{TERMINAL}/{ADDRESS}")
    assert reading["values"] == {"energy_import": 10}
    connection.log_in(kind=2)
    assert agent.device("shop")["lastError"] == "logged out"
    connection.log_in(kind=1, period=1)
    assert agent.device("shop")["state"] == "online"
    until(lambda: connection.is_closed, "three heartbeats to be missed", 20)
    assert "nothing heard for 8s" in agent.device("shop")["lastError"]


def test_captured_reports_are_confirmed_and_journaled_once(call, topic):
    curve, confirm, event = (
        parse(bytes.fromhex(vectors("dlt698")[name]["hex"]))
        for name in ["report-curve", "report-confirm", "report-power-event"]
    )
    rows = vectors("dlt698")["report-curve"]["expect"]["apdu"]["records"][0]["rows"]
    meter = rows[0]["values"]["address"]
    connection = call({"meter": meter, "read": []}, curve[0])(Store(curve[0]))
    assert connection.report(curve[2]) == confirm[2]
    connection.report(curve[2][:2] + b"\x01" + curve[2][3:])
    for _ in range(2):
        connection.report(event[2])
    connection.report(live(Store(), 0, 1, meter))
    frozen, _ = topic.readings("shop", 2)
    expected = {k: Decimal(v) for k, v in rows[0]["values"].items() if k.startswith("curve_")}
    times = [datetime.fromisoformat(rows[0]["values"][it]) for it in ("freeze_time", "read_time")]
    assert frozen["values"] == expected and frozen["meterId"] == meter
    assert [frozen["sourceTs"], frozen["readTs"]] == [
        unix_ms(it.replace(tzinfo=ZONE)) for it in times
    ]
    assert len(topic.matching(0, kind="reading")) == len(rows) + 1
    [outage] = topic.events("power_off")
    assert (outage["deviceId"], outage["detail"]["serial"]) == ("riser", 24)


def test_a_report_is_confirmed_only_once_it_would_outlast_a_kill(call, agent, topic, store):
    dial = call({"read": []}, journal={"commit_interval": "1h"})
    store.fragment_bytes = 20
    message = live(store, 1, 555)
    connection = dial(store)
    store.answer = lambda *_: None
    connection.report(message)
    agent.kill()
    agent.start()
    connection = dial(store)
    connection.report(message)
    connection.report(live(store, 2, 556))
    assert [str(it["values"]["energy_import"]) for it in topic.readings("shop", 2)] == [
        "5.55",
        "5.56",
    ]


def test_what_is_not_understood_is_declared_and_gives_no_value(call, topic, store):
    connection = call({"read": []})(store).log_in()
    undated = store.collect(ADDRESS, TODAY, TODAY, {DAYS: {ENERGY: integers(1)}})
    connection.report(report(1, COLLECTED, [METER, DAY_COLUMN], [undated]))
    connection.report(report(2, COLLECTED, [METER, ENERGY], [undated | {ENERGY: integers(2)}]))
    connection.send(b"\x88\x01\x03\x01\x00\x10\x02\x00\x01" + b"\x01\x01" * 40 + bytes(3))
    connection.send(b"\x90\x01\x04ABCD\x00")
    connection.report(live(store, 4, 3, OTHER))
    reasons = [it["detail"]["reason"] for it in topic.events("undecoded", 4)]
    for reason, part in zip(reasons, ["freeze time", "read time", "nested", "keys"], strict=True):
        assert part in reason
    [stranger] = topic.matching(1, kind="reading")
    assert (stranger["deviceId"], stranger["meterId"]) == (f"{TERMINAL}-{OTHER}", OTHER)
    assert len(connection.confirms) == 3


def test_a_flood_is_capped_and_left_unconfirmed(call, topic, store):
    connection = call({"read": []}, link={"max_records_per_hour": 10})(store).log_in()
    for number in range(20):
        connection.send(live(store, number, number))
    topic.events("rate_limited")
    connection.log_in(kind=1)
    until(lambda: len(connection.confirms) == 6, "the confirms of what fitted")
    assert len(topic.readings("shop", 6)) == 6


def test_collected_freezes_are_fetched_across_a_swap_and_billed(call, agent, topic, store):
    """Its scheme stores each under the day before."""
    store.block_items = 1
    store.set_scheme(DAY_COLUMN)
    for address, back, value in [
        (OTHER, 3, 500),
        (OTHER, 2, 600),
        (ADDRESS, 1, 30),
        (ADDRESS, 0, 70),
    ]:
        day = TODAY - back * DAY
        cells = {DAYS: {FREEZE_TIME: moment(day), ENERGY: integers(100 * value)}}
        store.collect(address, day - DAY, day + timedelta(minutes=7), cells)
    swap = (TODAY - 1.5 * DAY).strftime("%FT%H:%M")
    meters = [
        {"from": "2020-01-01", "number": OTHER, "closing": 650},
        {"from": swap, "number": ADDRESS, "opening": 0},
    ]
    shop = {"link": "net", "address": TERMINAL, "meters": meters, "horizon": "4d"}
    call({"meter": "1", "read": []}, others={"swapped": shop})(store).log_in()
    days = [it for it in topic.readings("swapped", 5) if "readTs" in it]
    assert [(it["meterId"], it["values"]["day_end_energy_import"]) for it in days] == [
        (OTHER, 500),
        (OTHER, 600),
        (ADDRESS, 30),
        (ADDRESS, 70),
    ]
    period = ["--from", (TODAY - 3 * DAY).date(), "--to", TODAY.date()]
    [row] = json.loads(agent.cli("report", *period, "swapped", "--json").stdout)["rows"]
    assert (row["consumption"], row["flags"]) == (220, ["meter_changed"])


def test_a_scheme_without_the_freeze_time_gives_no_closing_and_says_why(call, agent, topic, store):
    store.set_scheme((DAYS, [ENERGY]))
    store.collect(ADDRESS, TODAY - DAY, TODAY - DAY, {DAYS: {ENERGY: integers(1)}})
    call({"horizon": "2d"})(store).log_in()
    topic.events("history_missing")
    assert "add 20210200" in agent.device("shop")["lastError"]
    assert [it["values"] for it in topic.readings("shop")] == [{"energy_import": 10}]


def test_without_proxy_a_poll_gives_what_was_collected_at_its_own_time(call, topic, store):
    store.takes_proxy = False
    store.set_scheme(ENERGY)
    live(store, 5, 4321)
    live(store, 9, 1, OTHER)
    call()(store).log_in()
    [reading] = topic.readings("shop")
    assert reading["values"] == {"energy_import": Decimal("43.21")}
    assert reading["sourceTs"] == unix_ms(TODAY + timedelta(hours=11, seconds=5))


def test_the_archive_is_shown_scanned_and_traced_without_passwords(call, agent, store, request):
    for number in range(1, 10):
        store.install(Meter(address=f"{number:012}"))
    store.block_items = 4
    dial = call(others={"lost": {"meter": OTHER}})
    tracer = trace(agent, "net")
    request.addfinalizer(tracer.kill)
    dial(store).log_in()
    until(lambda: "not in the terminal's" in (agent.device("lost").get("lastError") or ""), "why")
    shown = agent.cli("archive", "riser", "show").stdout
    assert "archive: 10" in shown and f"{ADDRESS}, DL/T 698.45, F2010201, 9600" in shown
    store.fragment_bytes = 33
    assert f"{OTHER}: not in the terminal's archive" in agent.cli("archive", "riser", "diff").stdout
    assert agent.cli("archive", "riser", "apply").returncode != 0 and not store.changes
    dial(Store("12345678")).send(link_test(), 0x81)
    until(lambda: agent.status()["unknownTerminals"], "the stranger")
    pasted = agent.cli("scan", "net").stdout
    found = tomllib.loads(pasted)
    assert [it["address"] for it in found["terminals"].values()] == ["000012345678"]
    assert [it["meter"] for it in found["devices"].values()] == [f"{it:012}" for it in range(1, 10)]
    tracer.terminate()
    traced = tracer.stdout.read().replace(" ", "")
    assert "60000200" in traced and "Fragment" in traced
    assert not any(PASSWORD[at : at + 3].hex().upper() in traced for at in (0, 3))
    agent.config.write_text(agent.config.read_text() + pasted)
    assert agent.cli("reload").returncode == 0
    assert agent.device("shop")["state"] == "online"
    dial(Store("12345678")).log_in()


def test_a_ledger_tells_the_meters_of_one_terminal_apart(call, agent, tmp_path):
    call()
    rows = ["集中器地址,表号,倍率", f"{TERMINAL},{ADDRESS},40", f"{TERMINAL},{OTHER},60"]
    (tmp_path / "ledger.csv").write_text("\n".join(rows))
    answer = agent.cli("import", "--devices", tmp_path / "ledger.csv")
    assert answer.returncode == 0, answer.stderr
    assert {name: it["ct"] for name, it in tomllib.loads(answer.stdout)["devices"].items()} == {
        "shop": 40,
        f"net-{TERMINAL}-{OTHER}": 60,
    }


def test_both_kinds_of_terminal_share_a_port_through_a_reload(agent, broker, topic, closing, store):
    port = free_port()
    links = {it: {"protocol": it, "listen": f"127.0.0.1:{port}"} for it in ["dlt376", "dlt698"]}
    links["dlt376"] |= {"read_events": False, "read_archive": False}
    devices = {
        "old": {"link": "dlt376", "address": "4403-7", "read": []},
        "new": {"link": "dlt698", "address": TERMINAL, "meter": ADDRESS, "read": []},
    }
    agent.configure(broker, links=links, devices=devices).start()
    old, new = closing(Terminal(port)).log_in(), closing(Connection(port, store))
    for byte in b"AT\r\n\x68" + frame(TERMINAL, 0x81, link_test()):
        new.socket.sendall(bytes([byte]))
        time.sleep(0.002)
    new.report(live(store, 1, 100))
    assert len(new.link_confirms) == 1 and topic.readings("new")
    with connect(port) as babbler:
        babbler.sendall(bytes(1025))
        assert babbler.recv(1) == b""
    links["dlt698"]["timeout"] = "3s"
    assert agent.configure(broker, links=links, devices=devices).cli("reload").returncode == 0
    until(lambda: new.is_closed, "the changed link's connection to end")
    closing(Connection(port, store)).log_in()
    old.send(old.report(1, energy_unit(1, 10_000)))
    assert old.receive().afn == 0 and topic.readings("old")


LINK = '[links.a]\nprotocol = "dlt698"\nlisten = "127.0.0.1:9001"\n'
DEVICE = '[devices.d]\nlink = "a"\naddress = "1"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LINK + LINK.replace(".a", ".b"), "another protocol"),
        (LINK + LINK.replace(".a", ".b").replace("698", "645"), "another protocol"),
        (LINK + LINK.replace(".a", ".b").replace("698", "376") + 'allow = ["::1"]', "be the same"),
        (LINK + DEVICE + DEVICE.replace(".d", ".e"), "needs its own number"),
        (LINK + DEVICE + 'meter = "A-7"', "only by its address"),
        (LINK + DEVICE.replace('"1"', '"4403-7"'), "not a DL/T 698.45 address"),
        (LINK + DEVICE + 'history = ["curve"]\ncurves = ["energy"]', "not a point"),
        (LINK + 'registration = "X"\n' + DEVICE.replace("devices", "terminals"), "line of meters"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(tmp_path, text, cause):
    def error(language):
        gateway = f'[gateway]\nid = "gw"\ntenant = "t"\nlanguage = "{language}"\n'
        (tmp_path / "metergate.toml").write_text(gateway + text)
        answer = metergate("--config", "metergate.toml", "check", cwd=tmp_path)
        assert answer.returncode != 0
        return answer.stderr

    assert cause in error("en")
    assert_chinese(error("zh"))


def test_a_freeze_that_is_corrected_and_changed_back_ends_as_it_began(call, topic, store):
    connection = call({"read": [], "history": []})(store).log_in()
    for number, value in enumerate([1000, 9999, 1000, 1000, 5]):
        row = {METER: tsa(ADDRESS), DAYS: {FREEZE_TIME: moment(TODAY), ENERGY: integers(value)}}
        connection.report(report(number, COLLECTED, [METER, DAY_COLUMN], [row]))
    values = [str(it["values"]["day_end_energy_import"]) for it in topic.readings("shop", 4)]
    assert values == ["10.00", "99.99", "10.00", "0.05"]


@pytest.mark.parametrize("keys", [{"interval": "1h"}, {"scaling": "meter", "read": []}])
def test_a_report_of_a_doubtful_scale_is_declared_and_anothers_row_is_not_ours(
    call, agent, topic, keys
):
    meter = Meter({ENERGY: integers(12345678), "00100300": b"\x59\xfc\x21"}, address=TERMINAL)
    connection = call({"meter": TERMINAL, "history": []} | keys)(meter).log_in()
    if "read" not in keys:
        until(lambda: "scaler" in (agent.device("shop").get("lastError") or ""), "the poll")
    row = {METER: tsa(OTHER), FREEZE_TIME: moment(TODAY), ENERGY: integers(12345678)}
    connection.report(report(1, DAYS, [FREEZE_TIME, ENERGY], [row]))
    assert "scaler" in topic.events("undecoded")[0]["detail"]["reason"]
    precise = {"00100400": integers(10099, tag=0x15)}
    connection.report(report(2, DAYS, [METER, FREEZE_TIME, *precise], [row | precise]))
    assert topic.matching(1, kind="reading")[0]["meterId"] == OTHER


def test_after_a_swap_no_row_comes_from_the_meter_that_the_device_did_not_have(call, topic, store):
    store.set_scheme(DAY_COLUMN)
    for back in range(5):
        for address, base in [(OTHER, 500), (ADDRESS, 9000)]:
            day = TODAY - back * DAY
            cells = {DAYS: {FREEZE_TIME: moment(day), ENERGY: integers(100 * (base - back))}}
            store.collect(address, day, day + timedelta(minutes=7), cells)
    swap = (TODAY - 1.5 * DAY).strftime("%FT%H:%M")
    meters = [{"from": "2020-01-01", "number": OTHER}, {"from": swap, "number": ADDRESS}]
    shop = {"meters": meters, "history": ["day_end"], "horizon": "4d", "read": []}
    call({"meter": "1", "read": [], "history": []}, others={"swapped": shop})(store).log_in()

    def values():
        return sorted(it["values"]["day_end_energy_import"] for it in topic.readings("swapped"))

    until(lambda: {497, 498, 8999, 9000} <= set(values()), "each day")
    assert set(values()) <= {496, 497, 498, 8999, 9000}


def test_reports_are_bounded_in_meters_and_their_events_show_no_password(call, topic, store):
    connection = call({"read": [], "history": []})(store).log_in()
    event = {"20220200": integer(1), "201E0200": moment(TODAY)}
    event["60000201"] = store.values["60000200"][0]
    connection.report(report(0, "31180200", list(event), [event]))
    assert topic.events("device_event")[0]["detail"]["columns"] == {"60000201": "(not shown)"}
    for first in range(0, 4200, 200):
        rows = [{METER: tsa(f"{7_000_000 + first + it:012}")} for it in range(200)]
        connection.report(report(first // 200 + 1, COLLECTED, [METER], rows))
    [refused] = topic.events("undecoded")
    assert "too many meters" in refused["detail"]["reason"]
