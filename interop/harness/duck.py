"""DuckDB, kept off the network."""

import duckdb


def connect(threads: int = 2) -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={"threads": threads, **offline})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection
