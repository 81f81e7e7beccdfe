"""From a config pair to the parts of a run, as a chain of values: `Experiment`, `Inputs`, `Learners`, `Feed`, `Job`."""
