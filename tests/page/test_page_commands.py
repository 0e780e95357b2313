"""Reading and changing devices from the local page."""

import struct
from types import SimpleNamespace

from harness import until
from harness.browser import PHONE
from harness.bus import Bus
from harness.meter188 import Meter
from harness.plaza import FLOW, ODD_ID, SETPOINT, TOKENS
from harness.proxy import Proxy


def read(page, device, *items):
    page.go("devices", device, "commands")
    for item in items:
        page.click(f"#reading [value={item}]")
    page.click("#reading button")


def test_a_retry_keeps_the_ratio_that_only_the_meter_has(plaza, page):
    plaza.configure().start()
    page.resize(*PHONE)
    page.enter(plaza.url)
    read(page, "lift", "energy", "ratio")
    page.until_text("[data-item=energy]", "Multiplied")
    rows = page.texts("[data-item=energy] tr")
    assert rows[:2] == ["Import energy 3711.60 kWh", "Import energy (sharp) 400.00 kWh"]

    values = plaza.lift.values
    plaza.lift.values = {key: it for key, it in values.items() if not key.startswith("0001")}
    read(page, "lift", "energy", "ratio")
    page.until_text("#task-state", "Partly done")
    assert "refused" in page.texts("[data-item=energy].bad")[0]
    plaza.lift.values = values
    page.click("#retry")
    page.until_text("[data-item=energy].good", "Import energy 3711.60 kWh")
    assert "CT 40" in page.texts("[data-item=ratio]")[0]

    page.go("devices", "lift")
    page.until_text("#ratios", "holds CT 40, but no ratio is configured")
    [[_, _, top]] = page.places("#read")
    assert top < PHONE[1] / 2


def test_a_partial_read_is_retried_in_part_and_listed_with_values_and_reason(plaza, page):
    plaza.configure(interval="1h", language="zh").start()
    page.enter(plaza.url)
    flow = plaza.boiler.pop(FLOW)
    read(page, ODD_ID, "energy_total", "flow")
    page.until_text("[data-item=flow]", "设备响应超时")
    page.click("#language")
    page.until_text("[data-item=flow]", "No reply in 300 ms")

    plaza.boiler[FLOW] = flow
    plaza.modbus.requests.clear()
    page.click("#retry")
    page.until_text("[data-item=flow]", "17 m³/h")
    assert page.texts("[data-item=energy_total] td") == ["123.45 kWh not multiplied"]
    assert [it.offset for it in plaza.modbus.requests if it.unit == 5] == [FLOW]
    page.go("tasks")
    page.until_text("#tasks", "Partly done")
    retried, first = page.texts("#tasks [data-column=outcome]")
    assert retried == "flow 17 m³/h" and "No reply" in first and "123.45 kWh" in first


def test_a_new_task_moves_no_row(plaza, page):
    plaza.configure(interval="1h").start()
    plaza.api().run("main")
    page.enter(plaza.url, "tasks")
    page.until_text("#tasks", "main")
    before = page.places("#tasks td a")
    plaza.api().run("shop-1")
    until(lambda: page.evaluate("!document.querySelector('.update.unseen')"), "the offer")
    assert page.places("#tasks td a") == before
    page.click(".update")
    page.until_text("#tasks tr:first-child", "shop-1")


def test_a_read_whose_answer_is_lost_is_found_later(plaza, page, closing):
    plaza.configure(interval="1h").start()
    network = closing(Proxy(SimpleNamespace(port=plaza.port)))
    page.enter(f"http://{network.address}/", "devices", "shop-2")
    page.until_text("#values", "kWh")
    network.swallow(["acks"])
    page.click("#read")
    page.until_text("#unsent", "may have arrived or not")
    network.restore()
    page.until_text("[data-item=energy]", "3711.60 kWh")
    assert len(plaza.api().call("GET", "/v1/commands")[1]["commands"]) == 1


