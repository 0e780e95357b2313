"""`check`, on the shipped examples and on files as people write them."""

import json
import re

import pytest

from harness import REPOSITORY
from harness.agent import metergate

EXAMPLES = [*REPOSITORY.glob("config/*.toml"), *REPOSITORY.glob("config/*/metergate.toml")]
GATEWAY = '[gateway]\nid = "gw"\ntenant = "t"\n'
LINK = '[links.plc]\nprotocol = "modbus-tcp"\nconnect = "127.0.0.1:502"\n'
DEVICE = '[devices.boiler]\nlink = "plc"\naddress = 1\n'
SITE = GATEWAY + LINK + DEVICE
KAFKA = '[kafka]\nbrokers = "127.0.0.1:9"\n'
HTTP = '[http]\nlisten = "127.0.0.1:8650"\n'
BUS = '[links.bus]\nprotocol = "dlt645"\nlisten = "127.0.0.1:9001"\n'
METER = GATEWAY + BUS + '[devices.flat]\nlink = "bus"\naddress = "161"\n'
SHOP = METER.replace("645", "376").replace('"161"', '"4403-7"')
TTY = 'serial = "/dev/ttyS1"\n'
RTU = '[links.plc]\nprotocol = "modbus-rtu"\n' + TTY
ANY_UNIT = 'ignore = ["unit"]\n'
UNIT = DEVICE + 'profile = "eastron-sdm120"\n'
SECRET = "hunter2-hunter2"


@pytest.fixture
def check(tmp_path):
    def run(text, env=None, **files):
        for name, content in ({"metergate.toml": text} | files).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return metergate("--config", tmp_path / "metergate.toml", "check", "--json", env=env)

    return run


@pytest.mark.parametrize(
    ("page", "before"),
    [
        ("configuration", METER),
        ("dlt645", METER),
        ("modbus", SITE),
        ("lorawan", GATEWAY),
        ("nbiot", GATEWAY),
        ("uplink", GATEWAY + KAFKA),
        ("payloads", None),
    ],
    ids=lambda it: it if it and it.isalnum() else "",
)
def test_the_examples_in_the_manual_are_valid(check, page, before):
    """With nothing to put before it, an example is a payload profile."""
    text = next(REPOSITORY.glob(f"docs/*/{page}.md")).read_text()
    blocks = re.findall(r"^```toml\n(.*?)^```", text, re.S | re.M)
    env = dict.fromkeys(re.findall(r"\$\{(\w+)}", text), "00112233" * 4)
    sensor = (
        '[links.feed]\nprotocol = "chirpstack"\nconnect = "127.0.0.1:1883"\n[devices.room]\n'
        'link = "feed"\naddress = "a840410000000001"\nprofile = "profile.toml"\n'
    )
    assert blocks
    for block in blocks:
        site = before + block if before else GATEWAY + sensor
        answer = check(site, env, **{"profile.toml": block})
        assert answer.returncode == 0, answer.stderr


