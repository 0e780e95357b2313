"""`lorawan-udp`, against a device that lora-packet plays."""

import random
import shutil
import sqlite3
import time
from decimal import Decimal

import pytest

from harness import free_port, until
from harness.api import by_item
from harness.lorawan import APP_KEY, DEV_EUI, Device, Forwarder
from harness.promise import drain

ABP = {"devAddr": "26011bda", "nwkSKey": "11" * 16, "appSKey": "22" * 16}
ABP_KEYS = {"dev_addr": ABP["devAddr"], "nwk_s_key": ABP["nwkSKey"], "app_s_key": ABP["appSKey"]}
VALUES = {"battery_percent": 92, "temperature": Decimal("26.5"), "humidity": Decimal("50.5")}
PROFILE = """
[[uplinks]]
length = 3
points = [{ name = "volume", at = 0, type = "bcd24", scale = 0.01, unit = "m³" }]
[read]
port = 9
hex = "A1"
[[writes]]
name = "valve_open"
port = 9
prefix = "A3"
type = "bool"
[[writes]]
name = "limit"
port = 9
prefix = "A4"
"""


@pytest.fixture
def site(agent, broker, closing):
    """Starts the agent with one sensor. Gives a radio, and the sensor."""

    def start(keys=ABP_KEYS, link=None, frequency=486.3, gateway=None, **device):
        port = free_port()
        radio = {"protocol": "lorawan-udp", "listen": f"127.0.0.1:{port}", "region": "CN470"}
        device = {"link": "radio", "address": DEV_EUI, "profile": "milesight-em300-th"} | device
        sections = {"links": {"radio": radio | (link or {})}, "devices": {"room": device | keys}}
        agent.configure(broker, gateway=gateway or {}, **sections).start()
        return closing(Forwarder(port, frequency=frequency)), closing(Device(ABP))

    return start


def until_counted(agent, **counts):
    until(lambda: counts.items() <= agent.link()["counts"].items(), f"{counts}")


def test_join_uplink_downlink_receipt_kill_and_replay(site, agent, api, topic):
    radio, device = site({"app_key": APP_KEY}, {"channels": "80-87"})
    packet, accept = device.join(radio)
    assert (packet["tmst"], packet["freq"], packet["ipol"]) == (radio.tmst + 5_000_000, 506.7, True)
    assert accept["channels"] == "00" * 10 + "ff00" + "000000" + "01"
    radio.push(first := device.uplink(confirmed=True))
    ack = device.open(radio.transmission())
    assert (ack["ack"], ack["counter"], ack["port"]) == (True, 0, None)
    [reading] = topic.readings("room")
    assert reading["values"] == VALUES | {"rssi": -71, "snr": Decimal("9.5")}

    command = api.begin("room", "downlink", port=85, hex="FF03 3C00")
    assert api.task(command)["state"] == "queued"
    radio.push(second := device.uplink())
    downlink = device.open(radio.transmission())
    assert (downlink["confirmed"], downlink["port"], downlink["payload"]) == (True, 85, "ff033c00")
    api.until_state(command, "sent")
    assert api.cancel(command)[0] == 409

    agent.kill()
    agent.start()
    radio.pull()
    assert api.task(command)["state"] == "sent"
    radio.push(first, second, device.join_request(1))
    until_counted(agent, replays=2, duplicates=1)
    assert not radio.transmission(0.5)
    radio.push(device.uplink(confirmed=True, ack=True))
    assert device.open(radio.transmission())["counter"] == downlink["counter"] + 1 == 2
    assert api.outcome(command)["state"] == "succeeded"
    assert topic.events("command")[0]["detail"]["values"] == {"port": 85, "hex": "FF033C00"}
    drain(agent, topic)
    assert (len(topic.readings("room")), len(topic.events("joined"))) == (3, 1)


