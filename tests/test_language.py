"""With `language = "zh"`, errors and causes come out in Chinese."""

import json
import re

import pytest

from harness import free_port, until
from harness.agent import metergate
from harness.bus import Bus
from harness.text import assert_chinese

GATEWAY = '[gateway]\nlanguage = "zh"\nid = "gw"\ntenant = "t"\n'
PLC = GATEWAY + '[links.a]\nprotocol = "modbus-tcp"\nconnect = "127.0.0.1:502"\n'
BUS = GATEWAY + '[links.a]\nprotocol = "dlt645"\nlisten = "127.0.0.1:9001"\n'
NET = BUS.replace("645", "376")
RADIO = BUS.replace("dlt645", "lorawan-udp") + 'region = "CN470"\n'
MQTT = PLC.replace("modbus-tcp", "mqtt")
CLOUD = BUS.replace("dlt645", "onenet")
KAFKA = GATEWAY + '[kafka]\nbrokers = "127.0.0.1:9"\n'
HTTP = GATEWAY + '[http]\nlisten = "127.0.0.1:8650"\n'
DEVICE = '[devices.d]\nlink = "a"\n'
UNIT = PLC + DEVICE + "address = 1\n"
METER = BUS + DEVICE + 'address = "161"\n'
SHOP = NET + DEVICE + 'address = "4403-7"\n'
SENSOR = RADIO + DEVICE + 'address = "0011223344556677"\n'
JOINER = SENSOR + f'app_key = "{"0" * 32}"\n'
SECOND = '[links.b]\nprotocol = "dlt645"\nlisten = "127.0.0.1:9001"\n'


def point(fields, device=UNIT):
    return device + f'points = [{{ name = "p", {fields} }}]\n'


@pytest.fixture
def check(tmp_path):
    def run(text, *options, **files):
        for name, content in ({"metergate.toml": text} | files).items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return metergate("--config", "metergate.toml", "check", *options, cwd=tmp_path)

    return run


BAD_SYNTAX = [
    'a = "x',
    "a = 'x",
    "a = x",
    "a = “x”",
    "a = 192.0.2.1",
    "a = True",
    "a = 007",
    "a = 5s",
    "a =",
    "a",
    "a b = 1",
    "= 1",
    "a == 1",
    'a = "1" "2"',
    'a = "C:\\data"',
    'id = "x"',
    "[journal",
    "[gateway]",
    "a = [1, 2",
    'a = ["1" "2"]',
    "a = [1,, 2]",
    "a = { b = 1",
    'a = { b = "1" c = 2 }',
    "电表 = 1",
]

