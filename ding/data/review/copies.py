"""Episodes that repeat another: in whole or in part, exactly or nearly. One of each set is left unblamed."""

from collections import Counter

import numpy as np

from ding.data.review.findings import NEARLY_WRONG, Finding, Findings
from ding.data.review.signals import Signals, sizes

_STRETCHES = 16  # that an episode's outline has
_NEIGHBOURS = 5
_SURPRISING = 15  # nats


def duplicates(signals: Signals) -> Findings:
    count, steps = len(signals.lengths), _step_ids(signals)
    firsts: dict[bytes, int] = {}
    original = np.array([firsts.setdefault(steps[signals.rows(n)].tobytes(), n) for n in range(count)])
    is_copy = original != np.arange(count)
    if is_small_world := _is_small_world(signals, steps, ~is_copy):
        is_copy &= _surprises(signals, steps, ~is_copy)[original] > _SURPRISING
    elif is_copy.mean() > 0.75:
        yield f"Only {len(firsts):,} of its {count:,} episodes differ. The rest are duplicates."
        return
    yield from _pairs(3.0 * is_copy, original, "an exact duplicate")
    if not is_small_world:
        yield from _pairs(*_shared_steps(signals, steps, ~is_copy), "in large part a duplicate")
        yield from _pairs(*_near_copies(signals, np.flatnonzero(~is_copy)), "a near duplicate")


def _pairs(scores: np.ndarray, original: np.ndarray, what: str) -> Findings:
    """The original comes just after all that look wrong, since it may as well be the copy."""
    yield Finding(scores, lambda episode: f"It is {what} of episode {original[episode]}.")
    copy = {original[episode]: episode for episode in np.argsort(scores)}
    echoes = np.zeros(len(scores))
    np.maximum.at(echoes, original, scores.clip(0, NEARLY_WRONG))
    yield Finding(echoes, lambda episode: f"Episode {copy[episode]} is {what} of it, and one of them is enough.")


def _step_ids(signals: Signals) -> np.ndarray:
    """A number for each step, which equal steps share."""
    rows = np.hstack([part.values for part in (*signals.obs_parts, *signals.action_parts)])
    return np.unique([hash(row.tobytes()) for row in rows], return_inverse=True)[1]


def _is_small_world(signals: Signals, steps: np.ndarray, is_distinct: np.ndarray) -> bool:
    """Whether the very same steps are often taken again, as on a grid. Equal episodes may then be chance."""
    kept, count = is_distinct[signals.demos.episode], len(is_distinct)
    step, episode = np.divmod(np.unique(steps[kept] * count + signals.demos.episode[kept]), count)
    common, different = (
        np.bincount(episode, weights, count)[is_distinct] for weights in (np.bincount(step)[step] > 2, None)
    )
    lengths = signals.lengths[is_distinct]
    return bool(np.median(common / different) > 0.3 or np.median(different / lengths) < 0.3 or lengths.mean() <= 2)


def _surprises(signals: Signals, steps: np.ndarray, is_distinct: np.ndarray) -> np.ndarray:
    """How unlikely each distinct episode is, if each step follows from the one before as often as it does in them."""
    kept = is_distinct[signals.demos.episode]
    before, pairs = steps[kept], (steps * len(steps) + signals.moved(steps, 1))[kept]
    _, pair, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    visits = np.bincount(before)[before]
    surprise = np.where(visits > 1, np.log(visits / counts[pair]), 1)  # a step that is taken only once is unlikely too
    return np.bincount(signals.demos.episode[kept], surprise, len(is_distinct))


def _shared_steps(signals: Signals, steps: np.ndarray, is_distinct: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores by the share of its different steps that one longer episode has too."""
    scores, original, owner = np.zeros(len(is_distinct)), np.arange(len(is_distinct)), dict[int, int]()
    for episode in sorted(np.flatnonzero(is_distinct).tolist(), key=lambda episode: -signals.lengths[episode]):
        own = set(steps[signals.rows(episode)].tolist())
        owners = Counter(owner.setdefault(step, episode) for step in own)
        del owners[episode]
        for original[episode], shared in owners.most_common(1):
            scores[episode] = 2 * shared / len(own) * (shared >= 8)
    return scores, original


def _near_copies(signals: Signals, episodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores by how unlikely it is that an episode's nearest neighbour is so much nearer than its next few.

    Among episodes that differ in d ways, a ratio r of those distances has a chance of about r ** -d. The file gives d
    (Facco et al., 2017), so that a script's episodes from nearby starts are not taken for copies.
    """
    scores, original = np.zeros(len(signals.lengths)), np.arange(len(signals.lengths))
    if len(episodes) < 2 or not signals.obs.size:
        return scores, original
    outlines = np.array([_outline(signals.obs[signals.rows(episode)]) for episode in episodes])
    squares, rank = np.square(outlines).sum(1), min(_NEIGHBOURS, len(episodes) - 1)
    nearest, distances = np.zeros(len(episodes), int), np.zeros((len(episodes), 2))
    for block in np.array_split(np.arange(len(episodes)), len(episodes) // 500 + 1):
        apart = (squares[block, None] + squares - 2 * outlines[block] @ outlines.T).clip(0) / outlines.shape[1]
        apart[np.arange(len(block)), block] = np.inf
        nearest[block], distances[block] = apart.argmin(1), np.partition(apart, [0, rank - 1])[:, [0, rank - 1]] ** 0.5
    near, far = distances.T + 1e-6
    if rank < 3:  # there are no next few, so the yardstick is the spread of the observations
        ways, far = 1.5, np.ones_like(far)
    else:
        ways = np.clip(np.log(rank) / (np.percentile(np.log(far / near), 40) + 1e-9), 1, 6)
    roughness = signals.means(sizes(signals.moved(signals.obs, 1) - signals.obs))[episodes]
    bias = np.where(episodes > episodes[nearest], 1.02, 1 / 1.02)
    is_copy = bias * roughness >= roughness[nearest]  # it is the later one, unless noise makes the other the rougher
    scores[episodes] = is_copy * ways * np.log(far / near) / np.log(1000 * len(episodes))
    original[episodes] = episodes[nearest]
    return scores, original


def _outline(values: np.ndarray) -> np.ndarray:
    """The mean of each stretch of an episode."""
    edges = np.arange(_STRETCHES) * len(values) // _STRETCHES
    counts = np.diff(edges, append=len(values)).clip(1)
    return (np.add.reduceat(values, edges, dtype=float) / counts[:, None]).ravel()
