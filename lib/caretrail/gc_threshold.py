"""Tune Python's cycle collector, which by default takes a quarter of a small job's time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLD = 200_000


@contextmanager
def raise_gc_threshold() -> Iterator[None]:
    """Collect less often, since imports, code lists and report rows allocate many objects but few cycles."""
    previous = gc.get_threshold()
    if not 0 < previous[0] < _THRESHOLD:  # set by the host, or by an overlapping call that will restore it
        yield
        return
    gc.set_threshold(_THRESHOLD, *previous[1:])
    try:
        yield
    finally:
        gc.set_threshold(*previous)
