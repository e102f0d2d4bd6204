"""Measure the time and memory of a command, or the time of a call."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil


class Measurement(NamedTuple):
    seconds: float
    gigabytes: float  # the peak of the summed resident sizes of all processes
    driver_gigabytes: float  # the peak resident size of the root process
    stdout: str
    was_killed: bool = False


def measure_command(command, *, timeout=np.inf, max_gigabytes=np.inf, **environment):
    """Run `command`, and kill its process tree after `timeout` seconds or above `max_gigabytes`."""
    defaults = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONDONTWRITEBYTECODE": "",  # an installed package has cached bytecode, as the peers do
    }
    gigabytes = driver_gigabytes = 0
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        job = psutil.Popen(command, stdout=stdout, stderr=stderr, env=os.environ | defaults | environment)
        while job.poll() is None:
            with suppress(psutil.Error):
                sizes = [process.memory_info().rss / 1e9 for process in [job, *job.children(recursive=True)]]
                gigabytes = max(gigabytes, sum(sizes))
                driver_gigabytes = max(driver_gigabytes, sizes[0])
            if time.perf_counter() - start_time > timeout or gigabytes > max_gigabytes:
                for process in [*job.children(recursive=True), job]:
                    process.kill()
                seconds = time.perf_counter() - start_time
                return Measurement(seconds, gigabytes, driver_gigabytes, "", was_killed=True)
            with suppress(psutil.TimeoutExpired):
                job.wait(0.2)
        seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        assert job.returncode == 0, (command, stderr.read()[-2000:])
        return Measurement(seconds, gigabytes, driver_gigabytes, stdout.read())


def time_call(function, repeat_count=5):
    """Return the median duration of `function` in seconds, and its last result."""
    durations = []
    for _ in range(repeat_count):
        result = None  # so that two result matrices are never in memory together
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return float(np.median(durations)), result


def build_call_command(function, *arguments):
    """Return a command that calls a module-level `function` with literal `arguments` in a new process."""
    module_name = sys.modules[function.__module__].__spec__.name  # `__module__` may be "__main__"
    program = f"from {module_name} import {function.__name__}; {function.__name__}(*{arguments})"
    return [sys.executable, "-c", program]


def print_comparison(name, seconds, peer_seconds):
    print(
        f"{name:<58}{seconds:8.3f} s   peer {peer_seconds:7.2f} s {peer_seconds / seconds:7.1f}x", flush=True
    )
