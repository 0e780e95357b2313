"""`status`, `doctor` and `check` on a large site, and the warnings that they take from the log."""

import re
import socket

from harness import connect, free_port, until
from harness.bus import Bus
from harness.reports import assert_failures, doctor
from harness.text import assert_chinese


def points(offset):
    return [{"name": "p", "register": f"holding:{offset}"}]


def lines(agent, *words):
    return agent.cli(*words).stdout.splitlines()


def test_one_dead_meter_among_500_is_on_the_first_screen(agent, closing):
    dead = closing(Bus("tcp", lambda request: None)).link | {"timeout": "50ms"}
    live = {"link": "live", "address": 1, "interval": "1h"}
    devices = {f"meter-{it}": live | {"points": points(it)} for it in range(500)}
    devices["meter-333"] |= {"link": "dead", "interval": "1s"}
    agent.configure(links={"live": closing(Bus("tcp")).link, "dead": dead}, devices=devices).start()
    until(lambda: "Devices  499 of 500 online, 1 offline" in lines(agent, "status"), "the polls")

    for command, first in [("status", "Gateway"), ("doctor", "Failed: 1."), ("check", "The conf")]:
        shown = lines(agent, command)
        assert len(shown) < 20 and shown[0].startswith(first) and "--all" in shown[-1], shown
        named = set(re.findall(r"meter-\d+", "\n".join(shown)))
        assert named == (set() if command == "check" else {"meter-333"})
        assert set(re.findall(r"meter-\d+", agent.cli(command, "--all").stdout)) == devices.keys()
    assert re.findall(r"meter-\d+", agent.cli("check", "meter-7").stdout) == ["meter-7"]
    assert "no device meter-x" in agent.cli("check", "meter-x").stderr
    assert_chinese(agent.cli("status", "--all", "--language", "zh").stdout)


def test_a_dead_link_does_not_fill_the_screen(agent):
    link = {"protocol": "modbus-tcp", "connect": f"127.0.0.1:{free_port()}"}
    device = {"link": "dead", "address": 1, "interval": "1s", "points": points(0)}
    agent.configure(links={"dead": link}, devices={f"m{it}": device for it in range(50)}).start()
    until(lambda: "Devices  0 of 50 online, 50 offline" in lines(agent, "status"), "the polls")
    assert "and 30 more" in lines(agent, "status")
    assert "Config   warnings: 2 (see `metergate check`)" in lines(agent, "status")
    [failure] = [it for it in lines(agent, "doctor") if it.startswith("FAIL")]
    assert "m0, m1" in failure and "and 40 more: " in failure


def test_a_refused_caller_is_in_the_log_in_english_and_in_status_and_doctor_in_chinese(agent):
    port = free_port()
    link = {"protocol": "dlt376", "listen": f"127.0.0.1:{port}", "allow": ["192.0.2.0/24"]}
    devices = {"shop": {"link": "net", "address": "4403-7"}}
    agent.configure(gateway={"language": "zh"}, links={"net": link}, devices=devices).start()
    assert "notices" not in agent.status()
    for _ in range(3):
        connect(port).close()
    until(lambda: [it["count"] for it in agent.status().get("notices", [])] == [3], "the notice")

    assert agent.log.count('not in `allow` notice="peer_not_allowed"') == 1 and agent.log.isascii()
    assert "not in `allow`" in agent.status()["notices"][0]["message"]
    for command in ["status", "doctor"]:
        assert re.search("已拒绝来自 127.0.0.1.*\n +-> .*加入 `allow`", agent.cli(command).stdout)


def test_doctor_fails_while_the_page_cannot_listen(agent):
    with socket.create_server(("127.0.0.1", free_port())) as rival:
        http = {"listen": f"127.0.0.1:{rival.getsockname()[1]}", "token": "a-token-for-the-test"}
        agent.configure(http=http).start()
        until(lambda: "httpError" in agent.status(), "the error")
        assert_failures(doctor(agent), {"http": "cannot listen.* -> Correct `listen`"})
