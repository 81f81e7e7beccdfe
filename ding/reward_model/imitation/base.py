"""What the imitation models share: demonstrations, input features, and the worth of a termination."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import torch
from gymnasium.spaces import flatdim
from torch import Tensor, nn

from ding.config.settings import parse_shape, setting
from ding.core.errors import InputError
from ding.core.observations import has_images
from ding.core.spec import EnvSpec
from ding.core.types import Batch, Columns
from ding.data.demos.base import Demos, as_steps, known_transitions, marked, may_have_terminated
from ding.data.demos.checks import load_for_env
from ding.data.demos.loading import name_of
from ding.model.actions import action_head
from ding.model.moments import RunningMoments
from ding.model.spaces import flat_features, images_in, wrong_shapes
from ding.reward_model.base import Context, DemoSettings, Needs, RewardConfig, RewardModel, as_scores
from ding.rl_utils.batches import take_rows
from ding.utils.log import logger
from ding.utils.run_folder import RunFolder


@dataclass(frozen=True, kw_only=True)
class ImitationConfig(DemoSettings):
    data_path: Path | None = setting("data_path", None, "A folder that holds the demonstrations as `expert_data.pkl`.")
    episodes: int | None = setting("episodes", None, "Use only this many of the first demonstrations.", at_least=1)
    subsample: int = setting("subsample", 1, "Use only one step in this many, of each demonstration.", at_least=1)
    expert_share: float = setting(
        "expert_share", 0.0, "The share of each of the policy's batches that is expert steps.", at_least=0, below=1
    )
    trust_pickle: bool = setting("trust_pickle", False, "Let a pickle import and run its own code.")
    absorbing_states: bool = setting("absorbing_states", True, "A termination goes on paying its last reward.")
    state_only: bool = setting("state_only", False, "Judge (state, next state), so that no expert actions are needed.")
    input_size: tuple[int, ...] | None = setting(
        "input_size",
        None,
        "The size of an observation plus an action, or an image's shape. It is only checked against the env.",
        parse_shape,
    )
    expert_model_path: Path | None = setting("expert_model_path", None, "The expert for `serial_pipeline_gail`.")
    collect_count: int = setting("collect_count", 100_000, "The steps that `serial_pipeline_gail` records.", at_least=1)

    no_effect = (*RewardConfig.no_effect, "action_size")

    @property
    def demos_path(self) -> Any:
        return self.expert_data_path or RunFolder(self.data_path or Path()).recording

    @property
    def needs(self) -> Needs:
        return Needs(hidden_env_reward=True, expert_share=self.expert_share)

    @property
    def input_files(self) -> dict[str, Any]:
        return {"expert_data_path" if self.expert_data_path else "data_path": self.demos_path}

    def in_folder(self, folder: Path) -> Self:
        """Demonstrations without a path are those that `expert_model_path` is to record in the run's folder."""
        return self if self.expert_data_path or self.data_path else replace(self, data_path=folder)

    def read_input(self, spec: EnvSpec) -> Demos:
        demos = load_for_env(
            self.demos_path, spec, columns=self.columns, trust_pickle=self.trust_pickle, state_only=self.state_only
        )
        try:
            return (demos.first_episodes(self.episodes) if self.episodes else demos).subsample(self.subsample)
        except InputError as error:
            raise InputError(f"reward_model.episodes does not fit {name_of(self.demos_path)}: {error}") from None

    def problems(self) -> list[str]:
        if self.expert_data_path is None and self.data_path is None and self.expert_model_path is None:
            return ["expert_data_path is missing. It is the file of demonstrations to imitate."]
        if self.expert_share and self.state_only:
            return ["expert_share cannot go with state_only, since the policy would learn from the expert's actions."]
        return []

    def mismatches(self, spec: EnvSpec) -> list[str]:
        if has_images(spec.observation_space):
            return wrong_shapes(self.input_size, None, spec, "input_size")
        widths = {flatdim(spec.observation_space) + width for width in action_widths(spec)}
        return wrong_width("input_size", math.prod(self.input_size) if self.input_size else None, widths, spec)


