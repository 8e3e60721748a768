"""Compiles the nilas binary into the wheel. GOOS and GOARCH choose its platform, and NILAS_RELEASE its version."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The binary is static, so one Linux wheel serves glibc and musl.
PLATFORMS = {
    "linux/amd64": "manylinux2014_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux2014_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
}


def package_version() -> str:
    """Returns 1.2.3 for the release v1.2.3. Any other name becomes the local part of version 0."""
    release = os.environ.get("NILAS_RELEASE", "")
    if re.fullmatch(r"v\d+(\.\d+)*", release):
        return release[1:]
    return "0+" + (".".join(re.findall(r"[0-9A-Za-z]+", release)) or "source")


class CompileBinary(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("go"):
            raise SystemExit("Building nilas from source needs Go on PATH. Install Go, or a wheel from `make dist`.")
        module = Path(self.root).parent
        platform = "/".join(subprocess.check_output(["go", "env", "GOOS", "GOARCH"], cwd=module, text=True).split())
        if platform not in PLATFORMS:
            raise SystemExit(f"Nilas runs on {', '.join(PLATFORMS)}, and not on {platform}.")
        self.scratch = tempfile.TemporaryDirectory()
        binary = os.path.join(self.scratch.name, "nilas")
        linker = f"-ldflags=-s -w -X main.release={os.environ.get('NILAS_RELEASE', '')}"
        build = ["go", "build", linker, "-o", binary, "./cmd/nilas"]
        subprocess.run(build, cwd=module, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
        build_data["force_include"] |= {binary: "nilas/bin/nilas", str(module / "LICENSE"): "nilas/LICENSE"}
        build_data.update(pure_python=False, tag=f"py3-none-{PLATFORMS[platform]}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
