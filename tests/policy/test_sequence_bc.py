"""`sequence_bc`: what it is trained on, what it carries from step to step, and what only it can clone."""

import logging

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch

from ding.data import Demos
from ding.entry import load_policy, serial_pipeline, serial_pipeline_dagger
from ding.model.parts import Parts
from ding.model.sequences import Reader, Smoothing
from ding.policy.offline.sequence_bc import SequenceBCPolicy
from ding.utils import InputError
from dizoo.toy import cue, obstacle
from tests.helpers import pair, play, result
from tests.policy.helpers import EAGER

CUE, OBSTACLE = "dizoo.toy:Cue-v0", "dizoo.toy:Obstacle-v0"


def trained(demos, env=None, updates=3, env_kwargs=None, episodes=2, seed=0, **model):
    settings = EAGER | {"policy.collect.data_path": demos, "policy.learn.updates": updates}
    settings |= {"policy.learn.batch_size": 64, "policy.learn.learning_rate": 0.01, "env.n_evaluator_episode": episodes}
    settings |= {f"policy.model.{key}": value for key, value in model.items()}
    main, create = pair("sequence_bc", env, settings, **env_kwargs or {})
    if env is None:
        del main["env"], create["env"]
    return serial_pipeline((main, create), seed)


def counting(*lengths):
    """Each observation and each action is its row's number, plus a half."""
    rows = np.arange(sum(lengths), dtype=np.float32)[:, None] + 0.5
    return Demos.from_arrays(rows, rows, episode=np.repeat(range(len(lengths)), lengths))


@pytest.mark.parametrize("memory", [0, 4])
def test_a_history_and_a_chunk_stay_in_their_episode(memory, monkeypatch):
    batches, update = [], SequenceBCPolicy.update
    monkeypatch.setattr(SequenceBCPolicy, "update", lambda *a: batches.append(a[1]) or update(*a))
    trained(counting(3, 2), history=3, chunk=3, memory_size=memory)
    found = set()
    for batch in batches:
        seen = batch["obs"].flatten(0, 1)[batch["places"]] if memory else batch["obs"]
        found |= {*map(tuple, torch.cat([seen[..., 0].T, batch["action"][..., 0]], 1).long().tolist())}
    assert found == {(0, 0, 0, 0, 1, 2), (1, 0, 0, 1, 2, 2), (2, 1, 0, 2, 2, 2), (3, 3, 3, 3, 4, 4), (4, 3, 3, 4, 4, 4)}


def test_it_takes_its_queue_in_order_and_predicts_only_when_that_is_empty():
    policy = trained(counting(400), head="regression", chunk=8, actions_played=3)
    calls, state, actions = [], None, []
    policy.head.register_forward_hook(lambda *_: calls.append(1))
    for obs in (100.5, 0, 0, 200.5, 0, 0, 300.5):
        action, state, _ = policy.compute_single_action([obs], state)
        actions.append(action.item())
    assert len(calls) == 3
    assert np.abs(np.array(actions) - [100.5, 101.5, 102.5, 200.5, 201.5, 202.5, 300.5]).max() < 3


def test_envs_that_are_at_different_places_in_their_queues_act_as_each_would_alone():
    policy = trained(play(OBSTACLE, obstacle.Demonstrator(), 3), OBSTACLE, chunk=6, memory_size=4)
    states, memory = [None, None], policy.carrier.blank(2)
    for step, obs in enumerate(np.random.default_rng(0).uniform(-1, 1, (8, 2, 4)).astype(np.float32)):
        if step == 1:
            states[1], memory["state"][1] = None, 0
        together = policy.act(obs, explore=False, **memory)
        alone, states, _ = map(list, zip(*map(policy.compute_single_action, obs, states), strict=True))
        np.testing.assert_allclose(together["action"], alone, atol=1e-5)
        memory["state"] = together["next_state"]


@pytest.mark.parametrize(("memory", "learns"), [(16, True), (0, False)])
def test_a_memory_holds_a_cue_for_30_steps(memory, learns):
    trained(play(CUE, cue.demonstrator, 40), CUE, 400, episodes=40, memory_size=memory, chunk=1, head="regression")
    assert result()["success_rate"] > 0.9 if learns else result()["success_rate"] < 0.75


@pytest.mark.parametrize("head", ["flow", "regression"])
def test_a_flow_takes_both_ways_and_a_regression_the_middle(head):
    rng = np.random.default_rng(0)
    demos = Demos.from_arrays(rng.normal(size=(2000, 1)), rng.choice([-0.9, 0.9], (2000, 1)), episode=range(2000))
    policy = trained(demos, updates=400, head=head, history=1, chunk=1, flow_steps=10, hidden_size=32)
    actions = policy.act(rng.normal(size=(200, 1)).astype(np.float32), explore=False)["action"]
    shares = [np.mean(np.abs(actions - way) < 0.3) for way in (-0.9, 0.9)]
    assert (min(shares) > 0.25 and sum(shares) > 0.8) if head == "flow" else sum(shares) < 0.05


