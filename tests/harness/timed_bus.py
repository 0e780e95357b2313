"""A Modbus RTU bus that takes as long as a real one, and the SDM630 meters on it."""

import struct
import time
import tomllib

from harness import REPOSITORY
from harness.bus import Bus

BAUD, BITS = 9600, 10
CHARACTER = BITS / BAUD
TURNAROUND = 0.02
SDM630 = tomllib.loads((REPOSITORY / "config/profiles/eastron-sdm630.toml").read_text())
SDM630_OFFSETS = [int(it["register"].removeprefix("input:"), 0) for it in SDM630["points"]]


def exchange_seconds(registers):
    """The silence before a read, the request, the meter's pause, and the reply."""
    return (3.5 + 8 + 5 + 2 * registers) * CHARACTER + TURNAROUND


def least_seconds(offsets):
    """For floats at these offsets, by any set of reads that Modbus allows."""
    least = [0]
    for last, end in enumerate(offsets):
        spans = ((least[at], end + 2 - offsets[at]) for at in range(last + 1))
        least.append(min(before + exchange_seconds(n) for before, n in spans if n <= 125))
    return least[-1]


def sdm630_reply(request):
    """Its totals rise and the rest wanders. A register that it does not use is 0."""
    if request.function != 4:
        return request.exception(1)
    if request.offset % 2 or request.count % 2 or request.count > 80:
        return request.exception(2)

    def value(at):
        change = request.time % 1e4 / 100 if at >= 0x48 else hash((at, request.time)) % 100 / 100
        return 100 * request.unit + at + change if at in SDM630_OFFSETS else 0

    floats = [value(at) for at in range(request.offset, request.offset + request.count, 2)]
    return request.reply(
        struct.unpack(f">{request.count}H", struct.pack(f">{len(floats)}f", *floats))
    )


class TimedBus(Bus):
    """`exchanges` has each request with the time at which its reply ended."""

    def __init__(self, reply):
        self.exchanges = []

        def script(request):
            answer = reply(request)
            end = request.time + (len(request.frame) + len(answer)) * CHARACTER + TURNAROUND
            time.sleep(max(0, end - time.monotonic()))
            self.exchanges.append((request, time.monotonic()))
            return answer

        super().__init__("serial", script)
        self.link |= {"baud": BAUD, "framing": "8N1"}
