"""Spark's local mode, sized from the machine. As a script, it prints the settings for spark-submit.sh."""

import re
import sys

from caretrail.arrays import get_cpu_count, get_memory_bytes

_GIB = 1 << 30


def get_local_core_count(master: str) -> int:
    """Return the number of threads of a local master URL, or 0 for any other."""
    local = re.fullmatch(r"local(?:\[(\*|\d+).*\])?", master)
    if not local:
        return 0
    return get_cpu_count() if local[1] == "*" else int(local[1] or 1)


def build_local_settings(thread_count: int, memory_bytes: int) -> dict[str, str]:
    """Size a local session. The JVM only shuffles, so the Python workers keep at least half the memory."""
    heap = max(_GIB, min(memory_bytes // 2, 2 * thread_count * _GIB, 31 * _GIB))
    return {
        "spark.driver.memory": f"{heap >> 20}m",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:MetaspaceSize=256m",
        # At any lower limit, Spark 4 measures its Arrow batch again after every row.
        "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
        "spark.sql.shuffle.partitions": str(thread_count),
        "spark.ui.enabled": "false",
    }


if __name__ == "__main__":
    for key, value in build_local_settings(
        get_local_core_count(sys.argv[1]) or 1, get_memory_bytes()
    ).items():
        print(f"{key}={value}")
