"""What live readings cost on a metered link."""

import time

from bench.broker import Tally
from bench.meters import STEADY, Load
from harness import until
from harness.proxy import Proxy


def traffic(rig):
    """Both ways, without TCP and TLS, and with no backlog."""
    small = Load(devices=20, registers=10, interval_ms=rig.scaled(10_000, 100))
    patient = {"upload_interval": f"{rig.scaled(60_000, 100)}ms"}
    sites = {
        "1,000 points/s": Site(rig, STEADY, {}),
        "1,000 points/s, waiting 1 min": Site(rig, STEADY, patient),
        "20 points/s": Site(rig, small, {}),
        "20 points/s, waiting 1 min": Site(rig, small, patient),
    }
    until(lambda: all(it.tally.points for it in sites.values()), "points at the broker", 90)
    before = {name: site.count() for name, site in sites.items()}
    time.sleep(rig.scaled(125, 3))
    found = {}
    for name, site in sites.items():
        site.tally.until_past(before[name][1])
        wire, points = (b - a for a, b in zip(before[name], site.count(), strict=True))
        found[f"{name}: bytes a point"] = wire / points
    return found


class Site:
    def __init__(self, rig, load, kafka):
        broker = rig.broker()
        self.proxy, self.tally = rig.own(Proxy(broker)), rig.own(Tally(broker))
        rig.gateway().configure(self.proxy, kafka=kafka, **rig.meters.sections(load)).start()

    def count(self):
        return self.proxy.bytes_sent.total() + self.proxy.bytes_received.total(), self.tally.points
