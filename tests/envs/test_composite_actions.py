"""MultiDiscrete, MultiBinary, Dict and Tuple actions."""

import itertools

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from ding.core.observations import leaves, part_at
from ding.data import load_demos
from ding.entry import collect_demo_data, load_policy, record_demos, serial_pipeline, serial_pipeline_dagger
from ding.model.actions import action_head
from ding.reward_model import load_reward
from ding.utils import InputError
from tests.helpers import built, covering, fast, mainly, mean_return, pair, result, weights
from tests.policy.helpers import EAGER
from tests.reward_model.helpers import BONUSES, COMPARERS, IMITATORS, section

# Each space, and its right action on either side.
SPACES = {
    "uneven": (MultiDiscrete([3, 2], start=[-1, 4]), [np.array([1, 4]), np.array([-1, 5])]),
    "grid": (MultiDiscrete([[2, 2], [2, 2]]), [np.eye(2, dtype=int), 1 - np.eye(2, dtype=int)]),
    "bits": (MultiBinary(3), [np.int8([1, 0, 1]), np.int8([0, 1, 1])]),
    "dict": (
        Dict([("kind", Discrete(3, start=1)), ("amount", Box(0.1, 2.1, (2,), np.float64))]),
        [{"kind": 1, "amount": np.array([0.3, 1.9])}, {"kind": 3, "amount": np.array([1.9, 0.3])}],
    ),
    "nested": (
        Tuple([Box(-1, 1, (1,)), Dict({"bits": MultiBinary(2), "gear": Discrete(2)})]),
        [(np.float32([sign]), {"bits": np.int8([sign > 0, 1]), "gear": int(sign < 0)}) for sign in (-0.8, 0.8)],
    ),
}
CHOICES, HYBRIDS = ("uneven", "grid", "bits"), ("dict", "nested")
Q_LEARNERS = (
    "dqn",
    "sql",
    "mdqn",
    "dqfd",
    "discrete_cql",
    "c51",
    "rainbow",
    "qrdqn",
    "iqn",
    "fqf",
    "r2d2",
    "r2d3",
    "ngu",
)
ACTORS = "ppo", "ppo_offpolicy", "a2c", "pg", "impala"
PAIRS = [*itertools.product(Q_LEARNERS, CHOICES), *itertools.product(ACTORS, SPACES)]


class Aim(gym.Env):
    """One step. It pays 1, less the mean error of the action's parts. No fixed action gets more than 0.75."""

    def __init__(self, space):
        self.observation_space, (self.action_space, self.right) = Discrete(2), SPACES[space]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.side, {}

    def step(self, action):
        assert self.action_space.contains(action)
        gaps = [part_at(action, path) - part_at(self.right[self.side], path) for path, _ in leaves(self.action_space)]
        return 0, 1 - np.mean([np.abs(gap).clip(0, 1).mean() for gap in gaps]), True, False, {}


gym.register("Aim-v0", Aim)


def expert(space, path="expert.npz"):
    return record_demos(gym.make("Aim-v0", space=space), lambda side: SPACES[space][1][side], 40, path)


@pytest.mark.parametrize(
    ("name", "space"),
    mainly(PAIRS, ("dqn", "uneven"), ("c51", "bits"), ("ppo", "grid"), ("ppo", "dict"), ("a2c", "nested")),
)
def test_it_is_learned(name, space):
    policy = serial_pipeline(pair(name, "Aim-v0", fast(name) | EAGER, space=space), max_train_iter=300)
    assert mean_return(policy, "Aim-v0", 20, space=space) > 0.85


@pytest.mark.parametrize("space", ["uneven", "nested"])
def test_the_distribution_is_a_product_of_its_parts(space):
    head = action_head(SPACES[space][0])
    output, log_std = torch.randn(head.size), torch.full((head.log_std_size,), -1.0)
    distribution = head.distribution(output.expand(20_000, -1), log_std)
    samples = distribution.sample(torch.tensor(head.noise(np.random.default_rng(0), 20_000), dtype=torch.float32))
    assert -distribution.log_prob(samples).mean().item() == pytest.approx(distribution.entropy()[0].item(), abs=0.03)
    if space == "uneven":
        expected = (output[:3].softmax(0)[:, None] * output[3:].softmax(0)).flatten()
        torch.testing.assert_close(
            torch.bincount(2 * samples[:, 0] + samples[:, 1]) / 20_000, expected, atol=0.015, rtol=0
        )


def test_an_action_of_several_choices_is_worth_the_mean_of_its_branches():
    head, values = action_head(SPACES["uneven"][0]), torch.tensor([-3.0, -1.0, -2.0, -8.0, -9.0])
    assert head.best(values).tolist() == head.encode(torch.tensor([0, 4])).tolist() == [0, 1, 0, 1, 0]
    assert head.taken(values, head.best(values)) == -4.5


