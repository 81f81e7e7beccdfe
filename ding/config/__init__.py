"""Reading config pairs, and binding them to the dataclasses that define every key."""

from ding.config.files import read_config

__all__ = ["read_config"]
