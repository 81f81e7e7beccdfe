"""A vector env that a user made: many envs as one array. It hands back true transitions in every autoreset mode."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from torch import Tensor

from ding.core.choices import MASK_KEY, MaskFormat, mask_paths
from ding.core.conformance import Misfit, conformer
from ding.core.errors import InputError, RunError
from ding.core.observations import leaves, part_at
from ding.core.secrets import without_secrets
from ding.core.types import Batch
from ding.envs.batch_format import BatchFormat, observation_field
from ding.envs.normalizers import refuse_normalizer, reward_normalizer


def is_vector_env(env: Any) -> bool:
    """Isaac Lab's are plain Gymnasium envs that say so."""
    return isinstance(env, VectorEnv) or getattr(getattr(env, "unwrapped", None), "is_vector_env", False) is True


def each(flags: Tensor, like: Tensor) -> Tensor:
    """Flags, [env], to choose rows of `like` by."""
    return flags.view(-1, *[1] * (like.ndim - 1))


class Simulator:
    """`obs`, `first` and `legal` say where its envs stand, as tensors on its own device.

    A step has the usual columns. It also has `is_success` and `metric` if the info gives them, and `is_real` if some
    envs may have spent the step on a reset.
    """

    def __init__(self, env: Any, name: str, uses_masks: bool = True, metric: str | None = None) -> None:
        self.env, self.name, self.uses_masks, self.metric = env, name, uses_masks, metric
        source = env if isinstance(env, VectorEnv) else env.unwrapped
        self.count, self._mode = int(source.num_envs), _mode_of(env, name)
        self.observation_space, self.action_space = source.single_observation_space, source.single_action_space
        self.horizon = _horizon_of(env)
        refuse_normalizer(env, name, strict=True)
        if reward_normalizer(env):
            raise InputError(f"The env {name} is wrapped in NormalizeReward, which would change its scores. Remove it.")
        with self._blamed("reset"):
            example = part_at(env.reset(seed=0)[0], next(leaves(self.observation_space)).path)
        if type(example).__module__.startswith("jax"):
            from gymnasium.wrappers.vector import JaxToTorch

            self.env, example = JaxToTorch(env), torch.from_dlpack(example)
        device = example.device if isinstance(example, Tensor) else None
        self.format = BatchFormat(self.observation_space, self.action_space, self.count, device)
        self.packer, self.action_packer, self.device = self.format.packer, self.format.action_packer, self.format.device
        self._options = (
            0 if mask_paths(self.observation_space, self.action_space) else MaskFormat(self.action_space).size
        )
        self.hides_ends = self._mode == AutoresetMode.SAME_STEP  # until it has given a last observation
        self.user: object = None  # who has reset it last
        self._has_reset: Tensor | None = None  # the envs that will spend the next step on a reset

    @property
    def skips_steps(self) -> bool:
        return self._mode == AutoresetMode.NEXT_STEP

    def reset(self, seed: int, user: object) -> None:
        """Start an episode in every env."""
        with self._blamed("reset"):
            raw, info = self.env.reset(seed=seed)
            if type(inner := self.env.unwrapped).__module__.startswith("gymnasium.") and hasattr(inner, "prev_done"):
                inner.prev_done = inner.prev_done & False  # else its JAX envs spend their next step on another reset
            self.obs, self.legal = self.format.observations(raw), self._mask(info)
        self.first = torch.ones(self.count, dtype=torch.bool, device=self.device)
        self.user, self._has_reset = user, ~self.first if self.skips_steps else None

    def step(self, action: Tensor) -> Batch:
        with self._blamed("step"):
            return self._step(action)

    def _step(self, action: Tensor) -> Batch:
        read = self.format
        raw, reward, terminated, truncated, info = self.env.step(read.actions(action))
        read.checksum += action.sum()
        step = {
            "obs": self.obs,
            "action": action,
            "env_reward": read.column(reward, "the reward", torch.float32),
            "next_obs": (obs := read.observations(raw)),
            "terminated": read.column(terminated, "the flag `terminated`", torch.bool),
            "truncated": read.column(truncated, "the flag `truncated`", torch.bool),
            "first": self.first,
        }
        first = ended = step["terminated"] | step["truncated"]
        legal = next_legal = None if self.legal is None else self._mask(info, is_needed=True)
        last_info = info.get("final_info", {}) if self._mode == AutoresetMode.SAME_STEP else {}
        step |= self._reports(info, last_info, ended)

        if self._mode == AutoresetMode.SAME_STEP:
            # Where the last observation is hidden, the one before stands in for it. A time limit then bootstraps from
            # that, which is one step off, and never from the next episode's start.
            given = info.get("final_obs", info.get("final_observation"))
            self.hides_ends &= given is None
            last = self.obs if given is None else read.last_observations(given, obs)
            step["next_obs"] = torch.where(each(ended, obs), last, obs)
            if legal is not None:
                last_legal = self.legal if given is None else self._mask(last_info)
                next_legal = torch.where(ended[:, None], True if last_legal is None else last_legal, legal)
        elif self._has_reset is not None:
            step["is_real"] = ~self._has_reset
            first, self._has_reset = ended | self._has_reset, ended & ~self._has_reset
        elif ended.any():
            raw, info = self.env.reset(options={"reset_mask": ended if read.is_torch else ended.numpy()})
            obs = torch.where(each(ended, obs), read.observations(raw), obs)
            legal = legal if legal is None else torch.where(ended[:, None], self._mask(info, is_needed=True), legal)

        if self.legal is not None and next_legal is not None:  # at an episode's end, no action may be legal
            step |= {"obs_mask": self.legal, "next_obs_mask": next_legal | ~next_legal.any(1, keepdim=True)}
        self.obs, self.first, self.legal, self.reward = obs, first, legal, step["env_reward"]
        return step

    def _mask(self, info: Mapping[str, Any], is_needed: bool = False) -> Any:
        if self.uses_masks and self._options and info.get(MASK_KEY) is not None:
            return self.format.column(info[MASK_KEY], f"info[{MASK_KEY!r}]", torch.bool, (self._options,))
        if is_needed:
            raise Misfit(
                f"its info lacks the {MASK_KEY} that it had before. To ignore it, set env.use_action_mask=False"
            )
        return None

    def _reports(self, info: Mapping[str, Any], last_info: Mapping[str, Any], ended: Tensor) -> Batch:
        """An env that has already been reset has its last step's info apart."""
        found = {}
        for name, keys, dtype in (
            ("is_success", ("success", "is_success"), torch.bool),
            ("metric", (self.metric,), torch.float32),
        ):
            for key in keys:
                if key in info:
                    found[name] = self.format.column(info[key], f"info[{key!r}]", dtype)
                if key in last_info:
                    last = self.format.column(last_info[key], f"info[{key!r}]", dtype)
                    found[name] = torch.where(ended, last, found.get(name, torch.zeros_like(last)))
        return found

    def require_finite(self, steps: list[Batch]) -> None:
        """It waits for the device, so it is for when `format.checksum` has shown a fault."""
        self.format.checksum.zero_()
        for step in steps:
            rows = {name: step[name].cpu().numpy() for name in ("obs", "action", "env_reward", "next_obs")}
            for name, column in rows.items():
                if name.endswith("obs"):
                    values = self.packer.unpack(column)
                    parts = {observation_field(p): part_at(values, p) for p, _ in leaves(self.observation_space)}
                else:
                    parts = {"the reward" if name == "env_reward" else "the policy's action": column}
                for field, part in parts.items():
                    if not np.isfinite(part).all():
                        index = np.argwhere(~np.isfinite(part))[0, 0]
                        raise RunError(
                            f"In the env {self.name} (index {index}), {field} is NaN or infinite: {part[index]!s:.200}."
                        )

    @contextmanager
    def _blamed(self, method: str) -> Iterator[None]:
        try:
            yield
        except Misfit as error:
            raise RunError(f"The env {self.name} returned a bad value from {method}: {error}.") from None
        except Exception as error:  # a user's env can raise anything
            self._blame_member(method)
            trace = without_secrets(traceback.format_exc().rstrip())
            raise RunError(f"The env {self.name} raised an error in {method}:\n{trace}") from error

    def _blame_member(self, method: str) -> None:
        """`SyncVectorEnv` fails to stack observations without saying whose did not fit."""
        for index, obs in enumerate(getattr(self.env.unwrapped, "_env_obs", ())):
            try:
                obs is None or conformer(self.env.unwrapped.single_observation_space)(obs)
            except Misfit as error:
                raise RunError(
                    f"The env {self.name} (index {index}) returned a bad value from {method}: {error}."
                ) from None


def _mode_of(env: Any, name: str) -> AutoresetMode:
    """Gymnasium's two general vector envs can reset some envs alone, which leaves no step to skip."""
    try:
        mode = AutoresetMode(env.metadata["autoreset_mode"])
    except (KeyError, ValueError):
        raise InputError(
            f"The env {name} does not say when it resets an env whose episode has ended. Set its "
            "metadata['autoreset_mode'] to one of gymnasium.vector.AutoresetMode."
        ) from None
    if type(env) in (SyncVectorEnv, AsyncVectorEnv):  # their metadata may be shared with another's
        mode = env.autoreset_mode
        return AutoresetMode.DISABLED if mode == AutoresetMode.NEXT_STEP else mode
    return getattr(env.unwrapped, "autoreset_mode", mode)


def _horizon_of(env: Any) -> int | None:
    inner = env.unwrapped
    specs = (getattr(found, "spec", None) for found in (*getattr(inner, "envs", ())[:1], env))
    limits = [getattr(spec, "max_episode_steps", None) for spec in specs]
    limits += [getattr(inner, name, None) for name in ("max_episode_steps", "max_episode_length")]
    return next((int(limit) for limit in limits if limit), None)
