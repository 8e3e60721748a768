"""Nilas loads from a real broker what fastavro has encoded, and PyIceberg reads the values that went in."""

import datetime as dt
import math
import uuid
from decimal import Decimal

import pytest

from interop.harness import process
from interop.harness import registry as registry_server


@pytest.fixture
def registry():
    with registry_server.serve() as server:
        yield server


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": of} for key, of in fields.items()]}


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


def rows_of(nilas, table):
    rows = nilas.table(table).scan().to_arrow().to_pylist()
    return sorted(rows, key=lambda row: row["id"])


PLACE = record("geo.Place", city="string", height=["null", "int"])
FIRST, LAST = dt.datetime.min, dt.datetime(9999, 12, 31, 23, 59, 59, 999000)

# Each column has its type in Avro, its type in Iceberg, and two values.
COLUMNS = {
    "flag": ("boolean", "boolean", True, False),
    "small": ("int", "int", -(2**31), 2**31 - 1),
    "large": ("long", "long", -(2**63), 2**63 - 1),
    "single": ("float", "float", 3.4028234663852886e38, 1.401298464324817e-45),
    "whole": ("float", "float", 16777218.0, 123456790528.0),
    "double": ("double", "double", -math.inf, 5e-324),
    "digits": ("double", "double", 1.2345678901234567e22, 2.0**63),
    "text": ("string", "string", '007 "é"\n\0😀', ""),
    "data": ("bytes", "binary", bytes(range(256)), b""),
    "pair": ({"type": "fixed", "name": "Pair", "size": 2}, "fixed[2]", b"\0\xff", b"0x"),
    "suit": ({"type": "enum", "name": "Suit", "symbols": ["true", "NA"]}, "string", "NA", "true"),
    "price": (logical("bytes", "decimal", precision=38, scale=9), "decimal(38, 9)", Decimal("-1e-9"), Decimal("9e28")),
    "key": (logical("string", "uuid"), "uuid", uuid.UUID(int=1), uuid.UUID(int=2**128 - 1)),
    "day": (logical("int", "date"), "date", dt.date.min, dt.date.max),
    "clock": (logical("long", "time-micros"), "time", dt.time.min, dt.time.max),
    "at": (logical("long", "timestamp-millis"), "timestamptz", *(t.replace(tzinfo=dt.UTC) for t in (FIRST, LAST))),
    "local": (logical("long", "local-timestamp-micros"), "timestamp", dt.datetime(1969, 12, 31, 1, 2, 3, 4), LAST),
    "tags": ({"type": "array", "items": ["null", "string"]}, "list<string>", ["a", None], []),
    "place": ("geo.Place", None, {"city": "Oslo", "height": None}, {"city": "", "height": 3}),
}


def test_every_type_arrives_as_it_was_written(nilas, kafka, registry):
    optional = {name: ["null", column[0]] for name, column in COLUMNS.items()}
    others = {"counts": {"type": "map", "values": "long"}, "either": ["null", "long", "string"]}
    schema = registry.register(record("Kinds", id="long", **optional, **others), {"place": PLACE})
    sent = [{"id": i} | {name: (*column[2:], None)[i] for name, column in COLUMNS.items()} for i in range(3)]
    url = kafka.create("avro-kinds")
    more = [{"counts": {"a": 1, "": 2}, "either": 7}, {"counts": {}, "either": "7"}, {"counts": {}, "either": None}]
    kafka.produce("avro-kinds", [registry.encode(schema, a | b) for a, b in zip(sent, more, strict=True)])
    nilas.run("ingest", "db.kinds", url, "--until-end", *registry.config())

    fields = nilas.table("db.kinds").schema()
    for name, column in COLUMNS.items():
        assert column[1] in (None, str(fields.find_type(name))), name
    rows = rows_of(nilas, "db.kinds")
    assert [row.pop("counts") for row in rows] == [[("a", 1), ("", 2)], [], []]
    assert [row.pop("either") for row in rows] == [{"long": 7, "string": None}, {"long": None, "string": "7"}, None]
    assert rows == sent


def test_a_stream_follows_a_new_schema_through_an_outage(nilas, kafka, registry):
    key = registry.register(record("Key", id="int"))
    old = registry.register(record("Order", id="int", total="int", gone="string"))
    new = registry.register(record("Order", id="int", total="long", note=["null", "string"]))
    url = kafka.create("avro-orders")

    def send(number, value):
        kafka.send([{"topic": "avro-orders", "key": registry.encode(key, {"id": number}), "value": value}])

    def holds(count):
        return lambda: nilas.run("scan", "db.orders", "--count", code=None).stdout.strip() == str(count)

    for number in (1, 2):
        send(number, registry.encode(old, {"id": number, "total": 5, "gone": "x"}))
    rejects = nilas.directory / "bad.jsonl"
    flags = ["--key", "id", "--evolve-schema", "--commit-every", "200ms", "--rejects", rejects]
    with nilas.start("upsert", "db.orders", url, *flags, *registry.config()) as stream:
        try:
            process.wait_until(holds(2), "the first rows")
            registry.down = True
            send(2, None)
            send(3, registry.encode(new, {"id": 3, "total": 1, "note": "cut"})[:-1])
            for number in (4, 5):
                send(number, registry.encode(new, {"id": number, "total": 2**40, "note": "n"}))
            process.wait_until(lambda: registry.refused > 1, "another try of the registry")
            registry.down = False
            process.wait_until(holds(3), "the rows after the outage")
        finally:
            stream.terminate()
            _, said = stream.communicate()
    assert b"answers again" in said
    assert b"dummy-password" not in said
    assert rows_of(nilas, "db.orders") == [
        {"id": 1, "total": 5, "gone": "x", "note": None},
        *({"id": number, "total": 2**40, "gone": None, "note": "n"} for number in (4, 5)),
    ]
    assert "it ends too soon" in rejects.read_text()
