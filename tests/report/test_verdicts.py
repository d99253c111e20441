import pytest
from rich.console import Console

from torchhound.judge.verdicts import Verdict
from torchhound.report.text import print_document
from torchhound.report.verdicts import verdicts_document

ROWS = [
    Verdict("matmul", "latency", "unchanged", 1, 1, "s", 1, 0.99, 1.01, 6),
    Verdict("transformer_train", "host_memory", "inconclusive", 2e8, 2.1e8, "B", 1.05, 0.9, 1.2, 60),
    Verdict("attention_bfloat16_5d", "latency", "regressed", 0.002, 0.0052, "s", 2.6, 2.5, 2.7, 6),
]


@pytest.mark.parametrize(("width", "height"), [(80, 2), (120, 1)])
def test_signals_come_first_and_names_stay_whole(width, height):
    console = Console(width=width, color_system=None)
    with console.capture() as captured:
        print_document(console, verdicts_document(ROWS))
    lines = [" ".join(line.split()) for line in captured.get().strip().splitlines()[2:]]
    assert lines[0].startswith("regressed attention_bfloat16_5d latency 2.60× slower (2.50–2.70)")
    assert "5.2 ms" in lines[height - 1]
    assert lines[height].startswith("inconclusive transformer_train host_memory 1.050× bigger")
    assert "matmul" not in captured.get()
