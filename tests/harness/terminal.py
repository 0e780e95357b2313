"""A DL/T 376.1 terminal that sends captured frames, and builds others from the standard."""

import contextlib
import json
import os
import select
import struct
import threading
from dataclasses import dataclass

import pytest

from harness import REPOSITORY, connect, hang_up

VECTORS = REPOSITORY.parent / "shared" / "vectors"
READ_TIME = bytes.fromhex("1508010326")
READ_TS = 1772324100000  # 2026-03-01 08:15 in Shanghai


def vectors(protocol="dlt376"):
    path = VECTORS / f"{protocol}.jsonl"
    if not path.exists():
        assert "CI" not in os.environ, f"{path} is missing"
        pytest.skip(f"{path} is missing")
    return {it["name"]: it for it in map(json.loads, path.read_text().splitlines())}


def address_of(vector):
    return f"{vector['expect']['region']}-{vector['expect']['terminal']}"


def frame_length(head):
    """In bytes, by its first three."""
    return 8 + (int.from_bytes(head[1:3], "little") >> 2)


def identifier(pn, item):
    point = [1 << (pn - 1) % 8, (pn - 1) // 8 + 1] if pn else [0, 0]
    return bytes([*point, 1 << (item - 1) % 8, (item - 1) // 8])


def bcd(digits, length):
    return bytes.fromhex(f"{digits:0{2 * length}}")[::-1]


def energy_unit(pn, digits):
    """F129 with no tariffs."""
    return identifier(pn, 129) + READ_TIME + b"\0" + bcd(digits, 5)


@dataclass
class Frame:
    control: int
    address: bytes
    afn: int
    sequence: int
    data: bytes

    @classmethod
    def parse(cls, raw, address_length=4):
        assert raw[0] == raw[5] == 0x68 and raw[1:3] == raw[3:5] and raw[-1] == 0x16
        assert sum(raw[6:-2]) % 256 == raw[-2]
        _, afn, sequence, *data = raw[7 + address_length : -2]
        return cls(raw[6], raw[7 : 7 + address_length], afn, sequence, bytes(data))

    def __bytes__(self):
        body = bytes([self.control, *self.address, 0, self.afn, self.sequence]) + self.data
        length = struct.pack("<H", len(body) << 2 | 2)
        return b"\x68" + 2 * length + b"\x68" + body + bytes([sum(body) % 256, 0x16])

    @property
    def number(self):
        return self.sequence & 15

    @property
    def subject(self):
        """The AFN, pn and Fn of a frame with one identifier."""
        point_mask, point_group, item_mask, item_group = self.data[:4]
        pn = point_group and (point_group - 1) * 8 + point_mask.bit_length()
        return self.afn, pn, item_group * 8 + item_mask.bit_length()

    @property
    def end_of_units(self):
        """Where an uplink frame's EC and Tp begin."""
        return len(self.data) - 2 * bool(self.control & 0x20) - 6 * bool(self.sequence & 0x80)

    def answer(self, unit):
        return Frame(0x88, self.address, self.afn, 0x60 | self.number, self.data[:4] + unit)

    def confirm(self):
        return Frame(0x80, self.address, 0, 0x60 | self.number, identifier(0, 1))

    def denial(self):
        return Frame(0x89, self.address, 0, 0x60 | self.number, identifier(0, 2))


class Terminal:
    def __init__(self, port, address="4403-7", source="127.0.0.1", width=2):
        region, number = address.split("-")
        self.address = bytes.fromhex(region)[::-1] + int(number).to_bytes(width, "little")
        self.socket = connect(port, source)

    def close(self):
        hang_up(self.socket)

    def send(self, frame):
        self.socket.sendall(bytes(frame))

    def receive(self):
        """`None` once the agent has closed the connection."""
        raw = b""
        while len(raw) < (length := frame_length(raw)):
            if not (more := self.socket.recv(length - len(raw))):
                return None
            raw += more
        return Frame.parse(raw, len(self.address))

    def hears_anything_within(self, seconds):
        return bool(select.select([self.socket], [], [], seconds)[0])

    def log_in(self):
        self.send(Frame(0xC9, self.address, 2, 0x70, identifier(0, 1)))
        assert self.receive().subject == (0, 0, 3)
        return self

    def report(self, number, data):
        return Frame(0xC4, self.address, 0x0C, 0x70 | number % 16, data)

    def answer_with(self, script):
        """From now on `script` gets each request, and gives the frames to answer with, if any."""
        self.requests, self.confirms = [], []

        def serve():
            with contextlib.suppress(OSError):
                self.socket.settimeout(None)
                while frame := self.receive():
                    if frame.afn == 0:
                        self.confirms.append(frame)
                        continue
                    self.requests.append(frame)
                    answer = script(frame) or []
                    for reply in answer if isinstance(answer, list) else [answer]:
                        self.send(reply)

        threading.Thread(target=serve, daemon=True).start()
        return self


def holding(*names, otherwise=Frame.denial):
    """A script that answers with the units of these vectors, whichever point is asked for."""
    frames = (Frame.parse(bytes.fromhex(vectors()[name]["hex"])) for name in names)
    units = {frame.subject[::2]: frame.data[4 : frame.end_of_units] for frame in frames}

    def script(request):
        unit = units.get(request.subject[::2])
        return request.answer(unit) if unit else otherwise(request)

    return script
