"""The commissioning guides, followed block by block, and the README and the CLI's reference."""

import fcntl
import re
import struct
import subprocess
import tomllib
import urllib.request
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import openpyxl
import pytest

from harness import free_port, until
from harness.agent import BINARY, metergate
from harness.bus import Bus
from harness.guides import START, Shell, blocks, commands, read

GUIDES = ["docs/guide/commissioning.md", "docs/guide/commissioning.zh.md"]
BILLING_GUIDES = ["docs/guide/billing.md", "docs/guide/billing.zh.md"]
CONTROL_GUIDES = ["docs/guide/control.md", "docs/guide/control.zh.md"]
# The agent sets a speed by its number, which tcgetattr does not give back.
TCGETS2, TERMIOS2 = 0x802C542A, struct.Struct("40xI")
# 230.5 as a float, and 123456.
REGISTERS = {0x2006: 0x4366, 0x2007: 0x8000, 0x101E: 0x0001, 0x101F: 0xE240}


def meter_bus(unit, baud):
    """A pty has no parity, so its one meter answers at any framing."""

    def script(request):
        [speed] = TERMIOS2.unpack(fcntl.ioctl(bus.near, TCGETS2, bytes(TERMIOS2.size)))
        offsets = range(request.offset, request.offset + request.count)
        if (request.unit, speed) == (unit, baud):
            return request.reply([REGISTERS.get(offset, 0) for offset in offsets])

    bus = Bus("serial", script)
    return bus


def on_this_box(text, bus, broker):
    return text.replace("/dev/ttyUSB0", bus.link["serial"]).replace(
        "kafka-1.example:9092", broker.address
    )


@pytest.mark.parametrize("guide", GUIDES)
def test_the_guide_leads_from_an_unknown_bus_to_the_topic(guide, agent, broker, topic, closing):
    bus, shell, port = closing(meter_bus(unit=3, baud=19200)), Shell(agent), free_port()
    files = {"ini": "metergate.env", "toml": "metergate.toml", "csv": "meter.csv"}
    for kind, text in blocks(guide):
        if kind == "console":
            for command, shown in commands(text):
                agent.start() if command == START else shell.follow(command, shown)
            continue
        text = on_this_box(text, bus, broker).replace(":8650", f":{port}")
        with (shell.folder / files[kind]).open("a") as file:
            file.write(text.replace("[gateway]\n", '[gateway]\ndata_dir = "data"\n'))

    reading = topic.readings("main-meter")[0]
    assert (reading["gatewayId"], reading["tenantId"]) == ("gw-01", "tenant-demo")
    assert reading["values"] == {"voltage_a": Decimal("230.5"), "energy_import": Decimal("1234.56")}
    assert not bus.writes
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}", timeout=10) as page:
        assert page.headers.get_content_type() == "text/html"


@pytest.mark.parametrize("guide", BILLING_GUIDES)
def test_the_billing_guide_leads_from_a_ledger_to_a_report(guide, agent, closing):
    """Each meter's registers are floats, and its total is at input register 0x48."""
    totals, shell = {}, Shell(agent)

    def script(request):
        image = bytes(2 * 0x48) + struct.pack(">f", totals[request.unit]) + bytes(1000)
        return request.reply(struct.unpack_from(f">{request.count}H", image, 2 * request.offset))

    def take_closing(month, *values):
        totals.update(enumerate(values, 1))
        agent.start(datetime(2026, month, 1, 0, 0, 1, tzinfo=ZoneInfo("Asia/Shanghai")))
        until(lambda: {it["state"] for it in agent.status()["devices"]} == {"online"}, "the polls")
        agent.stop()

    bus = closing(Bus("serial", script))
    for kind, text in blocks(guide):
        if kind != "console":
            text = text.replace("/dev/ttyUSB0", bus.link["serial"])
            text = text.replace("[gateway]\n", '[gateway]\ndata_dir = "data"\n')
            (shell.folder / {"toml": "metergate.toml", "csv": "meters.csv"}[kind]).write_text(text)
            continue
        for command, shown in commands(text):
            if command == START:
                take_closing(11, 1000, 4310, 200)
                take_closing(12, 1050, 4410.25, 5900)
                agent.start(datetime(2026, 12, 1, 9, tzinfo=ZoneInfo("Asia/Shanghai")))
            else:
                shell.follow(command, shown)
    assert len(openpyxl.load_workbook(shell.folder / "2026-11.xlsx").sheetnames) == 2
    assert openpyxl.load_workbook(shell.folder / "meters.xlsx").active.max_row == 5


