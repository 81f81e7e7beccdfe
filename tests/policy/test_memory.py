"""Recurrent policies: their state, their sequences, and that they remember."""

import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ding.builder.envs import collecting
from ding.builder.experiment import bind_experiment
from ding.data.replay.ring import make_replay
from ding.entry import serial_pipeline
from ding.envs.manager import EnvManager
from ding.model.recurrent import LSTM
from ding.rl_utils.returns import Masks, squash, unsquash
from ding.rl_utils.sequences import fold_along_time, sequence_priority
from ding.utils import InputError
from ding.worker.collector import Collector
from tests.helpers import built, fast, mean_return, pair, play, result
from tests.policy.helpers import EAGER, SEEDS
from tests.reward_model.helpers import record_expert, section
from tests.toy_envs import Counter

CASES = [("rnn_sac", False), ("rnn_sac", True), ("r2d2", False)]
every_policy = pytest.mark.parametrize(("name", "continuous"), CASES)
BOTH_INPUTS = dict(lstm_cell_size=8, lstm_use_prev_action=True, lstm_use_prev_reward=True)


def lengths(name, burn_in, unroll):
    if name == "r2d2":
        return {
            "policy.burnin_step": burn_in,
            "policy.learn_unroll_len": unroll,
            "policy.model.lstm_use_prev_action": True,
        }
    model = dict(max_seq_len=unroll, policy_model=BOTH_INPUTS, q_model=BOTH_INPUTS)
    return {"policy.other.replay_buffer.replay_burn_in": burn_in, "policy.model": model}


def patient(name):
    """The actor must not settle before the critics have learned to remember."""
    slow_actor = {"policy.learn.alpha": 0.1, "policy.learn.learning_rate_policy": 0.003} if name == "rnn_sac" else {}
    return fast(name) | slow_actor | EAGER


def drawn(name, continuous, settings, **env_kwargs):
    """A policy, and windows of its own steps. `seen` is what its memory gave as it acted."""
    policy, _ = built(name, settings=settings, continuous=continuous, **env_kwargs)
    config, seen = pair(name, settings=settings, continuous=continuous, **env_kwargs), []
    hook = policy.recurrence.memory.register_forward_hook(lambda *call: seen.append(call[2][0][0].numpy().copy()))
    with collecting(bind_experiment(config), policy, training=True) as collector:
        steps = collector.collect(36) | {"seen": np.array(seen)}
    hook.remove()
    replay = make_replay(policy.replay_plan(1, False), np.random.default_rng(0), torch.from_numpy)
    replay.add(steps)
    (window,) = replay.draws()
    return policy, window | {"reward": window["env_reward"]}


def test_the_fused_lstm_equals_single_steps_and_skips_left_padding():
    lstm, inputs = LSTM(3, 4), torch.randn(5, 2, 3)
    lstm.weight_ih.data.normal_()
    present = torch.tensor([[1, 0], [1, 0], [1, 1], [1, 1], [1, 1]]).bool()
    _, found = lstm(inputs, torch.zeros(2, 8), present)
    for row, start in enumerate([0, 2]):
        state = torch.zeros(1, 8)
        for step in inputs[start:, row]:
            _, state = lstm(step.view(1, 1, 3), state)
        torch.testing.assert_close(found[row], state[0])


def test_n_step_returns_along_time_stop_at_an_episodes_end():
    """Gamma 0.5 and n = 3; the episode is truncated at row 3, and the next one pays 100."""
    reward, link = torch.tensor([1.0, 1, 1, 1, 100, 100])[:, None], torch.tensor([1, 1, 1, 0, 1, 0]).bool()[:, None]
    total, discount, last = fold_along_time(reward, Masks(torch.full((6, 1), 0.5), link), 0.5, 3)
    assert (total + 8 * discount).flatten().tolist() == [2.75, 2.75, 3.5, 5]
    assert last.flatten().tolist() == [2, 3, 3, 3]


