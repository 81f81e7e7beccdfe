"""Checks that a seed gives the weights that it gave at another commit, for all that is registered.

python -m benchmarks.same_weights REVISION

It trains every policy and reward model, and each other kind of run, for a few updates. Without a revision, it prints
this checkout's digests as JSON. Digests differ between processors, so none are stored.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
import torch
from torch.utils._pytree import tree_leaves

from benchmarks.peers import ROOT
from benchmarks.revisions import checked_out, measured_at
from ding import entry
from ding.config.files import set_key
from ding.config.settings import settings_of
from ding.data import Demos
from ding.entry import serial_pipeline
from ding.utils import POLICY_REGISTRY, REWARD_MODEL_REGISTRY, InputError
from ding.utils.log import quietly

DISCRETE, BOX, TEAM = "CartPole-v1", "Pendulum-v1", "mpe/simple_speaker_listener_v4"
Run = Callable[[str], object]
"""Trains into the folder that it is given."""

SHORT = {
    "policy": {
        "executor": "eager",
        "random_collect_size": 32,
        "nstep": 2,
        "burnin_step": 2,
        "learn_unroll_len": 3,
        "unroll_len": 2,
        "model.max_seq_len": 3,
        "model.actor_head_hidden_size": 16,
        "model.critic_head_hidden_size": 16,
        "collect.n_sample": 32,
        "learn.batch_size": 16,
        "learn.update_per_collect": 4,
        "learn.epoch_per_collect": 2,
        "learn.target_update_freq": 5,
        "learn.pretrain_updates": 4,
        "learn.train_epoch": 2,
    },
    "reward_model": {
        "update_per_collect": 3,
        "target_new_data_count": 1,
        "teacher": "env",
        "explore_steps": 32,
        "ask_every": 64,
        "segment_length": 5,
        "num_snippets": 32,
        "bc_iterations": 5,
        "num_trajs_per_bin": 1,
    },
}
"""Each type is given those of these keys that it has."""

VARIANTS = {
    "warm start": {"warm_start.updates": 5, "warm_start.data_path": "FILE", "obs_norm": True},
    "cloning term": {"learn.cloning_weight": 1.0, "warm_start.data_path": "FILE"},
    "priorities": {"priority": True, "priority_IS_weight": True},
    "online": {"online": True},
}


def keys_of(registered: Any) -> set[str]:
    return {declared.key for declared in settings_of(getattr(registered, "Config", registered)).values()}


def config(kind: str, env: str | None, folder: str, policy: dict | None = None, **sections: Any) -> tuple[dict, dict]:
    main: dict[str, Any] = {"exp_name": folder, "max_env_step": 192, **sections}
    main["env"] = dict(env_id=env, collector_env_num=2, n_evaluator_episode=1, max_eval_steps=20) if env else {}
    given = SHORT["policy"] | {"collect.data_path": "FILE"} | (policy or {})
    for key in given.keys() & keys_of(POLICY_REGISTRY[kind]):
        set_key(main, f"policy.{key}", f"{env or BOX}.npz" if given[key] == "FILE" else given[key])
    env_type = "pettingzoo" if env == TEAM else "gymnasium"
    return main, dict(policy=dict(type=kind)) | (dict(env=dict(type=env_type)) if env else {})


def trained(kind: str, env: str | None, policy: dict | None = None, **sections: Any) -> Run:
    return lambda folder: serial_pipeline(config(kind, env, folder, policy, **sections), 3)


def reward_section(kind: str, env: str) -> dict[str, Any]:
    given = SHORT["reward_model"] | {"expert_data_path": f"{env}.npz", "load_path": f"gail with sac on {BOX}"}
    return {"type": kind} | {key: given[key] for key in given.keys() & keys_of(REWARD_MODEL_REGISTRY[kind])}


def prompted(kind: str, reward: dict[str, Any], folder: str) -> None:
    from transformers import AutoModelForSequenceClassification

    from tests.llm import tiny

    if reward["type"] == "classifier":
        AutoModelForSequenceClassification.from_config(tiny.llama(num_labels=1, pad_token_id=0).config).save_pretrained(
            "judge"
        )
        tiny.tokenizer().save_pretrained("judge")
    rewards = [dict(type="length", weight=0.1), reward]
    serial_pipeline(tiny.config(kind, {"exp_name": folder, "max_train_iter": 2, "reward_model": rewards}))


def cases() -> Iterator[tuple[str, Run]]:
    """Some pair a type with what it cannot take. Those are refused, and the refusal stands for their weights."""
    for kind, policy in POLICY_REGISTRY.items():
        if policy.data == "prompts":
            yield f"{kind} on prompts", partial(prompted, kind, dict(type="numeric"))
            continue
        if kind == "qmix":
            yield (
                f"{kind} on {TEAM}",
                trained(kind, TEAM, {"collect.unroll_len": 3, "collect.data_path": None, "learn.pretrain_updates": 0}),
            )
            continue
        for env in (DISCRETE, BOX):
            yield f"{kind} on {env}", trained(kind, env)
            for name, variant in VARIANTS.items():
                if variant.keys() <= keys_of(policy):
                    yield f"{kind} on {env}, {name}", trained(kind, env, variant)
    for kind, env in (("dqn", DISCRETE), ("sac", BOX), ("ppo", DISCRETE)):
        yield f"{kind} on {env}, captured", trained(kind, env, {"executor": "native"})

    for kind in sorted(REWARD_MODEL_REGISTRY, key=lambda kind: kind == "frozen"):  # which loads an earlier case's
        if REWARD_MODEL_REGISTRY[kind].__module__.startswith("ding.llm"):
            needed = dict(pattern="1", function=lambda completions, **_: list(map(len, completions)), name="judge")
            section = {key: needed[key] for key in needed.keys() & keys_of(REWARD_MODEL_REGISTRY[kind])}
            yield f"{kind} with grpo", partial(prompted, "grpo", {"type": kind, **section})
            continue
        for policy, env in (("sac", BOX), ("ppo", DISCRETE), ("r2d2", DISCRETE), ("iql", BOX)):
            yield f"{kind} with {policy} on {env}", trained(policy, env, reward_model=reward_section(kind, env))

    yield "an expert's share", trained("sac", BOX, reward_model=reward_section("gail", BOX) | {"expert_share": 0.25})
    yield "iql without an env", trained("iql", None, {"learn.held_out_share": 0.2})
    yield "bc without an env", trained("bc", None)
    her = {"other.her.her_strategy": "future"}
    yield "hindsight", trained("dqn", "dizoo.toy:BitFlip-v0", her)
    yield "bco", lambda folder: entry.serial_pipeline_bco(config("bc", BOX, folder))
    dagger = partial(entry.serial_pipeline_dagger, expert=lambda obs: int(obs[2] > 0), rounds=2, steps_per_round=32)
    yield "dagger", lambda folder: dagger(config("bc", DISCRETE, folder))
    for env, state_only, updates in ((BOX, False, 20), (DISCRETE, False, 20), (BOX, True, 0)):
        settings = {"policy.executor": "eager", "policy.warm_start.updates": updates, "env.n_evaluator_episode": 2}
        run = partial(entry.imitate, env, f"{env}.npz", max_env_step=200, state_only=state_only, settings=settings)
        yield f"imitate on {env}{', from states' * state_only}", lambda folder, run=run: run(exp_name=folder)


def record_random_play(env_id: str) -> None:
    env, rows = gym.make(env_id), []
    env.action_space.seed(0)
    obs, _ = env.reset(seed=0)
    for _ in range(400):
        next_obs, *outcome, _ = env.step(action := env.action_space.sample())
        rows.append((obs, action, next_obs, *outcome))
        obs = env.reset()[0] if any(outcome[1:]) else next_obs
    Demos.from_arrays(*zip(*rows, strict=True)).save(f"{env_id}.npz")


def digest(name: str, run: Run) -> str:
    """Of the policy's weights, targets and optimisers, and of the reward models' weights, as the run ends."""
    try:
        run(name)
    except InputError:
        return "refused"
    saved = torch.load(max(Path(name, "ckpt").glob("iteration_*"), key=lambda path: int(path.name[10:-8])))
    state = [part for key, part in saved.items() if key not in ("resume", "reward_model")]
    state += [term["model"] for term in saved["reward_model"].values()]
    contents = sorted(leaf.numpy().tobytes() for leaf in tree_leaves(state) if isinstance(leaf, torch.Tensor))
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def digests() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder, quietly():
        os.chdir(folder)
        for env in (DISCRETE, BOX):
            record_random_play(env)
        found = {name: digest(name, run) for name, run in cases()}
    words = {word.rstrip(",") for name, weights in found.items() if weights != "refused" for word in name.split()}
    if untried := (POLICY_REGISTRY.keys() | REWARD_MODEL_REGISTRY.keys()) - words:
        raise SystemExit(f"No case trains {', '.join(sorted(untried))}.")
    return found


@click.command(help=__doc__)
@click.argument("revision", required=False)
def main(revision: str | None) -> None:
    if revision is None:
        print(json.dumps(digests()))
        return
    with checked_out(revision) as source, ThreadPoolExecutor() as pool:
        before, now = pool.map(partial(measured_at, module="benchmarks.same_weights"), (source, ROOT))
    now = {name: weights for name, weights in now.items() if name in before}  # a type may be newer than the revision
    if changed := [name for name in now if now[name] != before[name]]:
        raise SystemExit("\n".join([f"{len(changed)} of {len(now)} runs end with other weights:", *changed]))
    print(f"All {sum(weights != 'refused' for weights in now.values())} runs end with the weights of {revision}.")


if __name__ == "__main__":
    main()
