"""A PettingZoo env as one env."""

from functools import partial

import mpe2  # noqa: F401
import numpy as np
import pettingzoo
import pytest
from pettingzoo.utils import BaseParallelWrapper, parallel_to_aec

from ding.builder.experiment import bind_experiment
from ding.core.teams import REWARD_OFFSETS, STATE, STATUS
from ding.entry import eval, serial_pipeline
from ding.envs.team import TeamEnv
from ding.utils import InputError, RunError
from tests.helpers import result, weights
from tests.teams.envs import MIXED, SHIFTS, Cues, config


def right_answers(env):
    return {str(agent): cue for agent, cue in env.env.cues.items()}


def by_id(env_id, settings=None, **env_kwargs):
    main, create = config("ppo", settings=settings)
    del main["env"]["make"]
    main["env"] |= dict(env_id=env_id, env_kwargs=env_kwargs)
    create["env"]["type"] = "pettingzoo"
    return main, create


def test_who_acts_what_they_are_paid_and_how_it_ends():
    env = TeamEnv(Cues(SHIFTS))
    statuses, steps = [env.reset(seed=0)[0][STATUS].tolist()], []
    for _ in range(4):
        obs, reward, terminated, truncated, info = env.step(right_answers(env))
        statuses.append(obs[STATUS].tolist())
        steps.append((reward, (reward + info[REWARD_OFFSETS]).tolist(), terminated, truncated, obs["a_1"].any()))
    assert statuses == [[1, 1, 0, 1], [1, -1, 0, 1], [0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 0, 1]]
    assert steps == [
        (0.75, [1, 1, 0, 1], False, False, True),  # the one that is cut keeps its last observation for a step
        (0.5, [1, 0, 0, 1], False, False, False),
        (0.5, [0, 0, 1, 1], False, False, False),
        (0.5, [0, 0, 1, 1], False, True, False),
    ]


@pytest.mark.parametrize(("shared", "expected"), [("mean", 0.5), ("sum", 1.0)])
def test_a_shared_reward_and_an_end_that_is_no_time_limit(shared, expected):
    env = TeamEnv(Cues({"a_0": (0, 0, "terminated"), "a_1": (5, 5, "terminated")}), shared)
    env.reset(seed=0)
    assert env.step(right_answers(env))[1:] == (expected, True, False, {})


@pytest.mark.parametrize(
    ("has_state", "uses_state", "found"), [(True, True, True), (False, True, False), (True, False, False)]
)
def test_a_state_is_found_without_its_space(has_state, uses_state, found):
    assert (STATE in TeamEnv(Cues(has_state=has_state), uses_state=uses_state).reset(seed=0)[0]) == found


def test_an_env_whose_state_is_an_attribute_has_none():
    assert STATE not in TeamEnv(pettingzoo.make("parallel", "classic/rps_v2")).observation_space.spaces


def test_a_state_may_fail_only_once_all_have_left():
    class OfThoseHere(Cues):
        def state(self):
            return np.concatenate([self.seen(agent) for agent in self.agents])

    serial_pipeline(config("ppo", OfThoseHere), max_train_iter=1)
    with pytest.raises(RunError, match=r"state\(\) failed.*env\.use_state=False"):
        serial_pipeline(config("ppo", partial(OfThoseHere, SHIFTS)), max_train_iter=1)


def test_agents_of_one_kind_stand_together():
    assert list(TeamEnv(Cues(kinds=MIXED)).action_space) == ["a_0", "a_1", "b_0"]


def test_a_subprocess_plays_the_same_run():
    found = []
    for manager in ("base", "subprocess"):
        main, create = config("ppo", partial(Cues, SHIFTS, masks="info"), {"exp_name": manager})
        found.append(weights(serial_pipeline((main, create | {"env_manager": {"type": manager}}), max_train_iter=8)))
    assert found[0].equal(found[1])


def test_an_id_with_arguments_and_a_wrapper_of_pettingzoos():
    class PaysOne(BaseParallelWrapper):
        def step(self, actions):
            observations, rewards, *others = self.env.step(actions)
            return observations, dict.fromkeys(rewards, 1), *others

    pair = by_id("mpe/simple_spread_v4", {"env.wrappers": [PaysOne]}, N=2, max_cycles=7)
    policy = serial_pipeline(pair, max_train_iter=1)
    assert (policy.spec.agents, policy.spec.horizon, result()["eval_value"]) == (("agent_0", "agent_1"), 7, 7)


def test_a_run_is_evaluated_again_from_its_checkpoint():
    serial_pipeline(by_id("mpe/simple_speaker_listener_v4", {"final_policy": "best"}), max_train_iter=1)
    assert eval(load_path="run/ckpt/ckpt_best.pth.tar") == pytest.approx(result()["eval_value"])


def test_a_turn_based_env_is_converted_or_refused_with_the_reason():
    converted = bind_experiment(config("ppo", partial(pettingzoo.make, "aec", "mpe/simple_spread_v4")))
    assert len(converted.env.probe().agents) == 3
    with pytest.raises(InputError, match="tictactoe_v3 cannot be made: its agents take turns"):
        serial_pipeline(by_id("classic/tictactoe_v3"))
    assert TeamEnv(parallel_to_aec(pettingzoo.make("parallel", "mpe/simple_v3"))).reset(seed=0)[0][STATUS] == [1]


def test_a_mistaken_id_is_named():
    with pytest.raises(InputError, match=r"env\.env_id is 'mpe/simple_sprad_v4', which cannot be found"):
        bind_experiment(by_id("mpe/simple_sprad_v4"))


def test_what_is_no_team_of_a_known_size_is_refused():
    (env := Cues()).possible_agents = []
    with pytest.raises(InputError, match="no possible_agents"):
        TeamEnv(env)
    with pytest.raises(InputError, match="different names"):
        TeamEnv(Cues(kinds={STATE: 2}))


def test_an_agent_without_a_legal_action_is_named():
    class Stuck(Cues):
        def mask(self, agent):
            return super().mask(agent) * (agent != "a_1" or self.time < 2)

    with pytest.raises(RunError, match="for the agent a_1, there is no legal action"):
        serial_pipeline(config("ppo", partial(Stuck, masks="obs")), max_train_iter=1)


@pytest.mark.parametrize(("second", "expected"), [(True, 1.0), (False, 0.0)])
def test_a_team_succeeds_if_all_do(second, expected):
    class Flagged(Cues):
        def step(self, actions):
            *others, _ = super().step(actions)
            return *others, {
                "a_0": {"is_success": True, "height": 1},
                "a_1": {"is_success": second, "height": np.float32(2)},
            }

    serial_pipeline(config("ppo", Flagged, {"env.eval_metric": "height"}), max_train_iter=1)
    assert (result()["success_rate"], result()["height"]) == (expected, 1.5)
