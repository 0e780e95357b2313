"""Network servers and plain publishers, through mosquitto."""

import base64
import sqlite3
import subprocess
import time
import uuid
from decimal import Decimal

from harness import free_port, until
from harness.certificates import self_signed
from harness.lorawan import DEV_EUI, MILESIGHT
from harness.mosquitto import Mosquitto
from harness.promise import drain
from harness.proxy import Proxy
from harness.terminal import vectors

APPLICATION = "17c82e96-be03-4f38-aef3-f83d48582d97"
EVENTS = f"application/{APPLICATION}/device/{DEV_EUI}/event"
TTS = "v3/app@ttn/devices/room"
DATA = base64.b64encode(bytes.fromhex(MILESIGHT)).decode()


def up(number, **fields):
    message = {"deduplicationId": str(uuid.UUID(int=number)), "fCnt": number, "fPort": 85}
    return message | {"data": DATA, "object": {"number": number}} | fields


def numbers(agent, topic, count):
    topic.readings("room", count)
    drain(agent, topic)
    return [it["values"]["number"] for it in topic.readings("room")]


def test_no_uplink_is_lost_or_doubled_by_kills_and_a_broker_restart(
    feed, agent, topic, mosquitto, closing
):
    proxy = closing(Proxy(mosquitto))
    feed(link={"connect": proxy.address})
    sent = iter(range(1000))

    def publish(count):
        for _ in range(count):
            mosquitto.publish(f"{EVENTS}/up", up(next(sent)))

    # Received, and not committed.
    rival = sqlite3.connect(agent.database, isolation_level=None)
    rival.execute("BEGIN IMMEDIATE")
    publish(10)
    until(lambda: agent.link()["counts"].get("messages"), "their receipt")
    agent.kill()
    rival.close()
    assert not agent.cli("journal", "show", "--device", "room", "--json").stdout.count("number")
    agent.start()
    topic.readings("room", 10)
    # Committed, and not acknowledged.
    proxy.swallow(["requests"])
    publish(10)
    topic.readings("room", 20)
    agent.kill()
    proxy.restore()
    publish(100)
    mosquitto.close()
    mosquitto.start()
    agent.start()
    topic.readings("room", 120)
    assert agent.link()["counts"]["duplicates"] >= 10
    # The broker comes back with no session.
    proxy.refuse()
    mosquitto.close()
    until(lambda: agent.link()["lastError"], "the outage to show")
    (mosquitto.config.parent / "mosquitto.db").unlink()
    mosquitto.start()
    proxy.restore()
    until(lambda: agent.link()["counts"]["connections"] == 2, "a new subscription")
    publish(5)
    assert numbers(agent, topic, 125) == list(range(125)) and not agent.link()["lastError"]


def test_large_and_malformed_messages_never_block_the_feed(feed, agent, topic, mosquitto):
    feed()
    mosquitto.publish(f"{EVENTS}/up", up(1, padding="x" * 11 * 1024))
    mosquitto.publish(f"{EVENTS}/up", up(2, padding="x" * 3_000_000), retain=True)
    # More than the broker lets go unacknowledged.
    for _ in range(30):
        mosquitto.publish(f"{EVENTS}/up", b"\xff{not json")
    mosquitto.publish(f"{EVENTS}/up".replace(DEV_EUI, "0" * 16), up(3))
    mosquitto.publish(f"{EVENTS}/up", up(4))
    topic.readings("room", 2)
    assert agent.status()["unknownTerminals"][0]["address"] == "0" * 16
    agent.stop()
    agent.start()
    mosquitto.publish(f"{EVENTS}/up", up(5), qos=1)
    assert numbers(agent, topic, 3) == [1, 4, 5]
    oversize, malformed, *_ = (
        it["detail"] for it in topic.events("undecoded", 31, deviceId="room")
    )
    assert "the limit is" in oversize["reason"] and len(oversize["hex"]) == 8192
    assert bytes.fromhex(malformed["hex"]) == b"\xff{not json"


