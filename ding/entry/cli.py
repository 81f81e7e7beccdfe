"""Where the `ding` scripts of earlier installs look for the command line."""

from ding.cli.main import main

__all__ = ["main"]
