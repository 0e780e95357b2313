"""An HTTP client that holds every answer against the OpenAPI file."""

import http.client
import json
import re
import socket
from urllib.parse import quote

import jsonschema
import yaml

from harness import REPOSITORY, until
from harness.agent import exact_json

SPEC = yaml.safe_load((REPOSITORY / "docs" / "openapi.yaml").read_text())


def conform(method, path, status, body):
    routes = [it for it in SPEC["paths"] if re.fullmatch(re.sub("{.*}", "[^/]+", it), path)]
    operation = routes and SPEC["paths"][routes[0]].get(method.lower())
    response = operation["responses"][str(status)] if operation else {"$ref": "Refused"}
    if "$ref" in response:
        response = SPEC["components"]["responses"]["Refused"]
    schema = response["content"]["application/json"]["schema"]
    jsonschema.Draft202012Validator(schema | {"components": SPEC["components"]}).validate(body)


class Api:
    """On the agent's socket, or on TCP if there is a port."""

    def __init__(self, agent, port=None, token=None):
        self.agent, self.port = agent, port
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def connect(self):
        if self.port:
            return socket.create_connection(("127.0.0.1", self.port), timeout=60)
        stream = socket.socket(socket.AF_UNIX)
        stream.connect(str(self.agent.data_dir / "agent.sock"))
        stream.settimeout(60)
        return stream

    def call(self, method, path, body=None):
        connection = http.client.HTTPConnection("localhost")
        with self.connect() as connection.sock:
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, body, self.headers)
            response = connection.getresponse()
            text = response.read()
        conform(method, path.split("?")[0], response.status, json.loads(text))
        return response.status, exact_json(text)

    def post(self, device, action="read", **fields):
        return self.call("POST", "/v1/commands", {"deviceId": device, "action": action} | fields)

    def run(self, device, action="read", **fields):
        """The answer of a command that must be taken, and end."""
        status, answer = self.post(device, action, **fields)
        assert status == 200, answer
        return answer

    def begin(self, device, action="read", **fields):
        """The id of a command that must be taken, and go on."""
        status, answer = self.post(device, action, waitMs=0, **fields)
        assert status == 202, answer
        return answer["cmdId"]

    def refusal(self, device, action="read", **fields):
        status, answer = self.post(device, action, **fields)
        return status, answer.get("error")

    def task(self, cmd_id, wait_ms=0):
        status, answer = self.call("GET", f"/v1/commands/{quote(cmd_id, '')}?waitMs={wait_ms}")
        assert status == 200, answer
        return answer

    def outcome(self, cmd_id):
        return self.task(cmd_id, 40_000)

    def until_state(self, cmd_id, state):
        until(lambda: self.task(cmd_id)["state"] == state, f"{cmd_id} to be {state}")

    def until_running(self, cmd_id):
        self.until_state(cmd_id, "running")

    def cancel(self, cmd_id):
        return self.call("DELETE", f"/v1/commands/{cmd_id}")


def by_item(answer):
    return {item["item"]: item for item in answer["items"]}