def test_a_sequences_priority_mixes_its_largest_and_mean_valid_error():
    error, valid = torch.tensor([[1.0], [-3], [50]]), torch.tensor([[True], [True], [False]])
    assert sequence_priority(error, valid).item() == pytest.approx(0.9 * 3 + 0.1 * 2)


def test_value_rescaling_matches_its_definition_and_inverts():
    values = torch.tensor([-99.0, 0, 0.01, 3, 9999])
    torch.testing.assert_close(squash(values)[[0, 3]], torch.tensor([-9.099, 1.003]))
    torch.testing.assert_close(unsquash(squash(values)), values, atol=1e-5, rtol=1e-5)


@every_policy
@pytest.mark.parametrize("length", [1, 3, 9])
@pytest.mark.parametrize("burn_in", [0, 2])
@pytest.mark.parametrize("stored", [False, True])
def test_replay_reproduces_acting_from_a_stored_state_or_an_episodes_start(name, continuous, length, burn_in, stored):
    settings = {**lengths(name, burn_in, 4), "policy.other.replay_buffer.zero_init_states": not stored}
    policy, window = drawn(name, continuous, settings, length=length)
    batch, first = policy.recurrence.sequences(window), burn_in + 1
    found = policy.recurrence.unroll(policy.recurrence.memory, policy.encoder(batch["obs"]), batch)[:4]
    same = ((found - window["seen"][first : first + 4]).abs().amax(-1) < 1e-5) | ~batch["valid"]
    time = window["obs"][first, :, 1]
    assert torch.equal(same.all(0), (time <= burn_in) | stored)
    assert batch["valid"][0].all()
    assert (time == 0).any()
    assert torch.equal(batch["valid"].sum(0), (length - time).clamp(max=4).long())


@every_policy
def test_padding_with_junk_changes_no_loss_gradient_or_priority(name, continuous):
    settings = {"policy.priority": True, "policy.learn.update_per_collect": 1, "policy.nstep": 2}
    _, window = drawn(name, continuous, settings | lengths(name, 4, 32), length=5)
    noise, found = torch.randn(2, 1, 32, 16, 1), []
    for unroll in (8, 32):
        policy, _ = built(name, settings=settings | lengths(name, 4, unroll), continuous=continuous)
        cut = {key: column[: 4 + unroll + 2].clone() for key, column in window.items()}
        outside = cut["obs"][..., 0] != cut["obs"][5, :, 0]
        outside[6:] |= cut["edge"][5:-1].cumsum(0).bool()
        for key in ("obs", "next_obs", "reward", "env_reward"):
            cut[key][outside] = torch.randn_like(cut[key][outside]) * 100
        cut["edge"][-1] = True
        batches = policy.prepare(cut)
        if continuous:
            batches["noise"], batches["next_noise"] = noise[:, :, :unroll]
        gradients = [part.total for key, part in policy.training_state.items() if key.startswith("optimizer")]
        found.append((policy.run_updates(batches), gradients))
    assert found[0][1][0].abs().max() > 0
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


def test_only_the_env_whose_episode_ended_forgets():
    envs = SyncVectorEnv([lambda: Counter(3), lambda: Counter(5)], autoreset_mode=AutoresetMode.DISABLED)

    def count(obs, state=0.0, prev_reward=0.0):
        state = state + np.zeros((2, 1))
        return {
            "action": np.zeros(2, int),
            "had": state[:, 0],
            "paid": prev_reward + np.zeros(2),
            "next_state": state + 1,
        }

    steps = Collector(EnvManager(lambda: envs, "Counter", lambda *_: 0), count).collect(7)
    assert steps["had"].T.tolist() == [[0, 1, 2, 0, 1, 2, 0], [0, 1, 2, 3, 4, 0, 1]]
    assert np.array_equal(steps["paid"], steps["had"] > 0)
    assert steps["env_reward"].all()


