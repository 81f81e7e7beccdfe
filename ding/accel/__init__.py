"""Runs a step that was written once, in plain PyTorch, as fast as the device allows. See docs/executors.md."""
