"""The env type `cartpole`, at DI-engine's import path."""

from ding.envs.ding_wrapper import PresetEnv


class CartPoleEnv(PresetEnv):
    kind = "cartpole"
