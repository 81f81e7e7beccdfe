"""Rewards from preferences and from ranks."""

import itertools
import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ding import entry
from ding.config.files import as_source
from ding.data import Demos
from ding.entry import Trainer, serial_pipeline
from ding.reward_model import load_reward
from ding.reward_model.comparison.base import preference_loss
from ding.reward_model.comparison.labels import Labels
from ding.reward_model.comparison.segments import SegmentPool
from ding.reward_model.comparison.teachers import EnvTeacher
from ding.reward_model.comparison.trex import Ranked
from ding.reward_model.imitation.guided_cost import guided_cost_loss
from ding.utils import InputError, RunError
from tests.helpers import (
    ROOT,
    at_random,
    built,
    fast,
    mainly,
    mean_return,
    pair,
    play,
    policy_cases,
    result,
    toward,
    weights,
)
from tests.reward_model.helpers import COMPARERS, record_expert, section

EAGER = {"policy.executor": "eager"}
RESUME = {"policy.learn.resume_training": True}
HOOK = "policy.learn.learner.hook"


def config(kind="preference", policy="dqn", more=None, continuous=False, reward_scale=1, **settings):
    settings = EAGER | {"reward_model": section(kind, **settings)} | (more or {})
    return pair(policy, "Line-v0", settings, continuous=continuous, reward_scale=reward_scale)


def further(side):
    def teacher(first, second):
        teacher.calls += 1
        return int(side * second["obs"].sum() > side * first["obs"].sum())

    teacher.calls = 0
    return teacher


def slope(folder="run"):
    """How much more the saved reward pays at the right end of the line than at the left."""
    obs = np.float32([[-0.6], [0.6]])
    return np.diff(load_reward(folder)(obs, np.array([1, 1]), obs)).item()


def answers(folder="run"):
    with closing(Labels(Path(folder, "labels.db"))) as labels:
        return labels.answers()


def test_the_losses_have_their_hand_worked_values():
    difference, labels = torch.full((3,), math.log(3)), torch.tensor([1.0, 0.0, 0.5])  # a chance of 0.75, then of 0.7
    expected = [-math.log(0.7), -math.log(0.3), -math.log(0.21) / 2]
    assert preference_loss(difference, labels, 0.1).tolist() == pytest.approx(expected)
    logits, log_weights = torch.tensor([[2.0], [3.0]]).log(), torch.tensor([[9.0], [4.0]]).log()
    assert guided_cost_loss(logits, log_weights).item() == pytest.approx(math.log((2 + 3 * 4) / 2 / 2))


