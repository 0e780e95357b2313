"""The console in Chromium: on the demo's site, and on a real gateway through faults."""

import csv
import json

import openpyxl
import pytest

from harness import until
from harness.browser import DESKTOP, ENTER, ESCAPE, PHONE, TAB
from harness.bus import Bus
from harness.console import Console, Demo
from harness.hub import TOKEN
from harness.proxy import Proxy
from harness.shops import new_meters, on_a_bus

TOPICS = {"command_topic": "commands", "result_topic": "results", "status_topic": "status"}
TOKENS = [
    {"token": "landlord-secret", "name": "rent office", "tenant": "tenant-demo", "control": True},
    {"token": "viewer", "tenant": "tenant-demo", "read_only": True},
]
MARKUP = '=1+1 <img src=x onerror=alert(1)> "it\'s" &amp;'
# Each with what shows that it has loaded.
SCREENS = {
    "gateways": "#gateways td",
    "gateways/park-tower-b?tenant=park": "#problems .finding",
    "gateways/park-canteen?tenant=park": "#losses td",
    "devices": "#devices .figure",
    "devices/shop-102?tenant=mall": "#history .mark",
    "devices/shop-102?tenant=mall&tab=usage": "#segments li",
    "devices/shop-102?tenant=mall&tab=details": "#meters td",
    "events": "#events td",
    "usage": "#rows td",
    "commands": "#commands td",
    "commands?tab=audit": "#audit td",
    "letters": "#letters td",
    "rollouts": "#rollouts td",
    "rollouts/1": "#members td",
}


@pytest.fixture
def demo(tmp_path, closing):
    return closing(Demo(tmp_path / "demo"))


@pytest.fixture
def console_of(tmp_path, closing):
    def start(server, size=DESKTOP):
        console = closing(Console(tmp_path / "browser", server.port))
        console.resize(*size)
        return console

    return start


def test_every_screen_of_the_demo_is_sound_at_both_widths_in_both_languages(demo, console_of):
    console = console_of(demo)
    demo.wait()
    console.open(console.url)
    console.until_text("#count-down", "1")
    faults = {}
    for at, (place, selector) in enumerate(SCREENS.items()):
        console.visit(place, selector)
        for language in ["zh", "en"]:
            console.speak(language)
            for size in [PHONE, DESKTOP]:
                console.resize(*size)
                # axe takes longest, so each screen has it once in each language and at each width.
                has_axe = (at + (language == "zh") + (size == PHONE)) % 2 == 0
                faults[place, language, size] = console.faults(has_axe)
    assert {key: it for key, it in faults.items() if it} == {}


