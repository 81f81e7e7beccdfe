"""One file an algorithm: its config dataclass and its class."""

from ding.policy import bc, dqn, ppo, sac  # noqa: F401  (registers them)
