"""A DL/T 698.45 meter that holds what a test gives it. Use it as the `other` of a `Bus`."""

import struct
from datetime import datetime, timedelta

import dlt698.codec

from harness import ZONE

ADDRESS = "202604000698"
CLOCK, FREEZE_TIME, ENERGY = "40000200", "20210200", "00100200"
DAYS, MONTHS, CURVE = "50040200", "50060200", "50020200"
NULL, UNDEFINED, NOT_AUTHORISED = b"\0", 4, 15
INTEGERS = {0x05: ">i", 0x06: ">I", 0x10: ">h", 0x11: ">B", 0x12: ">H", 0x15: ">Q", 0x16: ">B"}


def checksum(data):
    value = 0xFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ 0x8408 * (value & 1)
    return struct.pack("<H", value ^ 0xFFFF)


def frame(address, control, payload):
    digits = bytes.fromhex(address)[::-1]
    head = struct.pack("<HBB", 9 + len(digits) + len(payload), control, len(digits) - 1)
    head += digits + b"\0"
    body = head + checksum(head) + payload
    return b"\x68" + body + checksum(body) + b"\x16"


def frame_length(head):
    """In bytes, by its first three."""
    return 2 + int.from_bytes(head[1:3], "little")


def parse(raw):
    """The address, the control byte and the payload. `None` if it does not begin with a frame."""
    raw = raw.lstrip(b"\xfe")
    raw = raw[: frame_length(raw)]
    if len(raw) < 12 or raw[-3:] != checksum(raw[1:-3]) + b"\x16":
        return None
    end = 6 + (raw[4] & 15)
    return raw[5:end][::-1].hex().upper(), raw[3], raw[end + 3 : -3]


def counted(count):
    return bytes([count]) if count < 128 else b"\x82" + count.to_bytes(2)


def listed(items):
    return counted(len(items)) + b"".join(items)


def octets(data):
    return counted(len(data)) + data


def array(*items):
    return b"\x01" + listed(items)


def structure(*items):
    return b"\x02" + listed(items)


def integer(value, tag=0x06):
    return bytes([tag]) + struct.pack(INTEGERS[tag], value)


def integers(*values, tag=0x06):
    return array(*(integer(it, tag) for it in values))


def moment(time):
    return b"\x1c" + struct.pack(">H5B", *time.timetuple()[:6])


