"""Throughput against what a user would build instead. `make bench` runs it; docs/performance.md has the figures."""
