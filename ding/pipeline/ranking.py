"""Which of two evaluations is the better, and whether one has reached `env.stop_value`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

DISTANCE = "expert_distance"
NO_STOP = 1e10

Row = Mapping[str, float]


@dataclass(frozen=True)
class Ranking:
    """`metric` is `env.eval_metric`. More is better, except of the distance."""

    metric: str | None
    stop_value: float

    def in_use(self, evaluations: Sequence[Row]) -> str:
        """By default, the metric is the return, or the distance for as long as the env has paid nothing."""
        unpaid = bool(evaluations) and all(row["return"] == 0 and DISTANCE in row for row in evaluations)
        return self.metric or (DISTANCE if unpaid else "return")

    def reaches_stop_value(self, row: Row, evaluations: Sequence[Row] = ()) -> bool:
        """A `stop_value` without a metric is meant as a return, whatever is in use.

        No run stops before it has trained. But by any measure other than the return, a start that was good enough,
        such as a clone, counts from then on, even if training has made it worse.
        """
        metric = self.metric or "return"
        rows = [row, *(first for first in evaluations[:1] if metric != "return" and first["train_iter"] == 0)]
        values = [found[metric] for found in rows if metric in found and row.get("train_iter")]
        return any(
            value <= self.stop_value < NO_STOP if metric == DISTANCE else value >= self.stop_value for value in values
        )


def replaces(row: Row, best: Row, metric: str) -> bool:
    """Of equal returns the later wins. Other ties go by the distance, where there is one, and then to the earlier."""
    if metric not in best:
        return True
    if metric != "return" and DISTANCE in best and (metric == DISTANCE or row[metric] == best[metric]):
        return row[DISTANCE] < best[DISTANCE]
    return row[metric] >= best[metric]


def may_be_luck(row: Row, start: Row, metric: str, episodes: int, margin: float) -> bool:
    """Whether `row` leads the policy that the run started with by no more than `margin` standard errors."""
    if not margin or start.get("train_iter") != 0 or metric not in ("return", "success_rate"):
        return False
    rate = (row[metric] + start[metric]) / 2
    variance = row["return_std"] ** 2 if metric == "return" else rate * (1 - rate)
    return row[metric] - start[metric] <= margin * math.sqrt(2 * variance / episodes)
