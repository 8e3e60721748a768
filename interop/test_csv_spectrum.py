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


@pytest.fixture(params=CASES)
def case(request, testdata, tmp_path):
    """Returns a file and its rows. Checkouts may turn CRLF into LF, so the cases named for it get it back."""
    name = request.param
    text = (testdata / "csv" / f"{name}.csv").read_bytes()
    if name.endswith("_crlf"):
        text = text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    file = tmp_path / f"{name}.csv"
    file.write_bytes(text)
    return file, json.loads((testdata / "csv" / f"{name}.json").read_bytes())


def test_every_case_is_listed(testdata):
    assert sorted(file.stem for file in (testdata / "csv").glob("*.csv")) == sorted(CASES)


def test_values_arrive_as_text(nilas, case):
    file, want = case
    columns = ", ".join(f'"{column}" string' for column in want[0])
    nilas.run("ingest", "db.t", file, "--schema", columns)
    assert nilas.table("db.t").scan().to_arrow().to_pylist() == want


def test_inferred_types_keep_the_values(nilas, case):
    file, want = case
    got = nilas.scan(file).to_pylist()
    # A quoted empty field among numbers is null.
    assert [{column: "" if value is None else str(value) for column, value in row.items()} for row in got] == want
