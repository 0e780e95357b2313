"""Meter 201000000012 on the PyPI package dlt698, with three daily freezes up to the day given.
Its frames are small, so a long reply comes in fragments on a serial port, and else in blocks.

Usage: DATE PROFILE, then `listen PORT`, `serial PATH` or `dial PORT`.
"""

import sys
from datetime import date, timedelta

from dlt698 import ConnectionProfile, Data, Oad, SessionOptions
from dlt698.expert import (
    Endpoint,
    MemoryObject,
    MemoryRecords,
    ObjectRegistry,
    register_standard_object,
)
from dlt698.protocol.link import ServerAddress
from dlt698.session import Role

today, profile, transport, where = sys.argv[1:]
objects = ObjectRegistry()


def energies(*values):
    return Data.array([Data.uint32(it) for it in values])


def midnight(day):
    return Data.date_time_s([*day.year.to_bytes(2), day.month, day.day, 0, 0, 0])


for identifier, value in {
    0x0010: energies(123456, 0, 23450, 0, 100006),
    0x2000: Data.array([Data.uint16(it) for it in (2301, 2302, 2303)]),
    0x2001: Data.array([Data.int32(it) for it in (-5125, 0, 1)]),
    0x2004: Data.array([Data.int32(it) for it in (-12500, -12500, 0, 0)]),
    0x200F: Data.uint16(4998),
    0x4000: midnight(date(2026, 3, 2)),
}.items():
    held = MemoryObject()
    held.set(2, value)
    register_standard_object(objects, identifier, b"\x02", held)

freezes = MemoryRecords.create(0x5004, [Oad(oi=it, attribute=2) for it in (0x2023, 0x2021, 0x0010)])
days = [date.fromisoformat(today) - timedelta(days=back) for back in (2, 1, 0)]
freezes.replace_rows(
    [
        [Data.uint32(number), midnight(day), energies(100 * day.day, 0, 0, 0, 100 * day.day)]
        for number, day in enumerate(days)
    ]
)
register_standard_object(objects, 0x5004, b"\x02", freezes)

options = SessionOptions(
    server=ServerAddress(bytes=bytes.fromhex("201000000012")[::-1]),
    prefer_get_blocks=transport != "serial",
)
parameters = options.parameters
parameters.send_frame_bytes = 92
options.parameters = parameters
profile = getattr(ConnectionProfile, profile)
with Endpoint(options, objects) as meter:
    if transport == "serial":
        meter.engine.open_serial(where, profile=profile, role=Role.server)
    elif transport == "listen":
        meter.engine.listen("127.0.0.1", int(where), profile, role=Role.server)
    else:
        meter.engine.connect_tcp("127.0.0.1", int(where), profile, role=Role.server)
    print("ready", flush=True)
    while True:
        meter.poll(0.05)
