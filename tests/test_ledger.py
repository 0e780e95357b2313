"""`import --devices` and `ledger`."""

import csv
import io
import tomllib
from datetime import datetime

import openpyxl
import pytest

from harness.billing import convert

HEADER = [
    "序号",
    "设备编号",
    "商户名称",
    "楼层",
    "链路",
    "通信地址",
    "型号",
    "表号",
    "互感器变比",
    "上级总表",
]
ROWS = [
    [1, "main", "总表", "1F", "tcp", 1, "DTSU666", "202601000001", "1000/5", None],
    [
        2,
        "shop-101",
        "𠮷野家, ${HOME}",
        "2F",
        "tcp",
        2,
        "Eastron SDM120",
        "002601000007",
        None,
        "总表",
    ],
    [3, "shop-102", "咖啡店", "2F", "bus", None, "DTZY71", 202601000008, 40, "main"],
]
DEVICES = {
    "main": {
        "name": "总表",
        "groups": ["1F"],
        "link": "tcp",
        "address": 1,
        "profile": "chint-dtsu666",
        "meter": "202601000001",
        "ct": "1000/5",
    },
    "shop-101": {
        "name": "𠮷野家, $${HOME}",
        "groups": ["2F"],
        "link": "tcp",
        "address": 2,
        "profile": "eastron-sdm120",
        "parent": "main",
        "meter": "002601000007",
    },
    "shop-102": {
        "name": "咖啡店",
        "groups": ["2F"],
        "link": "bus",
        "address": "202601000008",
        "parent": "main",
        "meter": "202601000008",
        "ct": 40,
    },
}


@pytest.fixture
def site(agent, tmp_path):
    links = {
        "tcp": {"protocol": "modbus-tcp", "connect": "127.0.0.1:1"},
        "bus": {"protocol": "dlt645", "connect": "127.0.0.1:2"},
    }
    agent.configure(links=links)
    agent.config.write_text('include = ["devices*.toml"]\n' + agent.config.read_text())
    return tmp_path / "devices.toml"


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def workbook(file, rows):
    book = openpyxl.Workbook()
    book.active.append(["某商场电表台账"])
    book.active.merge_cells("A1:J1")
    for row in rows:
        book.active.append(row)
    book.create_sheet("说明", 0).append(["每月更新"])
    book.save(file)
    return book


def take(agent, content, *options):
    file = agent.config.parent / "ledger.csv"
    file.write_bytes(content if isinstance(content, bytes) else as_csv(content).encode())
    return agent.cli("import", "--devices", file, *options)


def devices(answer):
    assert answer.returncode == 0, answer.stderr
    return tomllib.loads(answer.stdout)["devices"]


def test_a_ledger_is_the_same_however_it_is_saved(agent, site, tmp_path):
    rows = [["某商场电表台账"], [], HEADER, *ROWS, ["合计"]]
    padded = [[f" {it} " if it else "" for it in row] for row in rows]
    for text in [as_csv(rows), as_csv(rows, delimiter=";"), as_csv(padded, delimiter="\t")]:
        for variant in [text, "\ufeff" + text, text.replace("\r\n", "\n"), text.rstrip()]:
            assert devices(take(agent, variant.encode())) == DEVICES
    chinese = as_csv(rows).encode("gb18030")
    assert devices(take(agent, chinese, "--encoding", "gb18030")) == DEVICES
    assert "--encoding gbk" in take(agent, chinese).stderr
    english = [
        "No.",
        "Device ID",
        "Name",
        "Group",
        "Link",
        "Address",
        "Model",
        "Meter No.",
        "CT",
        "Parent",
    ]
    assert devices(take(agent, [english, *ROWS])) == DEVICES

    file = tmp_path / "ledger.xlsx"
    book = workbook(file, [HEADER, *ROWS])
    for merged in ["D4:D5", "E3:E4"]:
        book.worksheets[1].merge_cells(merged)
    book.save(file)
    for saved in [file, convert(file, "xlsx")]:
        answer = agent.cli("import", "--devices", saved)
        assert devices(answer) == DEVICES and '("序号") is ignored' in answer.stderr


@pytest.mark.parametrize(
    "column, value, cause",
    [
        ("通信地址", 1, "has the same address as main"),
        ("通信地址", 300, "0 to 255"),
        ("通信地址", None, "`address` is missing"),
        ("表号", "2.03E+11", "has lost digits"),
        ("表号", "203000000000", "has lost digits"),
        ("表号", "202601000001", "has the same meter number as main"),
        ("型号", "DDS1", "neither a file nor a built-in profile"),
        ("互感器变比", "10月5日", "is not a ratio"),
        ("链路", "tpc", "the nearest is `tcp`"),
        ("上级总表", "nobody", "is not the id of a device"),
        ("设备编号", None, "id is empty"),
        ("设备编号", "gw-01", "has this id too"),
    ],
)
def test_an_error_names_the_row_and_the_cause(agent, site, column, value, cause):
    rows = [list(it) for it in ROWS]
    rows[1][HEADER.index(column)] = value
    answer = take(agent, [HEADER, *rows], "-o", site)
    [error] = [it for it in answer.stderr.splitlines() if it.startswith("error")]
    assert cause in error and ("row 3" in error or "ledger.csv:3" in error)
    assert answer.returncode == 1 and not site.exists()


def test_what_a_workbook_has_spoilt_is_refused(agent, site, tmp_path):
    spoilt = [ROWS[0][:8] + [datetime(2026, 10, 5)], ROWS[1][:7] + [12345678901234567]]
    workbook(tmp_path / "ledger.xlsx", [HEADER, *spoilt])
    errors = agent.cli("import", "--devices", tmp_path / "ledger.xlsx").stderr
    assert "row 3, column I: holds a date" in errors and "row 4, column H" in errors


