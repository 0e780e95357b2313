"""Thousands of DL/T 376.1 or 698.45 terminals that dial in, answer polls and report."""

import asyncio
import itertools
import time
from datetime import datetime

from bench.broker import Tally
from harness import ZONE, free_port, meter698, terminal698, until
from harness.concentrator import MINUTE, Store
from harness.meter645 import stamp
from harness.terminal import Frame, bcd, frame_length, identifier

# How long a terminal waits for a confirm. The agent waits as long for a reply.
PATIENCE = 10
ROUNDS = 3


def terminals(rig):
    """5,000 with a meter each. All dial at once and report three times, and then do it again."""
    return crowd(rig, rig.scaled(5000), Concentrator)


def terminals_698(rig):
    """The same crowd in DL/T 698.45, and then in 376.1. The ratios must stay within 1.2."""
    new, old = (crowd(rig, rig.scaled(5000), it) for it in (Concentrator698, Concentrator))
    figures = {"resident": "second storm: resident MiB", "peak": "peak MiB"}
    return (
        new
        | {f"376.1: {it}": old[it] for it in figures.values()}
        | {f"{name}, 698.45 over 376.1": new[it] / old[it] for name, it in figures.items()}
    )


def tenfold_terminals(rig):
    """1,500 and 15,000, as a process here may have to do with 20,000 descriptors."""
    return {
        f"{count:,}: {figure}": value
        for count in (rig.scaled(1500), rig.scaled(15_000, 2))
        for figure, value in crowd(rig, count, Concentrator).items()
    }


def crowd(rig, count, kind):
    broker, port = rig.broker(), free_port()
    gateway, tally = rig.gateway(), rig.own(Tally(broker))
    link = {"protocol": kind.protocol, "listen": f"127.0.0.1:{port}"}
    # Without history, as on every day but the first.
    meter = {"link": "net", "history": []}
    fleet = [kind(port, it + 1) for it in range(count)]
    devices = {f"meter-{number}": meter | it.keys for number, it in enumerate(fleet)}
    gateway.configure(broker, links={"net": link}, devices=devices).start()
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
        if (afn, item) == (0x0C, 129):
            return now() + b"\0" + bcd(1000, 5)
        if (afn, item) != (0x0C, 25):
            return super().unit(afn, pn, item, asked)
        powers, factors, volts = bcd(12345, 3), bcd(950, 2), bcd(2301, 2)
        return now() + 8 * powers + 4 * factors + 3 * volts + 8 * powers


class Caller(asyncio.Protocol):
    def __init__(self, port):
        self.port, self.numbers, self.requests = port, itertools.count(), 0

    async def dial(self):
        began, self.received = time.monotonic(), b""
        connect = asyncio.get_running_loop().create_connection
        self.transport, _ = await connect(lambda: self, "127.0.0.1", self.port)
        await self.confirmed(self.login())
        return time.monotonic() - began

    async def report(self):
        began = time.monotonic()
        await self.confirmed(self.reading(next(self.numbers)))
        return time.monotonic() - began

    async def confirmed(self, frame):
        self.confirm = asyncio.get_running_loop().create_future()
        self.transport.write(bytes(frame))
        await asyncio.wait_for(self.confirm, 12 * PATIENCE)


class Concentrator(Caller):
    protocol = "dlt376"

    def __init__(self, port, number):
        super().__init__(port)
        self.address, self.store = b"\x03\x44" + number.to_bytes(2, "little"), Meter()
        self.store.install(1, 1, f"{number:012}")
        self.keys = {"address": f"4403-{number}"}

    def login(self):
        return Frame(0xC9, self.address, 2, 0x70, identifier(0, 1))

    def reading(self, number):
        unit = identifier(1, 129) + now() + b"\0" + bcd(1000 + number, 5)
        return Frame(0xC4, self.address, 0x0C, 0x70 | number % 16, unit)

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


class Concentrator698(Caller):
    protocol = "dlt698"

    def __init__(self, port, number):
        super().__init__(port)
        self.store, self.meter = terminal698.Store(f"4403{number:08}"), f"{number:012}"
        powers = meter698.integers(*4 * [12345], tag=0x05)
        values = {f"00{it}00200": meter698.integers(*5 * [1000]) for it in range(1, 5)}
        values |= {f"200{it}0200": powers for it in "456A"}
        values |= {f"200{it}0200": meter698.integers(*3 * [2301], tag=0x12) for it in "01"}
        self.store.install(meter698.Meter(values, self.meter))
        self.keys = {"address": self.store.address, "meter": self.meter}

    def login(self):
        return meter698.frame(self.store.address, 0x81, terminal698.link_test())

    def reading(self, number):
        cells, time = {meter698.ENERGY: meter698.integers(1000 + number)}, datetime.now(ZONE)
        row = self.store.collect(self.meter, time, time, cells)
        report = terminal698.report(number, terminal698.COLLECTED, list(row), [row])
        return meter698.frame(self.store.address, 0x83, report)

    def data_received(self, data):
        self.received += data
        while len(self.received) >= (end := max(3, meter698.frame_length(self.received))):
            frame, self.received = self.received[:end], self.received[end:]
            if frame[3] & 0x40:
                self.requests += 1
                self.transport.write(self.store(frame))
            else:
                self.confirm.set_result(None)


def now():
    return stamp(datetime.now(ZONE), MINUTE)
