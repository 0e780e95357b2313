"""The routes that the local page uses, without a browser."""

import itertools
import json
import urllib.request
from datetime import timedelta
from decimal import Decimal

import pytest

from harness import unix_ms, until
from harness.api import by_item
from harness.billing import report
from harness.plaza import TOKENS, midnight
from harness.relay_meter import PASSWORD_FORMS

LEDGER = b"Device,Link,Address\nnew,rs485-2,202600000009\n"


def lines(plaza, path, method="GET"):
    headers = {"Authorization": f"Bearer {TOKENS['token']}"}
    request = urllib.request.Request(plaza.url + path, headers=headers, method=method)
    answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30)

    def each():
        with answer:
            yield from (json.loads(it) for it in answer if it.strip())

    return each()


def test_each_token_may_do_only_its_part(plaza):
    plaza.configure(interval="1h").start()
    rights = {it: plaza.api(it).call("GET", "/v1/overview")[1]["rights"] for it in TOKENS}
    assert list(rights.values()) == [["write"], [], ["write", "control"], ["write", "config"]]
    for token, path in itertools.product(list(TOKENS)[:3], ["/v1/ledger", "/v1/devices"]):
        assert plaza.api(token).call("POST", path, LEDGER)[0] == 403
    for path in ["/v1/doctor", "/v1/bundle", "/v1/links/rs485-1/scan"]:
        assert plaza.api("read_token").call("POST", path)[0] == 403
    assert plaza.api("read_token").call("GET", "/v1/links/rs485-1/frames")[0] == 403
    assert plaza.api("config_token").refusal("flat-1", "relay", to="trip") == (403, "forbidden")

    config = plaza.agent.config
    config.write_text(config.read_text().replace(TOKENS["config_token"], TOKENS["control_token"]))
    assert "must differ from the other tokens" in plaza.agent.cli("check").stderr


def test_bad_requests_are_refused_with_their_cause(plaza):
    api = plaza.configure(interval="1h").start().api("config_token")
    for method, path, status, cause in [
        ("GET", "/v1/report?month=2026-13", 400, "2026-11"),
        ("GET", "/v1/report?month=2026-11&group=9F", 400, "9F"),
        ("GET", "/v1/events?limit=0", 400, "limit"),
        ("GET", "/v1/devices/main/history?point=p&fromTs=0&stepMs=1", 400, "stepMs"),
        ("GET", "/v1/devices/main/history?point=p&fromTs=0&stepMs=0", 400, "stepMs"),
        ("GET", "/v1/devices/gone/days", 404, "no such device"),
        ("GET", "/v1/links/gone/frames", 404, "no such link"),
        ("POST", "/v1/links/rs485-1/scan?addresses=9-1", 400, "1-20"),
        ("POST", "/v1/ledger?encoding=morse", 400, "gbk"),
    ]:
        answer = api.call(method, path)
        assert answer[0] == status and cause in answer[1]["message"], (path, answer)


def test_a_result_is_in_the_readers_language_also_after_a_restart(plaza):
    plaza.configure(language="zh", interval="1h").start()
    plain = plaza.api().run("lift", items=["energy", "ratio", "demand"])
    assert by_item(plain)["ratio"]["text"] == "CT 40，PT 1"
    assert not {"amounts", "translation"} & set(by_item(plain)["energy"])
    plaza.agent.stop()
    english = by_item(plaza.start().api(language="en").task(plain["cmdId"]))
    assert english["ratio"]["text"] == "CT 40, PT 1" and english["demand"]["text"].isascii()
    first = {"point": "energy_import", "value": Decimal("3711.60"), "unit": "kWh"}
    assert english["energy"]["amounts"]["rows"][0] == first | {"multiplied": True}
    assert plaza.api().task(plain["cmdId"]) == plain

    for language, words in [(None, "not configured"), ("zh-CN,en;q=0.5", "未配置")]:
        status = plaza.api(language=language).call("GET", "/v1/status")[1]
        assert words in status["uplink"]["lastError"]


def test_history_has_the_ratio_of_its_time_and_events_come_in_pages(plaza):
    start = midnight(12, 1) + timedelta(hours=8)
    plaza.configure(interval="1h", dead=False).start(start).agent.stop()
    config = plaza.agent.config
    config.write_text(config.read_text().replace('"ct" = 40', '"ct" = 60'))
    api = plaza.start(start + timedelta(hours=3)).api()

    def currents():
        query = f"point=current_a&fromTs={unix_ms(start) - 60_000}&stepMs=600000"
        page = api.call("GET", f"/v1/devices/main/history?{query}")[1]
        return [str(value) for _, value in page["samples"]]

    until(lambda: currents() == ["77.000", "115.500"], "both readings")
    first = api.call("GET", "/v1/events?deviceId=gw-01&limit=1")[1]
    rest = api.call("GET", f"/v1/events?deviceId=gw-01&before={first['next']}")[1]
    assert [it["event"] for it in first["events"] + rest["events"]] == ["start", "start"]
    assert first["events"][0]["seq"] > rest["events"][0]["seq"] and rest["next"] is None


