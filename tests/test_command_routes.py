"""Commands by HTTP, on the CLI and from Kafka."""

import json
import os
import subprocess
import time

import openapi_spec_validator
import pytest

from harness import connect, free_port, needs_an_unsynced_kernel, until
from harness.agent import BINARY
from harness.api import SPEC, Api
from harness.proxy import Proxy

TOPICS = {"command_topic": "commands.{gatewayId}", "result_topic": "results"}
COMMANDS = "commands.gw-01"


@pytest.fixture
def http(boiler, agent):
    """Gives a client on TCP for a token."""
    port = free_port()
    boiler(
        http={"listen": f"127.0.0.1:{port}", "token": "s3cret-full", "read_token": "s3cret-view"}
    )
    connect(port).close()
    return lambda token="s3cret-full": Api(agent, port, token)


def test_the_openapi_file_is_valid():
    openapi_spec_validator.validate(SPEC)


def test_tokens(http, agent):
    for token in [None, "s3cret", "s3cret-full2"]:
        assert http(token).call("GET", "/healthz")[0] == 200
        assert http(token).refusal("boiler") == (401, "unauthorized")
        for path in ["/v1/status", "/v1/commands", "/v1/devices/boiler", "/nothing"]:
            assert http(token).call("GET", path)[0] == 401
    viewer = http("s3cret-view")
    read = viewer.run("boiler")
    assert [item["item"] for item in read["items"]] == ["flow", "setpoint", "mode"]
    assert viewer.call("GET", "/v1/status")[1]["devices"][0]["id"] == "boiler"
    assert viewer.refusal("boiler", "write", values={"mode": 1}) == (403, "forbidden")
    assert viewer.refusal("boiler", "set-clock") == (403, "forbidden")
    assert viewer.cancel(read["cmdId"])[0] == 403
    assert http().run("boiler", "write", values={"mode": 1})["state"] == "succeeded"
    assert "s3cret" not in agent.log
    assert (agent.data_dir / "agent.sock").stat().st_mode & 0o007 == 0


def test_bad_requests_are_named(http):
    api = http()
    for fields in [
        {"waitMs": 600_001},
        {"waitMs": -1},
        {"ttlMs": 0},
        {"item": ["flow"]},
        {"cmdId": "line\nbreak"},
        {"cmdId": "x" * 129},
        {"items": [f"p{it}" for it in range(257)]},
        {"values": {"mode": 1}},
        {"action": "reset"},
    ]:
        assert api.refusal("boiler", **fields) == (400, "invalid_command"), fields
    for body in [b"", b"[", b"\xff\xfe", b"[" * 60_000, b'{"deviceId":1e999999}']:
        assert api.call("POST", "/v1/commands", body)[0] == 400
    assert api.call("POST", "/v1/commands", b" " * 65_537)[1]["error"] == "too_large"
    assert api.refusal("nobody") == (404, "unknown_device")
    assert api.refusal("boiler", gatewayId="gw-02") == (404, "other_gateway")
    assert api.refusal("boiler", "set-clock") == (400, "unsupported")
    assert api.call("PUT", "/v1/commands")[0] == 405
    assert api.call("GET", "/v1/commands?limit=0")[0] == 400
    assert api.call("GET", "/v1/commands/%FF")[0] == 400
    assert api.call("GET", "/v1/commands")[1]["commands"] == []


def test_idle_sockets_give_way_to_a_caller_with_a_token(http, closing):
    idle = [closing(http().connect()) for _ in range(600)]
    assert http().run("boiler")["state"] == "succeeded"
    idle[0].settimeout(2)
    assert idle[0].recv(1) == b""


def test_the_read_token_cannot_take_the_other_ones_connections(http, closing):
    for _ in range(600):
        connection = closing(http().connect())
        connection.sendall(b"GET /healthz HTTP/1.1\r\nAuthorization: Bearer s3cret-view\r\n\r\n")
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
    assert http().run("boiler", "write", values={"mode": 1})["state"] == "succeeded"


def test_the_list_is_paged_newest_first(boiler, api):
    boiler()
    for number in range(5):
        api.run("boiler", cmdId=f"c{number}")

    def page(query):
        listing = api.call("GET", f"/v1/commands?{query}")[1]
        return [command["cmdId"] for command in listing["commands"]], listing["more"]

    assert page("deviceId=boiler&limit=3") == (["c4", "c3", "c2"], True)
    assert page("before=c2") == (["c1", "c0"], False)
    assert page("deviceId=pump") == ([], False)


def test_the_cli(boiler, agent):
    boiler()
    partial = agent.cli("read", "boiler", "flow", "tariff", "--cmd-id", "mine")
    assert partial.returncode == 3
    assert partial.stdout.splitlines()[0] == "ok      flow    1001 m³/h"
    assert partial.stdout.splitlines()[2] == "partial  boiler  cmdId mine"
    assert agent.cli("tasks", "mine").stdout == partial.stdout
    written = agent.cli("write", "boiler", "setpoint=21.5", "--json")
    assert (written.returncode, json.loads(written.stdout)["state"]) == (0, "succeeded")
    assert len(agent.cli("tasks").stdout.splitlines()) == 3
    for status, arguments, message in [
        (1, ["tasks", "--cancel", "mine"], "not_cancellable"),
        (2, ["read", "nobody"], "unknown_device"),
        (2, ["write", "boiler", "setpoint=7000"], "from 0.0 to 6553.5"),
        (2, ["write", "boiler", "setpoint"], "POINT=VALUE"),
    ]:
        answer = agent.cli(*arguments)
        assert (answer.returncode, message in answer.stderr) == (status, True), answer.stderr
    assert agent.cli("read", "boiler", "tariff").returncode == 1
    agent.stop()
    assert "not running" in agent.cli("read", "boiler").stderr


