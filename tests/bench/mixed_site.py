"""A device of every protocol, with totals whose true consumption is known."""

import contextlib
import http.client
import time
import uuid
from datetime import datetime
from decimal import Decimal

from harness import free_port, meter188, meter645, meter698
from harness.billing import TOTAL, totals_bus
from harness.bus import Bus
from harness.clouds import IMEI, Ctwing, Onenet
from harness.concentrator import MINUTE
from harness.lorawan import DEV_EUI, Device, Forwarder
from harness.mosquitto import Mosquitto
from harness.terminal import Terminal, bcd

# In hundredths, every ten minutes.
RATES = {"modbus": 3, "dlt645": 5, "dlt698": 7, "cjt188": 2, "dlt376": 11}
RATES |= {"chirpstack": 13, "ctwing": 17, "onenet": 19}
USED_IN_A_DAY = {name: Decimal(144 * rate) / 100 for name, rate in RATES.items()}
SESSION = {"devAddr": "26011bda", "nwkSKey": "11" * 16, "appSKey": "22" * 16}
FEED_EUI = "a840410000000002"


class MixedSite:
    def __init__(self, rig, zone):
        self.zone, self.ahead, self.began = zone, 0, time.time()
        self.old, self.new, self.water = meter645.Meter({}), meter698.Meter(), meter188.Meter()
        self.new.now = self.now
        self.modbus = rig.own(totals_bus({1: lambda: self.total("modbus")}))
        meters = {"dlt645": self.old, "dlt698": self.new, "cjt188": self.water}
        self.buses = {
            name: (meter, rig.own(Bus("rtu-over-tcp", other=self._current(meter))))
            for name, meter in meters.items()
        }
        self.clouds = {"ctwing": rig.own(Ctwing()), "onenet": rig.own(Onenet())}
        self.mosquitto, self.sensor = rig.own(Mosquitto(rig.directory())), rig.own(Device(SESSION))
        self.port, self.radio_port, self.callers = free_port(), free_port(), []
        rig.callback(self.hang_up)

    def now(self):
        return datetime.fromtimestamp(time.time() + self.ahead, self.zone)

    def total(self, name):
        """It stands still for five minutes before and after each midnight."""
        steps = int(self.now().timestamp() + 300) // 600 - int(self.began) // 600
        return 100_000 + RATES[name] * steps

    def sections(self):
        links = {
            "modbus": self.modbus.link,
            "dlt376": {"protocol": "dlt376", "listen": f"127.0.0.1:{self.port}"},
            "chirpstack": {"protocol": "chirpstack", "connect": self.mosquitto.address},
            "radio": {"protocol": "lorawan-udp", "listen": f"127.0.0.1:{self.radio_port}"},
        }
        links["radio"]["region"] = "CN470"
        polled, energy = {"interval": "5s"}, {"read": ["energy"]}
        keys = dict(zip(["dev_addr", "nwk_s_key", "app_s_key"], SESSION.values(), strict=True))
        devices = {
            "modbus": polled | {"address": 1, "points": [TOTAL]},
            "dlt376": polled | energy | {"address": "4403-7"},
            "chirpstack": {"address": FEED_EUI},
            "radio": keys | {"address": DEV_EUI, "profile": "milesight-em300-th"},
        }
        for name, (meter, bus) in self.buses.items():
            links[name] = bus.link | {"protocol": name}
            devices[name] = polled | {"address": meter.address}
            devices[name] |= {} if meter is self.water else energy
        for name, cloud in self.clouds.items():
            links[name], devices[name] = cloud.link, {"address": IMEI}
        return links, {name: it | {"link": name} for name, it in devices.items()}

    def dial(self):
        self.hang_up()
        self.callers = [Forwarder(self.radio_port), Terminal(self.port).log_in()]
        self.callers[1].answer_with(self._answer_dlt376)

    def hang_up(self):
        for it in self.callers:
            it.close()

    def push(self):
        """One report of each device that is not polled."""
        self.callers[0].push(self.sensor.uplink())
        uplink = {"deduplicationId": str(uuid.uuid4()), "fCnt": self.sensor.counter, "fPort": 1}
        uplink["object"] = {"energy_import": self.total("chirpstack") / 100}
        self.mosquitto.publish(f"application/1/device/{FEED_EUI}/event/up", uplink)
        for name, cloud in self.clouds.items():
            values, ts = {"energy_import": self.total(name) / 100}, self.now().timestamp()
            with contextlib.suppress(OSError, http.client.HTTPException):
                cloud.push(cloud.properties(values, int(1000 * ts)))

    def _current(self, meter):
        def answer(raw):
            self.old.values["00010000"] = meter645.energies(self.total("dlt645"))
            self.new.values[meter698.ENERGY] = meter698.integers(self.total("dlt698"))
            self.water.volume = self.total("cjt188")
            return meter(raw)

        return answer

    def _answer_dlt376(self, request):
        if request.subject[::2] != (0x0C, 129):
            return request.denial()
        total = bcd(100 * self.total("dlt376"), 5)
        return request.answer(meter645.stamp(self.now(), MINUTE) + b"\0" + total)
