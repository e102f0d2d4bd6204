import pytest

from caretrail import InputError, find_trajectories
from caretrail.execution.local_mode import build_local_settings
from caretrail.execution.session import get_session


def test_existing_session_is_reused_and_not_reconfigured(spark, events):
    expected_settings = spark.sql("SET").collect()
    find_trajectories(events, partitions=3, quiet=True)
    assert get_session() is spark
    assert spark.sql("SET").collect() == expected_settings


def test_master_that_differs_from_the_existing_session_is_refused(spark):
    with pytest.raises(InputError, match="already has a session"):
        get_session("yarn")


@pytest.mark.parametrize(
    ("core_count", "memory_gib", "expected_heap"),
    [(2, 24, "4096m"), (16, 8, "4096m"), (96, 512, "31744m"), (1, 1, "1024m")],
)
def test_local_mode_is_sized_from_cores_and_memory(core_count, memory_gib, expected_heap):
    settings = build_local_settings(core_count, memory_gib << 30)
    assert settings["spark.driver.memory"] == expected_heap
    assert settings["spark.sql.shuffle.partitions"] == str(core_count)
    assert settings["spark.driver.bindAddress"] == "127.0.0.1"


def test_local_mode_lifts_the_size_limit_of_arrow_batches():
    """Spark ignores an unknown key, so a misspelling would show only as a slowdown."""
    settings = build_local_settings(2, 8 << 30)
    assert settings["spark.sql.execution.arrow.maxBytesPerBatch"] == "2147483647"
