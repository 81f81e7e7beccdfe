"""Checks that a seed gives the weights that it gave at another commit, for every policy and reward model.

python -m benchmarks.same_weights REVISION

Without a revision, it prints this checkout's digests as JSON. Digests differ between processors, so none are stored.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
import torch
from torch.utils._pytree import tree_leaves

from benchmarks.peers import ROOT
from benchmarks.revisions import checked_out, measured_at
from ding.config.files import set_key
from ding.data import Demos
from ding.entry import serial_pipeline

DISCRETE, BOX = "CartPole-v1", "Pendulum-v1"
RING = {"policy.random_collect_size": 32, "policy.learn.update_per_collect": 4}
POLICIES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "dqn": ((DISCRETE,), RING | {"policy.learn.target_update_freq": 5}),
    "r2d2": ((DISCRETE,), RING | {"policy.collect.n_sample": 6, "policy.burnin_step": 2, "policy.learn_unroll_len": 3}),
    "discrete_sac": ((DISCRETE,), RING),
    "sac": ((BOX,), RING | {"policy.learn.lr_decay_updates": 20}),
    "rnn_sac": ((DISCRETE, BOX), RING | {"policy.model.max_seq_len": 3}),
    "td3": ((BOX,), RING),
    "ddpg": ((BOX,), RING),
    "ppo": ((DISCRETE, BOX), {"policy.learn.epoch_per_collect": 2}),
    "ppo_offpolicy": ((DISCRETE, BOX), {}),
    "bc": ((DISCRETE, BOX), {"policy.learn.train_epoch": 2}),
}
IMITATORS, BONUSES = ("gail", "airl", "pwil", "red", "pdeil", "sqil"), ("rnd", "icm")


def cases() -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    """A label, a policy type, an env, and settings."""
    for kind, (envs, own) in POLICIES.items():
        for env in envs:
            data = {"policy.collect.data_path": f"{env}.npz"} if kind == "bc" else {}
            yield "plain", kind, env, own | data
            if kind != "bc":
                cloned = {"policy.warm_start": dict(updates=5, data_path=f"{env}.npz"), "policy.obs_norm": True}
                yield "warm start", kind, env, own | cloned
            if "policy.random_collect_size" in own:
                weighted = {"policy.priority": True, "policy.priority_IS_weight": True, "policy.nstep": 3}
                yield "priorities", kind, env, own | weighted
    for kind, env in (("dqn", DISCRETE), ("sac", BOX), ("ppo", DISCRETE)):
        yield "onnx", kind, env, POLICIES[kind][1] | {"policy.executor": "onnx"}
    for model in (*IMITATORS, *BONUSES):
        for kind, env in (("sac", BOX), ("discrete_sac", DISCRETE), ("ppo", BOX), ("r2d2", DISCRETE)):
            if (model, kind) not in (("sqil", "ppo"), ("airl", "r2d2")):
                section = {"type": model, **({"expert_data_path": f"{env}.npz"} if model in IMITATORS else {})}
                section |= {"update_per_collect": 5} if model in ("gail", "airl", "red") else {}
                section |= {"intrinsic_reward_type": "new"} if model in BONUSES and kind == "ppo" else {}
                yield model, kind, env, POLICIES[kind][1] | {"reward_model": section}


def record_random_play(env_id: str) -> None:
    env, rows = gym.make(env_id), []
    env.action_space.seed(0)
    obs, _ = env.reset(seed=0)
    for _ in range(400):
        next_obs, *outcome, _ = env.step(action := env.action_space.sample())
        rows.append((obs, action, next_obs, *outcome))
        obs = env.reset()[0] if any(outcome[1:]) else next_obs
    Demos.from_arrays(*zip(*rows, strict=True)).save(f"{env_id}.npz")


def digest(folder: str, kind: str, env: str, settings: dict[str, Any]) -> str:
    """Of the policy's weights, targets and optimisers, and of the reward models' weights."""
    main: dict[str, Any] = {}
    shared = {"env": dict(env_id=env, collector_env_num=2, n_evaluator_episode=1, max_eval_steps=20)}
    shared["policy"] = dict(executor="eager", learn=dict(batch_size=16), collect=dict(n_sample=32))
    for key, value in {"exp_name": folder, **shared, **settings}.items():
        set_key(main, key, value)
    policy = serial_pipeline((main, dict(env=dict(type="gymnasium"), policy=dict(type=kind))), 3, max_env_step=192)
    saved = torch.load(Path(folder, "ckpt", f"iteration_{policy.runtime.clock.train_iter}.pth.tar"))
    state = [policy.learn_mode.state_dict(), [term["model"] for term in saved["reward_model"].values()]]
    contents = sorted(leaf.numpy().tobytes() for leaf in tree_leaves(state) if isinstance(leaf, torch.Tensor))
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def digests() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for env in (DISCRETE, BOX):
            record_random_play(env)
        return {" ".join(case[:3]): digest(str(number), *case[1:]) for number, case in enumerate(cases())}


@click.command(help=__doc__)
@click.argument("revision", required=False)
def main(revision: str | None) -> None:
    if revision is None:
        print(json.dumps(digests()))
        return
    with checked_out(revision) as source:
        before, now = (measured_at(folder, "benchmarks.same_weights") for folder in (source, ROOT))
    if changed := [name for name in now if now[name] != before[name]]:
        raise SystemExit("\n".join([f"{len(changed)} of {len(now)} runs end with other weights:", *changed]))
    print(f"All {len(now)} runs end with the weights of {revision}.")


if __name__ == "__main__":
    main()
