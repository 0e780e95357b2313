"""RS-485 direction control. A pty has none, so a shim stands in for the UART's driver."""

import subprocess

import pytest

from harness import REPOSITORY, until
from harness.bus import Bus
from harness.meter645 import ADDRESS, Meter, energies
from harness.reports import assert_failures, doctor

DEVICES = {
    "modbus-rtu": {"address": 1, "points": [{"name": "flow", "register": "holding:1"}]},
    "dlt645": {"address": ADDRESS, "read": ["energy"]},
}


def configure(agent, bus, protocol="modbus-rtu", **link):
    link = bus.link | {"protocol": protocol, "timeout": "400ms"} | link
    meter = {"link": "bus", "interval": "50ms"} | DEVICES[protocol]
    return agent.configure(links={"bus": link}, devices={"meter": meter})


@pytest.mark.parametrize(
    ("protocol", "rs485", "opening", "request_"),
    [
        ("modbus-rtu", "kernel", "mode enabled on-send delay 7", ["write"]),
        ("modbus-rtu", "kernel-inverted", "mode enabled after-send delay 7", ["write"]),
        ("modbus-rtu", "rts", "lower", ["raise", "write", "drain", "lower"]),
        ("dlt645", "rts-inverted", "raise", ["lower", "write", "drain", "raise"]),
    ],
)
def test_the_driver_is_on_only_for_a_request(
    agent, closing, tmp_path, protocol, rs485, opening, request_
):
    library, log = tmp_path / "uart_shim.so", tmp_path / "uart.log"
    source = REPOSITORY / "tests" / "peers" / "uart_shim.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    bus = closing(Bus("serial", other=Meter({"00010000": energies(1000)})))
    configure(agent, bus, protocol, rs485=rs485)
    agent.start(wrapper=["env", f"LD_PRELOAD={library}", f"UART_LOG={log}"])
    agent.until_state("meter", "online")
    expected = [opening, *request_ * 8]
    until(lambda: log.read_text().count("\n") >= len(expected), "eight requests")
    assert log.read_text().splitlines()[: len(expected)] == expected


@pytest.mark.parametrize(
    ("rs485", "error"), [("kernel", 'no RS-485 mode.*try rs485 = "rts"'), ("rts", "switch RTS")]
)
def test_a_port_that_cannot_says_so_and_is_sent_nothing(agent, closing, rs485, error):
    bus = closing(Bus("serial"))
    assert_failures(doctor(configure(agent, bus, rs485=rs485)), {"device meter": error})
    assert not bus.requests


def test_a_silent_port_that_is_no_usb_adapter_has_the_key_named(agent, closing):
    configure(agent, closing(Bus("serial", lambda request: None)))
    key = 'rs485 = "kernel"'
    assert_failures(doctor(agent), {"device meter": f"-> .*{key}"})
    assert key in agent.cli("scan", "bus", "--address", 1, "--timeout", "10ms").stderr
    agent.start()
    until(lambda: key in (agent.device("meter")["lastError"] or ""), "the key")