@pytest.mark.parametrize("continuous", [False, True])
def test_single_actions_with_state_equal_the_evaluators(continuous):
    settings = lengths("rnn_sac", 0, 4) | {"env.n_evaluator_episode": 1, "env.seeding": "consecutive"}
    policy = serial_pipeline(pair("rnn_sac", "Line-v0", settings, continuous=continuous), 10_000, max_train_iter=20)
    memory = {"state": None}

    def act(obs, env):
        reward = None if memory["state"] is None else float(obs[0])  # Line pays its position
        action, memory["state"], _ = policy.compute_single_action(obs, memory["state"], memory.get("action"), reward)
        memory["action"] = action
        return action

    returns = play("Line-v0", act, 1, continuous=continuous).episode_returns
    assert returns == pytest.approx(result()["eval_value_raw"], abs=1e-4)
    with pytest.raises(InputError, match="state must be None"):
        policy.compute_single_action([0], state=[1, 2])
    with pytest.raises(InputError, match="give it prev_reward"):
        policy.compute_single_action([0], memory["state"])


@every_policy
@pytest.mark.parametrize("seed", SEEDS)
def test_it_recalls_a_cue(name, continuous, seed):
    policy = serial_pipeline(pair(name, "Recall-v0", patient(name), continuous=continuous), seed, max_train_iter=200)
    assert mean_return(policy, "Recall-v0", 40, continuous=continuous) > 0.85


def test_without_its_lstm_it_cannot():
    settings = patient("rnn_sac") | {f"policy.model.{net}_model.use_lstm": False for net in ("policy", "q")}
    assert (
        mean_return(serial_pipeline(pair("rnn_sac", "Recall-v0", settings), max_train_iter=200), "Recall-v0", 40) < 0.7
    )


@every_policy
def test_a_warm_start_clones_what_needs_memory(name, continuous):
    def expert(_, env):
        return np.float32([2 * env.unwrapped.cue - 1]) if continuous else env.unwrapped.cue

    play("Recall-v0", expert, 20, continuous=continuous).save("expert.npz")
    config = pair(
        name, "Recall-v0", {"policy.warm_start": dict(updates=300, data_path="expert.npz")}, continuous=continuous
    )
    assert mean_return(serial_pipeline(config, max_env_step=0), "Recall-v0", 20, continuous=continuous) > 0.85


def test_it_updates_although_episodes_are_shorter_than_the_burn_in():
    network = dict(
        use_lstm=True, lstm_cell_size=64, fcnet_hiddens=[10], lstm_use_prev_action=True, lstm_use_prev_reward=True
    )
    settings = {
        "policy.priority": True,
        "policy.model": dict(max_seq_len=20, policy_model=network, q_model=network),
        "policy.other.replay_buffer": dict(replay_burn_in=20, zero_init_states=True),
    }
    before = built("rnn_sac", "CartPole-v1", settings)[0].model.state_dict()
    after = serial_pipeline(pair("rnn_sac", "CartPole-v1", settings), max_env_step=96).model.state_dict()
    assert result()["train_iter"] == 12
    assert not any(torch.equal(before[key], after[key]) for key in before)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("rnn_sac", {"policy.other.replay_buffer.replay_burn_in": 60}, r"replay_burn_in \(60\).*replay_buffer_size"),
        ("rnn_sac", {"policy.model.max_seq_len": 60}, r"max_seq_len \(60\).*replay_buffer_size"),
        ("r2d2", {"policy.burnin_step": 60}, r"burnin_step \(60\).*replay_buffer_size"),
        (
            "rnn_sac",
            {"policy.model.q_model.lstm_use_prev_reward": True, "reward_model": section("gail")},
            "policy.model.q_model.lstm_use_prev_reward cannot be",
        ),
    ],
)
def test_what_cannot_work_is_refused_by_its_key(name, settings, message):
    record_expert()
    with pytest.raises(InputError, match=message):
        built(name, "Line-v0", {"policy.other.replay_buffer.replay_buffer_size": 100, **settings})
