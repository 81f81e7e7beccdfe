"""The env type `atari`, at DI-engine's import path."""

from ding.envs.ding_wrapper import PresetEnv


class AtariEnv(PresetEnv):
    kind = "atari"
