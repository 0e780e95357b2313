"""A mall's meters on three protocols. It knows what each shop has really used."""

import collections
import itertools
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from harness.billing import TOTAL, words
from harness.concentrator import DAY, MINUTE, Store
from harness.meter645 import energies, frame, parse, stamp
from harness.terminal import bcd

BERLIN = ZoneInfo("Europe/Berlin")


def at(month, day, hour=0):
    return datetime(2026, month, day, hour, tzinfo=BERLIN)


FIRST_FREEZE = at(9, 22)


def hours(start, end):
    return int((end.timestamp() - start.timestamp()) // 3600)


@dataclass
class Span:
    """One meter at one ratio. Its register counts `rate` hundredths at each full hour."""

    start: datetime
    number: str
    ct: int
    base: int
    rate: int
    # Whether the configuration has its date, and the readings at that time.
    is_dated: bool = False
    is_noted: bool = False

    def register(self, time):
        return self.base + self.rate * hours(self.start, time)


@dataclass
class Shop:
    id: str
    place: dict
    spans: list
    has_tariffs: bool = False
    wraps_at: int = 10**8
    # What a report must say of the rows that overlap each range.
    incidents: list = field(default_factory=list)

    def span(self, time):
        return next((it for it in self.spans[::-1] if it.start <= time), self.spans[0])

    def register(self, time):
        return self.span(time).register(time) % self.wraps_at

    def change(self, time, flags, until=None, **changes):
        old = self.spans[-1]
        self.spans.append(replace(old, **{"start": time, "base": old.register(time)} | changes))
        self.incidents.append((time, until or time, set(flags.split())))

    def used(self, start, end):
        ends = [it.start for it in self.spans[1:]] + [end]
        spans = zip(self.spans, ends, strict=True)
        counts = (
            it.rate * it.ct * max(0, hours(max(it.start, start), min(to, end))) for it, to in spans
        )
        return Decimal(sum(counts)) / 100

    def settings(self, now):
        """As its keeper has typed them by then."""
        past = [it for it in self.spans if it.start <= now]
        address = {"address": past[-1].number} if "address" not in self.place else {}
        if not past[-1].is_dated:
            return self.place | address | {"ct": f"{5 * past[-1].ct}/5"}
        meters = [{"from": f"{it.start:%FT%R}", "number": it.number, "ct": it.ct} for it in past]
        for index, (old, new) in enumerate(itertools.pairwise(past)):
            if new.is_noted:
                meters[index]["closing"] = Decimal(old.register(new.start)) / 100
                meters[index + 1]["opening"] = Decimal(new.base) / 100
        return self.place | address | {"meters": meters}


class Mall:
    def __init__(self):
        self.now, self.asked, self.lies = None, collections.Counter(), {}
        modbus = [
            {"link": f"tcp-{it % 2}", "address": it + 1, "points": [TOTAL]} for it in range(120)
        ]
        direct = [{"link": f"bus-{it % 10}", "read": ["energy"]} for it in range(20)]
        behind = [
            {"link": "net", "address": f"4403-{it % 3 + 1}", "pn": it + 1, "read": ["energy"]}
            for it in range(60)
        ]
        self.modbus = self._shops("m", modbus, 0, wraps_at=2**32)
        self.direct, self.behind = self._shops("d", direct, 200), self._shops("c", behind, 300)
        self.shops = {it.id: it for it in self.modbus + self.direct + self.behind}

    @staticmethod
    def _shops(prefix, places, first, **options):
        def span(number):
            ct, base, rate = [1, 20, 40][number % 3], 400_000 + 1236 * number, 4 * (number + 7)
            return Span(at(9, 1), f"2026010{number:05}", ct, base, rate)

        numbered = enumerate(places, first + 1)
        return [Shop(f"{prefix}{number}", it, [span(number)], **options) for number, it in numbered]

    def answer_modbus(self, request):
        shop = self.modbus[request.unit - 1]
        self.asked[shop.id] += 1
        return request.reply(words(self.lies.pop(shop.id, shop.register(self.now))))

    def answer_dlt645(self, raw):
        address, control, data = parse(raw)
        shop = next((it for it in self.direct if it.span(self.now).number == address), None)
        if not shop or control != 0x11:
            return None
        value = self._dlt645_value(shop, data[::-1].hex().upper())
        return frame(address, 0x91, data + value) if value else frame(address, 0xD1, b"\x02")

    def _dlt645_value(self, shop, identifier):
        def registers(time):
            # A new meter brings the freezes that it has made elsewhere.
            total = shop.span(self.now).register(time) % shop.wraps_at
            return energies(total, *([total // 4, total * 3 // 4] if shop.has_tariffs else []))

        if identifier.startswith("0506"):
            midnight = self.now.replace(second=0) - timedelta(days=int(identifier[6:], 16) - 1)
            self.asked[shop.id, midnight] += identifier[4:6] == "04"
            held = {"00": stamp(midnight, MINUTE), "01": registers(midnight)}
            return midnight >= FIRST_FREEZE and held.get(identifier[4:6])
        return {
            "00010000": registers(self.now)[:4],
            "0001FF00": shop.has_tariffs and registers(self.now),
            "04000101": stamp(self.now, "0%w%d%m%y"),
            "04000102": stamp(self.now, "%S%M%H"),
        }.get(identifier)

    def freeze(self, shop, midnight):
        """The unit of F161."""
        total = self.lies.pop((shop.id, midnight), shop.register(midnight))
        label = stamp(midnight - timedelta(days=1), DAY)
        return label + stamp(midnight, MINUTE) + b"\0" + bcd(100 * total, 5)

    def concentrator(self, address):
        archive = Store()
        for shop in self.behind:
            if shop.place["address"] == address:
                archive.install(shop.place["pn"], shop.place["pn"], shop.span(self.now).number)

        def unit(afn, pn, item, asked):
            shop = self.behind[pn - 1]
            match afn, item:
                case 0x0A, 10:
                    return archive.unit(afn, pn, item, asked)
                case 0x0C, 2:
                    month = self.now.isoweekday() << 5 | int(f"{self.now:%m}", 16)
                    return stamp(self.now, "%S%M%H%d") + bytes([month]) + stamp(self.now, "%y")
                case 0x0C, 129:
                    self.asked[shop.id] += 1
                    return stamp(self.now, MINUTE) + b"\0" + bcd(100 * shop.register(self.now), 5)
                case 0x0D, 161:
                    day = datetime.strptime(asked.hex(), DAY).replace(tzinfo=BERLIN)
                    midnight = day + timedelta(days=1)
                    self.asked[shop.id, midnight] += 1
                    return midnight >= FIRST_FREEZE and self.freeze(shop, midnight)

        def script(request):
            found = unit(*request.subject, request.data[4:])
            return request.answer(found) if found else request.denial()

        return script

    def is_read(self):
        """A concentrator's freeze is fetched a minute after midnight, so here a day late."""
        midnight = self.now.replace(second=0)
        return (
            all(self.asked[it.id] >= 2 for it in self.modbus)
            and all(self.asked[it.id, midnight] for it in self.direct)
            and all(
                self.asked[it.id] and self.asked[it.id, midnight - timedelta(1)]
                for it in self.behind
            )
        )
