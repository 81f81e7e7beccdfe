"""The env type `lunarlander`, at DI-engine's import path."""

from ding.envs.ding_wrapper import PresetEnv


class LunarLanderEnv(PresetEnv):
    kind = "lunarlander"
