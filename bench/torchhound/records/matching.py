"""Matches each measurement of one run with the same measurement in another run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from torchhound.records.runs import Measurement, ToolRun

MatchedMeasurements = tuple[Measurement | None, Measurement | None]


def match(control: ToolRun, treatment: ToolRun) -> list[MatchedMeasurements]:
    """Each measurement with its counterpart. No two pairs have the same case and metric.

    A case gets its short name, unless another case in either run has the same one.
    """
    runs = control, treatment
    # Two runs may come from different machines, but a file that mixes machines is compared within each.
    by_device = any(len({each.device for each in run.measurements}) > 1 for run in runs)
    by_suite = all(run.tool == "v3" for run in runs)
    is_one_producer = control.tool == treatment.tool and (
        control.tool != "torchbench" or control.name == treatment.name
    )

    def source(each: Measurement) -> Hashable:
        return by_suite and each.suite, by_device and each.device

    keys: tuple[Callable[[Measurement], Hashable], ...] = (
        lambda each: (source(each), each.name, each.details),
        lambda each: (source(each), each.case, each.metric, each.variant, each.quantity.unit, each.details),
        lambda each: (source(each), each.plain_case, each.metric, each.variant, each.quantity.unit),
        lambda each: (source(each), each.plain_case, each.metric, each.variant),
        # Another tool may spell a metric differently, and use only a case's short name.
        lambda each: (source(each), each.short_case or each.case, each.metric),
    )
    unmatched, counterparts = dict(enumerate(control.measurements)), {}
    for key in keys[:-1] if is_one_producer else keys:
        old, new = defaultdict(list), defaultdict(list)
        for place, each in unmatched.items():
            old[key(each)].append(place)
        for place, each in enumerate(treatment.measurements):
            if place not in counterparts:
                new[key(each)].append(place)
        for shared in old.keys() & new.keys():
            if len(old[shared]) == len(new[shared]) == 1:
                counterparts[new[shared][0]] = unmatched.pop(old[shared][0])
    pairs: list[MatchedMeasurements] = [
        (counterparts.get(place), each) for place, each in enumerate(treatment.measurements)
    ]
    pairs += [(each, None) for each in unmatched.values()]
    cases = _distinct_cases(_shortened([either for before, after in pairs if (either := after or before)]))
    return [
        (before and replace(before, case=case), after and replace(after, case=case))
        for (before, after), case in zip(pairs, cases, strict=True)
    ]


def with_distinct_cases(run: ToolRun) -> ToolRun:
    """Makes each case and metric unique, for export to a file that names a measurement by those alone."""
    named = zip(run.measurements, _distinct_cases(run.measurements), strict=True)
    return replace(run, measurements=tuple(replace(each, case=case) for each, case in named))


def _shortened(measurements: Sequence[Measurement]) -> list[Measurement]:
    uses = Counter(short or case for short, case in {(each.short_case, each.case) for each in measurements})
    return [
        replace(each, case=each.short_case) if each.short_case and uses[each.short_case] == 1 else each
        for each in measurements
    ]


def _distinct_cases(measurements: Sequence[Measurement]) -> list[str]:
    uses = Counter((each.case, each.metric) for each in measurements)
    return [each.case if uses[each.case, each.metric] == 1 else _full_name(each) for each in measurements]


def _full_name(each: Measurement) -> str:
    if each.suite is None:
        return each.name
    details = filter(None, (each.suite, each.device, each.variant, each.quantity.unit, each.details))
    return f"{each.case} ({', '.join(details)})"
