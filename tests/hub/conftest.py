import itertools

import pytest

from harness.hub import DLQ_TOPIC, Gateway, Hub
from harness.servers import Influx, Postgres, Redis


@pytest.fixture
def influx(tmp_path, closing):
    return closing(Influx(tmp_path / "influx"))


@pytest.fixture
def redis(closing):
    return closing(Redis())


@pytest.fixture
def postgres(closing):
    return closing(Postgres())


@pytest.fixture
def new_hub(tmp_path, broker, influx, closing):
    broker.topic(DLQ_TOPIC)
    numbers = itertools.count(1)
    return lambda: closing(Hub(tmp_path / f"hub-{next(numbers)}", broker, influx))


@pytest.fixture
def hub(new_hub):
    return new_hub()


@pytest.fixture
def gateway(broker):
    return Gateway(broker)
