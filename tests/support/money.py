"""Comparing sums of money, whose last bits depend on the processor's order of adding."""

import numpy as np

ROUND_OFF = 1e-11  # of equity


def assert_same_money(found, expected, equity, fraction=ROUND_OFF, what=""):
    """To a `fraction` of the largest `equity`.

    A tolerance relative to the sum itself fails where that is nothing: spent cash is 0 on one
    processor, and 6e-14 on another.
    """
    tolerance = fraction * np.abs(np.asarray(equity)).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=what)


def assert_same_equity(found, expected, fraction=ROUND_OFF):
    """Two tables of `equity` and `cash` by time."""
    np.testing.assert_array_equal(found.index, expected.index)
    columns = ["equity", "cash"]
    assert_same_money(found[columns], expected[columns], expected["equity"], fraction)


def assert_same_history(found, expected, close):
    """Quantities are compared by their value at `close`, which is (bars, symbols)."""
    for name in ("halt", "stopped", "outcome"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)
    for name in ("actions", "action_state", "price"):
        ours, theirs = getattr(found, name), getattr(expected, name)
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12, err_msg=name)
    for name in ("equity", "cash", "fee", "holding_fee", "interest"):
        assert_same_money(getattr(found, name), getattr(expected, name), expected.equity, what=name)
    for name in ("holdings", "orders", "filled"):
        ours, theirs = getattr(found, name) * close, getattr(expected, name) * close
        assert_same_money(ours, theirs, expected.equity, what=name)
