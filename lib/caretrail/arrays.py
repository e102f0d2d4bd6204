"""Array types, and the driver's threads and memory."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
ArrayDict = dict[str, Array]
Item = TypeVar("Item")
Output = TypeVar("Output")


def get_cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads(function: Callable[[Item], Output], items: Iterable[Item]) -> list[Output]:
    """Map `function` over `items`, in order. Kernels release the GIL, so threads use every core."""
    with ThreadPoolExecutor(get_cpu_count()) as pool:
        return list(pool.map(function, items))


def get_memory_bytes() -> int:
    """Return the machine's memory, or the container's limit where that is lower."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
