import pytest

from harness.apache_kafka import Kafka, SecureKafka


@pytest.fixture
def broker(kafka):
    """Here, the fixtures that need a broker get Apache Kafka. It has the raw topic."""
    kafka.topic()
    return kafka


@pytest.fixture
def cluster(tmp_path, closing):
    return closing(Kafka(tmp_path / "cluster", size=3))


@pytest.fixture
def secure(tmp_path, closing):
    secure = closing(SecureKafka(tmp_path / "secure"))
    secure.topic()
    return secure
