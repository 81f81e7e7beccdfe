"""A team as one env, whose observations and actions are Dicts with a key for each agent that may take part.

Its observation has two more keys: each agent's status, and the env's `state()` where it has one. So the loop, replay,
demonstrations and reward models need to know nothing of teams, and the spaces alone tell that an env is one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict

from ding.core.errors import InputError
from ding.core.observations import blank

STATUS, STATE = "agent_status", "global_state"

ACTING, ABSENT, CUT = 1, 0, -1
"""An agent's status. It is `CUT` for one observation, if a time limit ends its part while the others go on."""

REWARD_OFFSETS = "reward_offsets"
"""Of an env's info, and of steps: each agent's own reward less the team's. Without it, all share the team's."""


def agents_of(observations: Any, actions: Any) -> tuple[str, ...]:
    """Empty unless these are a team's spaces."""
    is_team = isinstance(observations, Dict) and isinstance(actions, Dict) and STATUS in observations.spaces
    return tuple(actions.keys()) if is_team else ()


def kind_of(agent: str, observations: Any, actions: Any) -> tuple[Any, ...]:
    """Agents are of one kind if they have equal spaces, and names that differ only in a number at the end."""
    return agent.rstrip("0123456789)"), observations, actions


def by_agent(obs: Mapping[str, Any], agents: Mapping[str, Any]) -> dict[Any, Any]:
    """The observations of those who act, as PettingZoo has them. `agents` maps their names to the env's ids."""
    return {agents[name]: obs[name] for name, status in zip(agents, obs[STATUS], strict=True) if status == ACTING}


def joint_action(chosen: Any, acting: Mapping[Any, Any], agents: Mapping[str, Any], space: Any) -> dict[str, Any]:
    """From the actions of those who act. The others always have the same one, which the env is never given."""
    if not isinstance(chosen, Mapping) or acting.keys() - chosen.keys():
        raise InputError(f"act returned {chosen!r:.80}, but it must be a dict with an action for each of {[*acting]}.")
    return {name: chosen[agent] if agent in acting else blank(space[name]) for name, agent in agents.items()}


def status_of(agents: Mapping[str, Any], acting: Any, cut: Any = ()) -> np.ndarray:
    return np.array([ACTING if id_ in acting else CUT if id_ in cut else ABSENT for id_ in agents.values()], np.int8)
