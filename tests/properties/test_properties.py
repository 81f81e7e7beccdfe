"""Seeded searches for inputs that give a wrong result, or an error that is not ours."""

import contextlib
import functools
import logging
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ding.builder.experiment import bind_experiment
from ding.config.files import dotted, set_key
from ding.core.types import Prioritization, RingPlan
from ding.data import Demos, load_demos
from ding.data.buffer import Buffer
from ding.data.demos.writers import save_demos
from ding.data.replay import mirror
from ding.data.replay.ring import make_replay
from ding.llm.prompts import read_prompts
from ding.rl_utils.returns import fold_n_step, gae, masks
from ding.utils import InputError
from tests.helpers import pair
from tests.reward_model.helpers import section

seeded = functools.partial(
    settings, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


@seeded()
@given(st.integers(1, 9), st.lists(st.lists(st.integers(-99, 99), min_size=1, max_size=12), max_size=8))
def test_a_buffer_holds_the_end_of_a_plain_list(capacity, batches):
    buffer, plain = Buffer(capacity, {"x": ()}, {"x": int}), []
    for batch in batches:
        buffer.store({"x": np.array(batch)}, truncate_ok=True)
        plain = (plain + batch)[-capacity:]
        assert np.roll(buffer._arrays["x"][: buffer.size()], -buffer._idx).tolist() == plain
        assert set(buffer.sample(5)["x"]) <= set(plain)


ENDS = st.sampled_from(["", "", "terminated", "truncated", "lost"])


@seeded()
@given(st.lists(ENDS, min_size=2, max_size=40), st.integers(1, 3), st.integers(4, 12), st.integers(1, 4), st.data())
def test_n_step_targets_from_a_ring_are_those_of_a_plain_list(ends, chunk, capacity, n, data):
    """Step t observes t and pays t, and V(obs) is obs. Halfway, the ring may be saved and loaded into a new one."""
    priority = data.draw(st.sampled_from([None, Prioritization(alpha=1, beta=1, anneal_rounds=1)]))
    plan = RingPlan(capacity=capacity, warm_up=0, length=n, windows=30, priority=priority)
    ends, on_device, reloaded = (
        ends[: len(ends) // chunk * chunk] or [""] * chunk,
        *data.draw(st.tuples(st.booleans(), st.booleans())),
    )
    time = np.arange(len(ends), dtype=np.float32)
    columns = {name: np.array(ends) == name for name in ("terminated", "truncated")}
    columns |= dict(obs=time, next_obs=time + 0.5, env_reward=time, first=np.array([True, *map(bool, ends[:-1])]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mirror, "fits", lambda *_: on_device)
        replay = make_replay(plan, np.random.default_rng(0), torch.from_numpy)
        for start in range(0, len(ends), chunk):
            if reloaded and start // chunk == len(ends) // chunk // 2:
                state, replay = replay.state_dict(), make_replay(plan, np.random.default_rng(0), torch.from_numpy)
                replay.load_state_dict(state)
            replay.add({name: column[start : start + chunk, None] for name, column in columns.items()})
    (window,) = replay.draws()
    mask = masks(window["terminated"], window["truncated"], window["edge"], 0.5)
    reward, discount, final = fold_n_step(window["env_reward"], window["next_obs"], mask, 0.5)
    for start, target in zip(window["obs"][0].int().tolist(), (reward + discount * final).tolist(), strict=True):
        assert start >= len(ends) - capacity
        last = next(t for t in range(start, len(ends)) if ends[t] or t in (start + n - 1, len(ends) - 1))
        tail = 0 if ends[last] == "terminated" else 0.5 ** (last + 1 - start) * (last + 0.5)
        assert target == pytest.approx(sum(0.5 ** (t - start) * t for t in range(start, last + 1)) + tail)


SMALL = st.floats(-9, 9, width=32)


@seeded()
@given(
    st.lists(st.tuples(SMALL, SMALL, SMALL, st.booleans(), st.booleans()), min_size=1, max_size=20),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_gae_is_the_sum_that_defines_it(rows, gamma, lambda_):
    reward, value, next_value, terminated, truncated = map(torch.tensor, zip(*rows, strict=True))
    edge = torch.arange(len(rows)) == len(rows) - 1
    found = gae(reward, value, next_value, masks(terminated, truncated, edge, gamma), gamma, lambda_)
    for start in range(len(rows)):
        total = 0.0
        for ahead, (paid, now, then, ended, cut) in enumerate(rows[start:]):
            total += (gamma * lambda_) ** ahead * (paid + gamma * then * (not ended) - now)
            if ended or cut:
                break
        assert found[start].item() == pytest.approx(total, abs=1e-3)


LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.sampled_from(["", "1e3", "ppo", "a.b", "tanh", "(", "~no/\0"]),
    st.just(10**400),
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "x", 1]), inner, max_size=2),
    max_leaves=4,
)


