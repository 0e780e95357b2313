"""200 meters for 70 days, with all that befalls meters. The gateway runs at each midnight.

Its own report must be the truth, and a hub on each real store must give the same.
"""

import contextlib
from datetime import datetime, timedelta

import pytest

from harness import free_port, until
from harness.agent import exact_json
from harness.billing import report
from harness.brokers import RAW_TOPIC
from harness.bus import Bus
from harness.hub import DLQ_TOPIC, Hub
from harness.mall import BERLIN, Mall, at
from harness.stores import REAL, open_store
from harness.terminal import Frame, Terminal, identifier

DAYS = [at(9, 25) + timedelta(days=it) for it in range(70)]
WITHOUT_POWER = [at(11, it) for it in range(10, 17)]
# The gateway's clock is not synced then, and is two days behind.
WRONG_CLOCK = at(10, 14)
CORRECTED, CORRECTION, REFETCH = at(11, 1), at(11, 3), at(11, 25)
WITHOUT_A_FIGURE = {"missing_opening", "missing_closing", "missing_swap_reading", "decreased"}


def befall(mall):
    noted = {"is_dated": True, "is_noted": True}
    for index, shops in enumerate([mall.modbus, mall.direct, mall.behind]):
        new = {"number": f"20269900000{index}", "base": 3_000_000}
        shops[0].change(at(10, 20, 14), "meter_changed", **new, **noted)
        new = {"number": f"20269900001{index}", "base": 0, "ct": 60}
        shops[1].change(at(10, 25, 9), "meter_changed ratio_changed", **new, **noted)
        new = {"number": f"20269900002{index}", "base": 5_000_000, "is_dated": True}
        shops[2].change(at(11, 5, 14), "meter_changed missing_swap_reading", **new)
        shops[3].change(at(11, 20, 14), "ratio_changed", ct=80, **noted)
        first, wrap = shops[4].spans[0], at(10, 8, 12)
        first.base += shops[4].wraps_at - first.register(wrap)
        shops[4].incidents.append((wrap, wrap, {"rollover"}))
    mall.modbus[5].change(at(10, 5, 14), "decreased", base=0)
    seen = at(10, 7) + timedelta(seconds=5)
    mall.modbus[6].change(at(10, 6, 14), "ratio_changed missing_swap_reading", seen, ct=100)
    new = {"number": "202699000099", "base": 9_000_000}
    mall.behind[5].change(at(11, 22, 14), "meter_changed missing_swap_reading", **new)
    mall.lies[mall.behind[6].id, CORRECTED] = mall.behind[6].register(CORRECTED) + 500
    for shop in mall.direct[10:]:
        shop.has_tariffs = True


def expected_flags(mall, shop, start, end):
    flags = {
        flag for first, last, its in shop.incidents if first < end and last > start for flag in its
    }
    if shop in mall.modbus:
        ends = {"missing_opening": start, "missing_closing": end}
        flags |= {flag for flag, it in ends.items() if it in [WRONG_CLOCK, *WITHOUT_POWER]}
    if shop is mall.behind[6] and CORRECTED in (start, end):
        flags.add("corrected")
    return flags


def run_at_midnight(agent, mall, links, day, kafka=None, change=dict):
    """With `kafka`, it goes on until that has its whole journal."""
    mall.now = day + timedelta(seconds=5)
    mall.asked.clear()
    bad_polls = {at(10, 1): 0, at(11, 1): 2**32 - 1}
    if day in bad_polls:
        mall.lies[mall.modbus[7].id] = bad_polls[day]
    gateway = {"timezone": BERLIN.key, "trust_clock": day != WRONG_CLOCK}
    devices = {
        it.id: change(it.settings(mall.now)) | {"interval": "1h"} for it in mall.shops.values()
    }
    agent.configure(kafka, gateway=gateway, links=links, devices=devices)
    agent.shim.reboots += 1
    agent.start(mall.now - timedelta(days=2 * (day == WRONG_CLOCK)))
    with contextlib.ExitStack() as stack:
        terminals = {}
        for address in ["4403-1", "4403-2", "4403-3"]:
            terminal = Terminal(int(links["net"]["listen"].split(":")[1]), address)
            terminals[address] = stack.enter_context(contextlib.closing(terminal)).log_in()
            terminal.answer_with(mall.concentrator(address))
        until(mall.is_read, f"the readings of {day}", 55)
        if day == CORRECTION:
            shop = mall.behind[6]
            terminal = terminals[shop.place["address"]]
            unit = identifier(shop.place["pn"], 161) + mall.freeze(shop, CORRECTED)
            terminal.send(Frame(0xC4, terminal.address, 0x0D, 0x71, unit))
            until(lambda: terminal.confirms, "the correction's confirm")
        if day == REFETCH:
            shop = mall.direct[0]
            assert agent.cli("history", "refetch", shop.id, "--since", "2026-10-10").returncode == 0
            until(
                lambda: mall.asked[shop.id, at(10, 10)] and mall.asked[shop.id, day] > 1,
                "the refetch",
            )
        if kafka:
            fetched = [(it.id, at(11, 5)) for it in mall.direct + mall.behind] * (
                change is not dict
            )
            until(lambda: all(mall.asked[it] for it in fetched), "a new box's history", 120)
            until(lambda: agent.journal()["backlog"] == 0, "the upload", 200)
        assert agent.status()["running"]
        agent.stop()


