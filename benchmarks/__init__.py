"""Long learning runs and timings. Run them from the repository's root, as `python -m benchmarks.NAME`."""
