"""Warnings that go with a case's verdict, such as that a cached result is being timed. None is a signal."""

from collections.abc import Sequence
from statistics import median

from torchhound.judge.observations import both_ran, samples
from torchhound.records.results import ArmResult, CaseResult, Pair

_FLAGS = ("tf32_matmul", "tf32_cudnn", "cudnn_benchmark", "cudnn_deterministic")
_LEAST_FIRST_SECONDS, _LEAST_SPEED_UP = 5e-4, 200
# A first call may be slow for a good reason, such as compiling. So the later calls must also be as quick as a
# cache. They probably are one if they are too quick for real work, or return the very same object again.
_CACHE_SECONDS, _LOOK_UP_SECONDS, _NO_WORK_SECONDS = 5e-5, 5e-6, 5e-7


def warnings(result: CaseResult) -> list[str]:
    pairs = [pair for pair in result.pairs if both_ran(pair)]
    checks = _cached, _uncompared, _changed_flags, _uncounted
    return list(filter(None, (check(pairs) for check in checks))) if pairs else []


def _uncounted(pairs: Sequence[Pair]) -> str:
    arms = (arm for pair in pairs for arm in (pair.control, pair.treatment))
    has_processes = any(samples(arm, "uncounted_processes") for arm in arms)
    return "it starts other processes, whose instructions Valgrind does not count" if has_processes else ""


def _cached(pairs: Sequence[Pair]) -> str:
    arms = {"control": [pair.control for pair in pairs], "treatment": [pair.treatment for pair in pairs]}
    found = {name: speed_up for name, each in arms.items() if (speed_up := _suspicious_speed_up(each))}
    if not found:
        return ""
    where = "" if len(found) == len(arms) else f" with the {next(iter(found))}"
    cause = (
        "a cached result is probably being timed"
        if all(_does_no_work(arms[name]) for name in found)
        else "either a cached result is being timed or the first call does one-time set-up"
    )
    return (
        f"later calls are {min(found.values()):,.0f}× faster than the first{where}, so {cause}. "
        "If the call uses up its input, return (prepare, call)"
    )


def _suspicious_speed_up(arms: Sequence[ArmResult]) -> float | None:
    first = min((value for arm in arms for value in samples(arm, "first_call")), default=0)
    later = _later_seconds(arms)
    is_suspicious = 0 < later < _CACHE_SECONDS and first >= max(_LEAST_FIRST_SECONDS, _LEAST_SPEED_UP * later)
    return first / later if is_suspicious else None


def _does_no_work(arms: Sequence[ArmResult]) -> bool:
    is_same_object = all(samples(arm, "same_object") for arm in arms)
    return _later_seconds(arms) < (_LOOK_UP_SECONDS if is_same_object else _NO_WORK_SECONDS)


def _later_seconds(arms: Sequence[ArmResult]) -> float:
    return median([value for arm in arms for value in samples(arm, "latency")] or [0])


def _uncompared(pairs: Sequence[Pair]) -> str:
    details = {pair.output: pair.output_detail for pair in pairs if pair.output_detail}
    if detail := details.get("uncompared") or details.get("same"):
        return f"the output was not compared in full ({detail})"
    if detail := details.get("unstable"):
        return f"the output was not compared in full (the control's differs between runs: {detail})"
    return ""


def _changed_flags(pairs: Sequence[Pair]) -> str:
    control, treatment = pairs[-1].control.samples, pairs[-1].treatment.samples
    changed = [
        f"{flag} is {'on' if treatment[flag][0] else 'off'}"
        for flag in _FLAGS
        if control.get(flag) and treatment.get(flag) and control[flag] != treatment[flag]
    ]
    return f"{' and '.join(changed)} with the treatment, unlike with the control" if changed else ""
