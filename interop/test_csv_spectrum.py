"""The public CSV cases of quoting and line ends load as their JSON twins say."""

import json

import pytest

CASES = [
    "comma_in_quotes",
    "empty",
    "empty_crlf",
    "escaped_quotes",
    "json",
    "newlines",
    "newlines_crlf",
    "quotes_and_newlines",
    "simple",
    "simple_crlf",
    "utf8",
]


def test_every_case_is_listed(testdata):
    assert sorted(file.stem for file in (testdata / "csv").glob("*.csv")) == sorted(CASES)


@pytest.mark.parametrize("name", CASES)
def test_values_arrive_as_text(nilas, testdata, name):
    want = json.loads((testdata / "csv" / f"{name}.json").read_bytes())
    columns = ", ".join(f'"{column}" string' for column in want[0])
    nilas.run("ingest", "db.t", testdata / "csv" / f"{name}.csv", "--schema", columns)
    assert nilas.table("db.t").scan().to_arrow().to_pylist() == want


@pytest.mark.parametrize("name", CASES)
def test_inferred_types_keep_the_values(nilas, testdata, name):
    want = json.loads((testdata / "csv" / f"{name}.json").read_bytes())
    got = nilas.scan(testdata / "csv" / f"{name}.csv").to_pylist()
    # A quoted empty field among numbers is null.
    assert [{column: "" if value is None else str(value) for column, value in row.items()} for row in got] == want
