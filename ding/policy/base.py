"""What every policy shares. An algorithm supplies `build`, `noise`, `decide`, `prepare` and `update`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ding.accel.flat import FlatOptimizer
from ding.accel.runners import EagerRunner
from ding.accel.runtime import Runtime
from ding.core.errors import InputError
from ding.core.observations import Packer
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.state import Parts, Stateful
from ding.core.types import Batch, Columns, DataKind, ReplayPlan
from ding.model.actions import action_head
from ding.model.adapters import Adapter, adapt
from ding.model.layers import Layers
from ding.model.spaces import ObservationEncoder
from ding.policy.config import PolicyConfig
from ding.rl_utils.returns import Masks, fold_n_step, masks
from ding.utils.files import PathLike, user_path

C = TypeVar("C", bound=PolicyConfig)
_FOLDED = ("obs", "action", "reward", "next_obs", "terminated", "truncated", "edge", "weight")


class Policy(ABC, Generic[C]):
    """A trained or training agent. Users call `compute_single_action`, `export` and the three `*_mode` properties."""

    Config: ClassVar[type[PolicyConfig]]
    stochastic: ClassVar[bool] = True
    """Whether exploration is part of the learned policy, and so of its demonstrations."""

    data: ClassVar[DataKind] = "envs"
    """What it learns from. With a dataset, its config is a `DatasetSettings`."""

    model_adapters: ClassVar[Mapping[str, type[Adapter]]] = {}
    """How a user's `model=` stands in for its networks, by the names that `build` adopts."""

    state_size = 0
    """The floats that it remembers from one step to the next."""

    # What some reward models need of a policy.
    has_log_prob: ClassVar[bool] = False
    learns_off_policy: ClassVar[bool] = False
    has_second_critic: ClassVar[bool] = False

    reference: "Self | None" = None
    """The frozen policy of `config.reference_checkpoint`."""

    actor_optimizer: FlatOptimizer
    """The one that trains the weights that `cloning_loss` reads."""

    def __init__(self, config: C, spec: EnvSpec, runtime: Runtime, model: nn.Module | None = None) -> None:
        self.config, self.spec, self.runtime, self.user_model = config, spec, runtime, model
        self._adapted = {} if model is None else adapt(model, self.model_adapters, self._type, spec, runtime.device)
        self.batch_size = config.batch_size
        self.encoder = ObservationEncoder(spec, config.obs_norm).to(runtime.device)
        self.layers = Layers(config.activation, config.norm_type == "LN", self.encoder.images)
        self.actions = action_head(spec.action_space).to(runtime.device)
        self.model = nn.ModuleDict({"encoder": self.encoder})  # all that acting needs
        self.training_state: dict[str, Stateful] = {}  # and all that training needs besides
        self.rng = runtime.rng("policy")
        self._packer = Packer(spec.observation_space)
        self._decide, self._update = runtime.capture(self.decide), runtime.capture(self.update)
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Make the networks and their optimisers."""

    def adopt(self, name: str, module: Any) -> Any:
        """Move a module to the device, and make it part of `model`. A user's own network of that name replaces it."""
        self.model[name] = self._adapted.get(name, module).to(self.runtime.device)
        return self.model[name]

    @abstractmethod
    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        """The windows that `prepare` needs. `on_policy` is the user's wish, which few algorithms can follow."""

    @abstractmethod
    def preference(self, context: Tensor) -> Tensor:
        """Logits, or the greedy action in [-1, 1]: what behaviour cloning fits."""

    def context(self, obs: Tensor) -> Tensor:
        """What a policy without memory makes its choice from."""
        return self.encoder(obs)

    def cloning_loss(self, window: Batch) -> Tensor:
        """Captured. Of windows of the expert's, cut as `replay_plan` asks."""
        output, action = self.preference(self.context(window["obs"][0])), self.actions(window["action"][0])
        return self.actions.cloning_error(output, action).mean()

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
        """Captured. One gradient step; returns scalars to log, and each row's `priority` if the replay has them."""

    def act(self, obs: np.ndarray, explore: bool, **memory: np.ndarray) -> Columns:
        return self._for_env(self._decide.on_arrays(self._inputs(obs, explore, **memory)))

    def observe(self, steps: Columns) -> None:
        """See each collected step once."""
        if self.config.obs_norm:
            self.encoder.update(self.runtime.tensor(steps["obs"]))

    def learn(self, window: Batch) -> Batch:
        """Make the updates that a scored window is worth, and return their metrics, [K]."""
        with torch.no_grad():
            batches = self.prepare(window)
        self.runtime.timer.lap("draw")
        return self.apply(batches)

    def apply(self, batches: Batch) -> Batch:
        metrics = self.run_updates(batches)
        self.runtime.clock.train_iter += next(iter(batches.values())).shape[0]
        return metrics

    def run_updates(self, batches: Batch) -> Batch:
        return self._update.scan(batches)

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
        on_host = window["reward"].is_cpu  # where NumPy does such small sums in a third of the time
        steps: Any = {name: window[name].numpy() for name in _FOLDED if name in window} if on_host else window
        folded = fold_n_step(steps["reward"], steps["next_obs"], self.masks(steps), self.config.discount_factor)
        rows = dict(zip(("reward", "discount", "next_obs"), folded, strict=True))
        rows |= {name: steps[name][0] for name in ("obs", "action", "weight") if name in steps}
        batches = {name: column.reshape(-1, self.batch_size, *column.shape[1:]) for name, column in rows.items()}
        return {name: torch.from_numpy(column) for name, column in batches.items()} if on_host else batches

    def priorities(self, error: Tensor, batch: Batch) -> Batch:
        """For `update` to return, from the TD errors of a batch whose draw had priorities."""
        return {"priority": error.detach().abs()} if "weight" in batch else {}

    def epsilon_noise(self, count: int, epsilon: float) -> np.ndarray:
        """With probability epsilon, a row of random values that swamps any Q-value."""
        draws = self.rng.random((count, 1 + self.actions.size))
        return 1e30 * draws[:, 1:] * (draws[:, :1] < epsilon)

    def decay(self, span: int | None, *optimizers: FlatOptimizer) -> None:
        """Let learning rates fall linearly over `span` updates, to a twentieth."""
        if span is not None:
            for optimizer in optimizers:
                optimizer.scale_rate(max(1 - self.runtime.clock.train_iter / span, 0.05))

    def every(self, period: int, updates: int) -> np.ndarray:
        """Which of the next so many updates complete a period."""
        return (self.runtime.clock.train_iter + 1 + np.arange(updates)) % period == 0

    def minibatches(self, rows: int, updates: int) -> Tensor:
        """Row numbers, [updates, batch]. Each pass is a fresh shuffle, less the rows that do not fill a batch."""
        size = min(self.batch_size, rows)
        per_pass = rows // size
        passes = [self.rng.permutation(rows)[: per_pass * size] for _ in range(-(-updates // per_pass))]
        return self.runtime.tensor(np.concatenate(passes).reshape(-1, size)[:updates])

    def compute_single_action(
        self,
        obs: Any,
        state: Any = None,
        prev_action: ArrayLike | None = None,
        prev_reward: float | None = None,
        explore: bool = False,
    ) -> tuple[Any, Any, dict[str, Any]]:
        """(action, state, info) for one observation. The action is ready for `env.step`.

        `state=None` starts an episode. A policy without memory returns None for it, and ignores the `prev_*` values.
        One with memory takes its own last action for `prev_action` unless it is told otherwise.
        """
        try:
            batch = self._packer.pack_one(obs)
        except (TypeError, ValueError) as error:
            raise InputError(f"The observation does not fit the env {self.spec.name}: {error}.") from None
        memory = self.recall(state, prev_action, prev_reward)
        # Eager: an export would stall the first call for seconds.
        inputs = self._inputs(batch, explore, **memory)
        decision = self._for_env(EagerRunner(self.decide).run_arrays(inputs, self.runtime.device))
        info = {name: column[0] for name, column in decision.items()}
        action, state = info.pop("action"), info.pop("next_state", None)
        return self.actions.single(action), state, info

    def export(self, path: PathLike) -> None:
        """Write the greedy policy as an ONNX file. docs/workflow.md has its inputs and outputs."""
        from ding.policy.export import export_policy

        export_policy(self, user_path(path))

    def recall(self, state: Any, prev_action: ArrayLike | None, prev_reward: float | None) -> Columns:
        """A user's values, as the `memory` of one env."""
        return {}

    def parts(self, training: bool) -> Parts:
        """All that acting needs, the normaliser included; for training, the target networks and optimisers too."""
        parts: dict[str, Stateful] = {"model": self.model}
        if self.user_model is not None:  # "model" is then what the user's module itself saves and loads
            others = {name: part for name, part in self.model.items() if name not in self._adapted}
            parts = {"model": self.user_model, "statistics": nn.ModuleDict(others)}
        return Parts(parts | self.training_state if training else parts)

    @property
    def _type(self) -> str:
        """The name that it is registered under, for messages."""
        return next((name for name, policy in POLICY_REGISTRY.items() if policy is type(self)), type(self).__name__)

    @cached_property
    def _modes(self) -> Any:
        from ding.compat.modes import modes_of

        return modes_of(self)

    collect_mode = property(lambda self: self._modes.collect, doc="DI-engine's view of the exploring policy.")
    eval_mode = property(lambda self: self._modes.eval, doc="DI-engine's view of the greedy policy.")
    learn_mode = property(lambda self: self._modes.learn, doc="DI-engine's view of the learner.")

    def _inputs(self, obs: np.ndarray, explore: bool, **memory: np.ndarray) -> Columns:
        noise = self.noise(len(obs)) if explore else np.zeros((len(obs), self.actions.size))
        if self.state_size and not memory:
            memory = {"state": np.zeros((len(obs), self.state_size), "f4"), "prev_reward": np.zeros(len(obs), "f4")}
        return {"obs": obs, "noise": noise.astype(np.float32), **memory}

    def _for_env(self, columns: Columns) -> Columns:
        columns["action"] = self.actions.in_env_dtype(columns["action"])
        return columns
