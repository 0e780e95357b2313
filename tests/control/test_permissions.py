"""Who may control what, and that no password is shown."""

import json
import os
import subprocess
import time

import pytest

from harness import free_port, until
from harness.agent import BINARY
from harness.api import Api
from harness.meter645 import frame
from harness.relay_meter import CREDENTIALS, PASSWORD_FORMS
from harness.shops import outcome

SHOP = "shop-001"
TRIP = CREDENTIALS + bytes(4) + bytes.fromhex("1A00 000000010199")
ACTIONS = {
    "relay": {"to": "trip"},
    "set-tariff": {"values": {"tariff_t1": "00:00-24:00"}},
    "freeze": {},
    "passthrough": {"hex": frame("202600000001", 0x11, bytes.fromhex("00000100")).hex()},
}


def test_nothing_is_controlled_until_the_file_says_so(shop, api):
    meter = shop(control=[])
    for action, fields in ACTIONS.items():
        for dry_run in (False, True):
            assert api.refusal(SHOP, action, dryRun=dry_run, **fields) == (403, "control_disabled")
    assert not meter.changes and not meter.reads


def test_over_tcp_only_the_control_token_controls(shops, agent):
    port, names = free_port(), ["read_token", "token", "control_token"]
    meter = shops(sections={"http": {"listen": f"127.0.0.1:{port}"} | {it: it for it in names}})[
        SHOP
    ]
    viewer, writer, landlord = (Api(agent, port, it) for it in names)
    for action, fields in ACTIONS.items():
        assert viewer.refusal(SHOP, action, **fields) == (403, "forbidden")
        assert writer.refusal(SHOP, action, **fields) == (403, "forbidden")
    assert writer.call("POST", "/v1/commands", {"all": True, "action": "freeze"})[0] == 403
    assert "broadcast" in writer.run(SHOP, "set-clock", dryRun=True)["items"][0]["lines"][0]
    assert "date" in landlord.run(SHOP, "set-clock", dryRun=True)["items"][0]["lines"][0]
    assert not meter.changes
    answer = landlord.run(SHOP, "relay", to="trip", cmdId="one")
    assert outcome(answer) == ("succeeded", None) and landlord.run(SHOP, items=["relay"])
    assert writer.cancel("one")[0] == writer.call("POST", "/v1/commands/one/retry")[0] == 403


def test_passthrough_is_no_way_round(shop, api):
    meter = shop(control=["passthrough"])

    def refusal(control, data, address=meter.address, more=b""):
        return api.refusal(SHOP, "passthrough", hex=(frame(address, control, data) + more).hex())[1]

    def write(identifier):
        return bytes.fromhex(identifier)[::-1] + CREDENTIALS + bytes(7)

    for code in [0x15, 0x17, 0x18, 0x19, 0x1A, 0x1B, 0x3A, 0x3C, 0x0A, 0x0F]:
        assert refusal(code, CREDENTIALS + bytes(4)) == "invalid_value"
    for identifier in ["04000401", "04000C03", "04000703", "040004FF", "0400FFFF"]:
        assert refusal(0x14, write(identifier)) == "invalid_value"
    assert refusal(0x1C, TRIP) == refusal(0x16, b"\x99" * 4) == "control_disabled"
    for identifier in [
        "04000102",
        "0400010C",
        "04000203",
        "04010001",
        "04020001",
        "028011FF",
        "04001003",
        "04050101",
        "04001201",
    ]:
        assert refusal(0x14, write(identifier)) == "control_disabled"
    for code in [0x03, 0x1D, 0x1E]:
        assert refusal(code, bytes(34)) == "control_disabled"
    for address in ["202600000002", "AAAAAAAAAAAA", "999999999999"]:
        assert refusal(0x11, bytes(4), address) == "invalid_value"
    assert refusal(0x11, bytes(4), more=frame(meter.address, 0x1C, TRIP)) == "invalid_value"
    assert not meter.changes


def test_no_password_is_in_any_output_or_record(shop, agent, topic, tmp_path):
    meter = shop()
    link = next(iter(agent.sections["links"]))
    with (tmp_path / "trace").open("w") as file:
        trace = subprocess.Popen([BINARY, "--config", agent.config, "trace", link], stdout=file)
    try:
        until(
            lambda: agent.cli("read", SHOP, "energy") and (tmp_path / "trace").read_text(),
            "a trace",
        )
        own = frame(meter.address, 0x1C, TRIP).hex()
        commands = [
            ["relay", SHOP, "trip"],
            ["set-tariff", SHOP, "t1=00:00-24:00"],
            ["passthrough", SHOP, own],
            ["set-clock", SHOP],
        ]
        runs = [agent.cli(*it, "--dry-run") for it in commands]
        assert (
            not meter.changes
            and "681C10" in runs[0].stdout
            and "nothing was sent" in runs[0].stdout
        )
        runs += [agent.cli(*it, "--json") for it in commands]
        runs += [
            agent.cli(*it)
            for it in [["tasks", "--json"], ["check"], ["check", "--json"], ["decode", own]]
        ]
        assert [it.returncode for it in runs] == [0] * len(runs), [it.stderr for it in runs]
        assert len(meter.changes) == 4 and meter.refusals == 0
        until(lambda: sum(it.get("event") == "command" for it in topic.fetch()) == 4, "the records")
    finally:
        trace.kill()
        trace.wait()
    agent.stop()
    stored = b"".join(it.read_bytes() for it in agent.data_dir.glob("journal.db*")).decode(
        "latin-1"
    )
    shown = [it.stdout + it.stderr for it in runs]
    texts = [
        *shown,
        agent.log,
        (tmp_path / "trace").read_text(),
        json.dumps(topic.fetch(), default=str),
    ]
    # A number of six digits may turn up in a time.
    for form in PASSWORD_FORMS:
        near = form if form[0] == "A" else f'"{form}'
        assert not [it for it in [*texts, stored] if near in it.upper()]


