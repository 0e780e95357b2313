"""`scan` finds what is on a link, only reads, and prints configuration that `check` accepts."""

import fcntl
import itertools
import re
import struct
import tomllib
from decimal import Decimal

import pytest

from harness import connect, free_port, until
from harness.agent import exact_json
from harness.bus import Bus, Request, register_value
from harness.concentrator import Store
from harness.lorawan import APP_KEY, DEV_EUI, Device, Forwarder
from harness.meter645 import ADDRESS, Meter, energies, frame, parse
from harness.modbus_peers import HOLDING, ORDERS, SAMPLES, Image, Peer
from harness.terminal import Frame, identifier

GARBAGE = bytes.fromhex("00F8E07E80FC1E")
QUICK = ["--timeout", "60ms"]
CHINESE = {"language": "zh"}
TOTAL = {"00010000": energies(1000), "9010": energies(1000)}
BOILER = {"link": "east", "address": 1, "profile": "eastron-sdm120"}


def baud(bus):
    """By TCGETS2, as the agent sets speeds that `termios` cannot show. A pty keeps no parity."""
    return struct.unpack_from("I", fcntl.ioctl(bus.near, 0x802C542A, bytes(44)), 40)[0]


def units(*addresses):
    return lambda request: request.unit in addresses and request.reply()


def crowd(*meters):
    """Meters that answer at once spoil each other's frames."""

    def script(raw):
        address, control, data = parse(raw)
        called = [it for it in meters if re.fullmatch(address.replace("AA", ".."), it.address)]
        replies = list(filter(None, (it(frame(it.address, control, data)) for it in called)))
        return GARBAGE if len(replies) > 1 else b"".join(replies)

    return script


def scan(agent, link, *options):
    answer = agent.cli("scan", link, "--json", *options)
    assert answer.returncode == 0, answer.stderr
    return exact_json(answer.stdout)


def found(report, *keys):
    return sorted(tuple(map(it.get, keys)) for it in report["found"])


def paste(agent, text):
    """Adds it to the file, which must stay valid. Gives what it says."""
    agent.config.write_text(agent.config.read_text() + text)
    answer = agent.cli("check")
    assert answer.returncode == 0, answer.stderr
    return tomllib.loads(text)


def until_heard(agent, count=1):
    until(lambda: len(agent.status()["unknownTerminals"]) == count, f"{count} strangers")


@pytest.fixture
def wire(agent, closing):
    """Configures the link `bus`, with no devices. Gives the bus."""

    def configure(script=Request.reply, transport="serial", other=None, link=None, **sections):
        bus = closing(Bus(transport, script, other))
        protocol = {"protocol": "dlt645"} if other else {}
        agent.configure(links={"bus": bus.link | protocol | (link or {})}, **sections)
        return bus

    return configure


def test_units_of_unknown_speed_and_address_are_found_by_reads_and_then_polled(
    agent, wire, broker, topic, tmp_path
):
    def script(request):
        if baud(bus) != 19200:
            return GARBAGE
        return request.exception(2) if request.unit == 3 else units(17)(request)

    bus = wire(script, link={"baud": 9600})
    answer = agent.cli("scan", "bus", "--address", "1-20", *QUICK)
    assert answer.returncode == 0, answer.stderr
    assert re.findall(r"found (\d+), (\d+) 8", answer.stderr) == [("3", "19200"), ("17", "19200")]
    assert {request.function for request in bus.requests} == {3, 4}

    setting = tomllib.loads("\n".join(re.findall(r"^# +(\w+ = .*)", answer.stdout, re.M)))
    assert setting.keys() == {"baud", "framing"}
    agent.configure(broker, links={"bus": bus.link | setting})
    assert paste(agent, answer.stdout)["devices"].keys() == {"bus-3", "bus-17"}
    agent.start()
    assert topic.readings("bus-17")[0]["values"] == {"register_0": register_value(17, 0)}


def test_without_addresses_every_unit_is_tried_and_none_is_broadcast_to(agent, wire):
    bus = wire(lambda request: request.exception(2) if request.unit % 50 else None)
    report = scan(agent, "bus", "--timeout", "300ms")
    assert {request.unit for request in bus.requests} == set(range(1, 248))
    assert [int(it["address"]) for it in report["found"]] == [it for it in range(248) if it % 50]


def test_all_speeds_goes_on_to_a_unit_at_another_speed(agent, wire):
    bus = wire(lambda it: {1: 115200, 2: 38400}[it.unit] == baud(bus) and it.reply())
    options = ["--address", "1,2", *QUICK]
    assert found(scan(agent, "bus", *options), "address", "baud") == [("1", 115200)]
    report = scan(agent, "bus", "--all-speeds", *options)
    assert set(found(report, "address", "baud")) == {("1", 115200), ("2", 38400)}
    assert tomllib.loads(report["toml"])["devices"].keys() == {"bus-1", "bus-2"}


