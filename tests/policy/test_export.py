import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner

from ding.cli.main import main
from ding.core.observations import leaves, part_at
from ding.entry import serial_pipeline
from ding.utils import InputError
from tests.helpers import CLONERS, built, pair, play, policy_cases, toward
from tests.policy.helpers import exhaustive_where

CASES = [(name, "Line-v0", {"continuous": box}) for name, box in policy_cases()] + [
    ("ppo", "Match-v0", {"continuous": True}),
    ("sequence_rl", "Views-v0", {"view": "dict", "continuous": True}),
    ("dqn", "Views-v0", {"view": "dict with an image"}),
]
# These act by the same code as another case.
TWINS = [
    ("ddpg",),
    ("ppo_offpolicy",),
    ("bc", "Line-v0", {"continuous": False}),
    ("sequence_bc", "Line-v0", {"continuous": False}),
    ("dqn", "Line-v0"),
    ("discrete_sac",),
    ("td3",),
    ("bc",),
]
TWINS += [("ppo", "Line-v0", {"continuous": True}), ("rnn_sac", "Line-v0", {"continuous": False})]


@pytest.mark.parametrize(("name", "env_id", "env_kwargs"), exhaustive_where(CASES, *TWINS))
def test_an_exported_policy_acts_as_compute_single_action_does(name, env_id, env_kwargs):
    settings = {"policy.obs_norm": True}
    if name in CLONERS:
        play(env_id, toward(1), 3, **env_kwargs).save("expert.npz")
        settings["policy.collect.data_path"] = "expert.npz"
    if name == "rnn_sac":
        settings["policy.model.policy_model.lstm_use_prev_reward"] = True
    if env_id == "Views-v0":
        settings["policy.model.encoder_hidden_size_list"] = None
    policy = serial_pipeline(pair(name, env_id, settings, **env_kwargs), max_train_iter=8)
    last = f"run/ckpt/iteration_{policy.runtime.clock.train_iter}.pth.tar"
    done = CliRunner().invoke(main, ["-m", "export", "--load-path", last, "--output", "policy.onnx"])
    assert done.exit_code == 0, done.output

    session, space = onnxruntime.InferenceSession("policy.onnx"), gym.make(env_id, **env_kwargs).observation_space
    space.seed(0)
    states, memory = [None] * 7, policy.carrier and policy.carrier.blank(7)
    for step in range(4):
        observations, reward = [space.sample() for _ in states], float(step)
        feed = {
            ".".join(["obs", *path]): np.array(
                [part_at(obs, path) for obs in observations], "f4" if leaf.dtype.kind == "f" else leaf.dtype
            )
            for path, leaf in leaves(space)
        }
        if policy.carrier:
            feed |= memory | {"prev_reward": np.full(7, reward, np.float32)}
        actions, *later = session.run(None, feed)
        expected, states, _ = zip(
            *(
                policy.compute_single_action(*given, prev_reward=reward)
                for given in zip(observations, states, strict=True)
            ),
            strict=True,
        )
        np.testing.assert_allclose(actions, expected, atol=1e-5)
        if policy.carrier:
            np.testing.assert_allclose(later[0], states, atol=1e-5)
            memory = {"state": later[0]}


def test_a_name_that_promises_another_format_is_refused():
    with pytest.raises(InputError, match=r"door\.pt must end in \.onnx"):
        built()[0].export("door.pt")
