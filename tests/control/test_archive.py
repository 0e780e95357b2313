"""A concentrator's archive against the configuration."""

import pytest

from harness.relay_meter import Concentrator
from harness.shops import GATEWAY, outcome


def number(pn):
    return f"20260000{pn:04}"


@pytest.fixture
def riser(dial):
    """Starts the agent with a meter on each of these points, and gives the concentrator."""

    def start(points, control=("archive",), **devices):
        devices |= {f"shop-{pn}": {"pn": pn, "meter": number(pn)} for pn in points}
        terminals = {"riser": {"link": "net", "address": "4403-7", "control": list(control)}}
        concentrator = Concentrator()
        connect = dial(devices, {"timeout": "2s"}, gateway=GATEWAY, terminals=terminals)
        connect().log_in().answer_with(concentrator)
        return concentrator

    return start


def test_show_and_diff_need_no_control_and_change_nothing(riser, agent, api):
    terminal = riser([1, 2, 3, 4], control=[], unnumbered={"pn": 5})
    terminal.install(7, 1, number(1))
    terminal.install(2, 2, number(99))
    terminal.install(2040, 9, number(4))
    shown = api.run("riser", "archive", to="show")["items"][0]["values"]
    assert shown == {"pn_1": number(1), "pn_2": number(99), "pn_9": number(4)}
    assert api.run("riser", "archive", to="diff")["items"][0]["values"] == {
        "pn_1": "same",
        "pn_2": "differs",
        "pn_3": "missing",
        "pn_4": "elsewhere",
        "pn_5": "missing_no_number",
        "pn_9": "not_configured",
    }
    assert (
        f"pn 3: missing, and to be added: {number(3)}"
        in agent.cli("archive", "riser", "diff").stdout
    )
    assert api.refusal("riser", "archive", to="apply") == (403, "control_disabled")
    assert api.refusal("shop-1", "archive", to="show") == (400, "invalid_value")
    assert not terminal.writes


def test_apply_adds_in_small_parts_and_replaces_only_when_asked(riser, api):
    terminal = riser(range(1, 26), far={"pn": 40, "meter": number(40), "meter_port": 31})
    terminal.install(3, 1, number(1), port=5, user_class=0x51)
    terminal.install(2, 2, number(99), port=5, user_class=0x51)
    answer = api.run("riser", "archive", to="apply")
    assert outcome(answer) == ("partial", "archive_differs")
    assert list(map(len, terminal.writes)) == [10, 10, 4]
    expected = {pn: (pn, number(pn)) for pn in [*range(4, 26), 40]}
    expected |= {1: (3, number(1)), 2: (2, number(99)), 3: (26, number(3))}
    assert terminal.meters == expected
    # Like its neighbours, unless the file says otherwise.
    assert [(terminal.slots[it][4] & 31, terminal.slots[it][26]) for it in (4, 40)] == [
        (5, 0x51),
        (31, 0),
    ]

    [item] = api.run("riser", "archive", to="apply", replace=True)["items"]
    assert (item["ok"], item["before"], item["values"]) == (
        True,
        {"pn_2": number(99)},
        {"pn_2": number(2)},
    )
    assert outcome(api.run("riser", "archive", to="apply")) == ("succeeded", None)
    assert len(terminal.writes) == 4 and terminal.meters == expected | {2: (2, number(2))}


@pytest.mark.parametrize(
    ("faults", "expected", "written"),
    [
        ({0: "refused"}, ("failed", "denied"), 0),
        ({1: "refused"}, ("partial", "denied"), 10),
        ({0: "ignored"}, ("unknown", "not_confirmed"), 0),
        ({0: "unanswered"}, ("partial", "denied"), 10),
        ({1: "unanswered"}, ("succeeded", None), 12),
    ],
)
def test_a_part_that_fails_ends_it_and_only_what_is_read_back_counts(
    riser, api, faults, expected, written
):
    terminal = riser(range(1, 13))
    terminal.faults = faults
    answer = api.run("riser", "archive", to="apply")
    assert outcome(answer) == expected and len(terminal.writes) == max(faults) + 1
    assert len(answer["items"][0].get("values", {})) == len(terminal.slots) == written


def test_a_denial_is_not_taken_for_empty_slots(riser, api):
    terminal = riser([1, 2])
    terminal.install(7, 1, number(99))
    terminal.install(33, 9, number(9))
    terminal.denies = lambda slots: any(it not in terminal.slots for it in slots)
    assert outcome(api.run("riser", "archive", to="apply")) == ("partial", "archive_differs")
    held = {1: (7, number(99)), 2: (2, number(2)), 9: (33, number(9))}
    assert (
        terminal.meters == held
        and len(api.run("riser", "archive", to="show")["items"][0]["values"]) == 3
    )
    terminal.denies = lambda slots: True
    assert outcome(api.run("riser", "archive", to="apply")) == ("failed", "archive_differs")
    assert len(terminal.writes) == 1