BAD_CONFIGURATIONS = [
    PLC + 'rs485 = "rts"',
    PLC.replace("tcp", "rtu") + 'ignore = ["transaction_id"]',
    PLC + "silence\u00a0= 1",
    UNIT + 'points = [{ name = "p", register = "40001" }]\nregister_bytes = 4',
    *(GATEWAY + line for line in BAD_SYNTAX),
    GATEWAY + 'data_dri = "x"',
    GATEWAY + 'data_dir = ""',
    GATEWAY + "data_dir = []",
    GATEWAY + 'data_dir = "${UNSET}"',
    GATEWAY + 'data_dir = "${"',
    GATEWAY + 'timezone = "Beijing"',
    GATEWAY + "trust_clock = 2",
    GATEWAY.replace('"gw"', '"a:b"'),
    GATEWAY.replace('tenant = "t"\n', ""),
    'include = ["absent.toml"]\n' + GATEWAY,
    'include = ["[*"]\n' + GATEWAY,
    'include = "x"\n' + GATEWAY,
    "journal = 1\n" + GATEWAY,
    GATEWAY + '[journal]\nmax_size = "big"',
    GATEWAY + '[journal]\nmax_size = "1KiB"',
    GATEWAY + '[journal]\nwhen_full = "x"',
    GATEWAY + '[journal]\ncommit_interval = "5"',
    KAFKA.replace(":9", ":x"),
    KAFKA + "batch_size = 0",
    KAFKA + 'raw_topic = "a/b"',
    KAFKA + 'status_topic = "telemetry.raw"',
    KAFKA + 'command_topic = "telemetry.raw"',
    KAFKA + 'max_bandwidth = "1"',
    KAFKA + "properties.acks = 1",
    KAFKA + "properties.retries = 1",
    KAFKA + "properties.colour = 1",
    KAFKA + 'properties."security.protocol" = "x"',
    HTTP,
    HTTP + 'token = ""',
    HTTP + 'token = "a"\nread_token = "a"',
    HTTP + "allow = []",
    HTTP + 'allow = ["x"]',
    HTTP.replace("127.0.0.1:", ""),
    PLC.replace(":502", ""),
    PLC + "baud = 9600",
    BUS + "baud = 9600",
    BUS + "resends = 1",
    BUS + 'connect = "127.0.0.1:502"',
    BUS + 'registration = "hex:1"',
    BUS + SECOND + 'registration = "A"',
    BUS + SECOND + 'heartbeat = "A"',
    NET + SECOND,
    NET + 'heartbeat = "A"',
    GATEWAY + DEVICE,
    UNIT,
    UNIT.replace('link = "a"', 'link = "b"'),
    UNIT.replace("devices.d", "devices.gw"),
    UNIT.replace("devices.d", 'devices."a:b"'),
    UNIT + "pn = 1",
    UNIT + "ct = 0",
    UNIT + 'ct = "x"',
    UNIT + 'profile = "sdm630"',
    UNIT.replace("devices", "terminals"),
    point("register = 40001"),
    point('register = "x"'),
    point('register = "40000"'),
    point('register = "holding:70000"'),
    point('register = "465536", type = "u32"'),
    point('register = "coil:1", type = "u32"'),
    point('register = "30001", writable = true'),
    point('register = "40001", scale = 0'),
    point('register = "40001", bit = 1'),
    point('register = "40001", length = 1'),
    point('register = "40001", order = "x"'),
    point('register = "40001", unit = " V"'),
    point('register = "40001", no_value = "x"'),
    point('register = "40001", no_value = "0xFFFFFFFF"'),
    point('register = "40001", type = "string", length = 4, order = "DCBA"'),
    point('register = "40001", type = "u32"') + "max_registers = 1",
    point('register = "40001" }, { name = "p", register = "40002"'),
    METER + 'horizon = "3d"\nhistory = []',
    METER + 'ct = "100/3"',
    METER + 'parent = "nobody"',
    METER.replace("161", "999999999999"),
    METER + '[devices.e]\nlink = "a"\naddress = "AAAAAAAAAA61"',
    point('identifier = "x"', METER),
    point('identifier = "02A00001"', METER),
    point('identifier = "9010", format = "X"', METER),
    point('identifier = "9010", format = "XX", length = 1', METER),
    SHOP.replace("4403-7", "7"),
    SHOP.replace("4403-7", "4403-70000"),
    SHOP + 'curve_interval = "15m"',
    SHOP + 'history = ["curve"]\ncurve_interval = "10m"',
    SHOP + 'history = ["curve"]\ncurves = []',
    SHOP + '[devices.e]\nlink = "a"\naddress = "4403-7"',
    SHOP.replace("devices", "terminals") + f'password = "{"x" * 17}"',
    RADIO.replace("CN470", "x"),
    RADIO + 'channels = "0-999"',
    SENSOR,
    SENSOR + 'app_key = "1"',
    SENSOR + 'dev_addr = "1"',
    JOINER + 'dev_addr = "1"',
    JOINER + "history = []",
    JOINER + 'profile = "x"',
    MQTT + 'topic = "a/#/b"',
    MQTT + 'topic = "a"\npassword = "x"',
    MQTT + 'topic = "a"\nca_file = "absent.pem"',
    MQTT + 'topic = "a"\nca_file = "metergate.toml"',
    MQTT + 'topic = "a"\n' + DEVICE + 'address = "1"',
    MQTT.replace("mqtt", "tts") + 'application = "a/b"',
    CLOUD,
    CLOUD + 'secret = "x"',
    CLOUD + 'token = "x"\naes_key = "x"',
    CLOUD + 'token = "x"\nresource = "x"',
    CLOUD + 'token = "x"\nuser_id = "1"',
    CLOUD + 'token = "x"\nuser_id = "1"\naccess_key = "!"',
    CLOUD + 'token = "x"\napi_key = "x"\naccess_key = "x"',
    CLOUD + 'token = "x"\napi_key = "x"\nbase_url = "x"',
]


@pytest.mark.parametrize("text", BAD_CONFIGURATIONS, ids=lambda text: text.splitlines()[-1])
def test_a_configuration_error_is_in_chinese_after_its_file_and_line(check, text):
    answer = check(text)
    assert answer.returncode == 2
    place = re.search(r"metergate\.toml:\d+: ", answer.stderr)
    assert place, answer.stderr
    assert_chinese(answer.stderr[place.end() :])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metergate.env", "A"),
        ("metergate.env", "A=1\nA=2"),
        ("metergate.env", "A='1"),
        ("metergate.env", "A=1 # x"),
        ("more.toml", "# 锅炉".encode("gbk")),
        ("more.toml", "include = []"),
        ("more.toml", '[gateway]\nid = "x"'),
        ("sensor.toml", ""),
        ("sensor.toml", "colour = 1"),
        ("sensor.toml", "uplinks = 1"),
        ("sensor.toml", "uplinks = []"),
        ("sensor.toml", "[[uplinks]]"),
        ("sensor.toml", '[[uplinks]]\nlength = 1\npoints = [{ name = "p", at = 0, type = "x" }]'),
        ("sensor.toml", '[[uplinks]]\nlength = 1\npoints = [{ name = "p", at = 4, type = "u8" }]'),
    ],
)
def test_an_error_in_another_file_is_in_chinese(check, name, content):
    text = 'include = ["more.toml"]\n' + JOINER + 'profile = "sensor.toml"'
    answer = check(text, **{"more.toml": ""} | {name: content})
    assert answer.returncode == 2
    assert_chinese(answer.stderr.partition(name)[2])


