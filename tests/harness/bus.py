"""Modbus and DL/T 645 devices that misbehave as a script tells them, on a pty or a socket."""

import contextlib
import fcntl
import functools
import os
import select
import socket
import struct
import threading
import time
import tty
from dataclasses import dataclass

from pymodbus.framer import FramerAscii, FramerRTU

from harness import connect, free_port, meter188, meter698
from harness.terminal import frame_length


def register_value(unit, offset):
    """Different for every register, so that a value under the wrong point shows."""
    return (unit * 1000 + offset) % 65536


@dataclass
class Request:
    unit: int
    function: int
    offset: int
    count: int
    frame: bytes
    time: float
    transaction: bytes | None
    send: object
    is_ascii: bool = False
    # Of its connection.
    opened: float = 0

    def covers(self, offset):
        return self.offset <= offset < self.offset + self.count

    def framed(self, pdu, unit=None):
        body = bytes([unit or self.unit]) + pdu
        if self.transaction:
            return self.transaction + struct.pack(">HH", 0, len(body)) + body
        if self.is_ascii:
            return f":{body.hex()}{FramerAscii.compute_LRC(body):02x}\r\n".upper().encode()
        return body + FramerRTU.compute_CRC(body).to_bytes(2)

    def reply(self, words=None, unit=None):
        if self.function > 4:
            return self.framed(self.pdu[: 7 if self.function == 0x16 else 5], unit)
        offsets = range(self.offset, self.offset + self.count)
        words = words or [register_value(self.unit, offset) for offset in offsets]
        pdu = struct.pack(f">BB{len(words)}H", self.function, 2 * len(words), *words)
        return self.framed(pdu, unit)

    def exception(self, code):
        return self.framed(bytes([self.function | 0x80, code]))

    def send_later(self, seconds, data):
        timer = threading.Timer(seconds, self.send, [data])
        timer.daemon = True
        timer.start()

    @property
    def pdu(self):
        if self.is_ascii:
            return bytes.fromhex(self.frame[3:-4].decode())
        return self.frame[7:] if self.transaction else self.frame[1:-2]


def speed_of(terminal):
    """By TCGETS2, as the agent sets speeds that `termios` cannot show."""
    return struct.unpack_from("I", fcntl.ioctl(terminal, 0x802C542A, bytes(44)), 40)[0]


def framing_of(frame):
    if frame.startswith(b":") and frame.endswith(b"\r\n"):
        return "ascii"
    return "tcp" if len(frame) >= 12 and frame[2:6] == (len(frame) - 6).to_bytes(4) else "rtu"


class Bus:
    """`script` gets each Modbus request, and `other` the bytes of any other protocol's.
    They give the bytes to answer with, if any. Frames of another `framing` are passed over."""

    def __init__(self, transport, script=Request.reply, other=None, framing=None):
        self.script, self.other = script, other
        self.framing = framing or ("tcp" if transport in ("tcp", "udp") else "rtu")
        self.connections = []
        protocol = "modbus-udp" if transport == "udp" else f"modbus-{self.framing}"
        self.prefix = b""
        self.requests = []
        self.closed = False
        if transport == "serial":
            self.far, self.near = os.openpty()
            tty.setraw(self.near)
            self.link = {"protocol": protocol, "serial": os.ttyname(self.near), "baud": 115200}
            self._spawn(self._serve, open(self.far, "r+b", buffering=0))  # noqa: SIM115
        elif transport != "dtu":
            port = free_port()
            self.link = {"protocol": protocol, "connect": f"127.0.0.1:{port}"}
            if transport == "udp":
                receiver = socket.socket(type=socket.SOCK_DGRAM)
                receiver.bind(("127.0.0.1", port))
                self._spawn(self._receive, receiver)
            else:
                self._spawn(self._accept, socket.create_server(("127.0.0.1", port)))

    def close(self):
        self.closed = True

    def dial(self, port, greeting):
        """As a DTU. Gives the connection."""
        connection = connect(port)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for byte in greeting:
            connection.sendall(bytes([byte]))
        self._spawn(self._serve, connection)
        return connection

    @property
    def writes(self):
        return [request for request in self.requests if request.function > 4]

    def _spawn(self, work, source):
        def run():
            with source, contextlib.suppress(OSError):
                while not self.closed:
                    if select.select([source], [], [], 0.2)[0] and not work(source):
                        return

        threading.Thread(target=run, daemon=True).start()

    def _accept(self, listener):
        connection, _ = listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.connections.append(connection)
        self._spawn(functools.partial(self._serve, opened=time.monotonic()), connection)
        return True

    def _receive(self, receiver):
        def send(data):
            with contextlib.suppress(OSError):
                receiver.sendto(data, peer)

        frame, peer = receiver.recvfrom(512)
        return self._answer(frame, send)

    def _serve(self, stream, opened=0):
        def send(data):
            with contextlib.suppress(OSError, ValueError):
                os.write(stream.fileno(), self.prefix + data)

        if not (frame := os.read(stream.fileno(), 512)):
            return False
        if self.other and frame[0] in b"\xfe\x68":
            for request in dlt_frames(frame):
                answer = self.other(request) or []
                for piece in answer if isinstance(answer, list) else [answer]:
                    time.sleep(piece) if isinstance(piece, float) else send(piece)
            return True
        return self._answer(frame, send, opened)

    def _answer(self, frame, send, opened=0):
        if framing_of(frame) != self.framing:
            return True
        is_ascii, is_tcp = self.framing == "ascii", self.framing == "tcp"
        body = bytes.fromhex(frame[1:13].decode()) if is_ascii else frame[6 * is_tcp :]
        fields, transaction = struct.unpack_from(">BBHH", body), frame[:2] if is_tcp else None
        request = Request(*fields, frame, time.monotonic(), transaction, send, is_ascii, opened)
        self.requests.append(request)
        if answer := self.script(request):
            send(answer)
        return True


def dlt_frames(data):
    """On a busy machine, one read can hold a request that has timed out and the next."""
    while data:
        frame = data.lstrip(b"\xfe")
        if meter698.parse(frame):
            length = meter698.frame_length(frame)
        elif frame[5:6] == b"\x68" and frame[1:3] == frame[3:5]:
            length = frame_length(frame)
        elif meter188.parse(frame[: 13 + int.from_bytes(frame[10:11])]):
            length = 13 + frame[10]
        else:
            length = 12 + int.from_bytes(frame[9:10])
        end = len(data) - len(frame) + length
        yield data[:end]
        data = data[end:]
