from tests.scorecard.changes import Score, hits, score, seven_percent
from tests.scorecard.live import Answer, Tally


def test_a_hit_is_within_the_margin_and_counts_once():
    assert hits([5, 26], [10, 20]) == 1
    assert hits([9, 10, 11], [10]) == 1
    assert hits([10], [9, 11]) == 1
    assert hits([6, 11], [10, 15]) == 2


def test_scores_are_pooled_over_series():
    pooled = score({"a": [10, 50], "b": [7], "c": []}, {"a": [12], "b": [], "c": [3]})
    assert pooled == Score(hits=1, found=3, labelled=2)
    assert pooled.f1 == 0.4


def test_the_seven_percent_rule_looks_both_ways():
    assert seven_percent([100, 106, 120, 100]) == [2, 3]


def test_a_slowed_case_called_faster_is_a_mistake():
    tally = Tally()
    tally.add(Answer("tool", slower={"a", "x"}, otherwise_flagged={"b", "y"}, seconds=2), slowed={"a", "b"})
    assert tally == Tally(rounds=1, found=1, mistakes=3, seconds=2)
