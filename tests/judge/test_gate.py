import pytest

from torchhound.judge.gate import Waiver, gate
from torchhound.judge.verdicts import Verdict


def row(verdict, case="matmul[64]", metric="latency"):
    return Verdict(case, metric, verdict, None, None, "s", None, None, None, 6)


@pytest.mark.parametrize("verdict", ["unchanged", "improved", "fixed", "added"])
def test_unchanged_and_improved_rows_pass(verdict):
    assert gate([row(verdict)], []).passed


@pytest.mark.parametrize("verdict", ["inconclusive", "removed", "failing"])
def test_a_lack_of_evidence_blocks_unless_waived(verdict):
    waiver = Waiver("matmul[64]", "noisy on shared runners")
    assert gate([row(verdict)], []).blocking == (row(verdict),)
    waived = gate([row(verdict)], [waiver])
    assert (waived.passed, waived.waived, waived.unused) == (True, ((row(verdict), waiver),), ())


@pytest.mark.parametrize("verdict", ["regressed", "broken"])
def test_no_waiver_covers_a_signal(verdict):
    waiver = Waiver("*", "release day")
    result = gate([row(verdict)], [waiver])
    assert (result.passed, result.blocking, result.unused) == (False, (row(verdict),), (waiver,))


def test_a_waiver_covers_only_its_cases_and_metrics():
    rows = [
        row("inconclusive", metric="host_memory"),
        row("inconclusive"),
        row("failing", "conv", "host_memory"),
    ]
    assert gate(rows, [Waiver("matmul*", "allocator noise", "*_memory")]).blocking == tuple(rows[1:])


@pytest.mark.parametrize("reason", ["", " \n"])
def test_a_waiver_needs_a_reason(reason):
    with pytest.raises(ValueError, match="needs a reason"):
        Waiver("matmul", reason)
