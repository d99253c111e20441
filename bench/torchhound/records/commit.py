"""A git commit, as a bisection stores and reports it."""

import datetime as dt

from torchhound.base.models import Model


class Commit(Model):
    hash: str
    subject: str
    author: str
    date: dt.datetime
    pull_request: int | None
    files: tuple[str, ...]
