"""Plays a fixed set of episodes, and measures them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from ding.core.errors import RunError
from ding.core.types import Columns
from ding.envs.manager import EpisodeSeeds
from ding.utils.log import logger
from ding.worker.batched import Player
from ding.worker.collector import Collector
from ding.worker.distance import ExpertDistance, Trajectory
from ding.worker.endings import Ends


class Outcome(NamedTuple):
    """Of one evaluation: each episode's return, and any other measures, by name."""

    returns: list[float]
    measures: dict[str, float] = {}  # noqa: RUF012
    evidence: dict[str, Any] = {}  # noqa: RUF012  (what a verdict needs besides)
    rest: int = 0  # the env steps before another may cut the training episodes short again


class Evaluator(Protocol):
    def __call__(self, final: bool = False) -> Outcome:
        """Plays the same episodes each time. The `final` ones are others, which have chosen nothing."""


@dataclass
class _Played:
    """An episode. Of a long one, evenly spaced states are kept."""

    MOST_STATES = 1024

    states: list[np.ndarray] = field(default_factory=list)
    stride: int = 1
    length: int = 0
    env_return: float = 0.0
    terminated: bool = False
    info: dict[str, Any] = field(default_factory=dict)  # what the env reported at its end
    start: Any = None
    last_action: Any = None

    def add(self, step: Columns, env: int, keep_states: bool = True) -> None:
        if not self.length:
            self.start = step["obs"][env].copy()
        terminated, self.last_action = bool(step["terminated"][env]), step["action"][env]
        if keep_states and (self.length % self.stride == 0 or terminated):
            self.states.append(step["next_obs"][env].copy())
        if len(self.states) > self.MOST_STATES:
            self.states, self.stride = self.states[::2], 2 * self.stride
        self.length, self.terminated = self.length + 1, terminated


def evaluation_seeds(seed: int, envs: int) -> EpisodeSeeds:
    """Episode k has the seed `seed + k`, however many envs share the work."""
    return lambda env, episode: seed + env + envs * episode


def quotas(episodes: int, envs: int) -> list[int]:
    """Each env's share. Taking whichever episodes end first would favour the short ones."""
    return [len(range(env, episodes, envs)) for env in range(envs)]


def evaluate(
    collector: Collector,
    episodes: int,
    max_steps: int,
    distance: ExpertDistance | None = None,
    info_key: str | None = None,
    with_evidence: bool = False,
) -> Outcome:
    """The returns in the order of their seeds, and `expert_distance`, `success_rate` and `info_key` if they apply."""
    played = _play(collector, episodes, max_steps, keep_states=distance is not None)
    return _measured(played, collector.envs.name, distance, info_key, with_evidence)


def evaluate_in_simulator(
    player: Player, seed: int, episodes: int, max_steps: int, distance: ExpertDistance | None, with_evidence: bool
) -> Outcome:
    """The training envs are reset for it. So that their episodes can still end, they then rest for twice as long."""
    played, key = list[_Played](), player.envs.metric
    for count, steps in player.waves(seed, episodes, max_steps):
        played += (wave := [_Played() for _ in range(count)])
        for step, is_live in steps:
            for env in np.flatnonzero(is_live).tolist():
                (episode := wave[env]).add(step, env, keep_states=distance is not None)
                episode.env_return += float(step["env_reward"][env])
                episode.info = {"is_success": step["is_success"][env]} if "is_success" in step else {}
                if key and "metric" in step and step["has_metric"][env]:
                    episode.info[key] = step["metric"][env]
    outcome = _measured(played, player.envs.name, distance, key, with_evidence)
    return outcome._replace(rest=2 * max(episode.length for episode in played) * player.envs.count)


def _measured(
    played: list[_Played], env: str, distance: ExpertDistance | None, info_key: str | None, with_evidence: bool
) -> Outcome:
    measures, evidence = dict[str, float](), dict[str, Any]()
    trajectories = [Trajectory(np.array(e.states), e.length, e.terminated) for e in played]
    if distance is not None and with_evidence:
        ends = [
            Ends(e.start, t.states, np.asarray(e.last_action), e.terminated)
            for e, t in zip(played, trajectories, strict=True)
        ]
        measures["expert_distance"], evidence = distance.with_evidence(trajectories, ends)
    elif distance is not None:
        measures["expert_distance"] = distance(trajectories)
    if any("is_success" in episode.info for episode in played):
        measures["success_rate"] = float(np.mean([episode.info.get("is_success", False) for episode in played]))
    if info_key and (values := [episode.info[info_key] for episode in played if info_key in episode.info]):
        measures[info_key] = _mean(values, info_key, env)
    return Outcome([episode.env_return for episode in played], measures, evidence)


def mean_return(steps: Columns) -> float | None:
    """Of the episodes that end within these steps, [time, env], which begin with each env's first."""
    ended = steps["terminated"] | steps["truncated"]
    in_whole_episode = ended[::-1].cumsum(0)[::-1] > 0
    return float(steps["env_reward"][in_whole_episode].sum() / ended.sum()) if ended.any() else None


def _play(collector: Collector, episodes: int, max_steps: int, keep_states: bool) -> list[_Played]:
    collector.reset()
    wanted, envs = quotas(episodes, collector.envs.count), collector.envs
    played = [[_Played()] for _ in wanted]  # each env's last is under way
    was_cut = False
    while any(len(own) <= quota for own, quota in zip(played, wanted, strict=True)):
        step = collector.step()
        for env, own in enumerate(played if keep_states else ()):
            if len(own) <= wanted[env]:
                own[-1].add(step, env)
        if collector.lengths.max() >= max_steps:
            collector.cut(collector.lengths >= max_steps)
            was_cut = True
        while collector.finished:
            episode = collector.finished.pop()
            own = played[episode.env]
            own[-1].env_return, own[-1].info = episode.env_return, envs.latest_reports.pop(episode.env, {})
            own.append(_Played())
    envs.reports.clear()
    if was_cut:
        logger.warning("An evaluation episode of %s was cut at env.max_eval_steps=%d.", envs.name, max_steps)
    return [played[k % len(wanted)][k // len(wanted)] for k in range(episodes)]


def _mean(values: list[Any], key: str, env: str) -> float:
    try:
        mean = float(np.mean([np.asarray(value, float).item() for value in values]))
    except (TypeError, ValueError):
        mean = np.nan
    if not np.isfinite(mean):
        raise RunError(f"The env {env} must give one finite number as info[{key!r}], but gave {values!r:.80}.")
    return mean