def test_a_termination_pads_a_segment_and_a_time_limit_drops_it():
    time = np.array([0, 1, 2, 3, 0, 1, 2, 3, 4, 0, 1, 2])[:, None]
    steps = dict(obs=time, action=time, next_obs=time, env_reward=time, first=time == 0)
    pool = SegmentPool(3, capacity=9)
    for rows in (slice(5), slice(5, None)):
        pool.add({name: column[rows] for name, column in (steps | {"terminated": np.arange(12)[:, None] == 3}).items()})
    found = pool.take(np.arange(len(pool)))
    assert found["obs"].tolist() == [[0, 1, 2], [3, 3, 3], [0, 1, 2], [0, 1, 2]]
    assert (found["valid"].sum(1).tolist(), found["origin"][:, 1].tolist()) == ([3, 1, 3, 3], [0, 0, 1, 2])
    assert pool.actions_before(found["origin"][1]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("side", [-1, 1])
def test_the_policy_goes_where_the_teacher_wants_whatever_the_env_pays(side):
    teacher = further(side)
    settings = dict(teacher=teacher, labels=22, update_per_collect=15, reward_scale=-side)
    with Trainer(config(more=fast("dqn") | {"policy.learn.update_per_collect": 12}, **settings)) as trainer:
        metrics = [trainer.step() for _ in range(14)]
    assert side * mean_return(trainer.policy, "Line-v0") > 6
    assert side * slope() > 0.3
    assert teacher.calls == len(answers()) == 22
    assert [row for row in metrics if "reward_model/preference/held_out_accuracy" in row][-1][
        "reward_model/preference/held_out_accuracy"
    ] > 0.6


@pytest.mark.parametrize(("error", "sign"), [(0, 1), (1, -1)])
def test_the_env_teacher_follows_the_hidden_reward_but_for_its_errors(error, sign):
    serial_pipeline(config(teacher_error=error, update_per_collect=15), max_env_step=160)
    assert sign * slope() > 0.3


def test_only_the_teacher_sees_the_env_reward():
    def trained(scale):
        settings = config(teacher=further(1), reward_scale=scale, more={"exp_name": f"run{scale}"})
        return weights(serial_pipeline(settings, max_env_step=160))

    assert torch.equal(trained(0), trained(-50))


def test_it_asks_about_the_pairs_on_which_the_ensemble_disagrees(monkeypatch):
    with Trainer(config(questions=2)) as trainer:
        trainer.run(max_env_step=96)
        model, spreads, asked = trainer.reward_model, [], []
        differences = model.differences
        monkeypatch.setattr(model, "differences", lambda pairs: spreads.append(found := differences(pairs)) or found)
        monkeypatch.setattr(model.teacher, "ask", lambda pair: asked.append(pair) or 0)
        monkeypatch.setattr(model.teacher.labels, "find", lambda _: None)
        model._ask()
        with torch.no_grad():
            chosen = differences({name: column[None] for name, column in asked[0].items()}).sigmoid().std()
    assert chosen.item() == pytest.approx(torch.cat(spreads, 1).sigmoid().std(0).max().item(), rel=1e-3)


def test_before_any_label_it_pays_for_states_that_are_new():
    with Trainer(
        config(explore_steps=10**6, more={"policy.collect.n_sample": 2, "policy.learn.batch_size": 2})
    ) as trainer:
        trainer.run(max_train_iter=1)
        steps = {"obs": torch.tensor([[0.0], [0.9]]), "action": torch.tensor([1, 1])}
        near, far = trainer.reward_model.score(steps)
    assert far > near + 0.3


def test_a_killed_run_goes_on_exactly_and_asks_nothing_again():
    teacher = further(1)
    whole = serial_pipeline(config(teacher=teacher, more={"exp_name": "whole"}), max_env_step=192)
    calls, teacher.calls = teacher.calls, 0
    with Trainer(config(teacher=teacher)) as trainer:
        trainer.run(max_env_step=64)
        shutil.copytree("run", "killed")
        trainer.run(max_env_step=128)
    shutil.copy("run/labels.db", "killed")  # it holds answers from after the last checkpoint
    more = {"exp_name": "killed", "policy.learn.resume_training": True}
    resumed = serial_pipeline(config(teacher=teacher, more=more), max_env_step=192)
    assert torch.equal(weights(resumed), weights(whole))
    assert (teacher.calls, answers("killed")) == (calls, answers("whole"))


def test_a_resumed_run_that_takes_another_course_learns_from_the_labels_given_after_its_checkpoint():
    teacher = further(1)
    with Trainer(config(teacher=teacher, labels=12)) as trainer:
        shutil.copytree("run", "killed")
        trainer.run(max_env_step=96)
    shutil.copy("run/labels.db", "killed")
    with Trainer(config(teacher=teacher, labels=12, questions=6, more=RESUME | {"exp_name": "killed"})) as trainer:
        metrics = [trainer.step() for _ in range(2)]
    assert metrics[-1]["reward_model/preference/labels"] == teacher.calls == len(answers("killed")) == 12


def test_a_resume_needs_its_segment_length_and_its_labels():
    serial_pipeline(config(), max_env_step=32)
    Path("run/labels.db").unlink()
    with pytest.raises(InputError, match=r"Set reward_model\.segment_length=4"):
        serial_pipeline(config(segment_length=3, more=RESUME), max_env_step=64)
    with pytest.raises(RunError, match="holds 0 questions, but the run has asked 4"):
        serial_pipeline(config(more=RESUME), max_env_step=64)


@pytest.mark.parametrize(
    ("file", "settings", "change"),
    [
        ("run", {}, "SET label = 1 - label"),
        ("run", {}, "SET label = NULL, answered = NULL WHERE id = 2"),
        ("run", {}, "SET digest = digest || 'x' WHERE id = 2"),
        ("first", dict(teacher="first"), "SET label = 1 - label"),
        ("first", dict(labels_path="first"), "SET label = 1 - label WHERE id = 3"),
    ],
)
def test_a_resume_with_changed_labels_is_refused(file, settings, change):
    serial_pipeline(config(more={"exp_name": "first"}), seed=1, max_env_step=32)
    serial_pipeline(config(**settings), max_env_step=32)
    with closing(sqlite3.connect(f"{file}/labels.db")) as database:
        database.executescript(f"UPDATE questions {change}")
    with pytest.raises(InputError, match=rf"the labels in \S*{file}.labels.db are not those that the run learned from"):
        serial_pipeline(config(more=RESUME, **settings), max_env_step=64)


def test_no_pair_is_asked_twice_in_either_order_nor_after_an_earlier_run():
    def teacher(*sides):
        asked.append(frozenset(side["obs"].tobytes() + side["action"].tobytes() for side in sides))
        return 0

    asked = []
    serial_pipeline(config(teacher=teacher, questions=15, more={"exp_name": "first"}), max_env_step=32)
    serial_pipeline(config(teacher=teacher, questions=10, labels_path="first"), max_env_step=32)
    assert len(set(asked)) == len(asked) == 25  # of the 28 pairs that 8 segments make


def test_a_label_costs_the_file_no_more_work_when_there_are_many():
    def work_for_one_more():
        steps = []
        labels._database.set_progress_handler(lambda: steps.append(1), 1)
        obs = np.full((2, 1), len(labels))
        teacher.ask(dict(obs=obs, action=obs, next_obs=obs, env_reward=obs, valid=obs >= 0))
        return len(steps)

    with closing(Labels(Path("labels.db"))) as labels:
        labels._database.execute("PRAGMA synchronous = OFF")
        teacher = EnvTeacher(labels, 0, 0)
        work = [work_for_one_more() for _ in range(200)]
    assert work[-1] <= work[1]


@pytest.mark.parametrize("kind", ["preference", "trex"])
def test_the_reward_has_its_peak_at_a_place_far_from_where_a_random_policy_goes(kind):
    walks = np.float32([np.minimum(0.05 * np.arange(50) - 1, end) for end in np.linspace(-1, 1, 20)])[..., None]
    rewards = -abs(walks[..., 0] - 0.4)
    if kind == "trex":
        obs, is_last = walks.reshape(-1, 1), np.arange(1000) % 50 == 49
        settings = {"expert_data_path": Demos.from_arrays(obs, 0 * obs, reward=rewards.ravel(), truncated=is_last)}
    else:
        settings = {"teacher": "labels.db", "update_per_collect": 40}
        with closing(Labels(Path("labels.db"))) as labels:
            for rows in map(list, itertools.combinations(range(20), 2)):
                steps = dict(obs=walks[rows], action=0 * walks[rows], next_obs=walks[rows], env_reward=rewards[rows])
                EnvTeacher(labels, 0, 0).ask(steps | {"valid": np.ones((2, 50), bool)})
    model = {"reward_model": {"type": kind, **settings}}
    serial_pipeline(pair("sac", "dizoo.toy:Track-v0", EAGER | model), max_env_step=32)
    places = np.linspace(-1, 1, 21, dtype=np.float32)[:, None]
    scores = load_reward("run")(places, 0 * places, places)
    assert places[scores.argmax()] == pytest.approx(0.4, abs=0.11)
    assert scores[-1] + 0.1 < scores.max() < 0.6  # far from the bound, where no label could move it


@pytest.mark.parametrize("source", [dict(teacher="first"), dict(labels=0, labels_path="first/labels.db")])
def test_earlier_labels_teach_a_later_run(source):
    serial_pipeline(config(teacher=further(-1), more={"exp_name": "first"}), max_env_step=160)
    serial_pipeline(config(update_per_collect=20, **source), max_env_step=32)
    assert slope() < -0.3
    with pytest.raises(InputError, match=r"Set reward_model\.segment_length=4"):
        serial_pipeline(config(segment_length=5, **source))


def test_each_earlier_label_counts_once():
    for name in ("first", "run"):
        serial_pipeline(config(more={"exp_name": name}), max_env_step=32)
    with Trainer(config(labels_path=["first", Path("first/labels.db").absolute(), "run"], more=RESUME)) as trainer:
        assert len(trainer.reward_model._given) == len(trainer.reward_model._labelled()) == 4


def test_labels_of_another_env_and_a_damaged_file_are_refused():
    serial_pipeline(config(more={"exp_name": "first"}), max_env_step=160)
    with pytest.raises(InputError, match="other spaces than Corridor"):  # the same shapes, and one action fewer
        built("dqn", "Corridor-v0", {"reward_model": section("preference", teacher="first")})
    Path("damaged.db").write_bytes(Path("first/labels.db").read_bytes()[:-4096] + bytes(4096))
    with pytest.raises(InputError, match="cannot be opened as a file of labels"):
        built("dqn", "Line-v0", {"reward_model": section("preference", teacher="damaged.db")})
    Path("run").mkdir()
    shutil.copy("first/labels.db", "run")
    with pytest.raises(InputError, match="other spaces"):
        serial_pipeline(config(continuous=True, policy="ppo", more=RESUME), max_env_step=32)


def test_the_first_format_of_labels_opens():
    shutil.copy(ROOT / "tests/formats/labels_v1.db", "labels.db")
    assert [label for _, label in answers(".")] == [1.0, 0.0, 0.5, None]
    serial_pipeline(config(teacher="labels.db"), max_env_step=32)
    with closing(sqlite3.connect("labels.db")) as database:
        database.executescript("PRAGMA user_version = 99; DROP TABLE questions")
    with pytest.raises(InputError, match="format version 99"):
        built("dqn", "Line-v0", {"reward_model": section("preference", teacher="labels.db")})


def test_episodes_that_are_too_short_to_ask_about_stop_the_run():
    settings = EAGER | {"reward_model": section("preference")}
    with pytest.raises(RunError, match="truncated before the 4 steps"):
        serial_pipeline(pair("dqn", "Counter-v0", settings, length=3), max_env_step=64)


def test_a_run_that_gets_no_label_says_so(caplog):
    serial_pipeline(config(explore_steps=1000), max_env_step=32)
    assert caplog.text.count("pays for novelty alone") == 1


def test_only_the_env_teacher_takes_a_chance_of_error():
    with pytest.raises(InputError, match="teacher_error needs teacher='env'"):
        serial_pipeline(config(teacher=further(1), teacher_error=0.1), max_env_step=32)


def test_demonstrations_teach_it_before_any_question():
    record_expert(side=-1)
    serial_pipeline(config(expert_data_path="expert.npz", labels=0, update_per_collect=40), max_env_step=32)
    assert slope() < -0.3


@pytest.mark.parametrize(
    ("teacher", "error", "message"),
    [
        (lambda *_: 2, RunError, "must return 0, 1, 0.5 or None, not 2"),
        ("pgae", InputError, "pgae does not exist"),
        ("math:pi", InputError, "is not a function"),
        ("nowhere:teacher", InputError, "cannot be imported"),
        (__file__, InputError, "cannot be opened as a file of labels"),
    ],
)
def test_a_bad_teacher_is_named(teacher, error, message):
    with pytest.raises(error, match=message):
        serial_pipeline(config(teacher=teacher), max_env_step=64)


@pytest.mark.parametrize(
    ("kind", "policy", "continuous"),
    mainly(
        [(kind, *case) for kind in COMPARERS for case in policy_cases(reinforcing=True)],
        *[("preference", "ppo", True), ("preference", "r2d2", False), ("trex", "sac", True), ("drex", "dqn", False)],
    ),
)
def test_each_trains_every_policy_beside_a_bonus_and_resumes_exactly(kind, policy, continuous):
    play("Line-v0", at_random, 6, continuous=continuous).save("expert.npz")

    def trained(steps, **more):
        settings = (
            EAGER | {"reward_model": [section(kind), section("rnd")], "policy.learn.resume_training": True} | more
        )
        return weights(serial_pipeline(pair(policy, "Line-v0", settings, continuous=continuous), max_env_step=steps))

    trained(64)
    assert torch.equal(trained(96), trained(96, exp_name="whole"))
    assert torch.load("run/reward_model/ckpt/ckpt_last.pth.tar")["terms"][0]["model"]["is_trained"] == 1


@pytest.mark.exhaustive
def test_a_captured_score_follows_the_training():
    found = []
    for executor in ("eager", "native"):
        with Trainer(
            config(more={"policy.executor": executor, "exp_name": executor, "policy.learn.learning_rate": 0})
        ) as trainer:
            found.append([trainer.step()["reward/learned"] for _ in range(5)])
    assert found[0] == pytest.approx(found[1], abs=1e-3)


@pytest.mark.parametrize(("reverse", "sign"), [(False, 1), (True, -1)])
def test_trex_learns_from_returns_or_from_given_ranks(reverse, sign):
    demos = play("Line-v0", at_random, 12)
    ranks = {"ranks": (-demos.episode_returns).tolist()} if reverse else {}
    serial_pipeline(config("trex", expert_data_path=demos, num_snippets=1500, reward_scale=0, **ranks), max_env_step=32)
    assert sign * slope() > 0.3


def test_trex_learns_from_whole_episodes_too():
    demos = play("Line-v0", at_random, 12)
    settings = dict(num_snippets=1, num_trajs=1500, min_snippet_length=2, max_snippet_length=6, reward_scale=0)
    serial_pipeline(config("trex", expert_data_path=demos, **settings), max_env_step=32)
    assert slope() > 0.3


def test_drex_pays_for_what_noise_takes_the_clone_away_from():
    demos = play("Line-v0", toward(-1), 5)
    serial_pipeline(
        config("drex", expert_data_path=demos, num_snippets=1500, bc_iterations=60, num_trajs_per_bin=3),
        max_env_step=32,
    )
    assert slope() < -0.3


def test_snippets_are_of_one_length_but_for_a_termination_and_the_better_starts_no_earlier():
    record_expert()
    model = (
        built("dqn", "Line-v0", {"reward_model": section("trex", min_snippet_length=2, max_snippet_length=6)})[1]
        .terms[0]
        .model
    )
    obs = np.array([[episode, step] for episode, length in enumerate((3, 9, 7)) for step in range(length)])
    demos = Demos.from_arrays(obs, obs[:, 0], terminated=np.arange(19) == 2, episode=obs[:, 0])
    pairs = model.snippets(Ranked(demos, np.array([0.0, 2, 1])), 300)
    (episode, start), steps = pairs["obs"][:, :, 0].transpose(2, 0, 1), pairs["valid"].sum(2)
    assert {*map(tuple, episode.tolist())} == {(0, 1), (0, 2), (2, 1)}
    assert (start[:, 1] >= start[:, 0]).all() and (start + steps <= np.array([3, 9, 7])[episode]).all()
    is_shorter = steps[:, 0] != steps[:, 1]
    assert is_shorter.any() and (start + steps)[is_shorter, 0].tolist() == [3] * is_shorter.sum()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(ranks=[1, 2]), "has 2 values, but expert.npz has 10"),
        (dict(ranks=[1] * 10), "no two whole"),
        (dict(ranks=[1, 2], expert_data_path=None, expert_model_path="expert"), "ranks needs expert_data_path"),
    ],
)
def test_ranks_that_do_not_fit_are_refused(settings, message):
    record_expert()
    with pytest.raises(InputError, match=message):
        built("dqn", "Line-v0", {"reward_model": section("trex", **settings)})