def test_the_demo_shows_each_trouble_of_its_site(demo, console_of, tmp_path):
    console = console_of(demo)
    demo.wait()
    # Far from the gateways' zone.
    console.devtools("Emulation.setTimezoneOverride", timezoneId="America/Lima")
    console.open(console.url)
    for problem in ["down", "behind", "missing", "config_refused"]:
        console.until_text(f"#count-{problem} b", "1")
    console.click("#count-config_refused")
    until(lambda: console.texts("#gateways td a") == ["park-tower-b"], "the filter")
    console.click("#gateways td a")
    console.until_text("#problems", "unknown key intervall")
    console.back()
    until(lambda: console.texts("#gateways td a") == ["park-tower-b"], "the way back")

    def order(step, state):
        console.click(f"#{step}")
        console.click("dialog [type=submit]")
        console.until_text("#progress .badge", state)

    console.visit("rollouts/1", "#members td")
    until(lambda: "Waiting" not in console.texts("#members td .badge")[0], "the first offer")
    order("pause", "Paused")

    console.visit("devices/shop-104", "#history .mark", "No values")
    power = console.texts("[data-point=active_power] b")
    until(lambda: console.texts("[data-point=active_power] b") != power, "another value")
    console.visit("devices/shop-103", "#history .mark", "Corrected")
    console.visit("devices/shop-102", "#history .mark", "Meter changed (CT 20 → CT 30)")
    assert console.texts("#history .mark")[0].endswith(" 14:00")
    assert "UTC+8" in console.texts(".footer")[0]
    console.visit("gateways/park-workshop?tenant=park", "#facts", "Down")
    assert "Records waiting" not in console.texts("#facts")[0]
    console.visit("events?kind=alarms", "#events tr", "Chiller Alarm Not cleared")

    console.visit("events", "#events td")
    console.click("#events .to-right")
    console.until_text("#events td", "Agent started")
    assert "cursor=" in console.evaluate("location.hash")

    console.visit("usage", "#rows td")
    month = console.evaluate("document.querySelector('[name=month]').value")
    report = demo.api.call("GET", f"/v1/consumption?tenantId=mall&month={month}")[1]
    rows = {it["deviceId"]: it for it in report["rows"]}
    assert rows["shop-101"]["flags"] == []
    assert rows["shop-203"]["flags"] == ["meter_changed", "ratio_changed"]
    console.until_text("#rows tr", f"{rows['shop-203']['consumption']:,} kWh")
    console.until_text("#groups tr", f"Floor 1 {rows['floor-1']['consumption']:,} kWh")
    console.until_text("#total-energy_import", "1 has no figure")
    console.until_text("#balances", f"{report['balances'][0]['lossPercent']} %")
    console.until_text(".legend", "Nothing was read at the end")
    console.click("#download-xlsx")
    book = openpyxl.load_workbook(console.downloaded(f"mall-{month}.xlsx"))
    assert any("203 Sportswear" in row for row in book.active.values)
    earlier = console.evaluate("document.querySelector('[name=month] :checked + *').value")
    console.choose("[name=month]", earlier)
    console.until_text("#flagged", "Nothing to check")

    console.visit("commands", "#commands td")
    listed = console.texts("#commands [data-column=command]")
    demo.api.run("water-101")
    console.until_text("#commands .update:not(.unseen)", "Update list")
    assert console.texts("#commands [data-column=command]") == listed
    console.click("#commands .update")
    until(lambda: console.texts("#commands [data-column=command]")[1:] == listed, "the new row")
    console.click("#send")
    console.choose("dialog [name=group]", "Retail")
    console.choose("dialog [name=order]", "relay trip")
    assert console.evaluate("document.querySelector('dialog .danger').disabled")
    assert console.faults() == {}
    console.type("dialog [name=proof]", "6" + ENTER)
    console.until_text("#facts", "5 of 6 done")
    console.until_text("#results tr", "Car wash Failed The device is offline.")
    console.speak("zh")
    console.until_text("#results tr", "Car wash 失败 设备离线。")
    assert console.faults() == {}
    console.click("#retry")
    console.click("dialog .primary")
    console.until_text("#facts", "成功 0 / 1")

    console.visit("letters", "#letters td", "未知网关")
    console.click("#replay")
    console.click("dialog .primary")
    console.until_text("dialog .notice", "已重放 3 条死信，入库 2 条数据。未能入库：时间超前 1。")
    assert console.faults() == {}
    console.press(ESCAPE)
    until(lambda: console.texts("#letters .badge") == ["时间超前"], "the others to close")

    console.visit("rollouts/1", "#members td", "mall-1f")
    console.until_text("#members tr", "mall-1f mall 1（试点） 已生效")
    order("resume", "进行中")
    order("rollback", "已回退")
    assert console.english(["hub demo"]) == []

    demo.stop()
    assert list((tmp_path / "demo").iterdir()) == []


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_real_gateway_through_an_outage_a_restart_and_a_refused_token(
    hub, agent, broker, closing, console_of
):
    for name in TOPICS.values():
        broker.topic(name)
    proxy, meters = closing(Proxy(broker)), new_meters(1)
    hub.trust().configure(kafka=TOPICS | {"brokers": proxy.address}, http={"tokens": TOKENS})
    hub.start()
    console = console_of(hub, PHONE)
    console.open(console.url)
    console.speak("zh")
    console.sign_in("wrong")
    console.until_text("#sign-in .notice", "令牌不正确")
    assert console.faults() == {}
    console.sign_in("landlord-secret")
    console.until_text("#gateways td", "尚未收到心跳")
    for place in ["devices", "events", "usage", "commands", "commands?tab=audit", "letters"]:
        console.visit(place, ".empty")
        assert console.faults(axe=False) == {}, place
    for place, refusal in [("usage?group=none", "没有设备"), ("commands/none", "没有这条命令")]:
        console.visit(place, ".notice", refusal)
        assert console.faults(axe=False) == {}, place
    assert console.texts("header nav a")[-1] == "死信"

    keys = {"name": MARKUP, "groups": [MARKUP], "read": ["energy"], "interval": "1s", "ct": 40}
    sections = on_a_bus(closing(Bus("rtu-over-tcp")), meters, **keys)
    agent.configure(broker, kafka=TOPICS, **sections).start()
    until(lambda: hub.json("/v1/devices?search=onerror")["devices"], "the inventory")
    console.visit("devices", "#devices td a", MARKUP)
    console.type("[type=search]", "<img")
    until(lambda: "q=" in console.evaluate("location.hash"), "the search")
    console.click("#devices td a")
    console.until_text("h1", MARKUP)
    value = "[data-point=energy_import] .figure"
    console.until_text("[data-point=energy_import]", "0.01 kWh 刚刚 · 倍率 40")

    # The dialog is opened and confirmed by keyboard.
    console.evaluate("document.querySelector('.back').focus()")
    console.press(TAB + ENTER)
    console.choose("dialog [name=order]", "relay trip")
    console.until_text("dialog .notice", f"{MARKUP} (shop-001)")
    console.press(TAB * 3 + ENTER)
    console.until_text("[data-item=relay]", "合闸 → 跳闸")
    assert meters["shop-001"].orders == ["trip"] and console.faults() == {}
    until(lambda: hub.json("/v1/events?event=command")["events"], "the record of the change")
    console.visit("commands?tab=audit", "#audit tr", "hub rent office")
    assert console.faults(axe=False) == {}
    console.visit("usage", "#rows td a", MARKUP)
    console.click("#download-csv")
    until(lambda: list(console.downloads.glob("*.csv")), "the download")
    with next(console.downloads.glob("*.csv")).open(encoding="utf-8-sig") as file:
        assert any(f"'{MARKUP}" in row for row in csv.reader(file))
    assert console.evaluate("document.querySelectorAll('main img').length") == 0

    console.visit("devices/shop-001", value)
    top = "document.querySelector('#history').getBoundingClientRect().top"
    place = console.evaluate(top)
    proxy.refuse()
    console.until_text("#hub-problems", "实时值和网关状态已不是当前值")
    assert console.is_struck(value) and console.evaluate(top) == place and console.faults() == {}
    proxy.restore()
    until(lambda: not console.is_struck(value), "the broker")

    hub.stop()
    console.until_text("#lost", "连接已中断")
    assert console.is_struck(value) and console.evaluate(top) == place and console.faults() == {}
    hub.start()
    until(lambda: console.texts(value) and not console.texts("#lost"), "the hub")
    assert not console.is_struck(value)

    asked = console.evaluate("performance.getEntries().map(it => it.name).concat(location.href)")
    assert any("/v1/live" in it for it in asked) and "secret" not in json.dumps(asked)
    assert all(it.startswith(console.url) for it in asked if "://" in it)
    script = "document.createElement('script'), {text: 'window.ran = true'}"
    console.evaluate(f"void document.body.append(Object.assign({script}))")
    assert not console.evaluate("window.ran") and "Content Security Policy" in str(console.errors())
    assert json.load(hub.get("/console.json", TOKEN).getresponse()) == {"demoToken": None}

    hub.stop()
    hub.configure(kafka=TOPICS, http={"tokens": TOKENS[1:]}).start()
    console.until_text("#sign-in .notice", "令牌不正确")
    assert MARKUP not in console.evaluate("document.body.textContent")
    console.sign_in("viewer")
    console.click("#send")
    orders = "[...document.querySelector('[name=order]').options].map(it => it.value)"
    assert console.evaluate(orders) == ["read"]
