"""The settings of PPO, and its two schedules: epochs over a rollout, or updates from a ring."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ding.config.settings import default, setting
from ding.core.spec import EnvSpec
from ding.core.types import ReplayPlan, RolloutPlan
from ding.model.actions import action_head
from ding.policy.config import NO_PRIORITIES, CloningSettings, PrivilegedSettings, encoder_setting
from ding.policy.replay_config import OffPolicyConfig

ActionKind = Literal["discrete", "multi_discrete", "continuous", "hybrid"]


@dataclass(frozen=True, kw_only=True)
class PolicyGradientSettings(CloningSettings, ABC):
    """What PPO shares with A2C, REINFORCE and IMPALA."""

    action_kind: ActionKind | None = setting(
        "action_space", None, "The kind of the actions. It is only checked against the env."
    )
    model_action_kind: ActionKind | None = setting(
        "model.action_space", None, "The kind of the actions. It is only checked against the env."
    )
    encoder: tuple[int, ...] | None = encoder_setting()
    actor_size: int = setting("model.actor_head_hidden_size", 64, "Width of the actor's head.", at_least=1)
    actor_layers: int = setting("model.actor_head_layer_num", 1, "Hidden layers in the actor's head.", at_least=0)
    bound_type: Literal["tanh"] | None = setting("model.bound_type", None, "Squash the mean of continuous actions.")
    sigma_type: Literal["independent", "conditioned"] = setting(
        "model.sigma_type", "independent", "The spread of continuous actions: free weights, or an output of the actor."
    )
    kl_beta: float = setting("learn.kl_beta", 0.0, "Weight of the KL divergence from a reference policy.", at_least=0)
    kl_type: Literal["k1", "k2", "k3"] = setting(
        "learn.kl_type", "k1", "The estimator of the KL divergence from the reference policy (Schulman, 2020)."
    )
    reference_path: Path | None = setting(
        "learn.pretrained_model_path",
        None,
        "The checkpoint of the reference policy that `kl_beta` keeps this one near.",
    )
    learning_rate: float = setting("learn.learning_rate", 3e-4, "Adam's learning rate.", at_least=0)
    betas: tuple[float, ...] = setting(
        "learn.betas", (0.9, 0.999), "The decay rates of Adam's two moments.", at_least=0, below=1
    )
    adam_eps: float = setting("learn.eps", 1e-8, "What Adam adds to its denominator.", above=0)
    entropy_weight: float = setting("learn.entropy_weight", 0.0, "Weight of the entropy bonus.", at_least=0)
    adv_norm: bool = setting("learn.adv_norm", True, "Standardise advantages in each minibatch.")
    orthogonal: bool = setting("learn.ppo_param_init", True, "Orthogonal initial weights.")
    grad_clip_type: Literal["clip_norm", "clip_value"] | None = setting(
        "learn.grad_clip_type",
        "clip_norm",
        "Clip the gradient by its norm, by each of its values, or with None not at all.",
    )
    grad_clip_value: float = setting(
        "learn.grad_clip_value", 0.5, "The norm or value at which `grad_clip_type` clips the gradient.", above=0
    )
    decay_rounds: int | None = setting(
        "learn.lr_scheduler.epoch_num",
        None,
        "The learning rate falls linearly to 0 over so many rounds. The critic of an intrinsic reward keeps its rate.",
        at_least=1,
    )
    decay_floor: float = setting(
        "learn.lr_scheduler.min_lr_lambda",
        0.0,
        "The least share of the learning rate that `epoch_num` lets it fall to.",
        at_least=0,
    )
    n_sample: int = default(1024)
    discount_factor: float = default(0.99, key="collect.discount_factor")

    @property
    def batch_rows(self) -> int:
        return self.batch_size

    @property
    def reference_checkpoint(self) -> Path | None:
        return self.reference_path if self.kl_beta else None

    def problems(self) -> list[str]:
        is_alone = bool(self.kl_beta) and self.reference_path is None
        return [
            *super().problems(),
            *["learn.kl_beta needs a reference policy. Set policy.learn.pretrained_model_path."] * is_alone,
            *["learn.betas must be two numbers."] * (len(self.betas) != 2),
        ]

    @abstractmethod
    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan: ...

    @abstractmethod
    def updates_per_draw(self, rows: int) -> int: ...

    def mismatches(self, spec: EnvSpec) -> list[str]:
        actual = action_head(spec.action_space).kind
        claims = {"action_space": self.action_kind, "model.action_space": self.model_action_kind}
        return super().mismatches(spec) + [
            f"policy.{key} is {kind!r}, but the env {spec.name} has {spec.action_space}."
            for key, kind in claims.items()
            if kind not in (None, actual, actual.removeprefix("multi_"))
        ]


@dataclass(frozen=True, kw_only=True)
class CriticSettings(PrivilegedSettings):
    """The settings of a value function. List it before the algorithm's config among the bases."""

    share_encoder: bool = setting("model.share_encoder", True, "One encoder for the actor and the critic.")
    critic_size: int = setting("model.critic_head_hidden_size", 64, "Width of the critic's head.", at_least=1)
    critic_layers: int = setting("model.critic_head_layer_num", 1, "Hidden layers in the critic's head.", at_least=0)
    value_weight: float = setting("learn.value_weight", 0.5, "Weight of the value's squared error.", at_least=0)
    value_norm: bool = setting("learn.value_norm", True, "The critic predicts centred returns, over their running std.")
    gae_lambda: float = setting(
        "collect.gae_lambda", 0.95, "The lambda of generalised advantage estimation.", at_least=0, at_most=1
    )


