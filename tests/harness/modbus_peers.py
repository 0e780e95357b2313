"""Modbus servers that we did not write, and an image with every type in every order."""

import subprocess
import sys
from decimal import Decimal

from pymodbus.client.mixin import ModbusClientMixin as Pymodbus

from harness import REPOSITORY, free_port, until

COIL, DISCRETE, HOLDING, INPUT = range(4)
PEERS = REPOSITORY / "tests" / "peers"
ORDERS = ["ABCD", "CDAB", "BADC", "DCBA"]
TYPES = Pymodbus.DATATYPE
# Each type, how pymodbus knows it, and a value whose bytes all differ.
SAMPLES = {
    "u16": (TYPES.UINT16, 0xF102),
    "i16": (TYPES.INT16, -12345),
    "u32": (TYPES.UINT32, 0xF1020304),
    "i32": (TYPES.INT32, -123456789),
    "u64": (TYPES.UINT64, 0xF102030405060708),
    "i64": (TYPES.INT64, -1234567890123456789),
    "f32": (TYPES.FLOAT32, Decimal("-230.2")),
    "f64": (TYPES.FLOAT64, Decimal("12345.678901234567")),
    "bcd16": (TYPES.UINT16, 1234),
    "bcd32": (TYPES.UINT32, 12345678),
    "bcd64": (TYPES.UINT64, 1234567890213243),
}


def registers(kind, order):
    """The type's sample, as pymodbus lays it out."""
    datatype, value = SAMPLES[kind]
    value = int(str(value), 16) if kind.startswith("bcd") else value
    words = Pymodbus.convert_to_registers(
        float(value) if isinstance(value, Decimal) else value,
        datatype,
        "little" if order in ("CDAB", "DCBA") else "big",
    )
    swap = order in ("BADC", "DCBA")
    return [int.from_bytes(word.to_bytes(2), "little") if swap else word for word in words]


class Image:
    """A device's registers, the points that read them, and the values that those must give."""

    def __init__(self):
        self.cells = {(table, 1000): 0 for table in range(4)}
        self.points = []
        self.values = {}

    def add(self, name, table, offset, words, value, /, **point):
        self.cells |= {(table, offset + index): word for index, word in enumerate(words)}
        register = f"{['coil', 'discrete', 'holding', 'input'][table]}:{offset}"
        self.points.append({"name": name, "register": register} | point)
        if value is not None:
            self.values[name] = value

    def add_every_type_and_order(self, table, **point):
        offset = 100
        for kind, (_, value) in SAMPLES.items():
            for order in ORDERS:
                name, words = f"{kind}_{order}_{table}", registers(kind, order)
                self.add(name, table, offset, words, value, type=kind, order=order, **point)
                offset += len(words)


def cable(directory):
    """Joins the ptys `near` and `far`. Gives the process."""
    ends = [directory / "near", directory / "far"]
    process = subprocess.Popen(["socat", *(f"pty,raw,echo=0,link={end}" for end in ends)])
    until(lambda: all(end.exists() for end in ends), "the ptys")
    return process


class Peer:
    """One server, which can be unplugged and plugged in again."""

    def __init__(self, library, transport, image, directory):
        self.transport, self.image, self.directory = transport, image, directory
        self.processes = []
        self.port = free_port()
        self.command = [sys.executable, PEERS / "pymodbus_server.py"]
        if library == "libmodbus":
            self.command = [directory / "libmodbus_server"]
            build = ["cc", "-Wall", "-Werror", PEERS / "libmodbus_server.c", "-lmodbus", "-o"]
            subprocess.run(build + self.command, check=True)
        self.plug_in()

    @property
    def link(self):
        protocol = "modbus-" + self.transport.split("-")[0].replace("serial", "rtu")
        if self.transport.endswith("serial"):
            return {"protocol": protocol, "serial": str(self.directory / "near")}
        return {"protocol": protocol, "connect": f"127.0.0.1:{self.port}"}

    def plug_in(self):
        where = self.port
        if self.transport.endswith("serial"):
            self.processes.append(cable(self.directory))
            where = self.directory / "far"
        server = subprocess.Popen(
            [*self.command, self.transport, str(where)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.processes.append(server)
        for (table, offset), value in sorted(self.image.cells.items()):
            print(table, offset, value, file=server.stdin)
        server.stdin.close()
        assert server.stdout.readline() == "ready\n"

    def close(self):
        while self.processes:
            process = self.processes.pop()
            process.terminate()
            process.wait()
