"""Speed measurements. Each module runs as `python -m benchmarks.speed.NAME`."""
