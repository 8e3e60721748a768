"""Other engines read what ordinary change events leave in a table."""

import base64
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

UNAVAILABLE = "__debezium_unavailable_value"
KEY = {"field": "id", "type": "int32"}


def temporal(field, type, name, **more):
    return {"field": field, "type": type, "name": f"io.debezium.time.{name}", "optional": True, **more}


def decimal(field, precision, scale, **more):
    parameters = {"scale": str(scale), "connect.decimal.precision": str(precision)}
    name = "org.apache.kafka.connect.data.Decimal"
    return {"field": field, "type": "bytes", "name": name, "parameters": parameters, **more}


def unscaled(n):
    return base64.b64encode(n.to_bytes(8, signed=True)).decode()


def event(fields, lsn, op, after=None, before=None):
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]}
    source = {"connector": "postgresql", "lsn": lsn, "ts_ms": lsn}
    return json.dumps({"schema": schema, "payload": {"before": before, "after": after, "source": source, "op": op}})


def apply(nilas, events, *flags):
    args = ["upsert", "db.t", "-", "--key", "id", "--input-format", "debezium-json", "--evolve-schema", *flags]
    nilas.run(*args, stdin="\n".join(events) + "\n")


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


@pytest.mark.parametrize("version", [2, 3])
def test_a_table_follows_its_source_through_ordinary_events(nilas, spark, version):
    big = {"field": "big", "type": "string", "optional": True}
    first = [KEY, big, decimal("price", 5, 2), decimal("cost", 5, 2)]
    wider = [{"field": "id", "type": "int64"}, big, decimal("price", 9, 2), decimal("cost", 9, 4)]
    grown = [
        *wider,
        {"field": "tier", "type": "string", "default": "basic"},
        {"field": "rate", "type": "double", "default": 1},
        decimal("fee", 4, 1, default=unscaled(25)),
        temporal("due", "int32", "Date", optional=False, default=1),
        temporal("at", "int64", "MicroTimestamp", optional=False, default=1_500_000),
    ]
    cents = {"price": unscaled(150), "cost": unscaled(250)}
    given = {"tier": "gold", "rate": 0.5, "fee": unscaled(1), "due": 2, "at": 2}
    events = [
        event(first, 1, "c", {"id": 9, "big": "truncated", **cents}),
        event(first, 2, "t"),
        event(first, 3, "c", {"id": 1, "big": "one", **cents}),
        event(first, 4, "c", {"id": 2, "big": "two", **cents}),
        event(first, 5, "u", {"id": 1, "big": UNAVAILABLE, **cents}),
        event(wider, 6, "d", before={"id": 2}),
        event(wider, 6, "c", {"id": 2**40, "big": UNAVAILABLE, "price": unscaled(10**8), "cost": unscaled(1)}),
        event(grown, 7, "c", {"id": 3, "big": None, **cents, **given}),
    ]
    apply(nilas, events, "--format-version", version, "--commit-rows", 1, "--partition-by", "bucket(2, id)")

    names = ["id", "big", "price", "cost", "tier", "rate", "fee", "due", "at"]
    defaults = ["basic", 1.0, Decimal("2.5"), date(1970, 1, 2), datetime.fromisoformat("1970-01-01T00:00:01.5")]
    own = ["gold", 0.5, Decimal("0.1"), date(1970, 1, 3), datetime.fromisoformat("1970-01-01T00:00:00.000002")]
    want = [
        dict(zip(names, row, strict=True))
        for row in [
            [1, "one", Decimal("1.5"), Decimal("2.5"), *defaults],
            [3, None, Decimal("1.5"), Decimal("0.025"), *own],
            [2**40, "two", Decimal(10**6), Decimal("0.0001"), *defaults],
        ]
    ]
    assert by_id(nilas.table("db.t").scan().to_arrow().to_pylist()) == want
    assert by_id(spark.sql("SELECT * FROM db.t").toArrow().to_pylist()) == want


def test_infinity_is_the_latest_or_earliest_value_for_every_engine(nilas, spark, duck):
    fields = [
        KEY,
        temporal("day", "int32", "Date"),
        temporal("at", "int64", "MicroTimestamp"),
        temporal("zoned", "string", "ZonedTimestamp"),
    ]
    rows = [
        {"id": 1, "day": -2147472691, "at": -(2**63), "zoned": "-infinity"},
        {"id": 2, "day": 2146033979, "at": 2**63 - 1, "zoned": "infinity"},
    ]
    apply(nilas, [event(fields, row["id"], "c", row) for row in rows])

    ends = [datetime.min, datetime.max]
    want = [{"id": i + 1, "day": at.date(), "at": at, "zoned": at.replace(tzinfo=UTC)} for i, at in enumerate(ends)]
    table = nilas.table("db.t")
    assert by_id(table.scan().to_arrow().to_pylist()) == want
    assert by_id(spark.sql("SELECT * FROM db.t").toArrow().to_pylist()) == want
    later = "day > DATE '2100-01-01' AND \"at\" > TIMESTAMP '2100-01-01' AND zoned > TIMESTAMP '2100-01-01'"
    assert [row.id for row in spark.sql("SELECT id FROM db.t WHERE " + later.replace('"', "`")).collect()] == [2]
    files = [task.file.file_path.removeprefix("file://") for task in table.scan().plan_files()]
    assert duck.execute(f"SELECT id, year(day) FROM read_parquet(?) WHERE {later}", [files]).fetchall() == [(2, 9999)]


@pytest.mark.parametrize("version", [2, 3])
def test_a_partition_that_lags_has_a_truncate_and_half_of_each_key_change(nilas, kafka, spark, version):
    topic, fields = f"lagging-{version}", [KEY, {"field": "big", "type": "string", "optional": True}]
    command = ["upsert", "db.t", kafka.create(topic, 2), "--key", "id", "--input-format", "debezium-json"]
    partitions = [[], []]

    def send(lsn, op, id, big=None, **other):
        rows = {"before": {"id": id}} if op == "d" else {"after": {"id": id, "big": big}}
        headers = {f"__debezium.{name}": json.dumps({"id": key}) for name, key in other.items()}
        partitions[id % 2].append({"key": {"id": id}, "value": event(fields, lsn, op, **rows), "headers": headers})

    def move(lsn, old, new):
        send(lsn, "d", old, newkey=new)
        send(lsn, "c", new, UNAVAILABLE, oldkey=old)

    send(1, "c", 1, "truncated")
    send(2, "c", 2, "truncated")
    partitions[0].append({"value": event(fields, 3, "t")})
    send(4, "c", 3, "three")
    move(5, 3, 4)
    send(6, "c", 6, "older")
    send(7, "u", 6, "newer")
    move(8, 6, 7)
    send(9, "c", 9, "nine")

    for partition in (1, 0):
        kafka.send({"topic": topic, "partition": partition, **message} for message in partitions[partition])
        nilas.run(*command, "--until-end", "--format-version", version)
        # The first commit has written the row of key 3 only to delete it.
        want = [(1, "truncated"), (7, None), (9, "nine")] if partition else [(4, "three"), (7, "newer"), (9, "nine")]
        want = [{"id": id, "big": big} for id, big in want]
        assert by_id(nilas.table("db.t").scan(selected_fields=("id", "big")).to_arrow().to_pylist()) == want
        assert by_id(spark.sql("SELECT id, big FROM db.t").toArrow().to_pylist()) == want
