"""`doctor` names each fault with its fix, and its bundle holds no secret."""

import base64
import json
import re

import pytest

from harness import free_port
from harness.brokers import RAW_TOPIC
from harness.bus import Bus, Request
from harness.meter645 import ADDRESS, Meter, energies
from harness.reports import assert_failures, doctor

GARBAGE = bytes.fromhex("00F8E07E80FC1E")
RUNNING_OR_NOT = pytest.mark.parametrize("is_running", [False, True], ids=["stopped", "running"])
POINTS = [{"name": "flow", "register": "holding:1"}]


def bad_crc(request):
    reply = request.reply()
    return reply[:-1] + bytes([reply[-1] ^ 0xFF])


@pytest.fixture
def site(agent, closing):
    """Configures a serial bus with a unit for each script. Gives the bus."""

    def configure(scripts, is_running=False, link=None, **sections):
        bus = closing(Bus("serial", lambda it: list(scripts.values())[it.unit - 1](it)))
        devices = {
            name: {"link": "bus", "address": unit, "interval": "1s", "points": POINTS}
            for unit, name in enumerate(scripts, 1)
        }
        link = bus.link | {"framing": "8E1", "timeout": "300ms"} | (link or {})
        agent.configure(links={"bus": link}, devices=devices, **sections)
        if is_running:
            agent.start()
        return bus

    return configure


@RUNNING_OR_NOT
def test_a_healthy_site_passes_and_is_only_read(agent, site, broker, topic, is_running):
    bus = site({"boiler": Request.reply}, is_running, broker=broker)
    checks = doctor(agent)
    assert_failures(checks, {})
    well = ["port bus", "device boiler", "kafka.login", f"kafka.topic {RAW_TOPIC}"]
    assert {checks[name]["result"] for name in well} == {"ok"} and "clock" in checks
    # The mock cluster does not tell them.
    assert checks[f"kafka.topic_settings {RAW_TOPIC}"]["result"] == "skipped" and "flash" in checks
    assert checks["agent"]["result"] == ("ok" if is_running else "warning")
    assert bus.requests and not bus.writes
    assert is_running or not (topic.fetch() or agent.data_dir.exists())


@RUNNING_OR_NOT
def test_a_missing_port_is_named_and_its_devices_are_not_blamed(agent, site, tmp_path, is_running):
    site({"boiler": Request.reply}, is_running, {"serial": str(tmp_path / "ttyUSB9")})
    assert_failures(doctor(agent), {"port bus": "ttyUSB9 does not exist -> Plug the adapter in"})


@RUNNING_OR_NOT
def test_silent_garbled_and_refusing_units_each_get_their_own_fix(agent, site, is_running):
    scripts = {"well": Request.reply, "silent": lambda it: None, "garbled": bad_crc}
    site(scripts | {"refusing": lambda it: it.exception(2)}, is_running)
    expected = {
        "device silent": "no reply in 300ms -> .*swap A and B.*metergate scan bus",
        "device garbled": 'CRC.* -> Try framing = "8N1" in place of 115200 8E1',
        "device refusing": "exception 02.* -> It answers, but not for that register",
    }
    assert_failures(doctor(agent), expected)


@RUNNING_OR_NOT
def test_silent_and_garbled_dlt645_meters_are_told_apart(agent, closing, is_running):
    meter = Meter({"00010000": energies(1000)})
    bus = closing(Bus("serial", other=lambda raw: GARBAGE if b"\x68\x77" in raw else meter(raw)))
    addresses = {"well": ADDRESS, "silent": "000000000055", "garbled": "000000000077"}
    agent.configure(
        links={"bus": bus.link | {"protocol": "dlt645", "timeout": "300ms"}},
        devices={
            name: {"link": "bus", "address": it, "read": ["energy"]}
            for name, it in addresses.items()
        },
    )
    if is_running:
        agent.start()
    expected = {"device silent": "no reply.* -> .*swap A and B", "device garbled": "-> Try framing"}
    assert_failures(doctor(agent), expected)


@RUNNING_OR_NOT
def test_a_refused_broker_is_named(agent, is_running):
    address = f"127.0.0.1:{free_port()}"
    agent.configure(kafka={"brokers": address})
    if is_running:
        agent.start()
    assert_failures(doctor(agent), {f"kafka.connection {address}": "refused.* -> .*Check the port"})


def test_a_missing_topic_is_named_and_not_created(agent, kafka):
    agent.configure(kafka)
    expected = {f"kafka.topic {RAW_TOPIC}": "does not exist -> Have the platform create it"}
    for _ in range(2):
        assert_failures(doctor(agent), expected)


