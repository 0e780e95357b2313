"""What `check` and `status` say of a site's buses and flash."""

import json
import re
import subprocess
import sys
import time

import pytest

from harness import until
from harness.bus import Request
from harness.kernel import POWERCUT
from harness.timed_bus import SDM630_OFFSETS, TimedBus, exchange_seconds, least_seconds

# Each protocol's keys for a link and a device, and the seconds of one poll, by its frames' lengths.
POLLS = {
    "modbus-rtu": (
        {"framing": "8N1"},
        {"address": 1, "profile": "eastron-sdm630"},
        least_seconds(SDM630_OFFSETS),
    ),
    "modbus-ascii": (
        {},
        {"address": 2, "points": [{"name": "a", "register": "40001"}]},
        (17 + 15) * 10 / 9600 + 0.024,
    ),
    "dlt645": (
        {},
        {"address": "202601000102", "read": ["energy"]},
        8 * ((20 + 40) * 11 / 2400 + 0.04),
    ),
    "dlt698": ({}, {"address": "202601000103", "read": ["energy"]}, 341 * 11 / 9600 + 0.025),
    "cjt188": ({}, {"address": "00202601000104"}, (20 + 39) * 11 / 2400 + 0.05),
}


def overloads(agent, protocols, share, port=lambda protocol: {"serial": "/dev/null"}):
    """Each protocol's device asks for this share of a bus."""
    links, devices = {}, {}
    for name in protocols:
        link, device, seconds = POLLS[name]
        links[name] = {"protocol": name} | port(name) | (link if "serial" in port(name) else {})
        devices[name] = device | {"link": name, "interval": f"{seconds / share * 1000:.0f}ms"}
    answer = agent.configure(links=links, devices=devices).cli("check", "--json")
    assert answer.returncode == 0, answer.stdout
    return [it for it in json.loads(answer.stdout)["warnings"] if "cannot carry" in it]


@pytest.mark.parametrize("protocol", POLLS)
def test_check_says_when_the_polls_do_not_fit(agent, protocol):
    assert not overloads(agent, [protocol], 0.9)
    [warning] = overloads(agent, [protocol], 1.5)
    assert int(re.search(r"need (\d+)%", warning)[1]) == pytest.approx(150, abs=6)
    assert "来不及完成采集" in agent.cli("--language", "zh", "check").stderr


def test_check_adds_up_the_links_of_one_port(agent):
    [warning] = overloads(agent, POLLS, 0.25)
    assert all(name in warning for name in POLLS)
    assert not overloads(agent, POLLS, 0.25, lambda name: {"serial": f"/dev/tty-{name}"})
    assert not overloads(agent, POLLS, 0.25, lambda name: {"connect": "127.0.0.1:1"})


def test_status_gives_each_bus_its_load(agent, closing):
    full, light = (closing(TimedBus(Request.reply)) for _ in range(2))
    meter = {"address": 1, "points": [{"name": "a", "register": "40001"}]}
    links = {"full": full.link, "also": full.link, "light": light.link}
    links = {name: it | {"timeout": "300ms"} for name, it in links.items()}
    devices = {
        "first": meter | {"link": "full", "interval": "20ms"},
        "second": meter | {"link": "also", "interval": "20ms", "address": 2},
        "third": meter | {"link": "light", "interval": "200ms"},
    }
    agent.configure(links=links, devices=devices).start()
    until(lambda: len(light.exchanges) > 30, "some polls")
    busiest, other = agent.status()["buses"]
    assert (sorted(busiest["links"]), other["links"]) == (["also", "full"], ["light"])
    assert busiest["load"] > 0.9 and exchange_seconds(1) / 0.2 <= other["load"] < 0.6
    assert re.search(r"Bus +\w+, \w+: \d+% busy, so polls may be", agent.cli("status").stdout)
    assert re.search(r"总线  light：负载 \d+%\n", agent.cli("--language", "zh", "status").stdout)

    del links["also"], links["light"]
    agent.configure(links=links, devices={"first": devices["first"]}).cli("reload")
    assert [it["links"] for it in agent.status()["buses"]] == [["full"]]


def test_status_gives_what_the_block_device_has_counted(agent, closing):
    def written():
        stats = subprocess.check_output([sys.executable, POWERCUT, "stats", disk.directory])
        return json.loads(stats)["bytes_written"]

    disk, bus = agent.mount_disk(), closing(TimedBus(Request.reply))
    meter = {"link": "bus", "address": 1, "interval": "1s"}
    meter["points"] = [{"name": "a", "register": "40001"}]
    agent.configure(links={"bus": bus.link}, devices={"meter": meter}).start()
    outer_start, first, inner_start = written(), agent.status()["flash"], written()
    time.sleep(10)
    inner_end, flash, outer_end = written(), agent.status()["flash"], written()
    added = flash["dayBytes"] - first["dayBytes"]
    assert 0 < inner_end - inner_start <= added <= outer_end - outer_start
    assert flash["scope"] == "device"
    month = flash["dayBytes"] / flash["seconds"] * 30 * 86400
    assert flash["monthBytes"] == pytest.approx(month, rel=0.1)
    english = r"Flash +[\d.]+ kB written in the last \d+ s by all programs, which makes .* 30 days"
    assert re.search(english, agent.cli("status").stdout)
    assert "折合每 30 天" in agent.cli("--language", "zh", "status").stdout