def test_di_engines_way_from_an_experts_checkpoints_to_trex(caplog):
    serial_pipeline(pair("dqn", "Line-v0", EAGER | {"exp_name": "expert"}), max_train_iter=12)
    ranking = dict(expert_model_path="expert", checkpoint_max=8, checkpoint_step=4, num_snippets=32)
    config = pair("dqn", "Line-v0", EAGER | {"reward_model": ranking})
    with pytest.raises(InputError, match=r"no checkpoint after \d updates.*save_ckpt_after_iter=4"):
        entry.serial_pipeline_preference_based_irl(config)
    shutil.rmtree("expert")
    keep = {"exp_name": "expert", f"{HOOK}.save_ckpt_after_iter": 3, f"{HOOK}.keep_ckpt": 0}
    serial_pipeline(pair("dqn", "Line-v0", EAGER | keep), max_train_iter=12)
    Path("c.py").write_text(as_source(*config))
    numbers, episodes, returns, rewards = entry.trex_collecting_data(SimpleNamespace(cfg="c.py", seed=0))
    assert (numbers, np.shape(episodes)) == (["0", "6", "9"], (3, 1, 12, 1))
    assert np.sum(rewards, 2) == pytest.approx(np.array(returns))
    entry.serial_pipeline_preference_based_irl_onpolicy(config, max_train_iter=3)
    assert result()["train_iter"] == 3
    assert "T-REX ranks the episodes in" in caplog.text
    steps = entry.collect_episodic_demo_data_for_trex(
        config, 0, 2, 0, state_dict_path="expert/ckpt/iteration_9.pth.tar"
    )
    assert [len(episode) for episode in steps] == [12, 12]


