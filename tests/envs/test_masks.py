"""Masks of legal actions, from each place where an env may give one."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from ding.core.choices import MaskFormat, option_counts
from ding.core.observations import Packer
from ding.core.spec import EnvSpec
from ding.entry import load_policy, record_demos, serial_pipeline, serial_pipeline_bco
from ding.envs import DingEnvWrapper
from ding.model.spaces import mask_in
from ding.utils import POLICY_REGISTRY, InputError, RunError
from tests.helpers import CLONERS, built, mainly, pair, policy_cases, result, weights
from tests.policy.helpers import EAGER, make_constant, transition
from tests.reward_model.helpers import section

SPACES = {"one": Discrete(4, start=1), "several": MultiDiscrete([3, 2]), "bits": MultiBinary(2)}
SPACES["hybrid"] = Dict({"amount": Box(-1, 1, (1,)), "kind": Discrete(3)})
PLACES = ("info", "observation", "method")
CHOOSERS = [name for name, continuous in policy_cases() if not continuous]


class Strict(gym.Env):
    """It raises at an illegal action. The masks are random, cannot be told from the state, and empty at the end."""

    def __init__(self, place="info", space="one", stuck_at=None):
        self.place, self.stuck_at, self.action_space = place, stuck_at, SPACES[space]
        self.counts = option_counts(self.action_space)
        self.observation_space = Box(0, 5, (1,))
        if place == "observation":
            self.observation_space = Dict({"action_mask": MultiBinary(sum(self.counts)), "time": Box(0, 5, (1,))})
        if place == "method":
            self.action_masks = lambda: np.concatenate(self.legal).tolist()

    def show(self):
        self.legal = [self.np_random.permutation(count) < max(count - 2, 1) for count in self.counts]
        self.legal = [legal & (self.time not in (5, self.stuck_at)) for legal in self.legal]
        obs, mask = np.float32([self.time]), np.concatenate(self.legal).astype(np.int8)
        if self.place == "observation":
            return {"action_mask": mask, "time": obs}, {}
        return obs, {"action_mask": mask} if self.place == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show()

    def step(self, action):
        assert self.action_space.contains(action)
        chosen = np.ravel(
            action["kind"] if isinstance(action, dict) else action - getattr(self.action_space, "start", 0)
        )
        assert all(legal[index] for legal, index in zip(self.legal, chosen, strict=True)), "it is illegal"
        self.time += 1
        obs, info = self.show()
        return obs, float(chosen.sum()), False, self.time == 5, info


gym.register("Strict-v0", Strict, disable_env_checker=True)


def legal_play(path="expert.npz", **env):
    policy = serial_pipeline(pair("ppo", "Strict-v0", {"exp_name": "expert"}, **env), max_train_iter=1)
    return record_demos(gym.make("Strict-v0", **env), policy, 8, path)


@pytest.mark.parametrize(
    ("name", "place"),
    mainly([(name, place) for name in CHOOSERS for place in PLACES], *zip(CHOOSERS, PLACES * 99, strict=False)),
)
def test_no_illegal_action_is_taken_in_a_whole_run(name, place):
    settings = {"policy.random_collect_size": 32} if name not in ("ppo", "a2c", "pg", *CLONERS) else {}
    settings |= (
        {"policy.collect.data_path": legal_play(place=place)} if name in CLONERS else {"reward_model": section("rnd")}
    )
    serial_pipeline(pair(name, "Strict-v0", settings, place=place), max_train_iter=12)
    assert result()["train_iter"] >= 12


@pytest.mark.parametrize(
    ("name", "space"), [("dqn", "several"), ("r2d2", "bits"), ("qrdqn", "several"), ("ppo", "bits"), ("ppo", "hybrid")]
)
def test_nor_is_one_with_several_choices(name, space):
    config = pair(name, "Strict-v0", {"reward_model": section("icm")}, space=space)
    config[1]["env_manager"] = dict(type="subprocess" if name == "ppo" else "base")
    serial_pipeline(config, max_train_iter=12)
    assert result()["train_iter"] >= 12


@pytest.mark.parametrize("kind", mainly(["gail", "drex", "bco"], "gail"))
def test_nor_does_imitation_take_one(kind):
    demos = legal_play()
    if kind == "bco":
        serial_pipeline_bco(pair("bc", "Strict-v0", {"policy.collect.data_path": demos}), max_train_iter=8)
    else:
        model = section(kind, **({"expert_share": 0.5} if kind == "gail" else {}))
        serial_pipeline(pair("discrete_sac", "Strict-v0", {"reward_model": model}), max_train_iter=8)
    assert result()["train_iter"] >= 8


def test_the_mask_can_be_ignored():
    with pytest.raises(RunError, match="it is illegal"):
        serial_pipeline(pair("dqn", "Strict-v0", {"env.use_action_mask": False}), max_train_iter=12)


@pytest.mark.parametrize("place", PLACES)
def test_a_step_with_no_legal_action_names_the_env(place):
    with pytest.raises(RunError, match=r"Strict-v0 .* there is no legal action"):
        serial_pipeline(pair("dqn", "Strict-v0", place=place, stuck_at=2), max_train_iter=12)


@pytest.mark.parametrize(("name", "next_value"), [("dqn", 100), ("sql", 100)])
def test_a_target_rests_on_legal_actions_alone(name, next_value):
    policy, _ = built(name, settings={"policy.model.dueling": False})
    make_constant(policy.q.advantage[-1], [1.0, 2.0])
    make_constant(policy.target.network.advantage[-1], [100.0, 900.0])
    metrics = policy.update(transition(action=torch.tensor([0]), next_obs_mask=torch.tensor([[True, False]])))
    assert metrics["target_q_value"].item() == pytest.approx(1 + 0.5 * next_value)


@pytest.mark.parametrize("name", ["dqn", "r2d2"])
def test_an_n_step_target_has_the_mask_of_the_state_that_it_rests_on(name):
    policy, _ = built(name, "Strict-v0", {"policy.nstep": 3}, place="observation")
    seen = []
    policy_class, config = type(policy), pair(name, "Strict-v0", {"policy.nstep": 3}, place="observation")
    with pytest.MonkeyPatch.context() as patch:
        update = policy_class.update
        patch.setattr(policy_class, "update", lambda self, batch: seen.append(batch) or update(self, batch))
        serial_pipeline(config, max_train_iter=3)
    batch = seen[-1]
    rests_on = batch["next_obs"] if name == "dqn" else policy.recurrence.bootstrapped(batch["obs"][2:], batch)
    assert torch.equal(batch["next_obs_mask"], policy.mask_in(rests_on))


@pytest.mark.parametrize("name", ["ppo", "discrete_sac"])
def test_the_entropy_is_that_of_the_legal_actions(name):
    """Two of four are legal, and a new policy is nearly uniform."""
    policy, seen = built(name, "Strict-v0")[0], []
    with pytest.MonkeyPatch.context() as patch:
        learn = type(policy).learn
        patch.setattr(type(policy), "learn", lambda *args: seen.append(learn(*args)) or seen[-1])
        serial_pipeline(pair(name, "Strict-v0"), max_train_iter=1)
    assert seen[0]["entropy"][0].item() == pytest.approx(np.log(2), abs=0.05)
    if name == "discrete_sac":
        assert policy.wanted_entropy({"obs_mask": torch.tensor([[1, 0, 0, 1]])}) == pytest.approx(0.7 * np.log(2))


@pytest.mark.parametrize(
    ("name", "place"), mainly([("dqn", "info"), ("ppo", "observation"), ("r2d2", "method")], ("dqn", "info"))
)
def test_a_loaded_policy_and_its_exported_file_heed_the_mask(name, place):
    serial_pipeline(pair(name, "Strict-v0", place=place), max_train_iter=4)
    (policy := load_policy("run")).export("policy.onnx")
    masks, time = np.eye(4, dtype=bool), np.zeros((4, 1), np.float32)
    if place == "observation":
        feed = {"obs.action_mask": masks.astype(np.int8), "obs.time": time}
        singly = [policy.compute_single_action({"action_mask": mask, "time": [0]})[0] for mask in masks]
    else:
        feed = {"obs": time, "action_mask": masks} | (policy.recurrence.blank(4) if policy.recurrence else {})
        singly = [policy.compute_single_action([0], action_mask=mask)[0] for mask in masks]
        for without_mask in (policy.compute_single_action, lambda obs: policy.eval_mode.forward({0: obs})):
            with pytest.raises(InputError, match="as action_mask="):
                without_mask([0])
    assert onnxruntime.InferenceSession("policy.onnx").run(["action"], feed)[0].tolist() == singly == [1, 2, 3, 4]


@pytest.mark.parametrize("manager", mainly(["base", "subprocess"], "base"))
def test_a_masked_run_resumes_exactly(manager):
    def trained(folder, steps):
        config = pair("dqn", "Strict-v0", EAGER | {"exp_name": folder, "policy.learn.resume_training": True})
        return weights(
            serial_pipeline((config[0], config[1] | {"env_manager": dict(type=manager)}), max_env_step=steps)
        )

    trained("cut", 64)
    assert torch.equal(trained("cut", 128), trained("whole", 128))


def test_a_resumed_policy_needs_its_mask_before_it_has_taken_another_step():
    config = pair("dqn", "Strict-v0", {"env.evaluator_env_num": 0, "policy.learn.resume_training": True})
    serial_pipeline(config, max_env_step=32)
    with pytest.raises(InputError, match="trained with masks"):
        serial_pipeline(config, max_env_step=32).compute_single_action([0.0])


def test_a_run_that_was_saved_without_masks_goes_on_with_them_and_back():
    for steps, is_used in ((64, False), (128, True), (192, False)):
        settings = {"env.use_action_mask": is_used, "policy.learn.resume_training": True}
        policy = serial_pipeline(pair("dqn", "Taxi-v4", settings), max_env_step=steps)
        assert (policy.act.needs_mask, result()["env_step"]) == (is_used, steps)


def test_a_mask_is_flat_or_has_gymnasiums_parts():
    assert MaskFormat(SPACES["several"]).read((np.int8([1, 0, 1]), np.int8([0, 1]))).tolist() == [1, 0, 1, 0, 1]
    assert MaskFormat(SPACES["hybrid"]).read({"kind": [0, 1, 0], "amount": None}).tolist() == [0, 1, 0]
    for wrong in ([1, 0, 1], [0, 2, 1, 0, 1], [0, -np.inf, 0, 0, 0], "all"):
        with pytest.raises(InputError, match="needs 5 values of 0 or 1"):
            MaskFormat(SPACES["several"]).read(wrong)
    with pytest.raises(InputError, match="no legal action"):
        MaskFormat(SPACES["several"]).read([1, 1, 1, 0, 0])


@pytest.mark.parametrize(
    ("mask_space", "actions", "mask", "expected"),
    [
        (Box(0, 1, (8, 8, 3), np.uint8), Discrete(192), np.arange(192).reshape(8, 8, 3) == 5, np.arange(192) == 5),
        (MultiDiscrete([2] * 4), MultiDiscrete([2, 2]), np.array([0, 1, 0, 0]), [0, 1, 1, 1]),
        (
            Dict({"move": MultiBinary(3), "fire": MultiBinary(2)}),
            Dict([("move", Discrete(3)), ("fire", Discrete(2))]),
            {"move": np.int8([0, 0, 1]), "fire": np.int8([1, 0])},
            [0, 0, 1, 1, 0],
        ),
    ],
    ids=["like an image", "with an axis that has ended", "with keys in another order"],
)
def test_a_mask_in_the_observation_is_read_as_it_stands(mask_space, actions, mask, expected):
    spec = EnvSpec("any", Dict({"action_mask": mask_space, "time": Box(0, 5, (1,))}), actions)
    packed = Packer(spec.observation_space).pack_one({"action_mask": mask, "time": [1.0]})
    assert mask_in(torch.from_numpy(packed), spec)[0].tolist() == list(expected)


@pytest.mark.parametrize("place", ["info", "method"])
def test_it_passes_through_di_engines_wrapper(place):
    setting = [lambda _: DingEnvWrapper(Strict(place)), [{}] * 2, [{}]]
    assert serial_pipeline(pair(), env_setting=setting, max_train_iter=3).act.needs_mask


def test_a_wrapper_that_hides_it_is_refused():
    with pytest.raises(RunError, match="hidden or does not fit"):
        serial_pipeline(pair("dqn", "Strict-v0", {"env.wrappers": ["FlattenObservation"]}, place="observation"))


def test_a_policy_or_a_manager_that_would_not_heed_it_is_refused(monkeypatch):
    monkeypatch.setattr(POLICY_REGISTRY["dqn"], "heeds_masks", False)
    with pytest.raises(InputError, match="does not declare heeds_masks"):
        serial_pipeline(pair("dqn", "Strict-v0"), max_train_iter=1)
    main, create = pair("ppo", next(name for name in gym.registry if name.startswith("Taxi")))
    with pytest.raises(InputError, match="env_pool"):
        serial_pipeline((main, create | {"env_manager": {"type": "env_pool"}}), max_train_iter=1)


def test_any_expert_that_can_take_it_is_given_it():
    class Maskable:
        def predict(self, obs, state=None, deterministic=False, action_masks=None):
            return 1 + action_masks.argmax(), None

    for expert in (Maskable(), built("dqn", "Strict-v0")[0]):
        demos = record_demos("Strict-v0", expert, 4)
    settings = {"policy.collect.data_path": demos, "policy.collect.dataset_share": 0.5}
    assert serial_pipeline(pair("dqfd", "Strict-v0", settings), max_train_iter=3).runtime.clock.train_iter == 3
