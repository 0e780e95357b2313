"""Help and usage errors in the reader's language, in both binaries."""

import json
import re
import subprocess

import pytest

from harness.agent import BINARY, metergate
from harness.text import CHINESE, assert_chinese

HUB = f"{BINARY}-hub"
ZH = {"METERGATE_LANGUAGE": "zh"}


def run(binary, *words, env=ZH):
    return subprocess.run([binary, *words], capture_output=True, text=True, env=env, timeout=60)


def subcommands(text):
    listing = text.partition("命令：\n")[2].split("\n\n")[0]
    return [it for it in re.findall(r"^  ([\w-]+)", listing, re.M) if it != "help"]


@pytest.mark.parametrize(("binary", "least"), [(BINARY, 35), (HUB, 12)], ids=["agent", "hub"])
def test_every_command_has_its_help_in_each_language(binary, least):
    waiting, count = [[]], 0
    while waiting:
        words, count = waiting.pop(), count + 1
        chinese = run(binary, *words, "--help").stdout
        assert_chinese(re.sub(r"用法：.*|--[\w-]+", "…", chinese))
        assert all(CHINESE.search(line) for line in chinese.splitlines() if line), chinese
        english = run(binary, *words, "--help", env={}).stdout
        assert "Usage: " in english and not CHINESE.search(english), english
        waiting += [[*words, it] for it in subcommands(chinese)]
    assert count >= least


@pytest.mark.parametrize(
    ("binary", "line", "says"),
    [
        (BINARY, "stats", "status"),
        (BINARY, "status --jsn", "是否想输入 --json"),
        (BINARY, "status extra", "无法识别参数“extra”"),
        (BINARY, "status --all --all", "只能写一次"),
        (BINARY, "status --json=1", "多了一个值"),
        (BINARY, "status --log loud", "debug"),
        (BINARY, "scan", "缺少必需的参数：<LINK>"),
        (BINARY, "scan a --address 9-1", "范围应形如 1-20"),
        (BINARY, "scan a --timeout", "须带一个值"),
        (BINARY, "read a --all --group b", "不能与"),
        (BINARY, "read a --wait 5", "30s"),
        (BINARY, "report --from 2026-02-30 --to 2026-03-01", "真实存在的日期"),
        (BINARY, "report --month 2026-11 --step week", "可选：day、month"),
        (BINARY, "journal", "export"),
        (BINARY, "journal show --limit 0", "1 到 10000"),
        (BINARY, "tasks --limit many", "须为整数"),
        (BINARY, "tasks --limit 99999999999999999999", "数值过大"),
        (BINARY, "simulate --modbus 5020", "IP 地址加端口"),
        (BINARY, "import a.csv --encoding klingon", "klingon"),
        (HUB, "chek", "是否想输入 check"),
        (HUB, "history copy", "--from"),
    ],
    ids=lambda it: "" if it in (BINARY, HUB) or not it.isascii() else it,
)
def test_a_usage_error_is_in_chinese(binary, line, says):
    answer = run(binary, *line.split())
    assert answer.returncode == 2 and says in answer.stderr and not answer.stdout
    assert_chinese(re.sub(r"用法：.*|metergate \w+", "", answer.stderr))


@pytest.mark.parametrize(
    ("binary", "section"), [(BINARY, "[gateway]\n"), (HUB, "")], ids=["a", "h"]
)
def test_the_option_outranks_the_file_and_the_file_the_locale(binary, section, tmp_path):
    def is_chinese(text, *words, **env):
        file = tmp_path / ("absent" if text is None else "config.toml")
        if text is not None:
            file.write_text(section + text, newline="")
        return "用法" in run(binary, "check", "--help", "--config", file, *words, env=env).stdout

    assert is_chinese('language = "zh"') and is_chinese("language='zh' # 中文\r\nbroken =\r\n")
    assert not is_chinese('language = "zh"', "--language=en", **ZH)
    assert is_chinese('language = "en"', "--language", "zh")
    assert not is_chinese("", LANG="zh_CN.UTF-8") and is_chinese(None, LANG="zh_CN.UTF-8")
    assert not is_chinese(None, LANG="zh_CN.UTF-8", LC_ALL="C")


def test_every_profile_is_described_in_both_languages():
    profiles = json.loads(metergate("profiles", "--json").stdout)["profiles"]
    listing = metergate("profiles", env=ZH).stdout
    for it in profiles:
        assert it["about"].isascii() and CHINESE.search(it["aboutZh"]) and it["aboutZh"] in listing
    assert "施耐德" in listing and "Schneider" in metergate("profiles").stdout
