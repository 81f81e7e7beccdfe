"""Cloning from observation (Torabi et al., 2018): learn from own play which action leads from one state to the next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.flat import FlatAdam
from ding.accel.runtime import Runtime
from ding.config.settings import Section, setting
from ding.core.spec import EnvSpec
from ding.core.state import Fields, Parts, as_tensors
from ding.core.types import Batch, Columns
from ding.data.demos.base import Demos, as_steps, known_transitions, marked
from ding.model.actions import action_head
from ding.model.layers import Layers
from ding.model.moments import RunningMoments
from ding.model.spaces import ObservationEncoder, images_in
from ding.worker.collector import Collector, stack
from ding.worker.random_play import RandomActor
from ding.worker.sources import Source

_READ = ("obs", "action", "next_obs")
_MOST_STEPS = 100_000  # that are kept, and that one collection lasts
_MOST_VALUES = 2**24  # of observations, that are handled at a time


@dataclass(frozen=True, kw_only=True)
class BCOConfig(Section):
    episodes: int = setting("policy.collect.n_episode", 10, "Episodes of random play, at the start.", at_least=1)
    alpha: float = setting("bco.alpha", 0.8, "Each later collection has this share of that many episodes.", above=0)
    sizes: tuple[int, ...] = setting(
        "bco.model.idm_encoder_hidden_size_list", (64, 64), "The widths of the inverse model's layers.", at_least=1
    )
    epochs: int = setting("bco.learn.idm_train_epoch", 10, "Its passes after a collection, of that length.", at_least=1)
    batch_size: int = setting("bco.learn.idm_batch_size", 32, "Steps in one of its updates.", at_least=1)
    learning_rate: float = setting("bco.learn.idm_learning_rate", 1e-3, "Adam's learning rate for it.", at_least=0)
    weight_decay: float = setting("bco.learn.idm_weight_decay", 1e-4, "Its L2 penalty.", at_least=0)

    no_effect = ("bco.model.action_space",)


class InverseModel(nn.Module):
    """It reads a state and its change, each standardised, since one step may change a state very little."""

    def __init__(self, config: BCOConfig, spec: EnvSpec, runtime: Runtime) -> None:
        super().__init__()
        self.config, self.spec, self.runtime, self.rng = config, spec, runtime, runtime.rng("inverse model")
        images = images_in(spec.observation_space)
        self.encoder, self.actions = ObservationEncoder(spec, normalize=not images), action_head(spec.action_space)
        size = self.encoder.size
        self.changes = RunningMoments(size)
        layers = Layers(nn.ReLU(), images=images + images_in(spec.observation_space, size))
        self.network = layers.reader([2 * size, *config.sizes, self.actions.size])
        self.to(runtime.device)
        self.optimizer = FlatAdam(self.parameters(), config.learning_rate, weight_decay=config.weight_decay)
        self._update = runtime.capture(self.update)

    def forward(self, steps: Batch) -> Tensor:
        state = self.encoder(steps["obs"])
        return self.network(torch.cat([state, self.changes(self.encoder(steps["next_obs"]) - state)], -1))

    def fit_scales(self, steps: Columns) -> None:
        if not self.encoder.images:
            obs, next_obs = (self.runtime.tensor(steps[name]) for name in ("obs", "next_obs"))
            self.encoder.update(obs)
            self.changes.update(self.encoder(next_obs) - self.encoder(obs))

    def fit(self, steps: Columns, rows: int) -> None:
        """On `rows` draws from the steps."""
        index = self.rng.integers(len(steps["obs"]), size=(-(-rows // self.config.batch_size), self.config.batch_size))
        for part in self._parts(index):
            self._update.scan(self.runtime.batch({name: steps[name][part] for name in _READ}))

    def update(self, batch: Batch) -> Batch:
        loss = self.actions.cloning_error(self(batch), self.actions(batch["action"])).mean()
        self.optimizer.step(loss)
        return {"loss": loss}

    @torch.no_grad()
    def infer(self, steps: Columns) -> np.ndarray:
        """Each step's action, in the env's units."""
        parts = [{name: steps[name][rows] for name in _READ} for rows in self._parts(np.arange(len(steps["obs"])))]
        outputs = torch.cat([self(self.runtime.batch(part)) for part in parts])
        return self.actions.to_env(self.actions.greedy(outputs)).cpu().numpy()

    def _parts(self, index: np.ndarray) -> list[np.ndarray]:
        return np.array_split(index, min(index.size * self.encoder.size // _MOST_VALUES + 1, len(index)))


class InferredActions(Source):
    """Every round gives the demonstrations, with inferred actions. The agent plays once in every `epochs` rounds.

    Its first episodes are a random policy's. Later ones are its own, which come nearer to the expert's states.
    """

    def __init__(self, collector: Collector, model: InverseModel, demos: Demos, epochs: int) -> None:
        self._collector, self._model, self._epochs, self._demos = collector, model, epochs, as_steps(demos)
        self.finished, self.reports = collector.finished, collector.envs.reports
        self._round, self._labels = 0, demos.action
        known_transitions(demos, reads_final_obs=True)  # refuses a file that has none
        self._rows = np.flatnonzero(~marked(demos, "unknown_next_obs"))  # no action can be inferred for the others
        self._played: Columns = {}  # [row, ...]
        self._fields = Fields(self, "_round", "_labels", "_played")
        self._weights = Parts({"inverse_model": model, "optimizer": model.optimizer})

    def collect(self) -> Columns:
        if self._round % self._epochs == 0:
            self._learn_from(self._play(at_random=self._round == 0))
        self._round += 1
        order = self._model.rng.permutation(self._rows)  # the policy may hold out the last rows
        return {name: column[order, None] for name, column in (self._demos | {"action": self._labels}).items()}

    def _play(self, at_random: bool) -> Columns:
        collector, config, count = self._collector, self._model.config, self._collector.envs.count
        wanted = len(self.finished) + (config.episodes if at_random else max(round(config.alpha * config.episodes), 1))
        actor = RandomActor(self._model.spec, count, int(self._model.rng.integers(2**31)))
        steps: list[Columns] = []
        while len(self.finished) < wanted and len(steps) * count < _MOST_STEPS:
            collector.decision = actor(collector.envs.obs, collector.envs.legal) if at_random else {}
            steps.append(collector.step())
        self._model.runtime.clock.env_step += len(steps) * count
        return {name: np.concatenate(column) for name, column in stack(steps).items() if name in _READ}

    def _learn_from(self, new: Columns) -> None:
        if not self._played:
            self._model.fit_scales(new)
        kept = {name: np.concatenate([self._played.get(name, column[:0]), column]) for name, column in new.items()}
        self._played = {name: column[-_MOST_STEPS:] for name, column in kept.items()}
        self._model.fit(self._played, self._model.config.epochs * len(new["obs"]))
        self._labels = self._model.infer(self._demos)

    def state_dict(self) -> dict[str, Any]:
        return {"collector": self._collector.state_dict(), **self._fields.state_dict(), **self._weights.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._collector.load_state_dict(state["collector"])
        self._fields.load_state_dict(state)
        self._weights.load_state_dict(as_tensors(dict(state)))
