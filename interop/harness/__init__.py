"""Starts Nilas, its peers and their servers, for the interop tests and the benchmarks."""
