import gc

import pytest

from caretrail.gc_threshold import raise_gc_threshold


@pytest.fixture(autouse=True)
def restore_gc_threshold():
    original_threshold = gc.get_threshold()
    yield
    gc.set_threshold(*original_threshold)


def test_overlapping_calls_restore_the_original_threshold():
    """Calls in two threads may exit in the order in which they entered."""
    gc.set_threshold(700)
    first = raise_gc_threshold()
    second = raise_gc_threshold()
    first.__enter__()
    second.__enter__()
    assert gc.get_threshold()[0] > 700
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert gc.get_threshold()[0] == 700


@pytest.mark.parametrize("threshold", [0, 10**6])
def test_disabled_or_higher_threshold_is_unchanged(threshold):
    gc.set_threshold(threshold)
    with raise_gc_threshold():
        assert gc.get_threshold()[0] == threshold
