"""A vector env that a user made: many envs as one array. It hands back true transitions in every autoreset mode."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete, MultiDiscrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from torch import Tensor

from ding.core.choices import MASK_KEY, MaskFormat, mask_paths
from ding.core.conformance import Misfit, conformer
from ding.core.errors import InputError, RunError
from ding.core.observations import leaves, part_at
from ding.core.secrets import without_secrets
from ding.core.types import Batch, Columns
from ding.envs.batch_format import BatchFormat, observation_field
from ding.envs.normalizers import observation_normalizer, reward_normalizer

REPORTS = ("is_success", "metric", "has_metric")
_TO_IGNORE = "To ignore the mask, set env.use_action_mask=False"


def is_vector_env(env: Any) -> bool:
    """Isaac Lab's are plain Gymnasium envs that say so."""
    return isinstance(env, VectorEnv) or getattr(getattr(env, "unwrapped", None), "is_vector_env", False) is True


def each(flags: Tensor, like: Tensor) -> Tensor:
    """Flags, [env], to choose rows of `like` by."""
    return flags.view(-1, *[1] * (like.ndim - 1))


class Simulator:
    """`obs`, `first` and `legal` say where its envs stand, as tensors on its own device.

    A step has the usual columns. It also has any `REPORTS` that the info gives, and `is_real` if some
    envs may have spent the step on a reset.
    """

    def __init__(self, env: Any, name: str, uses_masks: bool = True) -> None:
        self.env, self.name, self.uses_masks = env, name, uses_masks
        self.metric: str | None = None  # the key of the info that evaluations average
        source = env if isinstance(env, VectorEnv) else env.unwrapped
        self.count, self._mode = int(source.num_envs), _mode_of(env, name)
        self.observation_space, self.action_space = source.single_observation_space, source.single_action_space
        self.horizon = _horizon_of(env)
        if observation_normalizer(env) or reward_normalizer(env) or _members_have(env, "obs_rms", "return_rms"):
            raise InputError(
                f"The env {name} is wrapped in NormalizeObservation or NormalizeReward, whose statistics are not "
                "saved, and would change its scores. Remove the wrapper, and set policy.obs_norm=True."
            )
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
        self._has_mask_method = hasattr(env.unwrapped, "action_masks") or _members_have(env, "action_masks")
        self.reward = torch.zeros(self.count, device=self.device)  # of the latest step
        self.user: object = None  # who has reset it last
        self._has_reset: Tensor | None = None  # the envs that will spend the next step on a reset

    @property
    def skips_steps(self) -> bool:
        return self._mode == AutoresetMode.NEXT_STEP

    def reset(self, seed: int, user: object) -> None:
        """Start an episode in every env."""
        with self._blamed("reset"):
            raw, info = self.env.reset(seed=seed)
            if _is_gymnasiums(self.env) and hasattr(inner := self.env.unwrapped, "prev_done"):
                inner.prev_done = inner.prev_done & False  # else its JAX envs spend their next step on another reset
            self.obs, self.legal = self.format.observations(raw), self._mask(info) if self._has_mask(info) else None
            if self.legal is None and self._has_mask_method and self.uses_masks and self._options:
                raise Misfit(f"a vector env must give its action_masks() as info[{MASK_KEY!r}]. {_TO_IGNORE}")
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
            "next_obs": read.observations(raw),
            "terminated": read.column(terminated, "the flag `terminated`", torch.bool),
            "truncated": read.column(truncated, "the flag `truncated`", torch.bool),
            "first": self.first,
        }
        if self.legal is not None:
            read.require(self.legal.any(1))
            step |= {"obs_mask": self.legal, "next_obs_mask": self._mask(info)}
        elif self._has_mask(info):
            raise Misfit(f"it gives an {MASK_KEY} from step, but not from reset. {_TO_IGNORE}")
        self.obs, self.legal, self.reward = step["next_obs"], step.get("next_obs_mask"), step["env_reward"]
        self.first = ended = step["terminated"] | step["truncated"]
        step |= self._reports(info)

        if self._mode == AutoresetMode.SAME_STEP:
            step |= self._before_reset(step, info, ended)
        elif self._has_reset is not None:
            step["is_real"] = ~self._has_reset
            self.first, self._has_reset = ended | self._has_reset, ended & ~self._has_reset
            self.legal = None if self.legal is None else self.legal | ended[:, None]  # their next action is ignored
        elif ended.any():
            self._restart(ended)
        if "next_obs_mask" in step:  # at an episode's end, no action may be legal
            step["next_obs_mask"] = step["next_obs_mask"] | ~step["next_obs_mask"].any(1, keepdim=True)
        return step

    def _before_reset(self, step: Batch, info: Mapping[str, Any], ended: Tensor) -> Batch:
        """The columns that the envs which have already been reset had at their end.

        Where the last observation is hidden, the one before stands in for it. A time limit then bootstraps from that,
        which is one step old, and never from the next episode's start.
        """
        given, last_info = info.get("final_obs", info.get("final_observation")), info.get("final_info", {})
        self.hides_ends &= given is None
        last = self._reports(last_info)
        last["next_obs"] = step["obs"] if given is None else self.format.last_observations(given, self.obs)
        if "obs_mask" in step:
            last["next_obs_mask"] = step["obs_mask"] if given is None else self._mask(last_info)
        return {
            name: torch.where(each(ended, column), column, step.get(name, torch.zeros_like(column)))
            for name, column in last.items()
        }

    def _restart(self, ended: Tensor) -> None:
        raw, info = self.env.reset(options={"reset_mask": ended if self.format.is_torch else ended.numpy()})
        self.obs = torch.where(each(ended, self.obs), self.format.observations(raw), self.obs)
        if self.legal is not None:
            self.legal = torch.where(ended[:, None], self._mask(info), self.legal)

    def _has_mask(self, info: Mapping[str, Any]) -> bool:
        if not isinstance(info, Mapping):
            raise Misfit(f"its info is a {type(info).__name__}, not a dict with a column for each key")
        return bool(self.uses_masks and self._options and info.get(MASK_KEY) is not None)

    def _mask(self, info: Mapping[str, Any]) -> Tensor:
        """An env that gives none has no legal action, which is a fault if it must then act."""
        if not self._has_mask(info):
            return torch.zeros(self.count, self._options, dtype=torch.bool, device=self.device)
        return self.format.column(info[MASK_KEY], f"info[{MASK_KEY!r}]", torch.bool, (self._options,))

    def _reports(self, info: Mapping[str, Any]) -> Batch:
        """Gymnasium marks the envs that gave a key under that key with an underscore before it."""
        read, found = self.format.column, {}
        for key in ("success", "is_success"):
            if key in info:
                found["is_success"] = read(info[key], f"info[{key!r}]", torch.bool)
        if self.metric and (key := self.metric) in info:
            found["metric"] = read(info[key], f"info[{key!r}]", torch.float32)
            found["has_metric"] = read(info.get(f"_{key}", np.ones(self.count)), f"info['_{key}']", torch.bool)
        return found

    def require_sound(self, steps: list[Batch]) -> None:
        """Name the first fault. It waits for the device, so it is for when `format.checksum` has shown one."""
        self.format.checksum.zero_()
        for step in steps:
            for fault, column, is_sound in self._checks({name: column.cpu().numpy() for name, column in step.items()}):
                if not is_sound.all():
                    index = np.argwhere(~is_sound)[0, 0]
                    raise RunError(f"In the env {self.name} (index {index}), {fault}: {column[index]!s:.200}.")

    def _checks(self, step: Columns) -> Iterator[tuple[str, np.ndarray, Any]]:
        """In the order in which one may cause the next."""
        yield from self._checks_of(step["obs"])
        if "obs_mask" in step:
            yield f"the {MASK_KEY} is missing, or allows no action", step["obs_mask"], step["obs_mask"].any(1)
        for name, field in (("action", "the policy's action"), ("env_reward", "the reward")):
            yield f"{field} is NaN or infinite", step[name], np.isfinite(step[name])
        yield from self._checks_of(step["next_obs"])

    def _checks_of(self, obs: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        for path, space in leaves(self.observation_space):
            part = part_at(self.packer.unpack(obs), path)
            yield f"{observation_field(path)} is NaN or infinite", part, np.isfinite(part)
            if isinstance(space, Discrete | MultiDiscrete):
                yield f"{observation_field(path)} is outside {space}", part, np.array([row in space for row in part])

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
                if obs is not None:
                    conformer(self.env.unwrapped.single_observation_space)(obs)
            except Misfit as error:
                raise RunError(
                    f"The env {self.name} (index {index}) returned a bad value from {method}: {error}."
                ) from None


def _mode_of(env: Any, name: str) -> AutoresetMode:
    """Gymnasium's two general vector envs can reset some envs alone, which leaves no step to skip."""
    try:
        mode = AutoresetMode(env.metadata.get("autoreset_mode", "NextStep" if _is_gymnasiums(env) else None))
    except ValueError:
        raise InputError(
            f"The env {name} does not say when it resets an env whose episode has ended. Set its "
            "metadata['autoreset_mode'] to one of gymnasium.vector.AutoresetMode."
        ) from None
    if env.metadata is env.unwrapped.metadata:  # which may be shared with another vector env's
        mode = getattr(env.unwrapped, "autoreset_mode", mode)
    is_general = type(env) in (SyncVectorEnv, AsyncVectorEnv)
    return AutoresetMode.DISABLED if is_general and mode == AutoresetMode.NEXT_STEP else mode


def _is_gymnasiums(env: Any) -> bool:
    return type(env.unwrapped).__module__.startswith("gymnasium.")


def _members_have(env: Any, *names: str) -> bool:
    is_general = isinstance(inner := env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
    return is_general and any(any(inner.call("has_wrapper_attr", name)) for name in names)


def _horizon_of(env: Any) -> int | None:
    inner = env.unwrapped
    specs = (getattr(found, "spec", None) for found in (*getattr(inner, "envs", ())[:1], env))
    limits = [getattr(spec, "max_episode_steps", None) for spec in specs]
    limits += [getattr(inner, name, None) for name in ("max_episode_steps", "max_episode_length")]
    return next((int(limit) for limit in limits if limit), None)
