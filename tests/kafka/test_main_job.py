"""Devices, the agent, Apache Kafka and the hub together, read back by Kafka's own tools."""

import itertools
import subprocess
from decimal import Decimal

import pytest

from harness import REPOSITORY, free_port, until
from harness.agent import exact_json
from harness.apache_kafka import tool
from harness.brokers import RAW_TOPIC
from harness.hub import device, double
from harness.lorawan import DEV_EUI, Device, Forwarder
from harness.modbus_peers import HOLDING, Image, Peer
from harness.promise import assert_starts_form_a_chain
from harness.proxy import Proxy
from harness.reports import audit, until_acked
from harness.terminal import Terminal, energy_unit

SESSION = {"devAddr": "26011bda", "nwkSKey": "11" * 16, "appSKey": "22" * 16}


def read_by_java(kafka, name=RAW_TOPIC):
    """The partition, key and value of each message."""
    options = ["--from-beginning", "--max-messages", len(kafka.held(name))]
    options += ["--property", "print.partition=true", "--property", "print.key=true"]
    text = tool(
        "kafka-console-consumer.sh", "--bootstrap-server", kafka.inside, "--topic", name, *options
    )
    lines = (line for line in text.splitlines() if line.startswith("Partition:"))
    return [line.removeprefix("Partition:").split("\t") for line in lines]


@pytest.mark.timeout(400)
def test_three_protocols_through_an_outage_and_a_kill_of_each_side(
    agent, broker, hub, influx, closing, tmp_path
):
    image, proxy = Image(), closing(Proxy(broker))
    image.add("flow", HOLDING, 1, [4711], 4711)
    plc = closing(Peer("pymodbus", "tcp", image, tmp_path))
    net_port, radio_port, sensor = free_port(), free_port(), closing(Device(SESSION))
    quiet = {"read_events": False, "read_archive": False}
    links = {
        "plc": plc.link,
        "net": {"protocol": "dlt376", "listen": f"127.0.0.1:{net_port}"} | quiet,
        "radio": {"protocol": "lorawan-udp", "listen": f"127.0.0.1:{radio_port}"}
        | {"region": "CN470"},
    }
    keys = dict(zip(["dev_addr", "nwk_s_key", "app_s_key"], SESSION.values(), strict=True))
    devices = {
        "pump": {"link": "plc", "address": 1, "interval": "200ms", "points": image.points},
        "shop": {"link": "net", "address": "4403-7", "pn": 1, "read": []},
        "room": {"link": "radio", "address": DEV_EUI, "profile": "milesight-em300-th"} | keys,
    }
    points = {"flow": {"type": "long"}, "energy_import": double(), "temperature": double()}
    hub.catalog(points, {name: device() for name in devices}).start()
    agent.configure(proxy, links=links, devices=devices).start()
    numbers, confirmed = itertools.count(1), []

    def report():
        """Each device sends values of its own, and waits for their confirmation."""
        terminal = closing(Terminal(net_port)).log_in()
        radio = closing(Forwarder(radio_port))
        for number in itertools.islice(numbers, 5):
            terminal.send(terminal.report(number, energy_unit(1, 10_000 * number)))
            assert terminal.receive().afn == 0
            payload = "0367" + (10 * number).to_bytes(2, "little").hex()
            radio.push(sensor.uplink(payload, confirmed=True))
            assert sensor.open(radio.transmission())["ack"]
            confirmed.append(number)

    report()
    until_acked(agent)
    proxy.refuse()
    report()
    agent.kill()
    agent.start()
    report()
    proxy.restore()
    until_acked(agent)
    broker.kill()
    report()
    broker.start()
    report()
    until_acked(agent)
    agent.stop()

    records = {it["seq"]: it for it in (exact_json(value) for *_, value in read_by_java(broker))}
    assert sorted(records) == list(range(1, agent.journal()["lastSeq"] + 1))
    assert_starts_form_a_chain(dict(sorted(records.items())))
    status, verdict = audit(agent.config)
    assert (status, verdict["delivered"], verdict["missing"]) == (0, len(records), 0)
    hub.settle()
    for name, point in [("shop", "energy_import"), ("room", "temperature"), ("pump", "flow")]:
        readings = (it for it in records.values() if it["deviceId"] == name and "values" in it)
        sent = {it["seq"]: Decimal(it["values"][point]) for it in readings}
        assert set(sent.values()) == set([4711] if name == "pump" else confirmed)
        assert {it["seq"]: it[point] for it in influx.rows(deviceId=name, point=point)} == sent


def test_a_key_lands_where_javas_producer_puts_it(agent, kafka, meters):
    for name in [RAW_TOPIC, "java"]:
        kafka.create(name, partitions=7)
    sections = meters(count=30, interval="1h")
    sections["devices"]["一楼-电表"] = sections["devices"].pop("meter-1")
    agent.configure(kafka, **sections).start()
    until(lambda: len({it.key() for it in kafka.held()}) == 31, "every device, and the gateway")
    ours = {it.key(): it.partition() for it in kafka.held()}
    options = [
        "--bootstrap-server",
        kafka.inside,
        "--topic",
        "java",
        "--property",
        "parse.key=true",
    ]
    tool("kafka-console-producer.sh", *options, text="".join(f"{it.decode()}\t1\n" for it in ours))
    assert {it.key(): it.partition() for it in kafka.held("java")} == ours


def test_the_local_broker_has_the_topics_and_leaves_nothing_behind(agent, tmp_path):
    port, folder = free_port(), tmp_path / "temporary"
    until(lambda: free_port() > port, "the next port to be passed over")
    folder.mkdir()
    command = ["env", f"TMPDIR={folder}", REPOSITORY / "scripts" / "kafka", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        try:
            assert any("Kafka is ready" in line for line in script.stdout)
            topics = {"status_topic": "telemetry.status", "command_topic": "gateway.commands"}
            topics |= {"result_topic": "gateway.results", "brokers": f"127.0.0.1:{port}"}
            until_acked(agent.configure(kafka=topics).start(), more=0)
            assert agent.cli("doctor").returncode == 0
            again = subprocess.run(command, capture_output=True, text=True, timeout=60)
            assert again.returncode == 1 and "is taken" in again.stderr
        finally:
            script.terminate()
    assert not list(folder.iterdir())
    until(lambda: agent.status()["uplink"]["state"] == "down", "the broker to be gone")
