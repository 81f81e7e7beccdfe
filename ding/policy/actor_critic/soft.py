"""Soft actor-critic with a tuned temperature (Haarnoja et al., 2018), and its discrete form (Christodoulou, 2019).

This is the algorithm. `sac.py` and `rnn_sac.py` supply what its actor and critics see of an episode.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.flat import FlatAdam, Target
from ding.config.settings import setting
from ding.core.types import Batch
from ding.model.distributions import SoftDistribution
from ding.model.networks import Critics
from ding.policy.base import Policy
from ding.policy.config import TDSettings
from ding.rl_utils.losses import weighted_mean
from ding.rl_utils.returns import td_target


@dataclass(frozen=True, kw_only=True)
class SoftSettings(TDSettings):
    random_collect_size: int = setting("random_collect_size", 10_000, "Env steps before the first update.", at_least=0)
    twin_critic: bool = setting("model.twin_critic", True, "Use the lower of two critics.")
    batch_size: int = setting("learn.batch_size", 256, "Steps in one update.", at_least=1)
    learning_rate: float = setting(
        "learn.learning_rate", 3e-4, "Adam's step size, unless the next keys say.", at_least=0
    )
    learning_rate_q: float | None = setting("learn.learning_rate_q", None, "For the critics.", at_least=0)
    learning_rate_policy: float | None = setting("learn.learning_rate_policy", None, "For the actor.", at_least=0)
    learning_rate_alpha: float | None = setting("learn.learning_rate_alpha", None, "For the temperature.", at_least=0)
    decay_updates: int | None = setting(
        "learn.lr_decay_updates", None, "Updates over which all three fall linearly, to a twentieth.", at_least=1
    )
    max_grad_norm: float | None = setting("learn.grad_clip_value", None, "Each gradient's largest norm.", above=0)
    target_theta: float = setting("learn.target_theta", 0.005, "The target critics' soft rate.", above=0, at_most=1)
    discount_factor: float = setting("learn.discount_factor", 0.99, "Gamma.", at_least=0, at_most=1)
    alpha: float = setting("learn.alpha", 0.2, "The temperature, or its first value.", above=0)
    auto_alpha: bool = setting("learn.auto_alpha", True, "Tune the temperature.")
    target_entropy: float | None = setting(
        "learn.target_entropy", None, "None is minus a Box action's size, or 0.7 log n for n Discrete actions."
    )
    n_sample: int = setting("collect.n_sample", 1, "Env steps a round, rounded up to fill every env.", at_least=1)
    replay_buffer_size: int = setting("other.replay_buffer.replay_buffer_size", 1_000_000, "Steps kept.", at_least=1)

    no_effect = (*TDSettings.no_effect, "learn.reparameterization", "learn.value_network", "collect.collector_logit")


class Contexts(NamedTuple):
    """What the torsos make of a batch. The last two are for the step that is bootstrapped from."""

    actor: Tensor
    critic: Tensor
    next_actor: Tensor
    next_target: Tensor


C = TypeVar("C", bound=SoftSettings)


class SoftActorCritic(Policy[C]):
    """A subclass calls `assemble`, and supplies `contexts`."""

    learns_off_policy = True

    def assemble(self, actor: tuple[nn.Module, list[int]], critic: tuple[nn.Module, list[int]]) -> None:
        """Each is a torso, and the widths from its output to a head's last hidden layer."""
        config, actions = self.config, self.actions
        self.actor = self.adopt("actor", actions.soft_actor(self.layers, *actor))
        critics = Critics(self.layers, critic[0], actions.critic_sizes(critic[1]), config.twin_critic)
        self.critics = self.adopt("critics", critics)
        self.temperature = nn.ParameterDict({"log_alpha": torch.tensor(math.log(config.alpha))}).to(self.runtime.device)
        default_entropy = actions.default_target_entropy
        self.target_entropy = default_entropy if config.target_entropy is None else config.target_entropy

        def adam(module: nn.Module, rate: float | None) -> FlatAdam:
            rate = config.learning_rate if rate is None else rate
            return FlatAdam(module.parameters(), rate, max_norm=config.max_grad_norm)

        self.actor_optimizer = adam(self.actor, config.learning_rate_policy)
        self.critic_optimizer = adam(self.critics, config.learning_rate_q)
        self.alpha_optimizer = adam(self.temperature, config.learning_rate_alpha)
        self.target = Target(self.critics, self.critic_optimizer)
        self.training_state = {
            "target_model": self.target,
            "temperature": self.temperature,
            "optimizer_policy": self.actor_optimizer,
            "optimizer_q": self.critic_optimizer,
            "optimizer_alpha": self.alpha_optimizer,
        }

    @abstractmethod
    def contexts(self, batch: Batch) -> Contexts: ...

    def distribution(self, context: Tensor) -> SoftDistribution:
        return self.actions.soft_distribution(self.actor(context))

    def preference(self, context: Tensor) -> Tensor:
        return self.distribution(context).center

    def noise(self, count: int) -> np.ndarray:
        return self.actions.noise(self.rng, count, dtype=np.float32)

    def choose(self, context: Tensor, noise: Tensor) -> Tensor:
        """An action in the env's units."""
        return self.actions.to_env(self.distribution(context).sample(noise))

    def with_noise(self, batches: Batch) -> Batch:
        if self.actions.enumerable:  # expectations over actions are exact
            return batches
        shape = batches["reward"].shape
        noise, next_noise = map(self.runtime.tensor, self.noise(2 * shape.numel()).reshape(2, *shape, -1))
        return batches | {"noise": noise, "next_noise": next_noise}

    def run_updates(self, batches: Batch) -> Batch:
        self.decay(self.config.decay_updates, self.actor_optimizer, self.critic_optimizer, self.alpha_optimizer)
        return super().run_updates(batches)

    def expectations(
        self, critics: nn.Module, critic_context: Tensor, actor_context: Tensor, noise: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The lower critic's value and the entropy, under the actor."""
        return self.distribution(actor_context).value_and_entropy(
            lambda *action: critics(critic_context.detach(), *action).amin(0), noise
        )

    def update(self, batch: Batch) -> Batch:
        seen, weight = self.contexts(batch), batch.get("weight")
        log_alpha = self.temperature["log_alpha"]
        alpha = log_alpha.detach().exp()

        with torch.no_grad():
            next_noise = batch.get("next_noise")
            value, entropy = self.expectations(self.target.network, seen.next_target, seen.next_actor, next_noise)
            target = td_target(batch["reward"], batch["discount"], value + alpha * entropy)
        values = self.actions.q_value(self.critics, seen.critic, self.actions(batch["action"]))
        error = values - target  # [critic, ...]
        critic_loss = weighted_mean(error.square(), weight)

        value, entropy = self.expectations(self.critics, seen.critic, seen.actor, batch.get("noise"))
        policy_loss = -weighted_mean(value + alpha * entropy, weight)
        entropy = weighted_mean(entropy.detach(), batch.get("share"))

        # The actor goes first: its gradient passes through the critics as they were.
        self.actor_optimizer.step(policy_loss)
        self.critic_optimizer.step(critic_loss)
        if self.config.auto_alpha:
            self.alpha_optimizer.step(log_alpha * (entropy - self.target_entropy))
        self.target.follow(self.config.target_theta)
        q_value = weighted_mean(values, batch.get("share"))
        metrics = dict(critic_loss=critic_loss, policy_loss=policy_loss, q_value=q_value, entropy=entropy, alpha=alpha)
        return metrics | self.priorities(error.detach().abs().mean(0), batch)
