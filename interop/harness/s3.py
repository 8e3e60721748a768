"""SeaweedFS as a real S3 server on loopback."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from interop.harness import paths, process
from interop.harness.process import LOOPBACK

ACCESS_KEY, SECRET_KEY, REGION, BUCKET = "test-access-key", "test-secret-key", "us-east-1", "bucket"
# Seconds. A new server is slow to take its first writes, and pyarrow would give up after three.
TIMEOUT = 60


@dataclass(frozen=True)
class S3:
    port: int

    def filesystem(self) -> fs.S3FileSystem:
        return fs.S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region=REGION,
            endpoint_override=f"http://{LOOPBACK}:{self.port}",
            allow_bucket_creation=True,
            request_timeout=TIMEOUT,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )

    def config(self, port: int | None = None) -> dict[str, str]:
        """Returns the settings of a new, empty warehouse, reached directly or through a proxy's port."""
        return {
            "warehouse": f"s3://{BUCKET}/{uuid.uuid4().hex}",
            "s3.endpoint": f"http://{LOOPBACK}:{port or self.port}",
            "s3.region": REGION,
            "s3.request-timeout": str(TIMEOUT),
            "s3.access-key-id": ACCESS_KEY,
            "s3.secret-access-key": SECRET_KEY,
        }


@contextmanager
def serve(directory: Path) -> Iterator[S3]:
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    # By default a bucket gets seven volumes, and a new server waits 15 seconds after the first.
    (directory / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\n")
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, process.free_ports(len(names)), strict=True))
    command = [
        paths.tool("programs/bin/weed"),
        "server",
        f"-dir={directory}",
        f"-ip={LOOPBACK}",
        f"-ip.bind={LOOPBACK}",
        "-master.telemetry=false",
        "-master.peers=none",
        "-master.volumeSizeLimitMB=8192",
        "-volume.max=64",
        "-volume.minFreeSpace=100MiB",
        "-filer.localSocket=filer.sock",
        "-s3",
        "-s3.config=s3.json",
        f"-s3.ip.bind={LOOPBACK}",
        "-s3.localSocket=s3.sock",
        "-s3.port.iceberg=0",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    s3 = S3(ports["s3.port"])

    def writable() -> None:
        files = s3.filesystem()
        files.create_dir(BUCKET)
        with files.open_output_stream(f"{BUCKET}/ready") as out:
            out.write(bytes(4096))

    with process.server(command, directory, writable):
        yield s3
