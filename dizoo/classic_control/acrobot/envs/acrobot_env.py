"""The env type `acrobot`, at DI-engine's import path."""

from ding.envs.ding_wrapper import PresetEnv


class AcroBotEnv(PresetEnv):
    kind = "acrobot"
