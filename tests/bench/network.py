"""A private network namespace with only loopback, in which every packet to a broker is counted."""

import collections
import contextlib
import ctypes
import os
import socket
import struct
import subprocess
import threading

from harness import hang_up

CLONE_NEWNET, ETH_P_IP = 0x40000000, 0x0800
LIBC = ctypes.CDLL(None, use_errno=True)
OWN_NAMESPACE = "/proc/thread-self/ns/net"


def is_possible():
    return not os.geteuid() and not subprocess.run(["unshare", "--net", "true"]).returncode


class Network:
    """The broker has the same port inside as outside, so its metadata and its certificate hold."""

    def __init__(self, port, topics):
        self.port, self.topics, self.is_open = port, topics, True
        self.bytes, self.header_bytes, self.topic_of = collections.Counter(), 0, {}
        self.outside = os.open(OWN_NAMESPACE, os.O_RDONLY)
        assert LIBC.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        self.inside = os.open(OWN_NAMESPACE, os.O_RDONLY)
        with self.entered():
            # Packets of the size that a modem carries.
            sizes = ["mtu", "1400", "gso_max_segs", "1"]
            subprocess.run(["ip", "link", "set", "lo", *sizes, "up"], check=True)
            self.listener = socket.create_server(("127.0.0.1", port))
            self.tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_IP))
        self.tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        self.tap.settimeout(0.2)
        self.counter = threading.Thread(target=self._count)
        self.counter.start()
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def entered(self):
        """What this thread starts meanwhile stays inside."""
        assert LIBC.setns(self.inside, CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert LIBC.setns(self.outside, CLONE_NEWNET) == 0

    def totals(self):
        """Bytes of IP packets, both ways. A connection goes by the first topic that it names."""
        totals = collections.Counter({"headers": self.header_bytes})
        for connection, count in list(self.bytes.items()):
            totals["all"] += count
            totals[self.topic_of.get(connection)] += count
        return totals

    def close(self):
        self.is_open = False
        self.counter.join()
        hang_up(self.listener)
        self.tap.close()
        os.close(self.inside)
        os.close(self.outside)

    def _count(self):
        while self.is_open:
            with contextlib.suppress(TimeoutError):
                self._note(self.tap.recv(1 << 16))

    def _note(self, packet):
        tcp = 4 * (packet[0] & 15)
        ports = set(struct.unpack_from("!HH", packet, tcp))
        if packet[9] == socket.IPPROTO_TCP and self.port in ports:
            connection = sum(ports) - self.port
            self.bytes[connection] += len(packet)
            self.header_bytes += tcp + 4 * (packet[tcp + 12] >> 4)
            for topic in self.topics:
                if topic.encode() in packet:
                    self.topic_of.setdefault(connection, topic)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                ends = self.listener.accept()[0], socket.create_connection(("127.0.0.1", self.port))
                for route in [ends, ends[::-1]]:
                    threading.Thread(target=_forward, args=route, daemon=True).start()


def _forward(source, sink):
    with source, contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)
