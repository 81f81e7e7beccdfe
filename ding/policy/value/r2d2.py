"""R2D2 (Kapturowski et al., 2019): double, dueling, n-step Q-learning over an LSTM, on prioritised sequences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.flat import FlatAdam, Target
from ding.config.settings import default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch, ReplayPlan
from ding.model.actions import ChoiceHead
from ding.model.adapters import Adapter, RecurrentAdapter
from ding.model.networks import QNetwork
from ding.model.recurrent import Memory, RecurrentQNetwork
from ding.policy.base import Policy
from ding.policy.config import QNetworkSettings
from ding.policy.exploration import epsilon_noise
from ding.policy.recurrent import Recurrence, SequenceSettings
from ding.policy.replay_config import AdamSettings, EpsilonSettings, decay_setting, target_theta_setting
from ding.policy.schedules import decay_rates
from ding.rl_utils.losses import weighted_mean
from ding.rl_utils.returns import squash, td_target, unsquash


@dataclass(frozen=True, kw_only=True)
class R2D2Config(SequenceSettings, QNetworkSettings, EpsilonSettings, AdamSettings):
    burn_in: int = setting(
        "burnin_step", 20, "Steps before a sequence's trained steps, which only warm up the LSTM's state.", at_least=0
    )
    unroll: int = setting("learn_unroll_len", 80, "Trained steps in a sequence.", at_least=1)
    nstep: int = default(5)
    discount_factor: float = default(0.997)
    priority: bool = default(True, "Draw sequences by the size of their TD errors.")
    importance_weights: bool = default(True)
    res_link: bool = setting("model.res_link", False, "Add the LSTM's input to its output.")
    prev_action: bool = setting("model.lstm_use_prev_action", False, "The LSTM reads the last action.")
    batch_size: int = default(64, "Sequences in one update.")
    learning_rate: float = default(1e-4)
    decay_updates: int | None = decay_setting()
    target_theta: float = target_theta_setting("learn.target_update_theta", 0.001)
    value_rescale: bool = setting(
        "learn.value_rescale",
        True,
        "Learn roughly the square root of each value, so that rewards of any size can be used.",
    )
    n_sample: int = default(32, "Each round collects as many env steps as this many sequences hold.")
    eps_end: float = default(0.05)
    replay_buffer_size: int = default(100_000)
    zero_init_states: bool = default(False)

    sequence: int | None = setting(
        "collect.unroll_len", None, "The steps of a whole sequence. It is only checked against its two parts."
    )

    no_effect = (*SequenceSettings.no_effect, "collect.traj_len_inf", "learn.target_update_freq")
    fixed = {**SequenceSettings.fixed, "model.lstm_type": ("normal", "pytorch"), "model.noise": False}  # noqa: RUF012

    def problems(self) -> list[str]:
        differs = self.sequence not in (None, 1, self.burn_in + self.unroll)
        return super().problems() + ["collect.unroll_len must be burnin_step plus learn_unroll_len."] * differs

    @property
    def span(self) -> dict[str, int]:
        return {"burnin_step": self.burn_in, "learn_unroll_len": self.unroll} | super().span

    def round_length(self, envs: int) -> int:
        return -(-self.n_sample * (self.burn_in + self.unroll) // envs)


C = TypeVar("C", bound=R2D2Config)


@POLICY_REGISTRY.register("r2d2")
class R2D2Policy(Policy[C]):
    """Recurrent DQN, for Discrete actions. Its LSTM is as wide as the encoder's last layer."""

    Config: ClassVar[type[R2D2Config]] = R2D2Config
    model_adapters: ClassVar[Mapping[str, type[Adapter]]] = {"q": RecurrentAdapter}
    sample_format = "sequences"
    stochastic = False
    learns_off_policy = heeds_masks = True

    actions: ChoiceHead
    recurrence: Recurrence

    def build(self) -> None:
        config = self.config
        encoder, actions = [self.encoder.size, *self.layers.widths(config.encoder)], self.actions.size
        reads, shortcut = range(actions * config.prev_action), config.res_link
        torso = Memory(self.layers, encoder, encoder[-1], reads, "add" if shortcut else None)
        self.q = self.adopt("q", RecurrentQNetwork(torso, self.make_head(encoder)))
        self.recurrence = Recurrence(self.q.torso, config, self.actions, self.runtime)
        self.optimizer = FlatAdam(self.q.parameters(), config.learning_rate, max_norm=config.max_grad_norm)
        self.actor_optimizer = self.optimizer
        self.target = Target(self.q, self.optimizer)
        self.training_state = {"target_model": self.target, "optimizer": self.optimizer}

    def make_head(self, encoder: Sequence[int]) -> nn.Module:
        layers = replace(self.layers, images=())  # the head sees no pixels
        return QNetwork(layers, encoder[-1:], self.config.head(encoder), self.actions.size, self.config.dueling)

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.recurrence.replay_plan()

    def actor_output(self, features: Tensor) -> Tensor:
        return self.q(features)

    def noise(self, count: int) -> np.ndarray:
        return epsilon_noise(self.rng, count, self.actions.size, self.config.epsilon(self.runtime.clock.env_step))

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        context, next_state = self.recurrence.step(self.encoder(inputs["obs"]), inputs)
        values = self.actions.mask(self.acting_values(context, inputs), inputs.get("obs_mask"))
        action = self.actions.to_env(self.actions.sample(values, inputs["noise"]))
        return self.recurrence.decision(action, next_state, inputs)

    def acting_values(self, context: Tensor, inputs: Batch) -> Tensor:
        return self.q(context)

    def prepare(self, window: Batch) -> Batch:
        return self.recurrence.batches(window, self.config.batch_size)

    def run_updates(self, batches: Batch) -> Batch:
        decay_rates(self.runtime.clock, self.config.decay_updates, self.optimizer)
        return super().run_updates(batches)

    def update(self, batch: Batch) -> Batch:
        values, lagging = self.unrolled(batch)
        losses, error = self.losses(values, lagging, batch)
        with torch.no_grad():
            value = self.taken_value(values[..., : self.actions.size], batch)

        self.optimizer.step(losses["total_loss"])
        self.target.follow(self.config.target_theta)
        return losses | {"q_value": weighted_mean(value, batch["share"])} | self.recurrence.priorities(error, batch)

    def unrolled(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each action's value from the first trained step on, by `q` and by its target."""
        recurrence, features = self.recurrence, self.encoder(batch["obs"])
        values = self.q(recurrence.unroll(self.q.torso, features, batch))
        with torch.no_grad():
            return values, self.target.network(recurrence.unroll(self.target.network.torso, features, batch))

    def taken_and_next(self, batch: Batch, is_double: bool) -> tuple[Tensor, Tensor]:
        """For a team's mixer: the value of the action that was taken, and the target's at the next state."""
        values, lagging = self.unrolled(batch)
        return self.taken_value(values, batch), self.next_value(values if is_double else lagging, lagging, batch)

    def next_value(self, chooser: Tensor, lagging: Tensor, batch: Batch) -> Tensor:
        later = self.recurrence.bootstrapped
        best = self.actions.best(self.actions.mask(later(chooser, batch), batch.get("next_obs_mask")))
        return self.actions.taken(later(lagging, batch), best)

    def losses(self, values: Tensor, lagging: Tensor, batch: Batch) -> tuple[Batch, Tensor]:
        """`total_loss` and any parts of it to log, and the errors that set priorities. `lagging` are the target's."""
        error = self.td_error(values, lagging, batch)
        return {"total_loss": weighted_mean(error.square(), batch["weight"])}, error

    def td_error(self, values: Tensor, lagging: Tensor, batch: Batch) -> Tensor:
        next_value, rescale = self.next_value(values, lagging, batch), self.config.value_rescale
        target = td_target(batch["reward"], batch["discount"], unsquash(next_value) if rescale else next_value)
        return self.taken_value(values, batch) - (squash(target) if rescale else target)

    def taken_value(self, values: Tensor, batch: Batch) -> Tensor:
        return self.actions.taken(self.recurrence.trained(values), self.actions(batch["action"]))
