"""The guides that exist only in Chinese, followed block by block, and the manual's links."""

import itertools
import re
import struct
import subprocess
import time
from decimal import Decimal

import pytest

from harness import REPOSITORY, free_port, meter188, meter645, meter698, until
from harness.agent import BINARY
from harness.bus import Bus
from harness.clouds import Ctwing
from harness.guides import START, Shell, blocks, commands, read, shows
from harness.terminal import bcd

GATEWAY = """[gateway]
id = "gw-01"
tenant = "tenant-demo"
language = "zh"
data_dir = "data"
"""
# These change nothing, so they can be tried until a device that calls in has done so.
LOOKS = re.compile(r"metergate (status|read|doctor|archive \S+ show)")


@pytest.fixture
def follow(agent):
    """`here` has this machine's text for the guide's. `before` is called ahead of each command."""

    def follow(name, here, before=lambda command: None):
        shell = Shell(agent)
        if not agent.config.exists():
            agent.config.write_text(GATEWAY)
        for kind, text in blocks(f"docs/guide/{name}.zh.md"):
            if kind == "console":
                for command, shown in commands(text):
                    before(command)
                    agent.start() if command == START else expect(shell, command, shown)
            elif kind in ("toml", "ini"):
                for theirs, ours in here.items():
                    text = text.replace(theirs, ours)
                named = re.match(r"# 另存为 (\S+)", text)
                usual = {"toml": "metergate.toml", "ini": "metergate.env"}[kind]
                with (shell.folder / (named[1] if named else usual)).open("a") as file:
                    file.write(text)

    return follow


def expect(shell, command, shown):
    if not LOOKS.match(command):
        return shell.follow(command, shown)
    give_up = time.monotonic() + 40
    while not shows(shown, output := shell.attempt(command)[1]):
        assert time.monotonic() < give_up, f"{command}\n{output}"
        time.sleep(0.3)


@pytest.fixture
def serial(closing):
    def serial(*script, **other):
        return {"/dev/ttyUSB0": closing(Bus("serial", *script, **other)).link["serial"]}

    return serial


@pytest.fixture
def callers():
    """The simulator's terminals and its sensor, which call the agent."""
    terminals, radio = (f"127.0.0.1:{free_port()}" for _ in range(2))
    options = ["--modbus=127.0.0.1:0", f"--dlt376={terminals}", f"--lorawan={radio}"]
    with subprocess.Popen([BINARY, "simulate", *options], stdout=subprocess.DEVNULL) as simulator:
        yield {"0.0.0.0:9000": terminals, "0.0.0.0:1700": radio, "192.168.1.0/24": "127.0.0.0/8"}
        simulator.terminate()


def test_modbus(follow, closing):
    total = dict(zip([0x48, 0x49], struct.unpack(">2H", struct.pack(">f", 1234.5)), strict=True))

    def script(request):
        if request.function > 4:
            return request.reply()
        registers = {1: total, 2: {0: 235, 1: 200}}[request.unit]
        return request.reply([registers.get(request.offset + it, 0) for it in range(request.count)])

    bus = closing(Bus("serial", script))
    follow("modbus", {"/dev/ttyUSB0": bus.link["serial"]})
    assert [(it.unit, it.offset, it.count) for it in bus.writes] == [(2, 1, 215)]


def test_dlt645(follow, serial):
    values = {"00010000": bcd(12345, 4), "02010100": bcd(2305, 2), "02800007": bcd(315, 2)}
    values["00000000"] = values["00010000"]
    follow("dlt645", serial(other=meter645.Meter(values, "202601000102")))


def test_dlt376(follow, callers):
    follow("dlt376", callers)


def test_dlt698(follow, serial, callers):
    meter = meter698.Meter({meter698.ENERGY: meter698.integers(123456)}, "202601000105")
    follow("dlt698", serial(other=meter) | callers)


def test_cjt188(follow, serial):
    meter = meter188.Meter("00202601000103")
    follow("cjt188", serial(other=meter))
    assert len(meter.orders) == 2


def test_lorawan(follow, callers):
    follow("lorawan", callers)


def test_nbiot_and_mqtt(follow, agent, closing, mosquitto):
    page, cloud = "docs/guide/nbiot.zh.md", closing(Ctwing())
    payload = bytes.fromhex(re.search(r"water-meter.toml ([0-9 ]+)\n", read(page))[1])
    [body] = [text.encode() for kind, text in blocks(page) if kind == "json"]

    def report(command):
        if "show --device water-201" in command:
            assert cloud.push(cloud.report(payload, int(time.time() * 1000))) == 200
        if "read panel-1" in command:
            until(
                lambda: any(it["counts"].get("connections") for it in agent.status()["links"]),
                "the subscription",
            )
            mosquitto.publish("site/m1/data", body)

    here = {":8700": f":{cloud.push_port}", "127.0.0.1:1883": mosquitto.address}
    follow("nbiot", here | {"replace-with-a-long-random-text": cloud.KEYS["secret"]}, report)
    damaged = payload.hex().replace("00123456", "00923456")
    answer = agent.cli("decode", "--profile", agent.config.with_name("water-meter.toml"), damaged)
    assert answer.returncode == 1 and "9234" not in answer.stdout.replace(damaged, "")


def test_operation(follow, agent, broker, closing):
    bus = closing(Bus("serial", lambda it: None if it.unit == 3 else it.reply()))
    device = {"link": "rs485-1", "interval": "1s", "points": [{"name": "p", "register": "40001"}]}
    agent.configure(
        broker,
        gateway={"language": "zh"},
        links={"rs485-1": bus.link | {"timeout": "200ms"}},
        devices={f"shop-10{unit}": device | {"address": unit} for unit in [1, 2, 3]},
    ).start()
    follow("operation", {})


def test_the_guide_to_reports_explains_every_flag_and_adds_up():
    guide, source = read("docs/guide/report.zh.md"), read("crates/consumption/src/flag.rs")
    flags = re.findall('"([\u4e00-\u9fff]+)"', source)
    assert len(flags) > 10 and [it for it in flags if it not in guide] == []
    rows = re.findall(r"^\| \d{12} \|(.*)\|$", guide, re.M)
    segments = [[Decimal(cell) for cell in row.split("|")] for row in rows]
    assert all((end - start) * ratio == used for start, end, ratio, used in segments)
    assert f"合计 {sum(it[-1] for it in segments)} kWh" in guide


def test_both_guides_to_operation_list_every_notice():
    sources = itertools.chain(REPOSITORY.glob("src/**/*.rs"), REPOSITORY.glob("crates/**/*.rs"))
    keys = {key for it in sources for key in re.findall(r'Notice::new\(\s*"(\w+)"', it.read_text())}
    for guide in ["docs/guide/operation.md", "docs/guide/operation.zh.md"]:
        assert keys and [it for it in keys if f"`{it}`" not in read(guide)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def test_every_link_of_the_manual_leads_somewhere():
    broken = []
    for page in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(REPOSITORY)}: {path}#{anchor}")
    assert broken == []
