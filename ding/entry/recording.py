"""Records demonstrations on a plain Gymnasium env."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box

from ding.builder.simulators import on_host
from ding.core.choices import option_counts
from ding.core.errors import InputError, require_count
from ding.core.observations import Packer, are_flat, is_nested, leaves, packed_shape, part_at, unsupported
from ding.core.spec import EnvSpec
from ding.core.teams import by_agent, joint_action
from ding.core.types import Columns
from ding.data.demos.base import Demos, summary
from ding.data.demos.writers import require_savable, save_demos
from ding.envs.absent import AbsentEnvConfig
from ding.envs.config import EnvConfig
from ding.envs.recording import Recording, plain_env
from ding.envs.simulator import Simulator, is_vector_env
from ding.envs.sole import held, hold, keeping_simulator
from ding.envs.team import TeamEnv, is_team
from ding.policy.base import Policy
from ding.utils.files import PathLike, user_path
from ding.utils.log import logger
from ding.worker.batched import Player
from ding.worker.random_play import RandomActor
from ding.worker.recorder import record_in_simulator

MOST_STEPS = EnvConfig.max_eval_steps
"""Of an episode, in an env that has no time limit."""

_MOST_AT_ONCE = 16  # episodes, in a vector env

Act = Callable[..., tuple[Any, Any]]
"""Maps (obs, state, last reward, mask, last action) to (action, state). The state is None as an episode starts."""


def record_demos(
    env: str | gym.Env | Callable[[], gym.Env], act: Any, episodes: int, path: PathLike | None = None, *, seed: int = 0
) -> Demos:
    """Play whole episodes, from the seeds `seed`, `seed + 1` and so on, and save them if there is a `path`.

    `act` is a function of the observation, one of our policies, or a model with Stable-Baselines3's `predict`.
    For a team, the function is from PettingZoo's dict of observations to its dict of actions.
    A policy or model acts greedily. If the recording is interrupted, the episodes so far are saved: as
    `NAME.partial.npz`, if there is a file `NAME.npz`.
    """
    require_count("episodes", episodes)
    require_count("seed", seed, least=0)
    file = None if path is None else user_path(path)
    with ExitStack() as stack:
        stack.enter_context(keeping_simulator())
        # A function may keep a state of its own, so it plays one episode after another.
        width = min(episodes, _MOST_AT_ONCE) if hasattr(act, "compute_single_action") or hasattr(act, "predict") else 1
        is_given, plain = isinstance(env, gym.Env | gym.vector.VectorEnv) or is_team(env), cast(Any, env)
        maker: object = (env, {}) if isinstance(env, str) else env  # as a config names it
        plain = held(maker) or plain_env(plain, width) if not is_given else TeamEnv(env) if is_team(env) else env
        if is_vector_env(plain):
            plain = Simulator(plain, str(plain)) if is_given else hold(maker, plain, str(plain))
        if isinstance(plain, Simulator):
            return _record_together(plain, act, episodes, min(width, plain.count), file, int(seed))
        if not is_given:
            stack.callback(plain.close)
        require_recordable(plain, file)
        choose = as_act(act, plain.action_space, plain.agents if isinstance(plain, TeamEnv) else None)
        if is_endless := not (plain.spec and plain.spec.max_episode_steps):
            plain = gym.wrappers.TimeLimit(plain, MOST_STEPS)
        recording = Recording(plain, int(seed), with_masks=not isinstance(act, Policy) or act.spec.uses_masks)
        try:
            for _ in range(episodes):
                _play_episode(recording, choose)
        except BaseException:
            if file and recording.episodes:
                saved(recording, _partial(file))
            raise
    if is_endless and max(map(len, recording.episodes)) == MOST_STEPS:
        logger.warning("Episodes that did not end were cut at %d steps. To choose that, add a TimeLimit.", MOST_STEPS)
    return saved(recording, file)


def _record_together(envs: Simulator, act: Any, episodes: int, width: int, file: Path | None, seed: int) -> Demos:
    """`act` plays in the first `width` envs, and is called as it would be for a single env. The rest play at random."""
    require_recordable(envs, file)
    choose, space, memories = as_act(act, envs.action_space), envs.action_space, dict[int, Any]()
    at_random = RandomActor(EnvSpec(envs.name, envs.observation_space, space), envs.count, seed)

    def actor(obs: np.ndarray, obs_mask: np.ndarray | None = None) -> Columns:
        actions = at_random(obs, obs_mask)["action"]
        for env, is_first in enumerate(envs.first[:width].tolist()):
            state, reward = (None, 0.0) if is_first else (memories[env], float(envs.reward[env]))
            mask = None if obs_mask is None else obs_mask[env]
            chosen, memories[env] = choose(envs.packer.unpack_one(obs[env]), state, reward, mask)
            actions[env] = np.reshape(clipped_action(chosen, space), packed_shape(space))
        return {"action": actions}

    player, parts = Player(envs, on_host(actor)), []
    try:
        for start in range(0, episodes, width):
            parts.append(record_in_simulator(player, seed + start, min(episodes - start, width), MOST_STEPS))
    except BaseException:
        if file and parts:
            _written(Demos.concatenate(parts), _partial(file))
        raise
    return _written(Demos.concatenate(parts), file)


def _partial(file: Path) -> Path:
    return file.with_stem(f"{file.stem}.partial") if file.exists() else file


def _written(demos: Demos, file: Path | None, keep_earlier: bool = True) -> Demos:
    if file:
        save_demos(demos, file, keep_earlier=keep_earlier)
        logger.info("Wrote %s: %s.", file, summary(demos))
    return demos


def require_recordable(env: gym.Env | Simulator, file: Path | None) -> None:
    if unsupported(env.action_space):
        raise InputError(f"The env acts in {env.action_space}, but demonstrations hold numbers of a fixed shape.")
    if file:
        require_savable(file, are_flat(env.observation_space, env.action_space))


def saved(recording: Recording, file: Path | None, keep_earlier: bool = True) -> Demos:
    steps = [step for episode in recording.episodes for step in episode]
    obs, action, next_obs, *others, legal, next_legal, successes, offsets = map(list, zip(*steps, strict=True))
    extras: dict[str, Any] = {}
    if all(mask is not None for mask in next_legal):
        extras |= {"action_mask": legal, "next_action_mask": next_legal}
    if any(success is not None for success in successes):
        extras["is_success"] = list(map(bool, successes))
    if offsets[0] is not None:
        extras["agent_rewards"] = np.array(offsets) + np.array(others[0], np.float32)[:, None]
    if isinstance(recording.observation_space, gym.spaces.Tuple):
        obs, next_obs = ([dict(enumerate(row)) for row in rows] for rows in (obs, next_obs))
    if is_nested(recording.action_space):
        action = Packer(recording.action_space).unpack(np.array(action))  # type: ignore[assignment]
    return _written(Demos.from_arrays(obs, action, next_obs, *others, **extras), file, keep_earlier)


def as_act(act: Any, space: gym.Space | None = None, agents: Mapping[str, Any] | None = None) -> Act:
    """One interface for a policy, an SB3 model or a function. `space` is the env's action space.

    For a team, `agents` has the env's id of each name.
    """
    if agents:
        return partial(_team_act, as_act(act), space, agents)
    if isinstance(act, Policy):
        scale, shift = _action_scaling(act.spec, space) or (None, None)

        def choose(obs: Any, state: Any, reward: float, mask: Any = None, taken: Any = None) -> tuple[Any, Any]:
            """Without `taken`, a policy with memory assumes that its own last action was taken."""
            if scale is not None and taken is not None:
                taken = (taken - shift) / np.where(scale == 0, 1, scale)
            action, state, _ = act.compute_single_action(obs, state, taken, reward, action_mask=mask)
            return action if scale is None else shift + action * scale, state

        return choose
    if hasattr(act, "compute_single_action"):
        return lambda obs, state, reward, *_: act.compute_single_action(obs, state, prev_reward=reward)[:2]
    if _predicts_with(act, "action_masks"):  # as sb3-contrib's MaskablePPO does
        return lambda obs, state, _, mask, *__: act.predict(obs, state, deterministic=True, action_masks=mask)
    if _predicts_with(act, "deterministic"):
        return lambda obs, state, *_: act.predict(obs, state, np.array([state is None]), deterministic=True)
    if callable(act):
        return lambda obs, *_: (act(obs), None)
    raise InputError(f"act must be a function of the observation, a policy, or an SB3 model, not {act!r:.80}.")


def _team_act(
    act: Act,
    space: Any,
    agents: Mapping[str, Any],
    obs: Any,
    state: Any,
    reward: float,
    mask: Any = None,
    taken: Any = None,
) -> tuple[Any, Any]:
    """`act` has PettingZoo's dicts, of the agents who act."""
    seen, ends = by_agent(obs, agents), np.cumsum([sum(option_counts(own)) for own in space.values()])
    masks = None if mask is None else dict(zip(agents.values(), np.split(mask, ends[:-1]), strict=True))
    taken = (
        None if taken is None else dict(zip(agents.values(), Packer(space).unpack_action(taken).values(), strict=True))
    )
    chosen, state = act(seen, state, reward, masks, taken)
    return joint_action(chosen, seen, agents, space), state


