"""Run an analysis: check its destination, provide scratch space and an executor, and save its result."""

import os
import posixpath
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import unquote

import pandas as pd
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from caretrail.config.settings import RunSettings
from caretrail.errors import InputError, format_setting
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import PartitionStore
from caretrail.execution.progress import Progress
from caretrail.execution.session import is_spark_frame
from caretrail.execution.spark import SparkExecutor
from caretrail.gc_threshold import raise_gc_threshold
from caretrail.results.directory import check_destination
from caretrail.results.metadata import RunMetadata
from caretrail.results.result import Result, StoredTables, get_package_versions, read_parts
from caretrail.results.schema import TableSchema
from caretrail.results.write_guard import check_write_location
from caretrail.storage.path import PathLike, StoragePath
from caretrail.storage.scratch import open_scratch_directory

InputTable = PathLike | pd.DataFrame | DataFrame
"""A path, URI or catalog name, a pandas frame or a Spark frame."""
Inputs = Mapping[str, InputTable | None]
SettingsT = TypeVar("SettingsT", bound=RunSettings)
ResultT = TypeVar("ResultT", bound=Result)


@dataclass(frozen=True)
class RunContext(Generic[SettingsT]):
    """What every stage of a run may use. `inputs` has None for an optional table that is absent."""

    settings: SettingsT
    inputs: Inputs
    executor: SparkExecutor
    progress: Progress


class AnalysisOutput(NamedTuple):
    """The analysis's entries of `run.json`, which include `inputs`, and its tables."""

    metadata: RunMetadata
    tables: StoredTables


def select_paths(inputs: Inputs) -> dict[str, PathLike]:
    """Return the inputs that are paths, which are also the settings of those names."""
    return {name: table for name, table in inputs.items() if isinstance(table, str | os.PathLike)}


def list_source_paths(settings: RunSettings, inputs: Inputs, results: Sequence[Result] = ()) -> list[str]:
    """List the URIs that a run reads: its path settings, its Spark frames' files and the saved `results`."""
    paths = [path for result in results for path in result.get_source_paths()]
    paths += filter(None, settings.get_input_paths().values())
    for frame in filter(is_spark_frame, inputs.values()):
        with suppress(PySparkException):  # a catalog may hide its tables' files
            paths += [unquote(posixpath.dirname(file)) for file in frame.inputFiles()]
    return sorted(set(map(_to_uri, paths)))


@contextmanager
def open_run_context(
    settings: SettingsT, inputs: Inputs, source_paths: Sequence[str] = ()
) -> Iterator[RunContext[SettingsT]]:
    """Yield the context, and remove its scratch directory afterwards.

    An input that is None comes from the setting of its name. The first input is required.
    """
    first_name = next(iter(inputs))
    if inputs[first_name] is None:
        settings.require_value(first_name)
    inputs = {name: getattr(settings, name) if table is None else table for name, table in inputs.items()}
    scratch_parent = StoragePath.from_path(settings.scratch or tempfile.gettempdir())
    if settings.out:
        output_directory = StoragePath.from_path(settings.out)
        check_destination(output_directory, source_paths)
        if not settings.scratch:
            scratch_parent = output_directory.parent
        elif output_directory.contains(scratch_parent):
            raise InputError(
                f"{format_setting('scratch')} must lie outside {format_setting('out')}, which holds only "
                "the result."
            )
    check_write_location(scratch_parent / ".caretrail-scratch", allow_refresh_parent=True)
    session = next((table.sparkSession for table in inputs.values() if is_spark_frame(table)), None)
    with raise_gc_threshold(), open_scratch_directory(scratch_parent) as scratch:
        executor = SparkExecutor(settings, scratch, session)
        yield RunContext(settings, inputs, executor, Progress(quiet=settings.quiet))


def run_analysis(
    result_class: type[ResultT],
    settings: SettingsT,
    inputs: Inputs,
    analyse: Callable[[RunContext[SettingsT]], AnalysisOutput],
    source_results: Sequence[Result] = (),
) -> ResultT:
    """Call `analyse` in a new context, and save the result if `settings.out` is set.

    `source_results` are the earlier results that `analyse` reads, which the new one must not replace.
    """
    source_paths = list_source_paths(settings, inputs, source_results)
    with open_run_context(settings, inputs, source_paths) as context:
        metadata, tables = analyse(context)
        # The directories that a glob matches are known only after reading.
        input_files = [file["path"] for table in metadata["inputs"].values() for file in table["files"]]
        versions = get_package_versions()
        if session := context.executor.session:
            versions["spark"] = session.version
        run: RunMetadata = {
            "analysis": result_class.analysis,
            "settings": settings.model_dump(mode="json"),
            "versions": versions,
            "sources": sorted({*source_paths, *(_to_uri(posixpath.dirname(file)) for file in input_files)}),
            **metadata,
            "seconds": context.progress.seconds,
        }
        if not settings.out:  # the scratch directory is about to be removed
            parts = {name: table for name, table in tables.items() if isinstance(table, StoragePath)}
            return result_class(run, tables | {name: read_parts(path) for name, path in parts.items()})
        result = result_class(run, tables)
        result.write_directory(StoragePath.from_path(settings.out), context.progress)
        return result


def extract_parts(partitions: PartitionStore, table: TableSchema, executor: Executor) -> StoragePath:
    """Move the Parquet bytes in each partition's `parquet` array to a directory of numbered parts."""
    directory = executor.create_stage_path()
    parts = (
        (arrays["parquet"] for arrays in partitions.iter_data())
        if partitions.files
        else [table.serialize_part(table.arrow_schema.empty_table().to_pydict())]
    )
    for number, part in enumerate(parts):
        with (directory / f"part-{number:06}.parquet").open_for_writing() as stream:
            stream.write(part)
    partitions.directory.remove()
    return directory


def _to_uri(path: str) -> str:
    return path if "://" in path else StoragePath.from_path(path).uri
