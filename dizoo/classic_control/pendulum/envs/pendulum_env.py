"""The env type `pendulum`, at DI-engine's import path."""

from ding.envs.ding_wrapper import PresetEnv


class PendulumEnv(PresetEnv):
    kind = "pendulum"
