"""`review_demos` and `Demos.without`, on a script that steers a point to a goal."""

import numpy as np
import pytest
from click.testing import CliRunner

from ding.cli.main import main
from ding.core.errors import InputError
from ding.data import Demos, review_demos

KINDS = ("vector", "discrete", "dict", "image")
MOVES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


def episode(rng, kind):
    """Observations are a place and a goal. The script wavers, so that no two episodes are alike."""
    place, goal, rows = rng.uniform(-1, -0.5, 2), rng.uniform(0.5, 1, 2), []
    while np.abs(goal - place).max() > 0.05:
        push = (goal - place) / np.linalg.norm(goal - place) + 0.7 * rng.normal(size=2)
        choice = (MOVES @ push).argmax()
        rows.append((np.append(place, goal), choice if kind == "discrete" else push))
        place = place + 0.04 * (1.5 * MOVES[choice] if kind == "discrete" else push)
    return tuple(map(np.array, zip(*rows, strict=True)))


def episodes(count=30, kind="vector"):
    rng = np.random.default_rng(0)
    return [episode(rng, kind) for _ in range(count)]


def drawn(places):
    across, down = (np.exp(-np.square(np.linspace(-1.3, 1.3, 16) - places[:, [axis]]) / 0.3) for axis in (0, 1))
    return (255 * across[:, :, None, None] * down[:, None, :, None]).astype(np.uint8).repeat(3, -1)


def as_demos(episodes, kind="vector"):
    obs, action = map(np.concatenate, zip(*episodes, strict=True))
    forms = {"image": drawn, "dict": lambda obs: {"camera": drawn(obs), "goal": obs[:, 2:], "place": obs[:, :2]}}
    ids = np.arange(len(episodes)).repeat([len(own) for own, _ in episodes])
    return Demos.from_arrays(forms.get(kind, np.asarray)(obs), action, episode=ids)


def paused(obs, action):
    rows = np.sort(np.append(np.arange(len(obs)), [20] * 25))
    return obs[rows], action[rows]


def wrong(demos):
    return {entry["episode"]: entry["reason"] for entry in review_demos(demos) if entry["score"] >= 1}


SPOILERS = {
    "idle for 26 steps, from step 20": paused,
    "cut short": lambda obs, action: (obs[:20], action[:20]),
    "lag its observations by 2 steps": lambda obs, action: (obs, np.roll(action, 2, 0)),
    "lead its observations by 3 steps": lambda obs, action: (obs, np.roll(action, -3, 0)),
    "frozen": lambda obs, action: (obs[:1].repeat(len(obs), 0), action),
    "do not go with": lambda obs, action: (obs, np.random.default_rng(0).permutation(action)),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, 2, 5, 30])
def test_sound_episodes_are_each_listed_once_and_none_looks_wrong(kind, count):
    ranked = review_demos(as_demos(episodes(count, kind), kind))
    assert sorted(entry["episode"] for entry in ranked) == list(range(count))
    assert (scores := [entry["score"] for entry in ranked]) == sorted(scores, reverse=True)
    assert {entry["reason"] for entry in ranked} == {"Nothing looks wrong."}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("reason", SPOILERS)
def test_a_spoiled_episode_is_the_one_that_looks_wrong_and_its_reason_says_how(kind, reason):
    own = episodes(kind=kind)
    own[7] = SPOILERS[reason](*own[7])
    found = wrong(as_demos(own, kind))
    assert list(found) == [7]
    assert reason in found[7]


@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.parametrize("how", ["an exact", "a near", "in large part a"])
def test_a_copy_looks_wrong_and_its_original_comes_next_but_does_not(count, how):
    obs, action = (own := episodes(count))[0]
    noise = np.random.default_rng(1).normal(size=obs.shape) * 0.001 * (how == "a near")
    rows = slice(how == "in large part a", None)
    own[1] = (obs + noise)[rows], action[rows]
    copy, original = review_demos(as_demos(own))[:2]
    assert (copy["episode"], original["episode"]) == (1, 0)
    assert copy["score"] >= 1 > original["score"]
    assert f"{how} duplicate of episode 0" in copy["reason"]


def test_a_copy_is_found_though_every_episode_has_the_same_first_step():
    own = [(np.r_[np.zeros((1, 4)), obs], np.r_[np.zeros((1, 2)), action]) for obs, action in episodes()]
    assert wrong(as_demos([*own, own[3]])) == {30: "It is an exact duplicate of episode 3."}


def test_one_of_two_episodes_can_be_told_to_be_idle():
    first, second = episodes(2)
    assert list(wrong(as_demos([first, paused(*second)]))) == [1]


def test_an_episode_in_other_units_is_unlike_the_rest_without_any_actions():
    own = [(obs * (10 if number == 4 else 1), action[:, :0]) for number, (obs, action) in enumerate(episodes())]
    assert list(wrong(as_demos(own))) == [4]


