"""What every policy shares. An algorithm supplies `noise`, `decide`, `prepare` and `update`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from gymnasium.spaces import Box
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ding.accel.flat import FlatOptimizer
from ding.accel.runtime import Runtime
from ding.model.spaces import ActionCodec, ObservationEncoder
from ding.policy.config import PolicyConfig
from ding.rl_utils.returns import Masks, fold_n_step, masks
from ding.utils.errors import InputError
from ding.utils.state import Parts, Stateful
from ding.utils.types import Batch, Columns, ReplayPlan, Task

C = TypeVar("C", bound=PolicyConfig)


class Policy(ABC, Generic[C]):
    """A trained or training agent. Users call `compute_single_action` and the three `*_mode` properties."""

    Config: ClassVar[type[PolicyConfig]]
    stochastic: ClassVar[bool] = True
    """Whether exploration is part of the learned policy, and so of its demonstrations."""

    # What some reward models need of a policy.
    has_log_prob: ClassVar[bool] = False
    learns_off_policy: ClassVar[bool] = False
    has_second_critic: ClassVar[bool] = False

    actor_optimizer: FlatOptimizer
    """The one that trains the weights behind `preference`."""

    def __init__(self, config: C, task: Task, runtime: Runtime) -> None:
        self.config, self.task, self.runtime = config, task, runtime
        self.encoder = ObservationEncoder(task.observation_space, config.obs_norm).to(runtime.device)
        self.actions = ActionCodec(task.action_space).to(runtime.device)
        self.model = nn.ModuleDict({"encoder": self.encoder})  # all that acting needs
        self.training_state: dict[str, Stateful] = {}  # and all that training needs besides
        self.rng = runtime.rng("policy")
        self._decide, self._update = runtime.capture(self.decide), runtime.capture(self.update)

    def adopt(self, name: str, module: Any) -> Any:
        """Move a module to the device, and make it part of `model`."""
        self.model[name] = module.to(self.runtime.device)
        return module

    @abstractmethod
    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        """The windows that `prepare` needs. `on_policy` is the user's wish, which few algorithms can follow."""

    @abstractmethod
    def preference(self, obs: Tensor) -> Tensor:
        """Logits, or the greedy action in [-1, 1]: what behaviour cloning fits."""

    def log_prob(self, obs: Tensor, action: Tensor) -> Tensor:
        """Where `has_log_prob`: of an env's action, as a density on [-1, 1] if it is continuous."""
        raise NotImplementedError

    def add_second_critic(self) -> None:
        """Where `has_second_critic`: learn from the `intrinsic_reward` of windows too."""
        raise NotImplementedError

    @abstractmethod
    def noise(self, count: int) -> np.ndarray:
        """Exploration noise, [count, actions.size]. With zeros in its place, `decide` is greedy."""

    @abstractmethod
    def decide(self, inputs: Batch) -> Batch:
        """Captured. From `obs` and `noise` to `action`, in the env's units, and any extras to store."""

    @abstractmethod
    def prepare(self, window: Batch) -> Batch:
        """From scored windows, [time, batch, ...], to the inputs of K updates, [K, ...]."""

    @abstractmethod
    def update(self, batch: Batch) -> Batch:
        """Captured. One gradient step; returns scalars to log."""

    def act(self, obs: np.ndarray, explore: bool) -> Columns:
        return self._columns(self._decide(self._inputs(obs, explore)))

    def observe(self, steps: Columns) -> None:
        """See each collected step once."""
        if self.config.obs_norm:
            self.encoder.update(self.runtime.tensor(steps["obs"]))

    def learn(self, window: Batch) -> Batch:
        """Make the updates that a scored window is worth, and return their metrics, [K]."""
        with torch.no_grad():
            batches = self.prepare(window)
        with torch.enable_grad():
            metrics = self._update.scan(batches)
        self.runtime.clock.train_iter += len(next(iter(batches.values())))
        return metrics

    @property
    def executor(self) -> str:
        """The executor that made the latest update."""
        return self._update.executor

    def masks(self, window: Batch) -> Masks:
        config = self.config
        return masks(
            window["terminated"], window["truncated"], window["edge"], config.discount_factor, config.ignore_done
        )

    def n_step_batches(self, window: Batch) -> Batch:
        """Each window as one transition of n steps, in minibatches: [K, batch_size, ...]."""
        gamma = self.config.discount_factor
        reward, discount, next_obs = fold_n_step(window["reward"], window["next_obs"], self.masks(window), gamma)
        rows = dict(
            obs=window["obs"][0], action=window["action"][0], reward=reward, discount=discount, next_obs=next_obs
        )
        return {name: column.unflatten(0, (-1, self.config.batch_size)) for name, column in rows.items()}

    def minibatches(self, rows: int, updates: int) -> Tensor:
        """Row numbers, [updates, batch]. Each pass is a fresh shuffle, less the rows that do not fill a batch."""
        size = min(self.config.batch_size, rows)
        per_pass = rows // size
        passes = [self.rng.permutation(rows)[: per_pass * size] for _ in range(-(-updates // per_pass))]
        return self.runtime.tensor(np.concatenate(passes).reshape(-1, size)[:updates])

    def compute_single_action(
        self,
        obs: ArrayLike,
        state: Any = None,
        prev_action: ArrayLike | None = None,
        prev_reward: float | None = None,
        explore: bool = False,
    ) -> tuple[Any, Any, dict[str, Any]]:
        """(action, state, info) for one observation. The action is ready for `env.step`.

        `state=None` starts an episode. A policy without memory returns None for it, and ignores the `prev_*` values.
        """
        batch, space = np.array(obs, dtype=np.float32)[None], self.task.observation_space
        if batch.shape[1:] != space.shape:
            raise InputError(f"The observation has shape {batch.shape[1:]}; {self.task.name} has {space.shape}.")
        # Eager: an export would stall the first call for seconds.
        info = {name: column[0] for name, column in self._columns(self.decide(self._inputs(batch, explore))).items()}
        action = info.pop("action")
        return (np.asarray(action) if isinstance(self.task.action_space, Box) else int(action)), None, info

    @property
    def collect_mode(self) -> Parts:
        """`state_dict()` and `load_state_dict()` for all that acting needs, the normaliser included."""
        return Parts({"model": self.model})

    eval_mode = collect_mode

    @property
    def learn_mode(self) -> Parts:
        """The same, with target networks and optimisers."""
        return Parts({"model": self.model, **self.training_state})

    def _inputs(self, obs: np.ndarray, explore: bool) -> Batch:
        noise = self.noise(len(obs)) if explore else np.zeros((len(obs), self.actions.size))
        return {"obs": self.runtime.tensor(obs), "noise": self.runtime.tensor(noise.astype(np.float32))}

    def _columns(self, decision: Mapping[str, Tensor]) -> Columns:
        columns = {name: tensor.cpu().numpy() for name, tensor in decision.items()}
        space = self.task.action_space
        if isinstance(space, Box) and space.dtype != np.float32:  # float32 rounds such bounds, sometimes outwards
            columns["action"] = columns["action"].astype(space.dtype).clip(space.low, space.high)
        return columns
