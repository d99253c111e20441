import math
import random

from tests.nights.simulated import Nights, number


def test_a_case_that_differs_with_every_build_learns_that_and_hides_no_large_regression(
    index, monkeypatch, request
):
    monkeypatch.setenv("TORCHHOUND_JUDGING__LIMITS", "[]")
    monkeypatch.setenv("TORCHHOUND_NIGHTLY__SELF_CHECK_CASES", "0")
    rng = random.Random(3)
    layouts = [math.exp(rng.gauss(0, 0.012)) for _ in range(17)]
    cases = {
        "touchy": lambda night: {13: layouts[12] * 1.03, 14: layouts[12] * 1.2}.get(night, layouts[night]),
        "steady": lambda night: 1.03 if night >= 13 else 1,
    }
    nights = Nights(request.getfixturevalue("workspace"), index, cases, noise=dict.fromkeys(cases, 0.003))
    nights.keeps_summaries = False
    nights.run(*range(1, 13), backfill=True)

    def verdicts(night):
        rows = nights.run(night).rows
        return {row.verdict.case: row.verdict.verdict for row in rows if number(row.control) == night - 1}

    assert verdicts(13) == {"touchy": "inconclusive", "steady": "regressed"}
    assert verdicts(14) == {"touchy": "regressed", "steady": "unchanged"}
