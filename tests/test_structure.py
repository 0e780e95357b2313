"""The shape of the source, as docs/architecture.md gives it."""

import collections
import graphlib
import re
import subprocess

import pytest

from harness import REPOSITORY


def imports(root):
    """By each top-level module, the others that it names."""
    found = collections.defaultdict(set)
    for file in root.rglob("*.rs"):
        module = file.relative_to(root).parts[0].removesuffix(".rs")
        for names in re.findall(r"crate::(\{[^;]*\}|\w+)", file.read_text()):
            found[module] |= set(re.findall(r"\w+", names)) - {module}
    return found


@pytest.mark.parametrize("root", ["src", "crates/core/src", "hub/src"])
def test_imports_run_one_way(root):
    order = list(graphlib.TopologicalSorter(imports(REPOSITORY / root)).static_order())
    assert len(order) > 5 and order[-1] in ("cli", "protocol")


def test_only_the_registry_reaches_into_a_protocols_folder():
    drivers = REPOSITORY / "src" / "drivers"
    inside = re.compile(rf"drivers::({'|'.join(it.name for it in drivers.glob('*/'))})\b")
    others = [it for it in (REPOSITORY / "src").rglob("*.rs") if drivers not in it.parents]
    assert others and [it for it in others if inside.search(it.read_text())] == []


def agent_sources():
    """The agent's Rust by file, without its tests and comments."""
    for file in [*REPOSITORY.glob("src/**/*.rs"), *REPOSITORY.glob("*/*/src/**/*.rs")]:
        name = str(file.relative_to(REPOSITORY))
        if not re.search(r"test|simulation|vectors", name):
            code = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", file.read_text())[0]
            yield name, re.sub(r"(?m)^\s*//.*", "", code)


def test_no_error_of_ours_is_in_english_alone():
    """Our own types take only a `Text`. These libraries would take a string too."""
    takers = r"#\[error\(|\b(?:bail|anyhow)!\(|[._]context\((?:\|\| )?|\bensure!\([^;\"]*?,"
    plain = re.compile(rf'(?:{takers})\s*(?:format!\(\s*)?"((?:\{{\w*\}}|[^"])*)"')
    found = {(name, it) for name, code in agent_sources() for it in plain.findall(code)}
    # The last is the message of the MQTT library, whose Chinese is in outside.txt.
    wordless = r"\{[\w:?]*\}|\[\w+\]|--\w+|Connection refused, return code: `\{0\}`"
    assert found and [it for it in found if not re.fullmatch(wordless, it[1])] == []


def test_at_most_three_files_outside_the_drivers_name_a_protocol():
    """`point-table` is left out: it makes Modbus profiles, and nothing else."""
    protocol = re.compile(r"(?i)modbus|dl/?t ?\d|lorawan|mqtt|nb-?iot|onenet|ctwing")
    theirs = ("src/drivers/", "protocols/", "crates/point-table/")
    others = [name for name, _ in agent_sources() if not name.startswith(theirs)]
    naming = [name for name in others if protocol.search((REPOSITORY / name).read_text())]
    assert 1 <= len(naming) <= 3, naming


@pytest.mark.parametrize("crate", ["core", "journal"])
def test_the_data_path_is_built_without_codecs_or_http(crate):
    tree = ["cargo", "tree", "--locked", "--edges=normal", "--prefix=none"]
    listed = subprocess.check_output([*tree, f"--package=metergate-{crate}"], cwd=REPOSITORY)
    used = {line.split()[0] for line in listed.decode().splitlines()}
    codecs = {f"metergate-{it.name}" for it in REPOSITORY.glob("protocols/*")}
    assert "metergate-telemetry" in used and not used & (codecs | {"axum", "hyper", "clap"})
