"""DL/T 376.1: transports, the link layer, and what keeps a listener safe."""

import time
from decimal import Decimal

import pytest

from harness import until
from harness.bus import Bus
from harness.concentrator import Store
from harness.terminal import Frame, address_of, energy_unit, identifier, vectors


def energy_values(topic, count):
    return [it["values"]["energy_import"].scaleb(4) for it in topic.readings("shop", count)]


@pytest.mark.parametrize("transport", ["serial", "rtu"])
def test_two_terminals_on_a_line_are_polled_without_a_login(
    agent, broker, topic, closing, transport
):
    store, requests = Store(), []

    def script(raw):
        requests.append(request := Frame.parse(raw))
        is_first = sum(it.subject == (0x0C, 1, 129) for it in requests) == 1
        return (
            None
            if is_first and request.subject == (0x0C, 1, 129)
            else b"\xfe\xfe" + bytes(store(request))
        )

    link = closing(Bus(transport, other=script)).link | {"protocol": "dlt376", "timeout": "300ms"}
    devices = {
        name: {"link": "line", "address": address, "pn": pn, "read": ["energy"]}
        for name, address, pn in [("shop", "4403-7", 1), ("other", "4403-8", 2)]
    }
    agent.configure(broker, links={"line": link}, devices=devices).start()
    assert energy_values(topic, 1) == [1]
    assert topic.readings("other")[0]["values"] == {"energy_import": Decimal("0.0002")}
    ignored, resent = (it for it in requests if it.subject == (0x0C, 1, 129))
    assert ignored == resent
    assert {it.afn for it in requests} <= {0x0A, 0x0C, 0x0E}


def test_a_polled_terminal_goes_offline_and_comes_back(agent, broker, topic, closing):
    store, state = Store(), {"is_there": True}
    bus = closing(
        Bus("serial", other=lambda raw: state["is_there"] and bytes(store(Frame.parse(raw))))
    )
    link = bus.link | {"protocol": "dlt376", "timeout": "50ms", "resends": 0}
    meter = {"link": "line", "address": "4403-7", "interval": "100ms"}
    agent.configure(broker, links={"line": link}, devices={"shop": meter}).start()
    for state["is_there"], expected in [(True, "online"), (False, "offline"), (True, "online")]:
        agent.until_state("shop", expected)
    assert "no reply" in topic.events("offline", deviceId="shop")[0]["detail"]["reason"]


def test_the_short_confirm_is_a_setting_of_the_terminal(dial):
    terminals = {"east": {"link": "net", "address": "0200-4660", "confirm": "f1"}}
    terminal = dial({"shop": {}}, terminals=terminals)("0200-4660")
    terminal.send(bytes.fromhex(vectors()["login-0200"]["hex"]))
    assert bytes(terminal.receive()).hex().upper() == vectors()["login-confirm-f1-0200"]["hex"]


def test_four_byte_addresses(dial, topic):
    vector = vectors()["login-jilin-4-byte-address"]
    meter = {"address": address_of(vector), "read": ["energy"]}
    terminal = dial({"shop": meter}, {"address_bytes": 4})(address_of(vector), width=4)
    terminal.send(bytes.fromhex(vector["hex"]))
    assert terminal.receive().address == terminal.address
    terminal.answer_with(Store())
    assert energy_values(topic, 1) == [1]


def test_a_reply_in_several_frames_each_wanting_a_confirm(dial, topic):
    def script(request):
        if request.subject != (0x0C, 1, 129):
            return request.denial()
        flags = [0x50, 0x10, 0x10, 0x30]
        return [
            Frame(
                0x98,
                request.address,
                0x0C,
                flag | (request.number + index) % 16,
                energy_unit(1, index + 1),
            )
            for flag, index in zip(flags, [0, 1, 1, 2], strict=True)
        ]

    terminal = dial({"shop": {"read": ["energy"]}})().log_in().answer_with(script)
    until(lambda: len(terminal.confirms) == 4 and len(terminal.requests) == 4, "the poll to end")
    assert energy_values(topic, 3) == [1, 2, 3]


def test_a_resent_report_is_confirmed_again_and_journaled_once(dial, agent, topic):
    connect = dial({"shop": {}})
    for reports in [[(1, 1), (1, 1)], [(1, 1), (1, 2)], [(1, 2), (2, 3)]]:
        terminal = connect().log_in()
        for number, digits in reports:
            terminal.send(terminal.report(number, energy_unit(1, digits)))
            assert terminal.receive().number == number
        agent.kill()
        agent.start()
    assert energy_values(topic, 3) == [1, 2, 3]


