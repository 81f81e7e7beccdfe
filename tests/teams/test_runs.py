"""Teams learn, imitate, resume and export as one agent does."""

from functools import partial
from pathlib import Path

import mpe2  # noqa: F401
import numpy as np
import onnxruntime
import pettingzoo
import pytest
import torch

from benchmarks.team_scripts import spread
from ding.builder.experiment import bind_experiment
from ding.builder.learners import build_learners
from ding.cli.main import main
from ding.data import Demos, load_demos
from ding.entry import imitate, load_policy, record_demos, serial_pipeline, serial_pipeline_dagger
from ding.report.writing import write_report
from ding.utils import InputError
from dizoo.toy.teams import TwoStepGame
from tests.cuda.real import any_gpu
from tests.helpers import AGENTS, CLONERS, fast, mainly, pair, policy_cases, result, weights
from tests.reward_model.helpers import BONUSES, COMPARERS, IMITATORS, section
from tests.teams.envs import MIXED, SHIFTS, Cues, config, follow_cues, team_return

SHIFTED = partial(Cues, SHIFTS, {"a_3": 2}, masks="info")  # at best, it is paid 9/4
BOXES = partial(Cues, SHIFTS, dict.fromkeys(SHIFTS, "box"))
MEMORY = {"policy.collect.unroll_len": 3, "policy.collect.n_sample": 8}
QUICK = {"policy.other.eps.decay": 300, "policy.learn.discount_factor": 0.5}


def untrained(*args, **kwargs):
    return build_learners(bind_experiment(config(*args, **kwargs)), 0).policy


@pytest.mark.parametrize("seed", mainly([0, 1, 2], 0))
@pytest.mark.parametrize(
    ("name", "make", "settings"),
    mainly(
        [
            first := ("ppo", SHIFTED, {}),
            ("ppo", partial(Cues, SHIFTS, {"a_2": "box", "a_3": 2}, has_state=False), {"env.team_reward": "mean"}),
            second := ("discrete_sac", SHIFTED, {"policy.learn.discount_factor": 0.5}),
            ("sac", BOXES, {"policy.learn.discount_factor": 0.5}),
            ("qmix", SHIFTED, QUICK),
            ("qmix", SHIFTED, QUICK | MEMORY),
        ],
        first,
        second,
    ),
)
def test_a_team_learns_and_does_not_if_it_is_paid_nothing(name, make, settings, seed):
    settings = fast(name) | settings | {"policy.learn.batch_size": 32, "policy.learn.learning_rate": 0.005}
    assert team_return(serial_pipeline(config(name, make, settings), seed, max_env_step=4000), make) > 2.0
    if seed:
        pair = config(name, partial(make, pay=0), settings)  # with so few cues, one such policy may be lucky
        assert (
            np.mean([team_return(serial_pipeline(pair, own, max_env_step=4000), make) for own in (seed, seed + 2)])
            < 1.9
        )


@pytest.mark.parametrize("seed", mainly([0, 1, 2], 0))
@pytest.mark.parametrize(("has_mixer", "expected"), [(True, 8), (False, 7)])
def test_qmix_finds_what_vdn_cannot_represent(has_mixer, expected, seed):
    settings = {"policy.model.mixer": has_mixer, "policy.other.eps.end": 1, "policy.learn.learning_rate": 0.003}
    settings |= {
        "policy.learn.update_per_collect": 20,
        "policy.learn.batch_size": 64,
        "policy.learn.target_update_theta": 0.05,
    }
    assert (
        team_return(serial_pipeline(config("qmix", TwoStepGame, settings), seed, max_train_iter=1000), TwoStepGame, 1)
        == expected
    )


@pytest.mark.parametrize(
    ("name", "box"), mainly(policy_cases(), ("impala", False), ("td3", True), ("sequence_bc", False))
)
def test_every_policy_takes_a_team(name, box):
    make = BOXES if box else SHIFTED
    record_demos(make, follow_cues, 5, "expert.npz")
    settings = {"policy.collect.data_path": "expert.npz"} if name in CLONERS else {}
    settings |= {"policy.priority": True} if hasattr(AGENTS[name].Config, "priority") else {}
    policy = serial_pipeline(config(name, make, settings), max_train_iter=6)
    assert (weights(policy) - weights(untrained(name, make, settings))).abs().max() > 0
    assert team_return(load_policy("run"), make, 2) >= 0


@pytest.mark.parametrize("kind", mainly(IMITATORS + BONUSES + COMPARERS, "gail", "airl", "rnd"))
def test_every_reward_model_takes_a_team(kind):
    record_demos(SHIFTED, untrained("discrete_sac", SHIFTED), 8, "expert.npz")  # its episodes differ in return
    alone = serial_pipeline(config("discrete_sac", SHIFTED), max_train_iter=12)
    policy = serial_pipeline(config("discrete_sac", SHIFTED, {"reward_model": section(kind)}), max_train_iter=12)
    assert not weights(policy).equal(weights(alone))