def test_no_reply_leaves_before_the_commit_and_a_slow_one_goes_in_rx2(site, agent):
    radio, device = site()
    frame = device.uplink(confirmed=True)
    rival = sqlite3.connect(agent.database, isolation_level=None)
    rival.execute("BEGIN IMMEDIATE")
    radio.push(frame, tmst=2**32 - 2_000_000)
    assert not radio.transmission(1.0)
    rival.close()
    packet = radio.transmission()
    assert (packet["tmst"], packet["freq"], packet["datr"]) == (0, 505.3, "SF12BW125")


@pytest.mark.parametrize(
    ("region", "uplink", "windows"),
    [
        ("EU868", 868.3, [(868.3, "SF7BW125"), (869.525, "SF12BW125")]),
        ("US915", 904.1, [(923.9, "SF7BW500"), (923.3, "SF12BW500")]),
    ],
)
def test_a_refused_window_falls_back_and_a_downlink_that_missed_both_waits(
    site, api, region, uplink, windows
):
    radio, device = site(link={"region": region}, frequency=uplink)
    command = api.begin("room", "downlink", port=1, hex="01")
    radio.push(device.uplink())
    packets = [radio.transmission(error="TOO_LATE") for _ in windows]
    assert [(it["freq"], it["datr"]) for it in packets] == windows
    assert [it["tmst"] - radio.tmst for it in packets] == [1_000_000, 2_000_000]
    api.until_state(command, "queued")
    radio.push(device.uplink())
    assert device.open(radio.transmission())["payload"] == "01"


def test_copies_are_merged_and_mac_requests_answered(site, agent, topic, closing):
    far, device = site(gateway={"trust_clock": True})
    near = closing(Forwarder(far.server[1], number=2))
    frame = device.uplink(options="020d")
    far.push(frame, rssi=-110, lsnr=-5)
    near.push(frame, rssi=-60, lsnr=7.5)
    options = bytes.fromhex(device.open(near.transmission())["options"])
    assert options[:4] == bytes([2, 15, 2, 13]) and not far.transmission(0)
    gps_s = time.time() - 315_964_800 + 18
    assert int.from_bytes(options[4:8], "little") == pytest.approx(gps_s, abs=5)
    drain(agent, topic)
    assert [it["values"]["rssi"] for it in topic.readings("room")] == [-60]


def test_counters_have_32_bits_and_skipped_ones_are_declared(site, topic):
    radio, device = site()
    for counter in [65_534, 65_535, 65_538]:
        device.counter = counter
        radio.push(device.uplink())
    assert len(topic.readings("room", 3)) == 3
    assert [it["detail"] for it in topic.events("uplinks_missing")] == [{"count": 2}]


def test_forgeries_and_neighbours_are_only_counted(site, agent, closing):
    radio, device = site()
    genuine, chance = device.uplink(confirmed=True), random.Random(1)
    until(lambda: "uplink is up" in agent.log, "the start to be logged")
    log, last_seq = agent.log, agent.journal()["lastSeq"]
    forger = closing(Device(ABP | {"nwkSKey": "33" * 16}))
    forger.counter = 5000
    radio.push(forger.uplink(confirmed=True), genuine[:-10] + "00" + genuine[-8:])
    radio.push(device.join_request(1, dev_eui="0102030405060708"))
    for _ in range(10):
        radio.push(*(f"40{chance.randbytes(20).hex()}" for _ in range(50)))
    for datagram in [b"", b"\2\0\0\0", b"\2\0\0\0" + bytes(8) + b"[" * 5000]:
        radio.up.sendto(datagram, radio.server)
    until_counted(agent, forged=2, neighbours=501, malformed=3)
    assert (agent.log, agent.journal()["lastSeq"]) == (log, last_seq)
    assert agent.status()["unknownTerminals"][0]["address"] == "0102030405060708"
    assert agent.device("room")["state"] == "unknown" and not radio.transmission(0)
    radio.push(genuine)
    assert device.open(radio.transmission())["counter"] == 0


