"""Read Parquet files, with one input split per row group."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.dataset as ds

from caretrail.arrays import map_in_threads
from caretrail.errors import InputError
from caretrail.execution.splits import BATCH_ROWS, SplitReader
from caretrail.ingest.column_mapping import ColumnSpec, check_same_roles, map_column_names
from caretrail.ingest.formats.casting import cast_to_text, classify_arrow_type
from caretrail.ingest.source import MappedTable, Source
from caretrail.storage.path import StoragePath

# Nanosecond timestamps overflow in the year 2262.
_PARQUET_FORMAT = ds.ParquetFileFormat({"coerce_int96_timestamp_unit": "us"})


@contextmanager
def _translate_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{label} cannot be read as Parquet: {error}") from None


def _open_dataset(root: StoragePath, files: list[StoragePath]) -> ds.Dataset:
    paths = [file.path for file in files]
    return ds.dataset(
        paths, format=_PARQUET_FORMAT, filesystem=root.fs, partitioning="hive", partition_base_dir=root.path
    )


def _read_row_group(
    row_group: ds.Fragment, schema: pa.Schema, column_names: dict[str, str], label: str
) -> Iterator[pa.Table]:
    with _translate_errors(label):
        for batch in row_group.to_batches(schema, sorted(set(column_names.values())), batch_size=BATCH_ROWS):
            columns = {role: cast_to_text(batch[name], label, name) for role, name in column_names.items()}
            yield pa.table(columns)


class ParquetReader:
    """Directories named `name=value` below `root` become columns."""

    def __init__(self, root: StoragePath, files: list[StoragePath]) -> None:
        self.label = str(files[0] if len(files) == 1 else root)
        # Arrow applies the first file's schema to all files of a dataset, so each schema gets one dataset.
        groups = defaultdict(list)
        with _translate_errors(self.label):
            schemas = map_in_threads(lambda file: _open_dataset(root, [file]).schema, files)
            for file, schema in zip(files, schemas, strict=True):
                groups[tuple(schema.names), tuple(schema.types)].append(file)
            self.datasets = {str(group[0]): _open_dataset(root, group) for group in groups.values()}

    def map_columns(self, spec: ColumnSpec) -> MappedTable:
        names_by_dataset = {
            first_file: map_column_names(first_file, dataset.schema.names, spec)
            for first_file, dataset in self.datasets.items()
        }
        check_same_roles(list(names_by_dataset.items()))
        mappings = list(names_by_dataset.values())
        return MappedTable(mappings[0], partial(self._create_source, mappings))

    def _create_source(self, mappings: list[dict[str, str]]) -> Source:
        """`mappings` has the column names by role for each dataset."""
        fragments = []
        types_by_role = defaultdict(set)
        readers: list[SplitReader] = []
        with _translate_errors(self.label):
            for dataset, column_names in zip(self.datasets.values(), mappings, strict=True):
                schema = dataset.schema
                fragments += [(fragment, schema, column_names) for fragment in dataset.get_fragments()]
                for role, name in column_names.items():
                    types_by_role[role].add(classify_arrow_type(schema.field(name).type))
            fragments.sort(key=lambda entry: entry[0].path)
            row_groups = map_in_threads(lambda entry: entry[0].split_by_row_group(), fragments)
            row_count = sum(fragment.count_rows() for fragment, _, _ in fragments)
        for (_, schema, column_names), groups in zip(fragments, row_groups, strict=True):
            readers += [partial(_read_row_group, group, schema, column_names, self.label) for group in groups]
        column_types = {role: types.pop() for role, types in types_by_role.items() if len(types) == 1}
        return Source(self.label, mappings[0], row_count, readers, column_types=column_types)
