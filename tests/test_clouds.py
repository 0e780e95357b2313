"""CTWing and OneNET, against stand-ins."""

import base64
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from urllib.parse import urlencode

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.ciphers.modes import CBC

from harness import until
from harness.certificates import self_signed
from harness.clouds import IMEI, Ctwing, Onenet
from harness.lorawan import MILESIGHT
from harness.promise import drain

PAYLOAD, NOW = bytes.fromhex(MILESIGHT), int(time.time() * 1000)
BOTH = pytest.mark.parametrize("operator", [Ctwing, Onenet])


@pytest.fixture
def start(agent, broker, closing):
    """Gives the cloud, once its meter has reported."""

    def start(operator, certificate=None, **link):
        cloud = closing(operator(certificate))
        device = {"link": "cloud", "address": IMEI, "profile": "milesight-em300-th"}
        agent.configure(
            broker, links={"cloud": cloud.link | link}, devices={"meter": device}
        ).start()
        assert cloud.push(cloud.report(PAYLOAD, NOW)) == 200
        return cloud

    return start


@BOTH
def test_a_push_is_journaled_once_and_a_forged_one_never(start, agent, topic, operator):
    cloud = start(operator)
    agent.kill()
    agent.start()
    assert cloud.push(cloud.report(PAYLOAD, NOW)) == 200
    assert cloud.push(cloud.report(PAYLOAD, NOW + 1), is_genuine=False) == 403
    assert "was refused" in agent.link()["lastError"]
    assert cloud.push(cloud.properties({"volume": 12.345}, NOW + 2)) == 200
    assert cloud.push(cloud.report(b"\x07", NOW + 3)) == 200
    assert cloud.push(cloud.offline()) == 200
    drain(agent, topic)
    assert [(it["sourceTs"] - NOW, it["values"]) for it in topic.readings("meter")] == [
        (0, {"battery_percent": 92, "temperature": Decimal("26.5"), "humidity": Decimal("50.5")}),
        (2, {"volume": Decimal("12.345")}),
    ]
    assert topic.events("undecoded")[0]["detail"]["hex"] == "07"
    assert agent.device("meter")["state"] == "online"


@BOTH
def test_the_200_waits_for_the_commit(start, agent, operator):
    cloud = start(operator)
    rival = sqlite3.connect(agent.database, isolation_level=None)
    rival.execute("BEGIN IMMEDIATE")
    with ThreadPoolExecutor() as pool:
        copies = [pool.submit(cloud.push, cloud.report(PAYLOAD, NOW + 1)) for _ in range(2)]
        assert [it.result() for it in copies] == [503, 503]
    rival.close()
    until(lambda: cloud.push(cloud.report(PAYLOAD, NOW + 1)) == 200, "the journal to recover")
    assert (
        agent.cli("journal", "export").stdout.count(f'"sourceTs":{NOW + 1},"timeFrom":"device') == 1
    )


def test_another_product_and_a_link_without_api_keys_are_named(agent, broker, api, closing):
    cloud = closing(Ctwing(None))
    link = {key: cloud.link[key] for key in ["protocol", "secret", "product_id", "listen"]}
    device = {"link": "cloud", "address": IMEI, "profile": "milesight-em300-th"}
    agent.configure(broker, links={"cloud": link}, devices={"meter": device}).start()
    assert cloud.push(cloud.report(PAYLOAD, NOW) | {"productId": "2"}) == 200
    assert "another `product_id`" in agent.link()["lastError"]
    answer = agent.cli("downlink", "meter", "0102")
    assert answer.returncode and "keys of its cloud's API" in answer.stdout + answer.stderr


def test_urls_are_verified_and_large_bodies_refused(start):
    cloud = start(Onenet)
    query = {"msg": "hello", "nonce": "abcdefgh", "signature": cloud.sign("hello")}
    assert cloud.request("GET", f"/?{urlencode(query)}") == (200, "hello")
    assert cloud.request("GET", f"/?{urlencode(query | {'msg': '<script>'})}")[0] == 403
    assert cloud.request("POST", "/", b" " * 270_000)[0] == 413


@BOTH
def test_a_command_is_queued_sent_and_succeeds_and_another_gets_no_receipt(
    start, agent, api, topic, tmp_path, operator
):
    cloud = start(operator, self_signed(tmp_path), ca_file="cert.pem")
    first = api.begin("meter", "write", values={"report_interval": 600})
    second = api.begin("meter", "downlink", hex="AA55", ttlMs=8000)
    api.until_state(first, "sent")
    assert api.task(second)["state"] == "queued"
    agent.kill()
    agent.start()
    assert cloud.push(cloud.receipt(99)) == 200 and api.task(first)["state"] == "sent"
    assert cloud.push(cloud.receipt(1)) == 200
    assert api.outcome(first)["state"] == "succeeded"
    api.until_state(second, "sent")
    answer = api.outcome(second)
    assert (answer["state"], answer["items"][0]["error"]) == ("unknown", "no_receipt")
    assert cloud.commands == ["ff035802", "aa55"]
    assert [it["detail"]["state"] for it in topic.events("command", 2)] == ["succeeded", "unknown"]


