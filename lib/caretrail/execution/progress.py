"""Progress by stage, on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console


class Progress:
    """Shows each stage as it runs, and records its duration for `run.json`."""

    def __init__(self, *, quiet: bool) -> None:
        self.seconds: dict[str, float] = {}
        self._console = Console(stderr=True, quiet=quiet, highlight=False, markup=False, force_jupyter=False)

    @contextmanager
    def track_stage(self, name: str, label: str) -> Iterator[None]:
        start_time = time.perf_counter()
        with self._console.status(label) if self._console.is_terminal else nullcontext():
            yield
        self.seconds[name] = round(time.perf_counter() - start_time, 3)
        self._console.print(f"{label:<42}{self.seconds[name]:7.1f} s")
