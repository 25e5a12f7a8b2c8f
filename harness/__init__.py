"""Real servers on free loopback ports, for the demo, the tests and the benchmarks."""
