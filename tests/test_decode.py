"""`metergate decode`, with no configuration."""

import itertools
import random
from decimal import Decimal

import pytest
from pymodbus.framer import FramerRTU

from harness.agent import exact_json, metergate
from harness.terminal import vectors


def decode(*arguments):
    answer = metergate("decode", "--json", *arguments)
    assert answer.returncode == 0, answer.stderr
    return exact_json(answer.stdout)


def rtu(text):
    return text + FramerRTU.compute_CRC(bytes.fromhex(text)).to_bytes(2).hex()


def test_every_376_vector():
    for name, vector in vectors().items():
        found, expect = decode(vector["hex"]), vector["expect"]
        assert found["protocol"] == "dlt376", name
        assert found["address"] == f"{expect['region']}-{expect['terminal']}", name
        subjects = [
            [(it["pn"], it["fn"]) for it in side.get("units", [])] for side in (found, expect)
        ]
        assert subjects[0] == subjects[1], name


def test_every_645_vector():
    for name, vector in vectors("dlt645").items():
        found, expect = decode(vector["hex"]), vector["expect"]
        assert (found["protocol"], found["address"]) == ("dlt645", expect["address"]), name
        assert found.get("identifier") == expect.get("di"), name
        if "value" in expect["values"]:
            assert str(next(iter(found["values"].values()))) == expect["values"]["value"], name


def test_values_come_with_their_units_in_either_language():
    frame = vectors()["f129-reply-four-tariffs"]["hex"]
    assert "energy_import: 92.7900 kWh" in metergate("decode", frame).stdout
    assert (
        "正向有功（峰） energy_import_t2：32.9700 kWh"
        in metergate("decode", "--language=zh", frame).stdout
    )
    [unit] = decode(vectors()["daily-f1-reply"]["hex"])["units"]
    assert (unit["label"], unit["frozenAt"]) == ("2018-08-27", "2018-08-28T00:00:00")
    assert unit["valueUnits"]["day_end_energy_import"] == "kWh"
    [inner] = decode(vectors()["forward-reply-energy"]["hex"])["units"][0]["forwarded"]
    assert (inner["protocol"], inner["values"]) == ("dlt645", {"energy_import": Decimal("6.78")})


def test_a_frame_is_taken_as_it_was_pasted():
    raw = bytes.fromhex(vectors("dlt645")["energy-reply"]["hex"])
    for pasted in [
        raw.hex(" ").split(),
        ["fe fe\n" + raw.hex(" ") + "\r\n"],
        [", ".join(f"0x{byte:02X}" for byte in raw)],
        [raw.hex("-").replace("-", "\u3000")],
    ]:
        assert decode(*pasted) == decode(raw.hex())
    assert metergate("decode", "68 6").returncode == 2


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (rtu("010300000002"), {"protocol": "modbus-rtu", "function": 3, "count": 2}),
        (rtu("680404436633 33"), {"unit": 0x68, "values": {"+0": 0x4366, "+1": 0x3333}}),
        (rtu("fe8302"), {"unit": 254, "function": 3, "exception": 2}),
        ("0007 0000 0009 01 10 0010 0001 02 00e6", {"transaction": 7, "values": {"+0": 230}}),
        (":010300000002FA\r\n", {"protocol": "modbus-ascii", "function": 3, "count": 2}),
        (":ff030200e616", {"protocol": "modbus-ascii", "unit": 255, "values": {"+0": 230}}),
        (b":0183027A\r\n".hex(" "), {"protocol": "modbus-ascii", "exception": 2}),
    ],
)
def test_modbus(frame, expected):
    assert expected.items() <= decode(frame).items()


@pytest.mark.parametrize(
    ("protocol", "at", "check"),
    [
        ("dlt376", 0, "start"),
        ("dlt376", 3, "length"),
        ("dlt376", 5, "start"),
        ("dlt376", 18, "checksum"),
        ("dlt376", 19, "end"),
        ("dlt645", 7, "start"),
        ("dlt645", 18, "checksum"),
        ("dlt645", 19, "end"),
        ("modbus-rtu", 6, "crc"),
        ("modbus-ascii", 13, "lrc"),
    ],
)
def test_a_bad_frame_names_the_check_and_the_offset(protocol, at, check):
    frames = {
        "dlt376": vectors()["login-0200"]["hex"],
        "dlt645": vectors("dlt645")["energy-reply"]["hex"].removeprefix("FEFEFEFE"),
        "modbus-rtu": rtu("010300000002"),
        "modbus-ascii": b":010300000002FA\r\n".hex(),
    }
    raw = bytearray.fromhex(frames[protocol])
    raw[at] ^= 0x02 if check == "lrc" else 0x10
    answer = metergate("decode", "--json", raw.hex())
    assert answer.returncode == 1 and f"the {check} check fails at offset {at}" in answer.stderr
    assert {"protocol": protocol, "check": check, "offset": at}.items() <= exact_json(
        answer.stdout
    ).items()


def test_cut_frames_never_panic():
    chance = random.Random(3)
    for vector in chance.sample(list((vectors() | vectors("dlt645")).values()), 40):
        answer = metergate("decode", vector["hex"][: 2 * chance.randrange(len(vector["hex"]) // 2)])
        assert answer.returncode == 1 and "offset" in answer.stderr, answer.stderr


def test_every_lorawan_frame_and_payload():
    profiles = {"lpp": "cayenne-lpp", "em300": "milesight-em300-th"}
    profiles |= {"lht65": "dragino-lht65", "lht52": "dragino-lht52"}
    for name, vector in vectors("lorawan").items():
        given, expect = vector["input"], vector["expect"]
        if "phy" in given:
            found = decode(given["phy"])
            assert (found["protocol"], found["verified"]) == ("lorawan", False), name
            assert name.startswith("join_accept") or found.get("devAddr") == expect.get("dev_addr")
        elif "codec" in given:
            [profile] = (it for key, it in profiles.items() if key in given["codec"])
            options = ["--profile", profile, "--port", given["fport"], given["payload"]]
            assert metergate("decode", *options).returncode == bool(expect.get("error")), name
    shown = metergate("decode", "--profile", "milesight-em300-th", "0367 0901").stdout
    assert shown == "temperature: 26.5 °C\n"
    assert metergate("decode", "--profile", "nonesuch", "00").returncode == 2


def test_a_broken_meter_frame_is_never_passed_off_as_lorawan():
    for protocol in ["dlt376", "dlt645"]:
        for vector, first in zip(vectors(protocol).values(), itertools.cycle(["40", "80", "a0"])):
            answer = metergate("decode", first + vector["hex"].replace(" ", "")[2:])
            assert "lorawan" not in answer.stdout + answer.stderr, vector["name"]
