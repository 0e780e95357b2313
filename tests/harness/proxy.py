"""Stands between the agent and a broker, and fails on request."""

import collections
import contextlib
import socket
import threading

from harness import free_port, hang_up


class Proxy:
    def __init__(self, broker):
        self.target = broker.port
        self.holds_fetches = getattr(broker, "holds_fetches", False)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.listener = None
        self.connections = []
        self.swallowed = set()
        self.spoilt = set()
        self.bytes_sent = collections.Counter()
        self.bytes_received = collections.Counter()
        self.restore()

    def refuse(self):
        for open_socket in filter(None, [self.listener, *self.connections]):
            hang_up(open_socket)
        self.listener, self.connections = None, []

    close = refuse

    def swallow(self, directions=("requests", "acks")):
        """Connections stay open. One that has lost bytes never works again, nor says so."""
        self.swallowed = set(directions)

    def restore(self):
        self.swallowed = set()
        if not self.listener:
            self.listener = socket.create_server(("127.0.0.1", self.port))
            threading.Thread(target=self._accept, args=[self.listener], daemon=True).start()

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                client, _ = listener.accept()
                try:
                    broker = socket.create_connection(("127.0.0.1", self.target))
                except ConnectionRefusedError:
                    hang_up(client)
                    continue
                self.connections += [client, broker]
                for route in [(client, broker, "requests"), (broker, client, "acks")]:
                    threading.Thread(target=self._pump, args=route, daemon=True).start()

    def _pump(self, source, sink, direction):
        # Metadata names the broker's own port, which would lead the agent around the proxy.
        real, ours = (b"127.0.0.1" + port.to_bytes(4) for port in [self.target, self.port])
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.bytes_sent[source] += len(data) * (direction == "requests")
                self.bytes_received[source] += len(data) * (direction == "acks")
                if direction in self.swallowed or source in self.spoilt:
                    self.spoilt.add(source)
                else:
                    sink.sendall(data.replace(real, ours) if direction == "acks" else data)
            if not self.swallowed:
                sink.shutdown(socket.SHUT_RDWR)
