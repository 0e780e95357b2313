"""`valve`, from the hub's route to a real agent and its meter."""

import pytest

from harness import until
from harness.bus import Bus
from harness.meter188 import Meter
from harness.shops import GATEWAY, by_device

TOPICS = {"command_topic": "commands", "result_topic": "results"}
TOKENS = [
    {"token": "landlord", "tenant": "tenant-demo", "control": True},
    {"token": "clerk", "tenant": "tenant-demo"},
]


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_closing_a_groups_valves_needs_the_right_and_their_number(agent, hub, broker, closing):
    for name in TOPICS.values():
        broker.topic(name)
    meter = Meter()
    link = closing(Bus("rtu-over-tcp", other=meter)).link | {"protocol": "cjt188"}
    flat = {"link": "bus", "address": meter.address, "control": ["valve"], "groups": ["flats"]}
    sections = {"gateway": GATEWAY, "links": {"bus": link}, "devices": {"flat": flat}}
    agent.configure(broker, kafka=TOPICS, **sections).start()
    hub.trust({"gw-01": {"tenant": "tenant-demo"}})
    hub.configure(kafka=TOPICS, http={"tokens": TOKENS}).start()
    until(lambda: hub.json("/v1/devices")["devices"], "the inventory", 90)

    def post(token, **more):
        command = {"group": "flats", "action": "valve", "to": "close", "waitMs": 50_000}
        return hub.client(token).call("POST", "/v1/commands", command | more)

    assert (post("clerk", expect=1)[0], post("landlord")[0], meter.orders) == (403, 400, [])
    _, answer = post("landlord", expect=1)
    assert (answer["to"], by_device(answer)) == ("close", {"flat": ("succeeded", None)})
    assert meter.orders == ["close"]