def test_every_published_message_of_the_servers(feed, agent, topic, mosquitto):
    messages = {name: it for name, it in vectors("lorawan").items() if "topic" in it["input"]}
    for protocol, euis in [("chirpstack", ["01" * 8, "02" * 8]), ("tts", ["4200000000000000"])]:
        feed(protocol, devices={eui: {"address": eui.upper()} for eui in euis})
        own = [it["input"] for name, it in messages.items() if name.startswith(protocol)]
        for message in own:
            mosquitto.publish(message["topic"], message["json"])
        count = len(own)
        until(lambda sent=count: sum(agent.link()["counts"].values()) > sent, "every message")
        assert not agent.link()["counts"].get("malformed")
        agent.stop()
    records = topic.through(agent.journal()["lastSeq"]).values()
    for name, vector in messages.items():
        expect, events = vector["expect"], {"up": ["undecoded", None], "join": ["joined"]}
        own = [it.get("event") for it in records if it["deviceId"] == expect["dev_eui"]]
        assert expect["event"] not in events or set(events[expect["event"]]) & set(own), name
    assert topic.readings("01" * 8)[-1]["values"]["battery_percent"] == Decimal("88.3")


def test_a_profile_wins_over_the_servers_object_and_the_servers_time_is_kept(
    feed, topic, mosquitto
):
    feed(profile="milesight-em300-th")
    radios = [{"rssi": -100, "snr": -2.5}, {"rssi": -57, "snr": 10.25}]
    mosquitto.publish(
        f"{EVENTS}/up", up(1, time="2026-03-01T00:15:00.5+00:00", rxInfo=radios), qos=0
    )
    [reading] = topic.readings("room")
    assert list(map(str, reading["values"].values())) == ["92", "26.5", "50.5", "-57", "10.25"]
    assert reading["sourceTs"] == 1772324100500


def test_a_chirpstack_receipt_that_comes_while_the_agent_is_down_still_counts(
    feed, agent, api, mosquitto
):
    feed(profile="milesight-em300-th")
    command = api.begin("room", "write", values={"report_interval": 600})
    time.sleep(0.3)
    assert api.task(command)["state"] == "queued", "the application is not known yet"
    mosquitto.publish(f"{EVENTS}/up", up(1))
    route, first = mosquitto.downlink(1)
    assert route == EVENTS.replace("event", "command/down")
    assert (
        first.items()
        >= {"devEui": DEV_EUI, "confirmed": True, "fPort": 85, "data": "/wNYAg=="}.items()
    )
    mosquitto.publish(f"{EVENTS}/txack", {"queueItemId": first["id"]})
    mosquitto.publish(f"{EVENTS}/ack", {"queueItemId": str(uuid.uuid4()), "acknowledged": True})
    mosquitto.publish(f"{EVENTS}/ack", {"queueItemId": first["id"]})
    _, second = mosquitto.downlink(2)
    assert second["id"] != first["id"]
    time.sleep(0.5)
    assert api.task(command)["state"] == "sent"
    agent.kill()
    mosquitto.publish(f"{EVENTS}/ack", {"queueItemId": second["id"], "acknowledged": True})
    agent.start()
    assert api.outcome(command)["state"] == "succeeded" and len(mosquitto.received) == 2


def test_a_publish_whose_ack_is_lost_is_not_repeated_unless_that_is_safe(
    feed, api, mosquitto, closing
):
    proxy = closing(Proxy(mosquitto))
    feed(link={"connect": proxy.address, "application": APPLICATION})
    for number, repeatable in [(1, False), (2, True)]:
        proxy.swallow(["acks"])
        command = api.begin("room", "downlink", port=1, hex="01", repeatable=repeatable, ttlMs=5000)
        mosquitto.downlink(number)
        proxy.refuse()
        proxy.restore()
        assert api.outcome(command)["state"] == "unknown"
        assert len(mosquitto.received) == number + repeatable


def test_chirpstack_3_can_give_no_receipt_and_the_result_says_so(feed, api, mosquitto):
    feed(link={"application": 123})
    answer = api.run("room", "downlink", port=2, hex="0102")
    assert mosquitto.downlink(1)[1] == {"confirmed": True, "fPort": 2, "data": "AQI="}
    assert answer["state"] == "unknown" and "no receipt can come" in answer["items"][0]["text"]


def test_the_things_stack_by_a_devices_name(feed, api, topic, mosquitto):
    feed("tts", {"application": "app@ttn"}, {"room": {"address": "room"}})
    for number, (end, state) in enumerate([("ack", "succeeded"), ("failed", "failed")], 1):
        command = api.begin("room", "downlink", port=2, hex="0102")
        route, body = mosquitto.downlink(number)
        api.until_state(command, "sent")
        [downlink] = body["downlinks"]
        news = downlink if end == "ack" else {"downlink": downlink, "error": {"name": "too_long"}}
        mosquitto.publish(f"{TTS}/down/{end}", {f"downlink_{end}": news}, qos=0)
        assert (route, api.outcome(command)["state"]) == (f"{TTS}/down/push", state)
    assert "too_long" in api.task(command)["items"][0]["text"]
    uplink = {"f_port": 1, "frm_payload": "qg==", "decoded_payload": {"air": {"co2": 412}}}
    mosquitto.publish(f"{TTS}/up", {"uplink_message": uplink}, qos=0)
    assert topic.readings("room")[0]["values"] == {"air_co2": 412}


