"""Reads DI-engine's configs for teams, whose networks have other keys and other defaults than those for one agent."""

from ding.config.files import Tree, dotted, set_key
from ding.core.errors import Problems

_ENV_TYPES = ("petting_zoo", "petting_zoo_pistonball")
_MAPPO_SIZES = dict(actor_head_hidden_size=256, actor_head_layer_num=2, critic_head_hidden_size=512)
_DEFAULTS = {"qmix": {"learn.double_q": False, "collect.unroll_len": 10}}


def translate_team(main: Tree, create: Tree, problems: Problems) -> None:
    """In place."""
    kind, env_type = (str(dotted(create).get(f"{part}.type")) for part in ("policy", "env"))
    if env_type == "smac":
        problems.add(
            "env.type 'smac' needs the game StarCraft II, which cannot be installed with ding. If you have the game, "
            "give SMAC's PettingZoo env to the type 'function', as docs/teams.md shows for any other."
        )
    env, policy = main.get("env"), main.get("policy")
    if env_type not in _ENV_TYPES or not (isinstance(env, dict) and isinstance(policy, dict)):
        return
    defaults: Tree = {"model.agent_ids": False, **_DEFAULTS.get(kind, {})}
    if env.pop("agent_obs_only", False):
        defaults["model.central_critic"] = False
    env.pop("act_scale", None)  # each agent's network acts in [-1, 1] anyway
    if kind == "ppo":
        first = dotted(policy).get("model.actor_head_hidden_size", _MAPPO_SIZES["actor_head_hidden_size"])
        defaults |= {f"model.{key}": size for key, size in _MAPPO_SIZES.items()}
        defaults |= {"model.encoder_hidden_size_list": [first]}
    for key in defaults.keys() - dotted(policy).keys():
        set_key(policy, key, defaults[key])