@RUNNING_OR_NOT
def test_a_nearly_full_disk_is_named(agent, is_running):
    disk = agent.mount_disk()
    agent.configure().start()
    if not is_running:
        agent.stop()
    assert_failures(doctor(agent), {})
    (disk.directory / "old.log").write_bytes(b"x" * (40 << 20))
    assert_failures(doctor(agent), {f"disk {agent.data_dir}": "nearly full.* -> Free some room"})


def test_a_changed_file_and_a_bad_one_are_named(agent):
    agent.configure().start().configure(journal={"commit_interval": "1s"})
    assert "metergate reload" in doctor(agent)["agent"]["fix"]
    agent.configure(journal={"comit_interval": "1s"})
    assert_failures(doctor(agent), {"config": "comit_interval.* -> Correct the file"})


@RUNNING_OR_NOT
@pytest.mark.parametrize("place", ["inline", "metergate.env"])
def test_the_bundle_holds_no_secret(agent, tmp_path, place, is_running):
    secrets = []

    def secret(value=None):
        secrets.append(value or f"hush-hush-{len(secrets):06}")
        return secrets[-1] if place == "inline" else f"${{S{len(secrets)}}}"

    def local():
        return f"127.0.0.1:{free_port()}"

    login = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN"}
    login |= {"sasl.username": "gateway", "sasl.password": secret()}
    ctwing = {key: secret() for key in ["secret", "app_key", "app_secret", "master_key"]}
    onenet = {"token": secret(), "access_key": secret(base64.b64encode(b"access-key").decode())}
    cloud = {"product_id": 1, "base_url": f"http://{local()}"}
    links = {
        "net": {"protocol": "dlt376", "listen": local()},
        "radio": {"protocol": "lorawan-udp", "listen": local(), "region": "CN470"},
        "feed": {"protocol": "tts", "connect": local(), "username": "app", "password": secret()},
        "ctwing": {"protocol": "ctwing", "listen": local()} | cloud | ctwing,
        "onenet": {"protocol": "onenet", "listen": local()} | cloud | onenet,
    }
    sensor = {"link": "radio", "profile": "milesight-em300-th"}
    session = {"nwk_s_key": secret("1b" * 16), "app_s_key": secret("2c" * 16)}
    agent.configure(
        http={"listen": local(), "token": secret(), "read_token": secret()},
        kafka={"brokers": local(), "properties": login},
        links=links,
        terminals={"yard": {"link": "net", "address": "4403-7", "password": secret()}},
        devices={
            "otaa": sensor | {"address": "a840410000000001", "app_key": secret("3d" * 16)},
            "abp": sensor | {"address": "a840410000000002", "dev_addr": "26011bda"} | session,
        },
        text=f"# It used to be {secrets[0]}\n",
    )
    if place != "inline":
        (tmp_path / place).write_text("".join(f"S{n}={it}\n" for n, it in enumerate(secrets, 1)))
    if is_running:
        agent.start()
    checks = doctor(agent, "--bundle", tmp_path / "good.json")
    bundle = json.loads((tmp_path / "good.json").read_text())
    assert bundle["configuration"]["links"]["feed"]["connect"] == links["feed"]["connect"]
    assert len(bundle["checks"]) >= len(checks) and bundle["version"]
    assert not is_running or bundle["status"]["running"]

    agent.config.write_text(agent.config.read_text().replace('"password"', '"pasword"'))
    assert_failures(doctor(agent, "--bundle", tmp_path / "bad.json"), {"config": "pasword"})
    shown = f"{checks}{bundle}{(tmp_path / 'bad.json').read_text()}".lower()
    assert [it for it in secrets if it.lower() in shown] == []


def test_a_bundle_never_replaces_a_file(agent):
    before = agent.configure().config.read_text()
    answer = agent.cli("doctor", "--bundle", agent.config)
    assert answer.returncode == 1 and "cannot create" in answer.stderr
    assert agent.config.read_text() == before


def test_the_plain_report_puts_each_fix_under_its_fault(agent, site):
    site({"boiler": lambda it: None})
    answer = agent.cli("doctor")
    assert re.search(r"^FAIL  device boiler: .*no reply.*\n +-> Check its", answer.stdout, re.M)
    assert answer.returncode == 1 and "Failed: 1." in answer.stdout and "\x1b" not in answer.stdout


@RUNNING_OR_NOT
def test_faults_and_fixes_follow_the_language(agent, site, is_running):
    scripts = {"a": lambda it: None, "b": bad_crc, "c": lambda it: it.exception(2)}
    kafka = {"brokers": f"127.0.0.1:{free_port()}"}
    site(scripts, is_running, gateway={"language": "zh"}, kafka=kafka)
    report = agent.cli("doctor").stdout
    assert "4 项故障" in report
    assert len(re.findall("^故障  .*：.*[一-鿿].*\n +-> .*请", report, re.M)) == 4, report
    assert not re.findall("[A-Za-z]+ [a-z]+", re.sub("`.*?`|systemctl.*", "", report)), report