def _action_scaling(trained_in: EnvSpec, space: gym.Space | None) -> tuple[Any, Any] | None:
    """The scale and shift from [-1, 1] to the env's bounds, for a policy that was trained under `env.act_scale`."""
    own = trained_in.action_space
    if not (isinstance(own, Box) and isinstance(space, Box)) or trained_in.name == AbsentEnvConfig.name:
        return None
    if own.shape != space.shape or (np.allclose(own.low, space.low) and np.allclose(own.high, space.high)):
        return None
    if not ((own.low == -1).all() and (own.high == 1).all() and space.is_bounded()):
        raise InputError(
            f"The policy acts in {own}, but the env in {space}. Give the env the wrappers that the policy was trained "
            "with, or give a function that converts its actions."
        )
    return (space.high - space.low) / 2, (space.high + space.low) / 2


def _predicts_with(act: Any, argument: str) -> bool:
    return hasattr(act, "predict") and argument in inspect.signature(act.predict).parameters


def _play_episode(env: Recording, choose: Act) -> None:
    obs, state, reward, done, space = env.reset()[0], None, 0.0, False, env.action_space
    while not done:
        chosen, state = choose(obs, state, reward, env.masks.latest)
        obs, reward, terminated, truncated, _ = env.step(clipped_action(chosen, space))
        done = terminated or truncated


def clipped_action(chosen: Any, space: Any) -> np.ndarray:
    action = checked_action(chosen, space)
    return action.clip(space.low, space.high) if isinstance(space, Box) else action


def checked_action(chosen: Any, space: Any) -> np.ndarray:
    """The action as an array that fits `space`, though a Box's may lie out of bounds. A Dict or Tuple is packed."""
    with suppress(TypeError, ValueError):
        if is_nested(space):
            parts = [checked_action(part_at(chosen, path), leaf).ravel() for path, leaf in leaves(space)]
            return np.concatenate(parts).astype(np.float32)
        action = np.asarray(chosen.numpy(force=True) if isinstance(chosen, torch.Tensor) else chosen, float)
        if action.squeeze().ndim < 2 or action.squeeze().shape == tuple(size for size in space.shape if size != 1):
            action = action.reshape(space.shape)
        else:
            raise ValueError("Its values would be in another order.")
        is_box = isinstance(space, Box)
        if np.isfinite(action).all() and (is_box or (not (action % 1).any() and action.astype(space.dtype) in space)):
            return action
    raise InputError(f"act returned {chosen!r:.80}, but the env acts in {space}.")
