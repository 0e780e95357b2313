"""Runs scenarios, and prints each figure's median and range."""

import argparse
import resource
import statistics
from collections import defaultdict
from pathlib import Path

from bench import backlog, bus, page, polling, report, sim, start, storage, terminals, traffic
from bench.process import evict
from bench.rig import Rig
from bench.soak import soak
from harness.agent import BINARY

SCENARIOS = {
    it.__name__.replace("_", "-"): it
    for it in [
        polling.steady,
        polling.busy,
        polling.tenfold_polling,
        storage.stored,
        storage.written,
        storage.small_site_written,
        bus.bus_round,
        traffic.traffic,
        sim.sim,
        backlog.drain,
        backlog.kafka_drain,
        backlog.outage,
        backlog.far_drain,
        backlog.commands,
        terminals.terminals,
        terminals.terminals_698,
        terminals.tenfold_terminals,
        report.report,
        page.page,
        start.start,
        start.tenfold_configuration,
    ]
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    names = f"{', '.join(SCENARIOS)} (by default all these), or soak"
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=names)
    parser.add_argument("--repeats", type=int, default=3, help="the soak runs once")
    parser.add_argument("--size", type=float, default=1, help="below 1, only a trial of the script")
    parser.add_argument("--plot", type=Path, metavar="SVG", help="for the soak's plot")
    arguments = parser.parse_args()
    for name in set(arguments.scenarios) - {*SCENARIOS, "soak"}:
        parser.error(f"{name} is none of {names}")
    return arguments


def run(name, scenario, repeats, size):
    print(f"\n{name}: {scenario.__doc__}", flush=True)
    figures = defaultdict(list)
    for _ in range(repeats):
        with Rig(size) as rig:
            for figure, value in scenario(rig).items():
                figures[figure].append(value)
    for figure, values in figures.items():
        spread = f"({number(min(values))} to {number(max(values))})" if repeats > 1 else ""
        print(f"  {figure:48}{number(statistics.median(values)):>12}  {spread}", flush=True)


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def main():
    arguments = parse_arguments()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    evict(BINARY)
    for name in arguments.scenarios or SCENARIOS:
        if name == "soak":
            run(name, soak(arguments.plot), 1, arguments.size)
        else:
            run(name, SCENARIOS[name], arguments.repeats, arguments.size)


main()
