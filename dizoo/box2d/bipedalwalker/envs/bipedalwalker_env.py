"""The env type `bipedalwalker`, at DI-engine's import path."""

from ding.envs.ding_wrapper import PresetEnv


class BipedalWalkerEnv(PresetEnv):
    kind = "bipedalwalker"