def point(fields):
    return SITE + f'points = [{{ name = "p", {fields} }}]\n'


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_are_valid(example):
    secrets = {"PUSH_SECRET": "a-long-enough-secret", "COLD_ROOM_KEY": "00112233" * 4}
    answer = metergate("check", "--json", env={"METERGATE_CONFIG": example} | secrets)
    assert answer.returncode == 0, answer.stderr
    report = json.loads(answer.stdout)
    assert report["devices"] > 0 and report["warnings"] == []


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (GATEWAY + 'data_dri = "x"', 4, "`data_dri`; the nearest valid key is `data_dir`"),
        (SITE + "baud = 4800", 10, "belongs under [links.NAME]"),
        (SITE + 'ct = "200/0"', 10, "is not a ratio"),
        (GATEWAY + "[kafak]", 4, "nearest valid key is `kafka`"),
        (SITE + 'intervall = "1s"', 10, "nearest valid key is `interval`"),
        (point('register = "40001", tpye = "u16"'), 10, "nearest valid key is `type`"),
        (point("register = 40001"), 10, "needs quotes"),
        (point('register = "40000"'), 10, "numbered from 1"),
        (point('register = "465536", type = "u32"'), 10, "no room"),
        (point('register = "40001", scale = 0'), 10, "every value 0"),
        (point('register = "30001", writable = true'), 10, "only coils and holding"),
        (point('register = "40001", interval = "1ms"'), 10, "from 10ms"),
        (SITE + 'profile = "sdm630"', 10, "eastron-sdm630"),
        (SITE.replace('link = "plc"', 'link = "plx"'), 8, "the nearest is `plc`"),
        (SITE.replace("tcp", "rtu").replace("address = 1", "address = 0"), 9, "1 to 255"),
        (GATEWAY + LINK + 'ignore = ["crc"]', 7, "transaction_id, unit"),
        (GATEWAY + LINK + 'rs485 = "rts"', 7, "does not apply to modbus-tcp"),
        (GATEWAY + LINK.replace("connect", "listen") + "keep_open = false", 7, "dialled in"),
        (GATEWAY + LINK.replace("tcp", "udp").replace("connect", "listen"), 6, "takes `connect`"),
        (GATEWAY + RTU + 'framing = "7E1"', 7, "is not one of 8E1"),
        (GATEWAY + RTU + 'ignore = ["transaction_id"]', 7, "only in the frames of modbus-tcp"),
        (GATEWAY + RTU + ANY_UNIT + RTU.replace("plc", "b"), 8, "all of a line's units"),
        (GATEWAY + RTU + 'rs485 = "rts"\n' + RTU.replace("plc", "b"), 8, "must be the same"),
        (
            GATEWAY + RTU + ANY_UNIT + UNIT + UNIT.replace("boiler", "b").replace("= 1", "= 2"),
            14,
            "second unit",
        ),
        (SITE + 'profile = "eastron-sdm120"\nwrite_function = 15', 11, "is not one of 6, 16"),
        (point('register = "40001"') + "register_bytes = 4", 11, "`p` needs a type of 32"),
        (GATEWAY.replace("id =", "id\u00a0="), 2, "invisible character, U+00A0"),
        (GATEWAY.replace("id =", "\u3000id ="), 2, "invisible character, U+3000"),
        (GATEWAY.replace('"gw"', '\u00a0"gw"'), 2, "invisible character, U+00A0"),
        (GATEWAY.replace('"gw"', '"gw"\u200b'), 2, "invisible character, U+200B"),
        (GATEWAY + "\ufeff[journal]", 4, "invisible character, U+FEFF"),
        (GATEWAY + "\u00a0\n[journal]", 4, "invisible character, U+00A0"),
        (GATEWAY + "billing_day = 1\u00a0", 4, "invisible character, U+00A0"),
        (GATEWAY.replace('"gw"', "“gw”"), 2, '(U+201C) in place of "'),
        (GATEWAY.replace("id =", "id ＝"), 2, "(U+FF1D) in place of ="),
        (point('register = "40001"， type = "u16"'), 10, "(U+FF0C) in place of ,"),
        (SITE.replace("boiler", "gw"), 7, "has this id too"),
        (GATEWAY.replace('"gw"', '"a:b"'), 2, "no `:`"),
        (GATEWAY.replace('"gw"', '"${UNSET_ID}"'), 2, "UNSET_ID"),
        (GATEWAY + 'timezone = "Beijing"', 4, "not a time zone"),
        (GATEWAY + KAFKA + "properties.acks = 1", 6, "cannot be changed"),
        (GATEWAY + KAFKA + 'command_topic = "telemetry.raw"', 6, "the gateway writes to"),
        (GATEWAY + HTTP, 4, "`token`"),
        (GATEWAY + HTTP + 'token = "a"\nread_token = "a"', 7, "must differ"),
        (SITE + 'history = ["curve"]', 10, "is not one of day_end"),
        (METER + 'horizon = "3d"\nhistory = []', 10, "without `history`"),
        (METER + "pn = 1", 10, "does not apply to a dlt645 device"),
        (METER.replace("161", "999999999999"), 9, "not a meter address"),
        (METER + '[devices.b]\nlink = "bus"\naddress = "AAAAAAAAAA61"', 12, "also reach flat"),
        (METER + 'points = [{ name = "p", identifier = "02A00001" }]', 10, "give its `format`"),
        (METER + 'points = [{ name = "p", identifier = "9010", format = "X" }]', 10, "even"),
        (GATEWAY + BUS + 'registration = "hex:1"', 7, "1 to 128 bytes"),
        (GATEWAY + BUS + "resends = 1", 7, "does not apply to this protocol"),
        (GATEWAY + BUS + BUS.replace("bus", "b") + 'registration = "A"', 7, "does not begin with"),
        (GATEWAY + BUS + BUS.replace("bus", "b").replace("645", "376"), 7, "same listening port"),
        (
            GATEWAY + f'[links.a]\nprotocol = "dlt376"\n{TTY}[links.b]\nprotocol = "dlt645"\n{TTY}',
            7,
            "same serial port",
        ),
        (SHOP.replace("4403-7", "4403-70000"), 9, "address_bytes = 4"),
        (SHOP + 'history = ["curve"]\ncurve_interval = "10m"', 11, "is not 1m, 5m"),
        (GATEWAY + 'include = "x', 4, "invalid TOML"),
        ('include = ["absent.toml"]\n' + GATEWAY, 1, "absent.toml"),
    ],
)
def test_an_error_gives_file_line_and_cause(check, text, line, message):
    answer = check(text)
    assert answer.returncode == 2
    assert f"metergate.toml:{line}: " in answer.stderr and message in answer.stderr
    assert json.loads(answer.stdout)["valid"] is False


