"""PyIceberg reads what PostgreSQL holds, after the real Debezium has captured it and Nilas has replicated it.

The database's setup, the connector's settings and the commands are those of docs/recipes/postgres.md.
"""

import json
import random
import shlex
import time
import uuid
from datetime import UTC, date, datetime
from datetime import time as time_of_day
from decimal import Decimal

from interop.harness import debezium

ODD = '"Odd.name/é"'
TABLES = {
    "public_orders": "orders",
    "public_customers": "customers",
    "public_kinds": "kinds",
    "public_lines": "lines",
    "eu_lines": "eu.lines",
    "public_Odd_x2Ename_x2Fé": ODD,
}
PARTITIONS = {"public.customers": 3, "public.kinds": 1, "public.lines": 2, "eu.lines": 2, "public.Odd.name__": 1}
PARTITIONS |= {"public.orders": 1, "public.audit": 1, "transaction": 1, "message": 1}

SNAPSHOT = """
CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, bio text, photo bytea, visits int, score real);
ALTER TABLE customers ALTER bio SET STORAGE EXTERNAL, ALTER photo SET STORAGE EXTERNAL;
INSERT INTO customers
  SELECT n, 'name ' || n, repeat(md5(n::text), 100), decode(repeat(md5(n::text), 200), 'hex'), n, n / 4.0
  FROM generate_series(1, 30) n;

CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE kinds (id uuid PRIMARY KEY, d date, t time, ts timestamp, ms timestamp(3), tz timestamptz,
  price numeric(10, 2), yes bool, small smallint DEFAULT 7, f float8, tags text[], mood mood, ip inet);
INSERT INTO kinds VALUES
  (gen_random_uuid(), '2024-01-02', '12:34:56.789012', '2024-01-02 03:04:05.678901', '1960-01-02 03:04:05.678',
    '2024-01-02 03:04:05.678901+02', -12.34, true, NULL, 0.1, '{a,NULL,"b c"}', 'glad', '10.0.0.1'),
  (gen_random_uuid(), 'infinity', NULL, '-infinity', 'infinity', 'infinity',
    0, false, 1, '-Infinity', '{}', NULL, NULL);

CREATE TABLE lines (order_id bigint, line int, qty int, PRIMARY KEY (order_id, line));
INSERT INTO lines SELECT n / 3, n % 3, n FROM generate_series(0, 20) n;
CREATE TABLE audit (n int, what text);
ALTER TABLE audit REPLICA IDENTITY FULL;
INSERT INTO audit VALUES (1, 'first');
"""

STEPS = [
    # The large values stay as they are, so the log lacks them. A key change may move its row to another partition.
    """
    UPDATE customers SET visits = visits + 1 WHERE id % 2 = 0;
    UPDATE customers SET id = id + 100 WHERE id % 3 = 0;
    DELETE FROM customers WHERE id % 5 = 0;
    UPDATE customers SET bio = NULL WHERE id = 7;
    INSERT INTO customers (id, name, bio) VALUES (31, 'new', repeat('ü', 5000)), (32, 'short', 'bio');
    UPDATE customers SET name = 'newer' WHERE id = 31;
    INSERT INTO audit VALUES (2, 'second'), (2, 'second');
    UPDATE audit SET what = 'changed' WHERE n = 1;
    """,
    f"""
    BEGIN;
    INSERT INTO lines VALUES (50, 0, 1);
    TRUNCATE lines;
    INSERT INTO lines VALUES (1, 1, 5), (60, 0, 6), (60, 1, 7);
    COMMIT;
    UPDATE lines SET line = 9 WHERE order_id = 60 AND line = 0;
    DELETE FROM lines WHERE order_id = 1;
    CREATE SCHEMA eu;
    CREATE TABLE eu.lines (id text PRIMARY KEY, amount numeric(6, 2));
    INSERT INTO eu.lines VALUES ('a', 1.5), ('b', NULL), ('', 0);
    CREATE TABLE {ODD} ("Id" int PRIMARY KEY, "a b" text);
    INSERT INTO {ODD} VALUES (1, 'x');
    INSERT INTO kinds (id, d, ts, ms, tz) VALUES (gen_random_uuid(), '-infinity', 'infinity', '-infinity', '-infinity');
    UPDATE kinds SET yes = NOT yes;
    """,
    """
    ALTER TABLE customers ADD tier text NOT NULL DEFAULT 'basic', ADD note text;
    UPDATE customers SET tier = 'gold', note = 'rich' WHERE id = 1;
    ALTER TABLE customers ALTER visits TYPE bigint, ALTER score TYPE float8;
    UPDATE customers SET visits = 5000000000, score = 0.1 WHERE id = 2;
    ALTER TABLE eu.lines ALTER amount TYPE numeric(12, 2);
    UPDATE eu.lines SET amount = 1234567890.12 WHERE id = 'b';
    ALTER TABLE lines DROP qty;
    INSERT INTO lines VALUES (70, 0);
    DELETE FROM audit WHERE n = 2;
    """,
]

