"""The benchmark behind `scripts/bench`. `docs/reference/performance.md` gives the method."""
