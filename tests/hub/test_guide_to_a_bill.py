"""From the hub's packages to the first bill, as the guide has it."""

import contextlib
import os
import re
import subprocess
from datetime import timedelta

import openpyxl
import pytest

from harness import REPOSITORY, TODAY, ZONE_NAME, connect, free_port, until
from harness.agent import exact_json
from harness.billing import TOTAL, totals_bus
from harness.hub import BINARY
from harness.root import Root

GUIDE = (REPOSITORY / "docs/guide/hub.md").read_text()


@pytest.mark.timeout(400)
def test_the_guide_leads_from_the_package_to_a_bill(tmp_path, broker, agent, closing):
    binary, dist = tmp_path / "metergate-hub", tmp_path / "dist"
    subprocess.run(["strip", "-o", binary, BINARY], check=True)
    command = [REPOSITORY / "scripts/package", "--hub", "--binary", binary, "--output", dist]
    subprocess.run(command, check=True, env=os.environ | {"DPKG_DEB_COMPRESSOR_TYPE": "none"})
    root, other = Root(tmp_path / "root"), Root(tmp_path / "other")
    root.dpkg("--force-depends", "--install", *dist.glob("*.deb"))
    subprocess.run(["tar", "-xf", *dist.glob("*.tar.gz"), "-C", tmp_path], check=True)
    other.run(*tmp_path.glob("metergate-hub_*/install"))
    notices = (other / "usr/local/share/doc/metergate-hub/third-party-notices").read_text()
    assert "tokio-postgres" in notices and "rumqttc" not in notices
    etc, port = root / "etc/metergate-hub", free_port()
    secrets = (etc / "hub.env").read_text()
    assert (
        re.fullmatch("HUB_TOKEN=[0-9a-f]{32}\n", secrets)
        and (etc / "hub.env").stat().st_mode & 0o77 == 0
    )
    assert secrets != (other / "etc/metergate-hub/hub.env").read_text()
    for place in root, other:
        verify = ["systemd-analyze", "verify", "--recursive-errors=no", f"--root={place.path}"]
        subprocess.run([*verify, "metergate-hub.service"], check=True)

    def here(text):
        return (
            text.replace(":9092", f":{broker.port}")
            .replace(":8660", f":{port}")
            .replace("/var/lib", f"{root.path}/var/lib")
        )

    config, catalog = re.findall(r"^```toml\n(.*?)^```", GUIDE, re.S | re.M)
    assert (etc / "hub.toml").read_text().endswith(config)
    (etc / "hub.toml").write_text(here(config))
    (etc / "catalog.toml").write_text(catalog)
    for name in ["telemetry.dlq", "telemetry.status"]:
        broker.topic(name)

    totals, first = {1: 0}, TODAY - timedelta(days=70)
    first, agent.keeps_defaults = first.replace(day=1), True
    last = (first + timedelta(days=32)).replace(day=1)
    device = {"link": "bus", "address": 1, "ct": 40, "points": [TOTAL]}
    sections = {"links": {"bus": closing(totals_bus(totals)).link}, "devices": {"shop-101": device}}
    agent.configure(broker, gateway={"timezone": ZONE_NAME, "trust_clock": True}, **sections)
    for count, (midnight, totals[1]) in enumerate([(first, 100_000), (last, 131_050)], 1):
        agent.start(midnight + timedelta(seconds=5))
        until(
            lambda count=count: (
                str(broker.topic().records()).count("day_end_energy_import") >= count
            ),
            "the closing",
        )
        agent.stop()

    hub, env = (
        [root / "usr/bin/metergate-hub", "--config", etc / "hub.toml"],
        dict([secrets.strip().split("=")]),
    )
    subprocess.run([*hub, "check"], env=env, check=True)
    with subprocess.Popen([*hub, "run"], env=env) as process, contextlib.ExitStack() as stack:
        stack.callback(process.kill)
        connect(port).close()
        script = here(re.findall(r"^```sh\n(ask.*?)^```", GUIDE, re.S | re.M)[0]).replace(
            "2026-11", f"{first:%Y-%m}"
        )

        def bill():
            options = {"env": env | {"PATH": os.environ["PATH"]}, "cwd": tmp_path, "text": True}
            text = subprocess.check_output(["bash", "-ec", script], **options)
            rows = exact_json(text[text.index('{"rows"') :])["rows"]
            return [(it["consumption"], it["flags"]) for it in rows] == [(12_420, [])]

        until(bill, "the bill")
    assert openpyxl.load_workbook(tmp_path / f"{first:%Y-%m}.xlsx").active["K2"].value == 12_420