@BOTH
def test_a_receipt_whose_push_is_lost_is_asked_for(start, api, operator):
    cloud = start(operator, timeout="1s")
    command = api.begin("meter", "downlink", hex="01")
    api.until_state(command, "sent")
    cloud.is_received = True
    assert api.outcome(command)["state"] == "succeeded"


@BOTH
def test_an_unclear_answer_is_retried_only_where_that_is_safe(start, api, operator):
    cloud = start(operator, timeout="500ms")
    cloud.answers = [502] * 4
    for hex_, repeatable in [("01", False), ("02", True)]:
        answer = api.run("meter", "downlink", hex=hex_, repeatable=repeatable, ttlMs=5000)
        assert answer["state"] == "unknown"
    assert cloud.commands == ["01", "02", "02", "02"]


@pytest.mark.parametrize(
    ("operator", "link", "error", "text"),
    [
        (Ctwing, {"app_secret": "not-the-secret"}, "undeliverable", "bad signature"),
        (Onenet, {"access_key": "bm90"}, "undeliverable", "bad signature"),
        (Ctwing, {"base_url": "http://127.0.0.1:1"}, "link_down", "cannot connect"),
    ],
)
def test_a_command_that_the_cloud_never_took_fails_with_the_cause(
    start, api, operator, link, error, text
):
    start(operator, **link)
    answer = api.run("meter", "downlink", hex="01", ttlMs=1500)
    assert (answer["state"], answer["items"][0]["error"]) == ("failed", error)
    assert text in answer["items"][0]["text"]


def test_ctwing_lends_its_clock_to_a_box_in_1970(start, agent, api):
    agent.shim.set_time(1000)
    start(Ctwing)
    api.until_state(api.begin("meter", "downlink", hex="01"), "sent")


@pytest.mark.parametrize("news", [{"send_status": 8}, {"send_status": 5, "confirm_status": 4}])
def test_a_failure_after_the_cloud_took_a_command_leaves_it_in_doubt(start, api, news):
    cloud = start(Onenet)
    command = api.begin("meter", "downlink", hex="01")
    api.until_state(command, "sent")
    cloud.push({"type": 7, "cmd_id": "1"} | news)
    assert api.outcome(command)["state"] == "unknown"


def test_an_unclear_answer_does_not_hold_up_the_next_command(start, api):
    cloud = start(Ctwing, timeout="500ms")
    cloud.answers = [502]
    first, second = (api.begin("meter", "downlink", hex=it) for it in ("01", "02"))
    assert api.outcome(first)["state"] == "unknown"
    api.until_state(second, "sent")


def test_every_stream_of_a_device_is_remembered(agent, broker, api, closing):
    cloud = closing(Onenet())
    devices = {"meter": {"link": "cloud", "address": IMEI}}
    agent.configure(broker, links={"cloud": cloud.link}, devices=devices).start()
    for number in range(20):
        cloud.push({"type": 1, "ds_id": f"p{number}", "at": NOW, "value": number})
    assert len(api.run("meter")["items"]) == 20


@BOTH
def test_the_time_in_which_a_cloud_may_have_dropped_pushes_is_declared(
    start, agent, topic, operator
):
    start(operator)
    assert not [it for it in drain(agent, topic).values() if it.get("event") == "link_interrupted"]
    agent.kill()
    killed = time.time() * 1000
    agent.start()
    [detail] = (it["detail"] for it in topic.events("link_interrupted"))
    assert NOW < detail.pop("fromTs") < killed
    assert detail == {"link": "cloud", "reason": "restart"}


def test_onenets_secure_mode(start, topic):
    key = b"0123456789abcdef"
    cloud = start(Onenet, aes_key=key.decode())
    plain = json.dumps({"imei": IMEI} | cloud.report(PAYLOAD, NOW + 5)).encode()
    padding = 16 - len(plain) % 16
    sealed = Cipher(AES(key), CBC(key)).encryptor().update(plain + bytes([padding]) * padding)
    text = base64.b64encode(sealed).decode()
    body = {"msg": text, "nonce": "abcdefgh", "signature": cloud.sign(text), "id": "1"}
    assert cloud.request("POST", "/", json.dumps(body))[0] == 200
    assert topic.readings("meter", 2)[1]["sourceTs"] == NOW + 5


def test_a_refusal_that_onenet_gives_by_name_is_a_failure(start, api):
    cloud = start(Onenet)
    command = api.begin("meter", "downlink", hex="AA", repeatable=True)
    api.until_state(command, "sent")
    assert cloud.push(cloud.receipt(1) | {"confirm_status": "NOT_FOUND"}) == 200
    assert api.outcome(command)["state"] == "failed" and len(cloud.commands) == 1
