import pytest

from harness.fleet import BUNDLE_TOPIC, TENANT, TOPICS, Box, Signer
from harness.hub import DLQ_TOPIC, Hub
from harness.stores import Sqlite


@pytest.fixture
def signer(tmp_path):
    return Signer(tmp_path / "signer")


@pytest.fixture
def new_box(tmp_path, broker, signer, closing):
    for name in [TOPICS["result_topic"], TOPICS["status_topic"], BUNDLE_TOPIC, DLQ_TOPIC]:
        broker.topic(name)

    def make(name="gw-01", via=broker):
        broker.create(f"commands.{name}")
        return closing(Box(tmp_path / name, name, via, signer.key)).commission()

    return make


@pytest.fixture
def box(new_box):
    box = new_box().start()
    assert box.points() == ["flow"]
    return box


@pytest.fixture
def fleet_hub(tmp_path, broker, signer, closing):
    def start(boxes, **sections):
        hub = closing(Hub(tmp_path / "hub", broker, Sqlite(tmp_path)))
        hub.trust({it.name: {"tenant": TENANT} for it in boxes})
        fleet = {"public_keys": [signer.key]}
        http = {"fleet_token": "operator"} | sections.pop("http", {})
        return hub.configure(kafka=TOPICS, fleet=fleet, http=http, **sections).start()

    return start
