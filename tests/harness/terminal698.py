"""A DL/T 698.45 terminal that dials in, with meters behind it."""

import contextlib
import struct
import threading

from harness import connect, hang_up, until
from harness.meter698 import (
    DAYS,
    ENERGY,
    FREEZE_TIME,
    Meter,
    array,
    column,
    frame,
    frame_length,
    integer,
    listed,
    moment,
    octets,
    parse,
    record,
    structure,
    tsa,
)

TERMINAL = "440300000698"
COLLECTED, METER, READ_TIME, STORED = "60120300", "202A0200", "60410200", "60420200"
DAY_COLUMN = (DAYS, [FREEZE_TIME, ENERGY])
PASSWORD = bytes.fromhex("A1B2C3D4E5F6")
TIMEOUT = 33


def link_test(kind=0, period=300):
    return struct.pack(">BBBH", 1, 0, kind, period) + bytes.fromhex("07EA0A05010C00000000")


def report(number, oad, columns, rows):
    return bytes([0x88, 2, number % 64, 1]) + record(oad, columns, rows) + b"\0\0"


class Store(Meter):
    """What a terminal holds and answers, without its connection."""

    def __init__(self, address=TERMINAL):
        super().__init__({"60000200": []}, address)
        self.meters, self.takes_proxy = {}, True
        self.records[COLLECTED] = []

    def install(self, meter):
        self.meters[meter.address] = meter
        port = b"\x51" + bytes.fromhex("F2010201")
        basics = [tsa(meter.address), integer(6, 0x16), integer(3, 0x16), port]
        basics += [b"\x09" + octets(PASSWORD), integer(4, 0x11)]
        entry = structure(integer(len(self.meters), 0x12), structure(*basics), structure(), array())
        self.values["60000200"].append(entry)
        return meter

    def set_scheme(self, *columns):
        columns = array(*(b"\x5b" + column(it) for it in columns))
        scheme = structure(integer(1, 0x11), integer(9, 0x12), structure(), columns, b"\x5c\x01")
        self.values["60140200"] = array(scheme)

    def collect(self, address, stored, read, cells):
        row = {METER: tsa(address), STORED: moment(stored), READ_TIME: moment(read)} | cells
        self.records[COLLECTED].append(row)
        return row

    def answer(self, request, is_wrapped=False):
        if request[0] == 9 and not self.takes_proxy:
            return bytes([0xEE, request[2], 255, 0, 0])
        return super().answer(request, is_wrapped)

    def serve(self, service, choice, cursor):
        if service != 9:
            return super().serve(service, choice, cursor)
        _, address, _ = cursor.take(3), cursor.address(), cursor.take(2)
        meter = self.meters.get(address)
        if choice != 1:
            results = cursor.list(lambda: meter.change({3: 6, 5: 7}[choice], cursor))
        elif meter:
            results = cursor.list(lambda: meter.result(cursor.oad()))
        else:
            results = cursor.list(lambda: cursor.take(4) + bytes([0, TIMEOUT]))
        return b"\1" + tsa(address)[1:] + listed(results)

    def select(self, rows, selector, cursor):
        if selector not in (7, 10):
            return super().select(rows, selector, cursor)
        bounds = cursor.take(17 if selector == 7 else 1)
        assert cursor.number() == 3
        meters = [tsa(it) for it in cursor.list(cursor.address)]
        rows = [it for it in rows if it[METER] in meters]
        if selector == 10:
            return rows[-bounds[0] :]
        return [it for it in rows if bounds[:7] <= it[STORED][1:] < bounds[7:14]]


class Connection:
    """Answers for `server`, a `Store` or a meter with a modem, and keeps the confirms."""

    def __init__(self, port, server, source="127.0.0.1"):
        self.server, self.socket = server, connect(port, source)
        self.link_confirms, self.confirms, self.is_closed = [], [], False
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        hang_up(self.socket)

    def send(self, message, control=0x83):
        first, *rest = self.server.cut(message, control)
        self.server.fragments = rest or self.server.fragments
        self.socket.sendall(first)

    def log_in(self, kind=0, period=300):
        count = len(self.link_confirms)
        self.socket.sendall(frame(self.server.address, 0x81, link_test(kind, period)))
        until(lambda: len(self.link_confirms) > count, "the login's confirm")
        return self

    def report(self, message):
        """Gives the confirm."""
        count = len(self.confirms)
        self.send(message)
        return until(lambda: self.confirms[count:], "the report's confirm")[0]

    def _serve(self):
        with contextlib.suppress(OSError, ValueError), self.socket.makefile("rb") as stream:
            self.socket.settimeout(None)
            while head := stream.read(3):
                raw = head + stream.read(frame_length(head) - 3)
                address, control, payload = parse(raw)
                assert address == self.server.address
                if control in (0x01, 0x03):
                    (self.confirms if control == 3 else self.link_confirms).append(payload)
                elif reply := self.server(raw):
                    self.socket.sendall(reply)
        self.is_closed = True
