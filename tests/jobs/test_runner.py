from unittest.mock import Mock

from hypothesis import given
from hypothesis import strategies as st

from earguard.jobs.base import ignore_progress
from earguard.jobs.local import InlinePool
from earguard.jobs.runner import restore_order, run_unordered


def create_reciprocal_pool():
    return InlinePool(lambda item, on_progress: 1 / item, ignore_progress)


@given(st.permutations(range(6)))
def test_restore_order_any_permutation(indices):
    assert list(restore_order((index, -index) for index in indices)) == [0, -1, -2, -3, -4, -5]


def test_run_unordered_yields_exceptions_and_continues():
    load_error = OSError("unreadable")
    loaders = [lambda: 0, Mock(side_effect=load_error), lambda: 4]
    results = dict(run_unordered(create_reciprocal_pool(), enumerate(loaders)))
    assert isinstance(results[0], ZeroDivisionError)
    assert results[1] is load_error
    assert results[2] == 0.25


def test_run_unordered_loads_lazily_and_closes_pool():
    pool = Mock(wraps=create_reciprocal_pool(), capacity=1)
    second_loader = Mock()
    results = run_unordered(pool, enumerate([lambda: 1, second_loader]))
    assert next(results) == (0, 1)
    results.close()
    second_loader.assert_not_called()
    pool.close.assert_called_once()
