"""The env types for teams, at DI-engine's import paths."""
