"""Tests of Nilas against other engines and real servers. `make interop` runs them."""
