"""online-lr beside its peers, in one run. docs/benchmarks.md has the method and the figures."""
