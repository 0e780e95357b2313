"""The commands, the files, the unit, and the ways into a store."""

import os
import re
import subprocess
import sys
import tomllib

import openapi_spec_validator
import pytest

from harness import REPOSITORY, connect, free_port, until
from harness.certificates import self_signed
from harness.hub import BINARY, SPEC, TOKEN, Hub, device, double
from harness.servers import Influx

UNIT = REPOSITORY / "systemd" / "metergate-hub.service"


def test_the_demo_of_sampling_needs_nothing(tmp_path):
    command = [BINARY, "demo", "--sampling"]
    answer = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env={})
    assert answer.returncode == 0, answer.stdout + answer.stderr
    assert answer.stdout.endswith("12 due, 12 stored, 0 missing, 0 extra\n")
    assert re.search(r"(?m)^ +8 +12\.94 kW +42\.94 kW +\(the store is down\)$", answer.stdout)


def test_it_outlives_a_fetch_of_its_offsets_that_cannot_succeed(hub, broker):
    broker.withdraw(broker.OFFSET_FETCH)
    hub.start()
    until(lambda: hub.process.poll() or "partitions" in str(hub.json("/healthz")), "the failure")
    assert hub.process.poll() is None


def test_a_configuration_of_the_first_release_still_works(hub, gateway, influx, broker):
    config, catalog = (REPOSITORY / "tests/fixtures" / it for it in ["hub.toml", "catalog.toml"])
    config = config.read_text()
    for port, ours in [(9092, broker.port), (8660, hub.port), (8086, influx.port)]:
        config = config.replace(f":{port}", f":{ours}")
    # As Notepad saves them.
    hub.config.write_text(config, "utf-8-sig", newline="\r\n")
    hub.catalog_file.write_text(catalog.read_text(), "utf-8-sig", newline="\r\n")
    assert hub.cli("check").returncode == 0
    stream = hub.start().stream("deviceId=shop-101")
    gateway.report(["shop-101"], range(21))
    stream.until("shop-101", 20)
    hub.settle()
    assert influx.times("shop-101") == gateway.at(0, 10, 20)
    [summary] = [line for line in hub.log.splitlines() if " started " in line]
    assert "mode=split" in summary and "samplingEnabled=true" in summary and TOKEN not in hub.log
    manual = (REPOSITORY / "docs/reference/hub-operation.md").read_text()
    for name in {it.name.removeprefix("metergate_hub_") for it in hub.metrics()}:
        assert f"`{re.sub('_(bucket|sum|count)$', '', name)}`" in manual


def test_check_names_a_redis_user_with_no_channels(hub, redis):
    redis.call("ACL", "SETUSER", "new", "on", ">word", "~*", "+@all")
    hub.configure(redis={"url": f"redis://new:word@127.0.0.1:{redis.port}"})
    assert "give its user the channels &metergate-hub:*" in hub.cli("check").stdout
    redis.call("ACL", "SETUSER", "new", "&metergate-hub:*")
    assert hub.cli("check").returncode == 0


def test_check_names_each_thing_that_is_missing(hub, influx, redis):
    kafka, history = {"event_topic": "absent"}, {"influxdb": {"database": "typo"}}
    hub.configure(kafka=kafka, history=history, redis=redis.settings)
    redis.close()
    answer = hub.cli("check")
    failed = [it for it in answer.stdout.splitlines() if it.startswith("FAILED")]
    assert answer.returncode == 1 and len(failed) == 3
    assert "no topic absent" in failed[0] and "create the database" in failed[1]
    assert "refused" in failed[2] and redis.PASSWORD not in answer.stdout + answer.stderr

    answer = hub.configure(kafka={"brokers": f"127.0.0.1:{free_port()}"}).cli("check", "--json")
    assert '"ok":false,"subject":"kafka","text":"no broker answers' in answer.stdout


