"""Every screen of the local page, empty, full and failing, in a real browser.

With METERGATE_SCREENSHOTS set to a folder, each is saved there.
"""

import os
from datetime import timedelta
from pathlib import Path

import pytest

from harness import until
from harness.browser import DESKTOP, ENTER, ESCAPE, PHONE, TAB
from harness.plaza import BOILER, COUNTER, FLOW, MARKUP, ODD_ID, TOKENS, midnight
from harness.proxy import Proxy

# Keys of the configuration, terms that Chinese engineers leave as they are, and the site's names.
OWN_WORDS = ["connect_delay", "[kafka]", "modbus-tcp", "eMMC", "DescribeConfigs", "broker", "1.csv"]
OWN_WORDS += [MARKUP, *(it["name"] for it in BOILER)]


class Tour:
    """Looks at each screen at both widths."""

    def __init__(self, page, language):
        self.page, self.language = page, language

    def say(self, english, chinese):
        return chinese if self.language == "zh" else english

    def check(self, name, selector, english, chinese=None):
        page = self.page
        page.until_text(selector, self.say(english, chinese or english))
        for width, size in {"phone": PHONE, "desktop": DESKTOP}.items():
            page.resize(*size)
            until(lambda: not page.is_too_wide(), f"{name} to fit a {width}", 5)
            if folder := os.environ.get("METERGATE_SCREENSHOTS"):
                page.screenshot(Path(folder) / f"{self.language}-{width}-{name}.png")
            assert page.accessibility_faults() == [], (name, width)
            if self.language == "zh":
                assert page.english(OWN_WORDS) == [], (name, width)
            else:
                shown = page.evaluate("document.querySelector('main').innerText")
                assert [it for it in shown.replace("中文", "") if "\u4e00" <= it <= "\u9fff"] == []


@pytest.fixture(params=["en", "zh"])
def tour(request, page):
    return Tour(page, request.param)


def test_a_working_site(plaza, page, tour, broker, tmp_path):
    plaza.configure(language=tour.language, dead=False)
    plaza.live_through(midnight(11, 1), midnight(11, 30), midnight(12, 1), midnight(12, 2))
    plaza.configure(broker, tour.language).start(midnight(12, 2) + timedelta(hours=10))
    page.enter(plaza.url, token="control_token")
    tour.check("overview", "#problems", "Offline: Bakery", "离线： 二层面包房")
    page.go("devices")
    tour.check("devices", "#devices", "kWh")
    page.click("#bulk")
    page.choose("[name=order]", "relay trip")
    tour.check("bulk-dialog", "dialog", "8 devices", "8 台设备")
    page.choose("[name=order]", "read")
    page.confirm()
    tour.check("bulk", "#task-state", "Partly done", "部分成功")
    page.go("devices", "shop-1")
    tour.check("device", "#meters", "202600000342")
    page.go("devices", "shop-1", "history")
    page.until_text("#course figcaption", "kW")
    tour.check("history", "#days figcaption", "384.00 kWh")
    page.go("devices", "shop-1", "frames")
    page.click("#frames li:nth-child(2) summary")
    tour.check("frames", "#frames pre", "Unit: 2", "从站地址：2")
    page.go("devices", "flat-1", "commands")
    tour.check("commands", "#changing", "Cut the power", "跳闸")
    page.click("[data-order='relay trip']")
    tour.check("trip", "dialog h2", "Flat 301 (flat-1)", "公寓 301 (flat-1)")
    page.confirm()
    page.until_text("#task-state", tour.say("Done", "成功"))
    page.go("devices", "lift", "commands")
    for item in ("energy", "ratio", "status"):
        page.click(f"#reading [value={item}]")
    page.click("#reading button")
    tour.check("task", "[data-item=energy]", "3711.60 kWh")
    page.go("tasks")
    tour.check("tasks", "#tasks", "lift")
    page.go("events")
    tour.check("events", "#events", "Went offline", "离线")
    page.go("report")
    tour.check("report", "#usage", "11520.00 kWh")
    page.go("tools")
    page.click("#examine")
    tour.check("doctor", "#findings", "shop-3")
    page.go("tools", "scan")
    page.type("#addresses", "5-6")
    page.click("#scan button.primary")
    tour.check("scan", "#proposal", "config_token")
    page.go("tools", "ledger")
    ledger = tmp_path / "1.csv"
    ledger.write_text("ID,Link,Address,CT\nmain,rs485-1,1,5/200\n")
    page.upload("#file", ledger)
    page.type(".other-token", TOKENS["config_token"])
    page.click("#check")
    tour.check("ledger-refused", "#proposal [role=alert]", "5/200")
    ledger.write_text("ID,Link,Address,CT\nmain,rs485-1,1,60\n")
    page.upload("#file", ledger)
    page.click("#check")
    with page.in_the_dark():
        tour.check("ledger", "#changes", "CT 40 → 60", "电流变比 40 → 60")


