"""The recipes, as a shell or Python runs them outside the checkout. test_replicate.py runs that of PostgreSQL."""

import os
import re
import sqlite3
import sys
from pathlib import Path

import pytest

from interop.harness import paths, process

RECIPES = paths.ROOT / "docs/recipes"
END = "--- end of a block"


def follow(name, home, then=""):
    """Runs a recipe's blocks in order, and `then`, whose output it returns.

    A block of text must be whole lines of what the block before it prints.
    """
    blocks = re.findall(r"```(\w+)\n(.*?)```", (RECIPES / f"{name}.md").read_text(), re.DOTALL)
    blocks = [(kind, text) for kind, text in blocks if kind != "yaml"]
    if not (home / "bin").exists():
        (home / "bin").mkdir()
        (home / "bin/nilas").symlink_to(paths.binary())
    env = {
        "HOME": str(home),
        "PATH": os.pathsep.join([str(home / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(paths.ROOT / "python"),
        "NILAS_BIN": str(paths.binary()),
    }
    runner, mark = {
        "sh": (["bash", "-euo", "pipefail", "-c"], f"echo '{END}'\n"),
        "python": ([sys.executable, "-c"], f"print('{END}')\n"),
    }[blocks[0][0]]
    script = "".join(text + mark for kind, text in blocks if kind != "text") + then
    outputs = iter(process.run([*runner, script], cwd=home, env=env).stdout.split(END + "\n"))
    assert "text" in dict(blocks), "the recipe checks nothing"
    for kind, text in blocks:
        if kind != "text":
            printed = next(outputs)
        else:
            assert "\n" + text in "\n" + printed
    return next(outputs)


NEED_MORE = {"embeddings", "postgres", "take-over"}


@pytest.mark.parametrize("name", sorted({page.stem for page in RECIPES.iterdir()} - NEED_MORE))
def test_a_recipe_gives_the_result_that_it_shows(name, tmp_path):
    follow(name, tmp_path)


def test_the_notebook_can_be_run_again(tmp_path):
    follow("notebook", tmp_path)
    follow("notebook", tmp_path)


def test_a_failed_audit_fails_the_job(tmp_path):
    assert follow("write-audit-publish", tmp_path, "load_checked monday.csv >/dev/null || echo failed") == "failed\n"


def test_a_failed_scan_has_no_digest_to_compare(tmp_path):
    assert follow("merge-small-files", tmp_path, "digest ./missing >/dev/null || echo failed") == "failed\n"


def test_similar_texts_get_near_vectors(nilas):
    (nilas.directory / "nilas").symlink_to(paths.ROOT)
    follow("embeddings", nilas.directory)
    assert nilas.scan("shop.reviews").schema.field("emb").type.list_size == 64
    vectors = nilas.table("shop.reviews").scan().to_arrow().sort_by("id")["emb"].to_pylist()

    def nearest(i):
        return max(set(range(4)) - {i}, key=lambda j: sum(a * b for a, b in zip(vectors[i], vectors[j], strict=True)))

    assert list(map(nearest, range(4))) == [1, 0, 3, 2]

    nilas.run("alter", "shop.reviews", "--rename-column", "text=body")
    program = f"{sys.executable} {paths.ROOT}/docs/examples/embed.py"
    assert "has these values" in nilas.run("backfill", "shop.reviews", "--exec", program, "--select", "body").stdout


def test_nilas_takes_over_what_spark_wrote(nilas, spark):
    spark.sql("CREATE NAMESPACE IF NOT EXISTS shop")
    spark.sql("CREATE TABLE shop.orders (id long) USING iceberg TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')")
    spark.range(0, 100, numPartitions=10).writeTo("shop.orders").option("distribution-mode", "none").append()
    spark.sql("DELETE FROM shop.orders WHERE id = 7")
    # A SQL catalog finds its tables by its name, so they have the recipe's name meanwhile.
    uri = f"sqlite:///{nilas.warehouse}/catalog.db"
    (nilas.directory / ".pyiceberg.yaml").write_text(f"catalog:\n  prod:\n    uri: {uri}\n")
    with sqlite3.connect(nilas.warehouse / "catalog.db") as db:
        db.execute("UPDATE iceberg_tables SET catalog_name = 'prod'")
        db.commit()
        follow("take-over", nilas.directory)
        db.execute("UPDATE iceberg_tables SET catalog_name = 'default'")

    assert len(nilas.data_files("shop.orders")) == 1
    spark.sql("REFRESH TABLE shop.orders")
    assert sorted(row.id for row in spark.table("shop.orders").collect()) == [*range(7), *range(8, 100)]
