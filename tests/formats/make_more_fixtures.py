"""Commit 357c780 wrote the files in `v1_more` with this. They are the kinds of run that `v1` lacks.

python -m tests.formats.make_more_fixtures FOLDER
"""

import contextlib
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

import tests.toy_envs  # noqa: F401
from ding import entry
from ding.config import read_config
from ding.config.files import set_key
from tests.helpers import at_random, pair, play, toward

STEPS, MORE_UPDATES = 96, 4
SHARED = {"policy.executor": "eager", "policy.learn.learner.hook.keep_ckpt": 1, "max_env_step": STEPS}
NARROW = {"policy.model.actor_head_hidden_size": 4, "policy.model.critic_head_hidden_size": 4}
ENCODER = {"policy.model.encoder_hidden_size_list": [4]}
GAIL = dict(type="gail", expert_data_path="box.npz", hidden_size=4)
PREFERENCE = dict(
    type="preference", teacher="env", labels=8, questions=4, explore_steps=32, ask_every=64, segment_length=4
)


def config(name):
    """As a user wrote it, so that each key that it leaves out has the default of the day."""
    policy, env, settings, options = {
        "preference": ("dqn", "Line-v0", ENCODER | {"reward_model": PREFERENCE | {"hidden_size": 4}}, {}),
        "trex": (
            "dqn",
            "Line-v0",
            ENCODER | {"reward_model": dict(type="trex", expert_data_path="mixed.npz", num_snippets=64, hidden_size=4)},
            {},
        ),
        "gail": ("sac", "Line-v0", NARROW | {"reward_model": GAIL, "loggers": ["csv"]}, dict(continuous=True)),
        "iql": ("iql", "Line-v0", NARROW | {"policy.collect.data_path": "box.npz"}, dict(continuous=True)),
        "bc": ("bc", "Line-v0", ENCODER | {"policy.collect.data_path": "box.npz"}, dict(continuous=True)),
        "dqfd": ("dqfd", "Line-v0", ENCODER | {"policy.collect.data_path": "mixed.npz"}, {}),
        "c51": ("c51", "Line-v0", ENCODER, {}),
        "her": ("dqn", "dizoo.toy:BitFlip-v0", ENCODER | {"policy.other.her.her_strategy": "future"}, dict(bits=3)),
    }[name]
    main = {}
    env = dict(env_id=env, env_kwargs=options, collector_env_num=2, evaluator_env_num=2, n_evaluator_episode=2)
    base = {"exp_name": name, "env": env, "policy.cuda": False, "policy.learn.batch_size": 8}
    if policy in ("iql", "bc"):
        base |= {"max_train_iter": 20}
    else:
        base |= {"policy.random_collect_size": 0, "policy.collect.n_sample": 32, "policy.learn.update_per_collect": 2}
    if policy == "dqfd":
        base |= {"policy.learn.pretrain_updates": 2}
    for key, value in (base | SHARED | settings).items():
        set_key(main, key, value)
    return main, pair(policy)[1]


RUNS = ("preference", "trex", "gail", "iql", "bc", "dqfd", "c51", "her")


def imitate():
    settings = NARROW | {
        "env.env_kwargs.continuous": True,
        "env.stop_value": -1,
        "env.n_evaluator_episode": 4,
        "policy.warm_start.updates": 20,
        "policy.executor": "eager",
        "policy.learn.learner.hook.keep_ckpt": 1,
        "reward_model.hidden_size": 4,
    }
    return entry.imitate("Line-v0", "box.npz", max_env_step=160, exp_name="imitate", settings=settings)


def weights(policy):
    return np.concatenate([parameter.detach().numpy().ravel() for parameter in policy.model.parameters()])


def actions(policy):
    space = gym.spaces.Box(-1, 1, (1,)) if "Line" in policy.spec.name else policy.spec.observation_space
    space.seed(0)
    return np.array([policy.compute_single_action(space.sample())[0] for _ in range(8)])


def resumed(name, updates):
    """The policy after some more updates. `imitate` leaves only the config that it wrote."""
    main, create = read_config("imitate/total_config.py") if name == "imitate" else config(name)
    main.update(max_env_step=10**6, max_train_iter=updates + MORE_UPDATES)
    main["policy"]["learn"]["resume_training"] = True
    return entry.serial_pipeline((main, create))


def main():
    play("Line-v0", toward(1), 3, continuous=True).save("box.npz")
    play("Line-v0", at_random, 6).save("mixed.npz")
    policies = {name: entry.serial_pipeline(config(name)) for name in RUNS} | {"imitate": imitate()}
    expected = {f"{name}_best": actions(entry.load_policy(name)) for name in policies}
    for name in policies:
        shutil.copytree(name, "untouched")
        (last,) = Path(name).glob("ckpt/iteration_*")
        expected[f"{name}_resumed"] = weights(resumed(name, int(last.name.split("_")[1].split(".")[0])))
        shutil.rmtree(name)
        Path("untouched").rename(name)
    np.savez("expected.npz", **expected)

    for pattern in ("*/git_*.txt", "*/formatted_total_config.py", "*/result.pkl", "*/log/*"):
        for path in list(Path().glob(pattern)):
            if path.name != "csv":
                shutil.rmtree(path) if path.is_dir() else path.unlink()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with contextlib.chdir(sys.argv[1]):
        main()
