"""The web app, in this process and with no login, in front of a store that fails or hangs."""

import asyncio
import inspect
import threading
from concurrent import futures
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import anyio.to_thread
import httpx
import pytest
from botocore import endpoint

from tests import programs
from tests.conftest import TEST_VARIABLES
from tests.nights.simulated import date
from tests.pages.app import without_login
from tests.pages.reader import Page
from torchhound.pages import paths
from torchhound.store import time_limit
from torchhound.store.folder import FolderStore

PAGES = (
    *(paths.OVERVIEW, paths.INCIDENTS, paths.SEARCH, paths.incident_path("0" * 16)),
    *(paths.night_path("cpu", date(1)), paths.pairs_path("cpu", date(1), "0" * 16, "work")),
    *(paths.series_path("cpu", "work"), paths.imported_path("asv", "work"), paths.DOWNLOADS + "traces/0/x"),
    *(paths.COMPARISONS, paths.comparison_path("0" * 16), paths.comparison_path("0" * 16, "work")),
    *(paths.BISECTIONS, paths.bisection_path("0" * 16)),
)
EMPTY_LISTING = "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"


def refusal(status, code):
    # Some servers repeat the request's credentials.
    secret = TEST_VARIABLES["AWS_SECRET_ACCESS_KEY"]
    return lambda request: request.answer(
        status, f"<Error><Code>{code}</Code><Message>{secret}</Message></Error>"
    )


def empty_bucket(request):
    return request.answer(200, EMPTY_LISTING) if "?" in request.path else refusal(404, "NoSuchKey")(request)


def silence(request):
    request.server.is_over.wait()


