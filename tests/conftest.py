import contextlib
import itertools

import pytest

from harness import free_port, until
from harness.agent import Agent
from harness.apache_kafka import Kafka
from harness.api import Api
from harness.brokers import MockCluster
from harness.bus import Bus, Request
from harness.hub import DLQ_TOPIC, Gateway, Hub
from harness.lorawan import DEV_EUI
from harness.mosquitto import Mosquitto
from harness.servers import Influx
from harness.stores import open_store
from harness.terminal import Terminal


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
    if agent.disk:
        agent.disk.close()
    print(agent.log)
    assert "panicked" not in agent.log


@pytest.fixture
def kafka(tmp_path, closing):
    """One broker of Apache Kafka, with no topics."""
    return closing(Kafka(tmp_path / "kafka"))


@pytest.fixture
def broker(request, closing):
    """The mock cluster, unless a test is parametrised with "kafka" or "one-partition"."""
    kind = getattr(request, "param", None)
    partitions = 1 if kind == "one-partition" else 4
    is_real = kind == "kafka"
    broker = request.getfixturevalue("kafka") if is_real else closing(MockCluster(partitions))
    broker.topic()
    return broker


@pytest.fixture
def topic(broker):
    return broker.topic()


@pytest.fixture
def api(agent):
    return Api(agent)


@pytest.fixture
def dial(agent, broker, closing):
    """Starts the agent with these meters, and gives a way to connect to it."""

    def start(meters, link=None, broker=broker, **sections):
        port, quiet = free_port(), {"read_events": False, "read_archive": False}
        link = {"protocol": "dlt376", "listen": f"127.0.0.1:{port}"} | quiet | (link or {})
        devices = {
            name: {"link": "net", "address": "4403-7", "read": []} | meter
            for name, meter in meters.items()
        }
        links = {"net": link} | sections.pop("links", {})
        devices |= sections.pop("devices", {})
        agent.configure(broker, links=links, devices=devices, **sections).start()
        return lambda *address, **options: closing(Terminal(port, *address, **options))

    return start


@pytest.fixture
def boiler(agent, closing):
    """Starts the agent on a scripted Modbus unit, which it has polled once. Gives the bus."""

    def start(script=Request.reply, transport="tcp", link=None, broker=None, **sections):
        bus = closing(Bus(transport, script))
        points = [
            {"name": "flow", "register": "holding:1", "unit": "m³/h"},
            {"name": "setpoint", "register": "holding:2", "scale": 0.1, "writable": True},
            {"name": "mode", "register": "holding:3", "writable": True},
        ]
        device = {"link": "bus", "address": 1, "interval": "1h", "points": points}
        links = {"bus": bus.link | (link or {})} | sections.pop("links", {})
        devices = {"boiler": device} | sections.pop("devices", {})
        agent.configure(broker, links=links, devices=devices, **sections).start()
        agent.until_state("boiler", "online")
        return bus

    return start


class Sections(dict):
    bus: Bus


@pytest.fixture
def meters(closing):
    """Sections for devices whose every poll gives another value."""

    def sections(count=3, interval="50ms", points=1):
        bus = closing(Bus("tcp"))
        bus.script = lambda request: request.reply([len(bus.requests) % 65536] * request.count)
        points = [{"name": f"p{it}", "register": f"holding:{it}"} for it in range(points)]
        device = {"link": "bus", "interval": interval, "points": points}
        devices = {f"meter-{unit}": device | {"address": unit} for unit in range(1, count + 1)}
        sections = Sections(links={"bus": bus.link}, devices=devices)
        sections.bus = bus
        return sections

    return sections


@pytest.fixture
def backlog(agent, meters):
    """Leaves a backlog in a stopped agent, and gives its last seq."""

    def build(count, **options):
        agent.configure(**meters(**{"interval": "10ms"} | options)).start()
        until(lambda: agent.journal()["lastSeq"] > count, "a backlog", 80)
        agent.stop()
        return agent.journal()["lastSeq"]

    return build


@pytest.fixture
def influx(tmp_path, closing):
    return closing(Influx(tmp_path / "influx"))


@pytest.fixture
def store(request, tmp_path, closing):
    """InfluxDB, unless a test is parametrised with another kind."""
    kind = getattr(request, "param", "influxdb")
    return (
        request.getfixturevalue("influx")
        if kind == "influxdb"
        else closing(open_store(kind, tmp_path / kind))
    )


@pytest.fixture
def hub_on(tmp_path, store, closing):
    numbers = itertools.count(1)
    return lambda broker: closing(Hub(tmp_path / f"hub-{next(numbers)}", broker, store))


@pytest.fixture
def new_hub(broker, hub_on):
    broker.topic(DLQ_TOPIC)
    return lambda: hub_on(broker)


@pytest.fixture
def hub(new_hub):
    return new_hub()


@pytest.fixture
def gateway(broker):
    return Gateway(broker)


@pytest.fixture
def mosquitto(tmp_path, closing):
    return closing(Mosquitto(tmp_path))


@pytest.fixture
def feed(agent, broker, mosquitto):
    def start(protocol="chirpstack", link=None, devices=None, **device):
        link = {"protocol": protocol, "connect": mosquitto.address} | (link or {})
        devices = devices or {"room": {"address": DEV_EUI} | device}
        devices = {name: {"link": "feed"} | it for name, it in devices.items()}
        agent.configure(broker, links={"feed": link}, devices=devices).start()
        until(lambda: agent.link()["counts"].get("connections"), "the subscription")

    return start
