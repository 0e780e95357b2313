"""TLS and each kind of login, and the ways in which they fail and are mended."""

import os
import re
import subprocess

import pytest

from harness import until
from harness.apache_kafka import PASSWORD
from harness.certificates import Authority
from harness.reports import assert_failures, audit, doctor, until_acked, until_error
from harness.text import assert_chinese

SYSTEM_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
pytestmark = pytest.mark.timeout(400)


def assert_named(agent, check, cause, fix):
    """By `status` and by `doctor`, and in Chinese too."""
    until_error(agent, cause, 90)
    assert_failures(doctor(agent), {check: f"{re.escape(cause)}.* -> .*{fix}"})
    config = agent.config.read_text()
    agent.config.write_text(config.replace("[gateway]\n", '[gateway]\nlanguage = "zh"\n'))
    [line] = (it for it in agent.cli("status").stdout.splitlines() if it.startswith("上行"))
    agent.config.write_text(config)
    assert_chinese(re.split("：|: ", line)[1])


def test_tls_and_scram_and_a_wrong_password(agent, secure):
    agent.configure(secure, kafka={"properties": secure.login() | {"sasl.password": "a-guess"}})
    until_error(agent.start(), "refuses the login")
    shown = agent.cli("status").stdout + agent.log
    assert agent.journal()["ackedSeq"] == 0 and "a-guess" not in shown
    agent.stop()
    agent.configure(secure, kafka={"properties": secure.login()}).start()
    assert len(secure.topic().events("start", 2)) == 2
    assert agent.cli("audit").returncode == 0


def test_each_kind_of_login_delivers(agent, secure):
    logins = [("gw-01", "SCRAM-SHA-256"), ("gw-01", "SCRAM-SHA-512"), ("plain", "PLAIN")]
    for kafka in [*({"properties": secure.login(*it)} for it in logins), secure.certified_client()]:
        until_acked(agent.configure(secure, kafka=kafka).start(), more=0)
        checks = doctor(agent)
        assert_failures(checks, {})
        assert checks["kafka.tls"]["result"] == checks["kafka.login"]["result"] == "ok"
        agent.stop()
    assert len(secure.topic().events("start", 4)) == 4
    unchecked = secure.login() | {"enable.ssl.certificate.verification": False}
    agent.configure(secure, kafka={"properties": unchecked})
    assert doctor(agent)["kafka.tls"]["result"] == "warning"


def test_the_systems_authorities_are_trusted_unless_others_are_named(agent, secure, tmp_path):
    if os.geteuid() or subprocess.run(["unshare", "--mount", "true"]).returncode:
        assert "CI" not in os.environ, "this needs root and a mount namespace"
        pytest.skip("this needs root and a mount namespace")

    login, other = secure.login(), Authority(tmp_path, "other")
    del login["ssl.ca.location"]
    agent.configure(secure, kafka={"properties": login})
    assert_failures(doctor(agent), {"kafka.tls": "is not trusted.* -> Check ssl.ca.location"})
    mount = f'mount --bind {secure.authority.certificate} {SYSTEM_AUTHORITIES} && exec "$@"'
    on_a_trusting_system = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    until_acked(agent.start(wrapper=on_a_trusting_system), more=0)
    agent.stop()
    agent.configure(
        secure, kafka={"properties": login | {"ssl.ca.location": str(other.certificate)}}
    )
    until_error(agent.start(wrapper=on_a_trusting_system), "is not trusted")


def test_the_brokers_certificate_is_named_and_waited_for(agent, secure, meters):
    until_acked(agent.configure(secure, kafka={"properties": secure.login()}, **meters()).start())
    secure.certify(days_left=-1)
    secure.restart()
    assert_named(agent, "kafka.tls", "the broker's certificate has expired", "renew")
    secure.certify(host="kafka.example")
    secure.restart()
    assert_named(agent, "kafka.tls", "is not for the host name 127.0.0.1", "a name that")
    secure.certify()
    secure.restart()
    until_acked(agent)
    assert audit(agent.config)[0] == 0


def test_the_gateways_certificate_is_named_and_a_new_file_is_taken_up(agent, secure, meters):
    kafka = secure.certified_client(days_left=-1)
    without = {k: v for k, v in kafka["properties"].items() if k[4:7] not in ("cer", "key")}
    agent.configure(kafka=kafka | {"properties": without})
    assert_failures(doctor(agent), {"kafka.tls": "the gateway has none.* -> Get a certificate"})
    agent.configure(kafka=kafka, **meters()).start()
    assert_named(agent, "kafka.tls", "client certificate, which has expired", "Get a certificate")
    secure.certified_client()
    until_acked(agent)
    assert audit(agent.config)[0] == 0


def test_a_changed_password_is_named_and_mended_on_either_side(agent, secure, meters):
    sections = meters()
    until_acked(agent.configure(secure, kafka={"properties": secure.login()}, **sections).start())
    secure.set_password("gw-01", "the-next-password")
    assert_named(agent, "kafka.login", "refuses the login", "Check sasl.username")
    changed = secure.login() | {"sasl.password": "the-next-password"}
    assert agent.configure(secure, kafka={"properties": changed}, **sections).cli("reload").stdout
    until_acked(agent)
    secure.set_password("gw-01", PASSWORD)
    until_error(agent, "refuses the login")
    secure.set_password("gw-01", "the-next-password")
    until_acked(agent)
    assert audit(agent.config)[0] == 0 and "the-next-password" not in agent.log


def test_a_certificate_that_is_not_valid_in_1970_is_put_down_to_the_clock(agent, secure):
    agent.shim.set_time(1000)
    agent.configure(secure, kafka={"properties": secure.login()}).start()
    until_error(agent, "until the gateway's clock is set")
    agent.shim.sync_time()
    assert secure.topic().events("start")[0]["clock"] == "corrected"


def test_a_hub_that_is_locked_out_shows_no_lag_and_logs_little(secure, hub_on):
    secure.topic("telemetry.dlq")
    hub = hub_on(secure).configure(kafka={"properties": secure.login()}).start()

    def lags():
        return [it.value for it in hub.metrics() if it.name == "metergate_hub_lag"]

    until(lambda: lags() == [0, 0], "both lags")
    secure.set_password("gw-01", "the-next-password")
    until(lambda: lags() == [], "the lags to be withdrawn", 60)
    assert "Authentication failed" in hub.log and len(hub.log.splitlines()) < 30
    secure.set_password("gw-01", PASSWORD)
    until(lambda: lags() == [0, 0], "both lags again", 60)
