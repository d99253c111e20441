"""Serves a nightly index on localhost, with the same layout as PyTorch's."""

import html
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *arguments: Any) -> None:
        pass


@contextmanager
def serve(root: Path) -> Iterator[str]:
    """Serve a folder on a free port, and give its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=str(root))) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write_page(root: Path, variant: str, package: str) -> None:
    """List the wheels that lie in `root/variant`, with links from the root and no hashes."""
    wheels = (root / variant).glob(f"{package}-*.whl")
    links = (
        f'<a href="/{variant}/{quote(wheel.name)}">{html.escape(wheel.name)}</a><br/>' for wheel in wheels
    )
    page = root / variant / package / "index.html"
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text("\n".join(("<!DOCTYPE html><html><body>", *links, "</body></html>")))
