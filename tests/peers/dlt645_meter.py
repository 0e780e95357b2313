"""Meter 202603000161 on the PyPI package dlt645: `tcp PORT` or `serial PATH`."""

import sys
from datetime import datetime

from dlt645.model.types.dlt645_type import Demand
from dlt645.service.serversvc.server_service import MeterServerService

transport, where = sys.argv[1:]
if transport == "tcp":
    meter = MeterServerService.new_tcp_server("127.0.0.1", int(where), 60.0)
else:
    meter = MeterServerService.new_rtu_server(where, 8, 1, 9600, "N", 0.05)
meter.set_address(bytes.fromhex("202603000161")[::-1])
for identifier, value in {0x00010000: 1234.56, 0x00010200: 234.5, 0x00020000: 7.89}.items():
    assert meter.set_00(identifier, value)
for identifier, value in {
    0x02010100: 230.1,
    0x02020100: -5.125,
    0x02030000: -1.25,
    0x02060000: 0.5,
    0x02800002: 49.98,
    0x02800007: 36.5,
}.items():
    assert meter.set_02(identifier, value)
assert meter.set_01(0x01010000, Demand(12.5, datetime(2025, 3, 2, 18, 30)))
meter.server.start()
print("ready", flush=True)
sys.stdin.read()
