"""What a release has written to each kind of store gives the same answers today."""

import gzip
import json

import pytest

from harness import REPOSITORY, until
from harness.agent import exact_json
from harness.stores import REAL

RELEASES = sorted((REPOSITORY / "tests" / "fixtures").glob("history-*"))


def within(old, new):
    """An answer may have gained keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], it) for key, it in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [within(*it) for it in zip(old, new, strict=True)]
    return new


@pytest.mark.timeout(400)
@pytest.mark.parametrize("release", RELEASES, ids=lambda it: it.name)
@pytest.mark.parametrize("store", [*REAL, "tdengine"], indirect=True)
def test_it_opens_whole(hub, store, release, request):
    kind = request.node.callspec.params["store"]
    store.load(gzip.decompress((release / f"{kind}.gz").read_bytes()).decode())
    hub.trust().start()
    # A hole counts only after a while.
    until(lambda: hub.gateway()["missing"], "the seq that never came")
    for path, expected in exact_json((release / "answers.json").read_text()).items():
        found = hub.json(path)
        assert within(expected, found) == expected, json.dumps(found, default=str)
