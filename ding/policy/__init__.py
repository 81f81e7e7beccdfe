"""A folder for each family of algorithms, and a file for each algorithm. Importing one registers it."""

from ding.policy.actor_critic import d4pg, rnn_sac, sac, td3  # noqa: F401
from ding.policy.base import Policy
from ding.policy.improving import sequence_rl  # noqa: F401
from ding.policy.offline import bc, cql, iql, sequence_bc, td3_bc  # noqa: F401
from ding.policy.on_policy import policy_gradient, ppo  # noqa: F401
from ding.policy.team import qmix  # noqa: F401
from ding.policy.value import c51, dqfd, dqn, mdqn, ngu, quantile, r2d2, sql  # noqa: F401

__all__ = ["Policy"]