def test_an_offline_meters_read_is_held_and_cancelled_with_the_right_token(plaza, page):
    plaza.configure().start().agent.until_state("shop-3", "offline")
    page.enter(plaza.url, "devices", "shop-3", token="read_token")
    page.click("#read")
    page.until_text("#unsent", "The device is offline")
    page.click("#hold")
    page.until_text("#task-state", "Queued")
    assert not any(it in page.texts("main")[0] for it in ["whenOnline", "/v1/"])

    page.click("#cancel")
    page.type(".other-token", TOKENS["read_token"])
    page.confirm()
    page.until_text("dialog [role=alert]", "can only look and read")
    page.type(".other-token", "\ue003" * 30 + TOKENS["token"])
    page.confirm()
    page.until_text("#task-state", "Cancelled")


def test_a_write_and_a_clock(plaza, page):
    plaza.configure().start()
    page.enter(plaza.url, "devices", ODD_ID, "commands", token="control_token")
    page.type("#writing input", "21.5")
    page.click("#writing button")
    page.until_text("dialog", "Last read 20.0 New value 21.5")
    assert ODD_ID in page.texts("dialog h2")[0] and not plaza.modbus.writes
    page.confirm()
    page.until_text("#items", "Set to 21.5")
    assert plaza.boiler[SETPOINT] == struct.pack(">H", 215)

    page.go("devices", "flat-2", "commands")
    page.click("[data-order=set-clock]")
    page.confirm()
    page.until_text("#task-state", "Done")
    assert plaza.flats["flat-2"].changes and not plaza.flats["flat-1"].changes


def test_a_valve_is_offered_only_where_it_is_allowed(plaza, page, closing):
    meter = Meter(order="little", motor_seconds=0)
    link = closing(Bus("rtu-over-tcp", other=meter)).link | {"protocol": "cjt188"}
    water = {"link": "water", "address": meter.address, "control": ["valve"], "valve_wait": "5s"}
    sections = plaza.configure(interval="1h").agent.sections
    sections["links"]["water"], sections["devices"]["tap"] = link, water
    plaza.agent.configure(**sections)
    page.enter(plaza.start().url, "devices", "main", "commands")
    page.until_text("#changing", "allows no change")
    page.go("devices", "tap", "commands")
    page.click("[data-order='valve close']")
    page.type(".other-token", TOKENS["control_token"])
    page.confirm()
    page.until_text("#task-state", "Done")
    assert meter.valve == "closed"


def test_a_groups_trip_needs_the_control_token_and_its_count(plaza, page):
    plaza.configure().start()
    first, second = plaza.flats.values()
    second.keeps_power = True
    page.resize(*PHONE)
    page.enter(plaza.url, "devices")
    page.choose("[name=group]", "3F")
    page.click("#bulk")
    page.choose("[name=order]", "relay trip")
    assert page.texts("dialog li") == ["Flat 301 (flat-1)", "Flat 302 (flat-2)"]
    page.type(".other-token", "wrong")
    assert page.evaluate("document.querySelector('dialog [type=submit]').disabled")
    page.type("#count", "2")
    page.confirm()
    page.until_text("dialog [role=alert]", "This token was refused")
    assert first.orders == []

    page.type(".other-token", "\ue003" * 5 + TOKENS["control_token"])
    page.confirm()
    page.until_text("#task-state", "Partly done")
    page.click("#unsuccessful")
    until(lambda: page.texts("#results td a") == ["flat-2"], "only the failure")
    assert "eep-power" in page.texts("#results tbody")[0]
    assert TOKENS["control_token"] not in page.evaluate("JSON.stringify(sessionStorage)")

    second.keeps_power = False
    page.click("#retry")
    page.type(".other-token", TOKENS["control_token"])
    page.confirm()
    page.until_text("#task-state", "Done")
    assert (first.orders, second.orders) == (["trip"], ["trip"])
