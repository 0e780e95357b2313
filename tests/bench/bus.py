"""How long a round of polls keeps a slow bus."""

import itertools
import time

from harness import until
from harness.timed_bus import (
    SDM630_OFFSETS,
    TimedBus,
    exchange_seconds,
    least_seconds,
    sdm630_reply,
)

# A longer pause lies between two rounds.
PAUSE = 0.4


def bus_round(rig):
    """8 SDM630 at 9600 baud that answer in 20 ms, against the least that any requests need."""
    meters, rounds = rig.scaled(8), rig.scaled(6, 2)
    bus = rig.own(TimedBus(sdm630_reply))
    meter = {"link": "bus", "profile": "eastron-sdm630", "interval": f"{rig.scaled(10, 2)}s"}
    devices = {f"meter-{it}": meter | {"address": it + 1} for it in range(meters)}
    gateway = rig.gateway().configure(links={"bus": bus.link}, devices=devices)
    gateway.start()
    # The start, and each meter's `online` and first reading.
    gateway.until_journaled(1 + 2 * meters)
    first = bus.exchanges[-1][1] - bus.exchanges[0][0].time
    until(lambda: time.monotonic() - bus.exchanges[-1][1] > PAUSE, "a pause", 60)
    bus.exchanges.clear()
    until(lambda: len(in_rounds(bus.exchanges)) > rounds, "the rounds", 60 + 10 * rounds)
    later = in_rounds(bus.exchanges)[:rounds]
    least = meters * least_seconds(SDM630_OFFSETS)
    taken = max(it[-1][1] - it[0][0].time for it in later)
    planned = max(sum(exchange_seconds(request.count) for request, _ in it) for it in later)
    return {
        "the first round: s": first,
        "the least possible: s": least,
        "the slowest later round: s": taken,
        "the slowest later round, over the least": taken / least,
        "its requests alone, over the least": planned / least,
        "requests a meter": max(map(len, later)) / meters,
    }


def in_rounds(exchanges):
    rounds = [exchanges[:1]]
    for (_, end), exchange in itertools.pairwise(list(exchanges)):
        if exchange[0].time - end > PAUSE:
            rounds.append([])
        rounds[-1].append(exchange)
    return rounds
