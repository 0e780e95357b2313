"""With `language = "zh"`, the hub's command line answers in Chinese."""

import json
import re

import pytest

from harness import free_port, until
from harness.hub import device
from harness.text import assert_chinese

pytestmark = pytest.mark.parametrize("store", ["sqlite"], indirect=True)

LOGIN = {"user": "hub", "password": "a-password"}
BAD_SECTIONS = [
    {"colour": 1},
    {"kafka": None},
    {"kafka": 1},
    {"kafka": {"brokers": None}},
    {"kafka": {"brokers": 9092}},
    {"kafka": {"brokers": "${UNSET}"}},
    {"kafka": {"raw_topic": "a b"}},
    {"kafka": {"dlq_topic": "telemetry.raw"}},
    {"kafka": {"command_topic": "commands"}},
    {"kafka": {"realtime_threads": "2"}},
    {"kafka": {"realtime_threads": -1}},
    {"kafka": {"realtime_threads": 0}},
    {"kafka": {"persistence_threads": 2}},
    {"kafka": {"properties": {"acks": 1}}},
    {"kafka": {"properties": 1}},
    {"http": {"listen": "8660"}},
    {"http": {"token": ""}},
    {"http": {"token": "令牌"}},
    {"http": {"tokens": "a"}},
    {"http": {"tokens": [{"token": "a", "read_only": "yes"}]}},
    {"catalog": {"file": None}},
    {"catalog": {"refresh": 5}},
    {"catalog": {"refresh": "5秒"}},
    {"history": {"timezone": "Beijing"}},
    {"history": {"retention": "1h"}},
    {"history": {"postgres": {"url": "x"}}},
    {"history": {"sqlite": None, "postgres": {"url": "mysql://x"}}},
    {"history": {"sqlite": None, "influxdb": {"url": "x"}}},
    {"history": {"sqlite": None, "iotdb": {"url": "x"}}},
    {"history": {"sqlite": {"file": "x"}}},
    {"redis": {"url": "x"}},
    {"webhook": {"url": "x", "secret": "y"}},
    {"log": {"level": "debug"}},
]


def test_errors_of_the_configuration(hub):
    for sections in BAD_SECTIONS:
        answer = hub.configure(language="zh", **sections).cli("check")
        assert answer.returncode == 2, sections
        assert_chinese(answer.stderr.removeprefix("错误："))
    hub.config.write_text('language = "zh"\n[kafka]\nbrokers = “x”\n')
    assert_chinese(hub.cli("check").stderr)


def test_check_and_the_other_tools(hub):
    answer = hub.configure(language="zh").cli("check")
    assert answer.returncode == 0 and "正常  设备目录：1 个网关" in answer.stdout
    assert_chinese(answer.stdout)
    assert json.loads(hub.cli("check", "--json").stdout)["findings"][0]["text"] == "gateways: 1"
    assert_chinese(hub.cli("history", "test").stdout)
    for words in ["dlq replay", "catalog migrate", f"history copy --to {hub.config}"]:
        assert_chinese(hub.cli(*words.split()).stderr.removeprefix("错误："))

    closed = f"127.0.0.1:{free_port()}"
    hub.catalog(devices={"a": device(model="absent")})
    for store in [
        {"postgres": {"url": f"postgres://hub@{closed}/hub"}},
        {"influxdb": {"url": f"http://{closed}", "database": "hub"}},
        {"iotdb": {"url": f"iotdb://{closed}"} | LOGIN},
        {"tdengine": {"url": f"http://{closed}"} | LOGIN},
    ]:
        history, redis = {"sqlite": None} | store, {"url": f"redis://{closed}"}
        text = hub.configure(language="zh", history=history, redis=redis).cli("check").stdout
        assert_chinese(text)
        assert text.count("连接被拒绝") >= 2 and '没有型号 "absent"' in text, text


def test_dead_letters_are_listed_in_chinese_and_logged_in_english(hub, gateway):
    hub.configure(language="zh", history={"replay_enabled": True}).start()
    gateway.send([gateway.reading("stranger", 1)])
    listed = until(lambda: hub.cli("dlq", "list").stdout, "the letter")
    assert re.search("设备目录中没有该设备  tenant-demo/gw-01/stranger$", listed)
    hub.stop()
    assert "仍未入库 1 条：设备目录中没有该设备" in hub.cli("dlq", "replay").stdout
    assert hub.log.isascii()


def test_refused_logins(hub, postgres, redis):
    history = {"sqlite": None, "postgres": {"url": postgres.url.replace(postgres.PASSWORD, "x")}}
    cache = {"url": redis.settings["url"].replace(redis.PASSWORD, "x")}
    text = hub.configure(language="zh", history=history, redis=cache).cli("check").stdout
    assert_chinese(text)
    assert text.count("密码不对") == 2, text
