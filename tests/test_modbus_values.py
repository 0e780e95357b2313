"""Modbus values that take more than a type and a scale."""

import itertools
from decimal import Decimal

import pytest
from pymodbus.client import ModbusTcpClient

from harness import until
from harness.bus import Bus
from harness.modbus_peers import HOLDING, INPUT, Image, Peer


def poll(agent, broker, link, points):
    meter = {"link": "bus", "address": 1, "interval": "50ms", "points": points}
    agent.configure(broker, links={"bus": link}, devices={"meter": meter}).start()


def test_each_encoding_from_pymodbus(agent, broker, topic, closing, tmp_path):
    image = Image()
    image.add("sm16", HOLDING, 0, [0x81F4], -500, type="sm16")
    image.add("sm32", HOLDING, 1, [0x86A0, 0x8001], -100000, type="sm32", order="CDAB")
    image.add("m32", HOLDING, 3, [5678, 1234], 12345678, type="mod10k32", order="CDAB")
    image.add("m48", HOLDING, 5, [1, 2, 3], 100020003, type="mod10k48")
    image.add("m64", HOLDING, 8, [9999] * 4, 10**16 - 1, type="mod10k64")
    image.add("not_m32", HOLDING, 12, [1, 10000], None, type="mod10k32")
    image.add("high", HOLDING, 14, [0x3CF9], 60, bits="8-15")
    image.add("signed_low", HOLDING, 14, [0x3CF9], -7, bits="0-7", type="i16")
    image.add("absent_nibble", HOLDING, 14, [0x3CF9], None, bits="4-7", no_value="0xF")
    image.add("across", HOLDING, 15, [0x000A, 0xB000], 0xAB, bits="12-19", type="u32")
    image.add("at_max", HOLDING, 17, [1000], 100, scale=0.1, min=0, max=100)
    image.add("over_max", HOLDING, 18, [1001], None, scale=0.1, min=0, max=100)
    image.add("energy_import", HOLDING, 19, [1500], Decimal("1.5"), unit="Wh", min=1000)
    image.cells |= {(HOLDING, 78): 2, (HOLDING, 79): 9, (HOLDING, 80): 1}
    image.points.append({"name": "apart", "registers": ["holding:80", "holding:78"]})
    image.values["apart"] = 65538
    # Next to the value, past a hole, too far for one request, and in another table.
    for at, scale_at in [(100, (HOLDING, 101)), (110, (HOLDING, 105)), (120, (HOLDING, 900))]:
        image.cells[scale_at] = 0xFFFE
        scale = f"holding:{scale_at[1]}"
        image.add(f"scaled_{at}", HOLDING, at, [41250], Decimal("412.5"), scale_register=scale)
    image.add("other_table", INPUT, 101, [7], Decimal("10.14"), scale_register="holding:101")
    image.points[-1] |= {"scale": 2, "offset": 10}
    image.add("no_scale", HOLDING, 130, [5, 0x8000], None, scale_register="holding:131")
    image.add("lost_scale", HOLDING, 400, [5], None, scale_register="holding:700")
    poll(agent, broker, closing(Peer("pymodbus", "tcp", image, tmp_path)).link, image.points)
    assert [it["values"] for it in topic.readings("meter", 4)[:4]] == [image.values] * 4
    assert "scale_register at holding:0x02BC: exception 02" in agent.device("meter")["lastError"]


@pytest.mark.parametrize(("scale_at", "period"), [(40, 1), (900, 7), (0, 7)])
def test_a_value_never_gets_another_moments_scale(agent, broker, topic, closing, scale_at, period):
    value_at, requests = 10 if scale_at else 500, itertools.count()

    def rescaling(request):
        value, power = [(523, 0), (5230, 0xFFFF)][next(requests) // period % 2]
        cells = {value_at: value, scale_at: power}
        return request.reply([cells.get(request.offset + it, 0) for it in range(request.count)])

    point = {"register": f"holding:{value_at}", "scale_register": f"holding:{scale_at}"}
    poll(agent, broker, closing(Bus("tcp", rescaling)).link, [{"name": "watts"} | point])
    assert {str(it["values"]["watts"]) for it in topic.readings("meter", 20)} == {"523", "523.0"}


def test_a_value_outside_its_limits_is_named(agent, broker, closing):
    points = [{"name": "charge", "register": "holding:4", "max": 100}]
    poll(agent, broker, closing(Bus("tcp")).link, points)
    cause = "charge is left out: 1004 is above its `max` of 100"
    until(lambda: agent.device("meter").get("lastError") == cause, "the cause")
    assert agent.device("meter")["state"] == "online"


def test_writes_keep_to_their_bits_and_limits(agent, closing, tmp_path):
    image = Image()
    image.add("speed", HOLDING, 0, [0xA00B], 0, bits="4-11", writable=True)
    image.add("trim", HOLDING, 1, [0], 0, type="sm16", writable=True)
    image.add("preset", HOLDING, 2, [0, 0], 0, type="mod10k32", writable=True)
    image.add("setpoint", HOLDING, 4, [200], 20, scale=0.1, min=5, max=30, writable=True)
    peer = closing(Peer("pymodbus", "tcp", image, tmp_path))
    meter = {"link": "bus", "address": 1, "points": image.points}
    agent.configure(links={"bus": peer.link}, devices={"meter": meter}).start()
    for value in ("speed=60", "trim=-500", "preset=12345678"):
        assert agent.cli("write", "meter", value).returncode == 0
    for value, ends in [
        ("setpoint=30.1", "5 to 30"),
        ("setpoint=4", "5 to 30"),
        ("speed=256", "255"),
    ]:
        answer = agent.cli("write", "meter", value)
        assert answer.returncode != 0 and ends in answer.stdout + answer.stderr
    with ModbusTcpClient("127.0.0.1", port=peer.port) as client:
        held = client.read_holding_registers(0, count=5).registers
    assert held == [0xA3CB, 0x81F4, 1234, 5678, 200]


@pytest.mark.parametrize(
    ("point", "cause"),
    [
        ({"registers": ["40001", "40003"], "type": "u64"}, "takes 4 registers"),
        ({"registers": ["40001", "30003"]}, "of one table"),
        ({"registers": ["40001", "40001"]}, "different registers"),
        ({"registers": ["40001", "40200"]}, "does not fit in one read"),
        ({"registers": ["holding:0", "holding:65535"]}, "does not fit in one read"),
        ({"registers": ["40001", "40003"], "order": "CDAB"}, "high word first"),
        ({"registers": ["40001", "40003"], "writable": True}, "cannot be written"),
        ({"register": "40001", "scale_register": "40002", "writable": True}, "cannot be written"),
        ({"register": "40001", "scale_register": "40002", "type": "u32"}, "the value itself"),
        ({"register": "40001", "bits": "8-16"}, '"0-15"'),
        ({"register": "40001", "bits": "0-3", "type": "f32"}, "such as u16"),
        ({"register": "40001", "min": 2, "max": 1}, "greater than `max`"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(agent, point, cause):
    link = {"protocol": "modbus-tcp", "connect": "127.0.0.1:502"}
    meter = {"link": "bus", "address": 1, "points": [{"name": "p"} | point]}
    answer = agent.configure(links={"bus": link}, devices={"meter": meter}).cli("check")
    assert answer.returncode != 0 and cause in answer.stderr
