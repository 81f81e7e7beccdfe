"""DAgger beside cloning, from as many labels of one scripted expert, and with as many updates.

python -m benchmarks.corrections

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
from ding.entry import record_demos, serial_pipeline_bc, serial_pipeline_dagger
from dizoo.toy.road import expert_action

CLAIM = Claim("configs/road_dagger.py", "dizoo.toy:Road-v0", episodes=50)
ROUNDS, EPISODE = 5, 200


@click.command(help=__doc__)
@click.option("--first-seed", default=0)
@click.option("--seeds", default=3, show_default=True)
def main(first_seed: int, seeds: int) -> None:
    logging.getLogger("ding").setLevel("ERROR")
    row("Seed", "Labels", "DAgger", "Cloning", header=True)
    missed = False
    for seed in range(first_seed, first_seed + seeds):
        with tempfile.TemporaryDirectory() as folder:
            config = read_config(CLAIM.config)
            config[0].exp_name = folder
            dagger = serial_pipeline_dagger(config, expert_action, seed, rounds=ROUNDS, steps_per_round=EPISODE)
            config[0].policy.learn.train_epoch *= (ROUNDS + 1) // 2
            demos = record_demos(CLAIM.env_id, expert_action, ROUNDS, seed=1000 * seed)
            returns = [judge(policy, CLAIM) for policy in (dagger, serial_pipeline_bc(config, seed, demos)[0])]
        row(str(seed), f"{len(demos):,}", *(f"{value:.0f}" for value in returns))
        missed |= returns[0] <= returns[1]
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
