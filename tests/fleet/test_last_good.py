"""A file that is refused at a start does not stop the collection."""

import shutil
import stat

import pytest

from harness import until
from harness.api import Api
from harness.fleet import MAIN, PROFILE, TOPICS, write_files

FAULTS = {
    "misspelt key": ("metergate.toml", MAIN.replace("baud", "buad"), "buad"),
    "misspelt data_dir": ("metergate.toml", MAIN.replace("data_dir", "datadir"), "datadir"),
    "syntax": ("metergate.toml", MAIN.replace('"{{data}}"', "“{{data}}”"), "U+201C"),
    "include": ("devices/more.toml", "[devices.more\n", "more.toml:1"),
    "profile": ("profiles/meter.toml", PROFILE.replace("holding", "holdin"), "holdin"),
    "variables": ("metergate.env", "A B\n", "metergate.env:1"),
    "certificate": (
        "devices/tls.toml",
        '[kafka.properties]\n"security.protocol" = "ssl"\n"ssl.ca.location" = "/absent"\n',
        "ssl.ca.location",
    ),
}


@pytest.mark.parametrize(("name", "text", "cause"), FAULTS.values(), ids=FAULTS)
def test_the_last_good_configuration_runs_and_says_why(box, broker, topic, name, text, cause):
    before = box.status()
    assert before["configError"] is None and before["update"] is None
    box.stop()
    box.commission({name: text}).start()
    assert box.points() == ["flow"]
    status = box.status()
    assert cause in status["configError"] and status["configHash"] == before["configHash"]
    assert cause in box.cli("status").stdout and cause in box.cli("doctor").stdout
    assert cause in topic.events("config_refused")[0]["detail"]["reason"]
    beats = broker.topic(TOPICS["status_topic"])
    until(lambda: any(it.get("configError") == status["configError"] for it in beats.fetch()), "it")


def test_changes_are_refused_until_the_file_is_mended(box):
    api, write = Api(box), {"action": "write", "values": {"flow": 5}}
    box.bus.script, answers = (lambda request: None), box.bus.script
    box.until_state(box.meter, "offline")
    held = api.begin(box.meter, whenOnline=True, **write)
    box.stop()
    box.bus.script = answers
    box.commission({"metergate.toml": MAIN + "typo = 1\n"}).start()
    assert api.outcome(held)["error"] == "config_refused"
    assert api.refusal(box.meter, **write) == (409, "config_refused")
    assert api.run(box.meter)["state"] == "succeeded" and not box.bus.writes

    assert box.commission().cli("reload").returncode == 0
    assert box.status()["configError"] is None
    assert api.run(box.meter, **write)["state"] == "succeeded"


def test_a_refused_reload_shows_in_status_and_is_not_kept(box):
    box.commission({"profiles/meter.toml": PROFILE.replace("flow", "level")})
    assert box.cli("reload").returncode == 0
    box.commission({"metergate.toml": MAIN + "typo = 1\n"})
    assert box.cli("reload").returncode == 2
    assert "typo" in box.status()["configError"]
    box.stop()
    shutil.rmtree(box.config.parent / "profiles")
    assert box.start().points() == ["level"]


def test_secrets_are_kept_from_all_but_the_agent(new_box):
    box = new_box()
    login = '[kafka.properties]\n"sasl.password" = "${SECRET}"\n'
    write_files(box.config.parent, {"metergate.env": "SECRET=s3cret\n", "devices/a.toml": login})
    box.start()
    [holder] = [path for path, data in box.kept_files().items() if b"s3cret" in data]
    assert stat.filemode(holder.stat().st_mode) == "-rw-------"


def test_it_is_found_under_systemd_when_the_file_is_gone(new_box, tmp_path):
    box = new_box()
    service = ["env", f"STATE_DIRECTORY={tmp_path}"]
    box.start(wrapper=service).stop()
    box.config.write_text("")
    box.cli = lambda *words, own=box.cli: own(*words, env={"STATE_DIRECTORY": str(tmp_path)})
    assert box.start(wrapper=service).points() == ["flow"]
    assert "gateway" in box.status()["configError"]


def test_a_typo_in_the_data_dir_is_a_refusal_under_systemd(new_box, tmp_path):
    box, state = new_box(), {"STATE_DIRECTORY": str(tmp_path)}
    service = ["env", f"STATE_DIRECTORY={tmp_path}"]
    box.cli = lambda *words, own=box.cli: own(*words, env=state)
    box.start(wrapper=service).stop()
    box.commission({"metergate.toml": MAIN.replace("{{data}}", "metergate.toml/data")})
    assert box.start(wrapper=service).points() == ["flow"]
    assert "cannot use the data_dir" in box.status()["configError"]


def test_a_box_that_has_never_run_does_not_start(new_box):
    answer = new_box().commission({"metergate.toml": MAIN + "typo = 1\n"}).cli("run")
    assert answer.returncode == 2 and "typo" in answer.stderr
