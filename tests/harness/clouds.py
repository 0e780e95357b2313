"""Stand-ins for CTWing and OneNET, written from their public documentation."""

import base64
import hashlib
import hmac
import http.client
import http.server
import json
import ssl
import threading
import time
from urllib.parse import parse_qsl, urlsplit

from harness import connect, free_port

IMEI = "860000000000001"


def b64(data):
    return base64.b64encode(data).decode()


class Cloud:
    """It takes only calls that are rightly signed. `answers` may hold the next ones' statuses."""

    def __init__(self, certificate=None):
        self.commands, self.answers, self.is_received, self.push_port = [], [], False, free_port()
        cloud = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def answer(self):
                url, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
                body = self.rfile.read(length).decode()
                status = cloud.answers.pop(0) if body and cloud.answers else 200
                answer = cloud.call(url.path, dict(parse_qsl(url.query)), self.headers, body)
                self.send_response(status)
                self.send_header("x-ag-timestamp", f"{time.time() * 1000:.0f}")
                self.send_header("Content-Length", str(len(json.dumps(answer))))
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            do_GET = do_POST = answer

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", free_port()), Handler)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def request(self, method, path, body=None):
        connect(self.push_port).close()
        connection = http.client.HTTPConnection("127.0.0.1", self.push_port, timeout=20)
        connection.request(method, path, body)
        with connection.getresponse() as response:
            return response.status, response.read().decode()

    @property
    def link(self):
        return self.KEYS | {"listen": f"127.0.0.1:{self.push_port}", "base_url": self.url}


class Ctwing(Cloud):
    KEYS = {"protocol": "ctwing", "secret": "a-long-secret-in-the-url", "product_id": 10000001}
    KEYS |= {"app_key": "appkey", "app_secret": "app-secret", "master_key": "master-key"}

    def push(self, message, is_genuine=True):
        common = {"tenantId": "1", "productId": "10000001", "deviceId": "dev1", "IMEI": IMEI}
        path = f"/push/{self.KEYS['secret'] if is_genuine else 'a-wrong-guess-at-the-secret'}"
        return self.request("POST", path, json.dumps(common | message))[0]

    def report(self, payload, at):
        return {"messageType": "dataReport", "timestamp": at, "payload": {"APPdata": b64(payload)}}

    def properties(self, values, at):
        return {"messageType": "dataReport", "timestamp": at, "payload": values}

    def receipt(self, number):
        result = {"resultCode": "DELIVERED", "resultDetail": ""}
        return {"messageType": "commandResponse", "taskId": number, "result": result}

    def offline(self):
        return {"messageType": "deviceOnlineOfflineReport", "eventType": 0, "timestamp": 1}

    def call(self, path, query, headers, body):
        if path == "/echo":
            return {}
        lines = [f"{name}:{headers[name]}" for name in ["application", "timestamp"]]
        lines += [f"{k}:{v}" for k, v in sorted((query | {"MasterKey": "master-key"}).items())]
        text = "".join(f"{line}\n" for line in lines + [body] * bool(body))
        is_timely = abs(int(headers["timestamp"]) / 1000 - time.time()) < 30
        if (
            headers["signature"] != b64(hmac.digest(b"app-secret", text.encode(), "sha1"))
            or not is_timely
        ):
            return {"error_code": 401, "error_desc": "bad signature"}
        if body:
            assert json.loads(body)["deviceId"] == "dev1"
            self.commands.append(json.loads(body)["content"]["payload"])
        state = "指令已送达" if self.is_received else "指令已保存"
        return {"code": 0, "result": {"commandId": str(len(self.commands)), "commandStatus": state}}


class Onenet(Cloud):
    KEYS = {"protocol": "onenet", "token": "push-token", "payload_stream": "3200_0_5505"}
    KEYS |= {"product_id": "p123", "access_key": b64(b"access-key")}

    def sign(self, text, token="push-token"):
        return b64(hashlib.md5(f"{token}abcdefgh{text}".encode()).digest())

    def push(self, message, is_genuine=True):
        text = json.dumps({"pid": "p123", "dev_name": "meter", "imei": IMEI} | message)
        signature = self.sign(text) if is_genuine else self.sign(text, "a guess")
        body = {"msg": text, "nonce": "abcdefgh", "signature": signature, "id": str(time.time())}
        return self.request("POST", "/", json.dumps(body))[0]

    def report(self, payload, at):
        return {"type": 1, "ds_id": "3200_0_5505", "at": at, "value": payload.hex()}

    def properties(self, values, at):
        params = {name: {"value": value, "time": at} for name, value in values.items()}
        return {"messageType": "notify", "notifyType": "property", "data": {"params": params}}

    def receipt(self, number):
        return {
            "type": 7,
            "cmd_id": str(number),
            "cmd_type": 2,
            "send_status": 5,
            "confirm_status": 0,
        }

    def offline(self):
        return {"type": 2, "status": 0, "at": 1}

    def call(self, path, query, headers, body):
        token = dict(parse_qsl(headers["authorization"]))
        text = "\n".join(token[name] for name in ["et", "method", "res", "version"])
        is_signed = token["sign"] == b64(hmac.digest(b"access-key", text.encode(), "sha1"))
        if not is_signed or token["res"] != "products/p123" or int(token["et"]) < time.time():
            return {"errno": 3, "error": "bad signature"}
        assert path.startswith("/nb-iot/offline") and query["imei"] == IMEI
        if body:
            self.commands.append(json.loads(body)["data"][0]["val"])
        state = {"send_status": 5, "confirm_status": 0} if self.is_received else {"send_status": 1}
        return {"errno": 0, "data": {"uuid": str(len(self.commands))} | ({} if body else state)}
