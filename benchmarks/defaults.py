"""Checks that algorithms learn with no key set, beside controls that must fail.

python -m benchmarks.defaults --demos FOLDER [NAME_PATTERN...]

Each final policy is judged through `compute_single_action`, on episodes that training never saw.
"""

import fnmatch
import logging
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
import numpy as np

from benchmarks.claims import PENDULUM_DEMOS, Claim
from benchmarks.learning import judge
from benchmarks.peers import row
from ding.config.files import set_key
from ding.entry import serial_pipeline


def scaled(name: str, scale: float, silent_steps: int = 0) -> gym.Env:
    """The env with its rewards multiplied, and with none at all in its first steps."""
    factors = iter([0.0] * silent_steps)
    return gym.wrappers.TransformReward(gym.make(name), lambda reward: float(reward) * next(factors, scale))


class Arms(gym.Env):
    """One step, which pays 20, 30, 40 or 80."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action: int) -> Any:
        return np.ones(1, np.float32), (20.0, 30.0, 40.0, 80.0)[action], True, False, {}


gym.register("Arms-v0", Arms)
gym.register("Scaled-v0", scaled, disable_env_checker=True)


@dataclass(frozen=True)
class Case:
    policy: str
    env_id: str
    env_steps: int
    target: float  # in the env's own units
    scale: float = 1.0
    silent_steps: int = 0  # of each env
    reward_model: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    is_control: bool = False

    def control(self, settings: dict[str, Any]) -> "Case":
        return replace(self, settings=settings, is_control=True)


NARROW = {"policy.model.v_min": -10, "policy.model.v_max": 10}
TASKS = {
    **{f"{name}_arms": Case(name, "Arms-v0", 4000, 80) for name in ("c51", "rainbow")},
    **{f"{name}_cartpole": Case(name, "CartPole-v1", 50_000, 150) for name in ("c51", "rainbow")},
    "d4pg_pendulum": Case("d4pg", "Pendulum-v1", 150_000, -250),
}
CASES = {
    **{f"{name}_x{scale:g}": replace(case, scale=scale) for name, case in TASKS.items() for scale in (0.01, 1, 100)},
    **{f"{name}_control": replace(case, scale=100).control(NARROW) for name, case in TASKS.items()},
    **{
        f"{name}_late": replace(case, scale=100, env_steps=2 * case.env_steps, silent_steps=case.env_steps // 16)
        for name, case in TASKS.items()
    },
    "gail_sac": (GAIL := Case("sac", "Pendulum-v1", 30_000, -250, reward_model="gail")),
    "gail_td3": replace(GAIL, policy="td3", env_steps=45_000),
    **{f"{model}_sac": replace(GAIL, reward_model=model) for model in ("airl", "guided_cost")},
    "gail_sac_control": GAIL.control({"reward_model.learning_rate": 0}),
}


def final_return(case: Case, seed: int, demos: Path | None) -> float:
    with tempfile.TemporaryDirectory() as folder:
        kwargs = dict(name=case.env_id, scale=case.scale, silent_steps=case.silent_steps)
        main: dict[str, Any] = dict(exp_name=f"{folder}/run", env=dict(env_id="Scaled-v0", env_kwargs=kwargs))
        if case.reward_model and demos:
            main["env"] = dict(env_id=case.env_id)
            main["reward_model"] = dict(type=case.reward_model, expert_data_path=demos / PENDULUM_DEMOS)
        for key, value in case.settings.items():
            set_key(main, key, value)
        create = dict(env=dict(type="gymnasium"), policy=dict(type=case.policy))
        policy = serial_pipeline((main, create), seed, max_env_step=case.env_steps)
    return judge(policy, Claim("", case.env_id, episodes=50))


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@click.option("--demos", type=click.Path(exists=True, path_type=Path), help="The folder of public demonstrations.")
@click.option("--first-seed", default=10)
@click.option("--seeds", default=3)
def main(patterns: tuple[str, ...], demos: Path | None, first_seed: int, seeds: int) -> None:
    chosen = {name: case for name, case in CASES.items() if any(fnmatch.fnmatch(name, p) for p in patterns or ["*"])}
    if demos is None and any(case.reward_model for case in chosen.values()):
        raise click.UsageError("--demos is needed for the cases with a reward model.")
    logging.getLogger("ding").setLevel("ERROR")
    row("Case", "Target", "Returns", "Met", "Env steps", header=True)
    missed = False
    for name, case in chosen.items():
        returns = [final_return(case, first_seed + index, demos) for index in range(seeds)]
        met = sum((value >= case.target) != case.is_control for value in returns)
        shown = ", ".join(f"{value:.0f}" for value in returns)
        row(name, f"{'< ' * case.is_control}{case.target:g}", shown, f"{met} of {seeds}", f"{case.env_steps:,}")
        missed |= met < seeds
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