def action_widths(spec: EnvSpec) -> set[int]:
    """Configs count a Discrete action as one value, or as one-hot."""
    actions = action_head(spec.action_space)
    return {actions.size, actions.dimensions}


def refuse_images(kind: str, spec: EnvSpec) -> list[str]:
    if not has_images(spec.observation_space):
        return []
    return [f"type {kind!r} measures distances, which mean little between the images of {spec.name}. Use gail or sqil."]


def wrong_width(key: str, given: int | None, widths: set[int], spec: EnvSpec) -> list[str]:
    if given is None or given in widths:
        return []
    return [f"{key} is {given}, but the env {spec.name} gives {max(widths)}. Correct the key, or leave it out."]


class StepFeatures(nn.Module):
    """A step as one vector, standardised by the expert's statistics: [state, action], or [state, change of state]."""

    CLIP = 20.0  # an expert's range can be narrow
    PIXEL_SCALE = 0.25

    def __init__(self, spec: EnvSpec, state_only: bool) -> None:
        super().__init__()
        self.space, self.state_only = spec.observation_space, state_only
        self.actions = action_head(spec.action_space)
        self.state_size = flatdim(self.space)
        self.size = self.state_size + (self.state_size if state_only else self.actions.size)
        self.images = images_in(self.space) + (images_in(self.space, self.state_size) if state_only else ())
        self.states, self.moves = RunningMoments(self.state_size), RunningMoments(self.size - self.state_size)

    def fit(self, expert: Batch, random: Batch, floor: float) -> None:
        """No scale is below `floor` times a random policy's: else a precise expert would make all else look alike."""
        rows = {name: random[name].flatten(0, random["terminated"].ndim - 1) for name in ("obs", "action", "next_obs")}
        for moments, part in ((self.states, self._state), (self.moves, self._move)):
            of_random = RunningMoments(len(moments.mean)).to(moments.mean.device)
            for side, steps in ((moments, expert), (of_random, rows)):
                for start in range(0, len(steps["obs"]), count := max(2**19 // self.size, 1)):
                    side.update(part({name: column[start : start + count] for name, column in steps.items()}))
            spread = (of_random.variance * of_random.count / (of_random.count - 1).clamp(min=1)).sqrt().float()
            noise = (self.states if self.state_only else moments).rounding_noise()  # a change has its state's noise
            is_constant = moments.variance.sqrt() < noise.maximum(1e-6 * spread)
            scale = torch.where(is_constant, 2 * spread, moments.std.maximum(floor * spread))
            moments.std.copy_(torch.where(is_constant & (spread < noise), noise.clamp(min=1), scale))
        for image in self.images:  # convolutions need every pixel on one scale
            moments, start = (self.states, 0) if image.start < self.state_size else (self.moves, self.state_size)
            moments.std[image.start - start : image.stop - start] = self.PIXEL_SCALE

    def state(self, obs: Tensor) -> Tensor:
        return self.states(flat_features(obs, self.space)).clamp(-self.CLIP, self.CLIP)

    def forward(self, steps: Batch) -> Tensor:
        return torch.cat([self.state(steps["obs"]), self.moves(self._move(steps)).clamp(-self.CLIP, self.CLIP)], -1)

    def _state(self, steps: Batch) -> Tensor:
        return flat_features(steps["obs"], self.space)

    def _move(self, steps: Batch) -> Tensor:
        if self.state_only:
            return flat_features(steps["next_obs"], self.space) - self._state(steps)
        return self.actions(steps["action"])


C = TypeVar("C", bound=ImitationConfig)


class ImitationModel(RewardModel[C]):
    """A reward model that is given demonstrations. A subclass supplies `reward`, and may supply `fit`.

    `demos` are the demonstrations, checked against the env, and `expert` is their steps as tensors.
    `features(steps)` gives each step as one vector, standardised by the expert's statistics.

    Ending an episode is otherwise worth 0, so the sign of a reward alone would decide whether the agent lingers. With
    absorbing states (Kostrikov et al., 2019), a terminal step loops on itself and pays its reward for ever.
    """

    Config: ClassVar[type[RewardConfig]] = ImitationConfig
    SCALE_FLOOR = 0.5
    READS_NEXT_OBS = False  # even without `state_only`

    def __init__(self, config: C, context: Context) -> None:
        super().__init__(config, context)
        self.features: StepFeatures = self.adopt("features", StepFeatures(context.spec, config.state_only))
        self.absorbing = config.absorbing_states and not context.bootstraps_ends
        self.sees_ends = self.absorbing  # whether a termination may be set apart from other steps
        # The discounted number of steps after a termination, at most the horizon's.
        absorbing_steps = min(context.gamma / max(1 - context.gamma, 1e-9), context.spec.horizon or 1000)
        self.absorbing_steps = absorbing_steps if self.absorbing else 0.0
        self._trust_in_ends = self.keep("trust_in_ends", torch.ones(()))
        self._may_leak = not config.absorbing_states and not context.bootstraps_ends

    def set_demos(self, demos: Demos) -> None:
        reads_final_obs = self.config.state_only or self.context.bootstraps_ends
        if self.config.state_only or self.READS_NEXT_OBS:
            demos = known_transitions(demos, reads_final_obs)
        self.demos = demos
        # Where most of the expert's ends are of an unknown kind, terminating at all must not give the agent away.
        unknown_ends = np.count_nonzero(marked(demos, "unknown_end") & ~demos.terminated)
        self.sees_ends = self.absorbing and bool(2 * unknown_ends <= demos.episode[-1] + 1)
        self.expert = self.runtime.batch(as_steps(demos) | {"episode": demos.episode})
        features: Any = self.scoring_state["features"]  # a subclass may have put its own in `self.features`
        features.fit(self.expert, self.runtime.batch(self.context.random_steps), self.SCALE_FLOOR)
        self._trust_in_ends.fill_(self.trust_in_ends(demos))
        self._warn_of_leak(demos.terminated, "The expert's")
        self.fit(demos)

    def fit(self, demos: Demos) -> None:
        """Learn from the demonstrations, once before the run. It is not called when a saved reward is loaded."""

    def trust_in_ends(self, demos: Demos) -> float:
        """Scale the absorbing reward by the share of expert episodes that may have terminated."""
        return float(may_have_terminated(demos).sum() / (demos.episode[-1] + 1))

    def extra_scoring_state(self) -> dict[str, Any]:
        return {"sees_ends": self.sees_ends}

    def load_extra_scoring_state(self, state: Mapping[str, Any]) -> None:
        self.sees_ends = self.absorbing if state["sees_ends"] is None else bool(state["sees_ends"])

    def observe_round(self, steps: Columns) -> None:
        self._warn_of_leak(steps["terminated"], "The agent's")

    @abstractmethod
    def reward(self, steps: Batch) -> Tensor:
        """A reward for each row, for the step itself. `score` adds what a termination goes on paying."""

    def score(self, steps: Batch) -> Tensor:
        reward = as_scores(self.reward(steps), steps["terminated"], self, "reward")
        return reward * (1 + steps["terminated"] * (self.absorbing_steps * self._trust_in_ends))

    def expert_steps(self, rows: np.ndarray) -> Batch:
        return take_rows(self.expert, self.runtime.tensor(rows))

    def parts(self, updates: int, batch_size: int) -> int:
        """Into how many parts to cut these updates, so that the features of one part fit in memory."""
        return min(-(-updates * batch_size * self.features.size // 2**22), updates)

    def _warn_of_leak(self, terminated: np.ndarray, whose: str) -> None:
        if self._may_leak and terminated.any():
            self._may_leak = False
            logger.warning(
                "%s episodes terminate, so the horizon is variable, and absorbing_states is off: the sign of %s's "
                "reward may teach the task, or its opposite, whatever the demonstrations show.",
                *(whose, self.context.name),
            )
