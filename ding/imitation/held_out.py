"""What can be known without an env: how well the demonstrations predict episodes that are held out.

The policy itself is trained on every episode, so these are the errors of a smaller twin that is not. The twin is a
regression, since a sample from several ways has a greater error than their mean, and may still be the better action.
"""

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ding.builder.experiment import Experiment
from ding.builder.inputs import Inputs
from ding.core.types import Columns
from ding.data.demos.base import Demos
from ding.data.demos.ordering import numbered, run_ends
from ding.imitation.trials import shortened, trained

_MOST_EPISODES, _PLOTTED_AXES = 50, 6
_FOLDS = 5
_CLEAR_GAIN, _NEGLIGIBLE = 0.9, 1e-3  # of an error


@dataclass(frozen=True)
class HeldOut:
    """The actions are in the env's units, [step, axis]."""

    errors: dict[str, float]
    shown: np.ndarray
    predicted: np.ndarray
    episode: np.ndarray

    def in_words(self) -> list[str]:
        errors = self.errors
        gain = "More demonstrations would help" if errors["more_would_help"] else "More of the same would add little"
        return [
            f"On {len(self.shown):,} held-out steps, the error of an action is {errors['action_error']:.3g}. "
            f"That of the mean action is {errors['mean_error']:.3g}, "
            f"and of repeating the last action {errors['repeat_error']:.3g}.",
            f"{gain}: from half as many, the error is {errors['half_data_error']:.3g}.",
        ]

    def plot(self) -> bytes:
        """A PNG. For each of the first axes: one episode through time, and all steps against the diagonal."""
        from matplotlib.figure import Figure  # which is slow to import

        count, first = min(self.shown.shape[1], _PLOTTED_AXES), self.episode == self.episode[0]
        figure = Figure((9, 0.6 + 1.9 * count), layout="constrained")
        for axis, (course, cloud) in enumerate(figure.subplots(count, 2, squeeze=False, width_ratios=[3, 1])):
            shown, predicted = self.shown[:, axis], self.predicted[:, axis]
            course.plot(shown[first], color="#555555", label="shown")
            course.plot(predicted[first], color="#0072b2", label="predicted")
            course.set(xlabel="Step of a held-out episode", ylabel=f"Action {axis}")
            cloud.plot(shown, predicted, ".", color="#0072b2", markersize=2, alpha=0.4)
            cloud.axline((shown[0], shown[0]), slope=1, color="#555555", linewidth=1)
            cloud.set(xlabel="Shown", ylabel="Predicted")
        figure.axes[0].legend(frameon=False)
        figure.savefig(stream := io.BytesIO(), format="png", dpi=110, metadata={"Software": None})
        return stream.getvalue()


def measure_held_out(experiment: Experiment, seed: int | None, inputs: Inputs) -> HeldOut | None:
    """None if there are too few steps to hold any out."""
    assert inputs.dataset is not None
    if len(inputs.dataset) < _FOLDS:
        return None
    demos = _in_enough_episodes(inputs.dataset)
    numbers = np.arange(demos.episode[-1] + 1)
    held = numbers[_FOLDS - 1 :: _FOLDS][:_MOST_EPISODES]
    rest, shown = np.setdiff1d(numbers, held), demos.without(np.setdiff1d(numbers, held))
    twin = shortened(experiment, len(demos), head="regression", played=1)

    predictions = []
    for dropped in (held, [*held, *rest[1::2]]):
        with trained(twin, seed, replace(inputs, dataset=demos.without(dropped))) as job:
            predictions.append(_predicted(job.policy, shown))
    actions = job.policy.actions.cpu()
    truth, whole, half = (actions(torch.tensor(rows)) for rows in (shown.action, *predictions))
    usual = actions(torch.tensor(demos.action[np.isin(demos.episode, rest)])).mean(0, keepdim=True)
    mean = actions(actions.to_env(actions.greedy(usual)))  # of a choice, the commonest option
    starts = torch.tensor(np.roll(run_ends(shown.episode), 1))[:, None]
    guesses = {"action": whole, "mean": mean, "repeat": torch.where(starts, mean, truth.roll(1, 0)), "half_data": half}
    errors = {f"{name}_error": (guess - truth).square().mean().item() for name, guess in guesses.items()}
    helps = _NEGLIGIBLE * errors["mean_error"] < errors["action_error"] < _CLEAR_GAIN * errors["half_data_error"]
    in_rows = (rows.reshape(len(shown), -1) for rows in (shown.action, predictions[0]))
    return HeldOut(errors | {"more_would_help": float(helps)}, next(in_rows), next(in_rows), shown.episode)


def _in_enough_episodes(demos: Demos) -> Demos:
    """A few are cut into stretches."""
    if demos.episode[-1] + 1 >= _FOLDS:
        return demos
    ends = run_ends(demos.episode) | run_ends(2 * _FOLDS * np.arange(len(demos)) // len(demos))
    return replace(demos, episode=numbered(ends), full_lengths=None, full_returns=None)


def _predicted(policy: Any, demos: Demos) -> np.ndarray:
    """What the policy would do at each step, having seen the episode up to there."""
    lengths = np.bincount(demos.episode)
    starts, predicted = lengths.cumsum() - lengths, np.zeros_like(demos.action)
    carried: Columns = {}
    for time in range(lengths.max()):
        rows, is_on = starts + np.minimum(time, lengths - 1), time < lengths
        mask = {} if demos.action_mask is None else {"obs_mask": demos.action_mask[rows]}
        decision = policy.act(demos.obs[rows], explore=False, **carried, **mask)
        predicted[rows[is_on]] = decision["action"][is_on]
        carried = {"state": decision["next_state"]} if policy.carrier else {}
    return predicted
