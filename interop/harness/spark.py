"""Spark with the Iceberg runtime, on loopback."""

import os
import re
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyspark
from pyspark.sql import SparkSession

from interop.harness import paths
from interop.harness.nilas import Nilas
from interop.harness.process import LOOPBACK

# Short queries end before the optimising compiler would pay off, and the classes need no verifying.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"

_LOCAL_SETTING = re.compile(r"fs\.(?!s3a\.|azure\.|adl\.|ftp\.)|file\.|io\.|hadoop\.tmp\.")


def class_path(*first: Path) -> str:
    jars = paths.tool("jars/iceberg-spark-runtime-4.1_2.13.jar"), paths.tool("jars/sqlite-jdbc.jar")
    return os.pathsep.join(map(str, (*first, *jars)))


def _hadoop_defaults(directory: Path) -> Path:
    """Returns a class path entry that hides Hadoop's thousand defaults for clusters, which every scan serializes."""
    directory.mkdir(exist_ok=True)
    (jar,) = (Path(pyspark.__file__).parent / "jars").glob("hadoop-client-api-*.jar")
    with zipfile.ZipFile(jar) as archive:
        for name in "core-default.xml", "mapred-default.xml", "yarn-default.xml":
            settings = ElementTree.fromstring(archive.read(name))
            settings[:] = [setting for setting in settings if _LOCAL_SETTING.match(setting.findtext("name", ""))]
            ElementTree.ElementTree(settings).write(directory / name)
    return directory


def start(directory: Path, overrides: Mapping[str, str] | None = None) -> SparkSession:
    os.environ.update(SPARK_LOCAL_IP=LOOPBACK, SPARK_LOCAL_HOSTNAME=LOOPBACK, PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.master": "local[2]",
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.driver.memory": "2g",
        "spark.driver.extraClassPath": class_path(_hadoop_defaults(directory / "hadoop")),
        "spark.driver.extraJavaOptions": f"{JAVA_OPTIONS} -Xms1g -XX:ReservedCodeCacheSize=256m -Duser.timezone=UTC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.ui.explainMode": "simple",
        "spark.log.level": "ERROR",
        "spark.local.dir": str(directory),
        "spark.sql.warehouse.dir": str(directory / "warehouse"),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.artifact.isolation.enabled": "false",
    }
    return SparkSession.builder.config(map={**settings, **(overrides or {})}).getOrCreate()


def attach(shared: SparkSession, nilas: Nilas) -> SparkSession:
    """Returns a session whose current catalog is that of `nilas`: the embedded one, or a REST one.

    The catalog is named `default`, so a table in the namespace of that name is `default.default.name`.
    """
    settings = {"cache-enabled": "false", "io-impl": "org.apache.iceberg.hadoop.HadoopFileIO"}
    if nilas.config.get("type") == "rest":
        settings |= nilas.config
    else:
        nilas.warehouse.mkdir(exist_ok=True)
        settings |= {
            "type": "jdbc",
            "uri": f"jdbc:sqlite:{nilas.warehouse}/catalog.db?busy_timeout=30000",
            "jdbc.schema-version": "V1",
            "clients": "1",
            "warehouse": nilas.warehouse.as_uri(),
        }
    session = shared.newSession()
    session.conf.set("spark.sql.catalog.default", "org.apache.iceberg.spark.SparkCatalog")
    for key, value in settings.items():
        session.conf.set(f"spark.sql.catalog.default.{key}", value)
    session.conf.set("spark.sql.defaultCatalog", "default")
    return session


def java_table(session: SparkSession, name: str) -> Any:
    """Loads a table in Iceberg's Java library, for what Spark's SQL cannot do."""
    jvm: Any = session._jvm
    # Catalogs are looked up in the settings of the thread's active session.
    jvm.org.apache.spark.sql.SparkSession.setActiveSession(session._jsparkSession)
    return jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(session._jsparkSession, f"default.{name}")
