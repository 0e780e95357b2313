"""Unit 1 on pymodbus: `tcp`, `udp`, `rtu-over-tcp` or `ascii-over-tcp` and a port, or `serial` or
`ascii-serial` and a path.

Standard input has lines of `table offset value`, with tables numbered 0 coil, 1 discrete,
2 holding and 3 input. Any other address is illegal.
"""

import asyncio
import sys

from pymodbus import FramerType
from pymodbus.server import ModbusSerialServer, ModbusTcpServer, ModbusUdpServer
from pymodbus.simulator import DataType, SimData, SimDevice


async def serve(transport, where):
    tables = [], [], [], []
    for line in sys.stdin:
        table, offset, value = map(int, line.split())
        kind, value = (DataType.BITS, bool(value)) if table < 2 else (DataType.REGISTERS, value)
        tables[table].append(SimData(offset, values=value, datatype=kind))
    device = SimDevice(1, tables)
    framer = FramerType.SOCKET if transport in ("tcp", "udp") else FramerType.RTU
    framer = FramerType.ASCII if transport.startswith("ascii") else framer
    if transport.endswith("serial"):
        server = ModbusSerialServer(device, framer=framer, port=where)
    else:
        kind = ModbusUdpServer if transport == "udp" else ModbusTcpServer
        server = kind(device, framer=framer, address=("127.0.0.1", int(where)))
    await server.serve_forever(background=True)
    print("ready", flush=True)
    await asyncio.Event().wait()


asyncio.run(serve(*sys.argv[1:]))
