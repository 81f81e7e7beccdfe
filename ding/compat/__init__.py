"""Adapters for what DI-engine's users bring: their envs, models, reward models, checkpoints and scripts."""
