"""A packet forwarder written from its protocol, and a device played by npm's lora-packet."""

import base64
import json
import os
import select
import socket
import subprocess

from harness import REPOSITORY, until

DEV_EUI = "a840410000000001"
APP_KEY = "2b7e151628aed2a6abf7158809cf4f3c"
# Battery 92 %, 26.5 °C, 50.5 %.
MILESIGHT = "01755c03670901046865"
PUSH_DATA, PUSH_ACK, PULL_DATA, PULL_RESP, PULL_ACK, TX_ACK = range(6)


class Forwarder:
    def __init__(self, port, number=1, frequency=486.3):
        self.server, self.frequency = ("127.0.0.1", port), frequency
        self.eui, self.tmst = number.to_bytes(8), 0
        self.up, self.down = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        for each in [self.up, self.down]:
            each.bind(("127.0.0.1", 0))
        self.pull()

    def close(self):
        self.up.close()
        self.down.close()

    def pull(self):
        until(lambda: self._ask(self.down, PULL_DATA, b"", 0.3) == PULL_ACK, "a PULL_ACK")
        while self._read(self.down, 0):
            pass

    def push(self, *frames, tmst=None, **fields):
        self.tmst = (self.tmst + 3_000_000) % 2**32 if tmst is None else tmst
        heard = {"tmst": self.tmst, "freq": self.frequency, "stat": 1, "modu": "LORA"}
        heard |= {"datr": "SF7BW125", "codr": "4/5", "rssi": -71, "lsnr": 9.5} | fields
        packets = [heard | {"data": base64.b64encode(bytes.fromhex(it)).decode()} for it in frames]
        assert self._ask(self.up, PUSH_DATA, json.dumps({"rxpk": packets}).encode()) == PUSH_ACK

    def transmission(self, seconds=10, error="NONE"):
        """The next `txpk`, with its `frame` in hex. It is answered with `error`."""
        if not (datagram := self._read(self.down, seconds)):
            return None
        assert datagram[3] == PULL_RESP
        answer = json.dumps({"txpk_ack": {"error": error}}).encode()
        self.down.sendto(datagram[:3] + bytes([TX_ACK]) + self.eui + answer, self.server)
        packet = json.loads(datagram[4:])["txpk"]
        return packet | {"frame": base64.b64decode(packet["data"]).hex()}

    def _ask(self, via, kind, body, seconds=10):
        token = os.urandom(2)
        via.sendto(b"\2" + token + bytes([kind]) + self.eui + body, self.server)
        answer = self._read(via, seconds)
        return answer and answer[1:3] == token and answer[3]

    @staticmethod
    def _read(via, seconds):
        return via.recv(65536) if select.select([via], [], [], seconds)[0] else None


class Device:
    def __init__(self, session=None):
        script = REPOSITORY / "tests" / "peers" / "lorawan_device.js"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(["node", script], text=True, **pipes)
        self.session, self.counter = session, 0

    def close(self):
        self.process.communicate()

    def join_request(self, nonce, dev_eui=DEV_EUI, app_key=APP_KEY):
        return self._call("joinRequest", devEui=dev_eui, appKey=app_key, nonce=f"{nonce:04x}")

    def join(self, radio, nonce=1):
        """Gives the transmission, and the accept in it."""
        radio.push(self.join_request(nonce))
        packet = radio.transmission()
        accept = self._call(
            "joinAccept", frame=packet["frame"], appKey=APP_KEY, nonce=f"{nonce:04x}"
        )
        assert accept["isGenuine"]
        self.session, self.counter = accept["session"], 0
        return packet, accept

    def uplink(self, payload=MILESIGHT, port=85, confirmed=False, ack=False, options=""):
        self.counter += 1
        fields = {"payload": payload, "port": port, "confirmed": confirmed, "ack": ack}
        return self._call(
            "uplink", **self.session, **fields, options=options, counter=self.counter - 1
        )

    def open(self, packet):
        downlink = self._call("downlink", frame=packet["frame"], **self.session)
        assert downlink.pop("isGenuine")
        return downlink

    def _call(self, call, **fields):
        print(json.dumps({"call": call} | fields), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())
