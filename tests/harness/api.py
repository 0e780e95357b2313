"""An HTTP client that holds every answer against the OpenAPI file."""

import http.client
import json
import re
import socket
from urllib.parse import quote

import jsonschema
import yaml
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from harness import REPOSITORY, until
from harness.agent import exact_json


def read_spec(name):
    return yaml.safe_load((REPOSITORY / "docs" / name).read_text())


SPEC = read_spec("openapi.yaml")
# The hub's file refers to the agent's.
REGISTRY = Registry().with_resource("openapi.yaml", DRAFT202012.create_resource(SPEC))


def conform(method, path, status, body, spec=SPEC):
    routes = [it for it in spec["paths"] if re.fullmatch(re.sub("{.*?}", "[^/]+", it), path)]
    operation = routes and spec["paths"][routes[0]].get(method.lower())
    responses = operation["responses"] if operation else {"default": {"$ref": "Refused"}}
    response = responses.get(str(status)) or responses["default"]
    if "$ref" in response:
        response = spec["components"]["responses"]["Refused"]
    schema = response["content"]["application/json"]["schema"] | {"components": spec["components"]}
    jsonschema.Draft202012Validator(schema, registry=REGISTRY).validate(body)


class Api:
    """On the agent's socket, or on TCP if there is a port."""

    def __init__(self, agent, port=None, token=None, spec=SPEC):
        self.agent, self.port, self.spec = agent, port, spec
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
        conform(method, path.split("?")[0], response.status, json.loads(text), self.spec)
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
