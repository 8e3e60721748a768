"""The instruments must be able to fail, or the tests that use them prove nothing."""

import math
import sys

import pyarrow as pa
import pytest

from interop.harness import process
from interop.harness.rows import assert_same_rows


@pytest.mark.parametrize(
    ("got", "want"),
    [
        ([1, 1, 2], [1, 2, 2]),
        ([0.0], [-0.0]),
        ([0.1], pa.array([0.1], pa.float32())),
        (pa.array([None], pa.float64()), [math.nan]),
        ([501], ["00501"]),
        ([[1, None]], [[None, 1]]),
        ([[], [1]], [None, [1]]),
    ],
)
def test_comparison_tells_near_misses_apart(got, want):
    assert_same_rows(pa.table({"v": want}), pa.table({"v": want[::-1]}))
    with pytest.raises(AssertionError, match="missing"):
        assert_same_rows(pa.table({"v": got}), pa.table({"v": want}))


def test_peak_memory_is_the_childs_own():
    small = process.run([sys.executable, "-S", "-c", "pass"])
    large = process.run([sys.executable, "-S", "-c", "b = b'x' * (200 << 20)"])
    assert small.peak_rss < 30 << 20
    assert 200 << 20 < large.peak_rss < 230 << 20
