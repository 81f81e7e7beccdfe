"""One file a reward model: its config dataclass and its class."""

from ding.reward_model import gail  # noqa: F401  (registers it)
