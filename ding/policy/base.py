"""What every policy shares. An algorithm supplies `build`, `replay_plan`, `decide`, `prepare` and `update`.

What only some algorithms need is in helpers that they call or hold: `batches`, `schedules`, `exploration`, `recurrent`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ding.accel.flat import FlatOptimizer
from ding.accel.runners import EagerRunner
from ding.accel.runtime import Runtime
from ding.core.choices import MaskFormat
from ding.core.conformance import Misfit
from ding.core.errors import InputError
from ding.core.observations import Packer, part_at
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.state import Parts, Stateful
from ding.core.types import Batch, Columns, DataKind, ReplayPlan
from ding.model.actions import action_head
from ding.model.adapters import Adapter, adapt
from ding.model.layers import Layers
from ding.model.precision import has_bfloat16
from ding.model.spaces import ObservationEncoder, mask_in
from ding.policy.cloning import ExpertActions
from ding.policy.config import PolicyConfig
from ding.policy.recurrent import Recurrence
from ding.utils.files import PathLike, user_path
from ding.utils.log import logger

C = TypeVar("C", bound=PolicyConfig)


class Policy(ABC, Generic[C]):
    """A trained or training agent. Users call `compute_single_action`, `export` and the three `*_mode` properties."""

    Config: ClassVar[type[PolicyConfig]]

    data: ClassVar[DataKind] = "envs"
    """What it learns from. With a dataset, its config is a `DatasetSettings`."""

    stochastic: ClassVar[bool] = True
    """Whether exploration is part of the learned policy, and so of its demonstrations."""

    model_adapters: ClassVar[Mapping[str, type[Adapter]]] = {}
    """How a user's `model=` stands in for its networks, by the names that `build` adopts."""

    sample_format: ClassVar[Literal["transitions", "rollouts", "sequences", "pairs"]] = "transitions"
    """The training samples that `collect_mode` makes and `learn_mode` takes. See `ding.compat.samples`."""

    heeds_masks: ClassVar[bool] = False
    """Whether it takes only legal actions: `decide` is given `obs_mask`, and windows have `next_obs_mask` too."""

    needs_mask = False
    """Whether it has been given masks beside its observations, so that users must give it them too."""

    # What some reward models need of a policy.
    has_log_prob: ClassVar[bool] = False
    learns_off_policy: ClassVar[bool] = False
    has_second_critic: ClassVar[bool] = False
    keeps_bonus_apart: ClassVar[bool] = False  # it wants any bonus in `intrinsic_reward`, and not added to the reward

    folder: Path | None = None
    """The folder of the run that trains it, or that it was loaded from."""

    reference: "Self | None" = None
    """The frozen policy of `config.reference_checkpoint`."""

    expert: ExpertActions | None = None
    """With a cloning term, the builder sets this. Each minibatch then has `expert_obs` and `expert_action` too."""

    recurrence: Recurrence | None = None
    """A policy with memory sets this in `build`."""

    actor_optimizer: FlatOptimizer
    """The optimiser of the weights that `actor_output` reads. A warm start needs it."""

    def __init__(self, config: C, spec: EnvSpec, runtime: Runtime, model: nn.Module | None = None) -> None:
        self.config, self.spec, self.runtime, self.user_model = config, spec, runtime, model
        self._adapted = {} if model is None else adapt(model, self.model_adapters, self._type, spec, runtime.device)
        self.encoder = ObservationEncoder(spec, config.obs_norm).to(runtime.device)
        self.layers = Layers(
            config.activation, config.norm_type == "LN", self.encoder.images, config.precision == "bfloat16"
        )
        if self.layers.is_half and not has_bfloat16(runtime.device):
            logger.warning("policy.precision is bfloat16, which %s only emulates. float32 is faster.", runtime.hardware)
        self.actions = action_head(spec.action_space).to(runtime.device)
        self.model = nn.ModuleDict({"encoder": self.encoder})  # all that acting needs
        self.training_state: dict[str, Stateful] = {}  # and all that training needs besides
        self.rng = runtime.rng("policy")
        self._packer, self._observes_mask = Packer(spec.observation_space), bool(spec.mask_paths)
        self._decide, self._update = runtime.capture(self.decide), runtime.capture(self.update)
        self.build()
        if unused := [
            name for name, network in self._adapted.items() if getattr(self.model, name, None) is not network
        ]:
            raise InputError(
                f"model= would not be used: {self._type!r} lists {unused[0]!r} in model_adapters, "
                "but its build adopts no network of that name."
            )

    # What every algorithm supplies.

    @abstractmethod
    def build(self) -> None:
        """Make the networks, `adopt` them, and put their optimisers and targets in `training_state`."""

    @abstractmethod
    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        """The windows that `prepare` needs. `on_policy` is the user's wish, which few algorithms can follow."""

    @abstractmethod
    def decide(self, inputs: Batch) -> Batch:
        """Captured. From `obs` and `noise` to `action`, in the env's units, and any extras to store."""

    @abstractmethod
    def prepare(self, window: Batch) -> Batch:
        """From scored windows, [time, batch, ...], to the inputs of K updates, [K, ...]."""

    @abstractmethod
    def update(self, batch: Batch) -> Batch:
        """Captured. One gradient step; returns scalars to log, and each row's `priority` if the replay has them."""

    # What an algorithm may supply.

    def noise(self, count: int) -> np.ndarray:
        """Exploration noise, [count, actions.size]. With zeros in its place, `decide` is greedy."""
        return self.actions.noise(self.rng, count)

    def run_updates(self, batches: Batch) -> Batch:
        """Call `update` on each minibatch. Override it for schedules, which a captured step cannot follow."""
        return self._update.scan(batches)

    def actor_output(self, features: Tensor) -> Tensor:
        """Logits, Q-values or the greedy action in [-1, 1]: what a warm start fits to the expert's actions.

        The features are the encoder's, or with a `recurrence`, its memory's.
        """
        raise NotImplementedError

    def network_outputs(self, features: Tensor) -> dict[str, Any]:
        """What `collect_mode` and `eval_mode` return beside the action, from the same features."""
        return {"logit": self.actor_output(features)} if self._has_actor_output else {}

    def log_prob(self, obs: Tensor, action: Tensor) -> Tensor:
        """With `has_log_prob`: the log-probability of an env's action, as a density on [-1, 1] if it is continuous."""
        raise NotImplementedError

    def add_second_critic(self) -> None:
        """With `has_second_critic`: learn from the `intrinsic_reward` of windows too."""
        raise NotImplementedError

    # What algorithms and the training loop call.

    def adopt(self, name: str, module: Any) -> Any:
        """Move a module to the device, and make it part of `model`. A user's own network of that name replaces it."""
        self.model[name] = self._adapted.get(name, module).to(self.runtime.device)
        return self.model[name]

    def act(self, obs: np.ndarray, explore: bool, **memory: np.ndarray) -> Columns:
        """`memory` is what a `recurrence` carries on, and any `obs_mask`."""
        if "obs_mask" in memory:
            self.needs_mask = True
        return self._for_env(self._decide.on_arrays(self._inputs(obs, explore, **memory)))

    def observe(self, steps: Columns) -> None:
        """See each collected step once."""
        if "obs_mask" in steps:  # with Ray, other copies of the policy have acted
            self.needs_mask = True
        if self.config.obs_norm:
            self.encoder.update(self.runtime.tensor(steps["obs"]))

    def learn(self, window: Batch) -> Batch:
        """Make the updates that a scored window is worth, and return their metrics, [K]."""
        with torch.no_grad():
            batches = self.prepare(self.with_masks(window))
        if self.expert is not None:
            batches |= self.expert.draw(*next(iter(batches.values())).shape[:2])
        self.runtime.timer.lap("draw")
        return self._apply(batches)

    def mask_in(self, obs: Tensor) -> Tensor | None:
        """The legal actions, if they are part of the observation."""
        return mask_in(obs, self.spec) if self._observes_mask else None

    def with_masks(self, window: Batch) -> Batch:
        if not self._observes_mask:
            return window
        return window | {f"{name}_mask": mask_in(window[name], self.spec) for name in ("obs", "next_obs")}

    def cloning_loss(self, batch: Batch) -> Tensor:
        """The actor's mean error on the minibatch's expert steps."""
        output = self.actor_output(self.encoder(batch["expert_obs"]))
        return self.actions.cloning_error(output, self.actions(batch["expert_action"])).mean()

    @property
    def executor(self) -> str:
        """The executor that made the latest update."""
        return self._update.executor

    def parts(self, training: bool) -> Parts:
        """All that acting needs, the normaliser included; for training, the target networks and optimisers too."""
        parts: dict[str, Stateful] = {"model": self.model}
        if self.user_model is not None:  # "model" is then what the user's module itself saves and loads
            others = {name: part for name, part in self.model.items() if name not in self._adapted}
            parts = {"model": self.user_model, "statistics": nn.ModuleDict(others)}
        return Parts(parts | self.training_state if training else parts)

    # What users call.

    def compute_single_action(
        self,
        obs: Any,
        state: Any = None,
        prev_action: ArrayLike | None = None,
        prev_reward: float | None = None,
        explore: bool = False,
        *,
        action_mask: Any = None,
    ) -> tuple[Any, Any, dict[str, Any]]:
        """(action, state, info) for one observation. The action is ready for `env.step`.

        `state=None` starts an episode. A policy without memory returns None for it, and ignores the `prev_*` values.
        One with memory takes its own last action for `prev_action` unless it is told otherwise.
        `action_mask` is the env's `info["action_mask"]` or `action_masks()`. One in the observation need not be given.
        """
        try:
            batch = self._packer.pack_one(obs)
        except (TypeError, ValueError) as error:
            raise InputError(f"The observation does not fit the env {self.spec.name}: {error}.") from None
        memory = self.recurrence.recall(state, prev_action, prev_reward) if self.recurrence else {}
        if action_mask is None and self._observes_mask:
            action_mask = [part_at(obs, path) for path in self.spec.mask_paths]
        memory |= self._given_mask(action_mask)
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

    collect_mode = property(lambda self: self._modes.collect, doc="DI-engine's view of the exploring policy.")
    eval_mode = property(lambda self: self._modes.eval, doc="DI-engine's view of the greedy policy.")
    learn_mode = property(lambda self: self._modes.learn, doc="DI-engine's view of the learner.")

    def _apply(self, batches: Batch) -> Batch:
        metrics = self.run_updates(batches)
        self.runtime.clock.train_iter += next(iter(batches.values())).shape[0]
        return metrics

    @property
    def _has_actor_output(self) -> bool:
        return type(self).actor_output is not Policy.actor_output

    @property
    def _type(self) -> str:
        """The name that it is registered under, for messages."""
        return next((name for name, policy in POLICY_REGISTRY.items() if policy is type(self)), type(self).__name__)

    @cached_property
    def _modes(self) -> Any:
        from ding.compat.modes import modes_of

        return modes_of(self)

    def _given_mask(self, mask: Any) -> Columns:
        if mask is None:
            return {}
        try:
            return {"obs_mask": MaskFormat(self.spec.action_space).read(mask)[None]}
        except Misfit as error:
            raise InputError(f"The policy cannot act in the env {self.spec.name}: {error}.") from None

    def _inputs(self, obs: np.ndarray, explore: bool, **memory: np.ndarray) -> Columns:
        noise = self.noise(len(obs)) if explore else np.zeros((len(obs), self.actions.size))
        if self.recurrence and "state" not in memory:
            memory |= self.recurrence.blank(len(obs))
        if self._observes_mask and "obs_mask" not in memory:
            memory["obs_mask"] = mask_in(torch.from_numpy(obs), self.spec).numpy()
        if self.needs_mask and "obs_mask" not in memory:
            raise InputError(
                "This policy was trained with masks of legal actions, and without one would take illegal ones. "
                "Give compute_single_action the env's as action_mask=."
            )
        if "obs_mask" in memory and not self.heeds_masks:
            raise InputError(
                f"The env {self.spec.name} gives a mask of legal actions, but {self._type!r} does not declare "
                "heeds_masks, so it would take illegal ones. To ignore the mask, set env.use_action_mask=False."
            )
        return {"obs": obs, "noise": noise.astype(np.float32), **memory}

    def _for_env(self, columns: Columns) -> Columns:
        columns["action"] = self.actions.in_env_dtype(columns["action"])
        return columns
