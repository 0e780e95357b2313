"""Starting, stopping and asking the agent, and the commands that need no site."""

import json
import re
import shutil
import subprocess
import time

import pytest

from harness import REPOSITORY, free_port, until
from harness.agent import BINARY, metergate
from harness.bus import Bus
from harness.proxy import Proxy


@pytest.fixture
def site(closing):
    meter = {"link": "bus", "address": 1, "interval": "50ms"}
    meter["points"] = [{"name": "count", "register": "40001"}]
    return {"links": {"bus": closing(Bus("tcp")).link}, "devices": {"meter": meter}}


def test_the_demo_needs_nothing_and_misses_nothing(tmp_path):
    started = time.monotonic()
    answer = metergate("demo", cwd=tmp_path)
    assert answer.returncode == 0, answer.stderr
    assert time.monotonic() - started < 30
    counts = {name: int(it) for name, it in re.findall(r"^(\w+) +(\d+)$", answer.stdout, re.M)}
    assert counts.keys() == {"journaled", "delivered", "duplicated", "missing"}
    assert counts["delivered"] == counts["journaled"] >= 300
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
def test_the_demo_on_another_cluster_counts_as_we_do(broker):
    topic = broker.topic("metergate.demo")
    answer = metergate("demo", "--json", "--brokers", broker.address)
    assert answer.returncode == 0, answer.stderr
    journaled = json.loads(answer.stdout)["journaled"]
    assert len(topic.through(journaled)) == journaled


def test_the_demo_fails_without_its_cluster():
    answer = metergate("demo", "--brokers", f"127.0.0.1:{free_port()}")
    assert answer.returncode == 1 and "cannot reach" in answer.stderr


@pytest.mark.parametrize("habits", [[], ["--bad-habits"]])
def test_simulate_prints_a_configuration_that_reads_it(agent, broker, topic, habits):
    ports = [f"--{name}=127.0.0.1:{free_port()}" for name in ["modbus", "dlt376", "lorawan"]]
    with agent.config.open("w") as config:
        simulator = subprocess.Popen([BINARY, "simulate", *ports, *habits], stdout=config)
    try:
        until(lambda: "cold-room" in agent.config.read_text(), "the configuration")
        agent.add_broker(broker).start()
        wanted = {
            ("main-meter", "voltage_a"),
            ("shop-101", "voltage_a"),
            ("shop-101", "month_end_energy_import"),
            ("shop-101", "curve_active_power"),
            ("flat-102", "voltage_a"),
            ("cold-room", "temperature"),
            ("water-103", "volume"),
            ("shop-104", "voltage_a"),
            ("shop-104", "day_end_energy_import_t4"),
            ("flat-102", "day_end_energy_import_t4"),
        }

        def found():
            readings = topic.matching(0, kind="reading")
            return {(it["deviceId"], name) for it in readings for name in it["values"]}

        until(lambda: wanted <= found(), wanted)
        topic.events("power_on")
        assert "50.00 Hz" in agent.cli("read", "shop-101", "frequency").stdout
        assert agent.cli("valve", "water-103", "close").returncode == 0
        assert agent.cli("write", "cold-room", "report_interval=60").returncode == 0
        assert not topic.events("undecoded", 0) + topic.events("history_missing", 0)
    finally:
        simulator.terminate()
    assert simulator.wait(10) == 0


def test_a_second_agent_is_refused(agent):
    agent.configure().start()
    second = agent.cli("run")
    assert second.returncode == 1 and "another agent" in second.stderr
    assert agent.status()["running"] and agent.journal()["lastSeq"] == 1


def test_sigterm_commits_and_uploads(agent, broker, topic, site):
    agent.configure(broker, journal={"commit_interval": "1h"}, **site).start()
    agent.until_state("meter", "online")
    time.sleep(0.5)
    assert agent.journal()["lastSeq"] == 1
    agent.stop()
    assert agent.journal()["backlog"] == 0
    topic.readings("meter", 2)


@pytest.mark.parametrize("outage", ["refuse", "swallow"])
def test_sigterm_does_not_wait_for_a_dead_broker(agent, broker, closing, site, outage):
    proxy = closing(Proxy(broker))
    getattr(proxy, outage)()
    agent.configure(proxy, **site).start()
    until(lambda: agent.journal()["backlog"] > 10, "a backlog")
    agent.stop()
    assert agent.journal()["ackedSeq"] == 0


def test_status_gives_the_journal_of_a_stopped_agent(agent, site):
    agent.configure(gateway={"language": "zh"}, **site)
    assert agent.journal()["lastSeq"] == 0 and not agent.data_dir.exists()
    agent.start()
    until(lambda: agent.journal()["lastSeq"] > 5, "readings")
    meter = agent.device("meter")
    assert (meter["state"], meter["queued"]) == ("online", 0)
    assert meter["lastSeenTs"] == pytest.approx(time.time() * 1000, abs=10_000)
    agent.stop()
    status = agent.status()
    journal = status["journal"]
    assert (status["gatewayId"], status["running"]) == ("gw-01", False)
    assert journal["backlog"] == journal["lastSeq"] > 5 and journal["bytes"] > 0
    assert f"待上传 {journal['backlog']} 条" in agent.cli("status").stdout


def test_a_password_reaches_neither_log_nor_status(agent, broker):
    login = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN"}
    login |= {"sasl.username": "gateway", "sasl.password": "hunter2"}
    agent.configure(broker, kafka={"properties": login}).start()
    until(lambda: agent.status()["uplink"]["state"] == "down", "the login to fail")
    assert "hunter2" not in agent.log + json.dumps(agent.status())


def test_systemd_accepts_the_unit(tmp_path):
    for source, place in [
        (REPOSITORY / "systemd/metergate.service", "lib/systemd/system"),
        (BINARY, "usr/bin"),
    ]:
        (tmp_path / place).mkdir(parents=True)
        shutil.copy(source, tmp_path / place)
    verify = ["systemd-analyze", "verify", "--recursive-errors=no", f"--root={tmp_path}"]
    answer = subprocess.run([*verify, "metergate.service"], capture_output=True, text=True)
    assert (answer.returncode, answer.stderr) == (0, "")


def test_a_name_that_only_the_boxs_own_resolver_knows_is_found(agent, tmp_path, closing):
    bus, getent = closing(Bus("tcp")), tmp_path / "getent"
    getent.write_text('#!/bin/sh\necho "127.0.0.1       STREAM $3"\n')
    getent.chmod(0o755)
    # No name server is asked for a label of this length.
    link = bus.link | {"connect": bus.link["connect"].replace("127.0.0.1", "x" * 64 + ".invalid")}
    device = {"link": "bus", "address": 1, "points": [{"name": "p", "register": "40001"}]}
    agent.configure(links={"bus": link}, devices={"d": device})
    agent.start(wrapper=["/usr/bin/env", f"PATH={tmp_path}"]).until_state("d", "online")
