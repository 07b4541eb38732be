"""The schema as a file, and what its features say about how columns are read."""

import re
from dataclasses import asdict
from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from ..errors import InputError
from ..reading import Column
from ..settings.reading import Kind
from ..support.files import Path, write

SCHEMA = "schema.pbtxt"
DATETIME = "datetime"
SPELLINGS = (
    "decimal",
    "date_order",
    "date_format",
    "boolean",
    "last_year",
    "unit",
    "null",
    "clock",
)
RETIRED = (schema_pb2.DEPRECATED, schema_pb2.DISABLED, schema_pb2.PLANNED, schema_pb2.DEBUG_ONLY)


def read_schema(path: Path) -> schema_pb2.Schema:
    try:
        return text_format.Parse(path.read_bytes(), schema_pb2.Schema())
    except text_format.ParseError as error:
        raise InputError(f"{path} is not a valid schema: {error}") from None


def format_schema(schema: schema_pb2.Schema) -> str:
    return text_format.MessageToString(schema, as_utf8=True)


def write_schema(path: Path, schema: schema_pb2.Schema) -> None:
    write(path, format_schema(schema))


def annotate(feature: schema_pb2.Feature, column: Column) -> None:
    """Records in tags what TFDV's types cannot say."""
    plain, given = asdict(Column(column.name, column.kind)), asdict(column)
    tags = [DATETIME] if column.kind == "datetime" else []
    tags += [f"{key}={given[key]}" for key in SPELLINGS if given[key] != plain[key]]
    if tags:
        feature.annotation.tag.extend(tags)


def list_active_features(schema: schema_pb2.Schema) -> list[schema_pb2.Feature]:
    return [f for f in schema.feature if not f.deprecated and f.lifecycle_stage not in RETIRED]


def as_column(feature: schema_pb2.Feature) -> Column:
    tags = dict(tag.partition("=")[::2] for tag in feature.annotation.tag)
    if feature.type == schema_pb2.BYTES:
        return Column(feature.name, "text", null=tags.get("null"))
    spellings: dict[str, Any] = {key: tags[key] for key in SPELLINGS if key in tags}
    if "last_year" in tags:
        if not re.fullmatch(r"[12]\d{3}", tags["last_year"]):
            raise InputError(f'In the schema, the last_year of "{feature.name}" is not a year.')
        spellings["last_year"] = int(tags["last_year"])
    kind: Kind = "datetime" if DATETIME in tags else "number"
    return Column(feature.name, kind, feature.type == schema_pb2.INT, **spellings)
