"""A CJ/T 188 water, heat or gas meter that holds what a test gives it."""

import time
from datetime import datetime, timedelta

from harness import ZONE
from harness.terminal import bcd

ADDRESS = "11110020260103"
EVERYONE = "AA" * 7
KWH, GJ, KW, LITRES, M3, M3_PER_HOUR = 0x05, 0x11, 0x17, 0x29, 0x2C, 0x35
VALVE_BITS = {"open": 0, "closed": 1, "fault": 3}


def frame(kind, address, control, data):
    body = bytes([0x68, kind, *bytes.fromhex(address)[::-1], control, len(data)]) + data
    return body + bytes([sum(body) % 256, 0x16])


def parse(raw):
    """The type, the address, the control byte and the data. `None` for any other bytes."""
    raw = raw.lstrip(b"\xfe")
    if len(raw) < 16:
        return None
    fields = raw[1], raw[2:9][::-1].hex().upper(), raw[9], raw[11:-2]
    return fields if len(fields[3]) < 256 and frame(*fields) == raw else None


class Meter:
    """A script for `Bus(other=...)`, which passes over other protocols' frames.

    Amounts are in hundredths of their unit. With `heat` it has the heat layout. It answers only its
    own `kind`, and only identifiers in its own `order`. `months` are its settlements, latest first.
    """

    def __init__(self, address=ADDRESS, volume=12345, **habits):
        self.address, self.volume, self.volume_unit = address, volume, M3
        self.heat, self.first_energy, self.energy_unit = None, 0, KWH
        self.kind, self.order = 0x20 if "heat" in habits else 0x10, "big"
        self.echoes_serial, self.unit_first, self.refuses_other_order = True, False, False
        self.months, self.status = [], 0
        # A function that gives its time. Most water meters have none.
        self.clock = None
        self.valve, self.motor_seconds, self.is_stuck, self.moving = "open", 0, False, None
        assert habits.keys() <= vars(self).keys()
        vars(self).update(habits)
        self.asked, self.orders = [], []

    def __call__(self, raw):
        kind, address, control, data = parse(raw) or (None, None, 0, b"")
        if address not in (self.address, EVERYONE) or kind not in (self.kind, 0xAA):
            return None
        identifier = int.from_bytes(data[:2], self.order)
        serial = data[2:3] if self.echoes_serial else b"\x03"
        self.asked.append(f"{identifier:04X}")
        if identifier >> 8 not in (0x81, 0x90, 0xA0, 0xD1) and not self.refuses_other_order:
            return None
        value = self.value(control, identifier, data[3:])
        if value is None:
            return frame(self.kind, self.address, control | 0xC0, serial + self.status_bytes())
        reply = frame(self.kind, self.address, control | 0x80, data[:2] + serial + value)
        return b"\xfe\xfe\xfe" + reply

    def value(self, control, identifier, rest):
        match control, identifier:
            case 0x01, 0x901F:
                return self.readings() + self.time() + self.status_bytes()
            case 0x01, _ if 0 <= identifier - 0xD120 < len(self.months):
                unit = self.volume_unit if self.heat is None else self.energy_unit
                return self.quantity(self.months[identifier - 0xD120], unit)
            case 0x03, 0x810A:
                return b""
            case 0x04, 0xA017:
                status, order = self.status_bytes(), {b"\x55": "open", b"\x99": "close"}[rest]
                self.orders.append(order)
                if not self.is_stuck:
                    self.moving = order.replace("close", "closed"), time.time() + self.motor_seconds
                return status

    def quantity(self, digits, unit):
        parts = [bcd(digits, 4), bytes([unit])]
        return b"".join(parts[::-1] if self.unit_first else parts)

    def readings(self):
        volume = self.quantity(self.volume, self.volume_unit)
        if self.heat is None:
            return volume + self.quantity(self.months[0] if self.months else 0, self.volume_unit)
        energies = (self.quantity(it, self.energy_unit) for it in (self.first_energy, self.heat))
        rates = self.quantity(1160, KW) + self.quantity(10000, M3_PER_HOUR)
        return b"".join(energies) + rates + volume + bcd(5500, 3) + bcd(4500, 3) + bcd(720, 3)

    def time(self):
        return bytes.fromhex(self.clock().strftime("%S%M%H%d%m%y20")) if self.clock else bytes(7)

    def status_bytes(self):
        if self.moving and time.time() >= self.moving[1]:
            self.valve, self.moving = self.moving[0], None
        return (self.status | VALVE_BITS[self.valve]).to_bytes(2, "little")


def clock(**ahead):
    return lambda: datetime.now(ZONE) + timedelta(**ahead)
