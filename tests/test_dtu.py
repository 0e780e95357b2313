"""Modbus RTU and DL/T 645 behind DTUs that dial in."""

import contextlib
import time

import pytest

from harness import connect, free_port, until
from harness.bus import Bus
from harness.meter645 import ADDRESS, Meter, energies

HEARTBEAT = b"www.usr.cn"


@pytest.fixture
def port(agent, broker):
    """Two DTUs dial it. The first has a Modbus unit and a meter, the second a unit."""
    port = free_port()
    shared = {"listen": f"127.0.0.1:{port}", "heartbeat": HEARTBEAT.decode(), "timeout": "500ms"}
    links = {
        "east": {"protocol": "modbus-rtu", "registration": "DTU-0001"},
        "east-meters": {"protocol": "dlt645", "registration": "DTU-0001"},
        "west": {"protocol": "modbus-rtu", "registration": "hex:D8 B0 4C 00 01 02"},
    }
    unit = {
        "address": 1,
        "points": [{"name": "tag", "register": "holding:0", "type": "string", "length": 10}],
    }
    devices = {
        "east-unit": {"link": "east"} | unit,
        "west-unit": {"link": "west"} | unit,
        "shop": {"link": "east-meters", "address": ADDRESS, "read": ["energy"]},
    }
    agent.configure(
        broker,
        links={name: link | shared for name, link in links.items()},
        devices={name: it | {"interval": "100ms"} for name, it in devices.items()},
    ).start()
    return port


def saying(text):
    return lambda request: request.reply(
        [int.from_bytes(text[at : at + 2]) for at in range(0, 10, 2)]
    )


def test_each_dtu_is_known_by_its_registration_among_heartbeats(port, topic, closing):
    meter = Meter({"00010000": energies(1000)})

    def in_pieces(raw):
        return (reply := meter(raw)) and [reply[:9], 0.02, reply[9:]]

    east, west = (
        closing(Bus("dtu", saying(HEARTBEAT), in_pieces)),
        closing(Bus("dtu", saying(b"west      "))),
    )
    east.prefix, west.prefix = b"DTU-0001", HEARTBEAT
    east.dial(port, b"DTU-0001")
    west_socket = west.dial(port, bytes.fromhex("D8B04C000102") + HEARTBEAT)
    for _ in range(20):
        west_socket.sendall(HEARTBEAT)
        time.sleep(0.03)
    for device, values in [
        ("east-unit", {"tag": "www.usr.cn"}),
        ("west-unit", {"tag": "west"}),
        ("shop", {"energy_import": 10}),
    ]:
        assert all(it["values"] == values for it in topic.readings(device, 5))


def test_a_new_connection_replaces_the_old_and_a_dead_meter_does_not_end_it(
    port, agent, topic, closing
):
    for tag in ["first", "second"]:
        closing(Bus("dtu", saying(tag.encode().ljust(10)), lambda raw: None)).dial(
            port, b"DTU-0001"
        )
        topic.matching(3, deviceId="east-unit", values={"tag": tag})
    agent.until_state("shop", "offline")
    topic.readings("east-unit", len(topic.readings("east-unit")) + 3)
    agent.until_state("west-unit", "offline")
    assert "has not dialled in" in agent.device("west-unit")["lastError"]


def test_replies_that_the_network_held_up_land_on_no_other_point(agent, broker, topic, closing):
    port, held = free_port(), []

    def stalling(request):
        held.append(request.reply())
        if len(bus.requests) in (1, 2, 7, 8):
            return None
        replies = b"".join(held)
        held.clear()
        return replies

    bus = closing(Bus("dtu", stalling))
    link = {"protocol": "modbus-rtu", "listen": f"127.0.0.1:{port}", "timeout": "200ms"}
    points = [{"name": str(1000 + it), "register": f"holding:{it}"} for it in (1, 11, 21)]
    device = {"link": "dtu", "address": 1, "interval": "100ms", "points": points}
    agent.configure(broker, links={"dtu": link}, devices={"unit": device}).start()
    bus.dial(port, b"")
    for reading in topic.readings("unit", 6):
        assert all(int(name) == value for name, value in reading["values"].items())


def test_an_unknown_dtu_is_shown_and_never_asked(port, agent):
    for greeting in [b"DTU-0002", b"\x1b[2J"]:
        with connect(port) as stranger, contextlib.suppress(ConnectionResetError):
            stranger.sendall(greeting)
            assert stranger.recv(1) == b""
    until(lambda: len(agent.status()["unknownTerminals"]) == 2, "both strangers")
    assert [it["address"] for it in agent.status()["unknownTerminals"]] == [
        "hex:1B5B324A",
        "DTU-0002",
    ]
