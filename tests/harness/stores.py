"""Every kind of store. Each has `history`, the keys for the hub's `[history]`."""

import contextlib
import http.server
import json
import os
import re
import sqlite3
import subprocess
import threading
import urllib.error
import urllib.parse
import urllib.request

from harness import REPOSITORY, connect, free_port, until
from harness.servers import Influx, Postgres

IOTDB_PORTS = [
    "cn_internal_port",
    "cn_consensus_port",
    "dn_rpc_port",
    "dn_internal_port",
    "dn_mpp_data_exchange_port",
    "dn_schema_region_consensus_port",
    "dn_data_region_consensus_port",
]
REAL = ["sqlite", "postgres", "influxdb", "iotdb"]
STAND_INS = ["influxdb-2", "influxdb-3", "tdengine"]


def open_store(kind, directory):
    if kind == "postgres":
        return Postgres()
    if kind.startswith("influxdb-"):
        return LaterInflux(directory, int(kind[-1]))
    return {"sqlite": Sqlite, "influxdb": Influx, "iotdb": Iotdb, "tdengine": Tdengine}[kind](
        directory
    )


class Sqlite:
    def __init__(self, directory):
        self.path = directory / "history.db"
        self.history = {"sqlite": {"path": str(self.path)}}

    def sql(self, text):
        with contextlib.closing(sqlite3.connect(self.path, 20)) as connection, connection:
            return connection.execute(text).fetchall()

    def load(self, dump):
        self.path.parent.mkdir(exist_ok=True)
        with contextlib.closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(dump)

    def close(self):
        pass


class Iotdb:
    """Apache's own, from `scripts/tools.sh`."""

    def __init__(self, directory):
        (directory / "conf").mkdir(parents=True)
        settings = {name: free_port() for name in IOTDB_PORTS}
        seed, port = f"127.0.0.1:{settings['cn_internal_port']}", settings["dn_rpc_port"]
        settings |= {
            "cn_seed_config_node": seed,
            "dn_seed_config_node": seed,
            "dn_rpc_address": "127.0.0.1",
        }
        text = "".join(f"{key}={it}\n" for key, it in settings.items())
        (directory / "conf/iotdb-system.properties").write_text(text)
        java = [
            "java",
            "-cp",
            f"{os.environ['IOTDB_JARS']}/*",
            "-Xmx1g",
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
        ]
        java += [
            f"--add-opens=java.base/{it}=ALL-UNNAMED"
            for it in ["java.lang", "java.nio", "sun.nio.ch"]
        ]
        nodes = {"CONFIGNODE": "confignode.service.ConfigNode", "IOTDB": "db.service.DataNode"}
        self.processes, log = [], directory / "iotdb.log"
        try:
            with log.open("w") as out:
                for name, main in nodes.items():
                    homes = [f"-D{name}_HOME={directory}", f"-D{name}_CONF={directory}/conf"]
                    command = [*java, *homes, f"org.apache.iotdb.{main}", "-s"]
                    self.processes.append(
                        subprocess.Popen(command, cwd=directory, stdout=out, stderr=out)
                    )
                    connect(settings["cn_internal_port"], seconds=150).close()
            connect(port, seconds=150).close()
        except BaseException:
            self.close()
            raise
        self.node = f"127.0.0.1:{port}"
        self.history = {
            "iotdb": {
                "url": f"iotdb://{self.node}",
                "user": "root",
                "password": "root",
                "timeout": "60s",
            }
        }

    def load(self, dump):
        shell = REPOSITORY / "tests" / "peers" / "IotdbSql.java"
        command = ["java", "-cp", f"{os.environ['IOTDB_JARS']}/*", shell, self.node]
        subprocess.run(command, input=dump.encode(), check=True)

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


class StandIn(http.server.ThreadingHTTPServer):
    """`answer` gives the status and the body for a request."""

    def __init__(self):
        outer = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, text = outer.answer(self.path, self.headers, body)
                with contextlib.suppress(OSError):
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(text)))
                    self.end_headers()
                    self.wfile.write(text)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", free_port()), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class LaterInflux(StandIn):
    """InfluxDB 1.6 behind the routes and the words of version 2 or 3. It gives `answers` first."""

    def __init__(self, directory, version):
        self.influx, self.version, self.answers, self.writes = Influx(directory), version, [], []
        super().__init__()
        names = {"org": "a b", "bucket": "c&d"} if version == 2 else {"database": "c&d"}
        self.history = {"influxdb": {"url": self.url, "token": "t0ken"} | names}

    def answer(self, path, headers, body):
        route, _, query = path.partition("?")
        query = dict(urllib.parse.parse_qsl(body.decode() if route == "/query" and body else query))
        if headers["Authorization"] != "Token t0ken":
            return 401, b'{"code":"unauthorized"}'
        if route == "/query" and query["db"] == "c&d":
            return 200, self.influx.post(
                "query", urllib.parse.urlencode(query | {"db": "telemetry"}).encode()
            )
        expected = (
            ("/api/v2/write", {"org": "a b", "bucket": "c&d"})
            if self.version == 2
            else ("/write", {"db": "c&d"})
        )
        if (route, query) != (expected[0], expected[1] | {"precision": "ns"}):
            return 404, b""
        if not body:
            return 400, b"incoming write was empty"
        if body.startswith(b"telemetry"):
            self.writes.append(body.count(b"\n"))
            if self.answers:
                return self.answers.pop(0)
        if b"point=bad" in body:
            words = {
                2: (
                    422,
                    b'{"message":"partial write: field type conflict"}',
                )
            }
            return words.get(
                self.version, (400, b'{"error":"parsing failed for write_lp endpoint"}')
            )
        try:
            return 204, self.influx.post("write", body)
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def close(self):
        super().close()
        self.influx.close()


