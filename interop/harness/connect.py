"""Writes the messages of Kafka Connect's JSON converter in Avro, by the rules of Confluent's converter."""

import base64
import json
from typing import Any

from interop.harness.registry import Registry

PRIMITIVES = {"int8": "int", "int16": "int", "int32": "int", "int64": "long"}
DECIMAL = "org.apache.kafka.connect.data.Decimal"


def avro_type(connect: dict[str, Any], defined: set[str]) -> Any:
    kind, name = connect["type"], connect.get("name")
    avro: Any = {"type": PRIMITIVES.get(kind, kind)}
    avro |= {f"connect.{key}": connect[key] for key in ("name", "version", "parameters", "default") if key in connect}
    if kind == "bytes" and "default" in connect:
        avro["connect.default"] = base64.b64decode(connect["default"]).decode("latin-1")
    if name == DECIMAL:
        given = connect["parameters"]
        precision = int(given.get("connect.decimal.precision", 64))
        avro |= {"logicalType": "decimal", "scale": int(given["scale"]), "precision": precision}
    if kind == "array":
        avro["items"] = avro_type(connect["items"], defined)
    elif kind == "map":
        avro["values"] = avro_type(connect["values"], defined)
    elif kind == "struct" and name in defined:
        avro = name
    elif kind == "struct":
        defined.add(connect["name"])
        fields = [{"name": field["field"], "type": avro_type(field, defined)} for field in connect["fields"]]
        avro |= {"type": "record", "name": name, "fields": fields}
    if not connect["optional"]:
        return avro
    return [avro, "null"] if "default" in connect else ["null", avro]


def avro_value(connect: dict[str, Any], value: Any) -> Any:
    match None if value is None else connect["type"]:
        case "struct":
            return {field["field"]: avro_value(field, value[field["field"]]) for field in connect["fields"]}
        case "array":
            return [avro_value(connect["items"], item) for item in value]
        case "map":
            return {key: avro_value(connect["values"], item) for key, item in value.items()}
        case "bytes":
            return base64.b64decode(value)
        case "float" | "double":
            return float(value)
    return value


class AvroConverter:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._ids: dict[str, int] = {}

    def convert(self, text: str | None) -> bytes | None:
        """Takes a key or a value with its schema."""
        if text is None:
            return None
        message = json.loads(text)
        if (schema := json.dumps(message["schema"])) not in self._ids:
            self._ids[schema] = self._registry.register(avro_type(message["schema"], set()))
        return self._registry.encode(self._ids[schema], avro_value(message["schema"], message["payload"]))
