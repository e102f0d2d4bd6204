"""The decorators that compile the kernels, with numba's options and its disk cache."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., object])


class _RecoveringCache(FunctionCache):  # type: ignore[misc]
    """numba's disk cache, where a corrupt entry is a cache miss and a failed write is ignored."""

    def load_overload(self, signature: object, target_context: object) -> object:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # unpickling corrupt bytes can raise any exception type
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, compile_result: object) -> None:
        with suppress(Exception):  # saving rereads the index, which stays corrupt in a read-only directory
            super().save_overload(signature, compile_result)


@cache
def _extract_sources() -> Path:
    """Copy this package's source files to a user cache directory named by their hash, and return its path.

    numba keys its cache by the source path, and Spark gives an archive a new path in each run.
    """
    resources = files(__package__).iterdir()
    sources = {file.name: file.read_bytes() for file in resources if file.name.endswith(".py")}
    digest = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
    directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "caretrail", digest)
    directory.mkdir(parents=True, exist_ok=True)
    for name, source in sources.items():
        if not (directory / name).exists():
            temporary_path = directory / f"{name}.{os.urandom(8).hex()}"
            temporary_path.write_bytes(source)
            temporary_path.replace(directory / name)  # atomic, since other workers may write the same file
    return directory


def compile_kernel(function: Function) -> Function:
    """Compile `function` on its first call, releasing the GIL. Fast-math is off, since it would change ties.

    The machine code is cached on disk if a writable directory exists.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    if not numba.config.DISABLE_JIT:
        code = function.__code__
        with suppress(OSError, RuntimeError):
            if not os.path.isfile(code.co_filename):  # the source is in an archive from `--py-files`
                source_path = _extract_sources() / Path(code.co_filename).name
                function.__code__ = code.replace(co_filename=str(source_path))
            dispatcher._cache = _RecoveringCache(function)  # as numba's `enable_caching` does
    return dispatcher


def compile_inline(function: Function) -> Function:
    """Inline `function` into its callers. In an inner loop, a call's reference counting would dominate."""
    return numba.njit(inline="always", error_model="numpy")(function)