def trickle(request):
    """The body stops half way. A byte now and then keeps the socket's own timeout from ending it."""
    request.answer(200, EMPTY_LISTING[:30], length=100_000)
    while not request.server.is_over.wait(0.1):
        request.wfile.write(b" ")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with suppress(OSError):
            self.server.behaviour(self)

    do_HEAD = do_PUT = do_GET

    def answer(self, status, body, length=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@pytest.fixture
def s3(monkeypatch):
    with Server(("127.0.0.1", 0), Handler) as server:
        server.is_over = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TORCHHOUND_STORE", "s3://nights/perf")
        monkeypatch.setattr(endpoint, "time", SimpleNamespace(sleep=lambda seconds: None))
        yield server
        server.behaviour = empty_bucket
        server.is_over.set()
        server.shutdown()


@pytest.fixture
def app(monkeypatch):
    return without_login(monkeypatch)


def limit_time(monkeypatch, seconds):
    monkeypatch.setattr(time_limit, "LIMIT_SECONDS", seconds)
    monkeypatch.setattr(time_limit, "LEAST_SECONDS", seconds / 4)


def client_of(app):
    transport = httpx.ASGITransport(app, raise_app_exceptions=False)
    return httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1")


def visit(app, *addresses):
    """The status and the text of each page. They are asked for at once."""

    async def get_all():
        async with client_of(app) as client:
            return await asyncio.gather(*map(client.get, addresses))

    return [(each.status_code, Page(each.text).text) for each in asyncio.run(get_all())]


@pytest.mark.parametrize(
    ("behaviour", "status", "cause"),
    [
        (refusal(403, "AccessDenied"), 503, "AccessDenied"),
        (refusal(404, "NoSuchBucket"), 503, "NoSuchBucket"),
        (refusal(500, "InternalError"), 503, "InternalError"),
        (silence, 504, "did not answer within"),
        (trickle, 504, "did not answer within"),
    ],
)
def test_every_page_names_the_cause_and_recovers_with_the_store(
    s3, app, monkeypatch, behaviour, status, cause
):
    s3.behaviour = behaviour
    limit_time(monkeypatch, 0.3 if status == 504 else 60)
    for code, text in visit(app, *PAGES):
        assert (code, cause in text, "s3://nights/perf" in text) == (status, True, True), text
        assert TEST_VARIABLES["AWS_SECRET_ACCESS_KEY"] not in text

    s3.behaviour = empty_bucket
    limit_time(monkeypatch, 60)
    assert [code for code, _ in visit(app, paths.OVERVIEW)] == [200]


def test_a_form_reports_a_failing_store_and_not_a_mistake_of_the_user(s3, app):
    s3.behaviour = refusal(403, "AccessDenied")
    sent = asyncio.run(client_of(app).post(paths.incident_path("0" * 16), data={"reason": "Intended"}))
    assert (sent.status_code, "AccessDenied" in sent.text) == (503, True)


def test_every_route_but_the_assets_runs_on_the_pages_threads(app):
    routes = app.routes[-1].app.routes
    blocking = [route.path for route in routes if not inspect.iscoroutinefunction(route.endpoint)]
    assert blocking == ["/assets/{name}"]


def test_a_download_outlasts_the_limit_only_while_it_grows(monkeypatch, tmp_path):
    file, is_over, chunks = tmp_path / "file", threading.Event(), [b"1", b"12", b"123"]
    monkeypatch.setattr(FolderStore, "download", lambda *how: is_over.wait())
    monkeypatch.setattr(time_limit, "wait", lambda *how: chunks and file.write_bytes(chunks.pop(0)))
    with pytest.raises(time_limit.StoreTimeoutError):
        time_limit.TimeLimitedStore(FolderStore(tmp_path)).download("trace", file)
    is_over.set()
    assert file.read_bytes() == b"123"


def test_a_late_page_goes_on_while_its_other_requests_are_answered(monkeypatch, tmp_path):
    store, is_answered, others = (
        time_limit.TimeLimitedStore(FolderStore(tmp_path)),
        threading.Event(),
        [*"abc"],
    )
    monkeypatch.setattr(FolderStore, "read", lambda *how: is_answered.wait() and b"slow")

    def wait(answers, seconds):
        with monkeypatch.context() as patch:
            patch.setattr(time_limit, "wait", lambda answers, seconds: futures.wait(answers))
            if others:
                store.exists(others.pop())
            else:
                is_answered.set()
                futures.wait(answers)

    monkeypatch.setattr(time_limit, "wait", wait)
    with time_limit.one_time_limit():
        assert store.read("key") == b"slow"


def test_a_proxys_page_is_not_read_as_an_empty_store(s3, app):
    s3.behaviour = lambda request: request.answer(200, "<html><body>Sign in</body></html>")
    ((code, text),) = visit(app, paths.OVERVIEW)
    assert (code, "is not that of S3" in text) == (503, True), text


@pytest.mark.parametrize(
    ("address", "cause"), [("http://127.0.0.1:{}", "Could not connect"), ("no url", "Invalid endpoint")]
)
def test_a_wrong_address_is_named(s3, app, monkeypatch, address, cause):
    monkeypatch.setenv("AWS_ENDPOINT_URL", address.format(programs.free_port()))
    ((code, text),) = visit(app, paths.OVERVIEW)
    assert (code, cause in text) == (503, True), text


def test_pages_that_hang_leave_the_servers_threads_free(app, monkeypatch):
    has_hung, is_back, keys = threading.Event(), threading.Event(), FolderStore.keys
    monkeypatch.setattr(FolderStore, "keys", lambda *how: has_hung.set() or (is_back.wait() and keys(*how)))
    limit_time(monkeypatch, 60)

    async def crowd():
        anyio.to_thread.current_default_thread_limiter().total_tokens = 2  # FastAPI's, and so Airflow's
        async with client_of(app) as client:
            hung = [asyncio.create_task(client.get(paths.INCIDENTS)) for _ in range(8)]
            await asyncio.to_thread(has_hung.wait)
            stylesheet = await client.get(f"{paths.ASSETS}pages.css")
            assert not any(each.done() for each in hung)
            is_back.set()
            return [stylesheet, *await asyncio.gather(*hung)]

    assert {each.status_code for each in asyncio.run(crowd())} == {200}


def test_a_page_that_has_queued_past_its_limit_does_not_try_a_failing_store_again(monkeypatch, tmp_path):
    tries = []

    def refuse(store, key):
        tries.append(key)
        raise PermissionError("Permission denied")

    monkeypatch.setattr(FolderStore, "read", refuse)
    monkeypatch.setattr(time_limit, "LIMIT_SECONDS", 0)
    store = time_limit.TimeLimitedStore(FolderStore(tmp_path))
    for keys in (["first", "queued"], ["later"]):
        with time_limit.one_time_limit():
            for key in keys:
                with pytest.raises(time_limit.StoreError, match="Permission denied"):
                    store.read(key)
    assert tries == ["first", "later"]


def test_a_page_whose_own_data_is_damaged_is_not_called_missing(app, full, stored):
    for path in full.store.root.glob(f"**/{stored.crash.id}/signals-*"):
        path.write_text("{")
    (code, text), (_, overview) = visit(app, paths.incident_path(stored.crash.id), paths.OVERVIEW)
    assert (code, "is damaged" in text, "torchhound rebuild" in text) == (500, True, True)
    assert "Part of the store cannot be read" in overview


def test_an_unexpected_error_gets_a_page_without_its_details(app, monkeypatch):
    monkeypatch.setattr(FolderStore, "keys", lambda *how: {}["private"])
    ((code, text),) = visit(app, paths.INCIDENTS)
    assert (code, "unexpected KeyError" in text, "private" in text) == (500, True, False)
