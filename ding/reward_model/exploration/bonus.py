"""What the exploration bonuses share: a prediction error, its scale, and how it joins the env's reward."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.flat import FlatAdam
from ding.config.settings import parse_shape, setting
from ding.core.spec import EnvSpec
from ding.core.state import Fields
from ding.core.types import Batch, Columns
from ding.data.replay.view import ReplayView
from ding.model.layers import Layers
from ding.model.moments import RunningMoments
from ding.model.spaces import ObservationEncoder, wrong_shapes
from ding.reward_model.base import Cadence, Context, MinibatchSettings, Needs, RewardConfig, RewardModel


@dataclass(frozen=True, kw_only=True)
class BonusConfig(MinibatchSettings):
    mode: Literal["add", "assign", "new"] = setting(
        "intrinsic_reward_type", "add", "Add the bonus to the env's reward, replace that, or give it a PPO critic."
    )
    bonus_weight: float | None = setting("intrinsic_reward_weight", 0.01, "Weight of the scaled bonus.", at_least=0)
    scale_env_reward: bool = setting(
        "extrinsic_reward_norm", True, "Divide the env's reward by `extrinsic_reward_norm_max`."
    )
    env_reward_max: float = setting("extrinsic_reward_norm_max", 1.0, "The env's largest reward.", above=0)
    hidden_sizes: tuple[int, ...] = setting(
        "hidden_size_list", (64, 64, 128), "The widths of the layers. The last is the output's.", at_least=1
    )
    update_per_collect: int | None = setting(
        "update_per_collect", None, "Updates each time that it trains. None is one for 32 new steps.", at_least=1
    )
    target_new_data_count: int = setting("target_new_data_count", 64, "Env steps between trainings.", at_least=1)
    obs_norm: bool = setting("obs_norm", True, "Standardise observations by running statistics.")
    clamp_min: float = setting("obs_norm_clamp_min", -5.0, "The lower bound of a standardised observation.", below=0)
    clamp_max: float = setting("obs_norm_clamp_max", 5.0, "The upper bound of a standardised observation.", above=0)
    obs_shape: tuple[int, ...] | None = setting(
        "obs_shape", None, "The shape of an observation. It is only checked against the env.", parse_shape
    )
    action_shape: tuple[int, ...] | None = setting(
        "action_shape", None, "The shape of an action. It is only checked against the env.", parse_shape
    )

    no_effect = (*RewardConfig.no_effect, "intrinsic_reward_rescale")

    @property
    def env_weight(self) -> float:
        return 0.0 if self.mode == "assign" else 1 / self.env_reward_max if self.scale_env_reward else 1.0

    @property
    def needs(self) -> Needs:
        return Needs(second_critic=self.mode == "new", new_steps=True)

    def problems(self) -> list[str]:
        return [] if self.hidden_sizes else ["hidden_size_list must not be empty."]

    def mismatches(self, spec: EnvSpec) -> list[str]:
        return wrong_shapes(self.obs_shape, self.action_shape, spec)


class RunningReturn:
    """For each env, a discounted sum of everything so far. Episode ends do not reset it."""

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma
        self._total: np.ndarray | float = 0.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """[time, env] to the sums after each step."""
        sums = np.empty(values.shape)
        for t, row in enumerate(values):
            sums[t] = self._total = self._gamma * self._total + row
        return sums


C = TypeVar("C", bound=BonusConfig)


class BonusModel(RewardModel[C]):
    """The bonus is `error` over the running std of its discounted sum. No mean is subtracted."""

    reads: tuple[str, ...] = ("obs", "action", "next_obs")  # the columns that `error` needs

    def __init__(self, config: C, context: Context) -> None:
        super().__init__(config, context)
        clip = (config.clamp_min, config.clamp_max)
        self.encoder = self.adopt("encoder", ObservationEncoder(context.spec, config.obs_norm, clip))
        self.layers = Layers(nn.ReLU(), images=self.encoder.images)
        self.scale = self.adopt("scale", RunningMoments())
        self.build()
        self.optimizer = FlatAdam((p for p in self.scoring_state.parameters() if p.requires_grad), config.learning_rate)
        self.training_state = {"optimizer": self.optimizer}
        self._returns, self._cadence = RunningReturn(context.gamma), Cadence(config.target_new_data_count)
        self.running_state = {"cadence": self._cadence, "returns": Fields(self._returns, "_total")}
        self._update, self._errors = self.runtime.capture(self.update), self.runtime.capture(self.errors)

    @abstractmethod
    def build(self) -> None:
        """Make the networks."""

    @abstractmethod
    def error(self, steps: Batch) -> Tensor:
        """How surprising each step is."""

    @abstractmethod
    def update(self, batch: Batch) -> Batch:
        """Captured. One gradient step."""

    def observe_round(self, steps: Columns) -> None:
        self._cadence.add(steps)
        batch = self.runtime.batch(steps, self.reads)
        self.encoder.update(batch["next_obs"])
        errors = self._errors(batch)["error"].cpu().numpy()
        self.scale.update(self.runtime.tensor(self._returns(errors)))

    @torch.no_grad()
    def errors(self, steps: Batch) -> Batch:
        return {"error": self.error(steps)}

    def train(self, replay: ReplayView) -> Batch:
        if not (new_steps := self._cadence.take()):
            return {}
        shape = (self.config.update_per_collect or max(new_steps // 32, 1), self.config.batch_size)
        steps = replay.sample(shape[0] * shape[1], ("obs", "action", "next_obs"))
        return self._update.scan({name: column.unflatten(0, shape) for name, column in steps.items()})

    def score(self, steps: Batch) -> Tensor:
        weight = type(self.config).bonus_weight if self.config.bonus_weight is None else self.config.bonus_weight
        return self.error(steps) * (weight / self.scale.std)
