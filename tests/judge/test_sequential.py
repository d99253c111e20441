import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import integrate, stats

from torchhound.judge.sequential import (
    _EFFECT_PRIOR,
    _student_cdf,
    critical_t,
    discovery_threshold,
    sign_evidence,
    t_evidence,
)


@pytest.mark.parametrize(("t", "n"), [(0.5, 3), (4.0, 6), (3.0, 20)])
def test_the_closed_form_is_the_mixed_likelihood_ratio_of_t(t, n):
    def integrand(effect):
        prior = sum(weight * stats.halfnorm.pdf(effect, scale=scale) for scale, weight in _EFFECT_PRIOR)
        return prior * stats.nct.pdf(t, n - 1, effect * math.sqrt(n))

    mixed, _ = integrate.fixed_quad(integrand, 0, (3 * t + 6) / math.sqrt(n), n=80)
    assert t_evidence(t, n) == pytest.approx(mixed / stats.t.pdf(t, n - 1), rel=1e-4)


@pytest.mark.parametrize("evidence", [20, 100])
def test_looking_after_every_observation_keeps_the_error_rate(evidence):
    values = np.random.default_rng(0).normal(size=(20_000, 60))
    crossed = np.zeros(len(values), dtype=bool)
    for n in range(2, 61):
        t = values[:, :n].mean(axis=1) / values[:, :n].std(axis=1, ddof=1) * math.sqrt(n)
        crossed |= t >= critical_t(n, evidence)
    assert 0.25 / evidence < crossed.mean() <= 1 / evidence


@pytest.mark.parametrize("n", [3, 6, 60, 5000])
def test_critical_t_inverts_the_evidence(n):
    assert t_evidence(critical_t(n, 4000), n) == pytest.approx(4000, rel=1e-6)


@pytest.mark.parametrize("n", [2, 3, 4, 7, 60, 61, 5000])
def test_the_t_distribution_agrees_with_scipy(n):
    for t in (0, 0.01, 1, 3, 50, 1e6):
        assert _student_cdf(t * t / (n + t * t), n) == pytest.approx(stats.t.cdf(t, n), rel=1e-9)


def test_importing_the_experiment_driver_loads_neither_scipy_nor_pandas():
    code = "import sys, torchhound.measure.experiment; print({'scipy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_too_few_observations_reach_no_threshold():
    assert critical_t(1, 40) == critical_t(2, 4000) == math.inf
    assert t_evidence(1e9, 1) == 0


def test_overwhelming_evidence_stays_finite():
    assert 1e100 < t_evidence(1e12, 5000) < math.inf
    assert 1e100 < sign_evidence(5000, 0) < math.inf


@pytest.mark.parametrize("flips", [1, 5, 30])
def test_sign_evidence_averages_one_for_a_fair_coin(flips):
    chances = stats.binom.pmf(range(flips + 1), flips, 0.5)
    values = [sign_evidence(heads, flips - heads) for heads in range(flips + 1)]
    assert chances @ values == pytest.approx(1)


@pytest.mark.parametrize(
    ("evidence", "tests", "threshold"),
    [
        ([], 10, 1000),
        ([999], 10, 1000),
        ([500, 500, 3], 10, 500),
        ([400] * 3, 10, 1000 / 3),
        ([0] * 4, 1, 100),
    ],
)
def test_more_discoveries_lower_the_threshold(evidence, tests, threshold):
    assert discovery_threshold(evidence, tests, 0.01) == pytest.approx(threshold)
