"""`import`: point tables as people save them, and the profiles that come out."""

import csv
import datetime
import io
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest

from harness.agent import metergate

ROOT = Path(__file__).parent.parent
CLEAN = """\
name,register,type,order,scale,unit
电压,30011,f32,ABCD,0.1,V
energy_import,40001,u32,CDAB,0.001,kWh
"""
SAVED = {
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": "Meter M3,,,,,\n\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
    "padding": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "synonyms": "单位,系数,字节序,数据类型,寄存器地址,功能码,名称\n"
    "V,0.10,abcd,FLOAT32,000AH,04,电压\n"
    "kWh,1E-3,CD AB,UINT32,0,03,energy_import\n",
}


@pytest.fixture
def imported(tmp_path):
    """Runs `import` on text or bytes, in a file whose name says nothing of its kind."""

    def run(content, *options):
        table = tmp_path / "table"
        table.write_bytes(content.encode() if isinstance(content, str) else content)
        return metergate("import", table, *options)

    return run


@pytest.fixture
def clean(imported):
    answer = imported(CLEAN)
    assert answer.returncode == 0
    assert all("has the standard name" in it for it in answer.stderr.splitlines())
    return answer.stdout


def rows(text):
    def typed(cell):
        return float(cell) if re.fullmatch(r"[\d.]+", cell) else cell

    return [list(map(typed, row)) for row in csv.reader(io.StringIO(text))]


def xlsx(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, content in sheets.items():
        sheet = book.create_sheet(name)
        for row in content:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def refusal(answer):
    assert (answer.returncode, answer.stdout) == (1, ""), answer.stderr
    return answer.stderr


def checked(agent, profile):
    (agent.config.parent / "profile.toml").write_text(profile)
    links = {"plc": {"protocol": "modbus-tcp", "connect": "127.0.0.1:1502"}}
    devices = {"meter": {"link": "plc", "address": 1, "profile": "profile.toml"}}
    answer = agent.configure(links=links, devices=devices).cli("check", "--all")
    assert answer.returncode == 0, answer.stderr
    return answer.stdout


@pytest.mark.parametrize("page", ["docs/guide/import.md", "docs/guide/import.zh.md"])
def test_the_manual(agent, tmp_path, page):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.S))
    (tmp_path / "meter.csv").write_text(blocks["csv"])
    answer = metergate(*blocks["sh"].split(">")[0].split()[1:], cwd=tmp_path)
    assert answer.stdout == blocks["toml"]
    assert re.search(r"column H .*备注.* ignored", answer.stderr)
    assert "holding:0x2006" in checked(agent, answer.stdout)


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_bytes(imported, clean, form):
    assert imported(SAVED[form]).stdout == clean


def test_gbk_needs_its_flag(imported, clean):
    assert "--encoding gbk" in refusal(imported(CLEAN.encode("gbk")))
    assert imported(CLEAN.encode("gbk"), "--encoding", "gbk").stdout == clean


def test_other_encodings(imported, clean):
    western = "name;register;unit\nRücklauf;40001;°C\n"
    assert "--encoding windows-1252" in refusal(imported(western.encode("cp1252")))
    answer = imported(western.encode("cp1252"), "--encoding", "windows-1252")
    assert answer.stdout == imported(western).stdout != ""
    assert imported(CLEAN.replace(",", "\t").encode("utf-16")).stdout == clean
    assert imported(CLEAN, "--encoding", "klingon").returncode == 2


def test_a_workbook_with_a_cover(imported, clean):
    assert imported(xlsx(cover=[["Meter M3"]], points=[[], *rows(CLEAN)])).stdout == clean


def test_two_tables_need_a_choice(imported, clean):
    book = xlsx(old=rows("name,register\nx,40001"), new=rows(CLEAN))
    assert re.search('"old", "new".*--sheet', refusal(imported(book)))
    assert '"old", "new"' in refusal(imported(book, "--sheet", "newer"))
    assert imported(book, "--sheet", "new").stdout == clean


