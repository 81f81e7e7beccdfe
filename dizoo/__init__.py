"""DI-engine's import paths for envs, and stock configs."""