@pytest.mark.parametrize(
    ("guide", "language"), list(zip(CONTROL_GUIDES, ["en", "zh"], strict=True))
)
def test_the_control_guide_can_be_rehearsed_on_the_simulator(guide, language, agent):
    ports = [f"--{name}=127.0.0.1:{free_port()}" for name in ["modbus", "dlt376", "lorawan"]]
    with agent.config.open("w") as config:
        simulator = subprocess.Popen([BINARY, "simulate", *ports], stdout=config)
    try:
        until(lambda: "cold-room" in agent.config.read_text(), "the configuration")
        text = agent.config.read_text()
        agent.config.write_text(text.replace("[gateway]", f'[gateway]\nlanguage = "{language}"'))
        agent.start().until_state("shop-101", "online")
        shell = Shell(agent)
        for console in [text for kind, text in blocks(guide) if kind == "console"]:
            for command, shown in commands(console):
                shell.follow(command, shown)
        shell.run("metergate relay main-meter trip")
        assert " 0.0 A" in shell.run("metergate read main-meter current_a")
    finally:
        simulator.terminate()
        simulator.wait(10)


@pytest.mark.parametrize("guides", [GUIDES, BILLING_GUIDES, CONTROL_GUIDES])
def test_both_languages_hold_the_same_commands_and_configuration(guides):
    def steps(guide):
        for kind, text in blocks(guide):
            if kind == "console":
                yield [command for command, _ in commands(text)]
            elif kind == "csv":
                yield text.splitlines()[1:]
            else:
                yield text.replace('language = "zh"\n', "")

    def in_prose(guide):
        return sorted(re.findall(r"`((?:metergate|systemctl|journalctl) [^`]+)`", read(guide)))

    english, chinese = guides
    assert list(steps(english)) == list(steps(chinese))
    assert in_prose(english) == in_prose(chinese)
    assert read(english).count("\n|") == read(chinese).count("\n|")


@pytest.mark.parametrize("page", ["install", "hub"])
def test_the_chinese_has_the_blocks_that_are_tested_in_english(page):
    def without_comments(guide):
        texts = (text for kind, text in blocks(guide) if kind != "text")
        return [re.sub(r' +# .*|language = "zh"\n', "", it) for it in texts]

    english, chinese = (without_comments(f"docs/guide/{page}{it}.md") for it in ["", ".zh"])
    assert len(chinese) >= 3 and chinese == english[: len(chinese)]


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_the_readme_reads_a_first_meter(readme, agent, broker, topic, closing):
    [config] = [text for kind, text in blocks(readme) if kind == "toml"]
    [script] = [text for kind, text in blocks(readme) if "METERGATE_CONFIG" in text]
    baud = tomllib.loads(config)["links"]["rs485-1"]["baud"]
    agent.config.write_text(on_this_box(config, closing(meter_bus(1, baud)), broker))
    shell = Shell(agent)
    for command in re.findall(r"^metergate [^#\n]*", script, re.M):
        agent.start() if command == "metergate run &" else shell.run(command)
    assert "voltage_a" in topic.readings("main-meter")[0]["values"]


def test_the_reference_names_every_command():
    listing = metergate("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    table = read("docs/reference/cli.md").split("| Command |")[1].split("\n\n")[0]
    named = re.findall(r"^\| `([\w-]+)", table, re.M)
    assert sorted(named) == sorted(re.findall(r"^  ([\w-]+)", listing, re.M))


@pytest.mark.parametrize("command", ["scan", "doctor", "trace", "watch", "profiles"])
def test_the_reference_names_every_option_of(command):
    section = read("docs/reference/cli.md").split(f"\n## {command}\n")[1].split("\n## ")[0]
    options = set(re.findall(r"^ +(--[\w-]+)", metergate(command, "--help").stdout, re.M))
    assert [it for it in options - {"--config", "--log", "--language"} if it not in section] == []
