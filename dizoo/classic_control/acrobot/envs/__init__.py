from dizoo.classic_control.acrobot.envs.acrobot_env import AcroBotEnv

__all__ = ["AcroBotEnv"]