def test_a_camera_that_freezes_is_named_though_the_state_goes_on():
    demos = as_demos(episodes(), "dict")
    rows = np.flatnonzero(demos.episode == 3)[10:]
    demos.obs["camera"][rows] = demos.obs["camera"][rows[0]]
    assert f'(obs["camera"]) stay frozen for {len(rows) - 1} steps' in wrong(demos)[3]


def test_an_episode_whose_observation_holds_its_action():
    own = episodes()
    own[5][0][:, 2:] = own[5][1]
    assert "contains the action, in obs[2]" in wrong(as_demos(own))[5]


def test_a_failure_among_successes():
    demos = as_demos(episodes())
    demos = Demos.from_arrays(demos.obs, demos.action, episode=demos.episode, is_success=demos.episode != 9)
    assert wrong(demos) == {9: "It does not succeed, where 97% of the episodes do."}


@pytest.mark.parametrize(
    ("kind", "spoil", "words"),
    [
        ("vector", lambda obs, action: (np.c_[obs, 3 * action + 1], action), "contains the action, in obs[4], obs[5]"),
        ("discrete", lambda obs, action: (np.c_[obs, action == 2], action), "contains the action, in obs[4]"),
        ("vector", lambda obs, action: (np.c_[obs[1:], action[:-1]], action[1:]), "contains the previous action"),
        ("vector", lambda obs, action: (obs[1:], action[:-1]), "lag its observations by 1 step"),
        ("discrete", lambda obs, action: (obs[:-2], action[2:]), "lead its observations by 2 steps"),
        ("vector", lambda obs, action: (0 * obs, action), "obs never changes"),
    ],
)
def test_what_holds_for_the_whole_file_is_said_once_and_blames_no_episode(kind, spoil, words, caplog):
    ranked = review_demos(as_demos([spoil(*own) for own in episodes(kind=kind)]))
    assert [words in entry["reason"] for entry in ranked] == [True] + [False] * 29
    assert ranked[0]["score"] < 1
    assert caplog.text.count(words) == 1


def test_a_tenth_played_backwards_is_not_taken_for_a_lag_of_the_whole_file():
    own = episodes()
    own[:3] = [(obs[::-1], action[::-1]) for obs, action in own[:3]]
    found = wrong(as_demos(own))
    assert sorted(found) == [0, 1, 2]
    assert not any("whole file" in reason for reason in found.values())


def test_a_script_that_waits_for_a_cue_repeats_itself_by_right():
    def waiting(cue):
        return np.array([[cue * (step == 0), step == 30] for step in range(31)], float), np.append([0] * 30, cue)

    ranked = review_demos(as_demos([waiting(cue) for cue in np.random.default_rng(0).integers(1, 3, 40)]))
    assert {entry["reason"] for entry in ranked} == {"Nothing looks wrong."}


def test_thousands_of_episodes_of_one_step():
    rng = np.random.default_rng(0)
    demos = Demos.from_arrays(rng.normal(size=(2000, 3)), rng.integers(3, size=2000), episode=np.arange(2000))
    assert len(wrong(demos)) < 5


def test_inspect_lists_what_looks_wrong_and_how_to_drop_it():
    own = episodes()
    as_demos(own).save("sound.npz")
    assert "No episode looks wrong" in CliRunner().invoke(main, "-m inspect sound.npz").stdout
    own[7] = paused(*own[7])
    as_demos([(np.c_[obs, action], action) for obs, action in own]).save("spoiled.npz")
    said = CliRunner().invoke(main, "-m inspect spoiled.npz").stdout
    assert "Episode 7: It is idle" in said and "demos.without([7])" in said
    assert said.count("contains the action") == 1


def test_without_drops_episodes_and_numbers_the_rest_from_0():
    demos = Demos.from_arrays(np.arange(8.0), np.zeros(8), reward=np.arange(8), episode=[0, 0, 1, 1, 1, 2, 3, 3])
    rest = demos.without(np.array([2, 0, 2]))
    assert (rest.obs.tolist(), rest.episode.tolist()) == ([2, 3, 4, 6, 7], [0, 0, 0, 1, 1])
    assert demos.subsample(2).without([0, 2]).episode_returns.tolist() == [9, 13]
    assert len(demos.without([])) == len(demos) == 8


@pytest.mark.parametrize("dropped", [[2], [-1], [True, False], [0.5], ["0"], [{"episode": 0}], [0, 1]])
def test_without_refuses_what_is_no_episode_and_leaving_none(dropped):
    with pytest.raises(InputError, match="episode"):
        as_demos(episodes(2)).without(dropped)


def test_few_of_the_peoples_push_t_episodes_look_wrong(public_demos):
    assert len(wrong(public_demos / "pusht")) <= 4
