"""What every policy shares. An algorithm supplies `build`, `replay_plan`, `decide`, `prepare` and `update`.

What only some algorithms need is in helpers that they call or hold: `batches`, `schedules`, `exploration`, `recurrent`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ding.accel.flat import FlatOptimizer
from ding.accel.runtime import Runtime
from ding.core.errors import InputError
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.state import Parts, Stateful
from ding.core.types import Batch, Columns, DataKind, ReplayPlan
from ding.model.actions import action_head
from ding.model.adapters import Adapter, adapt
from ding.model.layers import Layers
from ding.model.precision import has_bfloat16
from ding.model.spaces import ObservationEncoder, mask_in
from ding.policy.actor import Actor
from ding.policy.carried import Carrier
from ding.policy.config import PolicyConfig, PrivilegedSettings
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

    sample_format: ClassVar[Literal["transitions", "rollouts", "sequences", "pairs", "episodes"]] = "transitions"
    """The training samples that `collect_mode` makes and `learn_mode` takes. See `ding.compat.samples`."""

    heeds_masks: ClassVar[bool] = False
    """Whether it takes only legal actions: `decide` is given `obs_mask`, and windows have `next_obs_mask` too."""

    # What some reward models need of a policy.
    has_log_prob: ClassVar[bool] = False
    learns_off_policy: ClassVar[bool] = False
    has_second_critic: ClassVar[bool] = False
    keeps_bonus_apart: ClassVar[bool] = False  # it wants any bonus in `intrinsic_reward`, and not added to the reward

    folder: Path | None = None
    """The folder of the run that trains it, or that it was loaded from."""

    verdict: dict[str, Any] | None = None
    """How near it came to its demonstrator, if `imitate` made it. See docs/imitation.md."""

    reference: "Self | None" = None
    """The frozen policy of `config.reference_checkpoint`."""

    expert_steps: Callable[[int, int], Batch] | None = None
    """With a cloning term, this draws the `expert_obs` and `expert_action` that each minibatch then has."""

    recurrence: Recurrence | None = None
    """A policy with memory sets this in `build`."""

    carrier: Carrier | None = None
    """What it hands from step to step: its `recurrence`, unless `build` sets another."""

    unread: tuple[str, ...] = ()
    """The keys of a Dict observation that acting does not depend on, and that users may leave out."""

    agent_count = 1
    """How many of a team's agents share it. It is given a row for each, at each env step."""

    actor_optimizer: FlatOptimizer
    """The optimiser of the weights that `actor_output` reads. A warm start needs it."""

    def __init__(self, config: C, spec: EnvSpec, runtime: Runtime, model: nn.Module | None = None) -> None:
        self.config, self.spec, self.runtime, self.user_model = config, spec, runtime, model
        self._adapted = {} if model is None else adapt(model, self.model_adapters, self.type_name, spec, runtime.device)
        self.encoder = ObservationEncoder(spec, config.obs_norm).to(runtime.device)
        is_half = config.precision == "bfloat16"
        self.layers = Layers(
            config.activation, config.norm_type == "LN", self.encoder.images, is_half, config.expansion
        )
        if self.layers.is_half and not has_bfloat16(runtime.device):
            logger.warning("policy.precision is bfloat16, which %s only emulates. float32 is faster.", runtime.hardware)
        self.actions = action_head(spec.action_space).to(runtime.device)
        self.model = nn.ModuleDict({"encoder": self.encoder})  # all that acting needs
        self.training_state: dict[str, Stateful] = {}  # and all that training needs besides
        self.rng = runtime.rng("policy")
        self._observes_mask = bool(spec.mask_paths)
        self.act, self._update = Actor(self), runtime.capture(self.update)
        self._normalise = runtime.capture(self._update_normaliser)
        if isinstance(config, PrivilegedSettings) and config.privileged:
            self.unread = config.privileged
            if model is not None:
                raise InputError(
                    "policy.model.privileged_obs cannot go with model=, which decides what its actor reads."
                )
        self.build()
        self.carrier = self.carrier or self.recurrence
        if unused := [
            name for name, network in self._adapted.items() if getattr(self.model, name, None) is not network
        ]:
            raise InputError(
                f"model= would not be used: {self.type_name!r} lists {unused[0]!r} in model_adapters, "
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

    def extra_inputs(self, count: int, explore: bool) -> Columns:
        """Any further inputs of `decide`, [count, ...]. An exported policy is given none."""
        return {}

    def random_action(self, count: int) -> np.ndarray | None:
        """Actions to explore with in place of `decide`'s, as in a warm-up."""
        return None

    def remarks(self, obs: np.ndarray) -> dict[str, Any]:
        """What `compute_single_action` adds to its `info`, for a packed observation, [1, ...]."""
        return {}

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

    def observe(self, steps: Columns) -> None:
        """See each collected step once."""
        if "obs_mask" in steps:  # with Ray, other copies of the policy have acted
            self.act.needs_mask = True
        if self.config.obs_norm:
            obs: Any = steps["obs"]  # a simulator's may be a tensor
            (self._normalise if isinstance(obs, Tensor) else self._normalise.on_arrays)({"obs": obs})

    def learners(self, steps: Columns) -> Iterator[tuple["Policy", Columns]]:
        """Each policy that acts in these recorded steps, [row, 1, ...], with its own. Only a team has several."""
        yield self, steps

    def stay_near(self, reference: Self) -> None:
        self.reference = reference

    def _update_normaliser(self, steps: Batch) -> Batch:
        self.encoder.update(steps["obs"])
        return {}

    def learn(self, window: Batch) -> Batch:
        """Make the updates that a scored window is worth, and return their metrics, [K]."""
        with torch.no_grad():
            batches = self.prepare(self.with_masks(window))
        if self.expert_steps is not None:
            shown = self.expert_steps(*next(iter(batches.values())).shape[:2])
            batches |= {f"expert_{name}": column for name, column in shown.items()}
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

        `state=None` starts an episode. After that, pass the one that was last returned: it holds any history, memory
        and queue of actions. A policy that has none of those returns None, and ignores the `prev_*` values.
        One with memory takes its own last action for `prev_action` unless it is told otherwise.
        `action_mask` is the env's `info["action_mask"]` or `action_masks()`. One in the observation need not be given.
        """
        return self.act.single(obs, state, prev_action, prev_reward, explore, action_mask)

    def export(self, path: PathLike) -> None:
        """Write the greedy policy as an ONNX file. docs/workflow.md has its inputs and outputs."""
        from ding.policy.export import Exported, export_all

        export_all([Exported(self, self.spec, self.act.needs_mask)], self.spec.name, user_path(path))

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
    def type_name(self) -> str:
        """The name that it is registered under, for messages."""
        return next((name for name, policy in POLICY_REGISTRY.items() if policy is type(self)), type(self).__name__)

    @cached_property
    def _modes(self) -> Any:
        from ding.compat.modes import modes_of

        return modes_of(self)