def test_variables_includes_and_profiles_start_from_the_main_file(check):
    files = {
        "metergate.env": "ID=from-file\nUNIT=7\n",
        "site/a.toml": LINK,
        "site/b.toml": DEVICE.replace("1", '"${UNIT}"') + 'profile = "pump.toml"',
        "pump.toml": 'points = [{ name = "flow", register = "300017", unit = "m³/h" }]',
    }
    text = 'include = ["site/*.toml"]\n' + GATEWAY.replace('"gw"', '"${ID}"')
    report = json.loads(check(text, **files).stdout)
    assert report["gatewayId"] == "from-file"
    assert [(it["name"], it["register"]) for it in report["points"]] == [("flow", "input:0x0010")]
    assert json.loads(check(text, env={"ID": "from-shell"}).stdout)["gatewayId"] == "from-shell"
    assert "b.toml:2: unknown key" in check(text, **{"site/b.toml": "\ncolour = 1"}).stderr


def test_a_file_saved_on_windows_means_the_same(check):
    text = point('register = "40001", unit = "°C"') + "# 锅炉\n"
    clean = check(text).stdout
    assert json.loads(clean)["valid"]
    assert check("\ufeff" + text.replace("\n", "\r\n")).stdout == clean
    for encoding in ["gbk", "utf-16"]:
        assert "save it as UTF-8" in check(text.encode(encoding)).stderr


@pytest.mark.parametrize(
    "line",
    [
        f'properties."sasl.pasword" = "{SECRET}"',
        f'properties."sasl.password" = "{SECRET}',
        f'properties."security.protocol" = "{SECRET}"',
        'batch_size = "${SECRET}"',
    ],
)
def test_errors_keep_secrets(check, line):
    answer = check(GATEWAY + KAFKA + line, env={"SECRET": SECRET})
    assert answer.returncode == 2
    assert SECRET not in answer.stdout + answer.stderr


def test_a_listener_open_to_anyone_is_a_warning(check):
    answer = check(GATEWAY + KAFKA + '[links.net]\nprotocol = "dlt376"\nlisten = "0.0.0.0:9000"')
    assert answer.returncode == 0
    assert "set `allow`" in json.loads(answer.stdout)["warnings"][0]


def test_plain_http_off_loopback_is_a_warning(check):
    def warnings(http):
        return json.loads(check(GATEWAY + KAFKA + http + 'token = "t"').stdout)["warnings"]

    assert warnings(HTTP) == []
    assert "plain HTTP" in warnings(HTTP.replace("127.0.0.1", "0.0.0.0"))[0]


@pytest.mark.parametrize("text", [METER, SHOP])
def test_a_listener_that_is_open_to_anyone_is_warned_of(check, text):
    [warning] = json.loads(check(text.replace("127.0.0.1", "0.0.0.0") + KAFKA).stdout)["warnings"]
    assert "set `allow`" in warning
