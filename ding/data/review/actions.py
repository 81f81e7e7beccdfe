"""Actions that are out of step with their observations, that do not explain them, or that stand in them."""

import numpy as np

from ding.data.review.findings import Finding, Findings, excess, usual
from ding.data.review.signals import Signals, options, sample

_SHIFTS = (*range(1, 13), 15, 20, 25, 30)
_FEWEST_STEPS = 8  # of an episode, to judge it by


def mistimed_actions(signals: Signals) -> Findings:
    """A linear model tells each action from the observations around it, as most episodes have them."""
    inside = signals.has(-1) & signals.has(1)
    if not (signals.action.size and signals.obs.size and inside.sum() > 6 * signals.obs.shape[1] + _FEWEST_STEPS):
        return
    model = _InverseModel(signals, signals.action, inside)
    if common := _shift_of_the_file(signals, model.is_trusted):
        yield f"Its actions {_timing(common)}" + (", or the robot is that slow to follow them." if common < 0 else ".")
        model = _InverseModel(signals, signals.moved(signals.action, common), inside & signals.has(common))
    if len(signals.lengths) > 1:
        yield _shifted(signals, model, ", beside those of the others" * bool(common))
        yield _unexplained_actions(signals, model)


class _InverseModel:
    """It is fitted a few times over, each time without the episodes that fitted worst."""

    def __init__(self, signals: Signals, action: np.ndarray, rows: np.ndarray) -> None:
        self._signals, self.action, self._rows = signals, action, rows
        around = np.hstack([signals.moved(signals.obs, offset) for offset in (-1, 0, 1)])
        self.is_trusted = np.ones(len(rows), bool)  # of each step
        for _ in range(5):
            self.guess = _linear(around, action, sample(np.flatnonzero(rows & self.is_trusted)))
            self._floor = 0.25 * np.nanmedian(signals.means(np.square(action - self.guess), rows), 0) + 1e-4
            misfit = self.misfit(action - self.guess)
            self.is_trusted = ~(misfit > np.nanpercentile(misfit, 70, method="higher"))[signals.demos.episode]

    def misfit(self, errors: np.ndarray, where: np.ndarray | bool = True) -> np.ndarray:
        """Each episode's mean log error, so that a value that can be told exactly is not drowned by one that cannot."""
        return np.log(self._signals.means(np.square(errors), self._rows & where) + self._floor).mean(1)


def _shifted(signals: Signals, model: _InverseModel, remark: str) -> Finding:
    """Episodes that fit the model better when their actions are shifted."""
    action, shifts = model.action, [shift * sign for shift in _SHIFTS for sign in (1, -1)]
    switches = np.add.reduceat((action != signals.moved(action, -1)).any(1), signals.starts, dtype=int)

    def score(shift: int) -> np.ndarray:
        rows, steps = signals.has(shift), signals.lengths - abs(shift) - 2
        gain = model.misfit(action - model.guess, rows) - model.misfit(signals.moved(action, shift) - model.guess, rows)
        own = np.nan_to_num(gain - usual(gain).clip(0))  # what all of them gain is the model's fault
        bar = 0.2 + 12 / np.minimum(steps, 4 * switches).clip(1)  # only a change of action shows its timing
        return np.where(steps >= np.maximum(_FEWEST_STEPS, signals.lengths / 2), own / bar, 0)

    scores = np.array([*map(score, shifts)])
    return Finding(scores.max(0), lambda n: f"Its actions {_timing(shifts[scores[:, n].argmax()])}{remark}.")


def _unexplained_actions(signals: Signals, model: _InverseModel) -> Finding:
    """Episodes that fit far worse than the others, or clearly worse and no better than the mean action would."""
    misfit = np.where(signals.lengths >= _FEWEST_STEPS, model.misfit(model.action - model.guess), np.nan)
    blind = model.misfit(model.action - model.action.mean(0))
    is_no_better = (misfit >= blind) & (usual(blind - misfit) > 0.3)
    scores = excess(misfit, 0.15) / np.where(is_no_better, 4, 7)
    return Finding(scores, lambda _: "Its actions do not go with its observations as the others' do.")


