"""R2D2 (Kapturowski et al., 2019): double, dueling, n-step Q-learning over an LSTM, on prioritised sequences."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ding.accel.flat import FlatAdam, Target
from ding.config.settings import setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch
from ding.model.adapters import RecurrentAdapter
from ding.model.distributions import pick
from ding.model.layers import Layers
from ding.model.networks import QNetwork
from ding.model.recurrent import Memory, RecurrentQNetwork
from ding.policy.config import EpsilonSettings, QNetworkSettings
from ding.policy.recurrent import RecurrentPolicy, SequenceSettings
from ding.rl_utils.losses import weighted_mean
from ding.rl_utils.returns import squash, td_target, unsquash


@dataclass(frozen=True, kw_only=True)
class R2D2Config(SequenceSettings, QNetworkSettings, EpsilonSettings):
    burn_in: int = setting("burnin_step", 20, "Steps that warm the state, and are not trained.", at_least=0)
    unroll: int = setting("learn_unroll_len", 80, "Trained steps in a sequence.", at_least=1)
    nstep: int = setting("nstep", 5, "Rewards summed before bootstrapping.", at_least=1)
    discount_factor: float = setting("discount_factor", 0.997, "Gamma.", at_least=0, at_most=1)
    priority: bool = setting("priority", True, "Draw sequences by the size of their TD errors.")
    importance_weights: bool = setting("priority_IS_weight", True, "With `priority`: weigh losses to undo its bias.")
    res_link: bool = setting("model.res_link", False, "Add the LSTM's input to its output.")
    prev_action: bool = setting("model.lstm_use_prev_action", False, "The LSTM reads the last action.")
    batch_size: int = setting("learn.batch_size", 64, "Sequences in one update.", at_least=1)
    learning_rate: float = setting("learn.learning_rate", 1e-4, "Adam's step size.", at_least=0)
    decay_updates: int | None = setting(
        "learn.lr_decay_updates", None, "Updates over which it falls linearly, to a twentieth.", at_least=1
    )
    max_grad_norm: float | None = setting("learn.grad_clip_value", None, "The gradient's largest norm.", above=0)
    target_theta: float = setting("learn.target_update_theta", 0.001, "The target's soft rate.", above=0, at_most=1)
    value_rescale: bool = setting("learn.value_rescale", True, "Learn roughly the square root of each value.")
    n_sample: int = setting("collect.n_sample", 32, "Sequences' worth of env steps a round.", at_least=1)
    eps_end: float = setting("other.eps.end", 0.05, "The last epsilon.", at_least=0, at_most=1)
    replay_buffer_size: int = setting("other.replay_buffer.replay_buffer_size", 100_000, "Steps kept.", at_least=1)
    zero_init_states: bool = setting(
        "other.replay_buffer.zero_init_states", False, "Start the burn-in from zero, not from the actor's state."
    )

    no_effect = (
        *SequenceSettings.no_effect,
        *("model.lstm_type", "learn.target_update_freq", "collect.traj_len_inf", "model.noise"),
    )

    @property
    def span(self) -> dict[str, int]:
        return {"burnin_step": self.burn_in, "learn_unroll_len": self.unroll} | super().span

    def round_length(self, envs: int) -> int:
        return -(-self.n_sample * (self.burn_in + self.unroll) // envs)


@POLICY_REGISTRY.register("r2d2")
class R2D2Policy(RecurrentPolicy[R2D2Config]):
    """Recurrent DQN, for Discrete actions. Its LSTM is as wide as the encoder's last layer."""

    Config = R2D2Config
    model_adapters = {"q": RecurrentAdapter}  # noqa: RUF012
    stochastic = False

    def build(self) -> None:
        config = self.config
        encoder, actions = [self.encoder.size, *self.layers.widths(config.encoder)], self.actions.size
        reads, shortcut = range(actions * config.prev_action), config.res_link
        torso = Memory(self.layers, encoder, encoder[-1], reads, "add" if shortcut else None)
        layers = Layers(self.layers.activation, self.layers.layer_norm)  # the head sees no pixels
        head = QNetwork(layers, encoder[-1:], config.head(encoder), actions, config.dueling)
        self.q = self.adopt("q", RecurrentQNetwork(torso, head))
        self.optimizer = FlatAdam(self.q.parameters(), config.learning_rate, max_norm=config.max_grad_norm)
        self.actor_optimizer = self.optimizer
        self.target = Target(self.q, self.optimizer)
        self.training_state = {"target_model": self.target, "optimizer": self.optimizer}

    @property
    def memory(self) -> Memory:
        return self.q.torso

    def preference(self, context: Tensor) -> Tensor:
        return self.q(context)

    def noise(self, count: int) -> np.ndarray:
        return self.epsilon_noise(count, self.config.epsilon(self.runtime.clock.env_step))

    def choose(self, context: Tensor, noise: Tensor) -> Tensor:
        return self.actions.to_env(self.actions.sample(self.q(context), noise))

    def prepare(self, window: Batch) -> Batch:
        return self.sequence_batches(window)

    def run_updates(self, batches: Batch) -> Batch:
        self.decay(self.config.decay_updates, self.optimizer)
        return super().run_updates(batches)

    def update(self, batch: Batch) -> Batch:
        features, rescale = self.encoder(batch["obs"]), self.config.value_rescale
        values = self.q(self.unroll(self.q.torso, features, batch))
        with torch.no_grad():
            lagging = self.target.network(self.unroll(self.target.network.torso, features, batch))
            next_value = pick(self.bootstrapped(lagging, batch), self.bootstrapped(values, batch).argmax(-1))
            target = td_target(batch["reward"], batch["discount"], unsquash(next_value) if rescale else next_value)
        value = (values[: self.config.unroll] * self.actions(batch["action"])).sum(-1)
        error = value - (squash(target) if rescale else target)
        loss = weighted_mean(error.square(), batch["weight"])

        self.optimizer.step(loss)
        self.target.follow(self.config.target_theta)
        return {"total_loss": loss, "q_value": weighted_mean(value, batch["share"])} | self.priorities(error, batch)