@pytest.mark.parametrize("scale", [datetime.date(2026, 1, 10), "=1/10", "#REF!"])
def test_a_cell_that_lost_its_value(imported, scale):
    book = xlsx(points=[["name", "register", "scale"], ["a", 40001, scale]])
    assert "row 2, column C" in refusal(imported(book))


def test_all_problems_come_at_once(imported):
    table = "name,register,type,scale\na,40000,u16,1\n\nb,100,f33,0\na,40001,u16,1\n"
    places = [("2", "B"), ("4", "B"), ("4", "C"), ("4", "D"), ("5", "A")]
    english = refusal(imported(table))
    assert re.findall(r"row (\d), column (\w)", english) == places
    for reading in ["holding:0 ", "holding:40000", "holding:100", "input:100"]:
        assert reading in english
    chinese = refusal(imported(table, "--language", "zh"))
    assert re.findall(r"第 (\d) 行，(\w) 列", chinese) == places


def test_text_stays_text(agent, imported):
    names = ['a", writable = true, x = "', "${HOME}", "$${HOME}", "back\\slash", "# ] }"]
    table = [["name", "register"]] + [[name, 40001 + it] for it, name in enumerate(names)]
    listing = checked(agent, imported(xlsx(points=table)).stdout)
    assert all(f" {name} " in listing for name in names), listing


def test_check_accepts_every_type_and_the_extremes(agent, imported):
    kinds = "u16 i16 u32 i32 u64 i64 f32 f64 bcd bcd32 bcd64"
    kinds += " u48 i48 sm16 sm32 mod10k32 mod10k48 mod10k64"
    table = "name,register,type,order,scale,value offset,bit\n"
    table += "".join(f"{it},465533,{it},DCBA,1e-24,-40,\n" for it in kinds.split())
    table += f"{'n' * 64},465536,u16,BA,{'9' * 18},,\n"
    table += "text,30001,string(250),BADC,1,0,\nflag,40001,bit,,,,15\nrelay,00001,,CDAB,1,,\n"
    checked(agent, imported(table, "--allow-overlaps", "--factor", "multiply").stdout)


def test_a_workbook_that_unzips_too_far(imported):
    file = io.BytesIO(xlsx(points=rows(CLEAN)))
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/media/blank.bmp", bytes(33 << 20))
    assert "32 MiB" in refusal(imported(file.getvalue()))


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("config/profiles/*.toml")), ids=lambda it: it.stem
)
def test_check_accepts_the_shipped_profiles(agent, file):
    assert "energy_import" in checked(agent, file.read_text())


def test_a_table_without_functions_is_of_holding_registers_only_in_hex_and_with_a_note(tmp_path):
    table = tmp_path / "points.csv"
    table.write_text("名称,寄存器地址,数据类型\n电压,2006H,FLOAT32\n")
    answer = metergate("import", table)
    assert "holding:0x2006" in answer.stdout and "--function 04" in answer.stderr
    table.write_text("名称,寄存器地址,数据类型\n电压,2006H,FLOAT32\n电流,100,u16\n")
    assert metergate("import", table).returncode == 1
    answer = metergate("import", table, "--function", "04")
    assert answer.stdout.count('"input:') == 2 and "--function" not in answer.stderr


def test_sheets_that_all_name_one_large_part_are_not_searched(imported):
    file = io.BytesIO(xlsx(**{f"s{it}": [["a"]] for it in range(8)}))
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/large.xml", b" " * (5 << 20))
    assert "could be on any of the sheets" in refusal(imported(file.getvalue()))


def test_a_standard_name_is_offered_and_a_unit_that_cannot_be_converted_is_named(imported):
    names = [
        "正向有功总电能",
        "A相电压",
        "Phase B Current",
        "Import Active Energy",
        "heat_energy",
        "温度",
    ]
    table = "".join(f"{name},{40001 + it},GJ\n" for it, name in enumerate(names))
    notes = imported("name,register,unit\n" + table).stderr
    offered = re.findall(r"standard name (\w+):", notes)
    assert offered == ["energy_import", "voltage_a", "current_b", "energy_import"]
    assert "row 6: heat_energy is left out" in notes
