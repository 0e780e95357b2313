"""What the agent's `status`, `doctor`, `trace` and `audit` say."""

import json
import re
import subprocess

from harness import until
from harness.agent import BINARY, metergate


def until_error(agent, text, seconds=40):
    def is_said():
        return text in (agent.status()["uplink"]["lastError"] or "")

    until(is_said, f"status to say {text}", seconds)


def until_acked(agent, more=1, seconds=90):
    """Waits for the acks of all records so far, and of `more`. Gives the last of those seqs."""
    seq = agent.journal()["lastSeq"] + more
    until(lambda: agent.journal()["ackedSeq"] >= seq, f"the ack of seq {seq}", seconds)
    return seq


def doctor(agent, *options):
    """Gives the checks, by their code and subject."""
    answer = agent.cli("doctor", "--json", *options)
    report = json.loads(answer.stdout)
    is_well = all(it["result"] != "failed" for it in report["checks"])
    assert (report["ok"], answer.returncode) == (is_well, 0 if is_well else 1)
    assert all(bool(it.get("fix")) == (it["result"] != "ok") for it in report["checks"])
    return {f"{it['check']} {it.get('subject', '')}".strip(): it for it in report["checks"]}


def assert_failures(checks, expected):
    """Just these have failed, each with a "message -> fix" that matches its pattern."""
    failed = {name: it for name, it in checks.items() if it["result"] == "failed"}
    assert failed.keys() == expected.keys(), failed
    for name, pattern in expected.items():
        assert re.search(pattern, "{message} -> {fix}".format(**failed[name]), re.S), failed[name]


def audit(config, *options):
    answer = metergate("--config", config, "audit", "--json", *options)
    return answer.returncode, *json.loads(answer.stdout)["gateways"]


def trace(agent, link, *options):
    """Gives the process once it is listening."""
    command = [BINARY, "--config", agent.config, "trace", link, *map(str, options)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert "Ctrl-C" in process.stderr.readline()
    return process
