"""Loopback servers that ask for a password, use TLS or break off."""

import base64
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve(root, login=None, tls=None, cut=None):
    """`cut` is called for each wheel, and says whether to send only half of it."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if (
                login
                and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}"
            ):
                return self.send_error(401)
            return super().send_head()

        def copyfile(self, source, sink):
            content = source.read()
            sink.write(
                content[: len(content) // 2] if cut and self.path.endswith(".whl") and cut() else content
            )

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=str(root))) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            user = f"{login}@" if login else ""
            yield f"{'https' if tls else 'http'}://{user}127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