def tsa(address):
    return b"\x55" + octets(bytes([len(address) // 2 - 1]) + bytes.fromhex(address))


def column(it):
    """An object, or a record's object with its own columns."""
    if isinstance(it, str):
        return b"\0" + bytes.fromhex(it)
    return b"\1" + bytes.fromhex(it[0]) + listed([bytes.fromhex(oad) for oad in it[1]])


def cell(row, it):
    if isinstance(it, str):
        return row.get(it, NULL)
    return array(*(row[it[0]].get(oad, NULL) for oad in it[1])) if it[0] in row else NULL


def record(oad, columns, rows):
    """`rows` are dicts by column, or the code of a refusal."""
    head = bytes.fromhex(oad) + listed([column(it) for it in columns])
    if isinstance(rows, int):
        return head + bytes([0, rows])
    return head + b"\1" + listed([b"".join(cell(row, it) for it in columns) for row in rows])


class Cursor:
    def __init__(self, data):
        self.data = data

    def take(self, count):
        taken, self.data = self.data[:count], self.data[count:]
        return taken

    def number(self, size=1):
        return int.from_bytes(self.take(size))

    def length(self):
        first = self.number()
        return first if first < 128 else self.number(first - 128)

    def list(self, item):
        return [item() for _ in range(self.length())]

    def oad(self):
        return self.take(4).hex().upper()

    def address(self):
        return self.take(self.number())[1:].hex()

    def time(self):
        return datetime(*struct.unpack(">H5B", self.take(7)), tzinfo=ZONE)

    def column(self):
        return (self.oad(), self.list(self.oad)) if self.number() else self.oad()

    def value(self):
        tag = self.number()
        if tag in INTEGERS:
            return self.number(struct.calcsize(INTEGERS[tag]))
        readers = {0: lambda: None, 3: self.number, 0x1C: self.time, 0x51: self.oad}
        readers[0x54] = lambda: self.take(3)
        return self.list(self.value) if tag in (1, 2) else readers[tag]()


class Meter:
    """`values` has the encoded data of each object, or the code of its refusal. `records` has the
    rows of each record, oldest first. Every request must also pass the PyPI package's decoder."""

    def __init__(self, values=None, address=ADDRESS, now=lambda: datetime.now(ZONE)):
        self.values, self.address, self.now = values or {}, address, now
        self.records, self.drift = {}, timedelta()
        self.is_open = self.keeps_power = self.is_stuck = False
        # Objects that it gives only with a random number, and those that it never gives.
        self.guarded, self.locked = set(), set()
        self.takes_changes = self.takes_lists = True
        self.is_wrapped = False
        self.block_items = self.fragment_bytes = None
        self.requests, self.changes, self.blocks, self.fragments = [], [], [], []

    def freeze(self, time, *hundredths, store=DAYS):
        """Stores its forward energy, as the total and then any tariffs."""
        row = {FREEZE_TIME: moment(time), ENERGY: integers(*hundredths)}
        self.records.setdefault(store, []).append(row)
        return row

    def __call__(self, raw):
        address, control, payload = parse(raw) or ("", 0, b"")
        if address == "AA":
            self.answer(payload)
        if len(address) != len(self.address) or not self.address.endswith(address.lstrip("A")):
            return None
        if not control & 0x20:
            if not (reply := self.answer(payload)):
                return None
            self.fragments = self.cut(reply)
        return b"\xfe\xfe" + self.fragments.pop(0) if self.fragments else None

    def cut(self, reply, control=0xC3):
        """Into frames."""
        size = self.fragment_bytes
        if not size or len(reply) <= size:
            return [frame(self.address, control, reply)]
        pieces = [reply[at : at + size] for at in range(0, len(reply), size)]
        places = [0, *[3] * (len(pieces) - 2), 1]
        return [
            frame(self.address, control | 0x20, struct.pack("<H", place << 14 | number) + piece)
            for number, (place, piece) in enumerate(zip(places, pieces, strict=True))
        ]

    def answer(self, request, is_wrapped=False):
        if request[0] == 0x10:
            dlt698.codec.decode_security(request)
            cursor = Cursor(request[2:])
            reply = self.answer(cursor.take(cursor.length()), True)
            return b"\x90\0" + octets(reply) + b"\1\0\4MAC!"
        dlt698.codec.decode_apdu(request)
        self.requests.append(request)
        self.is_wrapped = is_wrapped
        (service, choice, number), cursor = request[:3], Cursor(request[3:])
        if service == 2 or (choice == 2 and not self.takes_lists):
            return bytes([0xEE, choice if service == 2 else number, 2, 0, 0])
        body = self.serve(service, choice, cursor)
        if self.blocks:
            choice, body = 5, self.blocks.pop(0)
        return bytes([service | 0x80, choice, number]) + body + b"\0\0"

    def serve(self, service, choice, cursor):
        if service != 5:
            return self.change(service, cursor)
        if choice == 5:
            return None
        self.blocks = []
        if choice == 2:
            return listed(cursor.list(lambda: self.result(cursor.oad())))
        return self.result(cursor.oad()) if choice == 1 else self.record(cursor)

    def is_refused(self, oad):
        return oad in self.locked or (oad in self.guarded and not self.is_wrapped)

    def result(self, oad):
        status = 0x0A00 * self.is_open | 0x0008 * self.keeps_power
        own = {CLOCK: moment(self.now() + self.drift), "20140203": b"\x04\x10" + status.to_bytes(2)}
        value = NOT_AUTHORISED if self.is_refused(oad) else (own | self.values).get(oad, UNDEFINED)
        if isinstance(value, list):
            return self.in_blocks(1, value, lambda part: bytes.fromhex(oad) + b"\1" + array(*part))
        return bytes.fromhex(oad) + (bytes([0, value]) if isinstance(value, int) else b"\1" + value)

    def record(self, cursor):
        oad = cursor.oad()
        rows = self.select(self.records.get(oad, []), cursor.number(), cursor)
        columns = cursor.list(cursor.column) or list(rows[0] if rows else [FREEZE_TIME])
        if self.is_refused(oad) or oad not in self.records:
            return record(oad, columns, NOT_AUTHORISED if oad in self.records else UNDEFINED)
        return self.in_blocks(2, rows, lambda part: record(oad, columns, part))

    def select(self, rows, selector, cursor):
        if selector == 9:
            return rows[::-1][cursor.number() - 1 :][:1]
        key, first = cursor.oad(), moment(cursor.value())
        if selector == 1:
            return [it for it in rows if it[key] == first]
        end, _ = moment(cursor.value()), cursor.value()
        return [it for it in rows if first <= it[key] < end]

    def in_blocks(self, kind, items, encode):
        size = self.block_items
        if not size or len(items) <= size:
            return encode(items)
        for at in range(0, len(items), size):
            head = struct.pack(">?HBB", at + size >= len(items), 1 + at // size, kind, 1)
            self.blocks.append(head + encode(items[at : at + size]))
        return None

    def change(self, service, cursor):
        target, value = cursor.oad(), cursor.value()
        self.time_tag = cursor.number() and (cursor.time(), cursor.take(3))
        self.changes.append((target, value))
        if not self.takes_changes:
            pass
        elif target.startswith("4000"):
            self.drift = value - self.now()
        elif target.startswith("8001"):
            self.keeps_power = target == "80017F00"
        elif not self.is_stuck:
            self.is_open = target == "80008100"
        verdict = 0 if self.takes_changes else NOT_AUTHORISED
        return bytes.fromhex(target) + bytes([verdict]) + b"\0" * (service == 7)
