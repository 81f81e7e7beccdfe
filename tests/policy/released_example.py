"""The algorithm that docs/extending.md first showed. Users have copied it, so it must run as it is."""

from dataclasses import dataclass

import torch
from torch import nn

from ding.accel.flat import FlatAdam
from ding.config.settings import setting
from ding.policy import Policy
from ding.policy.config import PolicyConfig
from ding.utils.types import RolloutPlan


@dataclass(frozen=True, kw_only=True)
class BanditConfig(PolicyConfig):
    learning_rate: float = setting("learn.learning_rate", 0.1, "Adam's step size.", above=0)


class Bandit(Policy):
    """The policy gradient of the next reward alone."""

    Config = BanditConfig

    def build(self):
        self.logits = self.adopt("logits", nn.Linear(self.encoder.size, self.actions.size))
        self.actor_optimizer = FlatAdam(self.logits.parameters(), self.config.learning_rate)
        self.training_state = {"optimizer": self.actor_optimizer}

    def replay_plan(self, round_length, on_policy):
        return RolloutPlan()

    def preference(self, context):
        return self.logits(context)

    def noise(self, count):
        return self.rng.gumbel(size=(count, self.actions.size))

    @torch.no_grad()
    def decide(self, inputs):
        return {"action": self.actions.to_env((self.logits(self.encoder(inputs["obs"])) + inputs["noise"]).argmax(-1))}

    def prepare(self, window):  # from [time, env, ...] to [update, batch, ...]
        return {name: window[name].flatten(0, 1)[None] for name in ("obs", "action", "reward")}

    def update(self, batch):
        log_prob = (self.logits(self.encoder(batch["obs"])).log_softmax(-1) * self.actions(batch["action"])).sum(-1)
        loss = -(log_prob * batch["reward"]).mean()
        self.actor_optimizer.step(loss)
        return {"loss": loss}
