"""Electricity meters of both standards and a water meter, on one bus at three speeds."""

import fcntl
import struct
from datetime import datetime, timedelta

from harness import ZONE, ZONE_NAME, meter188, meter645, meter698, until
from harness.billing import report
from harness.bus import Bus

NOVEMBER, DECEMBER = (datetime(2026, month, 1, tzinfo=ZONE) for month in (11, 12))
# The agent sets a speed by its number, which tcgetattr does not give back.
TCGETS2, TERMIOS2 = 0x802C542A, struct.Struct("40xI")


class Site:
    """Each meter hears only its own speed."""

    def __init__(self):
        self.old, self.new, self.water = meter645.Meter({}), meter698.Meter(), meter188.Meter()
        self.by_speed = {2400: self.old, 9600: self.new, 1200: self.water}
        self.bus, self.is_cut = Bus("serial", other=self.answer), False

    def answer(self, raw):
        [speed] = TERMIOS2.unpack(fcntl.ioctl(self.bus.near, TCGETS2, bytes(TERMIOS2.size)))
        if self.is_cut:
            return None
        meter = self.new if meter698.parse(raw) else self.water if meter188.parse(raw) else self.old
        return meter(raw) if self.by_speed[speed] is meter else None

    def pass_days(self, days):
        """Since 1 November. The electricity meters have frozen each midnight."""
        self.new.records.clear()
        for day in range(days + 1):
            midnight, back = NOVEMBER + timedelta(days=day), f"{days - day + 1:02X}"
            old, new = 100_000 + 250 * day, 500_000 + 1_001 * day
            self.old.values["050600" + back] = meter645.stamp(midnight, "%M%H%d%m%y")
            self.old.values["050601" + back] = self.old.values["00010000"] = meter645.energies(old)
            self.new.values[meter698.ENERGY] = meter698.integers(new)
            self.new.freeze(midnight, new)
        self.new.now = lambda: midnight
        self.water.volume = 10_000 + 42 * days

    def sections(self):
        links, devices = {}, {}
        for name, protocol, speed in [
            ("flat", "dlt645", 2400),
            ("shop", "dlt698", 9600),
            ("tap", "cjt188", 1200),
        ]:
            port = {"serial": self.bus.link["serial"], "baud": speed, "timeout": "500ms"}
            links[protocol] = port | {"protocol": protocol}
            devices[name] = {"link": protocol, "address": self.by_speed[speed].address}
            devices[name] |= {"interval": "2s"} | ({} if name == "tap" else {"read": ["energy"]})
        devices["flat"]["edition"], devices["shop"]["ct"] = 2007, 40
        gateway = {"trust_clock": True, "timezone": ZONE_NAME}
        return {"gateway": gateway, "links": links, "devices": devices}


def test_through_an_outage_to_a_report_in_kwh_and_cubic_metres(agent, broker, topic, closing):
    site = Site()
    closing(site.bus)
    agent.keeps_defaults = True
    agent.configure(**site.sections())

    def rows():
        found = report(agent, "--month", "2026-11")["rows"]
        return {(it["deviceId"], str(it["consumption"]), it["unit"], *it["flags"]) for it in found}

    def closed():
        lines = agent.cli("journal", "export").stdout.splitlines()
        return sum('"day_end_' in it and '"reading"' in it for it in lines)

    site.pass_days(0)
    agent.start(NOVEMBER + timedelta(seconds=1))
    until(lambda: closed() >= 3, "the openings")
    site.is_cut = True
    agent.until_state("shop", "offline")
    agent.kill()

    # The box is off for the month, and has had no broker at all.
    site.is_cut = False
    site.pass_days(30)
    agent.add_broker(broker).start(DECEMBER + timedelta(seconds=1))
    # The opening freezes are a second older than the box's first sight of their meters.
    bill = {
        ("flat", "75.00", "kWh", "assumed"),
        ("shop", "12012.00", "kWh", "assumed"),
        ("tap", "12.60", "m³"),
    }
    until(lambda: rows() == bill, "the bill", 90)

    def frozen(device):
        readings = topic.matching(0, kind="reading", deviceId=device)
        return {it["sourceTs"] for it in readings if "day_end_energy_import" in it["values"]}

    until(lambda: len(frozen("flat")) == len(frozen("shop")) == 31, "each freeze on the topic", 90)
