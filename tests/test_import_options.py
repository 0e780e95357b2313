"""`import`: a table with two readings is refused, and the options that it names settle it."""

import shlex
import tomllib

import pytest

from harness.agent import metergate
from harness.text import CHINESE

# The table, the options that its refusal must name, and the points that they give.
AMBIGUOUS = {
    "offsets of five digits": (
        "name,address,fc\na,35100,3\nb,35101,3",
        ["--addresses wire"],
        [{"register": "holding:0x891C"}, {"register": "holding:0x891D"}],
    ),
    "numbers far from the start": (
        "name,address\na,43001",
        ["--addresses modicon"],
        [{"register": "holding:0x0BB8"}],
    ),
    "a first register of 40000": (
        "name,address,fc\na,40000,3\nb,40001,3",
        ["--addresses wire"],
        [{"register": "holding:0x9C40"}, {"register": "holding:0x9C41"}],
    ),
    "unmarked hex": (
        "name,address,fc\na,2009,3\nb,200A,3",
        ["--addresses hex"],
        [{"register": "holding:0x2009"}, {"register": "holding:0x200A"}],
    ),
    "factors that divide": (
        "名称,地址,倍率\na,40001,100\nb,40002,1\nc,40003,10\nd,40004,0.1",
        ["--factor divide"],
        [{"scale": 0.01}, {"scale": None}, {"scale": 0.1}, {"scale": 10}],
    ),
    "a gain that multiplies": (
        "name,address,gain\na,40001,0.5\nb,40002,0",
        ["--factor multiply"],
        [{"scale": 0.5}, {"scale": None}],
    ),
    "decimals": (
        "name,address,小数位\na,40001,2\nb,40002,0",
        ["--column decimals=小数位"],
        [{"scale": 0.01}, {"scale": None}],
    ),
    "an offset": (
        "name,address,offset\na,40001,-40",
        ["--column offset=offset"],
        [{"offset": -40}],
    ),
    "a column that does not matter": (
        "name,address,CT Ratio\na,40001,40",
        ['--column ignore="CT Ratio"'],
        [{"scale": None}],
    ),
    "several units": (
        "name,slave,address\na,1,40001\nb,02,40001\nname,slave,address\nc,0x01,40002",
        ["--unit-id 1"],
        [{"name": "a"}, {"name": "c"}],
    ),
    "a number beside an address": (
        "name,Register,Address,fc\na,3000,2999,3",
        ["--column register=Address"],
        [{"register": "holding:0x0BB7"}],
    ),
    "no header": (
        "ref,a,40001,f32\nref,b,40003,i16",
        ["--column name=B --column register=C --column type=D"],
        [{"name": "a", "type": "f32"}, {"name": "b", "type": "i16"}],
    ),
    "no types": (
        "name,address\na,30001\nb,30003\nc,30005",
        ["--type f32"],
        [{"type": "f32"}] * 3,
    ),
    "little-endian": (
        "name,address,type,order\na,40001,f32,little\nb,40003,f32,big",
        ["--order"],
        [{"order": "CDAB"}, {"order": None}],
    ),
    "two words for an order": (
        "name,address,type,order\na,40001,f32,3412\nb,40003,f32,4321",
        ["--order 3412", "--order 4321"],
        [{"order": "CDAB"}, {"order": "DCBA"}],
    ),
    "merged cells": (
        "name,address,type,scale\nUa,40001,i16,0.1\nUb,40002,,",
        ["--empty above"],
        [{"type": "i16", "scale": 0.1}] * 2,
    ),
    "a factor in a footnote": (
        "name,address\na,40001\nAll values are x10",
        ["--formula x/10"],
        [{"scale": 0.1}],
    ),
    "halves": (
        "name,address,type,unit\nPower H,40001,i16,0.1W\nPower L,40002,u16,0.1W",
        ["--pairs join"],
        [{"name": "Power", "type": "i32", "scale": 0.1}],
    ),
    "all four tables": (
        "name,address,type,writable\na,1,f32,no\nb,1,f32,yes\nc,1,bool,no\nd,1,bool,yes",
        ["--function"],
        [{"register": f"{it}:0x0001"} for it in ["input", "holding", "discrete", "coil"]],
    ),
}
VALUES = {
    "--order": "--order CDAB",
    "--order 3412": "--order 3412=CDAB",
    "--order 4321": "--order 4321=DCBA",
    "--function": "--function by-access",
}


