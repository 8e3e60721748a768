"""Benchmarks. Each file here but harness.py is one: a docstring and a function `run(bench: Bench) -> None`."""
