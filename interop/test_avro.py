"""Nilas loads from a real broker what fastavro has encoded, and PyIceberg reads the values that went in."""

import datetime as dt
import json
import math
import uuid
from decimal import Decimal

import pytest

from interop.harness import connect, debezium, process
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


SNAPSHOT = """
CREATE TABLE people (id int PRIMARY KEY, bio text, photo bytea, visits int, score real);
ALTER TABLE people ALTER bio SET STORAGE EXTERNAL, ALTER photo SET STORAGE EXTERNAL;
INSERT INTO people SELECT i, repeat('b', 3000), decode(repeat('ab', 3000), 'hex'), i, 0.1 FROM generate_series(1, 3) i;
CREATE TABLE kinds (id uuid PRIMARY KEY, d date, t time, ts timestamp, tz timestamptz, n numeric(10, 2), free numeric,
  j jsonb, s smallint, f float8, tags text[], p point);
INSERT INTO kinds VALUES ('00000000-0000-0000-0000-000000000001', '2024-01-02', '12:34:56.789012',
  '2024-01-02 03:04:05.678901', '2024-01-02 03:04:05+02', -12.34, 1.23456, '{"a":1}', 1, 1e300, '{a,NULL}', '(1,2)');
CREATE TABLE lines (id int PRIMARY KEY);
"""
CHANGES = """
UPDATE people SET visits = 7 WHERE id = 1; UPDATE people SET id = 30 WHERE id = 3; DELETE FROM people WHERE id = 2;
ALTER TABLE people ADD credit numeric(5, 2) NOT NULL DEFAULT 2.5, ALTER visits TYPE bigint, ALTER score TYPE float8;
INSERT INTO people (id, visits) VALUES (5, 5000000000);
INSERT INTO kinds (id, d, ts, tz, f)
  VALUES ('00000000-0000-0000-0000-000000000002', 'infinity', '-infinity', 'infinity', 'Infinity');
INSERT INTO lines VALUES (1), (2); TRUNCATE lines; INSERT INTO lines VALUES (3);
"""


def test_debezium_events_give_the_same_tables_in_avro_as_in_json(nilas, kafka, registry, postgres, tmp_path):
    database = postgres.create_database()
    postgres.execute(SNAPSHOT, database)
    with debezium.capture(tmp_path / "debezium", postgres, database) as engine:
        postgres.execute(CHANGES, database)
        engine.catch_up()
    converter, tables = connect.AvroConverter(registry), ("people", "kinds", "lines")
    for table in tables:
        kafka.create(f"{database}.public.{table}")
    kafka.send(
        {"topic": m["topic"], "key": converter.convert(m["key"]), "value": converter.convert(m["payload"])}
        for m in map(json.loads, engine.messages.read_text().splitlines())
        if ".public." in m["topic"]
    )
    nilas.run("replicate", "json", engine.messages)
    nilas.run("replicate", "avro", kafka.url(f"{database}.public.*"), "--until-end", *registry.config())

    for table in tables:
        assert nilas.table(f"avro.{table}").schema() == nilas.table(f"json.{table}").schema()
        assert rows_of(nilas, f"avro.{table}") == rows_of(nilas, f"json.{table}")
    people = [(row["id"], row["visits"], row["credit"], row["photo"]) for row in rows_of(nilas, "avro.people")]
    assert people == [(1, 7, 2.5, b"\xab" * 3000), (5, 5_000_000_000, 2.5, None), (30, 3, 2.5, b"\xab" * 3000)]
    kinds = [(row["d"], row["n"], row["free"]) for row in rows_of(nilas, "avro.kinds")]
    assert kinds == [(dt.date(2024, 1, 2), Decimal("-12.34"), "1.23456"), (dt.date.max, None, None)]
    assert [row["id"] for row in rows_of(nilas, "avro.lines")] == [3]