@pytest.mark.timeout(1500)
def test_every_row_is_the_truth_or_says_why_not(agent, closing, request, tmp_path):
    mall = Mall()
    befall(mall)
    patient = {"timeout": "5s"}
    links = {f"tcp-{it}": closing(Bus("tcp", mall.answer_modbus)).link | patient for it in range(2)}
    for number in range(10):
        bus = closing(Bus("socket", other=mall.answer_dlt645))
        links[f"bus-{number}"] = bus.link | {"protocol": "dlt645", "timeout": "500ms"}
    listen = f"127.0.0.1:{free_port()}"
    links["net"] = {"protocol": "dlt376", "listen": listen, "read_events": False}
    agent.keeps_defaults = agent.shim.skips_syncs = True
    for day in DAYS[:-1]:
        if day not in WITHOUT_POWER:
            run_at_midnight(agent, mall, links, day)

    kafka = request.getfixturevalue("kafka")
    for name in RAW_TOPIC, DLQ_TOPIC:
        kafka.topic(name)
    run_at_midnight(agent, mall, links, DAYS[-1], kafka)
    reports = {}
    for step, count in [("day", 61), ("month", 2)]:
        found = reports[step] = report(
            agent, "--from", "2026-10-01", "--to", "2026-12-01", "--step", step
        )
        assert len(found["rows"]) == count * (200 + 2 * 10) and found["status"] == 3
        wrong = []
        for row in found["rows"]:
            shop = mall.shops[row["deviceId"]]
            start, end = (
                datetime.fromtimestamp(row[it] / 1000, BERLIN) for it in ["fromTs", "toTs"]
            )
            quarters = {"energy_import": 4, "energy_import_t1": 1, "energy_import_t2": 3}[
                row["point"]
            ]
            flags = expected_flags(mall, shop, start, end)
            truth = None if flags & WITHOUT_A_FIGURE else shop.used(start, end) * quarters / 4
            if (row["consumption"], set(row["flags"])) != (truth, flags):
                wrong.append((f"{start:%F}", truth, flags, row))
        assert wrong == []

    platforms = [Platform(tmp_path / it, it, kafka, closing, reports) for it in REAL]
    for platform in platforms:
        platform.take_all_through_a_kill()
    agent.data_dir = tmp_path / "new-box"
    run_at_midnight(agent, mall, links, DAYS[-1] + timedelta(days=1), kafka, with_a_wrong_ratio)
    for platform in platforms:
        platform.take_the_rest_and_then_all_again()


def with_a_wrong_ratio(settings):
    return {key: it for key, it in settings.items() if key != "meters"} | {"ct": 150}


class Platform:
    def __init__(self, directory, kind, kafka, closing, reports):
        directory.mkdir()
        self.kind, self.reports = kind, reports
        store = closing(open_store(kind, directory / "store"))
        count = 1 if kind == "sqlite" else 2
        self.hubs = [
            closing(Hub(directory / f"hub-{it}", kafka, store)).trust() for it in range(count)
        ]

    def start(self, hub, group):
        return hub.configure(
            kafka={"persistence_group": f"metergate-hub-{self.kind}-{group}"}
        ).start()

    def take_all_through_a_kill(self):
        doomed, heir = self.hubs[0], self.hubs[-1]
        for hub in self.hubs:
            self.start(hub, "first")
        until(lambda: doomed.log.count("Persistence batch") >= 2, "some batches", 200)
        doomed.kill()
        assert heir.lag(f"{self.kind}-first") > 0
        self.compare(self.start(heir, "first") if heir is doomed else heir, "first")

    def take_the_rest_and_then_all_again(self):
        for group in ["first", "again"]:
            self.compare(self.start(self.hubs[-1], group), group)

    def compare(self, hub, group):
        until(lambda: hub.lag(f"{self.kind}-{group}") == 0, f"{self.kind} to have it all", 400)
        for step, expected in self.reports.items():
            with contextlib.closing(
                hub.get(f"/v1/consumption?from=2026-10-01&to=2026-12-01&step={step}")
            ) as connection:
                found = exact_json(connection.getresponse().read())
            assert "rows" in found, hub.log[-1000:]
            differing = [
                it for it in zip(found["rows"], expected["rows"], strict=True) if it[0] != it[1]
            ]
            assert differing[:3] == [], (self.kind, group, len(differing))
        assert [hub.gateway()[it] for it in ["missing", "deadLetters"]] == [0, 0]
        hub.stop()
