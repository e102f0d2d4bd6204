"""Read Stata, SAS and SPSS files into pandas frames."""

import io
import posixpath
import struct
from collections.abc import Mapping
from warnings import catch_warnings

import pandas as pd

from caretrail.errors import CaretrailError, InputError
from caretrail.ingest.column_mapping import check_same_roles
from caretrail.storage.path import StoragePath

# The package extra and the pyreadstat function for each suffix.
_PYREADSTAT_READERS = {
    ".sas7bdat": ("sas", "read_sas7bdat"),
    ".xpt": ("sas", "read_xport"),
    ".sav": ("spss", "read_sav"),
}
STATISTICAL_SUFFIXES = (".dta", *_PYREADSTAT_READERS)


def _apply_value_labels(frame: pd.DataFrame, labels: Mapping[str, Mapping[float, str]]) -> pd.DataFrame:
    """Replace small or consecutive numbers by their labels. Other numbers, such as 428, are codes."""
    for name, value_labels in labels.items():
        numbers = [value for value in value_labels if not isinstance(value, str)]
        if numbers and max(numbers) < max(100, len(numbers) + 1):
            frame[name] = frame[name].map(value_labels).fillna(frame[name])
    return frame


def _read_stata(stream: io.BytesIO) -> pd.DataFrame:
    # pandas refuses to apply duplicate labels, and exposes each column's label set only privately.
    with pd.read_stata(stream, iterator=True, convert_categoricals=False) as reader:
        frame = reader.read()  # type: ignore[attr-defined]  # pandas-stubs omits this method.
        label_sets = reader.value_labels()
        set_names = dict(zip(frame.columns, reader._lbllist, strict=True))  # type: ignore[attr-defined]
    labels = {name: label_sets[set_name] for name, set_name in set_names.items() if set_name in label_sets}
    return _apply_value_labels(frame, labels)


def _read_file(file: StoragePath) -> pd.DataFrame:
    suffix = posixpath.splitext(file.name.lower())[1]
    stream = io.BytesIO(file.read_bytes())
    parse_errors: tuple[type[Exception], ...] = (ValueError, struct.error)
    try:
        with catch_warnings(action="ignore"):
            if suffix == ".dta":
                return _read_stata(stream)
            extra, function_name = _PYREADSTAT_READERS[suffix]
            import pyreadstat

            parse_errors += (pyreadstat.ReadstatError, pyreadstat.PyreadstatError)
            frame, metadata = getattr(pyreadstat, function_name)(stream)
            return _apply_value_labels(frame, metadata.variable_value_labels)
    except ImportError:
        raise CaretrailError(
            f"To read {file}, install the extra: pip install 'caretrail[{extra}]'."
        ) from None
    except parse_errors as error:
        raise InputError(f"{file} cannot be read as a {suffix} file. {error}") from None


def read_statistical_files(files: list[StoragePath]) -> pd.DataFrame:
    """Concatenate `files`, which must have the same columns."""
    frames = {str(file): _read_file(file) for file in files}
    check_same_roles([(label, {name: name for name in frame.columns}) for label, frame in frames.items()])
    return pd.concat(frames.values())
