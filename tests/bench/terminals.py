"""Thousands of DL/T 376.1 terminals that dial in, answer polls and report."""

import asyncio
import itertools
import time
from datetime import datetime

from bench.broker import Tally
from harness import ZONE, free_port, until
from harness.concentrator import MINUTE, Store
from harness.meter645 import stamp
from harness.terminal import Frame, bcd, frame_length, identifier

# How long a terminal waits for a confirm. The agent waits as long for a reply.
PATIENCE = 10
ROUNDS = 3


def terminals(rig):
    """5,000 with a meter each. All dial at once and report three times, and then do it again."""
    return crowd(rig, rig.scaled(5000))


def tenfold_terminals(rig):
    """1,500 and 15,000, as a process here may have to do with 20,000 descriptors."""
    return {
        f"{count:,}: {figure}": value
        for count in (rig.scaled(1500), rig.scaled(15_000, 2))
        for figure, value in crowd(rig, count).items()
    }


def crowd(rig, count):
    broker, port = rig.broker(), free_port()
    gateway, tally = rig.gateway(), rig.own(Tally(broker))
    link = {"protocol": "dlt376", "listen": f"127.0.0.1:{port}"}
    # Without history, as on every day but the first.
    meter = {"link": "net", "history": []}
    devices = {f"meter-{it}": meter | {"address": f"4403-{it + 1}"} for it in range(count)}
    gateway.configure(broker, links={"net": link}, devices=devices).start()
    fleet = [Concentrator(port, it + 1) for it in range(count)]
    found = asyncio.run(storms(gateway, fleet))
    until(lambda: tally.points >= 2 * ROUNDS * count, "every report at the broker")
    found |= {"CPU ms a terminal": 1000 * gateway.cpu_seconds() / count}
    found |= {"peak MiB": gateway.mib("VmHWM")}
    gateway.close()
    return found


async def storms(gateway, fleet):
    found = {}
    for name in ("first", "second"):
        logins = await asyncio.gather(*(it.dial() for it in fleet))
        reports = []
        for _ in range(ROUNDS):
            reports += await asyncio.gather(*(it.report() for it in fleet))
        while (asked := sum(it.requests for it in fleet)) != found.get("requests"):
            found["requests"] = asked
            await asyncio.sleep(min(1, len(fleet) / 100))
        devices = gateway.status()["devices"]
        unwell = sum(it["state"] != "online" or bool(it.get("lastError")) for it in devices)
        found[f"{name} storm: slowest login s"] = max(logins)
        found[f"{name} storm: slowest report s"] = max(reports)
        found[f"{name} storm: timed out"] = unwell + sum(it > PATIENCE for it in logins + reports)
        found[f"{name} storm: resident MiB"] = gateway.mib()
        for it in fleet:
            it.transport.abort()
    return found


class Meter(Store):
    def unit(self, afn, pn, item, asked):
        if (afn, item) != (0x0C, 25):
            return super().unit(afn, pn, item, asked)
        powers, factors, volts = bcd(12345, 3), bcd(950, 2), bcd(2301, 2)
        return now() + 8 * powers + 4 * factors + 3 * volts + 8 * powers


class Concentrator(asyncio.Protocol):
    def __init__(self, port, number):
        self.port, self.address = port, b"\x03\x44" + number.to_bytes(2, "little")
        self.store, self.numbers, self.requests = Meter(), itertools.count(), 0
        self.store.install(1, 1, f"{number:012}")

    async def dial(self):
        began, self.received = time.monotonic(), b""
        connect = asyncio.get_running_loop().create_connection
        self.transport, _ = await connect(lambda: self, "127.0.0.1", self.port)
        await self.confirmed(Frame(0xC9, self.address, 2, 0x70, identifier(0, 1)))
        return time.monotonic() - began

    async def report(self):
        began, number = time.monotonic(), next(self.numbers)
        unit = identifier(1, 129) + now() + b"\0" + bcd(1000 + number, 5)
        await self.confirmed(Frame(0xC4, self.address, 0x0C, 0x70 | number % 16, unit))
        return time.monotonic() - began

    async def confirmed(self, frame):
        self.confirm = asyncio.get_running_loop().create_future()
        self.transport.write(bytes(frame))
        await asyncio.wait_for(self.confirm, 12 * PATIENCE)

    def data_received(self, data):
        self.received += data
        while len(self.received) >= (end := frame_length(self.received)):
            frame, self.received = Frame.parse(self.received[:end]), self.received[end:]
            if frame.afn == 0:
                self.confirm.set_result(None)
            else:
                self.requests += 1
                unit = self.store.unit(*frame.subject, frame.data[4:])
                self.transport.write(bytes(frame.answer(unit) if unit else frame.denial()))


def now():
    return stamp(datetime.now(ZONE), MINUTE)