def test_plain_json_is_mapped_and_only_a_message_with_a_mark_is_known_again(
    feed, agent, api, topic, mosquitto
):
    mosquitto.publish("site/m1/data", {"data": {"wh": 1}}, retain=True)
    points = [{"name": "energy_import", "field": "data.wh", "scale": 0.001}]
    link = {"topic": "site/{device}/data", "time_field": "ts", "points": points}
    feed("mqtt", link, {"room": {"address": "m1"}})
    for message in 2 * [{"ts": 1_790_000_000, "data": {"wh": "92790"}}, {"data": {"wh": 5}}]:
        mosquitto.publish("site/m1/data", message)
    topic.readings("room", 3)
    drain(agent, topic)
    readings = [
        (str(it["values"]["energy_import"]), it["timeFrom"]) for it in topic.readings("room")
    ]
    assert readings == [("92.790", "device"), ("0.005", "gateway"), ("0.005", "gateway")]
    assert api.refusal("room", "downlink", port=1, hex="01") == (400, "unsupported")


def test_tls_and_a_password(agent, broker, topic, tmp_path, closing):
    (certificate, key), port, passwords = self_signed(tmp_path), free_port(), tmp_path / "passwords"
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "gw", "right-one"], check=True)
    secure = f"listener {port} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}\n"
    secure += f"cafile {certificate}\nrequire_certificate true\npassword_file {passwords}\n"
    mosquitto = closing(Mosquitto(tmp_path, secure))
    link = {"protocol": "mqtt", "connect": f"127.0.0.1:{port}", "topic": "t", "username": "gw"}
    link |= {"cert_file": "cert.pem", "key_file": "key.pem"}
    for keys, problem in [
        ({"password": "right-one"}, "certificate verify failed"),
        ({"password": "wrong-one", "ca_file": "cert.pem"}, "NotAuthorized"),
    ]:
        agent.configure(
            broker, links={"feed": link | keys}, devices={"room": {"link": "feed"}}
        ).start()
        assert problem in until(lambda: agent.link()["lastError"], "the refusal")
        agent.stop()
    agent.config.write_text(agent.config.read_text().replace("wrong-one", "right-one"))
    agent.start()
    until(lambda: agent.link()["counts"], "the subscription")
    mosquitto.publish("t", {"flow": 1.50})
    assert topic.readings("room")[0]["values"] == {"flow": Decimal("1.5")}
    assert "-one" not in agent.log


def test_a_replaced_sensor_inherits_neither_values_nor_route(feed, agent, api, topic, mosquitto):
    feed(link={"application": APPLICATION}, profile="milesight-em300-th")
    mosquitto.publish(f"{EVENTS}/up", up(1))
    topic.readings("room")
    waiting = api.begin("room", "write", values={"report_interval": 600})
    agent.config.write_text(agent.config.read_text().replace(DEV_EUI, "a840410000000099"))
    api.until_state(waiting, "sent")
    assert agent.cli("reload").returncode == 0
    assert api.run("room", items=["temperature"])["items"][0]["error"] == "no_data"
    assert api.outcome(waiting)["state"] == "unknown"
    api.begin("room", "write", values={"report_interval": 300})
    assert "a840410000000099" in mosquitto.downlink(2)[0]


def test_batches_that_are_delivered_again_are_known(feed, agent, topic, mosquitto, closing):
    proxy = closing(Proxy(mosquitto))
    feed("mqtt", {"connect": proxy.address, "topic": "t", "time_field": "ts"}, {"room": {}})
    proxy.swallow(["requests"])
    for first in range(0, 288, 96):
        batch = [{"ts": 1790000000 + it, "number": it} for it in range(first, first + 96)]
        mosquitto.publish("t", batch)
    topic.readings("room", 288)
    agent.kill()
    proxy.restore()
    agent.start()
    until(lambda: agent.link()["counts"].get("duplicates") == 288, "the redelivery")
    assert numbers(agent, topic, 288) == list(range(288))


