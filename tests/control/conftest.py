import pytest

from harness.bus import Bus
from harness.shops import behind_a_concentrator, new_meters, on_a_bus


@pytest.fixture
def shops(agent, closing):
    """Starts the agent with so many meters on one bus, and gives them by id."""

    def start(count=1, broker=None, sections=None, **keys):
        meters = new_meters(count)
        bus = closing(Bus("rtu-over-tcp"))
        agent.configure(broker, **on_a_bus(bus, meters, **keys) | (sections or {})).start()
        return meters

    return start


@pytest.fixture(params=["on a line", "behind a concentrator"])
def shop(request, shops, dial, broker):
    """Starts the agent with the meter shop-001, on each wire in turn."""

    def start(**keys):
        if request.param == "on a line":
            return shops(broker=broker, **keys)["shop-001"]
        meters = new_meters(1)
        behind_a_concentrator(dial, meters, **keys)
        return meters["shop-001"]

    return start
