"""One weighted model of a reward. A user's own class is shown plain rows, checked, and has its attributes saved."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ding.core.errors import InputError, RunError
from ding.core.state import Parts, as_arrays, as_tensors
from ding.core.types import Batch, Columns
from ding.data.demos.base import Demos
from ding.data.replay.episodes import EpisodeIndex
from ding.data.replay.view import ReplayView
from ding.reward_model.attributes import Attributes
from ding.reward_model.base import Context, RewardConfig, RewardModel, as_scores
from ding.reward_model.imitation.base import ImitationModel


class Term:
    """A built-in model, which scores any leading axes and lists its own state. `kind` is its registered type."""

    def __init__(self, kind: str, model: RewardModel, weight: float, frozen: bool = False) -> None:
        self.kind, self.model, self.weight, self.frozen, self.name = kind, model, weight, frozen, model.context.name
        self.column = "intrinsic_reward" if model.config.needs.second_critic and not frozen else "reward"
        self.demos: Demos | None = None
        self.takes_tensors = model.takes_tensors and type(self) is Term

    def set_demos(self, demos: Demos) -> None:
        self.demos = demos if isinstance(self.model, ImitationModel) else None
        self.model.set_demos(demos)  # type: ignore[attr-defined]

    def observe(self, steps: Columns) -> None:
        self.model.observe_round(steps)

    def train(self, replay: ReplayView) -> Mapping[str, Tensor]:
        return self.model.train(replay) or {}

    def score(self, steps: Batch, method: str = "score") -> Tensor:
        return getattr(self.model, method)(steps)

    def score_agents(self, steps: Batch) -> tuple[Tensor, Tensor | None]:
        return self.model.score_agents(steps)

    def shared_tensors(self) -> Iterator[Tensor]:
        return self.model.scoring_state.buffers()

    def scoring_state(self) -> dict[str, Any]:
        """What a saved reward holds of it."""
        return Parts({"model": self.model.scoring_state}).state_dict() | self.model.extra_scoring_state()

    def load_scoring_state(self, state: Mapping[str, Any]) -> None:
        Parts({"model": self.model.scoring_state}).load_state_dict(state)
        self.model.load_extra_scoring_state(state)

    def state_dict(self) -> dict[str, Any]:
        running = {name: part.state_dict() for name, part in self.model.running_state.items()}
        return self._parts().state_dict() | {"running": as_tensors(running)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._parts().load_state_dict(state)
        for name, part in self.model.running_state.items():
            part.load_state_dict(as_arrays(state["running"][name]))

    def _parts(self) -> Parts:
        return Parts({"model": self.model.scoring_state, **self.model.training_state})


class CustomTerm(Term):
    """A user's subclass of `RewardModel`."""

    def __init__(self, kind: str, model: RewardModel, weight: float, frozen: bool = False) -> None:
        super().__init__(kind, model, weight, frozen)
        self._episodes, self._attributes, self._trained = EpisodeIndex(), Attributes(model), False
        model.running_state |= {"episodes": self._episodes, "attributes": self._attributes}

    def set_demos(self, demos: Demos) -> None:
        super().set_demos(demos)
        self._attributes.state_dict()  # what cannot be saved is refused now, not at a checkpoint

    def observe(self, steps: Columns) -> None:
        super().observe(steps)
        if type(self.model).observe is not RewardModel.observe:
            self._episodes.add(steps["first"], kept=len(steps["first"]))
            times, envs = map(np.asarray, np.indices(steps["first"].shape))
            steps = steps | {"episode": self._episodes.ids(times + self._episodes.time - len(times), envs)}
            rows = {name: column.reshape(times.size, *column.shape[2:]).copy() for name, column in steps.items()}
            self.model.observe(self.model.runtime.batch(rows))

    def train(self, replay: ReplayView) -> Mapping[str, Tensor]:
        found = self.model.train(replay)
        if not self._trained:
            self._trained = True
            self._attributes.state_dict()
        try:
            metrics = {} if found is None else found if isinstance(found, Mapping) else {"loss": found}
            return {name: torch.as_tensor(value).detach().float().mean() for name, value in metrics.items()}
        except (TypeError, ValueError, RuntimeError):
            name = type(self.model).__name__
            raise RunError(f"{name}.train must return None or a dict of numbers, not {found!r:.80}.") from None

    def score(self, steps: Batch, method: str = "score") -> Tensor:
        shape = steps["terminated"].shape
        rows = {name: column.flatten(0, len(shape) - 1).clone() for name, column in steps.items()}  # theirs to change
        with _evaluating(self._modules()):
            scores = super().score(rows, method)
        return as_scores(scores, steps["terminated"].flatten(), self.model, method).reshape(shape)

    def score_agents(self, steps: Batch) -> tuple[Tensor, Tensor | None]:
        return self.score(steps), None

    def shared_tensors(self) -> Iterator[Tensor]:
        """Weights too, since torch's own optimisers do not average gradients."""
        yield from super().shared_tensors()
        for module in self._modules():
            yield from (tensor.detach() for tensor in (*module.parameters(), *module.buffers()))

    def scoring_state(self) -> dict[str, Any]:
        return super().scoring_state() | {"attributes": as_tensors(self._attributes.state_dict())}

    def load_scoring_state(self, state: Mapping[str, Any]) -> None:
        super().load_scoring_state(state)
        self._attributes.load_state_dict(as_arrays(state["attributes"]))

    def _modules(self) -> list[nn.Module]:
        values = [value for name, value in vars(self.model).items() if name not in ("scoring_state", "features")]
        values += [item for value in values if isinstance(value, list | tuple) for item in value[:64]]  # an ensemble
        return [value for value in values if isinstance(value, nn.Module)]


@contextmanager
def _evaluating(modules: list[nn.Module]) -> Iterator[None]:
    """Without dropout, and with batch norm's running statistics, a step's score does not depend on its batch."""
    training = [layer for module in modules for layer in module.modules() if layer.training]
    for layer in training:
        layer.training = False
    try:
        yield
    finally:
        for layer in training:
            layer.training = True


def make_term(
    kind: str, registered: type, config: RewardConfig, context: Context, weight: float, frozen: bool = False
) -> Term:
    if inspect.isabstract(registered):
        missing = " and ".join(sorted(getattr(registered, "__abstractmethods__", ())))
        raise InputError(f"The reward model {registered.__name__} must define {missing}.")
    model = config.make_model(registered, context)
    if type(model).__module__.startswith("ding.") or config.needs.text:
        return Term(kind, model, weight, frozen)
    if getattr(model, "context", None) is not context or getattr(model, "config", None) is not config:
        raise InputError(
            f"{registered.__name__}.__init__ must call super().__init__(config, context), "
            "and leave self.config and self.context as they are."
        )
    return CustomTerm(kind, model, weight, frozen)