def test_the_cli_has_colour_on_a_terminal_and_speaks_chinese(boiler, agent):
    boiler(gateway={"language": "zh"})
    far, near = os.openpty()
    command = [BINARY, "--config", agent.config, "read", "boiler", "flow"]
    subprocess.run(command, stdout=near, env={"TERM": "xterm"}, check=True, timeout=60)
    assert "\x1b[32m成功" in os.read(far, 4096).decode()


def command(cmd_id, **fields):
    return {
        "tenantId": "tenant-demo",
        "gatewayId": "gw-01",
        "expiresAt": int(time.time() + 300) * 1000,
        "cmdId": cmd_id,
        "deviceId": "boiler",
        "action": "write" if "values" in fields else "read",
    } | fields


@pytest.fixture
def results(broker):
    """Waits for the results of these commands, and gives all so far by id."""
    broker.topic(COMMANDS)
    topic = broker.topic("results")

    def wait(*ids):
        until(lambda: set(ids) <= {it["cmdId"] for it in topic.fetch()}, f"results of {ids}", 60)
        return {it["cmdId"]: it for it in topic.fetch()}

    return wait


@pytest.mark.parametrize("broker", ["mock", "kafka"], indirect=True)
def test_one_id_by_http_and_then_kafka_across_a_restart(boiler, agent, api, broker, results):
    bus = boiler(broker=broker, kafka=TOPICS, gateway={"trust_clock": True})
    first = api.run("boiler", "write", cmdId="once", values={"mode": 1})
    agent.kill()
    messages = [command("once", values={"mode": 1}), command("new", values={"mode": 2})]
    broker.produce(COMMANDS, messages)
    agent.start()
    assert results("once", "new")["once"] == first | {
        "tenantId": "tenant-demo",
        "gatewayId": "gw-01",
    }
    assert [request.count for request in bus.writes] == [1, 2]


def test_nothing_on_the_topic_blocks_it(boiler, agent, broker, topic, results):
    bus = boiler(broker=broker, kafka=TOPICS, gateway={"trust_clock": True})
    write = {"values": {"mode": 1}}
    messages = [
        b"\xff not JSON",
        None,
        b"[" * 100_000,
        command("other-gateway", gatewayId="gw-02", **write),
        command("other-tenant", tenantId="tenant-b", **write),
        command("stale", expiresAt=1, **write),
        command("timeless", expiresAt=None, **write),
        command("misspelt", action="wirte"),
        command("huge", items=["x" * 70_000]),
        command("lost", deviceId="nobody"),
    ]
    reads = [f"read-{number}" for number in range(4)]
    broker.produce(COMMANDS, messages + [*map(command, reads)], **{"compression.type": "gzip"})
    expected = dict.fromkeys(reads, ("succeeded", None)) | {
        "stale": ("expired", "expired"),
        "timeless": ("failed", "invalid_command"),
        "misspelt": ("failed", "invalid_command"),
        "huge": ("failed", "too_large"),
        "lost": ("failed", "unknown_device"),
    }
    assert {id: (it["state"], it.get("error")) for id, it in results(*expected).items()} == expected
    assert bus.writes == []
    agent.stop()
    agent.start()
    later = [f"later-{number}" for number in range(4)]
    broker.produce(COMMANDS, map(command, later))
    results(*later)
    assert len(broker.topic("results").fetch()) == len(expected) + len(later)


@needs_an_unsynced_kernel
def test_an_unsynced_gateway_reads_but_changes_nothing(boiler, broker, results):
    bus = boiler(broker=broker, kafka=TOPICS)
    broker.produce(COMMANDS, [command("read"), command("write", values={"mode": 1})])
    answers = results("read", "write")
    assert (answers["read"]["state"], answers["write"]["error"]) == ("succeeded", "clock_unsynced")
    assert bus.writes == []


def test_a_result_survives_an_outage_and_kill_9(boiler, agent, api, broker, results, closing):
    proxy = closing(Proxy(broker))

    def cut_the_uplink_at_a_write(request):
        if request.function == 6:
            proxy.refuse()
        return request.reply()

    bus = boiler(
        cut_the_uplink_at_a_write, broker=proxy, kafka=TOPICS, gateway={"trust_clock": True}
    )
    broker.produce(COMMANDS, [command("late", values={"mode": 1})])
    until(lambda: bus.writes, "the write")
    assert api.outcome("late")["state"] == "succeeded"
    agent.kill()
    assert results() == {}
    agent.start()
    proxy.restore()
    assert results("late")["late"]["state"] == "succeeded" and len(bus.writes) == 1