@pytest.mark.parametrize(
    ("library", "transport"),
    [("pymodbus", it) for it in ["tcp", "udp", "serial", "ascii-serial"]]
    + [("libmodbus", "tcp"), ("libmodbus", "serial")],
)
def test_a_server_that_we_did_not_write_is_found(agent, closing, tmp_path, library, transport):
    """The libmodbus one serves one connection at a time, as many meters do."""
    agent.configure(links={"bus": closing(Peer(library, transport, Image(), tmp_path)).link})
    options = ["--address", "1", "--timeout", "1s"] if transport.endswith("serial") else []
    assert found(scan(agent, "bus", *options), "kind", "address") == [("modbus", "1")]


def test_a_scan_among_polls_leaves_every_polled_value_right(agent, wire, broker, topic):
    def script(request):
        return units(1, 2, 5)(request) if baud(bus) == 115200 else GARBAGE

    points = [{"name": f"p{it}", "register": f"holding:{it}"} for it in (7, 300)]
    device = {"link": "bus", "interval": "50ms", "points": points}
    devices = {f"unit-{it}": device | {"address": it} for it in (1, 2)}
    bus = wire(script, broker=broker, devices=devices)
    agent.start()
    topic.readings("unit-2")
    report = scan(agent, "bus", "--address", "2,5,6", *QUICK)
    assert found(report, "address", "deviceId") == [("2", "unit-2"), ("5", None)]
    assert tomllib.loads(report["toml"])["devices"].keys() == {"bus-5"}
    at_every_speed = scan(agent, "bus", "--address", 5, "--all-speeds", *QUICK)
    assert set(found(at_every_speed, "address", "baud")) == {("5", 115200)}
    probes = [index for index, it in enumerate(bus.requests) if it.offset == 0]
    assert any(it.offset == 7 for it in bus.requests[probes[0] : probes[-1]]), "polls went on"
    for unit in (1, 2):
        right = {f"p{it}": register_value(unit, it) for it in (7, 300)}
        readings = topic.readings(f"unit-{unit}", len(topic.readings(f"unit-{unit}")) + 3)
        assert [it["values"] for it in readings] == [right] * len(readings)
    assert not topic.events("offline", 0) and not bus.writes


def test_a_register_is_shown_in_every_type_and_order(agent, closing, tmp_path):
    image = Image()
    image.add_every_type_and_order(HOLDING)
    agent.configure(links={"bus": closing(Peer("pymodbus", "tcp", image, tmp_path)).link})
    places = {(it["type"], it["order"]): it["register"] for it in image.points}
    for kind, order in itertools.product(SAMPLES.keys() - {"bcd64"}, ORDERS):
        shown = scan(agent, "bus", "--address", 1, "--register", places[kind, order])["readings"]
        assert {"type": kind, "order": order, "value": SAMPLES[kind][1]} in shown
    table = agent.cli("scan", "bus", "--address", 1, "--register", places["f32", "CDAB"]).stdout
    rows = {row[0]: row[1:] for row in map(str.split, table.splitlines()) if row}
    assert Decimal(rows["f32"][rows["TYPE"].index("CDAB")]) == SAMPLES["f32"][1]


def test_the_last_register_is_shown_in_the_types_that_fit_and_a_refusal_is_named(agent, wire):
    wire(lambda request: request.exception(2) if request.covers(10) else request.reply(), "tcp")
    view = scan(agent, "bus", "--address", 1, "--register", "holding:9")
    assert view["words"] == [register_value(1, 9)]
    assert {it["type"] for it in view["readings"]} == {"u16", "i16", "bcd16"}
    answer = agent.cli("scan", "bus", "--address", 1, "--register", "holding:10")
    assert answer.returncode == 1 and "exception 02" in answer.stderr


def test_dlt645_meters_that_collide_and_one_of_1997_are_found_by_reads(agent, wire):
    editions = {ADDRESS: 2007, "202603000261": 2007, "000000000007": 2007, "990000001234": 1997}
    script, controls = crowd(*(Meter(TOTAL, *it) for it in editions.items())), set()
    wire(other=lambda raw: controls.add(parse(raw)[1]) or script(raw), transport="rtu")
    # One answer that a busy machine delays past the timeout would hide its meters.
    report = scan(agent, "bus", "--timeout", "80ms")
    assert dict(found(report, "address", "edition")) == editions
    assert controls == {0x01, 0x11}
    devices = paste(agent, report["toml"])["devices"].values()
    assert {it["address"]: int(it.get("edition", 2007)) for it in devices} == editions


def test_a_dlt645_meter_is_found_by_its_number_at_its_own_speed(agent, wire):
    meter = Meter(TOTAL)
    bus = wire(other=lambda raw: meter(raw) if baud(bus) == 9600 else GARBAGE)
    report = scan(agent, "bus", "--address", ADDRESS, *QUICK)
    assert found(report, "address", "baud") == [(ADDRESS, 9600)]
    assert "baud = 9600" in report["toml"]


