"""The `Trainer`, its loop, and the callbacks and loggers that watch over a run."""
