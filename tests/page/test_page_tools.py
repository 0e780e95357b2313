"""Commissioning from the local page."""

import json

import openpyxl

from harness import until
from harness.plaza import MARKUP, TOKENS, midnight
from harness.relay_meter import PASSWORD


def test_a_ledger_from_excel_is_shown_and_then_applied(plaza, page, tmp_path):
    plaza.configure().start()
    page.enter(plaza.url, "tools", "ledger")
    page.click("#csv")
    lines = page.downloaded("gw-01-ledger.csv").read_text("utf-8-sig").splitlines()
    edited = [it.replace("Book shop", "书店") for it in lines if not it.startswith("shop-3")]
    ledger = tmp_path / "台账.csv"
    ledger.write_text("\r\n".join(edited), "gbk")
    before = plaza.agent.cli("check", "--json").stdout

    page.upload("#file", ledger)
    page.until_text("#proposal", "台账.csv")
    until(lambda: page.evaluate("document.querySelector('[name=encoding]').value") == "gbk", "GBK")
    page.type(".other-token", TOKENS["config_token"])
    page.click("#check")
    page.until_text("#changes", "shop-2")
    assert page.texts("#changes li") == ["Removed shop-3", "Changed shop-2 name Book shop → 书店"]
    assert plaza.agent.cli("check", "--json").stdout == before
    page.click("#apply")
    page.until_text("dialog", "no longer read: 1")
    page.confirm()
    page.click("#applied a")
    page.until_text("#devices", "书店")
    assert MARKUP in page.texts("#devices td a") and "Bakery" not in page.texts("#devices td a")
    assert plaza.agent.cli("check").returncode == 0
    assert plaza.api().run("flat-1", "relay", to="trip")["state"] == "succeeded"


def test_a_meter_that_a_scan_finds_is_added_and_read(plaza, page):
    plaza.configure(devices={}).start()
    page.enter(plaza.url, "tools", "scan", token="config_token")
    page.choose("[name=link]", "rs485-2")
    page.type("#addresses", plaza.lift.address)
    page.click("#scan button.primary")
    page.until_text("#finds", "New")
    page.click("#check")
    page.until_text("#changes", "Added")
    page.click("#apply")
    page.confirm()
    page.click("#applied a")
    page.until_text("#devices", "92.79 kWh")


def test_the_report_and_the_bundle_are_downloaded(plaza, page):
    plaza.configure(dead=False).live_through(midnight(11, 1)).start(midnight(12, 1))
    page.enter(plaza.url, "report")
    page.until_text("#balances", "864.00 kWh 2.91 %")
    page.click("#xlsx")
    sheet = openpyxl.load_workbook(page.downloaded("gw-01-2026-11.xlsx")).active
    assert 11520 in next(row for row in sheet.values if row[0] == "shop-1")
    page.choose("[name=month]", "2026-10")
    page.until_text(".legend", "Nothing was read at the start")

    page.go("tools")
    page.click("#bundle")
    text = page.downloaded("gw-01-support-2026-12-01.json").read_text()
    assert not any(secret in text for secret in [PASSWORD, *TOKENS.values()])
    bundle = json.loads(text)
    assert bundle["status"]["running"] and "shop-1" in bundle["configuration"]["devices"]
    assert {"check": "agent", "result": "ok", "message": "running"} in bundle["checks"]
