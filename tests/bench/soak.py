"""Half an hour of outages, reloads and commands. Nothing may grow, or go missing."""

import json
import time

from bench import plot
from bench.backlog import until_drained
from bench.meters import STEADY
from harness.proxy import Proxy

CYCLES = 10
STEPS = 180
# So that the journal goes round, and trimming is part of it.
JOURNAL = {"max_size": "4MiB"}


def soak(svg):
    def scenario(rig):
        """1,000 points a second and a command every 2 s. Each 3 min has an outage and 3 reloads."""
        broker = rig.broker()
        proxy, gateway = rig.own(Proxy(broker)), rig.gateway()

        def configure(devices=STEADY.devices, uplink=proxy, **kafka):
            sections = rig.meters.sections(STEADY.but(devices=devices))
            return gateway.configure(uplink, journal=JOURNAL, kafka=kafka, **sections)

        configure().start()
        samples, began, cycles = [], time.monotonic(), rig.scaled(CYCLES, 2)
        steps = range(0, STEPS, 1 if rig.size == 1 else 30)
        for number, (cycle, step) in enumerate((a, b) for a in range(cycles) for b in steps):
            time.sleep(max(0, began + number * rig.size - time.monotonic()))
            match step:
                case 30:
                    proxy.swallow() if cycle % 2 else proxy.refuse()
                case 60:
                    configure(devices=STEADY.devices + 2).cli("reload")
                case 90:
                    proxy.refuse()
                    proxy.restore()
                case 120:
                    configure(batch_size=199).cli("reload")
                case 150:
                    configure().cli("reload")
            if step % 2 == 0:
                gateway.read(f"meter-{number // 2 % STEADY.devices}")
            samples.append((time.monotonic() - began, sample(gateway)))
        until_drained(gateway)
        gateway.stop()
        [audit] = json.loads(configure(uplink=broker).cli("audit", "--json"))["gateways"]
        if svg:
            svg.write_text(plot.panels(samples))
        return growth(samples, len(steps)) | {
            f"audit: {it}": audit[it]
            for it in ("delivered", "duplicated", "declaredLost", "expired", "pending", "missing")
        }

    return scenario


def sample(gateway):
    return {
        "Resident MiB": gateway.mib(),
        "Descriptors": gateway.descriptors(),
        "WAL KiB": (gateway.data_dir / "journal.db-wal").stat().st_size / 1024,
        "Backlog, records": gateway.journal()["backlog"],
    }


def growth(samples, cycle):
    """The first cycle is left out, as it runs some code for the first time."""
    cycles = {"second": samples[cycle : 2 * cycle], "last": samples[-cycle:]}
    return {
        f"{figure}: most in the {name} cycle": max(it[figure] for _, it in chosen)
        for figure in samples[0][1]
        for name, chosen in cycles.items()
    }
