"""Cast typed Arrow columns to the text that a CSV file would contain."""

import pyarrow as pa
import pyarrow.compute as pc

from caretrail.errors import InputError
from caretrail.ingest.source import ColumnType

INEXACT_FLOAT_TEXT = "1E+99"
"""The text of a float that is too large to be an exact integer. The check for rounded ids detects it."""
_MICROSECONDS_PER_HOUR = 3.6e9


def create_type_error(label: str, column_name: str, type_name: str) -> InputError:
    return InputError(f"{label}, column {column_name!r} has the type {type_name}, not text, number or date.")


def classify_arrow_type(data_type: pa.DataType) -> ColumnType:
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    if pa.types.is_date(data_type) or pa.types.is_timestamp(data_type):
        return "date"
    if pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type):
        return "number"
    return "text"


def cast_to_text(column: pa.Array, label: str, column_name: str) -> pa.Array:
    """Cast `column` to text. A timestamp becomes its date in the column's time zone, and a duration hours."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    try:
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.date32())
        if pa.types.is_duration(column.type):
            microseconds = column.cast(pa.duration("us"), safe=False).cast(pa.int64())
            column = pc.divide(microseconds, _MICROSECONDS_PER_HOUR)
        if not pa.types.is_floating(column.type):
            return column.cast(pa.string())
    except pa.ArrowException:
        raise create_type_error(label, column_name, str(column.type)) from None
    is_exact = pc.less(pc.abs(column), 2.0 ** (53 if column.type == pa.float64() else 24))
    is_integer = pc.and_(is_exact, pc.equal(pc.floor(column), column))
    integer_text = pc.if_else(is_integer, column, None).cast(pa.int64(), safe=False).cast(pa.string())
    inexact_text = pc.if_else(pc.is_nan(column), None, INEXACT_FLOAT_TEXT)
    return pc.if_else(is_integer, integer_text, pc.if_else(is_exact, column.cast(pa.string()), inexact_text))