ENDS = {"infinity": "9999-12-31T23:59:59.999999", "-infinity": "0001-01-01T00:00:00"}
READERS = {
    "bytea": lambda text: bytes.fromhex(text[2:]),
    "uuid": uuid.UUID,
    "date": lambda text: date.fromisoformat(ENDS.get(text, text)[:10]),
    "time": time_of_day.fromisoformat,
    "timestamp": lambda text: datetime.fromisoformat(ENDS.get(text, text)),
    "timestamptz": lambda text: datetime.fromisoformat(ENDS.get(text, text)).replace(tzinfo=UTC),
    "float4": float,
    "float8": float,
}


def held(postgres, database, table):
    """Returns a table's rows as Python's values, with infinite dates and times as the type's ends."""
    columns = f"SELECT attname, typname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = '{table}'"
    types = dict(line.split("|") for line in postgres.execute(columns + "::regclass", database).splitlines())
    lines = postgres.execute(f"SELECT row_to_json(whole) FROM {table} whole", database).splitlines()
    rows = [json.loads(line, parse_float=Decimal) for line in lines]
    same = READERS.get
    return [{k: same(types[k])(v) if v is not None and same(types[k]) else v for k, v in row.items()} for row in rows]


def assert_replica(nilas, namespace, postgres, database):
    assert {name for _, name in nilas.pyiceberg().list_tables(namespace)} == {*TABLES, "public_audit"}
    for name, source in TABLES.items():
        want, table = held(postgres, database, source), nilas.table(f"{namespace}.{name}")
        key = sorted(table.schema().identifier_field_names())
        # A column that the source has dropped stays in the table.
        got = table.scan().to_arrow().select(list(want[0])).to_pylist()
        got, want = (sorted(rows, key=lambda row, key=key: [row[k] for k in key]) for rows in (got, want))
        assert got == want, f"{namespace}.{name}"

    log = nilas.table(f"{namespace}.public_audit").scan().to_arrow().to_pylist()
    log.sort(key=lambda row: (row["__offset"], row["__op"] != "-U"))
    rows = []
    for change in log:
        (rows.remove if change["__op"] in ("d", "-U") else rows.append)({"n": change["n"], "what": change["what"]})
    assert rows == held(postgres, database, "audit")
    assert [change["__op"] for change in log] == ["r", "c", "c", "-U", "u", "d", "d"]


def test_a_database_is_replicated_through_kills(nilas, postgres, kafka, tmp_path):
    database, rng = postgres.create_database(), random.Random(1)
    setup, changes = debezium.recipe("sql")
    postgres.execute(setup + SNAPSHOT, database)
    for topic, partitions in PARTITIONS.items():
        kafka.create(f"{database}.{topic}", partitions)
    kafka.create(f"__debezium-heartbeat.{database}")
    command, check = (
        shlex.split(block.replace("kafka://localhost:9092/shop", kafka.url(database)))[1:]
        for block in debezium.recipe("sh")
    )
    naming = command[3:]
    settings = {key: debezium.connector()[key] for key in ("database.user", "database.password")}
    settings |= {"heartbeat.interval.ms": "1000", "provide.transaction.metadata": "true"}

    with debezium.capture(tmp_path / "debezium", postgres, database, kafka.address, settings) as engine:
        postgres.execute(changes, database)
        for step in STEPS:
            with nilas.start(*command, "--commit-every", "100ms", "--commit-rows", 7, "--json") as child:
                try:
                    postgres.execute(step, database)
                    for _ in range(3):
                        line = child.stdout.readline()
                        assert b"rows_added" in line, child.stderr.read().decode()
                    time.sleep(rng.uniform(0, json.loads(line)["seconds"]))
                finally:
                    child.kill()
            # Debezium asks the database for a column's default when it meets the column, so it must not lag too far.
            engine.catch_up()

    nilas.run(*command, "--until-end", "--commit-rows", 7)
    assert [nilas.run(*check).stdout] == debezium.recipe("text")
    assert_replica(nilas, "shop", postgres, database)

    # The same messages from a file, in one commit for each table and in many.
    for namespace, flags in {"whole": [], "v3": ["--format-version", 3, "--commit-rows", 25]}.items():
        for _ in range(2):
            nilas.run("replicate", namespace, engine.messages, *naming, *flags)
        assert_replica(nilas, namespace, postgres, database)
