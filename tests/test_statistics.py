"""The statistics, held to SciPy's."""

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gate.decide.stats import Table, chance_flips, fisher_p, pass_k, stratified_p, wilson_interval


@st.composite
def tables(draw, most=20):
    before, now = draw(st.integers(1, most)), draw(st.integers(1, most))
    return Table(draw(st.integers(0, before)), before, draw(st.integers(0, now)), now)


@given(tables())
def test_fishers_test(table):
    counts = [
        [table.passed_before, table.before - table.passed_before],
        [table.passed_now, table.now - table.passed_now],
    ]

    assert fisher_p(table) == pytest.approx(
        stats.fisher_exact(counts, alternative="greater").pvalue, rel=1e-9
    )


@given(st.lists(tables(most=4), min_size=1, max_size=15))
def test_the_stratified_test_is_a_sum_of_hypergeometrics(strata):
    masses = numpy.ones(1)
    for table in strata:
        passes = table.passed_before + table.passed_now
        masses = numpy.convolve(
            masses, stats.hypergeom.pmf(range(table.now + 1), table.before + table.now, passes, table.now)
        )

    assert stratified_p(strata) == pytest.approx(
        masses[: sum(table.passed_now for table in strata) + 1].sum(), rel=1e-9
    )


@pytest.mark.parametrize(("broke", "mended"), [(3, 3), (12, 2), (0, 5), (5150, 4850)])
def test_with_one_run_a_side_the_stratified_test_is_the_sign_test(broke, mended):
    strata = [Table(1, 1, 0, 1)] * broke + [Table(0, 1, 1, 1)] * mended + [Table(1, 1, 1, 1)] * 50

    assert stratified_p(strata) == pytest.approx(
        stats.binomtest(mended, broke + mended, alternative="less").pvalue, rel=1e-9
    )


@given(st.integers(0, 3000), st.sampled_from([1 / 3, 1 / 6, 1 / 20, 1 / 252]))
def test_the_flips_that_chance_explains(others, chance):
    assert chance_flips(others, chance, 0.01) == stats.nbinom.ppf(0.99, others + 1, 1 - chance)


@given(tables(most=500))
def test_wilsons_interval(table):
    expected = stats.binomtest(table.passed_now, table.now).proportion_ci(method="wilson")

    assert wilson_interval(table.passed_now / table.now, table.now) == pytest.approx(
        tuple(expected), abs=1e-9
    )


@given(st.lists(st.lists(st.booleans(), min_size=4, max_size=8), min_size=1, max_size=5), st.integers(1, 4))
def test_pass_k_is_the_chance_that_k_drawn_trials_all_pass(histories, k):
    chances = [stats.hypergeom.pmf(k, len(history), sum(history), k) for history in histories]

    assert pass_k(histories, k) == pytest.approx(numpy.mean(chances))
