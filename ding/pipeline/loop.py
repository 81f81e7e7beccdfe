"""The one training loop: a round of it. Runs differ by the objects that are handed in."""

from ding.builder.job import Job
from ding.pipeline.meter import Meter


def play_round(job: Job, meter: Meter) -> None:
    """Store what happened, and derive all else when it is drawn: raw steps, then rewards, targets and updates."""
    source, replay, policy, reward_model = job.feed.source, job.feed.replay, job.policy, job.reward_model
    lap = policy.runtime.timer.lap

    steps = source.collect()
    meter.start_round(source)
    if steps:
        policy.observe(steps)
        replay.add(reward_model.observe(steps))
    lap("store")
    if not replay.ready:
        return
    if reward_model.learned:
        meter.record("reward_model", reward_model.train(replay.view()))
        lap("score")
    for window in replay.draws():
        lap("draw")
        window = reward_model.score(window)
        meter.record_rewards(window)
        lap("score")
        metrics = policy.learn(window)
        lap("update")
        replay.update_priorities(window, metrics)
        meter.record("learner", metrics)
