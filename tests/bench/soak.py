"""An hour of a whole site and its hub on Apache Kafka. Nothing may grow, or go missing."""

import collections
import json
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

from bench import plot
from bench.meters import STEADY
from bench.mixed_site import USED_IN_A_DAY, MixedSite
from bench.process import Measured
from harness import until
from harness.agent import Agent
from harness.apache_kafka import Kafka
from harness.billing import report
from harness.fleet import BUNDLE_TOPIC, TENANT, TOPICS, Signer
from harness.hub import DLQ_TOPIC, Hub
from harness.proxy import Proxy
from harness.stores import Sqlite

CYCLES = 20
STEPS = 180
# So that the journal goes round, and trimming is part of it.
JOURNAL = {"max_size": "4MiB", "commit_interval": "1s"}
DAY = timedelta(days=1)


def soak(svg):
    def scenario(rig):
        """Every protocol, and a command every 2 s. Each 3 min has an outage and 3 reloads."""
        run = Soak(rig)
        run.open_the_day()
        steps = range(0, STEPS, 1 if rig.size == 1 else 30)
        samples = run.cycles(rig.scaled(CYCLES, 2), steps)
        if svg:
            svg.write_text(plot.panels(samples))
        run.roll_out()
        return growth(samples, len(steps)) | run.command_counts() | run.check()

    return scenario


