"""The promise, checked without the agent's own audit."""

from harness import until


def declared(records, reason=None):
    gaps = (it for it in records.values() if it["kind"] == "gap" and reason in (None, it["reason"]))
    return {seq for gap in gaps for seq in range(gap["fromSeq"], gap["toSeq"] + 1)}


def drain(agent, topic):
    """Waits until every record so far is on the topic or in a gap there. Gives the records."""
    last_seq = agent.journal()["lastSeq"]
    until(lambda: topic.fetch() and agent.journal()["ackedSeq"] >= last_seq, "the drain", 90)
    every_seq = set(range(1, last_seq + 1))
    until(
        lambda: every_seq <= (records := topic.records()).keys() | declared(records),
        "every seq or its gap",
    )
    return topic.records()


def assert_starts_form_a_chain(records):
    run = None
    for seq, record in records.items():
        if record.get("event") == "start":
            assert record["detail"]["previous"] == (run and {"runId": run, "seq": seq - 1})
            assert record["runId"] != run
            run = record["runId"]
        assert record["runId"] == run
