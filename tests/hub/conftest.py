import pytest

from harness.servers import Postgres, Redis


@pytest.fixture
def redis(closing):
    return closing(Redis())


@pytest.fixture
def postgres(closing):
    return closing(Postgres())