def test_a_factory_reset_is_declared_in_the_file(site, agent):
    radio, device = site({"app_key": APP_KEY})
    device.join(radio)
    agent.stop()
    agent.config.write_text(
        agent.config.read_text().replace('"app_key"', 'factory_resets = 1, "app_key"')
    )
    agent.start()
    radio.pull()
    device.join(radio)


def test_stored_readings_keep_their_time_and_a_bad_payload_its_bytes(site, api, topic):
    radio, device = site()
    assert by_item(api.run("room"))["instant"]["error"] == "no_data"
    radio.push(device.uplink("20ce" + (1_790_000_000).to_bytes(4, "little").hex() + "d2ff6400"))
    radio.push(device.uplink("0367ff"))
    [stored] = topic.readings("room")
    assert (stored["sourceTs"], stored["timeFrom"]) == (1_790_000_000_000, "device")
    assert stored["values"] == {"temperature": Decimal("-4.6"), "humidity": 50}
    detail = topic.events("undecoded")[0]["detail"]
    assert (detail["hex"], detail["port"]) == ("0367FF", 85) and "cut short" in detail["reason"]
    assert api.run("room")["state"] == "failed"


def test_a_read_gives_the_latest_values_with_their_age_even_after_a_restart(
    site, agent, api, topic
):
    radio, device = site()
    radio.push(device.uplink())
    topic.readings("room")
    heard = time.monotonic()
    agent.kill()
    time.sleep(1)
    agent.start()
    waited = time.monotonic() - heard
    items = by_item(api.run("room", items=["temperature", "instant", "voltage_a"]))
    assert items["temperature"]["values"] == {"temperature": Decimal("26.5")}
    assert waited < items["temperature"]["ageMs"] / 1000 < waited + 10
    assert items["instant"]["values"].items() >= VALUES.items()
    assert items["voltage_a"]["error"] == "unsupported"
    assert "26.5 °C" in (text := agent.cli("read", "room").stdout) and " s ago" in text
    assert agent.cli("journal", "export").stdout.count('"reading"') == 1


def test_only_what_is_safe_to_repeat_is_retried_and_only_thrice(site, api):
    radio, device = site()
    write = api.begin("room", "write", values={"report_interval": 600})
    raw = api.begin("room", "downlink", port=1, hex="01")
    heard = []
    while api.task(raw)["state"] != "unknown":
        radio.push(device.uplink())
        heard += [device.open(packet)] if (packet := radio.transmission(0.8)) else []
        assert device.counter < 12
    assert [(it["payload"], it["pending"]) for it in heard] == [("ff035802", True)] * 3 + [
        ("01", False)
    ]
    for command in [write, raw]:
        [item] = api.task(command)["items"]
        assert item["error"] == "no_receipt" and "had no ACK" in item["text"]


def test_what_cannot_have_a_receipt_or_was_never_sent_says_so(site, agent, api, topic):
    radio, device = site(interval="300ms")
    agent.until_state("room", "offline")
    assert api.run("room", "downlink", port=1, hex="01", ttlMs=200)["state"] == "expired"
    assert api.cancel(api.begin("room", "downlink", port=1, hex="02"))[1]["state"] == "cancelled"
    for command, state, error in [
        (["03", "--unconfirmed"], "unknown", "unconfirmed"),
        (["04" * 60], "failed", "undeliverable"),
    ]:
        asked = agent.cli(
            "downlink", "room", *command, "--port", 1, "--wait", "0s", "--cmd-id", error
        )
        assert asked.returncode == 3
        radio.push(device.uplink(), datr="SF12BW125")
        assert (api.outcome(error)["state"], api.task(error)["items"][0]["error"]) == (state, error)
    assert device.open(radio.transmission())["payload"] == "03" and not radio.transmission(0)
    assert len(topic.events("command", 4)) == 4 and topic.events("online")
    for fields in [{"hex": "01"}, {"hex": "1", "port": 1}, {"hex": "01" * 243, "port": 1}]:
        assert api.refusal("room", "downlink", **fields)[0] == 400
    assert api.refusal("room", "write", values={"temperature": 1}) == (400, "not_writable")


