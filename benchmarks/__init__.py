"""Measurements on real data. `make bench` runs them; docs/benchmarks.md has the method."""
