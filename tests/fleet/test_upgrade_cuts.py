"""Power cuts during upgrades and their rollbacks. UPGRADE_CUTS=200 makes a long run."""

import collections
import os
import random
import subprocess
import time

import pytest

from harness import until
from harness.agent import BINARY
from harness.fleet import files_with
from harness.promise import assert_starts_form_a_chain, declared, drain

CUTS = int(os.environ.get("UPGRADE_CUTS", 24))
KINDS = ["good", "undo", "crashes", "good", "deaf"]


@pytest.mark.timeout(180 + 10 * CUTS)
@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
def test_the_box_always_comes_back_collecting_with_one_whole_version(new_box, signer, topic):
    box, chance, met = new_box(), random.Random(1), collections.Counter()
    box.mount_disk("128M")
    box.commission().start()
    bundles, kind, turn = {}, None, -1

    def next_order():
        """Each version has its number in its binary, its main file and its profile."""
        number = len(bundles) + 1
        if kind == "undo":
            return number - 1, [bundles[number - 1], "--undo"]
        files = files_with("flow", f"v{number}")
        files = {name: it.replace("bus", f"v{number}") for name, it in files.items()}
        files["metergate.toml"] = files["metergate.toml"].replace(f"modv{number}", "modbus")
        if kind == "deaf":
            files["metergate.toml"] = files["metergate.toml"].replace("9600", "4800")
        run = "(sleep 0.4; kill -ABRT $$) & exec OWN" if kind == "crashes" else None
        program = signer.binary(str(number), run, padding=1 << 20)
        bundles[number] = signer.sign(number, [box], files, program, trial="5s")
        return number, [bundles[number]]

    number, order = 0, None
    for _ in range(CUTS):
        update = box.update() or {"number": 0, "state": "kept"}
        ended = ("rolled_back",) if kind == "undo" else ("kept", "rolled_back")
        if update["number"] == number and (update["state"] in ended or update.get("detail")):
            turn += 1
            kind = KINDS[turn % len(KINDS)]
            number, order = next_order()
        command = [BINARY, "--config", box.config, "update", "apply", *order]
        applying = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        time.sleep(chance.uniform(0, 1.2) ** 2)
        applying.kill()
        applying.wait()
        box.cut_power()
        update = box.start().update()
        met[kind, update and update["number"] == number and update["state"]] += 1
        if update and update["state"] == "trying" and chance.random() < 0.5:
            continue
        assert_whole(box)
    print(dict(met))
    assert {state for _, state in met} >= {"trying", "rolled_back"}
    assert_whole(box)
    records = drain(box, topic)
    assert_starts_form_a_chain(records)
    assert not declared(records) and "salvaged" not in box.log


def assert_whole(box):
    """Once any trial has ended by itself."""

    def settled():
        status = box.running_status()
        update = status["update"] or {"state": "kept", "config": None, "binary": None}
        return update["state"] != "trying" and len(box.processes()) == 1 and (status, update)

    status, update = until(settled, "the trial to end")
    version = update["config"]
    assert update["binary"] == version and status["configError"] is None
    assert box.points() == [f"v{version}" if version else "flow"]
    assert box.release() == (version and str(version))
    assert status["devices"][0]["link"] == (f"v{version}" if version else "bus")
