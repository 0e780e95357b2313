"""The shape of the source, as docs/architecture.md gives it."""

import collections
import graphlib
import re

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


@pytest.mark.parametrize("root", ["src", "hub/src"])
def test_imports_run_one_way(root):
    assert list(graphlib.TopologicalSorter(imports(REPOSITORY / root)).static_order())[-1] == "cli"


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