def test_an_empty_site_through_a_refused_token_and_a_restart(plaza, page, tour):
    plaza.configure(language=tour.language, devices={}).start()
    page.open(plaza.url)
    if tour.language == "zh":
        page.click("#language")
    page.sign_in("错误")
    tour.check("refused", "#sign-in", "was refused", "令牌不正确")
    assert "gw-01" not in page.evaluate("document.body.textContent")
    page.sign_in(TOKENS["read_token"])
    tour.check("empty-overview", "#online", "0 / 0")
    for path, english, chinese in [
        ("devices", "No device is configured", "尚未配置设备"),
        ("tasks", "No tasks yet", "暂无任务"),
        ("report", "No device has a total", "没有可计费"),
        ("tools", "can only look and read", "只能查看和抄读"),
    ]:
        page.go(path)
        tour.check(f"empty-{path}", "main", english, chinese)
    page.go("devices", "gone")
    tour.check("no-device", "main", "no such device", "没有这台设备")

    page.go()
    plaza.agent.stop()
    tour.check("lost", "#lost", "not current", "已不是当前值")
    struck = "getComputedStyle(document.querySelector('#backlog .figure')).textDecorationLine"
    assert page.evaluate(struck) == "line-through"
    plaza.configure(language=tour.language).start()
    page.until_text("#online", "/ 8")
    until(lambda: not page.texts("#lost"), "the warning to go")
    assert page.evaluate(struck) == "none"

    config = plaza.agent.config
    config.write_text(config.read_text().replace(TOKENS["read_token"], "another"))
    assert plaza.agent.cli("reload").returncode == 0
    page.until_text("#sign-in", tour.say("was refused", "令牌不正确"))


def test_a_broker_outage_is_shown_and_moves_nothing(plaza, page, tour, broker, closing):
    proxy = closing(Proxy(broker))
    plaza.configure(proxy, tour.language, interval="1h").start()
    page.enter(plaza.url)
    page.until_text("#uplink", tour.say("Up", "正常"))
    page.click("[data-key='device shop-3'] a")
    tour.check("offline", "#standing", "Offline", "离线")
    page.back()
    page.resize(*PHONE)
    page.until_text("#problems", tour.say("Bakery", "面包房"))
    before = page.places("main a")
    until(lambda: plaza.agent.journal()["backlog"] == 0, "nothing to wait")
    proxy.refuse()
    page.until_text("#uplink b", tour.say("Down", "中断"))
    assert page.places("main a") == before
    page.click("[data-key=uplink] button")
    tour.check("outage", "dialog", "are sent when it is back", "自动补传")
    page.press(ESCAPE)
    proxy.restore()
    page.until_text("[data-key=uplink]", tour.say("This is over", "已恢复"))


def test_a_refused_configuration_is_shown(plaza, page, tour):
    plaza.configure(language=tour.language, interval="1h", dead=False).start().agent.stop()
    config = plaza.agent.config
    config.write_text(config.read_text().replace("commit_interval", "ZZZ"))
    page.enter(plaza.start().url)
    page.click("[data-key=config] button")
    page.until_text("dialog", "ZZZ")
    page.until_text("dialog", tour.say("The last good one is running", "上一份有效配置"))
    assert ("unknown key" in page.texts("dialog")[0]) == (tour.language == "en")


