import contextlib

import pytest

from harness.agent import Agent
from harness.brokers import MockCluster, Tansu


@pytest.fixture
def closing():
    """Closes what it is given when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def agent(tmp_path):
    agent = Agent(tmp_path)
    yield agent
    agent.kill()
    print(agent.log)
    assert "panicked" not in agent.log


@pytest.fixture
def broker(request, tmp_path, closing):
    """The mock cluster, unless a test is parametrised with "tansu"."""
    is_tansu = getattr(request, "param", None) == "tansu"
    broker = closing(Tansu(tmp_path / "tansu") if is_tansu else MockCluster())
    broker.topic()
    return broker


@pytest.fixture
def topic(broker):
    return broker.topic()