def _shift_of_the_file(signals: Signals, is_trusted: np.ndarray) -> int:
    """An action causes the change that follows it. Is that change told far better by the action of another row?"""
    reach = int(min(10, np.median(signals.lengths) // 4))
    rows = sample(np.flatnonzero(is_trusted & signals.has(-reach - 1) & signals.has(reach + 1)), 5000)
    obs, action = signals.obs, signals.action
    if len(rows) <= 10 * (2 * obs.shape[1] + action.shape[1]):
        return 0
    shifts = np.arange(-reach, reach + 1)
    targets = np.hstack([obs[rows + 1], *(action[rows + shift] for shift in shifts)])
    past = np.hstack([obs[rows], obs[rows - 1]])
    left = targets - _linear(past, targets, np.arange(len(rows)))
    change, choices = left[:, : obs.shape[1]], np.split(left[:, obs.shape[1] :], len(shifts), axis=1)
    gains = np.log((change.var(0) + 1e-6) / [_error(own, change) for own in choices]).sum(1)
    if gains.max() < max(2 * gains[reach], 1):
        return 0
    # A later action also tells the change if it was chosen in answer to it. Then the new observation alone tells it.
    shift, both = int(shifts[gains.argmax()]), np.hstack([obs[rows + 1], past])
    alone, with_past = (_error(seen, action[rows + shift]) for seen in (obs[rows + 1], both))
    left = np.exp(np.log(with_past / alone).mean())
    return shift if shift < 0 or left < (0.1 if shift == 1 else 0.6) else 0


def leaked_actions(signals: Signals) -> Findings:
    columns = [
        (part.name_at(place), column)
        for part in signals.obs_parts
        if not part.is_pooled
        for place, column in enumerate(part.values.T)
    ]
    raw = [column[:, None] for part in signals.action_parts for column in part.values.T]
    if not (columns and raw):
        return
    names, obs = [name for name, _ in columns], np.column_stack([column for _, column in columns])
    action = np.hstack([*raw, *(own for column in raw if (own := options(column[:, 0])).shape[1] > 1)])
    tolerance = 0.1 if signals.demos.full_lengths is None else 0.01  # between kept steps, all else changes much too
    if found := _columns_that_hold(obs, action, signals, tolerance):
        yield (
            f"The observation contains the action, in {', '.join(names[place] for place in found[:8])}. Unless that is "
            "known before the action is chosen, a clone will copy it and learn nothing: leave it out of obs."
        )
        return
    if found := _columns_that_hold(obs, signals.moved(action, -1), signals, 0.01):
        yield (
            f"The observation contains the previous action, in {', '.join(names[place] for place in found[:8])}. That "
            "may be as meant, but a clone can learn to repeat it."
        )
    changes = action - signals.moved(action, -1)
    is_varied = np.add.reduceat(changes != 0, signals.starts, dtype=int) >= _FEWEST_STEPS
    bars = is_varied * tolerance * signals.means(np.abs(changes))  # [episode, action value]
    holds = np.zeros((len(signals.lengths), len(names)), bool)
    for episode in np.flatnonzero(is_varied.any(1)):
        rows = sample(np.arange(len(obs))[signals.rows(episode)], 100)
        holds[episode] = (np.abs(obs[rows, :, None] - action[rows, None]).mean(0) < bars[episode]).any(1)
    yield Finding(
        np.where(holds.any(1), 3.0, 0), lambda n: f"Its observation contains the action, in {names[holds[n].argmax()]}."
    )


def _columns_that_hold(obs: np.ndarray, action: np.ndarray, signals: Signals, tolerance: float) -> list[int]:
    """The columns that are a value of the action, in any units, to within that share of its change in a step."""
    rows = sample(np.flatnonzero(signals.has(-1)))
    if len(rows) < 2 * _FEWEST_STEPS:
        return []
    seen, done = (values[rows] - values[rows].mean(0, float) for values in (obs, action))
    spreads = np.outer(seen.std(0), done.std(0))
    correlation = seen.T @ done / len(rows) / np.where(spreads, spreads, np.inf)
    left = (1 - correlation.clip(0, 1) ** 2) * done.var(0)
    return np.flatnonzero((left < tolerance**2 * np.square(action[rows] - action[rows - 1]).mean(0)).any(1)).tolist()


def _timing(shift: int) -> str:
    steps = f"{'about ' * (abs(shift) > 12)}{abs(shift)} step{'s' * (abs(shift) > 1)}"
    return f"{'lag' if shift > 0 else 'lead'} its observations by {steps}"


def _error(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.square(targets - _linear(inputs, targets, np.arange(len(inputs)))).mean(0) + 1e-6


def _linear(inputs: np.ndarray, targets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Least squares on `rows`, and its guesses for every row."""
    middle = inputs[rows].mean(0)
    own = (inputs[rows] - middle).astype(float)
    weights = np.linalg.solve(own.T @ own + 1e-7 * len(rows) * np.eye(own.shape[1]), own.T @ targets[rows])
    return (inputs - middle) @ weights.astype(np.float32) + targets[rows].mean(0)
