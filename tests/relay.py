"""A TCP relay to a port on loopback, which can fail as a network does."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    is_down = False

    @property
    def address(self):
        return "{}:{}".format(*self.server_address)

    def answer(self, chunk):
        """What the client gets of a chunk of an answer. Anything less than all of it ends the connection."""
        return chunk


@contextmanager
def relay(port, host="127.0.0.1"):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as upstream:
                for each in (client, upstream):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while True:
                    source = select.select([client, upstream], [], [])[0][0]
                    if not (chunk := source.recv(1 << 16)) or server.is_down:
                        return
                    passed = chunk if source is client else server.answer(chunk)
                    (upstream if source is client else client).sendall(passed)
                    if passed != chunk:
                        return

    with Relay((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
