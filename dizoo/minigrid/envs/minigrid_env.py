"""The env type `minigrid`, at DI-engine's import path."""

from ding.envs.ding_wrapper import PresetEnv


class MiniGridEnv(PresetEnv):
    kind = "minigrid"
