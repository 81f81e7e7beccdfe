"""Records what is done in one plain Gymnasium env, by whoever steps it."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ding.core.conformance import Misfit, success_in
from ding.core.errors import InputError, describe
from ding.core.observations import Packer, is_nested, packed_shape
from ding.core.teams import REWARD_OFFSETS
from ding.envs.masks import MaskReader
from ding.envs.petting_zoo import PettingZooConfig, is_team_id
from ding.envs.registered import install_hint, listing, make
from ding.envs.simulator import is_vector_env
from ding.envs.sole import count_for
from ding.envs.team import TeamEnv, is_team
from ding.utils.log import logger


class Step(NamedTuple):
    obs: Any
    action: np.ndarray
    next_obs: Any
    reward: float
    terminated: bool
    truncated: bool
    action_mask: np.ndarray | None
    next_action_mask: np.ndarray | None
    is_success: bool | None
    reward_offsets: np.ndarray | None


def plain_env(env: str | Callable[..., Any], copies: int = 0, **arguments: Any) -> Any:
    """Makes an env from a Gymnasium id, with `arguments`, or from a function. With `copies`, it may be a vector env."""
    if not (isinstance(env, str) or callable(env)):
        raise InputError(f"env must be a Gymnasium id, an env, or a function that makes one, not {env!r:.80}.")
    try:
        if not isinstance(env, str):
            made = env(**count_for(env, copies) if copies else {})
        elif is_team_id(env):
            made = PettingZooConfig(env_id=env, env_kwargs=arguments).make()
        else:
            is_vector = copies and listing(env).entry_point is None
            made = gym.make_vec(listing(env).id, copies) if is_vector else make(env, **arguments)
        made = TeamEnv(made) if is_team(made) else made
    except Exception as error:  # the user's env can raise anything
        raise InputError(f"The env {env} cannot be made: {describe(error)}{install_hint(error)}") from error
    if not (isinstance(made, gym.Env) or (copies and is_vector_env(made))):
        raise InputError(f"The function for env returned {made!r:.80}, not a Gymnasium or PettingZoo env.")
    return made


class Recording(gym.Wrapper):
    """Keeps each episode that ends, and calls `on_episode` then. Episode i starts from the seed `seed + i`."""

    def __init__(
        self, env: gym.Env, seed: int, on_episode: Callable[[], None] = lambda: None, with_masks: bool = True
    ) -> None:
        super().__init__(env)
        self.episodes: list[list[Step]] = []
        self._seed, self._on_episode = seed, on_episode
        self.masks = MaskReader(env, str(env), with_masks, warns=False)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=self._seed + len(self.episodes), options=options)
        self._steps: list[Step] = []
        self._obs = copy.deepcopy(obs)  # an env may fill one array again and again
        with self._reading_masks():
            self.masks.after_reset(obs, info)
        return obs, info

    def step(self, action: Any) -> Any:
        """A Dict or Tuple of actions comes packed."""
        packer = Packer(space := self.action_space)
        taken = np.array(action, space.dtype or packer.dtype).reshape(packed_shape(space))
        given = packer.unpack_action(taken) if is_nested(space) else taken.copy() if taken.ndim else taken.item()
        obs, reward, terminated, truncated, info = outcome = self.env.step(given)
        before, self._obs, legal = self._obs, copy.deepcopy(obs), self.masks.latest
        with self._reading_masks():
            self.masks.after_step(obs, info, terminated or truncated)
        success = success_in(info)
        ends, masks = (bool(terminated), bool(truncated)), (legal, self.masks.latest)
        paid, offsets = np.asarray(reward, float).item(), (info or {}).get(REWARD_OFFSETS)
        self._steps.append(Step(before, taken, self._obs, paid, *ends, *masks, success, offsets))
        if terminated or truncated:
            self.episodes.append(self._steps)
            self._on_episode()
        return outcome

    @contextmanager
    def _reading_masks(self) -> Iterator[None]:
        """An env whose masks cannot be read is recorded without. A run that heeds masks refuses such an env itself."""
        try:
            yield
        except Misfit as error:
            logger.warning("The masks of %s are not recorded: %s.", self.env, error)
            self.masks = MaskReader(self.env, str(self.env), False, warns=False)
