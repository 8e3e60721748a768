"""The commands of the README and of Getting started, as a shell runs them outside the checkout."""

import gzip
import json
import os
import re
import shutil

from interop.harness import paths, process


def commands_of(page):
    return "".join(re.findall(r"```sh\n(.*?)```", (paths.ROOT / page).read_text(), re.DOTALL))


def shell(home, script):
    (home / "bin").mkdir()
    shutil.copy(paths.binary(), home / "bin/nilas")
    path = f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return process.run(["bash", "-euo", "pipefail", "-c", script], cwd=home, env={"PATH": path})


def test_the_commands_of_the_readme_run(nilas):
    home = nilas.directory
    (home / "events.csv").write_text(
        "ts,service,status\n2025-12-31T23:00:00Z,web,200\n2026-01-02T01:00:00Z,billing,503\n"
    )
    (home / "more").mkdir()
    row = {"ts": "2026-01-02T02:00:00Z", "service": "billing", "status": 500}
    (home / "more/a.jsonl.gz").write_bytes(gzip.compress(json.dumps(row).encode()))

    lines = commands_of("README.md").replace("go run ./cmd/nilas demo", "nilas demo --rows 20000").splitlines()
    done = shell(home, "\n".join(line for line in lines if not line.startswith("go ")))

    assert "billing,503" in done.stdout
    assert sorted(nilas.table("logs.events").scan().to_arrow()["status"].to_pylist()) == [500, 503]
    assert nilas.table("demo.telemetry").scan().count() == 20000


def test_the_commands_of_getting_started_run(nilas):
    done = shell(nilas.directory, commands_of("docs/getting-started.md"))

    shown = re.search(r"```text\n(.*?)```", (paths.ROOT / "docs/getting-started.md").read_text(), re.DOTALL)[1]
    assert done.stdout.startswith(shown)
    rows = nilas.table("shop.orders").scan().to_arrow().sort_by("id").to_pylist()
    expected = [(2, "paid", "Berlin"), (3, "open", "Paris"), (4, "open", "Hamburg")]
    assert [(row["id"], row["status"], row["city"]) for row in rows] == expected
