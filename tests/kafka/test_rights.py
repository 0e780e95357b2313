"""The commands of docs/guide/kafka.md, and each right that they grant, taken away in turn."""

import itertools
import os
import re
import subprocess
import time

import pytest

from harness import REPOSITORY, until
from harness.apache_kafka import SecureKafka
from harness.fleet import BUNDLE_TOPIC, Signer
from harness.hub import Gateway, device
from harness.reports import doctor, until_acked

TOPICS = {
    "status_topic": "telemetry.status",
    "command_topic": "gateway.commands.{gatewayId}",
    "result_topic": "gateway.results",
}
pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def cluster(tmp_path, closing):
    """Set up as the page says."""
    users = ["gw-01", "hub"]
    cluster = closing(SecureKafka(tmp_path / "cluster", 3, users, unrestricted=[]))
    page = (REPOSITORY / "docs/guide/kafka.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.S))
    (tmp_path / "admin.properties").touch()
    env = os.environ | {"BOOTSTRAP": cluster.inside}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, check=True, timeout=400)
    return cluster


def name_of(right):
    return right.operation.name.title().replace("_", "")


def test_each_right_is_needed_named_and_loses_nothing(
    cluster, boiler, agent, hub_on, influx, tmp_path
):
    kafka = TOPICS | {"status_interval": "1s", "properties": cluster.login("gw-01")}
    bus = boiler(broker=cluster, kafka=kafka, gateway={"trust_clock": True})
    hub = hub_on(cluster).catalog(devices={"boiler": device(None), "a": device()})
    fleet = {"public_keys": [Signer(tmp_path / "signer").key]}
    hub.configure(kafka=TOPICS | {"properties": cluster.login("hub")}, fleet=fleet).start()
    feed, numbers, sent = Gateway(cluster), itertools.count(1), []

    def write():
        sent.append(next(numbers))
        fields = {"cmdId": f"write-{sent[-1]}", "values": {"mode": sent[-1]}, "ttlMs": 600_000}
        # Without its right to the status topic, the gateway looks down.
        return hub.api.post("boiler", "write", waitMs=0, whenOnline=True, **fields)

    def until_written():
        assert hub.api.task(f"write-{sent[-1]}", 55_000)["state"] == "succeeded"

    def kafka_faults():
        checks = doctor(agent).items()
        return {k: it["message"] for k, it in checks if "kafka" in k and it["result"] != "ok"}

    until(lambda: hub.cli("check").returncode == 0, "the hub's check to pass", 90)
    write(), until_written()
    assert kafka_faults() == {}

    # A gateway learns of the bundle topic only from an offer.
    rights = [it for it in cluster.rights("gw-01") if it.name != BUNDLE_TOPIC]
    assert len(rights) == 5
    for right in rights:
        with cluster.without(right):
            check = (
                "kafka.rights" if name_of(right) != "DescribeConfigs" else "kafka.topic_settings"
            )
            check, said = f"{check} {right.name}", f"lacks {name_of(right)} on it"
            until(lambda k=check, said=said: said in kafka_faults().get(k, ""), said)
            write()
            if name_of(right) != "DescribeConfigs":
                needs = f"{right.name}: .* needs {name_of(right)} on the topic"
                until(lambda it=needs: re.search(it, agent.cli("status").stdout), needs, 90)
        until_written()
        until(lambda: agent.status()["uplink"] == {"state": "up", "lastError": None}, "health", 90)

    rights = cluster.rights("hub")
    assert len(rights) == 10
    for second, right in enumerate(rights):
        with cluster.without(right):
            said = f"FAILED.*({name_of(right)}.*{right.name}|{right.name}.*{name_of(right)})"
            until(lambda it=said: re.search(it, hub.cli("check").stdout), said, 90)
            feed.send([feed.reading(it, second) for it in ["a", "stranger"]])
    until(lambda: write()[0] in (200, 202) or not sent.pop(), "the hub to relay", 90)
    until_written()
    until(lambda: influx.times("a") == feed.at(*range(len(rights))), "every reading", 120)

    def letters():
        return {it["id"] for it in cluster.values("telemetry.dlq") if "stranger" in it["key"]}

    until(lambda: len(letters()) == len(rights), "every dead letter", 90)

    assert [request.count for request in bus.writes] == sent
    until_acked(agent, more=0)
    run_id = agent.journal()["runId"]
    held = {it["seq"] for it in cluster.values() if it["runId"] == run_id}
    assert held == set(range(1, agent.journal()["ackedSeq"] + 1))
    refused = agent.cli("audit")
    assert refused.returncode == 1 and "needs Read on the topic" in refused.stderr


def test_a_group_that_joins_without_its_right_to_the_topic_reads_once_that_is_back(
    cluster, hub_on, influx
):
    hub, feed = hub_on(cluster).catalog(devices={"a": device()}), Gateway(cluster)
    hub.configure(kafka={"properties": cluster.login("hub")}).start()
    feed.send([feed.reading("a", 0)])
    until(lambda: influx.times("a"), "the first reading", 90)
    rights = {it.name: it for it in cluster.rights("hub")}
    with cluster.without(rights["telemetry.raw"]):
        with cluster.without(rights["metergate-hub-persistence"]):
            until(lambda: "JoinGroup failed" in hub.log or "SESSTMOUT" in hub.log, "its leaving")
        time.sleep(8)
    feed.send([feed.reading("a", 1)])
    until(lambda: influx.times("a") == feed.at(0, 1), "the second reading", 60)