@pytest.mark.parametrize("known", [{}, {"shop": {"pn": 1}}], ids=["none", "one"])
def test_an_archive_gives_its_meters_however_many_are_configured(agent, dial, known):
    store, yard = Store(), {"link": "net", "address": "4403-7"}
    store.install(1, 1, ADDRESS)
    store.install(2, 9, "000000000002")
    dial(known, {"read_archive": True}, terminals={"yard": yard})().log_in().answer_with(store)
    until(lambda: "000000000002" in agent.cli("scan", "net").stdout, "the archive", 12)
    report = scan(agent, "net")
    meters = [(1, ADDRESS, "shop" if known else None), (9, "000000000002", None)]
    assert found(report, "pn", "meterId", "deviceId") == meters
    devices = list(paste(agent, report["toml"])["devices"].values())
    assert devices == [yard | {"pn": pn} for pn, _, device in meters if not device]


def test_an_unknown_terminal_is_offered(agent, dial):
    terminal = dial({"shop": {}})("4403-8")
    terminal.send(Frame(0xC9, terminal.address, 2, 0x70, identifier(0, 1)))
    until_heard(agent)
    [offered] = paste(agent, scan(agent, "net")["toml"])["terminals"].values()
    assert offered == {"link": "net", "address": "4403-8"}


@pytest.mark.parametrize("devices", [{}, {"boiler": BOILER}], ids=["blank", "in-use"])
def test_unknown_dtus_are_offered_whatever_they_call_themselves(agent, devices):
    port = free_port()
    link = {"protocol": "modbus-rtu", "listen": f"127.0.0.1:{port}", "registration": "DTU-0001"}
    agent.configure(links={"east": link | {"timeout": "300ms"}}, devices=devices).start()
    for count, greeting in enumerate([b"DTU-0002", b'a"${HOME}\\', b"\x1b[2J"], 1):
        with connect(port) as stranger:
            stranger.sendall(greeting)
            until_heard(agent, count)
    answer = agent.cli("scan", "east", "--address", 1, *QUICK)
    names = {it["registration"] for it in paste(agent, answer.stdout)["links"].values()}
    assert names == {"DTU-0002", 'a"$${HOME}\\', "hex:1B5B324A"}
    assert "has not dialled in" in answer.stderr


def test_an_unknown_lorawan_join_is_offered_with_a_place_for_its_key(agent, closing, tmp_path):
    port = free_port()
    link = {"protocol": "lorawan-udp", "listen": f"127.0.0.1:{port}", "region": "CN470"}
    agent.configure(links={"radio": link}).start()
    closing(Forwarder(port)).push(closing(Device()).join_request(1))
    until_heard(agent)
    text = scan(agent, "radio")["toml"]
    [variable] = re.findall(r"\$\{(\w+)}", text)
    (tmp_path / "metergate.env").write_text(f"{variable}={APP_KEY}\n")
    [device] = paste(agent, text)["devices"].values()
    assert device["address"].lower() == DEV_EUI


def test_a_link_that_is_called_needs_the_agent_and_a_caller(agent, dial):
    dial({"shop": {}})
    answer = agent.cli("scan", "net")
    assert answer.returncode == 1 and "Nothing new has been heard" in answer.stderr
    agent.stop()
    answer = agent.cli("scan", "net")
    assert answer.returncode == 1 and "not running: start it" in answer.stderr


@pytest.mark.parametrize(
    ("reply", "gateway", "advice"),
    [
        (None, {}, "Nothing answered. Check the devices' power, swap A and B"),
        (GARBAGE, {}, r"Bytes came back.*no valid reply. Check the protocol"),
        (None, CHINESE, "没有设备应答。请检查设备供电"),
    ],
    ids=["silence", "garbage", "chinese"],
)
def test_finding_nothing_fails_with_advice(agent, wire, reply, gateway, advice):
    wire(lambda request: reply, gateway=gateway)
    answer = agent.cli("scan", "bus", "--address", 1, *QUICK)
    assert (answer.returncode, answer.stdout) == (1, "")
    assert re.search(advice, answer.stderr), answer.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("buss", "no [links.buss]; its links are: bus"),
        ("bus --address 20-1", "a range is written as 1-20"),
        ("bus --address 1-99999999999", "more than 1000 addresses"),
        ("bus --address 0", "0 is not a unit's address"),
        ("bus --address 1,256", "256 is not a unit's address"),
        ("bus --timeout 5", "a duration from 10ms to 1m"),
        ("bus --address 1 --register 40000", "--register"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_sent(agent, wire, arguments, complaint):
    bus = wire()
    answer = agent.cli("scan", *arguments.split())
    assert answer.returncode in (1, 2) and complaint in answer.stderr, answer.stderr
    assert not answer.stdout and not bus.requests


def test_findings_comments_and_complaints_follow_the_language(agent, wire):
    wire(units(2), "rtu", link={"timeout": "300ms"}, gateway=CHINESE)
    answer = agent.cli("scan", "bus", "--address", "1，2")
    assert "发现 2" in answer.stderr and "# 此点位" in answer.stdout
    assert "类型" in agent.cli("scan", "bus", "--address", 2, "--register", 40001).stdout
    for arguments in ["buss", "bus --address 248", "bus --address 1 --register 40001"]:
        complaint = agent.cli("scan", *arguments.split()).stderr
        assert re.search("[一-鿿]", complaint) and not re.search("[a-z] [a-z]", complaint), (
            complaint
        )
