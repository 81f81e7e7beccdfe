"""Trains on Gymnasium's vector envs, and teaches rovers a style beside their task.

python -m benchmarks.simulators [NAME_PATTERN...]

`jax_pendulum` needs gymnasium[jax]. The exit status is 1 if a seed misses its target.
"""

import fnmatch
import logging
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from benchmarks.claims import JUDGE_SEED, Claim
from benchmarks.learning import judge
from benchmarks.peers import ROOT, row
from ding.config import read_config
from ding.entry import record_demos, serial_pipeline
from dizoo.toy.rovers import Rovers, pirouette

Outcome = tuple[str, bool]


def synced(mode: str, num_envs: int) -> gym.vector.VectorEnv:
    return gym.make_vec("CartPole-v1", num_envs, "sync", vector_kwargs={"autoreset_mode": AutoresetMode[mode]})


def cartpole(env: dict[str, Any], create: dict[str, Any], folder: Path, seed: int) -> Outcome:
    learn = dict(batch_size=256, learning_rate=1e-3, lr_scheduler=dict(epoch_num=100))
    policy = dict(model=dict(encoder_hidden_size_list=[64], share_encoder=False), learn=learn, recompute_adv=False)
    policy["eval"] = dict(evaluator=dict(eval_freq=10**9))
    main = dict(exp_name=folder, max_env_step=102_400, env=env | dict(collector_env_num=32), policy=policy)
    paid = judge(
        serial_pipeline((main, create | dict(policy=dict(type="ppo"))), seed), Claim("", "CartPole-v1", episodes=20)
    )
    return f"{paid:.0f}", paid >= 475


def jax_pendulum(folder: Path, seed: int) -> Outcome:
    """It is judged on Gymnasium's NumPy Pendulum, which has the same dynamics."""
    model = dict(actor_head_hidden_size=64, critic_head_hidden_size=64)
    learn = dict(update_per_collect=32, batch_size=128, learning_rate=1e-3, discount_factor=0.98)
    policy = dict(random_collect_size=6400, model=model, learn=learn, collect=dict(n_sample=64))
    env = dict(env_id="phys2d/Pendulum-v0", collector_env_num=64, evaluator_env_num=0)
    create = dict(env=dict(type="gymnasium"), env_manager=dict(type="native"), policy=dict(type="sac"))
    trained = serial_pipeline((dict(exp_name=folder, max_env_step=38_400, env=env, policy=policy), create), seed)
    return f"{(paid := judge(trained, Claim('', 'Pendulum-v1', episodes=50))):.0f}", paid >= -200


def style(way: int, folder: Path, seed: int) -> Outcome:
    """The script turns by 0.7 of the most. With `way=0` there are no demonstrations, and it must do neither style."""
    main, create = read_config(ROOT / "configs/rovers_ppo_style.py")
    main.exp_name = folder / "run"
    main.reward_model[1].expert_data_path = record_demos(Rovers, partial(pirouette, way=way), 10, seed=seed)
    del main.reward_model[2 if way else 1 :]
    played = record_demos(Rovers, serial_pipeline((main, create), seed), 20, seed=JUDGE_SEED)
    paid, turn = played.episode_returns.mean(), played.action[:, 2]
    shares = {side: np.mean(np.abs(turn - 0.7 * side) < 0.2) for side in (1, -1)}
    has_style = shares[way] >= 0.9 if way else max(shares.values()) < 0.5
    return f"{paid:.0f} ({shares[1]:.0%} left, {shares[-1]:.0%} right)", paid >= 85 and has_style


_NATIVE = dict(env=dict(type="gymnasium"), env_manager=dict(type="native"))
ROWS: dict[str, Callable[[Path, int], Outcome]] = {
    "native_cartpole": partial(cartpole, dict(env_id="CartPole-v1"), _NATIVE),
    **{
        f"sync_{mode.lower()}": partial(cartpole, dict(make=partial(synced, mode)), dict(env=dict(type="function")))
        for mode in ("NEXT_STEP", "SAME_STEP", "DISABLED")
    },
    "jax_pendulum": jax_pendulum,
    **{f"style_{name}": partial(style, way) for name, way in (("left", 1), ("right", -1), ("control", 0))},
}


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@click.option("--first-seed", default=0)
@click.option("--seeds", default=3, show_default=True)
def main(patterns: tuple[str, ...], first_seed: int, seeds: int) -> None:
    logging.getLogger("ding").setLevel("ERROR")
    row("Row", "Returns", "Met", header=True)
    missed = False
    for name in (name for pattern in patterns or ["*"] for name in fnmatch.filter(ROWS, pattern)):
        outcomes = []
        for seed in range(first_seed, first_seed + seeds):
            with tempfile.TemporaryDirectory() as folder:
                outcomes.append(ROWS[name](Path(folder), seed))
        is_met = all(met for _, met in outcomes)
        row(name, ", ".join(words for words, _ in outcomes), "yes" if is_met else "no")
        missed |= not is_met
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