@functools.cache
def full_config(policy, model):
    return bind_experiment(pair(policy, settings={"reward_model": section(model)}), demos_exist=False).as_pair()


@seeded(max_examples=400)
@given(st.sampled_from([("dqn", "gail"), ("ppo", "rnd"), ("rnn_sac", "pwil"), ("td3", "red")]), VALUES, st.data())
def test_any_value_at_any_key_binds_again_from_its_saved_form_or_is_refused(kinds, value, data):
    config = pickle.loads(pickle.dumps(full_config(*kinds)))
    tree = config[data.draw(st.sampled_from([0, 0, 0, 1]))]
    parts = data.draw(st.sampled_from(sorted(dotted(tree)))).split(".")
    set_key(tree, ".".join(parts[: data.draw(st.sampled_from([9, 9, 9, 1, 2]))]), value)
    try:
        saved = bind_experiment(config, demos_exist=False).as_pair()
    except InputError:
        return
    assert repr(bind_experiment(saved, demos_exist=False).as_pair()) == repr(saved)


DEMOS = Demos.from_arrays(
    np.arange(12.0).reshape(6, 2), [0, 1] * 3, np.arange(12.0).reshape(6, 2) + 2, np.ones(6), [0, 0, 1] * 2
)
CSV = b"episode,obs_0,obs_1,action_0,reward,done\n1,0.5,2,1,1.0,0\n1,1.5,3,0,1.0,1\n2,0.5,2,1,1.0,1\n"


@functools.cache
def whole_file(name):
    if name.endswith(".csv"):
        return CSV
    save_demos(DEMOS, name)
    return Path(name).read_bytes()


def altered(content, data):
    place = data.draw(st.integers(0, len(content) - 1))
    return content[:place] + data.draw(
        st.just(b"") | st.binary(min_size=1, max_size=1).map(lambda new: new + content[place + 1 :])
    )


@seeded(max_examples=150)
@pytest.mark.parametrize("name", ["demos.npz", "demos.pkl", "demos.hdf5", "demos.csv"])
@pytest.mark.filterwarnings("ignore")
@given(st.data())
def test_a_cut_or_altered_demonstration_file_loads_or_is_refused_by_name(name, caplog, data):
    """Only the native format has checksums. In the others, a changed value is just another value."""
    caplog.set_level(logging.ERROR, "ding")
    Path(f"altered {name}").write_bytes(altered(whole_file(name), data))
    try:
        demos = load_demos(f"altered {name}")
    except InputError as error:
        assert name in str(error)
        return
    assert len(demos.obs) == len(demos.action) == len(demos.next_obs) == len(demos.episode)
    assert np.isfinite(demos.obs).all()
    if name == "demos.npz":
        for column in ("obs", "action", "next_obs", "reward", "terminated", "truncated"):
            assert np.array_equal(getattr(demos, column), getattr(DEMOS, column))


@seeded(max_examples=150)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b'prompt;answer\n"1, 2";3,5\nx;4\n'),
        ("a.jsonl", b'{"messages": [{"role": "user", "content": "x"}], "n": 1}\n'),
    ],
)
@given(st.data())
def test_a_cut_or_altered_prompt_file_loads_or_is_refused(name, content, data):
    Path(name).write_bytes(altered(content, data))
    with contextlib.suppress(InputError):
        assert all(row.prompt for row in read_prompts(name, "env.prompts"))
