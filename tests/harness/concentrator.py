"""A script for a DL/T 376.1 terminal with history, event rings, an archive and meters."""

import struct
import time
from datetime import datetime, timedelta

from harness import ZONE
from harness.meter645 import stamp
from harness.terminal import bcd, energy_unit

MINUTE, DAY, MONTH = "%M%H%d%m%y", "%d%m%y", "%m%y"
STEP = timedelta(minutes=15)


def digits_at(instant):
    """Different for every instant, so that a value under the wrong time shows."""
    return int(instant.timestamp()) // 900 % 1_000_000


def freeze(midnight, picture=DAY, digits=None):
    """The unit of F161 or F177, read seven minutes before it was frozen."""
    read = midnight - timedelta(minutes=7)
    body = stamp(read, MINUTE) + b"\0" + bcd(digits or digits_at(midnight), 5)
    return stamp(read, picture) + body


def input_event(number):
    """ERC4, told apart by its `states`."""
    return bytes([4, 7]) + bytes.fromhex("1508010326") + bytes([number >> 8, number % 256])


def parse_time(raw, picture):
    return datetime.strptime(raw.hex(), picture).replace(tzinfo=ZONE)


class Store:
    def __init__(self, holds=lambda instant: True):
        self.holds, self.until, self.delay = holds, None, 0
        self.longest_curve = 96
        self.counter, self.ring = 0, {}
        self.slots, self.meter = {}, None

    def has(self, instant):
        return instant <= (self.until or datetime.now(ZONE)) and self.holds(instant)

    def add_events(self, *records):
        for record in records:
            self.ring[self.counter] = record
            self.counter = (self.counter + 1) % 256

    def install(self, slot, pn, address):
        meter = bytes.fromhex(address)[::-1] + b"secret"
        self.slots[slot] = struct.pack("<HHBB", slot, pn, 0x62, 30) + meter + b"\4\x09" + bytes(7)

    def __call__(self, request):
        time.sleep(self.delay)
        unit = self.unit(*request.subject, request.data[4:])
        return request.answer(unit) if unit else request.denial()

    def unit(self, afn, pn, item, asked):
        match afn, item:
            case 0x0C, 7:
                return bytes([self.counter, 0])
            case 0x0C, 129:
                return energy_unit(pn, pn)[4:]
            case 0x0D, 161:
                midnight = parse_time(asked, DAY) + timedelta(days=1)
                return self.has(midnight) and freeze(midnight)
            case 0x0D, 177:
                midnight = (parse_time(asked, MONTH) + timedelta(days=31)).replace(day=1)
                return self.has(midnight) and freeze(midnight, MONTH)
            case 0x0D, 81 | 101:
                return self.curve(asked, 3 if item == 81 else 4)
            case 0x0E, 1:
                positions = range(asked[0], asked[0] + (asked[1] - asked[0]) % 256)
                records = [self.ring.get(position % 256) for position in positions]
                return all(records) and bytes([self.counter, 0]) + asked + b"".join(records)
            case 0x0A, 10:
                slots = [it for (it,) in struct.iter_unpack("<H", asked[2:]) if it in self.slots]
                return slots and struct.pack("<H", len(slots)) + b"".join(
                    map(self.slots.get, slots)
                )
            case 0x10, 1:
                assert asked[:2] == b"\x02\x6b" and len(asked) == 6 + asked[4] + 16
                reply = self.meter(asked[6:-16]) or b""
                return b"\0" + struct.pack("<H", len(reply)) + reply

    def curve(self, label, length):
        instants = [parse_time(label[:5], MINUTE) + index * STEP for index in range(label[6])]
        if label[5] != 1 or label[6] > self.longest_curve or not any(map(self.has, instants)):
            return None
        points = (
            bcd(digits_at(it) % 700_000, length) if self.has(it) else b"\xee" * length
            for it in instants
        )
        return label + b"".join(points)
