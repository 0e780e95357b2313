"""The table of sites and the template, as people write them."""

import json
import re
import zipfile

import pytest

from harness import REPOSITORY
from harness.agent import metergate
from harness.fleet import write_files


def sign(signer, folder, table, files):
    write_files(folder, {"sites.csv": table} | {f"t/{name}": it for name, it in files.items()})
    options = ["--sites", folder / "sites.csv", "--template", folder / "t", "-o", folder / "b.zip"]
    return signer.run("sign", "--key", signer.private_key, "--number", 1, *options, check=False)


def files_of(folder, gateway):
    with zipfile.ZipFile(folder / "b.zip") as bundle:
        return json.loads(bundle.read(f"gateways/tenant-demo/{gateway}/update.json"))["files"]


@pytest.mark.parametrize("guide", ["fleet.md", "fleet.zh.md"])
def test_the_guides_template_gives_valid_configurations(signer, tmp_path, guide):
    blocks = re.findall(
        r"(?s)```(?:toml|csv)\n(.*?)```", (REPOSITORY / "docs/guide" / guide).read_text()
    )
    _, template, table = blocks
    files = {"metergate.toml": template.replace("RW...", signer.key)}
    assert sign(signer, tmp_path, table, files).returncode == 0
    write_files(tmp_path / "box", files_of(tmp_path, "gw-02"))
    assert "baud = 2400" in (tmp_path / "box/metergate.toml").read_text()
    assert metergate("--config", tmp_path / "box/metergate.toml", "check").returncode == 0


def test_values_stay_text_and_a_site_gets_only_its_own_files(signer, tmp_path):
    table = '\ufeff网关,租户,名称\r\ngw-1,tenant-demo,"a ""b"" ${C} \\"\r\ngw-10,tenant-demo,x\r\n'
    files = {"a.toml": 'name = "{{ 名称 }}"', "sites/gw-1/b.toml": "", "sites/gw-3/c.toml": ""}
    answer = sign(signer, tmp_path, table, files | {"metergate.env": "A=secret", ".a.toml": "?"})
    assert "such as gw-3" in answer.stderr
    assert files_of(tmp_path, "gw-1") == {"a.toml": r'name = "a \"b\" $${C} \\"', "b.toml": ""}
    assert files_of(tmp_path, "gw-10") == {"a.toml": 'name = "x"'}


@pytest.mark.parametrize(
    ("table", "name", "cause"),
    [
        ("gateway;tenant;ct\na;t;9.600\n", "a.toml", "may part thousands"),
        ("gateway,tenant,ct\na,t,N/A\n", "a.toml", 'check the column "ct"'),
        ("gateway,tenant,ct\na,t,\n", "a.toml", 'no value for "ct"'),
        ("gateway,tenant,ct\na,t,1\na,t,2\n", "a.toml", "listed twice"),
        ("gateway,tenant,ct\na,t,1\na,u,2\n", "sites/a/a.toml", "two tenants"),
        ("gateway,tenant,ct\na,t,1\n", "a.TOML", "small letters"),
        ("gateway,ct\na,1\n", "a.toml", "needs the columns"),
    ],
)
def test_what_is_ambiguous_is_refused(signer, tmp_path, table, name, cause):
    answer = sign(signer, tmp_path, table, {name: "ct = {{ct}}\n"})
    assert answer.returncode == 1 and cause in answer.stderr and not (tmp_path / "b.zip").exists()
