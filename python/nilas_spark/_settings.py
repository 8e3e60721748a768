"""The command's global flags, and which of them the driver and the executors get."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from pyspark import TaskContext

from nilas_spark._binary import NilasError

BAD_USAGE = 2

_STORAGE_PREFIXES = ("s3.", "client.", "gcs.", "adls.")
_SECRET_NAME = re.compile(
    r"secret|token|passw(or)?d|passphrase|credential|(access|account|api|private|cryption)[._-]?key|sse\.key|^header\."
    r"|connection-string",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"://[^/]*:.*@|password=", re.IGNORECASE)


def flags(values: Mapping[str, object]) -> list[str]:
    """Spells flags so that no value can be taken for another flag. None leaves one out."""
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


@dataclass(frozen=True)
class Settings:
    """They are part of every task and of command lines, so they must hold no secret."""

    warehouse: str | os.PathLike[str] | None = None
    catalog: str | None = None
    config: Mapping[str, str] = field(default_factory=dict)
    memory: str | int | None = None
    threads: str | int | None = None
    spill_dir: str | None = None

    def __post_init__(self) -> None:
        kms = str(self.config.get("s3.sse.type")).lower() in ("kms", "dsse-kms")
        for key, value in self.config.items():
            if kms and key == "s3.sse.key":  # It only names a key.
                continue
            if _SECRET_NAME.search(key) or _SECRET_VALUE.search(str(value)):
                raise NilasError(
                    f"the setting {key} holds a secret, which Spark would copy into its tasks:"
                    " put it in the environment or in .pyiceberg.yaml instead",
                    BAD_USAGE,
                )

    def for_driver(self) -> list[str]:
        # Compaction sizes its tasks for the memory of the planner.
        chosen = {"warehouse": self.warehouse, "catalog": self.catalog, "memory": self.memory}
        return flags(chosen) + [f"--config={key}={value}" for key, value in self.config.items()]

    def for_executor(self, work: bytes = b"{}") -> list[str]:
        """Returns the flags for a task or split. An executor needs the storage and no catalog.

        The command does not take an endpoint from `work`, which anyone could have written. This `work` is the driver's
        own, so its endpoint is passed on unless another is configured. By default a task keeps to its cores.
        """
        threads, task = self.threads, TaskContext.get()
        if threads is None and task and not os.environ.get("NILAS_THREADS"):
            threads = task.cpus()
        storage = {key: value for key, value in self.config.items() if key.startswith(_STORAGE_PREFIXES)}
        planned = json.loads(work).get("storage", {}).get("endpoint")
        if planned and not (os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT_URL_S3")):
            storage.setdefault("s3.endpoint", planned)
        limits = flags({"memory": self.memory, "threads": threads, "spill-dir": self.spill_dir})
        return limits + [f"--config={key}={value}" for key, value in storage.items()]
