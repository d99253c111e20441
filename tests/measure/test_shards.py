from torchhound.measure.shards import balance
from torchhound.records.results import Case


def names(durations, known, shards):
    split = balance([Case(name) for name in durations], {name: durations[name] for name in known}, shards)
    return ["".join(case.name for case in shard) for shard in split]


def test_long_cases_are_spread_and_short_ones_fill_up():
    durations = {"a": 60, "b": 1, "c": 50, "d": 1, "e": 9}
    assert names(durations, known="abcde", shards=2) == ["ad", "ceb"]


def test_without_durations_the_cases_are_split_evenly():
    assert names(dict.fromkeys("abcde", 1), known="", shards=3) == ["ad", "be", "c"]
