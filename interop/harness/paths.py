"""Where the binary, the tools and the test data are. What is missing is an error, never a skip."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def _existing(path: Path, remedy: str) -> Path:
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: {remedy}")
    return path.absolute()


def binary() -> Path:
    return _existing(Path(os.environ.get("NILAS_BIN") or ROOT / "bin" / "nilas"), "run `make build` or set NILAS_BIN")


def tool(name: str) -> Path:
    """Returns a path below the tools directory, such as programs/bin/weed."""
    return _existing(Path(os.environ.get("NILAS_TOOLS") or CACHE / "nilas-tools") / name, "run `make tools`")


def public_data() -> Path:
    default = ROOT.parent / "shared" / "data"
    return _existing(Path(os.environ.get("NILAS_TESTDATA") or default), "set NILAS_TESTDATA to the public test files")
