"""GAIL (Ho and Ermon, 2016): pay the agent for steps that a discriminator takes for the expert's."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ding.accel.flat import FlatAdam
from ding.accel.runtime import Runtime
from ding.config.settings import Section, setting
from ding.data.demos import Demos
from ding.model.layers import Layers
from ding.model.spaces import ActionCodec, ObservationEncoder
from ding.reward_model.base import RewardModel
from ding.utils.registry import REWARD_MODEL_REGISTRY
from ding.utils.types import Batch, Columns, Sampler, Task


@dataclass(frozen=True, kw_only=True)
class GAILConfig(Section):
    expert_data_path: Path | None = setting("expert_data_path", None, "The demonstrations.")
    data_path: Path | None = setting("data_path", None, "Or a folder that holds them as `expert_data.pkl`.")
    hidden_size: int = setting("hidden_size", 128, "Width of the discriminator's hidden layer.", at_least=1)
    batch_size: int = setting("batch_size", 64, "Expert steps in one update, and as many of the agent's.", at_least=1)
    learning_rate: float = setting("learning_rate", 1e-3, "Adam's step size.", at_least=0)
    update_per_collect: int = setting("update_per_collect", 100, "Updates each time that it trains.", at_least=1)
    target_new_data_count: int = setting("target_new_data_count", 64, "Env steps between trainings.", at_least=1)
    gradient_penalty: float = setting("gradient_penalty", 0.3, "Weight of the logit's squared slope.", at_least=0)

    no_effect = ("input_size", "reward_model_path", "clear_buffer_per_iters", "expert_model_path", "collect_count")

    @property
    def demos_path(self) -> Path:
        return self.expert_data_path or (self.data_path or Path()) / "expert_data.pkl"

    def problems(self) -> list[str]:
        if self.expert_data_path is None and self.data_path is None:
            return ["reward_model.expert_data_path is missing. It is the file of demonstrations to imitate."]
        key = "expert_data_path" if self.expert_data_path else "data_path"
        return [] if self.demos_path.exists() else [f"reward_model.{key}: {self.demos_path} does not exist."]


@REWARD_MODEL_REGISTRY.register("gail")
class GAIL(RewardModel):
    """Adversarial imitation. The policy never sees the env's reward."""

    Config = GAILConfig

    def __init__(self, config: GAILConfig, task: Task, runtime: Runtime, demos: Demos) -> None:
        super().__init__()
        self.config, self.runtime, self.rng = config, runtime, runtime.rng("gail")
        self.encoder = ObservationEncoder(task.observation_space, normalize=True)
        self.actions = ActionCodec(task.action_space)
        self.discriminator = Layers(nn.Tanh()).mlp([self.encoder.size + self.actions.size, config.hidden_size, 1])
        model = nn.ModuleDict(dict(encoder=self.encoder, actions=self.actions, discriminator=self.discriminator))
        model.to(runtime.device)
        self.optimizer = FlatAdam(self.discriminator.parameters(), config.learning_rate)
        self.parts = {"model": model, "optimizer": self.optimizer}

        self.encoder.update(runtime.tensor(demos.obs))
        self.expert = self.features({"obs": runtime.tensor(demos.obs), "action": runtime.tensor(demos.action)})
        self._new_steps = 0
        self._update, self._reward = runtime.capture(self.update), runtime.capture(self.reward)

    def features(self, steps: Batch) -> Tensor:
        return torch.cat([self.encoder(steps["obs"]), self.actions(steps["action"])], -1)

    def observe(self, steps: Columns) -> Columns:
        self._new_steps += steps["first"].size
        return steps

    def train(self, sample: Sampler) -> Batch:
        if self._new_steps < self.config.target_new_data_count:
            return {}
        self._new_steps = 0
        shape = (self.config.update_per_collect, self.config.batch_size)
        batches = {
            "agent": self.features(sample(shape[0] * shape[1])).unflatten(0, shape),
            "expert": self.expert[self.runtime.tensor(self.rng.integers(len(self.expert), size=shape))],
            "mix": self.runtime.tensor(self.rng.random((*shape, 1), dtype=np.float32)),
        }
        return self._update.scan(batches)

    def update(self, batch: Batch) -> Batch:
        expert, agent = self.discriminator(batch["expert"]), self.discriminator(batch["agent"])
        loss = softplus(-expert).mean() + softplus(agent).mean()
        between = torch.lerp(batch["agent"], batch["expert"], batch["mix"]).requires_grad_()
        (slope,) = torch.autograd.grad(self.discriminator(between).sum(), between, create_graph=True)
        penalty = slope.square().sum(-1).mean()
        self.optimizer.step(loss + self.config.gradient_penalty * penalty)
        return {"loss": loss, "gradient_penalty": penalty, "expert_logit": expert.mean(), "agent_logit": agent.mean()}

    def score(self, window: Batch) -> Tensor:
        return self._reward({"obs": window["obs"], "action": window["action"]})["reward"]

    @torch.no_grad()
    def reward(self, steps: Batch) -> Batch:
        return {"reward": softplus(self.discriminator(self.features(steps)).squeeze(-1))}
