"""The built-in meters, and how `scan` tells one from another."""

import json
import struct
import tomllib
from decimal import Decimal

import pytest

from harness import REPOSITORY, until
from harness.agent import metergate
from harness.bus import Bus
from harness.modbus_peers import HOLDING, INPUT, Image, Peer


def words(layout, *values):
    data = struct.pack(f">{layout}", *values)
    return list(struct.unpack(f">{len(data) // 2}H", data))


def cells(table, blocks):
    return {(table, at + it): word for at, run in blocks.items() for it, word in enumerate(run)}


def low_first(*values):
    return [word for value in values for word in reversed(words("i", value))]


def dtsu666(energy_at, energy=1234.5):
    blocks = {6: [1, 10], 0x2006: words("7f", *[2300] * 3, *[5000] * 3, 34500)}
    return cells(HOLDING, blocks | {0x2044: words("f", 5000), energy_at: words("f", energy)})


EM24 = {0: low_first(2300, 2300, 2300), 0xC: low_first(5000, 5000, 5000), 0x28: low_first(34500)}
# Each shows 230 V, 5 A, 3.45 kW and 1234.5 kWh, where its maker's register list has them.
METERS = {
    "chint-dtsu666": dtsu666(0x401E),
    "chint-dtsu666-101e": dtsu666(0x101E),
    "chint-ddsu666": cells(
        HOLDING,
        {0x2000: words("3f", 230, 5, 3.45), 0x200E: words("f", 50), 0x4000: words("f", 1234.5)},
    ),
    "eastron-sdm630": cells(
        INPUT,
        {0: words("9f", *[230] * 3, *[5] * 3, *[1150] * 3), 0x34: words("f", 3450)}
        | {0x46: words("4f", 50, 1234.5, 0, 7)},
    ),
    "gavazzi-em24": cells(INPUT, EM24 | {0x37: [500], 0x3E: low_first(12345)}),
    "abb-b23": cells(
        HOLDING,
        {0x5000: words("Q", 123450), 0x5B00: words("3I", *[2300] * 3), 0x5B2C: [5000]}
        | {0x5B0C: words("3I", *[500] * 3), 0x5B14: words("i", 345000)},
    ),
    "siemens-pac1600": cells(
        INPUT,
        {1: words("6I", *[23000] * 3, *[50000] * 3), 49: words("I", 5000)}
        | {57: words("i", 345000), 6687: words("I", 1234500)},
    ),
}
SHOWN = {"voltage_a": 230, "current_a": 5, "active_power": Decimal("3.45")}


def serving(registers):
    """It answers 0 for any other register."""

    def script(request):
        table = HOLDING if request.function == 3 else INPUT
        offsets = range(request.offset, request.offset + request.count)
        return request.reply([registers.get((table, it), 0) for it in offsets])

    return Bus("tcp", script)


def pymodbus(registers, directory):
    """It refuses any other register."""
    image = Image()
    image.cells |= registers
    return Peer("pymodbus", "tcp", image, directory)


def scan_and_paste(agent, broker, peer):
    agent.configure(broker, links={"bus": peer.link})
    answer = agent.cli("scan", "bus", "--address", "1", "--timeout", "5s", "--json")
    report = json.loads(answer.stdout)
    agent.config.write_text(agent.config.read_text() + report["toml"])
    return report


def test_every_profile_is_built_in_and_has_what_a_bill_needs():
    listed = json.loads(metergate("profiles", "--json").stdout)["profiles"]
    profiles = {it["name"]: tomllib.loads(it["toml"]) for it in listed if it["kind"] == "modbus"}
    assert profiles.keys() == {it.stem for it in REPOSITORY.glob("config/profiles/*.toml")}
    manual = (REPOSITORY / "docs/reference/meters.md").read_text().splitlines()
    for name, profile in profiles.items():
        assert {"energy_import", *SHOWN} <= {it["name"] for it in profile["points"]}, name
        assert any(f"`{name}`" in row and f"| {profile['values']} |" in row for row in manual), name


