"""The bonuses for what is new within an episode."""

import numpy as np
import pytest

from ding.reward_model.exploration.e3b import Ellipses
from ding.reward_model.exploration.ngu import Neighbours
from tests.reward_model.helpers import mixer_for, random_steps


def test_the_elliptical_bonus_is_that_of_an_inverted_matrix():
    rng, memory, seen = np.random.default_rng(0), Ellipses(ridge=0.1), [[], []]
    for step in range(20):
        first, (start, reached) = np.array([step == 0, step % 6 == 0]), rng.normal(size=(2, 2, 3))
        seen = [[start[env]] if first[env] else seen[env] for env in range(2)]
        expected = [
            f @ np.linalg.inv(0.1 * np.eye(3) + np.transpose(s) @ s) @ f for f, s in zip(reached, seen, strict=True)
        ]
        memory.restart(first, start)
        assert memory.visit(reached) == pytest.approx(expected)
        seen = [[*earlier, features] for earlier, features in zip(seen, reached, strict=True)]


def visits(memory, places):
    """The count of earlier visits that each step's novelty implies. A negative place starts an episode there."""
    found = []
    for place in places:
        memory.restart(np.array([place < 0]), features := np.float32([[abs(place)]]))
        found += [] if place < 0 else [memory.visit(features)[0] ** -2 - 1]
    return found


def test_ngu_counts_the_visits_of_this_episode_alone():
    assert visits(Neighbours(10, 100), [-1, 2, 1, 2, 2, 3, -3, 2, 3]) == pytest.approx([0, 1, 1, 2, 0, 0, 1], abs=0.01)


def test_ngu_counts_up_to_its_neighbours_and_forgets_beyond_its_memory():
    assert visits(Neighbours(2, 100), [-1, 2, 2, 2, 2, 2])[-1] == pytest.approx(2)
    assert visits(Neighbours(10, 2), [-1, 2, 3, 1, 3]) == pytest.approx([0, 0, 0, 1], abs=0.01)


@pytest.mark.parametrize("kind", ["ngu", "e3b"])
def test_an_episode_that_is_cut_between_rounds_scores_as_a_whole_one(kind):
    steps = random_steps(episodes=2)
    whole = mixer_for(kind).annotator()(steps)[f"{kind}_novelty"]
    annotate = mixer_for(kind).annotator()
    parts = [annotate({name: column[rows] for name, column in steps.items()}) for rows in (slice(5), slice(5, None))]
    assert whole.std() > 0
    np.testing.assert_allclose(np.concatenate([part[f"{kind}_novelty"] for part in parts]), whole, rtol=1e-3)
