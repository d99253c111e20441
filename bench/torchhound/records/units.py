"""Units as other tools write them: simple ones such as `ms`, and compound ones such as `ns/op` or `MB/s`."""

import re
from typing import NamedTuple


class Unit(NamedTuple):
    name: str
    """Our name for it: `s`, `B`, `GB/s`, `TFLOP/s`, or one such as `s/op` or `tokens/s`."""
    scale: float
    """Multiply the file's number by this to get a value in our unit."""
    higher_is_better: bool | None = False
    is_guess: bool = False
    """It is a rate of something unknown, so we only guess that higher is better."""


def _spellings(name: str, scale: float, spellings: str) -> dict[str, Unit]:
    return dict.fromkeys(spellings.split(), Unit(name, scale))


SIMPLE = {
    **_spellings("s", 3600.0, "hours"),
    **_spellings("s", 60.0, "minutes"),
    **_spellings("s", 1.0, "s sec secs second seconds"),
    **_spellings("s", 1e-3, "ms msec msecs millis millisec millisecs millisecond milliseconds"),
    **_spellings(
        "s", 1e-6, "us \u00b5s \u03bcs usec usecs micros microsec microsecs microsecond microseconds"
    ),
    **_spellings("s", 1e-9, "ns nsec nsecs nanos nanosec nanosecs nanosecond nanoseconds"),
    **_spellings("B", 1.0, "b byte bytes"),
    **_spellings("B", 2.0**10, "kb kib kbytes kilobytes"),
    **_spellings("B", 2.0**20, "mb mib mbytes megabytes"),
    **_spellings("B", 2.0**30, "gb gib gbytes gigabytes"),
    **_spellings("B", 2.0**40, "tb tib terabytes"),
}
# These are units only where the file says so: at the end of a name, `min` is the minimum.
_AMOUNTS = {
    **SIMPLE,
    **_spellings("s", 60.0, "min mins minute"),
    **_spellings("s", 3600.0, "h hr hrs hour"),
    **_spellings("s", 1e-12, "ps psec picosec picosecond picoseconds"),
    **_spellings("J", 3.6e6, "kwh"),
    **_spellings("J", 3600.0, "wh"),
    **_spellings("J", 1e3, "kj kilojoules"),
    **_spellings("J", 1.0, "j joule joules"),
    **_spellings("J", 1e-3, "mj millijoules"),
    **_spellings("J", 1e-6, "uj \u00b5j \u03bcj microjoules"),
    **_spellings("J", 1e-9, "nj nanojoules"),
    **_spellings("J", 1e-12, "pj picojoules"),
}
_COSTS = re.compile(
    r"(?<![a-z])(?:[kmg]?cycle|tick|instruction|alloc|allocation|error|(?:page)?fault|miss|timeout|failure|failed"
    r"|retry|retrie|retransmit|drop|dropped|stall|eviction|exception|collision|crash|abort|switch)(?:e?s)?(?![a-z])"
)
_WORK = re.compile(
    r"(?<![a-z])(?:op|item|iteration|token|request|query|sample|image|frame|step|batch|example|element|elem|row"
    r"|record|message|transaction|inference|sequence|sentence|word|call|pixel|packet)$"
)
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}
_SHORT_RATES = {"hz": "items/s", "qps": "queries/s", "rps": "requests/s", "fps": "frames/s"}
_SYNONYMS = {
    **dict.fromkeys(("it", "iter"), "iteration"),
    "tok": "token",
    "req": "request",
    "img": "image",
    "operation": "op",
    "1": "item",
    "": "item",
}
_DATA = re.compile(r"(?:(?P<prefix>[kmgtp])(?:ilo|ega|iga|era)?)?(?P<binary>i?)(?P<of>b|bytes?|bits?)", re.I)
_FLOP = re.compile(r"([kmgtp]?)flops?")


def parse_unit(written: str) -> Unit | None:
    """None for a unit that we do not know."""
    written = _SHORT_RATES.get(written.strip().lower(), written.strip())
    written = re.sub(r"(?i)^([kmgtp]?i?b)ps$|^([kmgtp]?flop)s$", r"\1\2/s", written)
    amount, *per = (part.strip() for part in re.split(r"(?i)/|[_ -]per[_ -]", written, maxsplit=2))
    if not per:
        return _cost(amount)
    more = f"/{per[1].lower()}" if per[1:] else ""  # as in tokens/s/GPU
    if (period := _AMOUNTS.get(per[0].lower())) and period.name == "s":
        rate = _per_second(amount)
        return rate._replace(name=rate.name + more, scale=rate.scale / period.scale)
    if cost := _cost(amount):
        each = _AMOUNTS.get(per[0].lower()) or Unit(_singular(per[0]), 1)
        return Unit(f"{cost.name}/{each.name}{more}", cost.scale / each.scale)
    return None


def _cost(amount: str) -> Unit | None:
    if amount == "MJ":  # not millijoules
        return Unit("J", 1e6)
    name = amount.lower()
    return _AMOUNTS.get(name) or (Unit(name, 1) if _COSTS.search(name) else None)


def _per_second(amount: str) -> Unit:
    if data := _DATA.fullmatch(amount):
        # Unlike sizes, rates are decimal by custom. `Gb` is gigabits, but `gb` is only written in lower case.
        size = (1024 if data["binary"] else 1000) ** _POWERS[(data["prefix"] or "").lower()]
        is_bits = data["of"].lower().startswith("bit") or (data["of"] == "b" and not amount.islower())
        return Unit("GB/s", size / (8e9 if is_bits else 1e9), True)
    if flop := _FLOP.fullmatch(amount.lower()):
        return Unit("TFLOP/s", 1000 ** _POWERS[flop[1]] / 1e12, True)
    if (time := _AMOUNTS.get(amount.lower())) and time.name == "s":
        return Unit("s/s", time.scale, None)
    if cost := _cost(amount):
        return cost._replace(name=f"{cost.name}/s")
    many = re.fullmatch(r"([kKMG])(?: |(?=ops?$|tok|req|it|samples|elem))(.*)", amount)
    things, scale = (many[2], 1000 ** _POWERS[many[1].lower()]) if many else (amount, 1)
    plural = re.sub(r"(?<![aeiou])ys$", "ies", re.sub(r"(ch|sh)s$", r"\1es", f"{_singular(things)}s"))
    return Unit(f"{plural}/s", scale, True, is_guess=not _WORK.search(_singular(things)))


def _singular(things: str) -> str:
    one = re.sub(r"(?<=ch|sh)es$|(?<!s)s$", "", re.sub(r"ies$", "y", things.lower()))
    return _SYNONYMS.get(one, one)
