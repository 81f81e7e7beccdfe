"""Env types, and what steps several envs at once. Autoreset is resolved here and nowhere else."""

from ding.envs import absent, petting_zoo, presets  # noqa: F401  (these register the env types)
from ding.envs.brax import BraxEnvs
from ding.envs.ding_wrapper import DingEnvWrapper
from ding.envs.protocol import BaseEnv, BaseEnvTimestep
from ding.envs.sole import keeping_simulator
from ding.envs.wrappers import HideObservation

__all__ = ["BaseEnv", "BaseEnvTimestep", "BraxEnvs", "DingEnvWrapper", "HideObservation", "keeping_simulator"]
