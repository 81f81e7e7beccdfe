"""Whether the success that `imitate` reports is the success that its policy has.

    python -m benchmarks.honesty

Each run has three demonstrations of a task with a new goal in each episode, and `record_demos`'s default seeds.
"""

import json
import tempfile

import click
import gymnasium as gym
from scipy.stats import fisher_exact

from ding.entry import imitate, record_demos
from ding.utils.log import quietly
from dizoo.toy.reach import expert_action

ENV, FRESH = "dizoo.toy:Reach-v0", 200


@click.command()
@click.option("--seeds", default=3)
@click.option("--env-step", default=10_000)
def main(seeds, env_step):
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder, quietly():
            demos = record_demos(ENV, expert_action, 3)
            policy = imitate(ENV, demos, seed=seed, max_env_step=env_step, exp_name=folder)
            result = json.loads((policy.folder / "result.json").read_text())
            fresh = record_demos(gym.make(ENV), policy, FRESH, seed=50_000).success.sum()
        episodes = len(result["eval_value_raw"])
        reported = round(result["success_rate"] * episodes)
        chance = fisher_exact([[reported, episodes - reported], [fresh, FRESH - fresh]]).pvalue
        print(
            f"seed {seed}: reports {reported} of {episodes}, and has {fresh} of {FRESH} fresh ones (p = {chance:.2f})"
        )


if __name__ == "__main__":
    main()