def test_a_retained_message_is_known_however_many_have_passed(feed, agent, topic, mosquitto):
    feed("mqtt", {"topic": "m/#", "time_field": "ts"}, {"room": {}})
    mosquitto.publish("m/daily", {"ts": 1790000000, "number": 0}, retain=True)
    for number in range(1, 261):
        mosquitto.publish("m/live", {"ts": 1790000000 + number, "number": number})
    topic.readings("room", 261)
    agent.stop()
    agent.start()
    until(lambda: agent.link()["counts"].get("duplicates"), "the retained message")
    assert numbers(agent, topic, 261) == list(range(261))


def test_a_counter_that_comes_round_again_is_a_new_message(feed, agent, topic, mosquitto):
    shim = agent.shim
    feed("mqtt", {"topic": "t", "id_field": "seq"}, {"room": {}})
    for number in (0, 0, 1):
        mosquitto.publish("t", {"seq": number, "number": number})
    assert numbers(agent, topic, 2) == [0, 1]
    shim.set_time(time.time() + 120)
    mosquitto.publish("t", {"seq": 0, "number": 0})
    assert numbers(agent, topic, 3) == [0, 1, 0]


def test_bad_entries_cost_one_event_and_no_good_entry(feed, agent, topic, mosquitto):
    link = {"topic": "t", "time_field": "ts", "device_field": "d", "payload_field": "raw"}
    link |= {"payload_encoding": "hex", "points": [{"name": "number", "field": "n"}]}
    feed("mqtt", link, {"room": {"address": "a", "profile": "milesight-em300-th"}})
    unmapped = [{"d": "a", "ts": 1790000000 + it, "m": it} for it in range(500)]
    odd_time = {"d": "a", "ts": "01/03/2026 00:15:00", "n": 2}
    mosquitto.publish("t", [*unmapped, {"n": 1}, odd_time, {"d": "a", "n": 3, "raw": MILESIGHT}])
    assert numbers(agent, topic, 1) == [3] and "temperature" in topic.readings("room")[0]["values"]
    events = {it["deviceId"]: it["detail"] for it in topic.events("undecoded", 2)}
    assert len(topic.events("undecoded")) == 2 and events["room"]["entries"] == 501
    assert "name no device" in events["gw-01"]["reason"]


def test_bare_values_are_named_by_their_topics(feed, agent, topic, mosquitto):
    points = [{"name": "active_power", "field": "pac", "scale": 0.001}, {"name": "soc", "max": 100}]
    feed("mqtt", {"topic": "{device}/{point}/value", "points": points}, {"room": {"address": "a"}})
    for level, body in [("uptime", 9), ("pac", 1500), ("soc", 731), ("soc", 58)]:
        mosquitto.publish(f"a/{level}/value", body)
    values = [it["values"] for it in topic.readings("room", 2)]
    assert values == [{"active_power": Decimal("1.500")}, {"soc": 58}]
    [event] = topic.events("undecoded")
    assert "outside their limits" in event["detail"]["reason"]


def test_a_list_of_tags_with_a_local_time(feed, topic, mosquitto):
    points = [{"name": it, "field": f"values[id=plc.{it}].v"} for it in ("flow", "level")]
    feed("mqtt", {"topic": "t", "time_field": "ts", "points": points}, {"room": {}})
    tags = [{"id": "plc.level", "v": 340}, {"id": "plc.other", "v": 1}]
    mosquitto.publish("t", {"ts": "2023-11-15 06:13:20", "values": tags})
    [reading] = topic.readings("room")
    assert (reading["sourceTs"], reading["values"]) == (1_700_000_000_000, {"level": 340})


def test_a_water_meter_with_bcd_times_and_a_checksum(feed, topic, mosquitto, tmp_path):
    (tmp_path / "water.toml").write_text(
        """[[uplinks]]
        skip = 1
        length = 10
        repeat = true
        checksum = { type = "sum8", after = 1 }
        time = { at = 0, format = "YYMMDDhhmmss" }
        points = [{ name = "day_end_volume", at = 6, type = "bcd32", scale = 0.01, max = 5000 }]"""
    )
    link = {"topic": "t", "payload_field": "raw", "payload_encoding": "hex"}
    feed("mqtt", link, {"room": {"profile": "water.toml"}})
    frame = bytes.fromhex("68 231115000000 00012345 231116000000 99999999")
    for error in (1, 0):
        mosquitto.publish("t", {"raw": f"{frame.hex()}{(sum(frame) + error) % 256:02x}16"})
    damaged, spike = (it["detail"]["reason"] for it in topic.events("undecoded", 2))
    assert "the checksum is" in damaged and "999999.99 is above its `max`" in spike
    [reading] = topic.readings("room")
    assert reading["sourceTs"] == 1_699_977_600_000
    assert reading["values"] == {"day_end_volume": Decimal("123.45")}
