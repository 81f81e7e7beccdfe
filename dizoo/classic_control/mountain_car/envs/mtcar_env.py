"""The env type `mountain_car`, at DI-engine's import path."""

from ding.envs.ding_wrapper import PresetEnv


class MountainCarEnv(PresetEnv):
    kind = "mountain_car"