def test_it_needs_nothing_from_outside_and_no_token_is_in_a_url(plaza, page):
    plaza.configure().start()
    page.enter(plaza.url, "report")
    page.click("#csv")
    until(lambda: list(page.downloads.glob("gw-01-*.csv")), "the report")
    urls = page.evaluate("[location.href, ...performance.getEntries().map(it => it.name)]")
    urls = [it for it in urls if "://" in it]
    assert any("format=csv" in it for it in urls)
    assert all(it.startswith(plaza.url) and TOKENS["token"] not in it for it in urls)

    inline = "Object.assign(document.createElement('script'), {text: 'window.ran = 1'})"
    page.evaluate(f"document.head.append({inline})")
    assert page.evaluate("window.ran") is None
    [breach] = page.errors()
    assert "Content Security Policy" in breach

    page.click("#sign-out")
    page.evaluate("location.reload()")
    page.until_text("#sign-in", "Access token")


def test_values_are_live_exact_marked_and_never_markup(plaza, page):
    plaza.configure(interval="200ms").start()
    page.enter(plaza.url, "devices", ODD_ID)
    page.until_text("[data-point=counter] td", str(COUNTER))
    assert page.texts("h1") == page.texts("[data-point=label] td") == [MARKUP]
    assert page.texts("[data-point=energy_total] td") == ["123.45 kWh not multiplied"]
    plaza.boiler[FLOW] = b"\0\x12"
    page.until_text("[data-point=flow]", "18 m³/h")
    page.click("#read")
    page.until_text("[data-item=label]", MARKUP)
    for path in ("tasks", "devices", "events"):
        page.go(path)
        page.until_text(f"#{path}", ODD_ID)
        assert page.evaluate("document.querySelectorAll('main script, main img, i').length") == 0
    assert page.evaluate("window.ran") is None

    page.go("devices", "shop-2")
    page.until_text("[data-point=energy_import] td", "3711.60 kWh meter: 92.79")


def test_times_are_the_gateways(plaza, page):
    plaza.configure().start(midnight(12, 2) + timedelta(hours=4, minutes=39))
    page.enter(plaza.url)
    assert page.evaluate("new Date().getTimezoneOffset()") == 0
    page.until_text("main", "2026-12-02 04:39")
    page.until_text(".footer", "Asia/Shanghai, UTC+8")
    page.go("events")
    page.until_text("#events [data-column=time]", "04:39:")


def test_the_one_dead_meter_among_500_is_found_by_keyboard(plaza, page):
    plaza.modbus.script = lambda request: request.offset != 433 and request.reply()
    devices = {
        f"m-{it}": {
            "link": "rs485-1",
            "address": 201 if it == 433 else it % 200 + 1,
            "interval": "1s" if it == 433 else "1h",
            "groups": [f"g{it % 5}"],
            "points": [{"name": "p", "register": f"holding:{it}"}],
        }
        for it in range(500)
    }
    plaza.configure(devices=devices).agent.start()
    page.resize(*PHONE)
    page.enter(plaza.url)
    page.until_text("#online", "499 / 500")
    page.until_text("#problems a", "Offline: m-433")
    page.go("devices")
    page.until_text("#devices", "1–50 of 500")
    assert page.texts("#devices td a")[:3] == ["m-433", "m-0", "m-1"]
    page.click("[data-sort=name]")
    page.click("[data-sort=name]")
    page.choose("[name=group]", "g3")
    page.until_text("#devices", "1–50 of 100")
    assert page.texts("#devices td a")[0] == "m-498"

    page.type("[type=search]", "offline")
    page.until_text("#devices", "1 listed")
    for _ in range(12):
        page.press(TAB)
        if page.evaluate("document.activeElement.innerText") == "m-433":
            break
    page.press(ENTER)
    page.until_text("#standing", "Offline")
    page.back()
    page.evaluate("location.reload()")
    page.until_text("#devices", "1 listed")
    assert page.evaluate("location.hash") == "#/devices?sort=-name&group=g3&q=offline"
