"""Config-driven reinforcement and imitation learning. Start at `ding.entry`."""

__version__ = "0.1.0"
