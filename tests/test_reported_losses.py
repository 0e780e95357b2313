"""Ways in which users of other gateways have lost readings."""

import os
import socket
import time
from decimal import Decimal
from pathlib import Path

from harness import until
from harness.bus import Bus

PLAIN = {"topic": "site/{device}"}


def test_an_unplugged_port_is_closed_before_its_next_poll(agent, closing, tmp_path):
    bus, name = closing(Bus("serial")), tmp_path / "ttyUSB0"
    name.symlink_to(bus.link["serial"])
    device = {
        "link": "bus",
        "address": 1,
        "interval": "1h",
        "points": [{"name": "p", "register": "holding:0"}],
    }
    agent.configure(links={"bus": bus.link | {"serial": str(name)}}, devices={"shop": device})
    agent.start().until_state("shop", "online")

    def is_open():
        descriptors = Path(f"/proc/{agent.process.pid}/fd").iterdir()
        return bus.link["serial"] in map(os.path.realpath, descriptors)

    assert is_open()
    name.unlink()
    until(lambda: not is_open(), "the port to be closed")


def test_a_bare_nan_costs_only_its_own_point(feed, mosquitto, topic):
    feed("mqtt", PLAIN, address="a")
    for word in ["nan", "NaN", "-Infinity", "inf", "ovf"]:
        mosquitto.publish("site/a", f'{{"note":"a \\" nan","probe":{word},"kwh":3.5e-1}}'.encode())
    expected = {"note": 'a " nan', "kwh": Decimal("0.35")}
    assert [it["values"] for it in topic.readings("room", 5)] == 5 * [expected]


def test_a_client_id_that_another_client_has_is_named(agent, feed, mosquitto):
    feed("mqtt", PLAIN | {"client_id": "site"}, address="a")
    host, port = mosquitto.address.split(":")
    connect = b"\x10\x10\0\4MQTT\4\0\0\x3c\0\4site"

    def is_named():
        with socket.create_connection((host, int(port)), 5) as rival:
            rival.sendall(connect)
            rival.recv(4)
        time.sleep(0.2)
        return "client_id site" in (agent.link()["lastError"] or "")

    until(is_named, "the client id to be named")
