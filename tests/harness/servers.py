"""Debian's InfluxDB, PostgreSQL and Redis, each with a directory and a loopback port of its own."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

from harness import connect, free_port, until
from harness.agent import exact_json

INFLUX_CONFIG = """
reporting-enabled = false
bind-address = "127.0.0.1:{rpc_port}"
[meta]
dir = "{directory}/meta"
[data]
dir = "{directory}/data"
wal-dir = "{directory}/wal"
[monitor]
store-enabled = false
[http]
bind-address = "127.0.0.1:{port}"
log-enabled = false
auth-enabled = {auth}
"""


class Server:
    process = None

    def launch(self, *command, **options):
        self.process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
        )
        connect(self.port).close()

    def freeze(self):
        """It keeps its connections, and answers nothing."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        self.process.kill()
        self.process.wait()


class Influx(Server):
    def __init__(self, directory, login=None):
        directory.mkdir()
        self.port, self.config, self.login = free_port(), directory / "influxdb.conf", login or {}
        self.url = f"http://127.0.0.1:{self.port}"
        ports = {"port": self.port, "rpc_port": free_port()}
        auth = json.dumps(bool(login))
        self.config.write_text(INFLUX_CONFIG.format(directory=directory, auth=auth, **ports))
        self.start()
        if login:
            self.query("CREATE USER {u} WITH PASSWORD '{p}' WITH ALL PRIVILEGES".format(**login))
        self.query("CREATE DATABASE telemetry")
        self.settings = {"url": self.url, "database": "telemetry"}
        self.history = {"influxdb": self.settings}

    def start(self):
        self.launch("influxd", "-config", self.config)

    def post(self, path, body=b"", **query):
        query = urllib.parse.urlencode({"db": "telemetry"} | self.login | query)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.url}/{path}?{query}", body, timeout=60) as answer:
            return answer.read()

    def query(self, text):
        [result] = exact_json(self.post("query", q=text, epoch="ms"))["results"]
        assert "error" not in result, result
        return [
            {name: it for name, it in zip(series["columns"], row, strict=True) if it is not None}
            for series in result.get("series", [])
            for row in series["values"]
        ]

    def load(self, dump):
        self.post("write", dump.encode())

    def rows(self, measurement="telemetry", **tags):
        """Oldest first."""
        rows = self.query(f"SELECT * FROM {measurement}")
        return [row for row in rows if tags.items() <= row.items()]

    def times(self, device, point="active_power"):
        return [row["time"] for row in self.rows(deviceId=device, point=point)]


class Redis(Server):
    PASSWORD = "redis-password"

    def __init__(self):
        self.port = free_port()
        self.settings = {"url": f"redis://:{self.PASSWORD}@127.0.0.1:{self.port}", "cooldown": "1s"}
        self.start()

    def start(self):
        options = ["--bind", "127.0.0.1", "--save", "", "--requirepass", self.PASSWORD]
        self.launch("redis-server", "--port", str(self.port), *options)

    def call(self, *command):
        return subprocess.check_output(
            ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), *command],
            env=os.environ | {"REDISCLI_AUTH": self.PASSWORD},
            text=True,
        ).split()


class Postgres(Server):
    PASSWORD = "postgres-password"

    def __init__(self, certificate=None):
        """With a certificate and its key, it takes only TLS."""
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        # It refuses to run as root, and another user cannot enter pytest's directories.
        self.directory, self.port = Path(tempfile.mkdtemp()), free_port()
        self.as_user = {"cwd": "/"} | ({"user": "postgres"} if os.geteuid() == 0 else {})
        (self.directory / "password").write_text(self.PASSWORD)
        if "user" in self.as_user:
            shutil.chown(self.directory, "postgres")
        subprocess.run(
            [self.programs / "initdb", "--no-sync", "--encoding=UTF8", "--locale=C", "-U", "hub"]
            + ["--auth=scram-sha-256", "--pwfile", self.directory / "password"]
            + [self.directory / "data"],
            check=True,
            capture_output=True,
            **self.as_user,
        )
        self.url = f"postgres://hub:{self.PASSWORD}@127.0.0.1:{self.port}/postgres"
        self.history = {"postgres": {"url": self.url}}
        if certificate:
            data = self.directory / "data"
            for file, name in zip(certificate, ["server.crt", "server.key"], strict=True):
                shutil.copy(file, data / name)
                shutil.chown(data / name, data.owner())
                (data / name).chmod(0o600)
            (data / "postgresql.auto.conf").write_text("ssl = on")
            (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256")
        self.start()

    def start(self, *more):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F", *more]
        data = self.directory / "data"
        self.launch(self.programs / "postgres", "-D", data, *options, **self.as_user)
        until(lambda: self.psql("SELECT 1").returncode == 0, "PostgreSQL to start")

    def psql(self, text, url=None):
        command = [self.programs / "psql", "-XAt", "-c", text, url or self.url]
        return subprocess.run(command, capture_output=True, text=True)

    def sql(self, text):
        answer = self.psql(text)
        assert answer.returncode == 0, answer.stderr
        return answer.stdout.strip()

    def load(self, dump):
        self.sql(dump)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.directory)
