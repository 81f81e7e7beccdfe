"""A folder for each family of algorithms, and a file for each algorithm. Importing one registers it."""

from ding.policy.actor_critic import rnn_sac, sac, td3  # noqa: F401
from ding.policy.base import Policy
from ding.policy.offline import bc, cql, iql, td3_bc  # noqa: F401
from ding.policy.on_policy import ppo  # noqa: F401
from ding.policy.value import dqfd, dqn, ngu, r2d2, sql  # noqa: F401

__all__ = ["Policy"]
