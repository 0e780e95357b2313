"""Values from Modbus servers that we did not write."""

from decimal import Decimal

import pytest

from harness import until
from harness.modbus_peers import COIL, DISCRETE, HOLDING, INPUT, Image, Peer

PEERS = [
    ("pymodbus", "tcp"),
    ("pymodbus", "serial"),
    ("pymodbus", "rtu-over-tcp"),
    ("pymodbus", "udp"),
    ("pymodbus", "ascii-serial"),
    ("pymodbus", "ascii-over-tcp"),
    ("libmodbus", "tcp"),
    ("libmodbus", "serial"),
]


def read_from(agent, broker, peer):
    meter = {"link": "bus", "address": 1, "interval": "100ms", "points": peer.image.points}
    agent.configure(broker, links={"bus": peer.link}, devices={"meter": meter}).start()


@pytest.mark.parametrize(("library", "transport"), PEERS)
def test_every_type_order_and_table(agent, broker, topic, closing, tmp_path, library, transport):
    image = Image()
    image.add_every_type_and_order(HOLDING)
    image.add_every_type_and_order(INPUT)
    for offset in range(11):
        image.add(f"coil_{offset}", COIL, offset, [offset % 3 // 2], offset % 3 == 2)
        image.add(f"discrete_{offset}", DISCRETE, offset, [offset % 2], offset % 2 == 1)
    image.add("volts", HOLDING, 0, [2301], Decimal("230.1"), register="40001", scale=0.1)
    image.add("cold", INPUT, 0, [65436], Decimal("-50.0"), type="i16", scale=0.1, offset=-40)
    image.add("last", HOLDING, 65535, [7], 7, register="465536")
    image.add("hex", HOLDING, 16, [9], 9, register="holding:0x10")
    image.add("bit_set", HOLDING, 1, [0x0400], True, type="bit", bit=10)
    image.add("bit_clear", HOLDING, 1, [0x0400], False, type="bit", bit=2)
    image.add("flag", HOLDING, 2, [5], True, type="bool")
    image.add("model", HOLDING, 3, [0x5344, 0x4D20, 0], "SDM", type="string", length=6)
    image.add("swapped", HOLDING, 6, [0x4453, 0x4D], "SDM", type="string", length=4, order="BADC")
    image.add("nan", HOLDING, 8, [0x7FC0, 0], None, type="f32")
    image.add("absent", HOLDING, 10, [0x7FFF], None, type="i16", no_value=["0x7FFF"])
    image.add("not_bcd", HOLDING, 11, [0x12A4], None, type="bcd")
    read_from(agent, broker, closing(Peer(library, transport, image, tmp_path)))
    for reading in topic.readings("meter", 3):
        assert reading["values"] == image.values
        assert reading["values"]["bit_set"] is True
        assert str(reading["values"]["cold"]) == "-50.0"
        assert (reading["timeFrom"], reading["source"]) == ("gateway", "bus/1")


@pytest.mark.parametrize("transport", ["udp", "ascii-serial"])
def test_writes_and_the_longest_read(agent, api, closing, tmp_path, transport):
    image, values = Image(), {"coil": True, "one": 7, "two": 70000, "bit": True}
    image.add("coil", COIL, 0, [0], False, writable=True)
    image.add("one", HOLDING, 0, [0], 0, writable=True)
    image.add("two", HOLDING, 1, [0, 0], 0, type="u32", writable=True)
    image.add("bit", HOLDING, 3, [0], False, type="bit", bit=3, writable=True)
    image.add("text", INPUT, 0, [0x6162] * 125, "ab" * 125, type="string", length=250)
    read_from(agent, None, closing(Peer("pymodbus", transport, image, tmp_path)))
    assert api.run("meter", "write", values=values)["state"] == "succeeded"
    read = [it["values"] for it in api.run("meter")["items"]]
    assert read == [{name: it} for name, it in (image.values | values).items()]


def test_an_illegal_address_fails_only_its_point(agent, broker, topic, closing, tmp_path):
    image = Image()
    for offset in range(20):
        words, value = ([], None) if offset == 13 else ([offset], offset)
        image.add(f"p{offset}", HOLDING, offset, words, value)
    read_from(agent, broker, closing(Peer("pymodbus", "tcp", image, tmp_path)))
    assert all(reading["values"] == image.values for reading in topic.readings("meter", 15))
    meter = agent.device("meter")
    assert meter["state"] == "online"
    assert "p13 at holding:0x000D: exception 02" in meter["lastError"]


@pytest.mark.parametrize("transport", ["tcp", "udp", "serial", "rtu-over-tcp"])
def test_an_unplugged_link_is_reopened(agent, broker, topic, closing, tmp_path, transport):
    image = Image()
    image.add("count", HOLDING, 0, [1], 1)
    peer = closing(Peer("pymodbus", transport, image, tmp_path))
    read_from(agent, broker, peer)
    topic.readings("meter")
    peer.close()
    topic.events("offline", deviceId="meter")
    image.cells[HOLDING, 0] = 2
    peer.plug_in()
    until(lambda: topic.readings("meter")[-1]["values"] == {"count": 2}, "the new value")
    events = topic.matching(3, kind="event", deviceId="meter")
    assert [event["event"] for event in events] == ["online", "offline", "online"]
