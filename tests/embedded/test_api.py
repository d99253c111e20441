import httpx
import pytest

from torchhound.base.errors import TorchhoundError
from torchhound.embedded.api import Api


def answering(*statuses):
    api, left = Api("http://127.0.0.1:1", "admin", ""), list(statuses)
    api._send = lambda *_, **__: httpx.Response(left.pop(0), json={"detail": "Database is locked."})
    return api, left


def test_a_request_that_met_a_locked_database_is_sent_again():
    api, left = answering(503, 200)
    api.call("POST", "/backfills")
    assert left == []


def test_a_refusal_is_not():
    api, left = answering(409, 200)
    with pytest.raises(TorchhoundError, match="Airflow refused"):
        api.call("POST", "/backfills")
    assert left == [200]
