"""A small site with one of each thing that the local page shows."""

import math
import struct
import time
from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from harness import free_port, until
from harness.api import Api
from harness.billing import TOTAL
from harness.bus import Bus
from harness.meter645 import Meter, energies, several
from harness.relay_meter import PASSWORD, RelayMeter
from harness.terminal import bcd

SHANGHAI = ZoneInfo("Asia/Shanghai")
TOKENS = {it: f"the-{it}" for it in ["token", "read_token", "control_token", "config_token"]}
MARKUP = "=1+1 <img src=x onerror='window.ran=1'>\"</script>"
ODD_ID = "<i>hall #2?%"
# It would not survive a float.
COUNTER = 2**64 - 3
FLOW, SETPOINT = 600, 610
POINTS = [
    TOTAL,
    {"name": "active_power", "register": "holding:2", "scale": Decimal("0.001")},
    {"name": "voltage_a", "register": "holding:3", "scale": 0.1},
    {"name": "current_a", "register": "holding:4", "scale": Decimal("0.001")},
]
BOILER = [
    {"name": "energy_total", "register": "holding:0", "type": "u32", "scale": 0.01, "unit": "kWh"},
    {"name": "counter", "register": "holding:200", "type": "u64"},
    {"name": "label", "register": "holding:400", "type": "string", "length": 50},
    {"name": "flow", "register": f"holding:{FLOW}", "unit": "m³/h"},
    {"name": "setpoint", "register": f"holding:{SETPOINT}", "scale": 0.1, "writable": True},
]
NAMES = {
    "main": ("Main incomer", "进线总表"),
    "shop-1": ("Tea house", "一层茶馆"),
    "shop-2": ("Book shop", "一层书店"),
    "shop-3": ("Bakery", "二层面包房"),
    "flat-1": ("Flat 301", "公寓 301"),
    "flat-2": ("Flat 302", "公寓 302"),
    "lift": ("Lifts", "电梯"),
}


class Plaza:
    """On Modbus: `main`, three shops of which `shop-3` is dead, and a boiler with an odd id.
    On DL/T 645: two flats with relays, and `lift`, whose CT is only in the meter."""

    def __init__(self, agent, closing):
        self.agent, self.port, self.ahead = agent, free_port(), 0
        self.url = f"http://127.0.0.1:{self.port}/"
        self.dead, self.hours = {4}, 0
        self.boiler = {
            0: struct.pack(">I", 12345),
            200: struct.pack(">Q", COUNTER),
            400: MARKUP.encode().ljust(50, b"\0"),
            FLOW: struct.pack(">H", 17),
            SETPOINT: struct.pack(">H", 200),
        }
        self.flats = {f"flat-{it}": RelayMeter(f"20260000000{it}") for it in (1, 2)}
        block = energies(9279, 1000, 2000, 3000, 3279)
        values = {"00010000": energies(9279), "0001FF00": block, "04000306": bcd(40, 3)}
        self.lift = Meter(values | {"04000307": bcd(1, 3)})
        self.modbus = closing(Bus("tcp", self._answer))
        self.dlt = closing(Bus("rtu-over-tcp", other=several(self.lift, *self.flats.values())))

    def _answer(self, request):
        if request.unit == 5 and request.function > 4:
            self.boiler[request.offset] = request.pdu[3:5]
            return request.reply()
        if request.unit == 5:
            known = {
                at + index: word
                for at, data in self.boiler.items()
                for index, (word,) in enumerate(struct.iter_unpack(">H", data))
            }
            asked = range(request.offset, request.offset + request.count)
            return request.offset in known and request.reply([known.get(it, 0) for it in asked])
        if request.unit in self.dead or request.unit > 6:
            return None
        total = 9279 + self.hours * (103 if request.unit == 1 else 20 * request.unit)
        power = int(900 + 300 * math.sin((time.time() + self.ahead) / 9000 + request.unit))
        registers = [total >> 16, total & 0xFFFF, power, 2301, 1925]
        found = registers[request.offset : request.offset + request.count]
        return request.reply(found) if len(found) == request.count else request.exception(2)

    def configure(self, broker=None, language="en", interval="1s", devices=None, dead=True):
        shop = {"link": "rs485-1", "interval": interval, "points": POINTS, "ct": 40}
        shop |= {"history": ["day_end"]}
        flat = {"link": "rs485-2", "edition": 2007, "interval": "1h", "read": ["energy"]}
        control = {"control": ["relay", "clock"], "password": PASSWORD, "relay_wait": "1s"}
        usual = {"main": shop | {"address": 1}}
        for number in (1, 2, 3)[: 2 + dead]:
            floor = f"{1 + number // 3}F"
            usual[f"shop-{number}"] = shop | {"address": number + 1, "groups": [floor]}
        usual.get("shop-3", {})["interval"] = "1s"
        del usual["shop-1"]["ct"]
        usual["shop-1"]["meters"] = [
            {"from": "2025-03-01 10:00", "number": "202500000017", "ct": 40, "closing": 8120.5},
            {"from": "2026-06-12 14:30", "number": "202600000342", "ct": 40, "opening": 0.0},
        ]
        for name in ("shop-1", "shop-2"):
            usual[name]["parent"] = "main"
        for name, meter in self.flats.items():
            usual[name] = flat | control | {"address": meter.address, "groups": ["3F"]}
        usual["lift"] = flat | {"address": self.lift.address}
        for name, device in usual.items():
            device["name"] = NAMES[name][language == "zh"]
        boiler = {"link": "rs485-1", "address": 5, "interval": interval, "points": BOILER}
        usual[ODD_ID] = boiler | {"name": MARKUP, "ct": 40}
        self.agent.configure(
            broker,
            gateway={"language": language, "trust_clock": True, "timezone": SHANGHAI.key},
            http={"listen": f"127.0.0.1:{self.port}"} | TOKENS,
            links={
                "rs485-1": self.modbus.link | {"timeout": "300ms"},
                "rs485-2": self.dlt.link | {"protocol": "dlt645", "timeout": "300ms"},
            },
            devices=usual if devices is None else devices,
        )
        return self

    def start(self, at=None):
        """With `at`, the totals and the flats' clocks are those of that time."""
        if at:
            self.hours = int((at - datetime(2026, 10, 1, tzinfo=SHANGHAI)).total_seconds() // 3600)
            self.ahead = at.timestamp() - time.time()
            for meter in self.flats.values():
                meter.ahead = timedelta(seconds=self.ahead)
        self.agent.start(at)
        until(self._has_read_all, "a value of each device")
        return self

    def _has_read_all(self):
        devices = self.api().call("GET", "/v1/devices")[1]["devices"]
        return all("main" in it or it["id"] == "shop-3" for it in devices)

    def live_through(self, *days):
        """It runs at each of these midnights, which leaves their closings."""
        for day in days:
            self.start(day + timedelta(seconds=1)).agent.stop()
        return self

    def api(self, token=None, language=None):
        api = Api(self.agent, token and self.port, token and TOKENS[token])
        api.headers |= {"Accept-Language": language} if language else {}
        return api


def midnight(month, day):
    return datetime(2026, month, day, tzinfo=SHANGHAI)
