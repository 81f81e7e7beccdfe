"""The one training loop. Runs differ by the objects that are handed in."""

from ding.distributed import ranks
from ding.pipeline.follower import Follower
from ding.pipeline.job import Job
from ding.pipeline.monitor import Monitor


def monitor_for(job: Job) -> Monitor | Follower:
    return Follower(job) if ranks.place.rank else Monitor(job)


def train(job: Job, monitor: Monitor | Follower) -> None:
    """Store what happened, and derive all else when it is drawn: raw steps, then rewards, targets and updates."""
    source, replay, policy, reward_model = job.source, job.replay, job.policy, job.reward_model
    lap = policy.runtime.timer.lap
    while monitor.should_continue():
        steps = source.collect()
        policy.observe(steps)
        replay.add(reward_model.observe(steps))
        lap("store")
        if not replay.ready:
            continue
        monitor.record("reward_model", reward_model.train(replay.sample))
        lap("score")
        for window in replay.draws():
            lap("draw")
            window = reward_model.score(window)
            lap("score")
            metrics = policy.learn(window)
            lap("update")
            replay.update_priorities(window, metrics)
            monitor.record("learner", metrics)
            monitor.record_rewards(window)
