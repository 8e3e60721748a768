"""Sends this package, and on request the binary, to the executors."""

import atexit
import hashlib
import io
import shutil
import tempfile
import zipfile
from functools import cache
from importlib import resources
from pathlib import Path
from weakref import WeakKeyDictionary

from pyspark import SparkContext
from pyspark.sql import SparkSession

_added: WeakKeyDictionary[SparkContext | SparkSession, set[Path]] = WeakKeyDictionary()


def ship(spark: SparkSession, binary: str | None) -> str | None:
    """Returns the name by which executors find their copy of the binary, if there is one.

    Sending the package saves installing it on them, and gives them the driver's version.
    """
    context, package = spark.sparkContext, _package()
    program = _program(binary, Path(binary).stat().st_mtime_ns) if binary else None
    for file in filter(None, [package, program]):
        if _is_new(context, file):
            (context.addPyFile if file == package else context.addFile)(str(file))
        # The tasks of a query see only their session's files, unless artifact isolation is turned off.
        if _is_new(spark, file):
            spark.sql(f'ADD FILE "{file.as_uri()}"')
    return program.name if program else None


def _is_new(owner: SparkContext | SparkSession, file: Path) -> bool:
    files = _added.setdefault(owner, set())
    new = file not in files
    files.add(file)
    return new


@cache
def _package() -> Path:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file in sorted(resources.files("nilas_spark").iterdir(), key=lambda file: file.name):
            if file.name.endswith(".py"):
                archive.writestr(zipfile.ZipInfo(f"nilas_spark/{file.name}"), file.read_bytes())
    return _stage("nilas_spark-{}.zip", content.getvalue())


@cache
def _program(path: str, _modified: int) -> Path:
    return _stage("nilas-{}", Path(path).read_bytes())


def _stage(pattern: str, content: bytes) -> Path:
    """Spark serves a file from where it lies for as long as it runs, and refuses other content under the same name."""
    path = _directory() / pattern.format(hashlib.sha256(content).hexdigest()[:16])
    if not path.exists():
        path.write_bytes(content)
        path.chmod(0o755)
    return path


@cache
def _directory() -> Path:
    directory = tempfile.mkdtemp(prefix="nilas-spark-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)
