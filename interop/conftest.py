"""Fixtures. Servers and Spark start once, when a test first needs them."""

import os
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pytest
from pyspark.sql import SparkSession

from interop.harness import clouds, paths, proxy
from interop.harness import duck as duck_peer
from interop.harness import kafka as kafka_server
from interop.harness import postgres as postgres_server
from interop.harness import rest as rest_server
from interop.harness import s3 as s3_server
from interop.harness import spark as spark_peer
from interop.harness.nilas import Nilas

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def testdata() -> Path:
    """The public test files. They are read-only."""
    return paths.public_data()


@pytest.fixture
def nilas(tmp_path: Path) -> Nilas:
    """The command, on an empty embedded catalog."""
    return Nilas(tmp_path)


@pytest.fixture(scope="session")
def shared_spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    session = spark_peer.start(tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()


@pytest.fixture
def spark(shared_spark: SparkSession, nilas: Nilas) -> SparkSession:
    """Spark, reading and writing the catalog of `nilas`."""
    return spark_peer.attach(shared_spark, nilas)


@pytest.fixture
def duck() -> Iterator[duckdb.DuckDBPyConnection]:
    with duck_peer.connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def s3(tmp_path_factory: pytest.TempPathFactory) -> Iterator[s3_server.S3]:
    with s3_server.serve(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3_proxy(s3: s3_server.S3) -> Iterator[proxy.Proxy]:
    with proxy.serve(s3.port) as server:
        yield server


@pytest.fixture
def nilas_s3(tmp_path: Path, s3: s3_server.S3, s3_proxy: proxy.Proxy) -> Nilas:
    """The command, on an embedded catalog whose tables are on S3, behind `s3_proxy`."""
    return Nilas(tmp_path, s3.config(s3_proxy.port))


@pytest.fixture(scope="session")
def gcs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[clouds.Gcs]:
    with clouds.serve_gcs(tmp_path_factory.mktemp("gcs")) as server:
        yield server


@pytest.fixture(scope="session")
def azure(tmp_path_factory: pytest.TempPathFactory) -> Iterator[clouds.Azure]:
    with clouds.serve_azure(tmp_path_factory.mktemp("azure")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres() -> Iterator[postgres_server.Postgres]:
    with postgres_server.serve() as server:
        yield server


@pytest.fixture(scope="session")
def rest(tmp_path_factory: pytest.TempPathFactory) -> Iterator[rest_server.Rest]:
    """One catalog for all tests, so each needs a namespace of its own."""
    with rest_server.serve(tmp_path_factory.mktemp("rest")) as server:
        yield server


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[kafka_server.Kafka]:
    """One broker for all tests, so each needs topics of its own."""
    with kafka_server.serve(tmp_path_factory.mktemp("kafka")) as server:
        yield server
