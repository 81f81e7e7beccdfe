"""Records a policy's steps as demonstrations."""

from dataclasses import replace

import numpy as np

from ding.core.teams import REWARD_OFFSETS
from ding.core.types import Columns
from ding.data.demos.base import Demos
from ding.envs.simulator import REPORTS
from ding.utils.log import logger
from ding.worker.batched import Player
from ding.worker.collector import Collector, stack
from ding.worker.evaluator import quotas


def record_steps(collector: Collector, count: int) -> Demos:
    """Exactly `count` steps. Each env's last episode is usually unfinished."""
    envs = collector.envs.count
    steps = stack([_step(collector) for _ in range(-(-count // envs))])
    return as_demos(collector, steps, np.arange(len(steps["first"]))[:, None] < quotas(count, envs))


def record_episodes(collector: Collector, count: int, max_steps: int) -> Demos:
    """Exactly `count` episodes. One that reaches `max_steps` is cut there, as by a time limit."""
    wanted = np.array(quotas(count, collector.envs.count))
    ended, rows, cut = np.zeros_like(wanted), [], 0
    while (ended < wanted).any():
        rows.append(step := _step(collector))
        if (too_long := collector.lengths >= max_steps).any():
            step["truncated"] = step["truncated"] | too_long
            collector.cut(too_long)
            cut += int(np.count_nonzero(too_long & (ended < wanted)))
        ended += collector.envs.first
    if cut:
        logger.warning(
            "%d of the %d recorded episodes of %s did not end, and were cut at env.max_eval_steps=%d.",
            *(cut, count, collector.envs.name, max_steps),
        )
    steps = stack(rows)
    return as_demos(collector, steps, steps["first"].cumsum(0) <= wanted)


def record_in_simulator(player: Player, seed: int, episodes: int, max_steps: int) -> Demos:
    """Exactly so many episodes. A last observation that the simulator hides is marked as unknown."""
    parts = []
    for count, played in player.waves(seed, episodes, max_steps):
        rows, is_live = zip(*played, strict=True)
        unflagged = np.full(count, 0 if any("is_success" in row for row in rows) else np.nan)
        steps = stack([{name: row[name] for name in row if name not in REPORTS} for row in rows])
        steps["is_success"] = np.array([row.get("is_success", unflagged) for row in rows])
        parts.append(as_demos(player, steps, np.array(is_live)))
    demos = Demos.concatenate(parts)
    return replace(demos, unknown_next_obs=demos.terminated | demos.truncated) if player.envs.hides_ends else demos


def _step(collector: Collector) -> Columns:
    """With `is_success`, which is NaN unless an episode ends and its env says."""
    step, envs = collector.step(), collector.envs
    reports = [envs.latest_reports.get(env, {}) if ended else {} for env, ended in enumerate(envs.first)]
    return step | {"is_success": np.array([report.get("is_success", np.nan) for report in reports], float)}


def as_demos(collector: Collector | Player, steps: Columns, keep: np.ndarray) -> Demos:
    """The steps, [time, env, ...], that `keep` marks. Each env's must begin with the start of an episode."""
    rows = {name: column.swapaxes(0, 1)[keep.T] for name, column in steps.items()}  # one env after another
    is_paid_apart = rows.keys() >= {REWARD_OFFSETS, "env_reward"}
    return Demos.from_arrays(
        collector.envs.packer.unpack(rows["obs"]),
        collector.envs.action_packer.unpack(rows["action"]),
        collector.envs.packer.unpack(rows["next_obs"]),
        rows.get("env_reward"),
        rows["terminated"],
        rows["truncated"],
        episode=rows["first"].cumsum(),
        action_mask=rows.get("obs_mask"),
        agent_rewards=rows[REWARD_OFFSETS] + rows["env_reward"][:, None] if is_paid_apart else None,
        next_action_mask=rows.get("next_obs_mask"),
        is_success=None if np.isnan(rows.get("is_success", np.nan)).all() else rows["is_success"] > 0,
    )
