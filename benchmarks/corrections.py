"""DAgger beside cloning, from as many labels of one expert, and with as many updates.

python -m benchmarks.corrections [--env ID --expert RUN]

By default the expert is a script on a toy road. Or give a run, such as one of `benchmarks.imitate`, and its env.
The exit status is 1 unless DAgger has the higher return on every seed.
"""

import logging
import sys
import tempfile

import click

from benchmarks.claims import Claim
from benchmarks.learning import judge
from benchmarks.peers import row
from ding.config import read_config
from ding.entry import load_policy, record_demos, serial_pipeline_bc, serial_pipeline_dagger
from ding.envs.registered import listing
from dizoo.toy.road import expert_action

ROUNDS = 5  # of one episode each


@click.command(help=__doc__)
@click.option("--env", "env_id", default="dizoo.toy:Road-v0", show_default=True)
@click.option("--expert", "run", type=click.Path(exists=True), help="A run's folder.")
@click.option("--first-seed", default=0)
@click.option("--seeds", default=3, show_default=True)
def main(env_id: str, run: str | None, first_seed: int, seeds: int) -> None:
    logging.getLogger("ding").setLevel("ERROR")
    expert, episode = load_policy(run) if run else expert_action, listing(env_id).max_episode_steps or 1000
    claim = Claim("configs/road_dagger.py", env_id, episodes=10_000 // episode)
    row("Seed", "Labels", "DAgger", "Cloning", "The expert", header=True)
    missed = False
    for seed in range(first_seed, first_seed + seeds):
        with tempfile.TemporaryDirectory() as folder:
            main, _ = config = read_config(claim.config)
            main.exp_name, main.env.env_id, main.env.evaluator_env_num = folder, env_id, 0
            if run:
                main.policy.obs_norm, main.policy.model.actor_head_hidden_size = True, 128
            dagger = serial_pipeline_dagger(config, expert, seed, rounds=ROUNDS, steps_per_round=episode)
            main.policy.learn.train_epoch *= (ROUNDS + 1) // 2
            demos = record_demos(env_id, expert, ROUNDS, seed=1000 * seed)
            returns = [judge(policy, claim) for policy in (dagger, serial_pipeline_bc(config, seed, demos)[0])]
        row(str(seed), f"{len(demos):,}", *(f"{value:.0f}" for value in (*returns, demos.episode_returns.mean())))
        missed |= returns[0] <= returns[1]
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