@pytest.mark.parametrize(
    ("space", "suffix"),
    covering([(space, suffix) for space in SPACES for suffix in (".npz", ".pkl", ".hdf5")], lambda *case: case),
)
def test_it_is_recorded_cloned_recorded_again_and_loaded(space, suffix):
    expert(space, f"expert{suffix}")
    config = pair("bc", "Aim-v0", fast("bc") | {"policy.collect.data_path": f"expert{suffix}"}, space=space)
    serial_pipeline(config, max_train_iter=90)
    assert mean_return(load_policy("run/ckpt/iteration_90.pth.tar"), "Aim-v0", space=space) > 0.95
    collect_demo_data(config, 0, 10, f"again{suffix}", state_dict_path="run/ckpt/iteration_90.pth.tar")
    again = load_demos(f"again{suffix}")
    assert again.reward.mean() > 0.95
    assert bool(again.action.dtype.names) == (space in HYBRIDS)


def test_a_table_holds_a_dicts_parts_where_columns_says(tmp_path):
    rows = ["0,1,0.3,1.9,1", "1,3,1.9,0.3,1"] * 10
    (tmp_path / "expert.csv").write_text("\n".join(["obs,action_0,action_1,action_2,done", *rows]))
    config = pair("bc", "Aim-v0", fast("bc") | {"policy.collect.data_path": "expert.csv"}, space="dict")
    config[0]["policy"]["columns"] = {"action_parts": {"amount": [1, 2], "kind": 0}}
    assert mean_return(serial_pipeline(config), "Aim-v0", space="dict") > 0.95


@pytest.mark.parametrize(
    ("kind", "space"),
    mainly(
        [(kind, space) for kind in IMITATORS + BONUSES + COMPARERS for space in ("uneven", "nested")],
        ("gail", "nested"),
        ("icm", "uneven"),
        ("preference", "nested"),
    ),
)
def test_every_reward_model_takes_it_and_the_run_resumes_exactly(kind, space):
    if kind == "sqil" and space in HYBRIDS:
        pytest.skip("no policy that learns from an expert's steps takes a hybrid action")
    expert(space) if kind in IMITATORS else record_demos(
        gym.make("Aim-v0", space=space), lambda _: SPACES[space][1][0], 20, "expert.npz"
    )

    def trained(folder, steps):
        settings = EAGER | {"reward_model": section(kind), "exp_name": folder, "policy.learn.resume_training": True}
        config = pair("dqn" if kind == "sqil" else "ppo", "Aim-v0", settings, space=space)
        return weights(serial_pipeline(config, max_env_step=steps))

    trained("cut", 64)
    assert torch.equal(trained("cut", 96), trained("whole", 96))
    if kind != "sqil":
        env = load_reward("whole").wrap(gym.make("Aim-v0", space=space))
        env.reset()
        assert np.isfinite(env.step(SPACES[space][1][0])[1])


def test_an_expert_corrects_it():
    config = pair("bc", "Aim-v0", fast("bc") | {"policy.learn.train_epoch": 20}, space="dict")
    policy = serial_pipeline_dagger(config, lambda side: SPACES["dict"][1][side], rounds=2, steps_per_round=20)
    assert mean_return(policy, "Aim-v0", space="dict") > 0.9
    assert load_demos("run/expert_labels.npz").action.dtype.names == ("kind", "amount")


@pytest.mark.parametrize(
    ("name", "space"), mainly([("ppo", "nested"), ("dqn", "uneven"), ("ppo", "grid")], ("ppo", "nested"))
)
def test_it_is_captured_and_exported(name, space):
    policy = serial_pipeline(pair(name, "Aim-v0", {"policy.executor": "native"}, space=space), max_train_iter=4)
    assert result()["executor"] == "native"
    policy.export("policy.onnx")
    session, paths = onnxruntime.InferenceSession("policy.onnx"), [path for path, _ in leaves(SPACES[space][0])]
    outputs = session.run([".".join(["action", *path]) for path in paths], {"obs": np.array([0, 1, 1])})
    for path, output in zip(paths, outputs, strict=True):
        np.testing.assert_allclose(output[1], part_at(policy.compute_single_action(1)[0], path), atol=1e-5)


@pytest.mark.parametrize(("name", "space"), [("dqn", "dict"), ("sac", "nested"), ("discrete_sac", "bits")])
def test_a_policy_that_cannot_take_it_says_so(name, space):
    with pytest.raises(InputError, match=r"policy\.type needs .*, but the env Aim-v0 has"):
        built(name, "Aim-v0", space=space)