@pytest.mark.parametrize("typed", ["no", "", "yes"])
def test_a_person_is_asked_before_a_trip(shops, agent, typed):
    meter = shops(name="Noodle shop")[SHOP]
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"{typed}\n".encode())

    def run(*words):
        command = [BINARY, "--config", agent.config, "relay", SHOP, *words]
        return subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=60)

    asked = run("trip")
    assert "Noodle shop" in asked.stderr and "Cut the power" in asked.stderr
    assert (asked.returncode, meter.orders) == ((0, ["trip"]) if typed == "yes" else (1, []))
    os.write(keyboard, b"no\n")
    own = [
        BINARY,
        "--config",
        agent.config,
        "passthrough",
        SHOP,
        frame(meter.address, 0x1C, TRIP).hex(" "),
    ]
    assert subprocess.run(own, stdin=terminal, capture_output=True, timeout=60).returncode == 1
    assert run("close").stderr == run("trip", "--yes").stderr == "" and meter.is_open
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"password": "12345"}, "six digits"),
        ({"password": "1234AB"}, "six digits"),
        ({"password": "123456", "password_level": 98}, "utility's keys"),
        ({"control": ["relay"]}, "needs the meter's `password`"),
        ({"control": ["archive"]}, "is not one of relay"),
        ({"control": ["freeze"], "address": "AAAAAAAA0001"}, "all 12 digits"),
    ],
)
def test_a_wrong_setting_is_named_and_no_password_is_repeated(agent, keys, message):
    link = {"protocol": "dlt645", "connect": "127.0.0.1:9"}
    agent.configure(links={"bus": link}, devices={SHOP: {"link": "bus", "address": "1"} | keys})
    checked = agent.cli("check")
    assert checked.returncode == 2 and message in checked.stderr and '"1234' not in checked.stderr


def test_an_older_command_never_follows_a_newer_one(shops, agent, api, broker):
    topics = {"command_topic": "commands", "result_topic": "results"}
    _, results = broker.topic("commands"), broker.topic("results")
    meter = shops(broker=broker, sections={"kafka": topics})[SHOP]
    earlier = int(time.time() * 1000) - 2000
    api.run(SHOP, "relay", to="close")
    agent.stop()
    ids = {"tenantId": "tenant-demo", "gatewayId": "gw-01", "deviceId": SHOP}
    trip = ids | {"action": "relay", "to": "trip", "expiresAt": earlier + 600_000}
    broker.produce("commands", [trip | {"issuedTs": earlier}])
    agent.start()
    assert outcome(until(results.fetch, "the result")[0]) == ("failed", "superseded")
    assert api.refusal(SHOP, "relay", to="trip", issuedTs=earlier) == (409, "superseded")

    # With no `issuedTs` the message's own time counts, as when the uplink has been down.
    configured = agent.config.read_text()
    agent.stop()
    broker.produce("commands", [trip])
    agent.config.write_text(configured.replace('"command_topic"', "# "))
    agent.start()
    api.run(SHOP, "relay", to="close")
    agent.config.write_text(configured)
    assert agent.cli("reload").returncode == 0
    assert outcome(until(lambda: results.fetch()[1:], "the result")[-1]) == ("failed", "superseded")
    assert meter.orders == ["close", "close"]


def test_a_held_trip_gives_way_to_a_later_close(shops, agent, api):
    meter = shops(read=["relay"], interval="300ms", timeout="300ms")[SHOP]
    meter.is_dead = True
    agent.until_state(SHOP, "offline")
    trip = api.begin(SHOP, "relay", to="trip", whenOnline=True)
    close = api.begin(SHOP, "relay", to="close", whenOnline=True)
    assert outcome(api.outcome(trip)) == ("failed", "superseded")
    meter.is_dead = False
    assert outcome(api.outcome(close)) == ("succeeded", None) and meter.orders == ["close"]


def test_a_held_trip_gives_way_to_a_close_that_has_expired_on_its_way(shops, agent, api):
    meter = shops(read=["relay"], interval="300ms", timeout="300ms")[SHOP]
    meter.is_dead = True
    agent.until_state(SHOP, "offline")
    trip, now = api.begin(SHOP, "relay", to="trip", whenOnline=True), int(time.time() * 1000)
    assert api.run(SHOP, "relay", to="close", expiresAt=now - 1)["state"] == "expired"
    assert outcome(api.outcome(trip)) == ("failed", "superseded")


@pytest.mark.parametrize("meter", [{}, {"meter": "No.202600000001"}])
def test_control_behind_a_concentrator_needs_the_meters_number(agent, meter):
    device = {"link": "net", "address": "4403-7", "control": ["freeze"]} | meter
    agent.configure(
        links={"net": {"protocol": "dlt376", "listen": "127.0.0.1:9"}}, devices={SHOP: device}
    )
    assert "needs `meter`" in agent.cli("check").stderr
