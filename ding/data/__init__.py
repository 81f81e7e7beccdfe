"""Stored steps: the ring buffer, replay sampling, and demonstrations."""

from ding.data.demos.base import Demos
from ding.data.demos.loading import load_demos
from ding.data.review.ranking import review_demos

__all__ = ["Demos", "load_demos", "review_demos"]
