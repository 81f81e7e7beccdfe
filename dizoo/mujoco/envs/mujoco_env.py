"""The env type `mujoco`, at DI-engine's import path."""

from ding.envs.ding_wrapper import PresetEnv


class MujocoEnv(PresetEnv):
    kind = "mujoco"