@dataclass(frozen=True, kw_only=True)
class PPOSettings(CriticSettings, PolicyGradientSettings):
    """What both schedules of PPO share."""

    clip_ratio: float = setting(
        "learn.clip_ratio",
        0.2,
        "How far from 1 the ratio of new to old action probabilities may move.",
        above=0,
        below=1,
    )


@dataclass(frozen=True, kw_only=True)
class PPOConfig(PPOSettings):
    on_policy: bool = default(True, "`ppo` always learns from the latest rollout.")
    recompute_adv: bool = setting("recompute_adv", True, "Compute advantages anew for each epoch.")
    epochs: int = setting("learn.epoch_per_collect", 10, "Passes over each rollout.", at_least=1)
    desired_kl: float | None = setting(
        "learn.desired_kl",
        None,
        "Adapt the learning rate, by up to 30 times, so that a round moves the policy by about this KL divergence.",
        above=0,
    )

    no_effect = (*PPOSettings.no_effect, *NO_PRIORITIES)
    fixed = {**PPOSettings.fixed, "learn.update_per_collect": 1}  # noqa: RUF012

    def problems(self) -> list[str]:
        is_blind = self.desired_kl is not None and self.epochs * max(self.n_sample // self.batch_size, 1) == 1
        return super().problems() + ["learn.desired_kl needs more than one update in a round."] * is_blind

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return RolloutPlan(repeats=self.epochs if self.recompute_adv else 1)

    def updates_per_draw(self, rows: int) -> int:
        return max(rows // self.batch_size, 1) * (1 if self.recompute_adv else self.epochs)


@dataclass(frozen=True, kw_only=True)
class OffPolicyPPOConfig(PPOSettings, OffPolicyConfig):
    update_per_collect: int = default(5)
    learning_rate: float = default(1e-3)
    entropy_weight: float = default(0.01)
    adv_norm: bool = default(False)
    n_sample: int = default(64)

    no_effect = (*PPOSettings.no_effect, "recompute_adv", "nstep", "learn.nstep", "learn.epoch_per_collect")
    fixed = {**PPOSettings.fixed, "learn.nstep_return": False}  # noqa: RUF012

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        if on_policy:
            return RolloutPlan()
        rows = self.update_per_collect * self.batch_size
        length = min(round_length, max(rows // 8, 16))  # a round's updates must not all come from one stretch
        return self.ring(length, -(-rows // length))

    def updates_per_draw(self, rows: int) -> int:
        return self.update_per_collect
