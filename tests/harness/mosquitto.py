"""Debian's mosquitto, with a client of Eclipse's that plays the network server."""

import getpass
import json
import subprocess

import paho.mqtt.client as paho

from harness import connect, free_port, until


class Mosquitto:
    def __init__(self, directory, settings=""):
        self.port, self.config = free_port(), directory / "mosquitto.conf"
        self.address = f"127.0.0.1:{self.port}"
        self.config.write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\nlog_dest none\n"
            f"persistence true\npersistence_location {directory}/\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{settings}"
        )
        self.received = []
        self.start()

    def start(self):
        self.process = subprocess.Popen(["/usr/sbin/mosquitto", "-c", self.config])
        connect(self.port).close()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self.client.on_message = lambda _, __, it: self.received.append(
            (it.topic, json.loads(it.payload))
        )
        self.client.connect("127.0.0.1", self.port)
        self.client.subscribe(
            [("application/+/device/+/command/down", 1), ("v3/+/+/+/down/push", 1)]
        )
        self.client.loop_start()

    def close(self):
        """It saves its sessions."""
        self.client.disconnect()
        self.client.loop_stop()
        self.process.terminate()
        self.process.wait()

    def publish(self, topic, body, qos=1, retain=False):
        body = body if isinstance(body, bytes) else json.dumps(body)
        self.client.publish(topic, body, qos, retain).wait_for_publish(20)

    def downlink(self, number):
        """The topic and the body of the one with this number, from 1."""
        until(lambda: len(self.received) >= number, f"downlink {number}")
        return self.received[number - 1]