@pytest.mark.parametrize("by_agent", mainly([True, False], True))
@pytest.mark.parametrize("shift", mainly([0, 1], 0))
def test_gail_teaches_what_is_shown_and_its_reward_can_be_used_again(by_agent, shift):
    """Shown wrong answers, it learns those."""
    make = partial(Cues, kinds={"a_0": 3, "a_1": 3})
    record_demos(make, lambda seen: {a: (cue + shift) % 3 for a, cue in follow_cues(seen).items()}, 30, "expert.npz")
    gail = dict(
        type="gail", expert_data_path="expert.npz", by_agent=by_agent, update_per_collect=10, learning_rate=0.01
    )
    settings = fast("ppo") | {
        "reward_model": gail,
        "policy.collect.discount_factor": 0.5,
        "policy.learn.learning_rate": 0.003,
    }
    found = team_return(serial_pipeline(config("ppo", partial(make, pay=0), settings), max_env_step=4000), make)
    assert found < 0.4 if shift else found > 3.6
    if by_agent and not shift:
        saved = settings | {"exp_name": "again", "reward_model": dict(type="frozen", load_path="run")}
        assert result(serial_pipeline(config("ppo", make, saved), max_train_iter=4).folder)["train_iter"] == 4


@pytest.mark.parametrize("suffix", ["npz", "hdf5", "pkl"])
def test_a_recording_holds_each_agents_steps(suffix):
    record_demos(SHIFTED(), follow_cues, 3, f"expert.{suffix}")
    demos = load_demos(f"expert.{suffix}")
    assert demos.episode_returns.tolist() == [9 / 4] * 3
    assert (demos.action["a_3"].ravel() == demos.obs["a_3"][:, :2].argmax(1)).all()
    assert demos.action["a_2"].ravel()[:2].tolist() == [0, 0]  # it has yet to join
    assert demos.agent_rewards[:4].tolist() == [[1, 1, 0, 1], [1, 0, 0, 1], [0, 0, 1, 1], [0, 0, 1, 1]]


class Rivals(Cues):
    """What one wins, the other loses, so the team's reward is always 0."""

    def step(self, actions):
        obs, rewards, *others = super().step(actions)
        lead = rewards["a_0"] - rewards["a_1"]
        return obs, {"a_0": lead, "a_1": -lead}, *others


def test_demonstrations_by_hand_need_no_status_and_are_told_of_the_state():
    shown = record_demos(Cues, follow_cues, 20)
    obs = [{agent: row[agent] for agent in ("a_1", "a_0")} for row in shown.obs]
    settings = {"policy.collect.data_path": Demos.from_arrays(obs, list(map(follow_cues, obs)), episode=shown.episode)}
    with pytest.raises(InputError, match=r"Set env\.use_state=False"):
        serial_pipeline(config("bc", Cues, settings))
    assert team_return(serial_pipeline(config("bc", Cues, settings | {"env.use_state": False})), Cues) == 4


def test_inspect_takes_a_teams_id(capsys):
    record_demos("mpe/simple_spread_v4", spread, 3, "expert.npz")
    main(["-m", "inspect", "expert.npz", "-e", "mpe/simple_spread_v4"], standalone_mode=False)
    assert "They fit the env" in (shown := capsys.readouterr().out)
    assert "sensor had frozen" not in shown


def test_an_expert_that_leaves_out_an_agent_is_told():
    with pytest.raises(InputError, match=r"a dict with an action for each of \['a_0', 'a_1'\]"):
        record_demos(Cues, lambda seen: {"a_0": 0}, 1)


def test_agents_that_are_numbers_keep_their_ids():
    make = partial(Cues, kinds={0: 3, 1: 3})
    record_demos(make, follow_cues, 20, "expert.npz")
    policy = serial_pipeline(config("bc", make, {"policy.collect.data_path": "expert.npz"}))
    assert team_return(policy, make) == record_demos(make, policy, 3).episode_returns.mean() == 4


def test_offline_rl_needs_no_env_and_pays_each_its_own():
    rng = np.random.default_rng(0)
    record_demos(Rivals, lambda seen: {agent: rng.integers(3) for agent in seen}, 100, "log.npz")
    settings = dict(
        collect=dict(data_path="log.npz"),
        learn=dict(learning_rate=0.01, held_out_share=0.1),
        discount_factor=0.5,
        cuda=False,
    )
    pair = dict(exp_name="run", policy=settings), dict(policy=dict(type="discrete_cql"))
    assert team_return(serial_pipeline(pair, max_train_iter=300), Cues) > 3.6
    assert "td_error" in str(result())


