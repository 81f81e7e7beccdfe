"""Records demonstrations on a plain Gymnasium env."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from ding.core.errors import InputError, require_count
from ding.core.observations import Packer, are_flat, is_nested, leaves, part_at, unsupported
from ding.data.demos.base import Demos, summary
from ding.data.demos.writers import require_savable, save_demos
from ding.envs.config import EnvConfig
from ding.envs.masks import MaskReader
from ding.envs.recording import Recording, plain_env
from ding.policy.base import Policy
from ding.utils.files import PathLike, user_path
from ding.utils.log import logger

MOST_STEPS = EnvConfig.max_eval_steps
"""Of an episode, in an env that has no time limit."""

Act = Callable[..., tuple[Any, Any]]
"""From the observation, a state (None as an episode starts), the last reward and any mask, to an action and state."""


def record_demos(
    env: str | gym.Env | Callable[[], gym.Env], act: Any, episodes: int, path: PathLike | None = None, *, seed: int = 0
) -> Demos:
    """Play whole episodes, from the seeds `seed`, `seed + 1` and so on, and save them if there is a `path`.

    `act` is a function of the observation, one of our policies, or a model with Stable-Baselines3's `predict`.
    A policy or model acts greedily. If the recording is interrupted, the episodes so far are saved, where no file is.
    """
    require_count("episodes", episodes)
    require_count("seed", seed, least=0)
    choose, file = as_act(act), None if path is None else user_path(path)
    with ExitStack() as stack:
        plain = env if isinstance(env, gym.Env) else stack.enter_context(plain_env(env))
        require_recordable(plain, file)
        if not (plain.spec and plain.spec.max_episode_steps):
            plain = gym.wrappers.TimeLimit(plain, MOST_STEPS)
        recording = Recording(plain, int(seed))
        masks = MaskReader(
            plain,
            str(env),
            act.spec.uses_masks if isinstance(act, Policy) else _predicts_with(act, "action_masks"),
            warns=False,
        )
        try:
            for _ in range(episodes):
                _play_episode(recording, choose, masks)
        except BaseException:
            if file and recording.episodes and not file.exists():
                saved(recording, file)
            raise
    if plain is not env and max(map(len, recording.episodes)) == MOST_STEPS:
        logger.warning("Episodes that did not end were cut at %d steps. To choose that, add a TimeLimit.", MOST_STEPS)
    return saved(recording, file)


def require_recordable(env: gym.Env, file: Path | None) -> None:
    if unsupported(env.action_space):
        raise InputError(f"The env acts in {env.action_space}, but demonstrations hold numbers of a fixed shape.")
    if file:
        require_savable(file, are_flat(env.observation_space, env.action_space))


def saved(recording: Recording, file: Path | None, keep_earlier: bool = True) -> Demos:
    columns = zip(*(step for episode in recording.episodes for step in episode), strict=True)
    obs, action, next_obs, *others = map(list, columns)
    if isinstance(recording.observation_space, gym.spaces.Tuple):
        obs, next_obs = ([dict(enumerate(row)) for row in rows] for rows in (obs, next_obs))
    if is_nested(recording.action_space):
        action = Packer(recording.action_space).unpack(np.array(action))  # type: ignore[assignment]
    demos = Demos.from_arrays(obs, action, next_obs, *others)
    if file:
        save_demos(demos, file, keep_earlier=keep_earlier)
        logger.info("Wrote %s: %s.", file, summary(demos))
    return demos


def as_act(act: Any) -> Act:
    if isinstance(act, Policy):
        return lambda obs, state, reward, mask=None: act.compute_single_action(
            obs, state, None, reward, action_mask=mask
        )[:2]
    if hasattr(act, "compute_single_action"):
        return lambda obs, state, reward, *_: act.compute_single_action(obs, state, prev_reward=reward)[:2]
    if _predicts_with(act, "action_masks"):  # as sb3-contrib's MaskablePPO does
        return lambda obs, state, _, mask: act.predict(obs, state, deterministic=True, action_masks=mask)
    if _predicts_with(act, "deterministic"):
        return lambda obs, state, *_: act.predict(obs, state, np.array([state is None]), deterministic=True)
    if callable(act):
        return lambda obs, *_: (act(obs), None)
    raise InputError(f"act must be a function of the observation, a policy, or an SB3 model, not {act!r:.80}.")


def _predicts_with(act: Any, argument: str) -> bool:
    return hasattr(act, "predict") and argument in inspect.signature(act.predict).parameters


def _play_episode(env: Recording, choose: Act, masks: MaskReader) -> None:
    (obs, info), state, reward, done = env.reset(), None, 0.0, False
    masks.after_reset(obs, info)
    while not done:
        chosen, state = choose(obs, state, reward, masks.latest)
        obs, reward, terminated, truncated, info = env.step(checked_action(chosen, env.action_space))
        masks.after_step(obs, info, done := terminated or truncated)


def checked_action(chosen: Any, space: Any) -> np.ndarray:
    """A Box's action may lie beyond the bounds, which the env or the loader will clip. A Dict or Tuple is packed."""
    with suppress(TypeError, ValueError):
        if is_nested(space):
            parts = [checked_action(part_at(chosen, path), leaf).ravel() for path, leaf in leaves(space)]
            return np.concatenate(parts).astype(np.float32)
        action = np.asarray(chosen.numpy(force=True) if isinstance(chosen, torch.Tensor) else chosen, float)
        action = action.reshape(space.shape)
        is_box = isinstance(space, gym.spaces.Box)
        if np.isfinite(action).all() and (is_box or (not (action % 1).any() and action.astype(space.dtype) in space)):
            return action
    raise InputError(f"act returned {chosen!r:.80}, but the env acts in {space}.")