@pytest.mark.parametrize("is_noted", [True, False])
def test_a_second_trex_run_ranks_the_episodes_of_its_own_expert(is_noted):
    def ranking(expert, **more):
        section = dict(type="trex", expert_model_path=expert, checkpoint_max=3, checkpoint_step=3, num_snippets=32)
        return pair("dqn", "Line-v0", EAGER | {"reward_model": section} | more)

    for seed, name in enumerate(("one", "two")):
        keep = {"exp_name": name, f"{HOOK}.save_ckpt_after_iter": 3, f"{HOOK}.keep_ckpt": 0}
        serial_pipeline(pair("dqn", "Line-v0", EAGER | keep), seed, max_train_iter=3)
    entry.serial_pipeline_preference_based_irl(ranking("one"), max_env_step=32)
    first = Path("run/episodes_data.pkl").read_bytes()
    if is_noted:
        with pytest.raises(InputError, match="episodes of other checkpoints than those in two"):
            serial_pipeline(ranking("two"), max_env_step=32)
    else:
        Path("run/episodes_data.source.json").unlink(missing_ok=True)
    entry.serial_pipeline_preference_based_irl(ranking("two"), max_env_step=32)
    entry.trex_collecting_data(SimpleNamespace(cfg=ranking("two", exp_name="apart"), seed=0))
    assert Path("run/episodes_data.pkl").read_bytes() == Path("apart/episodes_data.pkl").read_bytes() != first
    assert Path("run/episodes_data.earlier-1.pkl").read_bytes() == first
    resumed = entry.serial_pipeline_preference_based_irl(ranking("two", **RESUME), max_env_step=64)
    assert (resumed.folder.name.startswith("run_"), result(resumed.folder)["resumed_from"]) == (True, 3)
    assert not (resumed.folder / "episodes_data.pkl").exists()


@pytest.mark.parametrize("key", ["policy.collect.model_path", "reward_model.expert_model_path"])
def test_guided_costs_entry_records_the_expert_of_the_same_config(key):
    serial_pipeline(pair("ppo", "Line-v0", EAGER | {"exp_name": "expert"}), max_env_step=32)
    cost = dict(input_size=2, continuous=False, update_per_collect=2, collect_count=48, target_new_data_count=1)
    settings = {"reward_model": cost, key: "expert/ckpt/ckpt_best.pth.tar"}
    entry.serial_pipeline_guided_cost(pair("ppo", "Line-v0", EAGER | settings), max_env_step=32)
    assert Path("run/expert_data.pkl").exists()
    assert torch.load("run/reward_model/ckpt/ckpt_last.pth.tar")["terms"][0]["type"] == "guided_cost"