def test_a_cameras_image_is_shrunk_and_still_tells_left_from_right():
    sides = np.arange(16) % 2
    frames = np.zeros((16, 240, 320, 1), np.uint8)
    frames[sides == 0, 100:120, :20] = frames[sides == 1, 100:120, -20:] = 255
    model = dict(history=1, chunk=1, head="regression", encoder_hidden_size_list=[4, 4, 4, 8])
    policy = trained(Demos.from_arrays(frames, sides), updates=30, **model)
    assert policy.reader.parts.shapes == [(1, 80, 106)]
    assert [policy.compute_single_action(frame)[0] for frame in frames[:2]] == [0, 1]


def test_an_angle_is_the_same_after_a_full_turn():
    policy = trained(counting(50), angles=[0], head="regression")
    first, turned, other = (policy.compute_single_action([angle])[0] for angle in (1, 1 + 2 * np.pi, 2))
    assert first == pytest.approx(turned, abs=1e-3) != other


def test_info_tells_an_observation_that_is_unlike_those_shown_though_each_value_is_in_range():
    turn = np.random.default_rng(0).uniform(0, 2 * np.pi, 3000)
    ring = np.stack([np.cos(turn), 1000 * np.sin(turn)], 1)
    trained(
        Demos.from_arrays(ring[:2500], ring[:2500], episode=np.arange(2500) // 50),
        history=1,
        chunk=1,
        head="regression",
    )
    policy = load_policy("run")
    assert np.mean([policy.compute_single_action(obs)[2]["unfamiliar"] for obs in ring[2500:]]) < 0.03
    _, state, info = policy.compute_single_action([0, 0])
    assert (state, info["unfamiliar"]) == (None, True)


def test_a_state_that_is_never_passed_back_is_reported_once(caplog):
    policy, state = trained(counting(20)), None
    for _ in range(30):
        _, state, _ = policy.compute_single_action([1], state)
    assert "Pass the state back" not in caplog.text
    for _ in range(30):
        policy.compute_single_action([1])
    assert caplog.text.count("Pass the state back") == 1


def test_a_run_without_an_env_shows_its_loss(caplog):
    with caplog.at_level(logging.INFO, "ding"):
        trained(counting(20))
    assert "3 updates | loss " in caplog.text


@pytest.mark.parametrize(
    "env",
    [{"actions": "dict", "pixels": True}, pytest.param({"actions": "multi_discrete"}, marks=pytest.mark.exhaustive)],
)
def test_an_export_carries_the_history_the_memory_and_the_queue(env):
    demos = play(OBSTACLE, obstacle.Demonstrator(), 2, **env)
    policy = trained(demos, OBSTACLE, env_kwargs=env, memory_size=4, encoder_hidden_size_list=[4, 4, 4, 8])
    policy.export("policy.onnx")
    session, feed, state = onnxruntime.InferenceSession("policy.onnx"), policy.carrier.blank(1), None
    for obs in demos.obs[10:16]:
        *parts, feed["state"] = session.run(None, feed | {"obs": obs[None]})
        action, state, _ = policy.compute_single_action(obs, state)
        assert gym.make(OBSTACLE, **env).action_space.contains(action)
        for found, expected in zip(parts, action.values() if isinstance(action, dict) else [action], strict=True):
            np.testing.assert_allclose(found[0], expected, atol=1e-4)


def test_weights_from_another_run_keep_their_scales():
    first = trained(counting(20))
    settings = {"policy.collect.data_path": Demos.concatenate([counting(10)] * 2), "exp_name": "again"}
    main, create = pair(
        "sequence_bc",
        None,
        settings | {"policy.learn.learner.hook.load_ckpt_before_run": "run/ckpt/iteration_3.pth.tar"},
    )
    main["env"], create["env"] = {"action_space": first.spec.action_space}, {"type": "none"}
    assert serial_pipeline((main, create), max_train_iter=3).reader.values.shift == 10


def test_dagger_which_shuffles_its_steps_is_refused():
    with pytest.raises(InputError, match="needs whole episodes"):
        serial_pipeline_dagger(pair("sequence_bc", "Line-v0"), lambda _: 2)


def test_the_input_noise_is_the_gap_between_episodes_and_whitening_stops_at_that_gap():
    reader = Reader(Parts(2, []), [], torch.nn.GELU(), history=2, cells=0)
    along, across = torch.linspace(-1, 1, 41).repeat(2) * 3**0.5, torch.tensor([-0.15, 0.15]).repeat_interleave(41)
    values = torch.stack([along, across], 1)  # two episodes side by side, 0.3 apart on one of two axes
    (smoothing := Smoothing(reader, history=2)).fit(values, across > 0)
    gap = 0.3 / 2**0.5
    assert smoothing.noise_scale.tolist() == pytest.approx([gap, gap, 1, 1], abs=1e-4)
    context = torch.tensor([[0.0, 1.0, 5.0, 7.0]])
    assert smoothing(context)[0].tolist() == pytest.approx([0, (0.15**2 + gap**2) ** -0.5, 5, 7], abs=1e-3)
