"""PettingZoo's parallel envs, as the one Gymnasium env that `ding.core.teams` describes."""

import copy
import sys
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict

from ding.core.choices import MASK_KEY, MaskFormat, mask_paths
from ding.core.conformance import PLAIN_NUMBERS, Misfit, as_reward, conformer, first_observation, success_in
from ding.core.errors import InputError, describe
from ding.core.observations import blank, part_at, unsupported
from ding.core.teams import ABSENT, ACTING, CUT, REWARD_OFFSETS, STATE, STATUS, kind_of, status_of

TeamReward = Literal["own", "mean", "sum"]


def is_team(env: Any) -> bool:
    """Whether it is one of PettingZoo's envs, of either interface."""
    library = sys.modules.get("pettingzoo")
    return library is not None and isinstance(env, library.ParallelEnv | library.AECEnv)


def in_parallel(env: Any) -> Any:
    """A turn-based env is converted, if PettingZoo can do that."""
    from pettingzoo.utils import AECEnv, conversions

    if not isinstance(env, AECEnv):
        return env
    if not env.metadata.get("is_parallelizable"):
        raise InputError(
            "its agents take turns, and each sees the last one's move, so PettingZoo cannot make it a parallel env. "
            "If it does change only once all have moved, set its metadata['is_parallelizable'] to True."
        )
    return conversions.aec_to_parallel(env)


class TeamEnv(gym.Env):
    """Its reward is the mean over all possible agents, or their sum. Its episode ends when no agent is left."""

    def __init__(self, env: Any, reward: TeamReward = "own", uses_state: bool = True, uses_masks: bool = True) -> None:
        self.env, self._reward = (env := in_parallel(env)), reward
        self.agents = _by_kind(env)
        observations = [(name, env.observation_space(agent)) for name, agent in self.agents.items()]
        self.action_space: Any = Dict([(name, env.action_space(agent)) for name, agent in self.agents.items()])
        state = _state_space(env) if uses_state else None
        status = Box(CUT, ACTING, (len(self.agents),), np.int8)
        self.observation_space = Dict([*observations, (STATUS, status), *([] if state is None else [(STATE, state)])])
        self._has_state, self._conform_state = state is not None, conformer(state, (STATE,))
        self._blanks = {name: None if unsupported(space) else blank(space) for name, space in observations}
        formats = {name: MaskFormat(space) for name, space in self.action_space.items() if uses_masks}
        self._formats = {name: found for name, found in formats.items() if found.size}
        self._mask_paths = {name: mask_paths(space, self.action_space[name]) for name, space in observations}
        self._has_masks = any(self._mask_paths[name] for name in self._formats)
        self.metadata = dict(getattr(env, "metadata", {}))
        limit = getattr(env.unwrapped, "max_cycles", None)
        self.spec = gym.envs.registration.EnvSpec("Team", max_episode_steps=limit if isinstance(limit, int) else None)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        observations, self._acting, self._obs = first_observation(result), list(self.env.agents), self._blanks
        if not self._acting:
            raise Misfit("there is no agent as the episode starts")
        return self._observed(observations, result[1], status_of(self.agents, self._acting))

    def step(self, action: Any) -> Any:
        acted = self._acting
        observations, rewards, terminations, truncations, infos = self.env.step({a: action[str(a)] for a in acted})
        cut = [agent for agent in acted if truncations.get(agent) and not terminations.get(agent)]
        self._acting = [a for a in self.env.agents if not (terminations.get(a) or truncations.get(a))]
        # As the team's episode is cut, the last observation looks like any other, so that its value can be trusted.
        status = status_of(self.agents, self._acting, cut) if self._acting else status_of(self.agents, cut)
        self._obs = {name: self._obs[name] if a in acted else self._blanks[name] for name, a in self.agents.items()}
        obs, info = self._observed(observations, infos, status)

        paid = [as_reward(rewards.get(agent, 0)) for agent in self.agents.values()]
        reward = sum(paid) / (1 if self._reward == "sum" else len(paid))
        if self._reward == "own":
            info[REWARD_OFFSETS] = np.array([own - reward for own in paid], np.float32)
        return obs, reward, not (self._acting or cut), bool(cut and not self._acting), info

    def _observed(self, observations: Any, infos: Any, status: np.ndarray) -> tuple[dict[str, Any], dict[str, Any]]:
        """An agent that has just left keeps its last observation for this step, and is blank after that."""
        for agent in self._acting:
            if agent not in observations or str(agent) not in self.agents:
                raise Misfit(
                    f"the agent {agent!r} is in env.agents, but not in both possible_agents and the observations"
                )
        self._obs = {name: observations.get(agent, self._obs[name]) for name, agent in self.agents.items()}
        obs = self._obs | {STATUS: status} | ({STATE: self._read_state()} if self._has_state else {})
        infos = {name: infos.get(agent) or {} for name, agent in self.agents.items()}
        info = _merged(infos) if any(infos.values()) else {}
        self._has_masks = self._has_masks or any(infos[name].get(MASK_KEY) is not None for name in self._formats)
        if self._has_masks:
            statuses = dict(zip(self.agents, status.tolist(), strict=True))
            info[MASK_KEY] = np.concatenate([self._mask(name, infos[name], statuses[name]) for name in self._formats])
        return obs, info

    def _read_state(self) -> Any:
        """Many envs build it from their agents, and so have none once all have left. The one before then stands in."""
        try:
            self._state = self._conform_state(self.env.state())
        except Exception as error:  # the user's env can raise anything
            if self._acting:
                raise Misfit(f"state() failed: {describe(error)}. To do without it, set env.use_state=False") from error
        return self._state

    def _mask(self, name: str, info: Mapping[str, Any], status: int) -> np.ndarray:
        paths, format_ = self._mask_paths[name], self._formats[name]
        given = [part_at(self._obs[name], path) for path in paths] if paths else info.get(MASK_KEY)
        if given is None or status == ABSENT:
            return np.ones(format_.size, bool)
        try:
            return format_.read(given, has_ended=self.agents[name] not in self._acting)
        except Misfit as error:
            raise Misfit(f"for the agent {name}, {error}") from None

    @property
    def render_mode(self) -> str | None:
        return getattr(self.env.unwrapped, "render_mode", None)

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        self.env.unwrapped.render_mode = mode

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def __str__(self) -> str:
        return str(self.metadata.get("name", type(self.env).__name__))


