"""Stored steps: the ring buffer, replay sampling, and demonstrations."""

from ding.data.demos import Demos
from ding.data.formats import load_demos

__all__ = ["Demos", "load_demos"]
