"""Wording that messages and reports share."""

import datetime as dt


def counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number in {0, 1} else 's'}"


def minute(time: dt.datetime) -> str:
    return f"{time.astimezone(dt.UTC):%Y-%m-%d %H:%M} UTC"


def by_whom(user: str, time: dt.datetime | None) -> str:
    """What follows a verb such as `accepted`, as far as it is known: ` by ada on 2026-03-04 09:30 UTC`."""
    return (f" by {user}" if user else "") + (f" on {minute(time)}" if time else "")


def package_changes(control: dict[str, str], treatment: dict[str, str]) -> list[str]:
    return [
        f"{name} {control.get(name, 'absent')} → {treatment.get(name, 'absent')}"
        for name in sorted(control.keys() | treatment.keys())
        if control.get(name) != treatment.get(name)
    ]
