import pytest

from tests.notify.github.rendering import active
from torchhound.notify.github.bodies import fit
from torchhound.report.markdown import code, table


def test_the_longest_table_loses_its_last_rows_and_what_follows_it_stays():
    rows = [(f"case_{number}", "slower") for number in range(1000)]
    whole = f"**Headline**\n\n{table(('case', 'change'), rows)}\n\n- control: a\n- treatment: b"

    cut = fit(whole, 5000)

    kept = cut.count("| slower |")
    assert 4950 < len(cut) <= 5000
    assert f"| case_{kept - 1} | slower |\n\n*{1000 - kept} rows left out" in cut
    assert cut.endswith("- control: a\n- treatment: b")
    assert fit(whole, len(whole)) == whole


@pytest.mark.parametrize("whole", ["word\n\n" * 5000, "word " * 5000])
def test_any_text_is_made_to_fit(whole):
    cut = fit(whole, 1000)
    assert len(cut) <= 1000
    assert "left out" in cut


def test_a_very_long_name_is_shortened_and_stays_code():
    cut = fit(f"- error: {code('@alice `' * 20_000)}\n- control: a", 5000)
    assert (active(cut), cut.endswith("… ``\n- control: a")) == ([], True)