@pytest.fixture
def run(tmp_path):
    def run(table, options=""):
        (tmp_path / "table").write_text(table + "\n")
        return metergate("import", tmp_path / "table", *shlex.split(options))

    return run


def points(answer):
    assert answer.returncode == 0, answer.stderr
    return tomllib.loads(answer.stdout)["points"]


@pytest.mark.parametrize("kind", AMBIGUOUS)
def test_the_refusal_names_what_settles_it(run, kind):
    table, options, expected = AMBIGUOUS[kind]
    # Skipping the row that shows the doubt would leave the others misread.
    for extra in ["", "--skip-bad-rows", "--language zh"]:
        answer = run(table, extra)
        assert (answer.returncode, answer.stdout) == (1, ""), answer.stderr
        assert all(it in answer.stderr for it in options), answer.stderr
    assert all(CHINESE.search(line[3:]) for line in answer.stderr.splitlines())
    found = points(run(table, " ".join(VALUES.get(it, it) for it in options)))
    assert [
        {key: point.get(key) for key in wanted}
        for point, wanted in zip(found, expected, strict=True)
    ] == expected


def test_a_function_for_the_table_is_not_dropped_in_silence(run):
    table = "name,address\na,30001"
    assert "--addresses wire" in run(table, "--function 03").stderr
    assert points(run(table, "--function 03 --addresses wire"))[0]["register"] == "holding:0x7531"
    flags = "name,address,type,writable\na,1,f32,no\nb,9,bool,yes"
    assert "--function by-access" in run(flags, "--function 03").stderr


def test_bad_rows_are_named_and_the_rest_are_kept(run):
    rows = ["a,40001,u16", "b,40002,f32", "c,40003,u16", "d,40010,word32", "a,40020,u16"]
    table = "\n".join(["name,address,type", *rows])
    refused = run(table)
    assert refused.returncode == 1 and "--skip-bad-rows" in refused.stderr.splitlines()[-1]
    answer = run(table, "--skip-bad-rows")
    assert [it["name"] for it in points(answer)] == ["a", "a holding:0x0013"]
    left_out = [it.split(",")[0] for it in answer.stderr.splitlines() if "left out: row" in it]
    assert left_out == [f"note: left out: row {it}" for it in [3, 4, 5]]
    assert len(points(run(table, "--skip-bad-rows --allow-overlaps --type word32=u32"))) == 5
    assert run("name,address,type\nd,40010,word32", "--skip-bad-rows").returncode == 1


def test_half_of_a_value_is_never_kept(run):
    table = "name,address,type\nE high word,40001,int\nE low word,40002,u16\nv,40003,u16"
    assert [it["name"] for it in points(run(table, "--skip-bad-rows"))] == ["v"]
    mixed = "name,address\nE H,40001\nE L,40002\nGrid high,40003\nGrid low,40004"
    assert [it["name"] for it in points(run(mixed, "--pairs join --skip-bad-rows"))] == ["E"]


def test_titles_in_any_language_can_be_chosen(run):
    table = "Grandeur;Registre;Bas;Haut\ntension;2;0;300,5"
    options = "--column name=grandeur --column register=B --column min=Bas --column max=Haut"
    [point] = points(run(table, options + " --function 04 --addresses from-1 --base 100"))
    assert (point["register"], point["min"], point["max"]) == ("input:0x0065", 0, 300.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--column scale=Gain", 'no column "Gain"'),
        ("--column scale=Z", 'no column "Z"'),
        ("--column colour=name", "KEY is one of"),
        ("--unit-id 3", "no unit"),
        ("--type int=huge", "WORD=TYPE"),
    ],
)
def test_an_option_that_fits_nothing_is_refused(run, options, cause):
    answer = run("name,address,slave\na,40001,1", options)
    assert answer.returncode and cause in answer.stderr