@pytest.mark.parametrize("refuses", [False, True], ids=["zeros", "refusals"])
@pytest.mark.parametrize("profile", METERS)
def test_scan_names_the_profile_that_reads_the_meter(
    agent, broker, topic, closing, tmp_path, profile, refuses
):
    peer = closing(pymodbus(METERS[profile], tmp_path) if refuses else serving(METERS[profile]))
    assert scan_and_paste(agent, broker, peer)["found"][0]["profiles"] == [profile]
    agent.start()

    def readings():
        return [it["values"] for it in topic.readings("bus-1") if "voltage_a" in it["values"]]

    values = until(readings, "a reading")[0]
    assert values.items() >= (SHOWN | {"energy_import": Decimal("1234.5")}).items()


def test_scan_does_not_choose_among_models_with_one_map(agent, broker, closing):
    meter = cells(INPUT, EM24 | {0x33: [500], 0x34: low_first(12345)})
    report = scan_and_paste(agent, broker, closing(serving(meter)))
    assert report["found"][0]["profiles"] == ["gavazzi-em24-e1", "gavazzi-em340"]
    assert "profile" not in tomllib.loads(report["toml"])["devices"]["bus-1"]
    assert '# profile = "gavazzi-em340"' in report["toml"]


@pytest.mark.parametrize(
    ("profile", "meter"),
    [("chint-dtsu666", "chint-dtsu666-101e"), ("chint-dtsu666-101e", "chint-dtsu666")],
)
def test_the_wrong_edition_gives_no_energy_and_is_named(
    agent, broker, topic, closing, profile, meter
):
    registers = dict(METERS[meter])
    device = {"link": "bus", "address": 1, "interval": "50ms", "profile": profile}
    links = {"bus": closing(serving(registers)).link}
    agent.configure(broker, links=links, devices={"meter": device}).start()
    names = {name for it in topic.readings("meter", 4) for name in it["values"]}
    assert "voltage_a" in names and not names & {"energy_import", "energy_export"}
    assert f'set profile = "{meter}"' in agent.device("meter")["lastError"]
    assert f'set profile = "{meter}"' in agent.cli("doctor").stdout
    registers |= dtsu666(0x101E, 0) | dtsu666(0x401E, 0)
    until(lambda: topic.readings("meter")[-1]["values"].get("energy_import") == 0, "a true 0")


@pytest.mark.parametrize("base", [40000, 0, 50000])
def test_a_sunspec_inverter_and_its_meter_are_found_and_read(
    agent, broker, topic, closing, tmp_path, base
):
    def model(number, length, blocks):
        held = cells(HOLDING, blocks)
        return [number, length, *(held.get((HOLDING, it), 0) for it in range(length))]

    common = model(1, 66, {0: words("32s32s", b"Sunny\n", b"SE-5")})
    inverter = model(
        101,
        50,
        {1: [0xFFFF], 8: words("3Hhhh", 2301, 0, 0, -1, 5230, -1), 14: words("Hh", 5001, -2)}
        | {22: words("Ih", 70000, 1)},
    )
    meter = model(213, 124, {10: words("f", 230), 26: words("f", -1500), 66: words("f", 2500)})
    chain = [*words("4s", b"SunS"), *common, *inverter, *model(64001, 9, {}), *meter, 0xFFFF, 0]
    peer = closing(pymodbus(cells(HOLDING, {base: chain}), tmp_path))
    report = scan_and_paste(agent, broker, peer)
    assert [it["model"] for it in report["found"]] == [
        f"Sunny SE-5 SunSpec {it}" for it in (101, 213)
    ]
    agent.start()
    first, second = (
        topic.readings(it)[0]["values"] for it in tomllib.loads(report["toml"])["devices"]
    )
    expected = {"voltage_a": "230.1", "active_power": "0.523", "frequency": "50.01"}
    assert first == {name: Decimal(it) for name, it in expected.items()} | {"energy_export": 700}
    assert (second["active_power"], second["energy_import"]) == (Decimal("-1.5"), Decimal("2.5"))
