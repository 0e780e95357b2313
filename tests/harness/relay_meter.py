"""A DL/T 645-2007 meter with a relay, a password, a clock and a day table, and its concentrator."""

import struct
import time
from dataclasses import dataclass
from datetime import datetime, timedelta

from harness import ZONE
from harness.meter645 import frame, parse, stamp

PASSWORD = "830471"
# As a frame has it in hex, with and without the wire's offset.
PASSWORD_FORMS = [PASSWORD, "710483", "A437B6", "A4 37 B6"]
CREDENTIALS = b"\x02" + bytes.fromhex(PASSWORD)[::-1]
ORDERS = {0x1A: "trip", 0x1B: "allow", 0x1C: "close", 0x3A: "keep-power", 0x3B: "release"}
PERIOD_COUNT, TARIFF_COUNT, DAY_TABLE = "04000203", "04000204", "04010001"
DATE, TIME = "04000101", "04000102"


@dataclass
class Change:
    """A frame that has reached the meter. `what` is an order, an identifier or "freeze"."""

    what: str
    time: float
    data: bytes


class RelayMeter:
    """`faults` says, by a change's `what`, whether it is "refused", "lost" before the meter,
    "unanswered" though it is applied, or "ignored" though it is accepted."""

    def __init__(self, address, ahead=timedelta()):
        self.address, self.ahead = address, ahead
        self.credentials, self.refusals = CREDENTIALS, 0
        self.is_commanded_open = self.is_open = self.keeps_power = False
        self.is_dead = self.is_stuck = self.has_button = self.dies_at_a_change = False
        self.changes, self.faults, self.on_change = [], {}, lambda change: None
        self.reads = 0
        self.values = {
            "00010000": bytes.fromhex(address[-8:])[::-1],
            PERIOD_COUNT: b"\x02",
            TARIFF_COUNT: b"\x02",
            DAY_TABLE: bytes.fromhex("010000 020012"),
        }

    @property
    def clock(self):
        return datetime.now(ZONE) + self.ahead

    @property
    def orders(self):
        return [it.what for it in self.changes]

    def __call__(self, raw):
        address, control, data = parse(raw)
        if address != self.address or self.is_dead or control < 0x10:
            return None
        if control == 0x11:
            self.reads += 1
            value = self.read(data[::-1].hex().upper())
            return frame(address, 0x91, data + value) if value else frame(address, 0xD1, b"\x02")
        what = {0x14: data[3::-1].hex().upper(), 0x16: "freeze"}.get(control)
        change = Change(what or ORDERS[data[8]], time.time(), data)
        fault = self.faults.get(change.what)
        self.changes.append(change)
        error = 1 if fault else self.apply(control, change)
        if fault == "unanswered":
            self.apply(control, change)
        self.on_change(change)
        self.is_dead = self.dies_at_a_change
        if fault in ("lost", "unanswered") or self.is_dead:
            return None
        if error and fault != "ignored":
            return frame(address, control | 0xC0, bytes([error]))
        return frame(address, control | 0x80)

    def read(self, identifier):
        word = self.is_open << 4 | self.is_commanded_open << 6 | self.keeps_power << 12
        changing = {
            "04000503": struct.pack("<H", word),
            DATE: stamp(self.clock, "0%w%d%m%y"),
            TIME: stamp(self.clock, "%S%M%H"),
        }
        return (changing | self.values).get(identifier)

    def apply(self, control, change):
        """Gives ERR, which is 4 for whatever it does not like, as in real meters."""
        what, data = change.what, change.data
        if what == "freeze":
            self.values["05010001"] = stamp(self.clock, "%M%H%d%m%y")
        elif (data[4:8] if control == 0x14 else data[:4]) != self.credentials:
            self.refusals += 1
            return 4
        elif what in (DATE, TIME):
            picture = "0%w%d%m%y" if what == DATE else "%S%M%H"
            given = datetime.strptime(data[12:].hex(), picture)
            parts = (given, self.clock) if what == DATE else (self.clock, given)
            now = datetime.combine(parts[0].date(), parts[1].time(), ZONE)
            self.ahead = now - datetime.now(ZONE)
        elif control == 0x14:
            self.values[what] = data[12:]
        elif self.deadline(change) < self.clock or (what == "trip" and self.keeps_power):
            return 4
        elif what in ("keep-power", "release"):
            self.keeps_power = what == "keep-power"
        else:
            self.is_commanded_open = what == "trip"
            if not (self.is_stuck or (what == "allow" and self.has_button)):
                self.is_open = self.is_commanded_open
        return 0

    @staticmethod
    def deadline(change):
        text = change.data[10:].hex()
        year = 2000 + int(text[-2:])
        return datetime.strptime(f"{text[:-2]}{year}", "%S%M%H%d%m%Y").replace(tzinfo=ZONE)


def archive_record(slot, pn, address, port=2, user_class=0):
    meter = bytes.fromhex(address)[::-1] + bytes(6)
    return (
        struct.pack("<HHBB", slot, pn, 0x60 | port, 30)
        + meter
        + b"\4\x09"
        + bytes(6)
        + bytes([user_class])
    )


class Concentrator:
    """A script for a terminal that forwards to `bus`, and whose archive can be written."""

    def __init__(self, bus=lambda raw: None, ahead=timedelta()):
        self.bus, self.ahead, self.slots = bus, ahead, {}
        self.writes, self.stamps, self.faults = [], [], {}
        self.denies = lambda slots: False

    def install(self, slot, *meter, **options):
        self.slots[slot] = archive_record(slot, *meter, **options)

    @property
    def meters(self):
        """By measuring point, the slot and the address."""
        return {
            int.from_bytes(it[2:4], "little"): (slot, it[11:5:-1].hex())
            for slot, it in self.slots.items()
        }

    def __call__(self, request):
        unit, now = request.data[4:], datetime.now(ZONE) + self.ahead
        match request.subject:
            case 0x0C, 0, 2:
                return request.answer(stamp(now, "%S%M%H%d%m%y"))
            case 0x0A, 0, 10:
                asked = [it for (it,) in struct.iter_unpack("<H", unit[2:])]
                found = [self.slots[it] for it in asked if it in self.slots]
                if found and not self.denies(asked):
                    return request.answer(struct.pack("<H", len(found)) + b"".join(found))
            case 0x04, 0, 10:
                return self.write(request, unit[2:-16])
            case 0x10, 0, 1:
                if request.sequence & 0x80:
                    self.stamps.append((unit[-5:-1], now))
                reply = self.bus(unit[6 : 6 + unit[4]]) or b""
                return request.answer(unit[:1] + struct.pack("<H", len(reply)) + reply)
        return request.denial()

    def write(self, request, data):
        records = [data[at : at + 27] for at in range(0, len(data), 27)]
        fault = self.faults.get(len(self.writes))
        self.writes.append(records)
        if fault in (None, "unanswered"):
            self.slots |= {int.from_bytes(it[:2], "little"): it for it in records}
        return {"refused": request.denial(), "unanswered": None}.get(fault, request.confirm())
