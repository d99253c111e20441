"""Sends notifications through Airflow's notifiers, and records which notifier has received which."""

import html
import pkgutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.base.secrets import scrub
from torchhound.settings.model import Notifier
from torchhound.store import Store

_SENT = "told/"


@dataclass(frozen=True)
class Notification:
    subject: str
    """Never holds text from a case or a commit."""
    body: str
    url: str = ""
    name: str = ""
    """The name under which its delivery is recorded."""
    follows: str = ""
    """The name of an earlier notification. A notifier that never got that one does not get this one."""


class Deliveries:
    """A delivery is recorded after it is made. A kill in between repeats a message, and never loses one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._names = {key.removeprefix(_SENT) for key in store.keys(_SENT)}
        self._begun = {name.partition(".")[0] for name in self._names}

    def is_done(self, name: str) -> bool:
        """Whether every notifier has it."""
        return name in self._names

    def has_begun(self, name: str) -> bool:
        """Whether any notifier has it."""
        return name in self._begun

    def deliver(self, notifiers: Sequence[Notifier], notifications: Iterable[Notification]) -> None:
        """A notifier that fails delays neither the other notifiers nor the later notifications."""
        failures = []
        for each in notifications:
            due = [
                notifier
                for notifier in notifiers
                if not self._has(notifier, each.name)
                and (not each.follows or self._has(notifier, each.follows))
            ]
            failed = []
            for notifier in due:
                if failure := _send(notifier, each):
                    failed.append(failure)
                else:
                    self._record(_name_for(notifier, each.name))
            if not failed:  # so that a notifier that is added or edited later does not get it
                self._record(each.name)
            failures += failed
        _raise_for(failures)

    def _has(self, notifier: Notifier, name: str) -> bool:
        return self.is_done(name) or _name_for(notifier, name) in self._names

    def _record(self, name: str) -> None:
        self._store.create(f"{_SENT}{name}", b"")
        self._names.add(name)


def claim_notification(store: Store, name: str) -> bool:
    """True for only one of the tasks that would send the same notification."""
    return store.create(f"{_SENT}{name}", b"")


def send(notifiers: Sequence[Notifier], subject: str, body: str, url: str = "") -> None:
    """Send to every notifier, with no record."""
    _raise_for([_send(notifier, Notification(subject, body, url)) for notifier in notifiers])


def _send(notifier: Notifier, notification: Notification) -> str:
    """Returns what went wrong, or nothing."""
    text = scrub(f"{notification.body.rstrip()}\n{notification.url}".rstrip())
    # Escaped so that neither Slack nor HTML reads a case's name as markup.
    values = {"subject": notification.subject, "body": html.escape(text, quote=False), "plain_body": text}
    try:
        pkgutil.resolve_name(notifier.notifier)(**notifier.arguments)({"torchhound": values})
    except Exception as error:
        return f"The notifier {notifier.notifier} failed: {error}"
    return ""


def _raise_for(failures: Iterable[str]) -> None:
    if message := " ".join(filter(None, dict.fromkeys(failures))):
        raise TorchhoundError(message)


def _name_for(notifier: Notifier, name: str) -> str:
    return f"{name}.{digest(notifier.notifier, notifier.arguments)}"