def test_dagger_asks_a_teams_expert():
    policy = serial_pipeline_dagger(
        config("bc", SHIFTED, {"policy.learn.train_epoch": 30}), follow_cues, rounds=2, steps_per_round=80
    )
    assert team_return(policy, SHIFTED) == 9 / 4


@pytest.mark.parametrize("has_env", mainly([True, False], True))
def test_imitate_and_its_report(has_env):
    demos = record_demos(unpaid := partial(SHIFTED, pay=0), follow_cues, 40)
    policy = imitate(unpaid if has_env else None, demos, exp_name="run", max_env_step=3000)
    assert team_return(policy, SHIFTED) > 2.1
    assert policy.type_name == ("discrete_sac" if has_env else "sequence_bc")
    if has_env:
        write_report(["run"], "report")
        assert any(Path("report").iterdir())


def test_a_team_whose_clone_does_not_carry_over_practises_and_resumes():
    demos = record_demos(make := partial(pettingzoo.make, "parallel", "mpe/simple_spread_v4"), spread, 10)
    settings = {"policy.learn.resume_training": True, "env.n_evaluator_episode": 4, "env.collector_env_num": 4}
    settings |= {"policy.eval.evaluator.eval_freq": 1000}
    assert imitate(make, demos, exp_name="run", max_env_step=640, settings=settings).type_name == "dqn"
    policy = imitate(make, demos, exp_name="run", max_env_step=1280, settings=settings)
    assert (policy.type_name, result()["env_step"]) == ("dqn", 1280)
    assert policy.verdict["outcome"] != "matches"


@pytest.mark.parametrize("executor", mainly(["eager", "native"], "eager"))
@pytest.mark.parametrize(
    ("name", "settings"),
    mainly(
        [
            first := ("ppo", {"reward_model": section("gail")}),
            second := ("qmix", MEMORY | {"policy.priority": True}),
            ("discrete_sac", {"reward_model": section("rnd")}),
        ],
        first,
        second,
    ),
)
def test_a_resumed_run_is_the_run_that_never_stopped(name, settings, executor):
    record_demos(SHIFTED, follow_cues, 8, "expert.npz")
    settings = settings | {"policy.executor": executor, "policy.obs_norm": True, "policy.collect.n_sample": 10}
    settings |= {"policy.learn.resume_training": True, "policy.learn.batch_size": 5}
    whole = serial_pipeline(config(name, SHIFTED, settings | {"exp_name": "whole"}), max_env_step=150)
    serial_pipeline(config(name, SHIFTED, settings), max_env_step=50)
    resumed = serial_pipeline(config(name, SHIFTED, settings), max_env_step=150)
    assert weights(resumed).equal(weights(whole))
    assert resumed.executor == executor


