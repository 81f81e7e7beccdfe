"""The settings of policies that draw from a ring of past steps."""

import math
import numbers
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ding.config.settings import Section, default, parse_demos, setting
from ding.core.errors import InputError
from ding.core.observations import has_images
from ding.core.spec import EnvSpec
from ding.core.types import HindsightPlan, Prioritization, RingPlan
from ding.policy.config import CloningSettings, PolicyConfig, needs_actions
from ding.policy.exploration import epsilon_noise

_USUAL_SHARE = 0.5


def _parse_limit(value: Any) -> int | None:
    if not (isinstance(value, numbers.Real) and float(value) >= 1):
        raise ValueError(f"must be a count from 1 up, not {value!r}")
    return None if value == math.inf else int(float(value))


def target_theta_setting(key: str, share: float) -> Any:
    meaning = "The Polyak rate: the share of the way that a target network moves to the trained one in each update."
    return setting(key, share, meaning, above=0, at_most=1)


def decay_setting() -> Any:
    meaning = "Updates over which each learning rate falls linearly, to a twentieth. None keeps it constant."
    return setting("learn.lr_decay_updates", None, meaning, at_least=1)


@dataclass(frozen=True, kw_only=True)
class OffPolicyConfig(PolicyConfig):
    """For algorithms that draw from a ring of past steps."""

    update_per_collect: int = setting(
        "learn.update_per_collect", 1, "Updates after each round of collection.", at_least=1
    )
    random_collect_size: int = setting("random_collect_size", 0, "Env steps before the first update.", at_least=0)
    replay_buffer_size: int = setting(
        "other.replay_buffer.replay_buffer_size", 10_000, "Env steps that the replay buffer keeps.", at_least=1
    )
    priority: bool = setting("priority", False, "Draw steps by the size of their TD error.")
    importance_weights: bool = setting(
        "priority_IS_weight", False, "With `priority`, weigh losses by importance weights, which undo its bias."
    )
    priority_alpha: float = setting(
        "other.replay_buffer.alpha",
        0.6,
        "With `priority`, steps are drawn in proportion to their priority to this power.",
        at_least=0,
        at_most=1,
    )
    priority_beta: float = setting(
        "other.replay_buffer.beta",
        0.4,
        "The exponent of the importance weights at the start of the run.",
        at_least=0,
        at_most=1,
    )
    anneal_updates: int = setting(
        "other.replay_buffer.anneal_step",
        100_000,
        "Updates over which the importance weights' exponent rises to 1. With 0 it stays at `beta`.",
        at_least=0,
    )
    most_uses: int | None = setting(
        "other.replay_buffer.max_use",
        None,
        "How often a step may be trained on. A round with too few steps left makes no update. None is no limit.",
        _parse_limit,
    )

    def problems(self) -> list[str]:
        is_endless = self.most_uses is not None and getattr(self, "is_offline", False)
        return super().problems() + ["other.replay_buffer.max_use cannot be set in an offline run."] * is_endless

    def ring(self, length: int, windows: int | None = None, lookback: int = 0) -> RingPlan:
        """The plan of the replay buffer. By default, a round draws one window for each row of each update."""
        beta = self.priority_beta if self.importance_weights else None
        priority = Prioritization(
            alpha=self.priority_alpha, beta=beta, anneal_rounds=self.anneal_updates / self.update_per_collect
        )
        windows = windows or self.update_per_collect * self.batch_size
        trained = length - lookback - getattr(self, "nstep", 1) + 1
        if self.most_uses and (least := 2 * windows * -(-trained // self.most_uses)) > self.replay_buffer_size:
            raise InputError(
                f"With this max_use, policy.other.replay_buffer.replay_buffer_size must be {least} or more."
            )
        return RingPlan(
            most_uses=self.most_uses,
            trained=trained,
            capacity=self.replay_buffer_size,
            warm_up=max(self.random_collect_size, self.batch_size),
            length=length,
            windows=windows,
            lookback=lookback,
            priority=priority if self.priority else None,
        )


@dataclass(frozen=True, kw_only=True)
class TDSettings(OffPolicyConfig):
    """For algorithms that learn action values from n-step returns."""

    nstep: int = setting("nstep", 1, "Rewards summed before bootstrapping.", at_least=1)
    her_strategy: Literal["future", "final", "episode"] | None = setting(
        "other.her.her_strategy",
        None,
        "Turns on hindsight replay. The new goal is achieved later in the episode, at its end, or anywhere in it.",
    )
    her_ratio: float | None = setting(
        "other.her.her_replay_k", None, "With hindsight replay, relabelled steps for each real one. None is 4.", above=0
    )
    data_path: Any = setting(
        "collect.data_path", None, "Recorded steps to replay too: anything that `load_demos` reads.", parse_demos
    )
    dataset_share: float = setting(
        "collect.dataset_share",
        _USUAL_SHARE,
        "The share of each batch that is drawn from `collect.data_path`.",
        at_least=0,
        at_most=1,
    )
    pretraining: int = setting(
        "learn.pretrain_updates", 0, "Updates on `collect.data_path` alone, before the first env step.", at_least=0
    )

    no_effect = (*PolicyConfig.no_effect, "other.her.episode_size", "other.her.sample_per_episode")

    @property
    def is_offline(self) -> bool:
        return False

    @property
    def replays_dataset(self) -> bool:
        """Without a file, a run that has a setting for one stops, and says that it is missing."""
        return self.pretraining > 0 or (
            self.dataset_share > 0 and (self.expects_dataset or self.dataset_share != _USUAL_SHARE)
        )

    @property
    def expects_dataset(self) -> bool:
        return self.data_path is not None

    @property
    def hindsight(self) -> HindsightPlan | None:
        if self.her_strategy is None and self.her_ratio is None:
            return None
        ratio = self.her_ratio or 4
        return HindsightPlan(strategy=self.her_strategy or "future", share=ratio / (ratio + 1))

    @property
    def span(self) -> dict[str, int]:
        """The keys that add up to the steps that one target needs."""
        return {"nstep": self.nstep}

    def overflows(self, envs: int) -> list[str]:
        if sum(self.span.values()) <= max(self.replay_buffer_size // envs, 1):
            return []
        parts = " + ".join(f"policy.{key} ({steps})" for key, steps in self.span.items())
        return [
            f"{parts} steps in a row do not fit in policy.other.replay_buffer.replay_buffer_size "
            f"({self.replay_buffer_size}), which {envs} envs share."
        ]


@dataclass(frozen=True, kw_only=True)
class AdamSettings(TDSettings):
    """For algorithms whose optimisers share a learning rate and a limit on the gradient."""

    learning_rate: float = setting("learn.learning_rate", 1e-3, "Adam's learning rate.", at_least=0)
    max_grad_norm: float | None = setting(
        "learn.grad_clip_value", None, "Clip each optimiser's gradient to this norm. None does not clip.", above=0
    )


@dataclass(frozen=True, kw_only=True)
class TwinCriticSettings(TDSettings):
    """What TD3 and SAC share."""

    twin_critic: bool = setting("model.twin_critic", True, "Train two critics, and bootstrap from the lower one.")
    target_theta: float = target_theta_setting("learn.target_theta", 0.005)
    discount_factor: float = default(0.99, key="learn.discount_factor")
    batch_size: int = default(256)
    n_sample: int = default(1)


@dataclass(frozen=True, kw_only=True)
class EpsilonSchedule(Section):
    """Epsilon-greedy exploration, which is off by default. List it before the algorithm's config among the bases."""

    eps_type: Literal["exp", "linear"] = setting(
        "other.eps.type", "exp", "How epsilon, the chance of a random action, decays with env steps."
    )
    eps_start: float = setting(
        "other.eps.start", 0.0, "The chance of a random action at the start of the run.", at_least=0, at_most=1
    )
    eps_end: float = setting(
        "other.eps.end", 0.0, "The chance of a random action once it has decayed.", at_least=0, at_most=1
    )
    eps_decay: float = setting(
        "other.eps.decay",
        1e4,
        "Env steps over which epsilon decays: the time constant for `exp`, the end for `linear`.",
        above=0,
    )

    def epsilon(self, env_step: int) -> float:
        elapsed = env_step / self.eps_decay
        left = math.exp(-elapsed) if self.eps_type == "exp" else max(1 - elapsed, 0)
        return self.eps_end + (self.eps_start - self.eps_end) * left

    def with_epsilon(self, noise: np.ndarray, rng: np.random.Generator, env_step: int) -> np.ndarray:
        """Changes the sampling noise, [count, actions], so that a share epsilon of the rows take a random action."""
        epsilon = self.epsilon(env_step)
        return noise + epsilon_noise(rng, len(noise), noise.shape[1], epsilon) if epsilon else noise


@dataclass(frozen=True, kw_only=True)
class EpsilonSettings(EpsilonSchedule, OffPolicyConfig):
    """For algorithms that explore by taking a random action now and then."""

    eps_start: float = default(0.95)
    eps_end: float = default(0.1)

    def epsilon(self, env_step: int) -> float:
        return 1.0 if env_step < self.random_collect_size else super().epsilon(env_step)

    def mismatches(self, spec: EnvSpec) -> list[str]:
        return needs_actions(spec, "discrete", "multi_discrete") or super().mismatches(spec)


@dataclass(frozen=True, kw_only=True)
class ActorCriticSizes(CloningSettings):
    """For algorithms with an actor and separate critics of action values."""

    encoder: tuple[int, ...] | None = setting(
        "model.encoder_hidden_size_list",
        None,
        "The image encoder's three channel counts and output size. It needs images.",
        at_least=1,
    )
    actor_size: int = setting("model.actor_head_hidden_size", 64, "Width of the actor.", at_least=1)
    actor_layers: int = setting(
        "model.actor_head_layer_num", 1, "Hidden layers in the actor, after its first.", at_least=0
    )
    critic_size: int = setting("model.critic_head_hidden_size", 64, "Width of each critic.", at_least=1)
    critic_layers: int = setting(
        "model.critic_head_layer_num", 1, "Hidden layers in each critic, after its first.", at_least=0
    )

    def unused(self, spec: EnvSpec) -> list[str]:
        problem = (
            f"policy.model.encoder_hidden_size_list is for images, and the env {spec.name} has none. Set "
            "policy.model.actor_head_hidden_size and policy.model.critic_head_hidden_size."
        )
        return super().unused(spec) + [problem] * (self.encoder is not None and not has_images(spec.observation_space))

    @property
    def actor_head(self) -> list[int]:
        return [self.actor_size] * (self.actor_layers + 1)

    @property
    def critic_head(self) -> list[int]:
        return [self.critic_size] * (self.critic_layers + 1)
