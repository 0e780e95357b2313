"""A gateway whose meters can be controlled."""

from harness import ZONE_NAME
from harness.meter645 import several
from harness.relay_meter import PASSWORD, Concentrator, RelayMeter

EVERYTHING = ["relay", "tariff", "freeze", "clock", "passthrough"]
GATEWAY = {"trust_clock": True, "timezone": ZONE_NAME}
USUAL = {"control": EVERYTHING, "password": PASSWORD, "relay_wait": "1s", "groups": ["shops"]}


def new_meters(count):
    return {f"shop-{it:03}": RelayMeter(f"20260000{it:04}") for it in range(1, count + 1)}


def on_a_bus(bus, meters, timeout="1s", **keys):
    """The sections for meters that `bus` serves."""
    bus.other = several(*meters.values())
    device = {"link": "bus", "edition": 2007, "read": []} | USUAL | keys
    return {
        "gateway": GATEWAY,
        "links": {"bus": bus.link | {"protocol": "dlt645", "timeout": timeout}},
        "devices": {name: device | {"address": it.address} for name, it in meters.items()},
    }


def behind_a_concentrator(dial, meters, **keys):
    """Starts the agent, and gives the concentrator once it has logged in."""
    concentrator, devices = Concentrator(several(*meters.values())), {}
    for pn, (name, meter) in enumerate(meters.items(), 1):
        concentrator.install(pn, pn, meter.address)
        devices[name] = USUAL | {"pn": pn, "meter": meter.address} | keys
    terminals = {"riser": {"link": "net", "address": "4403-7", "control": ["archive"]}}
    connect = dial(devices, {"timeout": "2s"}, gateway=GATEWAY, terminals=terminals)
    connect().log_in().answer_with(concentrator)
    return concentrator


def outcome(answer):
    """The state, and the error of the command or of its one item."""
    return answer["state"], answer.get("error") or answer["items"][0].get("error")


def by_device(answer):
    return {it["deviceId"]: outcome(it) for it in answer["results"]}
