"""Benchmarks. Each file here is one, but for harness.py and those that begin with an underscore.

It has a docstring, and either a function `run(bench: Bench) -> None` or `PARTS`, a dictionary of such functions.
"""
