"""Turns the Arrow types of a scan into those that Spark has, without losing a value."""

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

# A variant comes as this struct, whose fields alone have no ids. Spark knows its own by a mark on a field.
_VARIANT = pa.struct([pa.field("metadata", pa.binary(), False), pa.field("value", pa.binary(), False)])
_SPARK_VARIANT = pa.struct([_VARIANT.field("value"), _VARIANT.field("metadata").with_metadata({"variant": "true"})])


def for_spark(kind: pa.DataType) -> pa.DataType:
    """Returns the type in which Spark gets a column. Every field is nullable, as in Spark's own file sources."""
    if kind.equals(_VARIANT, check_metadata=True):
        return _SPARK_VARIANT
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, for_spark(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(for_spark(kind.key_type), for_spark(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(pa.field("element", for_spark(kind.value_type)))
    if kind == pa.uuid() or pa.types.is_time(kind):
        return pa.string()
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return pa.int64()
    return pa.binary() if pa.types.is_fixed_size_binary(kind) else kind


def spark_schema(columns: pa.Schema) -> StructType:
    converted = pa.schema([(field.name, for_spark(field.type)) for field in columns])
    return from_arrow_schema(converted, prefer_timestamp_ntz=True)


def convert(array: pa.Array) -> pa.Array:
    """Returns an array in the type of `for_spark`. It must not be a slice."""
    kind, target = array.type, for_spark(array.type)
    if pa.types.is_struct(kind):
        fields = [convert(array.field(field.name)) for field in target]
        return pa.Array.from_buffers(target, len(array), array.buffers()[:1], children=fields)
    if pa.types.is_map(kind) or pa.types.is_list(kind):
        values = convert(array.values)
        if pa.types.is_map(kind):
            values = pa.StructArray.from_arrays(values.flatten(), fields=[target.key_field, target.item_field])
        return pa.Array.from_buffers(target, len(array), array.buffers()[:2], children=[values])
    return _uuid_text(array.storage) if kind == pa.uuid() else array.cast(target)


def _uuid_text(array: pa.Array) -> pa.Array:
    valid, data = array.buffers()
    digits = pa.py_buffer(memoryview(data or b"").hex().encode())
    text = pa.Array.from_buffers(pa.binary(32), len(array), [valid, digits]).cast(pa.binary())
    groups = [pc.binary_slice(text, start, stop) for start, stop in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32))]
    return pc.binary_join_element_wise(*groups, b"-").cast(pa.string())
