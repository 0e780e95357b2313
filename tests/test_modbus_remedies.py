"""Nobody needs to know the keys beforehand: `status`, `doctor` and `scan` name them."""

import re
import tomllib

import pytest

from harness import odd_units, until
from harness.agent import exact_json
from harness.bus import Bus, Request
from harness.reports import doctor

TRANSACTION = {"ignore": ["transaction_id"]}
# The bus, what its link wrongly says, the unit's script, and the keys that mend it.
CASES = {
    "transaction": ("tcp", None, {}, odd_units.one_transaction_ahead, TRANSACTION),
    "transaction-0": ("tcp", None, {}, odd_units.always_transaction_0, TRANSACTION),
    "unit": ("tcp", None, {}, odd_units.answering_as_unit_9, {"ignore": ["unit"]}),
    "both": ("udp", None, {}, odd_units.wrong_in_both, {"ignore": ["transaction_id", "unit"]}),
    "wide": ("serial", None, {}, odd_units.with_wide_registers, {"register_bytes": 4}),
    "pause": ("tcp", None, {}, odd_units.NeedingAPause(), {"silence": "200ms"}),
    "long pause": ("tcp", None, {}, odd_units.NeedingAPause(pause=0.3), {"silence": "1s"}),
    "delay": ("tcp", None, {}, odd_units.deaf_after_connecting, {"connect_delay": "3s"}),
    "udp": ("udp", None, {"protocol": "modbus-tcp"}, Request.reply, {"protocol": "modbus-udp"}),
    "rtu": ("tcp", "rtu", {"protocol": "modbus-tcp"}, Request.reply, {"protocol": "modbus-rtu"}),
    "ascii": (
        "serial",
        "ascii",
        {"protocol": "modbus-rtu"},
        Request.reply,
        {"protocol": "modbus-ascii", "framing": "8E1"},
    ),
}
POINTS = [{"name": f"p{it}", "register": f"holding:{it}", "type": "u32"} for it in (10, 20, 22)]
METER = {"link": "bus", "address": 1, "interval": "1s", "points": POINTS}


@pytest.fixture
def site(agent, closing):
    """Gives the keys that mend the case, and a way to configure the site again with them."""

    def build(case, devices, language="en"):
        transport, framing, wrong, script, keys = CASES[case]
        bus = closing(Bus(transport, lambda it: it.unit == 1 and script(it), framing=framing))

        def configure(keys):
            of_device = {key: it for key, it in keys.items() if key == "register_bytes"}
            link = bus.link | {"timeout": "400ms"} | wrong | ({} if of_device else keys)
            mended = {name: it | of_device for name, it in devices.items()}
            agent.configure(gateway={"language": language}, links={"bus": link}, devices=mended)
            return bus

        configure({})
        return keys, configure

    return build


def keys_in(advice):
    return tomllib.loads("\n".join(re.findall(r"^#? +(\w+ = .*)", advice, re.M)))


@pytest.mark.parametrize("case", CASES)
def test_doctor_finds_the_keys_and_they_mend_it(agent, site, case):
    keys, configure = site(case, {"meter": METER})
    check = doctor(agent)["device meter"]
    assert (check["result"], keys_in(check["fix"])) == ("failed", keys), check
    bus = configure(keys)
    until(lambda: doctor(agent)["device meter"]["result"] == "ok", "doctor to be content")
    assert not bus.writes


@pytest.mark.parametrize("case", CASES)
def test_scan_finds_the_unit_and_its_keys(agent, site, case):
    keys, _ = site(case, {}, "zh")
    # At every speed, a silent address on a serial bus takes long.
    options = ["--timeout", "100ms"] if case == "ascii" else []
    answer = agent.cli("scan", "bus", "--address", "1", *options)
    assert answer.returncode == 0 and keys_in(answer.stdout) == keys, answer
    assert "请在" in answer.stderr and tomllib.loads(answer.stdout)["devices"].keys() == {"bus-1"}


@pytest.mark.parametrize("case", ["transaction", "unit", "both", "wide", "pause", "delay"])
@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_error_names_the_key(agent, site, case, language):
    keys, _ = site(case, {"meter": METER}, language)
    [(key, value)] = keys.items()
    setting = f"{key} = {value!r}".replace("'", '"')
    agent.start()
    until(lambda: setting in agent.cli("status").stdout, setting)


def test_doctor_names_the_point_that_meets_silence(agent, closing):
    points = [{"name": f"p{it}", "register": f"holding:{it}"} for it in (10, 11, 12)]
    link = closing(Bus("tcp", odd_units.lacking(11))).link | {"timeout": "400ms"}
    agent.configure(links={"bus": link}, devices={"meter": METER | {"points": points}})
    check = doctor(agent)["device meter"]
    assert check["message"].startswith("p11 at") and "may lack that register" in check["fix"]


@pytest.mark.parametrize(("units", "listed"), [({255}, ["255"]), ({17, 255}, ["17"])])
def test_scan_lists_address_255_only_where_no_other_answers(agent, closing, units, listed):
    def script(request):
        return request.exception(2 if request.unit in units else 0x0B)

    agent.configure(links={"bus": closing(Bus("tcp", script)).link})
    found = exact_json(agent.cli("scan", "bus", "--json").stdout)["found"]
    assert [it["address"] for it in found] == listed


def test_doctor_prints_each_key_on_a_line(agent, site):
    keys, _ = site("unit", {"meter": METER})
    assert keys_in(agent.cli("doctor").stdout) == keys