@pytest.mark.parametrize(
    ("name", "settings"),
    mainly(
        [first := ("qmix", {}), ("qmix", MEMORY), ("ppo", {"reward_model": section("gail")}), ("discrete_sac", {})],
        first,
    ),
)
def test_a_gpu_and_the_native_executor_train_as_eager_does(name, settings):
    record_demos(SHIFTED, follow_cues, 8, "expert.npz")

    def trained(executor):
        own = settings | {"policy.executor": executor, "policy.cuda": executor == "cuda_graph", "exp_name": executor}
        policy = serial_pipeline(config(name, SHIFTED, own | {"policy.obs_norm": True}), max_train_iter=8)
        assert policy.executor == executor
        return weights(policy)

    expected = trained("eager")
    torch.testing.assert_close(trained("native"), expected, atol=2e-3, rtol=0)
    with any_gpu():
        torch.testing.assert_close(trained("cuda_graph"), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", ["ppo", "discrete_sac"])
@pytest.mark.parametrize("is_central", [True, False])
def test_only_a_central_critic_sees_the_others(name, is_central):
    policy = untrained(name, partial(Cues, has_state=False), {"policy.model.central_critic": is_central})
    ((kind, member),) = policy.members.items()
    obs = torch.tensor([[1.0, 0, 0, 0, 1, 0, 0, 0, 1, 1], [1, 0, 0, 0, 0, 1, 0, 0, 1, 1]])  # the second's cue differs
    features = member.encoder(kind.observations(obs)[:, 0])
    values = member.network.critic(features) if name == "ppo" else member.critics(features)[0]
    assert torch.allclose(*member.actor_output(features))
    assert torch.allclose(*values) != is_central


@pytest.mark.parametrize(
    ("is_shared", "expected"), [(True, [("a_0", "a_1"), ("b_0",)]), (False, [("a_0",), ("a_1",), ("b_0",)])]
)
def test_agents_of_one_kind_share_weights(is_shared, expected):
    policy = untrained("ppo", partial(Cues, kinds=dict.fromkeys(MIXED, 3)), {"policy.model.share_weights": is_shared})
    assert [kind.agents for kind in policy.members] == expected


@pytest.mark.parametrize(
    ("name", "make", "settings"),
    mainly(
        [
            first := ("qmix", SHIFTED, MEMORY),
            ("ppo", partial(Cues, kinds={"a_0": "image", "a_1": "image", "b": 2}), {}),
            ("discrete_sac", partial(Cues, masks="obs"), {}),
            ("qmix", partial(Cues, kinds={"a_0": "image", "b": 2}, has_state=False), {}),
            ("sac", BOXES, {}),
        ],
        first,
    ),
)
def test_collecting_serving_and_an_export_all_act_alike(name, make, settings):
    if "image" in (env := make()).kinds.values():
        settings = {
            "policy.model.hidden_size_list" if name == "qmix" else "policy.model.encoder_hidden_size_list": None
        }
    settings = (
        settings | fast(name) | {"policy.obs_norm": True, "env.n_evaluator_episode": 1, "env.seeding": "consecutive"}
    )
    policy = serial_pipeline(config(name, make, settings), 10_000, max_train_iter=12)
    assert team_return(policy, make, 1) == pytest.approx(result()["eval_value"], abs=1e-5)
    policy.export("team.onnx")
    policy.export("one.onnx", agent=(last := env.possible_agents[-1]))
    team, one = map(onnxruntime.InferenceSession, ("team.onnx", "one.onnx"))

    def inputs(session, obs, infos, states, label):
        """Zeros for all but one agent."""
        given = {"state": (states or {}).get(agent), "action_mask": infos[agent].get("action_mask")}
        given |= {f"obs.{key}": part for key, part in obs[agent].items()} if env.masks == "obs" else {"obs": obs[agent]}
        given = {".".join([*key.split(".")[:1], *label, *key.split(".")[1:]]): value for key, value in given.items()}
        types = {"tensor(float)": np.float32, "tensor(bool)": bool, "tensor(uint8)": np.uint8, "tensor(int8)": np.int8}
        found = {each.name: np.zeros([1, *each.shape[1:]], types[each.type]) for each in session.get_inputs()}
        return found | {key: value[None].astype(found[key].dtype) for key, value in given.items() if value is not None}

    (obs, infos), states = env.reset(seed=1), None
    while env.agents:
        masks = {agent: infos[agent].get("action_mask") for agent in env.agents}
        actions, after, _ = policy.compute_single_action({a: obs[a] for a in env.agents}, states, action_mask=masks)
        for agent, action in actions.items():
            np.testing.assert_allclose(
                team.run([f"action.{agent}"], inputs(team, obs, infos, states, [agent]))[0][0], action, atol=1e-4
            )
            if agent == last:
                np.testing.assert_allclose(
                    one.run(["action"], inputs(one, obs, infos, states, []))[0][0], action, atol=1e-4
                )
        (obs, *_, infos), states = env.step(actions), after


def test_serving_names_what_is_wrong():
    policy = serial_pipeline(config("ppo", SHIFTED), max_train_iter=1)
    obs, masks = np.zeros(4), {"a_0": np.ones(3)}
    with pytest.raises(InputError, match="trained with masks"):
        load_policy("run").compute_single_action({"a_0": obs})
    with pytest.raises(InputError, match="a_1 would take illegal ones"):
        policy.compute_single_action({"a_0": obs, "a_1": obs}, action_mask=masks)
    assert policy.compute_single_action({"a_0": obs, "common": 1}, action_mask=masks)[0].keys() == {"a_0"}
    with pytest.raises(InputError, match="must be a dict by agent"):
        policy.compute_single_action(obs, action_mask=masks)
    with pytest.raises(InputError, match="has no agent 'a_9'"):
        policy.compute_single_action({"a_9": obs}, action_mask=masks)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pair("qmix"), "needs a team"),
        (pair("ppo", settings={"policy.multi_agent": True}), "is no team"),
        (config("ppo", settings={"policy.model.agent_num": 3}), "is a team of 2"),
        (
            config("ppo", settings={"policy.model.agent_obs_shape": 9}),
            r"obs_shape is 9, but the env Cues \(agent a_0\)",
        ),
        (config("qmix", BOXES), r"needs Discrete actions.*agent a_0"),
        (config("ppo", settings={"policy.model.privileged_obs": ["a_0"]}), "central_critic"),
    ],
)
def test_a_config_that_does_not_fit_the_team_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        serial_pipeline(given)
