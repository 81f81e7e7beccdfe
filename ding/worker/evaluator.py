"""Plays a fixed set of episodes, and reports their env returns."""

from ding.envs.manager import EpisodeSeeds
from ding.utils.log import logger
from ding.worker.collector import Collector


def evaluation_seeds(seed: int, envs: int) -> EpisodeSeeds:
    """Episode k of every evaluation has the seed `seed + k`, however many envs share the work."""
    return lambda env, episode: seed + env + envs * episode


def quotas(episodes: int, envs: int) -> list[int]:
    """Each env's share. Taking whichever episodes end first would favour the short ones."""
    return [len(range(env, episodes, envs)) for env in range(envs)]


def evaluate(collector: Collector, episodes: int, max_steps: int) -> list[float]:
    """The returns, in the order of their seeds."""
    collector.reset()
    wanted = quotas(episodes, collector.envs.count)
    returns: list[list[float]] = [[] for _ in wanted]
    was_cut = False
    while any(len(done) < quota for done, quota in zip(returns, wanted, strict=True)):
        collector.step()
        if collector.lengths.max() >= max_steps:
            collector.cut(collector.lengths >= max_steps)
            was_cut = True
        while collector.finished:
            episode = collector.finished.pop()
            returns[episode.env].append(episode.env_return)
    if was_cut:
        logger.warning("An evaluation episode of %s was cut at env.max_eval_steps=%d.", collector.envs.name, max_steps)
    return [returns[k % len(wanted)][k // len(wanted)] for k in range(episodes)]
