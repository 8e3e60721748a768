"""Scans and compaction on Spark. Spark does the distributing, and the executors run the `nilas` binary."""

from nilas_spark._binary import NilasError
from nilas_spark._compact import Report, compact
from nilas_spark._source import register

__all__ = ["NilasError", "Report", "compact", "register"]
