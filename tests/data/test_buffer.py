import gymnasium as gym
import numpy as np
import pytest

from ding.data.buffer import Buffer, ReplayBuffer
from ding.data.types import Transitions, TransitionsWithRew, assert_not_dictobs


@pytest.mark.parametrize("chunk", [1, 3, 7])
def test_a_buffer_holds_the_last_rows_aligned(chunk):
    buffer = Buffer(7, {"a": (), "b": (2,)}, {"a": int, "b": np.float32})
    assert not buffer._arrays["b"].any()
    for start in range(0, 30, chunk):
        rows, end = np.arange(start, start + chunk), start + chunk
        buffer.store({"a": rows, "b": np.stack([rows, -rows], 1)})
        rows[:] = -1
        sample = buffer.sample(300)
        assert (buffer.size(), buffer._idx) == (min(end, 7), end % 7)
        assert set(sample["a"]) == set(range(max(end - 7, 0), end))
        assert np.array_equal(sample["b"][:, 1], -sample["a"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": np.ones(2)}, "Missing keys: .'b'"),
        ({"a": np.ones(2), "b": np.ones((2, 2)), "c": np.ones(2)}, "Unexpected keys: .'c'"),
        ({"a": np.ones(0), "b": np.ones((0, 2))}, "empty"),
        ({"a": np.ones(4), "b": np.ones((4, 2))}, "capacity"),
        ({"a": np.ones(2), "b": np.ones((1, 2))}, "same length"),
        ({"a": np.ones(2), "b": np.ones((2, 1))}, "Wrong shape"),
    ],
)
def test_a_bad_store_changes_nothing(data, message):
    buffer = Buffer(3, {"a": (), "b": (2,)}, {"a": int, "b": int})
    with pytest.raises(ValueError, match=message):
        buffer.store(data)
    assert not buffer._arrays["a"].any()
    with pytest.raises(ValueError, match="empty"):
        buffer.sample(1)


def test_from_data_copies_keeps_dtypes_and_may_truncate():
    data = np.arange(5, dtype=np.uint8)
    stored = Buffer.from_data({"k": data})._arrays["k"]
    assert (stored.dtype, stored.tolist(), np.shares_memory(stored, data)) == (np.uint8, [0, 1, 2, 3, 4], False)
    assert Buffer.from_data({"k": data}, 2, truncate_ok=True)._arrays["k"].tolist() == [3, 4]
    with pytest.raises(KeyError, match="sample_shape and dtypes"):
        Buffer(3, {"a": ()}, {"b": int})


def test_a_replay_buffer_stores_transitions_without_rewards():
    obs, infos = np.arange(4.0), np.array([{"i": i} for i in range(4)])
    buffer = ReplayBuffer.from_data(TransitionsWithRew(obs, np.arange(4), obs + 1, obs == 3, infos, rews=obs))
    sample = buffer.sample(50)
    assert (type(sample), len(sample), buffer.size()) == (Transitions, 50, 4)
    assert [info["i"] for info in sample.infos] == sample.acts.tolist() == (sample.next_obs - 1).tolist()
    assert (sample.dones.dtype, sample.infos.dtype) == (bool, object)
    assert assert_not_dictobs(obs) is obs


@pytest.mark.parametrize("env", [gym.make("CartPole-v1"), gym.make_vec("CartPole-v1", 3)])
def test_a_replay_buffer_takes_its_shapes_from_an_env_or_from_arguments(env):
    assert ReplayBuffer(5, env)._buffer._arrays["obs"].shape == (5, 4)
    with pytest.raises(ValueError, match=r"^Cannot specify both observation shape and also environment"):
        ReplayBuffer(5, env, obs_shape=())
    with pytest.raises(ValueError, match=r"^Shape or dtype missing"):
        ReplayBuffer(5, obs_shape=(), act_shape=(), obs_dtype=int)
