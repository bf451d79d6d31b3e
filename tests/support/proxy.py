"""A TCP proxy on loopback, whose wire can be cut."""

import select
import socket
import threading
from contextlib import suppress

from tests.support.servers import free_port


class Proxy:
    def __init__(self, target_port):
        self.port, self._target, self._sockets = free_port(), ("127.0.0.1", target_port), set()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._sockets = {listener := socket.create_server(("127.0.0.1", self.port))}
        threading.Thread(target=self._accept, args=[listener, self._sockets], daemon=True).start()

    def stop(self):
        """Connections break, perhaps between a request and its answer, and new ones are refused."""
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener, sockets):
        with listener, suppress(OSError):
            while True:
                sockets.add(client := listener.accept()[0])
                threading.Thread(target=self._carry, args=[client, sockets], daemon=True).start()

    def _carry(self, client, sockets):
        with client, suppress(OSError), socket.create_connection(self._target) as server:
            poll, ends = select.poll(), {client.fileno(): (client, server), server.fileno(): (server, client)}
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                poll.register(end, select.POLLIN)
            while True:
                source, sink = ends[poll.poll()[0][0]]
                if not (data := source.recv(1 << 16)):
                    break
                sink.sendall(data)
        sockets.discard(client)
