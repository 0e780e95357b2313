"""How long the console's requests take with a large fleet."""

import itertools
import json
import time
from urllib.parse import urlencode

from harness import TODAY, unix_ms, until
from harness.billing import DAY_MS

DEVICES_A_GATEWAY = 10


def fill(hub, load, gateways):
    """Each device has two freezes and an event, and each gateway a heartbeat."""
    names = [f"gw-{it:05}" for it in range(gateways)]
    hub.stop()
    hub.broker.create("status")
    hub.trust({it: {"tenant": "tenant-demo"} for it in names})
    hub.configure(kafka={"status_topic": "status"}).start()
    today, times = unix_ms(TODAY), itertools.count(load.epoch, 10)

    def records(gateway):
        ids = [f"{gateway}-{it}" for it in range(DEVICES_A_GATEWAY)]
        load.seqs = iter(range(1, 100))
        devices = [{"id": it, "name": f"Shop {it}", "groups": [gateway[:6]]} for it in ids]
        yield load.inventory(devices, gatewayId=gateway)
        for it in ids:
            yield load.freeze(it, today - DAY_MS, 100, gatewayId=gateway)
            yield load.freeze(it, today, 110, gatewayId=gateway)
            yield load.event("online", {}, it, gatewayId=gateway, sourceTs=next(times))

    for at in range(0, gateways, 1000):
        load.send(record for it in names[at : at + 1000] for record in records(it))
        until(lambda: hub.lag() == 0, "the records", 600)
    counts = {"intervalMs": 3_600_000, "devices": {"online": DEVICES_A_GATEWAY}}
    load.send((load.heartbeat(0, gatewayId=it, **counts) for it in names), "status")
    until(lambda: hub.json("/v1/gateways?limit=1")["counts"]["up"] == gateways, "heartbeats", 120)


def requests():
    day = {"from": unix_ms(TODAY) - DAY_MS, "to": unix_ms(TODAY)}
    page = [f"gw-{it // 10:05}-{it % 10}" for it in range(50)]
    asked = {
        "The fleet": ("gateways", {"order": "worst", "limit": 50}),
        "A page of devices": ("devices", {"limit": 50}),
        "Their live values": ("live", {"deviceId": page}),
        "A search that finds nothing": ("devices", {"search": "nothing", "limit": 50}),
        "The groups": ("groups", {}),
        "The newest events": ("events", {"order": "newest", "limit": 50}),
        "A page of usage": ("consumption", day | {"limit": 50}),
        "The sums of all devices": ("consumption/totals", day),
    }
    return {title: f"/v1/{route}?{urlencode(it, True)}" for title, (route, it) in asked.items()}


def milliseconds(hub, path):
    began = time.monotonic()
    response = hub.get(path).getresponse()
    text = response.read()
    took = time.monotonic() - began
    assert response.status == 200 and json.loads(text), text
    return [1000 * took]