@pytest.mark.parametrize(
    "text",
    [
        PLC,
        KAFKA + 'command_topic = "c"',
        HTTP.replace("127.0.0.1", "0.0.0.0") + 'token = "t"',
        METER.replace("127.0.0.1", "0.0.0.0"),
        JOINER.replace("127.0.0.1", "0.0.0.0"),
    ],
    ids=["unused", "commands", "http", "dtu", "radio"],
)
def test_warnings_are_in_chinese(check, text):
    answer = check(text)
    assert answer.returncode == 0
    assert_chinese(answer.stderr)


def test_json_stays_in_english(check):
    assert "unknown key" in json.loads(check(GATEWAY + "colour = 1", "--json").stdout)["error"]


def test_the_causes_in_status_are_in_chinese(agent, closing):
    closed, taken = f"127.0.0.1:{free_port()}", closing(Bus("tcp")).link["connect"]
    links = {
        "a": {"protocol": "modbus-tcp", "connect": closed},
        "b": {"protocol": "modbus-rtu", "serial": "absent"},
        "c": closing(Bus("tcp", lambda request: None)).link | {"timeout": "50ms"},
        "d": {"protocol": "dlt645", "connect": closed},
        "e": {"protocol": "onenet", "listen": taken, "token": "t"},
        "f": {"protocol": "mqtt", "connect": closed, "topic": "t"},
    }
    points = [{"name": f"p{it}", "register": f"holding:{it}"} for it in range(2)]
    devices = {f"{it}1": {"link": it, "address": 1, "points": points} for it in "abc"}
    devices["d1"] = {"link": "d", "address": "161"}
    agent.configure(
        gateway={"language": "zh"}, kafka={"brokers": closed}, links=links, devices=devices
    ).start()

    def has_every_cause():
        status = agent.status()
        failing = [link for link in status["links"] if link["id"] in "ef"]
        return all(it.get("lastError") for it in [status["uplink"], *status["devices"], *failing])

    until(has_every_cause, "everything to fail")
    text = agent.cli("status").stdout
    assert_chinese(text)
    for cause in ["连接被拒绝", "文件或目录不存在", "50ms 内无应答", "地址和端口已被占用"]:
        assert cause in text, text


def test_the_tools_fail_in_chinese(agent):
    agent.configure(gateway={"language": "zh"})
    assert_chinese(agent.cli("status").stdout)
    assert_chinese(agent.cli("journal", "show").stderr)
    agent.start()
    second = agent.cli("run")
    assert second.returncode == 1
    assert_chinese(second.stderr.splitlines()[-1])


def test_results_line_up_and_tasks_are_listed_in_chinese(boiler, agent):
    boiler(gateway={"language": "zh"})
    flow, missing = agent.cli("read", "boiler", "flow", "电压").stdout.splitlines()[:2]
    assert flow.startswith("成功  flow  ") and missing.startswith("失败  电压  此设备")
    assert re.search("抄读 +部分成功 +电压 此设备没有", agent.cli("tasks").stdout)


def test_only_the_keys_value_chooses_the_language_of_a_syntax_error(check):
    assert check('[gateway]\nlanguage = "en" # or "zh"\na = ').stderr.isascii()
    assert not check("[gateway]\nlanguage = 'zh' # or 'en'\na = ").stderr.isascii()


def test_the_cause_of_a_bad_frame_is_in_chinese():
    answer = metergate("decode", "--language", "zh", "68 01 01 00 01 26 20 68 11 00 00 16")
    assert answer.returncode == 1
    assert_chinese(answer.stdout + answer.stderr)


@pytest.mark.parametrize(("gateways", "readers"), [("en", "zh"), ("zh", "en")])
def test_the_option_outranks_the_gateways_language(boiler, agent, gateways, readers):
    boiler(gateway={"language": gateways})
    for words in ["read boiler absent", "write boiler flow=1", "read nobody", "tasks", "status"]:
        answer = agent.cli(*words.split(), "--language", readers)
        text = re.sub(r"cmdId \w+|\b(absent|flow|nobody)\b", "", answer.stdout + answer.stderr)
        if readers == "zh":
            assert_chinese(text)
        else:
            assert text.strip() and text.isascii(), text