def test_a_header_of_two_rows_and_a_ratio_that_must_agree(agent, site):
    header = [["链路", "表号", "互感器", "", "倍率"], ["", "", "CT", "PT", ""]]
    row = ["bus", "202601000008", "200/5", "10kV/100V"]
    [(name, device)] = devices(take(agent, [*header, [*row, 4000]])).items()
    assert (name, device["ct"], device["pt"]) == ("bus-202601000008", "200/5", "10kV/100V")
    assert "CT times PT is 4000" in take(agent, [*header, [*row, 40]]).stderr


def test_it_shows_what_changes_and_keeps_what_it_has_no_column_for(agent, site):
    assert "Added: 3" in take(agent, [HEADER, *ROWS], "-o", site).stderr
    site.write_text(site.read_text().replace("ct = 40", 'ct = 40\ninterval = "5m"'))
    answer = take(agent, [HEADER, ROWS[0], [*ROWS[2][:8], "300/5", "main"]], "-o", site)
    assert "~ shop-102: ct 40 -> 300/5" in answer.stderr and "- shop-101" in answer.stderr
    assert "Added: 0, changed: 1, removed: 1, unchanged: 1." in answer.stderr
    changed = DEVICES["shop-102"] | {"ct": "300/5", "interval": "5m"}
    assert tomllib.loads(site.read_text())["devices"] == {
        "main": DEVICES["main"],
        "shop-102": changed,
    }
    assert agent.cli("check").returncode == 0
    before = agent.config.read_text()
    assert "holds more than devices" in take(agent, [HEADER, *ROWS], "-o", agent.config).stderr
    assert agent.config.read_text() == before


def test_a_password_is_kept_in_the_file_and_not_printed(agent, site):
    take(agent, [HEADER, *ROWS], "-o", site)
    site.write_text(site.read_text().replace("ct = 40", 'ct = 40\npassword = "830471"'))
    shown = take(agent, [HEADER, *ROWS])
    assert "830471" not in shown.stdout + shown.stderr and "--output keeps" in shown.stderr
    assert "830471" not in take(agent, [HEADER, *ROWS], "-o", site).stderr
    assert 'password = "830471"' in site.read_text()
    site.write_text(shown.stdout)
    assert "six digits" in agent.cli("check").stderr


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("name", ["ledger.xlsx", "ledger.csv"])
def test_the_sheet_that_is_written_back_changes_nothing(agent, site, tmp_path, name, language):
    header = [
        "设备编号",
        "名称",
        "链路",
        "表号",
        "电流变比",
        "安装日期",
        "装表示数",
        "拆表示数",
        "启用",
    ]
    old = [
        "shop",
        "=1+1",
        "bus",
        "000012345678",
        40,
        "2025/3/1",
        None,
        "energy_import=4410.25",
        "是",
    ]
    new = [
        "shop",
        "=1+1",
        "bus",
        "202699000008",
        "300/5",
        "2026年12月10日 14:30",
        "0.00",
        None,
        "是",
    ]
    closed = ["closed", None, "bus", "202699000008", None, None, None, None, "否"]
    assert take(agent, [header, new, old, closed], "-o", site).returncode == 0
    written = tomllib.loads(site.read_text())["devices"]
    assert written["shop"]["address"] == "202699000008" and written["closed"]["enabled"] is False
    assert written["shop"]["meters"] == [
        {
            "from": "2025-03-01",
            "number": "000012345678",
            "ct": 40,
            "closing": {"energy_import": 4410.25},
        },
        {"from": "2026-12-10T14:30", "number": "202699000008", "ct": "300/5", "opening": 0},
    ]
    assert agent.cli("ledger", tmp_path / name, "--language", language).returncode == 0
    answer = agent.cli("import", "--devices", tmp_path / name)
    assert devices(answer) == written and "changed: 0, removed: 0, unchanged: 2" in answer.stderr
    undated = [header[:5], [*new[:4], 80]]
    assert "needs a row of its own with a date" in take(agent, undated).stderr


def test_footers_are_skipped_and_no_ratio_is_lost_in_a_header(agent, site):
    header = [["链路", "表号", "互感器", "", ""], ["", "", "CT比", "PT比", "说明"]]
    footers = [["合计", 202601000008, 40], ["制表人：张三", "", "日期：2026-12-01"]]
    rows = [*header, ["bus", "202601000008", "40倍", "×100", "新装"], *footers]
    [device] = devices(take(agent, rows)).values()
    assert (device["ct"], device["pt"]) == (40, 100)


def test_rows_with_one_id_must_look_like_one_device(agent, site):
    header = ["设备编号", "名称", "链路", "表号", "电流变比", "安装日期", "示数类型"]
    old = ["shop", "书店", "bus", "202601000007", 40, "2025-03-01", "二次"]

    def new(name="书店", ct=40):
        return ["shop", name, "bus", "202699000008", ct, "2026-12-10", "一次"]

    assert "looks like another device" in take(agent, [header, old, new(name="花店")]).stderr
    assert "lacks a ratio that row 2 has" in take(agent, [header, old, new(ct=None)]).stderr
    assert "is below 1" in take(agent, [header, old, new(ct="5/200")]).stderr
    assert take(agent, [header, old, new()], "-o", site).returncode == 0
    shop = tomllib.loads(site.read_text())["devices"]["shop"]
    assert [it["values"] for it in shop["meters"]] == [
        "secondary",
        "primary",
    ] and "values" not in shop
    assert "202601000007 is no longer listed" in take(agent, [header, new()]).stderr
