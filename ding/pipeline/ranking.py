"""Which of two evaluations is the better, and whether one has reached `env.stop_value`."""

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
        """Left to itself it is the return, or the distance for as long as the env has paid nothing."""
        unpaid = bool(evaluations) and all(row["return"] == 0 and DISTANCE in row for row in evaluations)
        return self.metric or (DISTANCE if unpaid else "return")

    def reaches_stop_value(self, row: Row) -> bool:
        """A `stop_value` without a metric is meant as a return, whatever is in use."""
        metric = self.metric or "return"
        if not row.get("train_iter") or metric not in row:
            return False
        if metric == DISTANCE:
            return row[metric] <= self.stop_value < NO_STOP
        return row[metric] >= self.stop_value


def replaces(row: Row, best: Row, metric: str) -> bool:
    """Of equal returns the later wins. Other ties go by the distance, where there is one, and then to the earlier."""
    if metric not in best:
        return True
    if metric != "return" and DISTANCE in best and (metric == DISTANCE or row[metric] == best[metric]):
        return row[DISTANCE] < best[DISTANCE]
    return row[metric] >= best[metric]
