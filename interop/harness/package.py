"""Installs the distribution in python/ as its users would, but from no index."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from interop.harness import paths, process

PIP = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir"]
OFFLINE = ["--no-index", "--no-build-isolation"]
# Building a wheel compiles the binary, which needs Go's settings and caches. Tests may change HOME later.
BUILD_ENVIRONMENT = dict(os.environ)


def pip(command: list[str | Path], directory: Path, **settings: str) -> None:
    env = BUILD_ENVIRONMENT | settings
    done = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def wheel(directory: Path, release: str = "") -> Path:
    """Builds a wheel as tools/dist does, but without -trimpath, which would compile every dependency again."""
    command: list[str | Path] = [*PIP, "wheel", *OFFLINE, "--no-deps", "--wheel-dir", directory, paths.ROOT / "python"]
    pip(command, directory, NILAS_RELEASE=release)
    (built,) = directory.glob("nilas-*.whl")
    return built


def install(directory: Path, requirement: str | Path) -> Path:
    """Makes an environment, installs into it, and returns its interpreter.

    It borrows the pinned tools, which satisfy the package's dependencies and do not include the package.
    """
    venv.create(directory, symlinks=True)
    (packages,) = directory.glob("lib/python*/site-packages")
    (packages / "tools.pth").write_text(sysconfig.get_path("purelib"))
    python = directory / "bin" / "python"
    process.run([python, "-c", "import nilas"], code=1, cwd=directory)
    pip([python, *PIP[1:], "install", *OFFLINE, requirement], directory)
    return python
