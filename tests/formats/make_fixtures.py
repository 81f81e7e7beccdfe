"""Wrote the files in `v1` and `v2`. When a format changes, write a new folder beside it, and never change an old one.

python -m tests.formats.make_fixtures FOLDER
"""

import contextlib
import shutil
import sys
from pathlib import Path

import numpy as np

import tests.toy_envs  # noqa: F401
from ding.data.demos.writers import save_demos
from ding.entry import serial_pipeline, serial_pipeline_llm
from ding.reward_model import load_reward
from tests.helpers import pair, play, toward
from tests.llm import tiny

OBSERVATIONS = np.linspace(-1, 1, 9, dtype=np.float32)[:, None]
NARROW = dict(actor_head_hidden_size=4, critic_head_hidden_size=4)
TORSO = dict(lstm_cell_size=2, fcnet_hiddens=[2], post_fcnet_hiddens=[2])
RUNS = {
    "dqn": ({"policy.model.encoder_hidden_size_list": [4], "policy.priority": True}, False),
    "ppo": ({"policy.model": dict(NARROW, encoder_hidden_size_list=[4])}, True),
    "sac": ({"policy.model": NARROW}, True),
    "td3": ({"policy.model": NARROW}, True),
    "rnn_sac": ({"policy.model.policy_model": TORSO, "policy.model.q_model": TORSO}, True),
    "r2d2": ({"policy.model.encoder_hidden_size_list": [4]}, False),
}
MODELS = [
    dict(type="gail", expert_data_path="demos.npz", hidden_size=4, update_per_collect=2),
    dict(type="pwil", expert_data_path="demos.npz"),
    dict(type="rnd", hidden_size_list=[4]),
]


def actions(policy):
    state, found = None, []
    for obs in OBSERVATIONS:
        action, state, _ = policy.compute_single_action(obs, state)
        found.append(action)
    return np.array(found)


def rewards(folder):
    return load_reward(folder)(OBSERVATIONS[:-1], [2] * 8, OBSERVATIONS[1:])


def main():
    demos = play("Line-v0", toward(1), 2)
    for name in ("demos.npz", "demos.pkl", "demos.hdf5"):
        save_demos(demos, name)
    expected = {"obs": demos.obs, "action": demos.action, "returns": demos.episode_returns}
    for name, (settings, box) in RUNS.items():
        shared = {"exp_name": name, "policy.obs_norm": True, "policy.learn.learner.hook.keep_ckpt": 1}
        config = pair(
            name, "Line-v0", shared | settings | ({"reward_model": MODELS} if name == "dqn" else {}), continuous=box
        )
        expected[name] = actions(serial_pipeline(config, max_env_step=60))
    np.savez("expected.npz", **expected, rewards=rewards("dqn"))
    settings = {"exp_name": "llm", "policy.model.lora.rank": 1, "env.prompts": "tests.llm.tiny:successors"}
    serial_pipeline_llm(
        tiny.config(settings=settings | {"policy.learn.learner.hook.keep_ckpt": 1, "max_train_iter": 2})
    )

    for pattern in ("*/log", "llm/model"):
        for folder in Path().glob(pattern):
            shutil.rmtree(folder)
    for pattern in ("*/git_*.txt", "*/*total_config.py", "**/ckpt_best.pth.tar", "*/result.pkl"):
        for file in Path().glob(pattern):
            file.unlink()
    for file in Path().glob("*/history.json"):
        if file.parent.name != "dqn":
            file.unlink()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with contextlib.chdir(sys.argv[1]):
        main()