def test_a_whole_burst_that_is_resent_is_journaled_once(dial, agent, topic):
    connect = dial({"shop": {}})
    for count in [40, 41]:
        terminal = connect().log_in().answer_with(Frame.denial)
        for number in range(count):
            terminal.send(terminal.report(number, energy_unit(1, number + 1)))
        until(lambda: len(terminal.confirms) == count, "the confirms")  # noqa: B023
        agent.kill()
        agent.start()
    assert energy_values(topic, 41) == list(range(1, 42))


def test_several_bits_and_identifiers_in_one_report(dial, topic):
    terminal, body = dial({"shop": {}})().log_in(), lambda digits: energy_unit(1, digits)[4:]
    data = bytes.fromhex("05010510") + b"".join(map(body, [1, 2, 3, 4])) + energy_unit(2040, 5)
    terminal.send(terminal.report(1, data + bytes(3)))
    for device, digits in [("shop", [1, 2]), ("4403-7-p3", [3, 4]), ("4403-7-p2040", [5])]:
        assert [it.scaleb(4) for it in topic.readings(device)[0]["values"].values()] == digits


def test_an_unknown_terminal_shows_in_status(dial, agent, api):
    terminal = dial({"shop": {}})("4403-8")
    terminal.send(Frame(0xC9, terminal.address, 2, 0x70, identifier(0, 1)))
    [stranger] = until(lambda: api.call("GET", "/v1/status")[1]["unknownTerminals"], "the stranger")
    assert (stranger["address"], stranger["link"]) == ("4403-8", "net")
    assert stranger["peer"] == "{}:{}".format(*terminal.socket.getsockname())
    assert "4403-8" in agent.cli("status").stdout


def test_a_login_from_another_ip_is_an_event_and_a_logout_from_there_is_not_heeded(
    dial, agent, topic
):
    connect = dial({"shop": {}})
    connect().log_in(), connect().log_in()
    stranger = connect(source="127.0.0.3")
    stranger.send(Frame(0xC9, stranger.address, 2, 0x70, identifier(0, 2)))
    assert stranger.receive().afn == 0 and agent.device("shop")["state"] == "online"
    connect(source="127.0.0.2").log_in()
    [event] = topic.events("connection_replaced", deviceId="4403-7-p0")
    assert [event["detail"][it].split(":")[0] for it in ["previous", "current"]] == [
        "127.0.0.1",
        "127.0.0.2",
    ]


def test_idle_connections_are_capped_and_lock_nobody_out(dial):
    connect = dial({"shop": {}, "other": {"address": "4403-8"}})
    early = connect().log_in()
    idle = [connect() for _ in range(600)]
    connect("4403-8").log_in()
    assert sum(not it.hears_anything_within(0) for it in idle) <= 258
    early.log_in()


def test_a_connection_that_never_logs_in_is_closed_after_a_minute(dial):
    connect = dial({"shop": {}})
    idle, terminal = connect(), connect().log_in()
    assert not idle.hears_anything_within(55)
    assert idle.receive() is None
    terminal.log_in()


def test_a_refusal_for_want_of_keys_ends_the_exchange_without_fir_or_fin(dial, api):
    def script(request):
        return Frame(0x88, request.address, 0, request.number, identifier(0, 4) + b"\1" + bytes(16))

    dial({"shop": {}})().log_in().answer_with(script)
    [item] = api.run("shop", items=["instant"])["items"]
    assert item["error"] == "denied" and "F4" in item["text"]


def test_a_flood_is_not_confirmed_past_the_cap(dial, agent, topic):
    connect = dial({"shop": {}, "other": {"address": "4403-8"}}, {"max_records_per_hour": 22})
    flooder = connect().log_in().answer_with(Frame.denial)
    for number in range(100):
        flooder.send(flooder.report(number, energy_unit(1, number + 1)))
    topic.events("rate_limited", deviceId="4403-7-p0")
    other = connect("4403-8").log_in()
    other.send(other.report(1, energy_unit(1, 1)))
    assert other.receive().number == 1
    time.sleep(0.5)
    assert len(flooder.confirms) == 20
    assert energy_values(topic, 20) == list(range(1, 21))
