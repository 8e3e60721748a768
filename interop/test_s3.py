"""Compaction on a real S3 server, with requests counted on the wire."""

import itertools
from collections import Counter

import pyarrow as pa
import pytest
from pyarrow import fs

from interop.harness import telemetry
from interop.harness.proxy import Fault
from interop.harness.rows import assert_same_rows

BUDGET = 256 << 20


def load(nilas, files, rows, *definition):
    """Returns the rows, and the size of each data file by its path in a request."""
    parts = [telemetry.generate(rows, seed) for seed in range(files)]
    for part in parts:
        nilas.ingest("db.t", part, "--sort-by", telemetry.SORT_BY, *definition)
    tasks = nilas.table("db.t").scan().plan_files()
    return pa.concat_tables(parts), {t.file.file_path.removeprefix("s3:/"): t.file.file_size_in_bytes for t in tasks}


def digest(duck, rows):
    return duck.from_arrow(rows).aggregate(f"count(*), sum(hash({', '.join(rows.column_names)}))").fetchall()


def compact_within_two_gets(nilas, proxy, inputs, *flags):
    proxy.requests.clear()
    done = nilas.run("compact", "db.t", "--json", *flags)
    report, requests = done.json(), [r for r in proxy.requests if r.path in inputs]
    assert report["files_removed"] == len(inputs)
    assert {r.method for r in requests} == {"GET"}
    gets = Counter(r.path for r in requests)
    assert gets.keys() == inputs.keys()
    assert max(gets.values()) <= 2
    assert report["io"]["data_gets"] == len(requests)
    assert list(nilas.spill.iterdir()) == []
    return done


def test_two_gets_for_inputs_larger_than_the_budget(nilas_s3, s3_proxy, duck):
    want, inputs = load(nilas_s3, 24, 250_000)
    assert sum(inputs.values()) > BUDGET
    done = compact_within_two_gets(nilas_s3, s3_proxy, inputs, "--memory", BUDGET)
    assert done.peak_rss <= BUDGET
    assert sum(r.sent for r in s3_proxy.requests if r.path in inputs) < 1.1 * sum(inputs.values())
    assert digest(duck, nilas_s3.table("db.t").scan().to_arrow()) == digest(duck, want)


@pytest.mark.parametrize(
    "setting",
    ["write.parquet.row-group-size-bytes=262144", "nilas.column-order=schema", "write.parquet.page-row-limit=20"],
)
def test_two_gets_for_inputs_in_other_layouts(setting, nilas_s3, s3_proxy, duck):
    want, inputs = load(nilas_s3, 4, 50_000, "--set", setting)
    compact_within_two_gets(nilas_s3, s3_proxy, inputs)
    assert digest(duck, nilas_s3.table("db.t").scan().to_arrow()) == digest(duck, want)


def test_two_gets_for_unsorted_files_of_another_writer(nilas_s3, s3_proxy, duck):
    first, _ = load(nilas_s3, 1, 50_000)
    table, more = nilas_s3.table("db.t"), [telemetry.generate(50_000, seed) for seed in (1, 2)]
    for part in more:
        table.append(part)
    inputs = {t.file.file_path.removeprefix("s3:/"): t.file.file_size_in_bytes for t in table.scan().plan_files()}
    compact_within_two_gets(nilas_s3, s3_proxy, inputs)
    got = nilas_s3.table("db.t").scan().to_arrow()
    assert digest(duck, got) == digest(duck, pa.concat_tables([first, *more]))
    keys = got.select(telemetry.SORT_BY.split(", "))
    assert_same_rows(keys, keys.sort_by([(name, "ascending") for name in keys.column_names]), ordered=True)


def test_a_stream_cut_half_way_resumes(nilas_s3, s3_proxy, duck):
    want, inputs = load(nilas_s3, 4, 100_000)
    s3_proxy.requests.clear()

    def gets(path):
        return [r for r in s3_proxy.requests if r.path == path]

    s3_proxy.fault = lambda r: Fault.CUT if r.path in inputs and len(gets(r.path)) == 1 else None
    report = nilas_s3.json("compact", "db.t")

    def start(request):
        return int(request.headers.get("range", "bytes=0-").removeprefix("bytes=").split("-")[0])

    for path, size in inputs.items():
        _, cut, resumed = gets(path)
        assert size // 4 < cut.sent < size
        assert start(resumed) == start(cut) + cut.sent
        assert "if-match" in resumed.headers
    assert (report["io"]["data_gets"], report["io"]["resumes"]) == (2 * len(inputs), len(inputs))
    assert digest(duck, nilas_s3.table("db.t").scan().to_arrow()) == digest(duck, want)


def test_a_storage_error_at_any_request_leaves_the_table_unchanged(nilas_s3, s3, s3_proxy, duck):
    want, _ = load(nilas_s3, 2, 30_000)
    table = nilas_s3.table("db.t")

    def stored():
        below = fs.FileSelector(table.location().removeprefix("s3://"), recursive=True)
        return {info.path for info in s3.filesystem().get_file_info(below) if info.is_file}

    before, failures = stored(), 0
    for nth in itertools.count():
        s3_proxy.requests.clear()
        s3_proxy.fault = lambda _, nth=nth: Fault.FORBID if len(s3_proxy.requests) == nth else None
        done = nilas_s3.run("compact", "db.t", code=None)
        s3_proxy.fault = lambda _: None
        if done.code == 0:
            break
        failures += 1
        assert done.code == 1
        assert s3_proxy.requests[nth].path in done.stderr
        assert nilas_s3.table("db.t").metadata_location == table.metadata_location
        assert stored() == before
    assert failures >= 12
    assert len(nilas_s3.data_files("db.t")) == 1
    assert digest(duck, nilas_s3.table("db.t").scan().to_arrow()) == digest(duck, want)


def test_wrong_keys_give_one_error_without_them(nilas_s3):
    nilas_s3.flags.append("--config=s3.secret-access-key=not-the-secret")
    failed = nilas_s3.run("create", "db.t", "--schema", "id long", code=1)
    assert "s3://" in failed.stderr
    assert "not-the-secret" not in failed.stderr
