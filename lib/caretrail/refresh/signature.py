"""Detect whether a study's input or settings have changed, without parsing the input."""

import hashlib
from collections.abc import Iterable

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from caretrail.analyses.context import Inputs
from caretrail.arrays import map_in_threads
from caretrail.config.settings import RunSettings
from caretrail.execution.session import is_spark_frame
from caretrail.execution.spark import SparkExecutor
from caretrail.ingest.files.listing import list_files
from caretrail.ingest.input_table import CATALOG_PREFIX, resolve_catalog_name
from caretrail.ingest.layouts.detection import list_input_paths
from caretrail.refresh.metadata import Signature
from caretrail.storage.path import StoragePath

_EXECUTION_SETTINGS = {"out", "scratch", "master", "partitions", "executors", "quiet", "verbose"}
_REPORT_SETTINGS = {
    "caption",
    "small_count",
    "adjust",
    "stability_runs",
    "null_runs",
    "null_seed",
    "negative_controls",
    "sensitivity",
    "comparators",
    "baseline_columns",
    "first_death_year",
    "last_death_year",
    "mortality_lag_days",
    "all_mortality_ratios",
}
"""The settings that cannot change a cluster."""
_MAX_HASHED_BYTES = 2 << 30
"""If the files are larger than this in total, each is identified by its size and modification time."""


def compute_signature(
    settings: RunSettings, frames: Inputs, executor: SparkExecutor, cache: dict[str, str]
) -> Signature:
    """Describe one analysis. A path setting counts by its content. `cache` memoizes fingerprints."""
    paths = settings.get_input_paths()
    values = settings.model_dump(mode="json", exclude=_EXECUTION_SETTINGS | paths.keys())
    method = {name: value for name, value in values.items() if name not in _REPORT_SETTINGS}
    report = {name: values[name] for name in sorted(_REPORT_SETTINGS & values.keys())}
    input_paths = []
    for name, path in paths.items():
        if path and name not in frames:
            setting_name = name.partition(".")[0]  # a nested path is named like `sensitivity.variant.groups`
            section = (
                report if setting_name.endswith("_names") or setting_name in _REPORT_SETTINGS else method
            )
            section[name] = sorted(_fingerprint_paths([path], executor, cache).values())
        elif path and frames[name] is None:
            input_paths += list_input_paths(path, executor)
    data = _fingerprint_paths(input_paths, executor, cache)
    for name, frame in frames.items():
        if isinstance(frame, pd.DataFrame) or is_spark_frame(frame):
            data[f"The {name} frame"] = _fingerprint_frame(frame)
    return Signature(method=method, report=report, data=data)


def is_same_method(previous: Signature, current: Signature, settings: RunSettings) -> bool:
    """Compare the methods. A setting that an earlier release did not have counts as its default."""
    defaults = type(settings).model_construct().model_dump(mode="json")
    method = current["method"]
    return {name: value for name, value in method.items() if defaults.get(name) == value} | previous[
        "method"
    ] == method


def _fingerprint_paths(
    paths: Iterable[str], executor: SparkExecutor, cache: dict[str, str]
) -> dict[str, str]:
    """Return a fingerprint of the content of each file and catalog table at `paths`."""
    fingerprints = {}
    files: list[StoragePath] = []
    for path in paths:
        if name := resolve_catalog_name(path, executor):
            key = CATALOG_PREFIX + name
            if key not in cache:
                cache[key] = (
                    _fingerprint_frame(executor.spark.table(name)) if executor.has_table(name) else ""
                )
            fingerprints[key] = cache[key]
        elif StoragePath.from_path(path).exists() or any(wildcard in path for wildcard in "*?["):
            files += list_files(StoragePath.from_path(path)).files
    if sum(file.info.size for file in files) > _MAX_HASHED_BYTES:
        return fingerprints | {str(file): f"{file.info.size} {file.info.mtime_ns}" for file in files}
    new_files = [file for file in files if str(file) not in cache]
    cache.update(zip(map(str, new_files), map_in_threads(_hash_file, new_files), strict=True))
    return fingerprints | {str(file): cache[str(file)] for file in files}


def _hash_file(file: StoragePath) -> str:
    with file.fs.open_input_stream(file.path, compression=None) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def _fingerprint_frame(frame: pd.DataFrame | DataFrame) -> str:
    """Sum the rows' hashes, so that their order has no effect."""
    if isinstance(frame, pd.DataFrame):
        total = pd.util.hash_pandas_object(frame.astype(str), index=any(frame.index.names)).sum()
    else:  # hashed as JSON, because Spark's hash skips nulls
        total = frame.agg(F.sum(F.xxhash64(F.to_json(F.struct("*"))).cast("decimal(38,0)"))).collect()[0][0]
    return f"{list(frame.columns)} {total}"