class Tdengine(StandIn):
    """The statements that the hub uses, as TDengine 3's manual gives them, on SQLite."""

    TEXT = r"'(?:[^'\\]|\\.)*'"
    ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "%": r"\%", "_": r"\_"}

    def __init__(self, _):
        self.rows, self.lock, self.precision = (
            sqlite3.connect(":memory:", check_same_thread=False),
            threading.Lock(),
            None,
        )
        super().__init__()
        self.history = {"tdengine": {"url": self.url, "user": "root", "password": "taosdata"}}

    def answer(self, path, headers, body):
        # A failure has the status 200 too.
        if (path, headers["Authorization"]) != ("/rest/sql", "Basic cm9vdDp0YW9zZGF0YQ=="):
            return 200, b'{"code":855,"desc":"Authentication failure"}'
        try:
            assert len(body) <= 1 << 20, "the statement is too long"
            with self.lock:
                return 200, json.dumps({"code": 0, "data": self.run(body.decode())}).encode()
        except (AssertionError, sqlite3.Error) as error:
            return 200, json.dumps({"code": 0x2600, "desc": str(error)}).encode()

    def load(self, dump):
        self.precision = "ns"
        self.rows.executescript(dump)

    def run(self, sql):
        if "ins_databases" in sql:
            return [[self.precision]] if self.precision else []
        if found := re.fullmatch(
            r"CREATE DATABASE IF NOT EXISTS `metergate` PRECISION '(\w+)' KEEP \d+", sql
        ):
            self.precision = found[1]
            return [[0]]
        assert self.precision, "the database does not exist"
        if sql.startswith("INSERT INTO"):
            return self.insert(sql.removeprefix("INSERT INTO"))
        sql = sql.replace("`metergate`.", "")
        if found := re.fullmatch(
            r"CREATE STABLE IF NOT EXISTS (`\w+`) \(`ts` TIMESTAMP, .*\) TAGS \(.*\)", sql
        ):
            columns = "tbname, ts, value, body, tenant, device, name, UNIQUE (tbname, ts)"
            sql = f"CREATE TABLE IF NOT EXISTS {found[1]} ({columns})"
        elif found := re.fullmatch(r"DELETE FROM `((\w+)_\w+)` WHERE (`ts` < \d+)", sql):
            sql = f"DELETE FROM {found[2]} WHERE tbname = '{found[1]}' AND {found[3]}"
        else:
            assert sql.startswith("SELECT") and "\\" not in sql, "a syntax error"
        return self.rows.execute(sql).fetchall()

    def insert(self, rest):
        head = re.compile(
            rf" `metergate`.`(\w{{1,192}})` USING `metergate`.`(\w+)` "
            rf"TAGS \(({self.TEXT}),({self.TEXT}),({self.TEXT})\) VALUES"
        )
        row, at, count = re.compile(rf" \((\d+),(NULL|[-+.e\d]+),({self.TEXT})\)", re.S), 0, 0
        while at < len(rest):
            series = head.match(rest, at)
            assert series and row.match(rest, at := series.end()), "a syntax error"
            while found := row.match(rest, at):
                body, *tags = map(self.text, [found[3], *series.groups()[2:]])
                assert len(body.encode()) <= 65_000, "the value is too long"
                values = [series[1], int(found[1]), found[2], body, *tags]
                self.rows.execute(f"REPLACE INTO {series[2]} VALUES (?, ?, ?, ?, ?, ?, ?)", values)
                at, count = found.end(), count + 1
        return [[count]]

    def text(self, literal):
        return re.sub(
            r"\\(.)", lambda it: self.ESCAPES.get(it[1], it[1]), literal[1:-1], flags=re.S
        )


class Receiver(StandIn):
    """Of the webhook. It answers with `status`."""

    def __init__(self):
        self.status, self.calls = 204, []
        super().__init__()

    def answer(self, _, headers, body):
        status = self.status
        self.calls.append((status, headers, body))
        return status, b""

    def notices(self, kind):
        taken = (json.loads(body) for status, _, body in list(self.calls) if status == 204)
        return [it for it in taken if it["type"] == kind]

    def until(self, kind, seconds=60):
        return until(lambda: self.notices(kind), f"a notice of {kind}", seconds)
