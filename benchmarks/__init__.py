"""Long learning runs and timings. Run them from the repository's root, as `python -m benchmarks.NAME`."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # for the peers and the other revisions that they start