def test_a_profile_file_gives_reads_and_writes_that_outlive_a_kill(site, agent, api, tmp_path):
    (tmp_path / "water.toml").write_text(PROFILE)
    radio, device = site(profile="water.toml")
    read = api.begin("room")
    radio.push(device.uplink("000100"))
    assert device.open(radio.transmission())["payload"] == "a1"
    api.until_state(read, "sent")
    radio.push(device.uplink("012345", ack=True))
    assert api.outcome(read)["items"][0]["values"]["volume"] == Decimal("123.45")
    write = api.begin("room", "write", values={"valve_open": False, "limit": 7})
    for payload, is_receipt in [("a300", False), (None, True), ("a407", False), (None, True)]:
        agent.kill()
        agent.start()
        radio.pull()
        api.task(write)
        radio.push(device.uplink("012345", ack=is_receipt, confirmed=True))
        assert device.open(radio.transmission())["payload"] == (payload or "")
    assert [(it["ok"], it["values"]) for it in api.outcome(write)["items"]] == [
        (True, {"valve_open": False}),
        (True, {"limit": 7}),
    ]


def test_an_unconfirmed_downlink_that_missed_both_windows_waits_too(site, api):
    radio, device = site()
    command = api.begin("room", "downlink", port=1, hex="01", confirmed=False)
    radio.push(device.uplink())
    assert radio.transmission(error="TOO_LATE") and radio.transmission(error="TOO_LATE")
    api.until_state(command, "queued")
    radio.push(device.uplink())
    assert radio.transmission() and api.outcome(command)["state"] == "unknown"


def test_fixed_keys_keep_their_counters_under_another_label(site, agent, topic):
    radio, device = site()
    radio.push(frame := device.uplink())
    topic.readings("room")
    agent.config.write_text(agent.config.read_text().replace(DEV_EUI, "a840410000000002"))
    assert agent.cli("reload").returncode == 0
    radio.pull()
    radio.push(frame)
    until(lambda: {"duplicates", "replays"} & agent.link()["counts"].keys(), "the refusal")
    assert len(topic.readings("room")) == 1


def test_a_frame_that_is_heard_again_after_a_restore_is_no_reading(site, agent, topic, tmp_path):
    radio, device = site(interval="8s")
    radio.push(device.uplink())
    topic.readings("room")
    agent.stop()
    shutil.copytree(agent.data_dir, tmp_path / "backup", ignore=lambda *_: ["agent.sock"])
    agent.start()
    radio.pull()
    radio.push(*(frames := [device.uplink() for _ in range(3)]))
    topic.readings("room", 4)
    agent.stop()
    shutil.rmtree(agent.data_dir)
    shutil.copytree(tmp_path / "backup", agent.data_dir)
    agent.start()
    radio.pull()
    radio.push(*frames)
    until_counted(agent, replays=3)
    time.sleep(4.5)
    radio.push(device.uplink())

    def since_the_restore():
        own = (it for it in topic.fetch() if it["runId"] == run and it["deviceId"] == "room")
        return [it.get("event") for it in sorted(own, key=lambda it: it["seq"])]

    run = agent.journal()["runId"]
    until(lambda: None in since_the_restore(), "the new frame")
    assert [it for it in since_the_restore() if it != "online"] == [*3 * ["undecoded"], None]


def test_a_power_that_the_radio_refuses_is_lowered(site):
    radio, device = site()
    radio.push(device.uplink(confirmed=True))
    first, second = radio.transmission(error="TX_POWER"), radio.transmission()
    assert (second["powe"], second["frame"]) == (first["powe"] - 1, first["frame"])


def test_a_sensor_whose_every_frame_is_frame_0_is_heard_each_time(site, topic):
    radio, device = site(allow_counter_reset=True, interval="2s")
    frame = device.uplink()
    for count in (1, 2):
        radio.push(frame)
        assert len(topic.readings("room", count)) == count
        time.sleep(1.5)