class Soak:
    def __init__(self, rig):
        self.rig, self.commands, folder = rig, [], rig.directory()
        # A zone whose midnight falls within the run. A trial is too short, and takes a past one.
        later = datetime.now(UTC) + timedelta(minutes=62 if rig.size == 1 else -2)
        self.zone = ZoneInfo(f"Etc/GMT{(later.hour + 12) % 24 - 12:+}")
        self.midnight = later.replace(minute=0, second=0, microsecond=0).astimezone(self.zone)
        self.broker = rig.own(Kafka(folder / "kafka"))
        self.broker.topic()
        names = [DLQ_TOPIC, BUNDLE_TOPIC, *TOPICS.values()]
        self.broker.create_many([it.replace("{gatewayId}", "gw-01") for it in names])
        self.proxy, self.site = rig.own(Proxy(self.broker)), MixedSite(rig, self.zone)
        self.signer, self.agent = Signer(folder / "signer"), Agent(folder)
        self.agent.keeps_defaults = True
        self.hub = Hub(folder / "hub", self.broker, Sqlite(folder)).trust()
        rig.callback(self.agent.kill)
        rig.callback(self.hub.kill)
        fleet = {"public_keys": [self.signer.key]}
        self.hub.configure(kafka=TOPICS, fleet=fleet, http={"fleet_token": "operator"})

    def configure(self, more=0, **kafka):
        load = STEADY.but(devices=self.rig.scaled(STEADY.devices) + more)
        (links, devices), busy = self.site.sections(), self.rig.meters.sections(load)

        return self.agent.configure(
            self.proxy,
            gateway={"timezone": self.zone.key, "trust_clock": True},
            journal=JOURNAL,
            kafka=TOPICS | kafka,
            fleet={"public_keys": [self.signer.key]},
            links=links | busy["links"],
            devices=devices | busy["devices"],
        )

    def open_the_day(self):
        """The agent runs for a moment at each of the day's ends that is in the past."""
        for midnight in [self.midnight - DAY, self.midnight]:
            if midnight.timestamp() < time.time():
                self.site.ahead = midnight.timestamp() + 1 - time.time()
                self.start(midnight + timedelta(seconds=1))
                self.agent.stop()
        self.site.ahead = 0
        self.hub.start()
        self.start()
        until(lambda: self.hub.json("/v1/devices")["devices"], "the inventory")

    def start(self, at=None):
        self.configure().start(at)
        self.site.dial()

        def has_heard_all():
            self.site.push()
            time.sleep(0.5)
            return all(it["state"] == "online" for it in self.agent.status()["devices"])

        until(has_heard_all, "every device")

    def cycles(self, count, steps):
        samples, began = [], time.monotonic()
        while len(samples) < count * len(steps) or self.site.now() < self.midnight:
            cycle, number = divmod(len(samples), len(steps))
            time.sleep(max(0, began + len(samples) * self.rig.size - time.monotonic()))
            self.act(cycle, steps[number])
            samples.append((time.monotonic() - began, self.sample()))
        return samples

    def act(self, cycle, step):
        match step:
            case 30:
                self.proxy.swallow() if cycle % 2 else self.proxy.refuse()
            case 60:
                assert self.configure(more=2).cli("reload").returncode == 0
            case 90:
                self.proxy.refuse()
                self.proxy.restore()
            case 120:
                assert self.configure(batch_size=199).cli("reload").returncode == 0
            case 150:
                assert self.configure().cli("reload").returncode == 0
        if step % 5 == 0:
            self.site.push()
        if step % 2 == 0:
            read = {"deviceId": "meter-0", "action": "read", "items": ["voltage_0"], "waitMs": 0}
            read |= {"cmdId": f"c{len(self.commands)}", "expiresAt": int(time.time() + 600) * 1000}
            status, answer = self.hub.api.call("POST", "/v1/commands", read | {"whenOnline": True})
            assert status < 300, answer
            self.commands.append(read["cmdId"])

    def sample(self):
        agent, hub = Measured(), Measured()
        agent.process, hub.process = self.agent.process, self.hub.process
        return {
            "Agent, resident MiB": agent.mib(),
            "Agent, descriptors": agent.descriptors(),
            "WAL KiB": (self.agent.data_dir / "journal.db-wal").stat().st_size / 1024,
            "Backlog, records": self.agent.journal()["backlog"],
            "Hub, resident MiB": hub.mib(),
            "Hub, descriptors": hub.descriptors(),
        }

    def roll_out(self):
        """The trial needs the concentrator to be read again, so it dials until the end."""
        self.proxy.restore()
        until(lambda: self.hub.gateway()["state"] == "up", "a heartbeat", 120)
        files = {"metergate.toml": self.agent.config.read_text().replace('"5s"', '"4s"')}
        box = SimpleNamespace(values={"gateway": "gw-01", "tenant": TENANT})
        bundle = self.signer.sign(1, [box], files, trial="2m")
        answer = self.hub.cli("fleet", "rollout", bundle, "--yes")
        assert answer.returncode == 0, answer.stderr

        def is_done():
            time.sleep(1)
            status = json.loads(self.agent.cli("status", "--json").stdout or "{}")
            offline = [it["id"] for it in status.get("devices", []) if it["state"] == "offline"]
            if status.get("running") and "dlt376" in offline:
                self.site.dial()
            return self.hub.json("/v1/rollouts/1")["state"] == "done"

        until(is_done, "the rollout", 180)

    def command_counts(self):
        states = (self.hub.json(f"/v1/commands/{it}")["state"] for it in self.commands)
        return {f"commands: {state}": it for state, it in collections.Counter(states).items()}

    def check(self):
        day = {"from": f"{self.midnight - DAY:%F}", "to": f"{self.midnight:%F}"}

        def used(rows):
            return {
                it["deviceId"]: it["consumption"] for it in rows if it["deviceId"] in USED_IN_A_DAY
            }

        rows = report(self.agent, "--from", day["from"], "--to", day["to"])["rows"]
        assert used(rows) == USED_IN_A_DAY, rows
        self.agent.stop()
        self.hub.settle()
        rows = self.hub.json("/v1/consumption?from={from}&to={to}".format(**day))["rows"]
        assert used(rows) == USED_IN_A_DAY, rows
        [audit] = json.loads(self.agent.cli("audit", "--json").stdout)["gateways"]
        figures = ("delivered", "duplicated", "declaredLost", "expired", "pending", "missing")
        found = {f"audit: {it}": audit[it] for it in figures}
        return found | {"hub: missing": self.hub.gateway()["missing"]}


def growth(samples, cycle):
    """The first cycle is left out, as it runs some code for the first time."""
    cycles = {"second": samples[cycle : 2 * cycle], "last": samples[-cycle:]}
    return {
        f"{figure}: most in the {name} cycle": max(it[figure] for _, it in chosen)
        for figure in samples[0][1]
        for name, chosen in cycles.items()
    }