def test_a_bad_file_is_refused_with_its_cause_and_without_its_secrets(hub):
    influx = {"url": "http://me:s3cret@127.0.0.1:1"}
    for sections, cause in [
        ({"kafka": {"raw_topc": "x"}}, "hub.toml:1: unknown field `raw_topc`"),
        ({"http": {"token": "s3cret", "read_token": "s3cret"}}, "are the same"),
        ({"http": {"token": ["s3cret"]}}, "hub.toml:2: this must be text"),
        ({"http": {"token": "${UNSET}"}}, "UNSET is unset"),
        ({"kafka": {"dlq_topic": "telemetry.raw"}}, "also covers"),
        ({"kafka": {"raw_topic": "telemetry.{gatewayId}"}}, "also covers `dlq_topic`"),
        ({"kafka": {"properties": {"enable": {"auto.commit": True}}}}, "sets the property"),
        ({"kafka": {"command_topic": "c"}}, "need both"),
        ({"history": {"late_window": 30}}, 'such as "60s"'),
        ({"history": {"max_points_per_write": 1001}}, "from 1 to 1000"),
        ({"history": {"influxdb": influx}}, "no login in it"),
        ({"history": {"influxdb": {"bucket": "b"}}}, "for 2.x"),
        ({"history": {"sqlite": {}}}, "two stores"),
        ({"history": {"retention": "6m"}}, "at least 1d"),
        ({"history": {"timezone": "CST8"}}, "such as Asia/Shanghai"),
        ({"history": {"influxdb": None, "postgres": {"url": "s3cret"}}}, "must be like"),
        ({"webhook": {"url": "http://127.0.0.1:1", "secret": "s3cret"}}, "at least 16"),
        ({"redis": {"url": "s3cret"}}, "must be like"),
    ]:
        answer = hub.configure(**sections).cli("run")
        assert answer.returncode == 2 and cause in answer.stderr and "s3cret" not in answer.stderr

    hub.configure()
    for points, devices, cause in [
        (None, {"a": device("metre")}, 'no model "metre"'),
        (None, {"a": device(activ_power={"interval": "1s"})}, 'no point "activ_power"'),
        (None, {"a:b": device()}, "no `:`"),
        (None, {"a": device(), "b": device() | {"id": "a"}}, "twice"),
        ({"p": double(interval="60")}, None, 'such as "60s"'),
        ({"p": {"type": "real"}}, None, "unknown variant `real`"),
    ]:
        answer = hub.catalog(points, devices).cli("run")
        assert answer.returncode == 1 and cause in answer.stderr and "catalog.toml" in answer.stderr


def test_influxdb_with_a_login_over_tls(tmp_path, broker, gateway, closing):
    influx = closing(Influx(tmp_path / "secure", {"u": "hub", "p": "pa$$ word"}))
    broker.topic("telemetry.dlq")
    self_signed(tmp_path)
    port = free_port()
    listen = (
        f"OPENSSL-LISTEN:{port},bind=127.0.0.1,reuseaddr,fork,verify=0,cert=cert.pem,key=key.pem"
    )
    with subprocess.Popen(["socat", listen, f"TCP:127.0.0.1:{influx.port}"], cwd=tmp_path) as socat:
        try:
            connect(port).close()
            hub = closing(Hub(tmp_path / "hub", broker, influx))
            login = {"url": f"https://127.0.0.1:{port}", "username": "hub", "password": "wrong"}
            hub.configure(history={"influxdb": login})
            assert "certificate" in hub.cli("check").stdout
            hub.env["SSL_CERT_FILE"] = tmp_path / "cert.pem"
            assert "401 (check the login" in hub.cli("check").stdout
            hub.configure(history={"influxdb": login | {"password": "pa$$ word"}}).start()
            gateway.report(["a"], [0])
            hub.settle()
            assert influx.times("a") == gateway.at(0)
        finally:
            socat.kill()


def test_the_unit_is_valid_and_confined(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/usr/local/bin/metergate-hub", BINARY))
    for check in [
        ["verify", "--recursive-errors=no"],
        ["security", "--offline=1", "--threshold=20"],
    ]:
        answer = subprocess.run(["systemd-analyze", *check, unit], capture_output=True, text=True)
        assert answer.returncode == 0, answer.stdout + answer.stderr


def test_the_openapi_file_is_valid():
    openapi_spec_validator.validate(SPEC, base_uri=(REPOSITORY / "docs/hub-openapi.yaml").as_uri())


def test_the_hub_and_the_agent_do_not_depend_on_each_other():
    def dependencies(folder):
        manifest = tomllib.loads((REPOSITORY / folder / "Cargo.toml").read_text())
        return {name for name in manifest["dependencies"] if name.startswith("metergate")}

    shared = "bundle cli consumption http kafka sheet support telemetry text"
    shared = {f"metergate-{it}" for it in shared.split()}
    assert dependencies("hub") == shared
    assert "metergate-hub" not in dependencies(".")


@pytest.mark.timeout(400)
def test_the_benchmark_still_runs():
    command = [
        sys.executable,
        "hub/bench.py",
        "--runs=1",
        "--rounds=3",
        "--seconds=1",
        "--devices=20",
        "--samples=2000",
        "--gateways=450",
    ]
    env = os.environ | {"PYTHONPATH": "."}
    output = subprocess.check_output(command, cwd=REPOSITORY / "tests", env=env, text=True)
    assert output.count("points/CPU-s") == 6 and output.count("99th percentile") == 2
    assert output.count("A month") == 2 and output.count("fleet status") == 2