def _by_kind(env: Any) -> dict[str, Any]:
    """The agents' ids by their names, with those of one kind next to each other."""
    if not (agents := list(getattr(env, "possible_agents", ()))):
        raise InputError("it has no possible_agents, and the size of a team must be known before it plays.")
    if len({*map(str, agents), STATUS, STATE, MASK_KEY}) < len(agents) + 3:
        raise InputError(f"its agents must have different names, and none of {STATUS}, {STATE} and {MASK_KEY}.")
    kinds = [kind_of(str(agent), env.observation_space(agent), env.action_space(agent)) for agent in agents]
    order = sorted(range(len(agents)), key=lambda index: kinds.index(kinds[index]))
    return {str(agents[index]): agents[index] for index in order}


def _state_space(env: Any) -> gym.Space | None:
    """An env may declare a space and have no `state()`, or the reverse. One that is no array must declare its space."""
    env.reset(seed=0)
    try:
        state = env.state()
    except (NotImplementedError, TypeError):  # in some of PettingZoo's own, `state` is an attribute
        return None
    if np.asarray(state).dtype.kind not in "biuf":
        return None if state is None else copy.deepcopy(getattr(env, "state_space", None))
    declared = getattr(env, "state_space", None)
    fits = declared is not None and declared.shape == np.shape(state)
    return copy.deepcopy(declared) if fits else Box(-np.inf, np.inf, np.shape(state) or (1,))


def _merged(infos: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The team succeeds if all who report it do. Any other number is the mean of the agents' values."""
    numbers = defaultdict(list)
    for info in infos.values():
        for key, value in info.items():
            if type(value) in PLAIN_NUMBERS:
                numbers[key].append(float(value))
    flags = [flag for flag in map(success_in, infos.values()) if flag is not None]
    return {key: sum(values) / len(values) for key, values in numbers.items()} | (
        {"is_success": all(flags)} if flags else {}
    )
