"""`import --verify`: the imported points, read from a live device."""

import struct

import pytest

from harness import free_port
from harness.bus import Bus
from harness.modbus_peers import HOLDING, Image, Peer
from harness.text import assert_chinese

GOOD = "name,register,type,unit\nvoltage,40001,u16,0.1V\nenergy_import,40002,u32,Wh\n"
BAD = "forgot,40011,u16,V\nswapped,40012,f32,Hz\npf,40014,i16,\nabsent,40900,u16,V\n"
STAND_IN = [{"name": "register_0", "register": "holding:0"}]


@pytest.fixture
def verify(agent, tmp_path):
    def run(link, table, *options, device="meter"):
        if link:
            meter = {"link": "bus", "address": 1, "points": STAND_IN}
            agent.configure(links={"bus": link}, devices={"meter": meter})
        (tmp_path / "table.csv").write_text(table)
        return agent.cli("import", tmp_path / "table.csv", "--verify", device, *options)

    return run


def meter(closing, transport, directory):
    image = Image()
    high, low = struct.unpack(">HH", struct.pack(">f", 49.98))
    words = {0: 2301, 1: 1, 2: 5, 10: 2301, 11: low, 12: high, 13: 985}
    image.cells |= {(HOLDING, offset): word for offset, word in words.items()}
    return closing(Peer("pymodbus", transport, image, directory)).link


def lines(answer):
    return {it.split()[0]: " ".join(it.split()[2:]) for it in answer.stderr.splitlines() if it}


def test_plausible_values_pass_in_the_tables_own_unit(verify, closing, tmp_path):
    answer = verify(meter(closing, "tcp", tmp_path), GOOD)
    assert answer.returncode == 0 and "points = [" in answer.stdout, answer.stderr
    assert (lines(answer)["voltage"], lines(answer)["energy_import"]) == ("230.1 V", "65541 Wh")


@pytest.mark.parametrize("is_running", [False, True])
def test_each_doubtful_point_is_marked_with_its_cause(verify, agent, closing, tmp_path, is_running):
    answer = verify(meter(closing, "tcp", tmp_path), GOOD + BAD)
    if is_running:
        agent.start()
        answer = verify(None, GOOD + BAD)
    found = lines(answer)
    assert answer.returncode == 3 and found["voltage"] == "230.1 V", answer.stderr
    assert found["forgot"].startswith("2301 V IMPLAUSIBLE: outside")
    assert "IMPLAUSIBLE" in found["swapped"] and "CDAB = 49.98" in found["swapped"]
    assert "IMPLAUSIBLE" in found["pf"]
    assert "NOT READ: exception 02" in found["absent"]
    assert "Implausible: 3. Not read: 1." in answer.stderr
    chinese = verify(None, GOOD + BAD, "--language", "zh").stderr
    assert_chinese("\n".join(it for it in chinese.splitlines() if "可疑" in it))


def test_on_a_serial_line_it_only_reads(verify, closing):
    functions = set()

    def script(request):
        functions.add(request.function)
        return request.reply([7] * request.count)

    answer = verify(closing(Bus("serial", script)).link, GOOD)
    assert answer.returncode == 0 and lines(answer)["voltage"] == "0.7 V", answer.stderr
    assert 3 in functions and functions <= {1, 2, 3, 4}


def test_without_a_device_the_profile_is_still_printed(verify):
    closed = {"protocol": "modbus-tcp", "connect": f"127.0.0.1:{free_port()}"}
    answer = verify(closed, GOOD)
    assert answer.returncode == 1 and "cannot read meter" in answer.stderr
    unknown = verify(closed, GOOD, device="other")
    assert unknown.returncode == 2 and "other is none" in unknown.stderr
    assert answer.stdout == unknown.stdout != ""
