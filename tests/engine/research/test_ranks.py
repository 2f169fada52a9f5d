import numpy as np
import pandas as pd
import pytest

from barstep.engine.research.ranks import paired_ranks, ranks_across, ranks_so_far, sorting_order


@pytest.fixture(params=[(1, 1), (40, 3), (70, 130)], ids=str)
def table(request):
    """With ties, blanks, and a row and a column of nothing else."""
    random = np.random.default_rng(0)
    values = random.normal(size=request.param).round(1)
    values[random.random(values.shape) < 0.2] = np.nan
    values[5:6], values[:, 2:3] = np.nan, np.nan
    return pd.DataFrame(values)


def as_scores(ranks, counts):
    return ((2 * ranks - 1).div(counts, axis=0) - 1).to_numpy()


def test_ranks_across_a_row_match_pandas(table):
    expected = as_scores(table.rank(axis=1), table.count(axis=1))
    np.testing.assert_allclose(ranks_across(table.to_numpy().copy()), expected, atol=1e-12)


def test_paired_ranks_leave_out_what_the_partner_lacks(table):
    values, partner = table.to_numpy().copy(), table.to_numpy()[::-1].copy()
    both = table.where(~np.isnan(partner))
    expected = as_scores(both.rank(axis=1), both.count(axis=1))
    found = paired_ranks(values, sorting_order(values), partner)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_ranks_so_far_match_pandas(table):
    expected = as_scores(table.expanding().rank(), table.expanding().count())
    np.testing.assert_allclose(ranks_so_far(table.to_numpy()), expected, atol=1e-12)