def test_frames_are_one_devices_and_have_no_password(plaza):
    api = plaza.configure(interval="1h").start().api()
    frames = lines(plaza, "v1/links/rs485-2/frames?deviceId=flat-2")
    for flat in plaza.flats:
        api.run(flat, "relay", to="trip")
    seen = []
    for line in frames:
        seen.append(line["frame"])
        if "689C00" in line["frame"]["hex"]:
            break
    assert all("202600000002" in it["text"] for it in seen) and len(seen) >= 4
    assert not any(it in json.dumps(seen) for it in PASSWORD_FORMS)


def test_doctor_says_what_the_cli_says(plaza):
    plaza.configure().start().agent.until_state("shop-3", "offline")
    *checks, end = lines(plaza, "v1/doctor", "POST")
    printed = json.loads(plaza.agent.cli("doctor", "--json").stdout)["checks"]
    failed = [it["check"] for it in checks if it["check"].get("subject") == "shop-3"]
    assert failed == [it for it in printed if it.get("subject") == "shop-3"]
    assert (failed[0]["result"], end) == ("failed", {"end": {"error": None}})


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("ledger", b"Device,Link,Address\na,nowhere,1\n", "nowhere"),
        ("devices", b'[devices.main]\nlink = "rs485-2"\naddress = "7"\n', "configured already"),
        ("devices", b'[devices.a]\nlink = "rs485-2"\naddress = "202600000001"\n', "same address"),
        ("devices", b'[devices.a]\nname = "\\u0024{HOME}"\n', "variables"),
        ("devices", b'[http]\nallow = ["127.0.0.1"]\n', "can be added"),
        # Only the reload finds this one.
        ("devices", b'[terminals.a]\nlink = "nowhere"\naddress = "1"\n', "nowhere"),
    ],
)
def test_a_wrong_change_changes_nothing(plaza, path, body, cause):
    api = plaza.configure(interval="1h").start().api("config_token")
    before = plaza.agent.cli("check", "--json").stdout
    status, answer = api.call("POST", f"/v1/{path}", body)
    if status == 200:
        status, answer = api.call("POST", f"/v1/{path}?digest={answer['digest']}", body)
    assert (status, answer["error"]) == (400, "invalid_configuration")
    assert cause in answer["message"]
    assert plaza.agent.cli("check", "--json").stdout == before


def test_the_cli_does_not_write_over_a_ledger_that_the_page_has_imported(plaza, tmp_path):
    agent = plaza.configure(interval="1h", devices={}).start().agent
    digest = plaza.api("config_token").call("POST", "/v1/ledger", LEDGER)[1]["digest"]
    plaza.api("config_token").call("POST", f"/v1/ledger?digest={digest}", LEDGER)
    (ledger := tmp_path / "ledger.csv").write_bytes(LEDGER)
    output = agent.config.with_name("site-devices.toml")
    order = ["import", "--devices", ledger, "--output", output]
    assert "`metergate update edit` first" in agent.cli(*order).stderr
    assert not output.exists() and agent.cli("reload").returncode == 0
    assert [agent.cli(*it).returncode for it in (["update", "edit"], order, ["reload"])] == [0] * 3


def test_only_what_was_shown_is_applied(plaza):
    api = plaza.configure(interval="1h", devices={}).start().api("config_token")
    shown = api.call("POST", "/v1/ledger", LEDGER)[1]
    assert shown["changes"][0] == "+ new" and shown["applied"] is None
    other = b'[devices.other]\nlink = "rs485-2"\naddress = "7"\n'
    digest = api.call("POST", "/v1/devices", other)[1]["digest"]
    assert api.call("POST", f"/v1/devices?digest={digest}", other)[1]["applied"]["added"] == [
        "other"
    ]

    status, answer = api.call("POST", f"/v1/ledger?digest={shown['digest']}", LEDGER)
    assert (status, answer["error"]) == (409, "configuration_changed")
    assert "- other" in api.call("POST", "/v1/ledger", LEDGER)[1]["changes"]


def test_the_report_is_the_clis_also_for_a_device_that_is_no_longer_enabled(plaza):
    plaza.configure(dead=False).live_through(midnight(11, 1)).start(midnight(12, 1))
    sections = plaza.agent.sections
    sections["devices"]["shop-2"]["enabled"] = False
    assert plaza.agent.configure(**sections).cli("reload").returncode == 0

    def is_billed():
        rows = report(plaza.agent, "--month", "2026-11", "shop-2", "shop-1", "main")["rows"]
        return [it["consumption"] for it in rows] == [29664, 11520, 17280]

    until(is_billed, "the closings")
    served = plaza.api().call("GET", "/v1/report?month=2026-11")[1]
    printed = report(plaza.agent, "--month", "2026-11")
    assert (served["rows"], served["balances"]) == (printed["rows"], printed["balances"])
