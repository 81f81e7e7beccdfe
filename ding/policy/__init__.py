"""One file an algorithm: its config dataclass and its class."""

from ding.policy import bc, dqn, ppo, r2d2, rnn_sac, sac, td3  # noqa: F401  (registers them)
from ding.policy.base import Policy

__all__ = ["Policy"]
