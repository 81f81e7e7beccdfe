"""The env type `carracing`, at DI-engine's import path."""

from ding.envs.ding_wrapper import PresetEnv


class CarRacingEnv(PresetEnv):
    kind = "carracing"
