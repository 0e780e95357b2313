"""A DL/T 645 meter that holds what a test gives it."""

from datetime import datetime, timedelta

from harness import ZONE
from harness.terminal import bcd

ADDRESS = "202603000161"


def frame(address, control, data=b""):
    shifted = bytes((byte + 0x33) % 256 for byte in data)
    body = b"\x68" + bytes.fromhex(address)[::-1] + bytes([0x68, control, len(data)]) + shifted
    return body + bytes([sum(body) % 256, 0x16])


def parse(raw):
    """The address, the control byte and the data."""
    raw = raw.lstrip(b"\xfe")
    fields = raw[1:7][::-1].hex().upper(), raw[8], bytes((it - 0x33) % 256 for it in raw[10:-2])
    assert frame(*fields) == raw
    return fields


def stamp(time, picture):
    """A time in BCD, by a strftime picture in wire order."""
    return bytes.fromhex(time.strftime(picture))


def energies(*hundredths):
    return b"".join(bcd(value, 4) for value in hundredths)


class Meter:
    """`values` has the bytes of each identifier, or a list of them for several frames.
    It ignores an identifier whose value is `None`, and refuses those that it lacks."""

    def __init__(self, values, address=ADDRESS, edition=2007, drift=None):
        self.values, self.address, self.edition, self.drift = values, address, edition, drift
        self.asked, self.broadcasts = [], []

    def __call__(self, raw):
        address, control, data = parse(raw)
        if control == 0x08:
            self.broadcasts.append((address, data))
            given = datetime.strptime(data.hex(), "%S%M%H%d%m%y").replace(tzinfo=ZONE)
            self.drift = (given - datetime.now(ZONE)).total_seconds()
            return None
        width = 4 if self.edition == 2007 else 2
        if not self.address.endswith(address.lstrip("A")) or (control > 0x10) != (width == 4):
            return None
        identifier, number = data[:width][::-1].hex().upper(), data[width:]
        self.asked.append(identifier)
        value = (self.clock() | self.values).get(identifier, "refused")
        if value == "refused":
            return frame(self.address, control | 0xC0, b"\x02")
        if isinstance(value, list):
            index = number[0] if number else 0
            control, value = control | 0x20 * (index + 1 < len(value)), value[index]
        return value and b"\xfe\xfe" + frame(
            self.address, control | 0x80, data[:width] + value + number
        )

    def clock(self):
        if self.drift is None:
            return {}
        now = datetime.now(ZONE) + timedelta(seconds=self.drift)
        return {"04000101": stamp(now, "0%w%d%m%y"), "04000102": stamp(now, "%S%M%H")}


def several(*meters):
    return lambda raw: next(filter(None, (meter(raw) for meter in meters)), None)


def faltering(meter, fault, *identifiers, times=(0,)):
    """Meets these requests for each of the identifiers with "silence", or with an "error"."""

    def script(raw):
        reply = meter(raw)
        asked = meter.asked[-1] if reply else None
        if asked not in identifiers or meter.asked.count(asked) - 1 not in times:
            return reply
        return fault == "error" and frame(meter.address, parse(raw)[1] | 0xC0, b"\x01")

    return script
