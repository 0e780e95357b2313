"""Apache Kafka itself, in KRaft mode. `scripts/tools.sh` installs it."""

import contextlib
import os
import signal
import subprocess

import confluent_kafka
from confluent_kafka import admin

from harness import free_port, until
from harness.agent import exact_json
from harness.brokers import RAW_TOPIC, Broker
from harness.certificates import Authority

CONTROLLER = 0
PASSWORD = "right-password"
# Only waits are shortened. Topics keep Kafka's defaults.
SETTINGS = {
    "auto.create.topics.enable": "false",
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
    "controller.listener.names": "CONTROLLER",
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    "log.initial.task.delay.ms": 0,
    "log.retention.check.interval.ms": 500,
    "offsets.topic.num.partitions": 1,
}


def tool(name, *arguments, text=None):
    """Runs one of Kafka's own, such as kafka-topics.sh. Gives its output."""
    command = [name, *map(str, arguments)]
    answer = subprocess.run(command, input=text, capture_output=True, text=True, timeout=150)
    assert answer.returncode == 0, answer.stdout + answer.stderr
    return answer.stdout


def results(futures):
    return [it.result(60) for it in futures.values()]


class Kafka(Broker):
    """Brokers 1 to `size`. One alone is its own controller, and several share another node.

    `address` is for the product. The tests themselves come in at `inside`, which asks for nothing.
    """

    # The listeners for the product, with their protocols. The first is at `address`.
    LISTENERS = {"OUTSIDE": "PLAINTEXT"}

    def __init__(self, directory, size=1, settings=None):
        super().__init__()
        directory.mkdir(exist_ok=True)
        self.directory, self.size, self.processes = directory, size, {}
        self.ports = {
            node: {name: free_port() for name in [*self.LISTENERS, "INSIDE"]}
            for node in range(1, size + 1)
        }
        self.port = self.ports[1][next(iter(self.LISTENERS))]
        self.admin = admin.AdminClient({"bootstrap.servers": self.inside, "log_level": 0})
        self.voter = 1 if size == 1 else CONTROLLER, f"127.0.0.1:{free_port()}"
        try:
            for node in sorted({self.voter[0], *self.ports}):
                self._format(node, settings or {})
                self._launch(node)
            self._await_brokers()
        except BaseException:
            self.close()
            raise

    def addresses(self, listener):
        return ",".join(f"127.0.0.1:{ports[listener]}" for ports in self.ports.values())

    @property
    def address(self):
        return self.addresses(next(iter(self.LISTENERS)))

    @property
    def inside(self):
        return self.addresses("INSIDE")

    def start(self, *nodes):
        for node in nodes or [1]:
            self._launch(node)
        self._await_brokers()

    def stop(self, node=1, how=signal.SIGTERM):
        process = self.processes.pop(node)
        process.send_signal(how)
        process.wait(90)

    def kill(self, node=1):
        self.stop(node, signal.SIGKILL)

    def restart(self, node=1):
        """It raises the leader epoch of the broker's partitions."""
        self.stop(node)
        self.start(node)

    @contextlib.contextmanager
    def frozen(self):
        """It keeps its connections and answers nothing, as behind a dead link."""
        self.processes[1].send_signal(signal.SIGSTOP)
        yield
        self.processes[1].send_signal(signal.SIGCONT)

    def log_size(self, name):
        return self._segment(name).stat().st_size

    def lose_tail(self, name, log_size):
        """As in a power cut, for the first partition of a lone broker."""
        self.kill()
        os.truncate(self._segment(name), log_size)
        self.start()

    def create(self, name, partitions=3, settings=None, **placement):
        placement = placement or {"replication_factor": min(self.size, 3)}
        new = admin.NewTopic(name, partitions, config=settings or {}, **placement)
        results(self.admin.create_topics([new]))
        self._await_partitions(name, partitions)

    def create_many(self, names):
        """Of one partition each."""
        for at in range(0, len(names), 500):
            new = [admin.NewTopic(it, 1, replication_factor=1) for it in names[at : at + 500]]
            results(self.admin.create_topics(new))
        until(lambda: self.partitions(names[-1]), "the last topic", 40 + len(names) / 20)

    def add_partitions(self, name, total):
        results(self.admin.create_partitions([admin.NewPartitions(name, total)]))
        self._await_partitions(name, total)

    def delete(self, name):
        results(self.admin.delete_topics([name]))
        self._await_partitions(name, 0)
        if topic := self.topics.pop(name, None):
            topic.consumer.close()

    def alter(self, name, settings):
        change = admin.AlterConfigOpType.SET
        entries = [admin.ConfigEntry(*it, incremental_operation=change) for it in settings.items()]
        resource = admin.ConfigResource("topic", name, incremental_configs=entries)
        results(self.admin.incremental_alter_configs([resource]))

    def expire(self, name, partition, before):
        place = confluent_kafka.TopicPartition(name, partition, before)
        results(self.admin.delete_records([place]))

    def partitions(self, name=RAW_TOPIC):
        topic = self.admin.list_topics(timeout=30).topics.get(name)
        return topic.partitions if topic else {}

    def until_in_sync(self, name=RAW_TOPIC):
        def is_whole():
            return all(len(it.isrs) == len(it.replicas) for it in self.partitions(name).values())

        until(is_whole, "every replica to be in sync", 90)

    def held(self, name=RAW_TOPIC):
        """The messages that the topic has now, whatever it had before."""
        settings = {"bootstrap.servers": self.inside, "group.id": "tests", "log_level": 0}
        settings |= {"enable.partition.eof": True, "auto.offset.reset": "earliest"}
        unread, messages = set(self.partitions(name)), []
        consumer = confluent_kafka.Consumer(settings | {"enable.auto.commit": False})

        def has_read_all():
            for message in consumer.consume(10_000, 0.1):
                if not message.error():
                    messages.append(message)
                    # While a producer is at work, the end of a partition is never reported.
                    if message.offset() + 1 >= ends[message.partition()]:
                        unread.discard(message.partition())
                elif message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
            return not unread

        with contextlib.closing(consumer):
            start = confluent_kafka.OFFSET_BEGINNING
            places = [confluent_kafka.TopicPartition(name, it, start) for it in unread]
            ends = {it.partition: consumer.get_watermark_offsets(it, 30)[1] for it in places}
            consumer.assign(places)
            until(has_read_all, f"the end of {name}", 60)
        return messages

    def values(self, name=RAW_TOPIC):
        return [exact_json(it.value()) for it in self.held(name)]

    def close(self):
        super().close()
        for node in list(self.processes):
            self.kill(node)

    def _segment(self, name):
        [segment] = (self.directory / "data-1" / f"{name}-0").glob("*.log")
        return segment

    def _format(self, node, settings):
        (voter, quorum), ports = self.voter, self.ports.get(node, {})
        served = [f"{name}://127.0.0.1:{port}" for name, port in ports.items()]
        protocols = self.LISTENERS | {"INSIDE": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        own = {
            "node.id": node,
            "process.roles": ",".join(["broker"] * bool(ports) + ["controller"] * (node == voter)),
            "listeners": ",".join(served + [f"CONTROLLER://{quorum}"] * (node == voter)),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "controller.quorum.voters": f"{voter}@{quorum}",
            "log.dirs": self.directory / f"data-{node}",
            "offsets.topic.replication.factor": min(self.size, 3),
        }
        if ports:
            own["advertised.listeners"] = ",".join(served)
            own["inter.broker.listener.name"] = "INSIDE"
        file = self.directory / f"{node}.properties"
        file.write_text("".join(f"{k}={v}\n" for k, v in (SETTINGS | own | settings).items()))
        tool("kafka-storage.sh", "format", "--cluster-id", "metergate-test-cluster", "-c", file)

    def _launch(self, node):
        with (self.directory / f"{node}.log").open("a") as log:
            command = ["kafka-server-start.sh", self.directory / f"{node}.properties"]
            self.processes[node] = subprocess.Popen(command, stdout=log, stderr=log)

    def _await_brokers(self):
        def is_whole():
            for node, process in self.processes.items():
                assert process.poll() is None, (self.directory / f"{node}.log").read_text()[-3000:]
            with contextlib.suppress(confluent_kafka.KafkaException):
                brokers = self.admin.list_topics(timeout=2).brokers
                return brokers.keys() == self.processes.keys() - {CONTROLLER}

        until(is_whole, "Kafka to start", 150)

    def _await_partitions(self, name, count):
        until(lambda: len(self.partitions(name)) == count, f"{name} to have {count} partitions")


class SecureKafka(Kafka):
    """With TLS and ACLs. `address` asks for a password, and `CLIENTS` for a certificate."""

    LISTENERS = {"LOGINS": "SASL_SSL", "CLIENTS": "SSL"}

    def __init__(self, directory, size=1, users=("gw-01",), unrestricted=("gw-01", "CN=gw-01")):
        directory.mkdir()
        self.directory, self.authority = directory, Authority(directory)
        self.certify()
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        plain = "org.apache.kafka.common.security.plain.PlainLoginModule required"
        plain += f' user_plain="{PASSWORD}";'
        settings = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": ";".join(f"User:{it}" for it in ["ANONYMOUS", "plain", *unrestricted]),
            "connections.max.reauth.ms": 5000,
            "listener.name.clients.ssl.client.auth": "required",
            "listener.name.logins.plain.sasl.jaas.config": plain,
            "listener.name.logins.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.logins.scram-sha-512.sasl.jaas.config": scram,
            "sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512,PLAIN",
            "ssl.keystore.location": directory / "keystore.pem",
            "ssl.keystore.type": "PEM",
            "ssl.truststore.location": self.authority.certificate,
            "ssl.truststore.type": "PEM",
        }
        super().__init__(directory, size, settings)
        for user in users:
            self.set_password(user, PASSWORD)

    def certify(self, **faults):
        """Gives the brokers a new certificate, from their next start on."""
        parts = self.authority.issue("broker", **faults)
        (self.directory / "keystore.pem").write_text("".join(it.read_text() for it in parts))

    def set_password(self, user, password):
        for mechanism in [admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512]:
            kind = admin.ScramCredentialInfo(mechanism, 4096)
            change = admin.UserScramCredentialUpsertion(user, kind, password.encode())
            results(self.admin.alter_user_scram_credentials([change]))

    def login(self, user="gw-01", mechanism="SCRAM-SHA-512"):
        return {
            "security.protocol": "sasl_ssl",
            "sasl.mechanism": mechanism,
            "sasl.username": user,
            "sasl.password": PASSWORD,
            "ssl.ca.location": str(self.authority.certificate),
        }

    def certified_client(self, **faults):
        """The `[kafka]` of a gateway with a certificate. A second call replaces its files."""
        certificate, key = self.authority.issue("gw-01", **faults)
        properties = {
            "security.protocol": "ssl",
            "ssl.ca.location": str(self.authority.certificate),
            "ssl.certificate.location": str(certificate),
            "ssl.key.location": str(key),
        }
        return {"brokers": self.addresses("CLIENTS"), "properties": properties}

    def rights(self, user):
        anything = admin.ResourceType.ANY, None, admin.ResourcePatternType.ANY
        allowed = admin.AclOperation.ANY, admin.AclPermissionType.ANY
        wanted = admin.AclBindingFilter(*anything, f"User:{user}", None, *allowed)
        return self.admin.describe_acls(wanted).result(60)

    @contextlib.contextmanager
    def without(self, right):
        parts = right.restype, right.name, right.resource_pattern_type, right.principal, right.host
        wanted = admin.AclBindingFilter(*parts, right.operation, right.permission_type)
        results(self.admin.delete_acls([wanted]))
        yield
        results(self.admin.create_acls([right]))
