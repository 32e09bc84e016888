"""`make bench` and `make soak`. docs/performance.md has their method and results."""
