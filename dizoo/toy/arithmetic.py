"""Prompts with a checkable answer."""

from itertools import combinations_with_replacement

import numpy as np

LARGEST, HELD_OUT = 20, 45


def _rows(held_out: bool, count: int) -> list[dict[str, object]]:
    """A sum is held out in both of its orders."""
    pairs = np.random.default_rng(0).permutation(list(combinations_with_replacement(range(LARGEST + 1), 2))).tolist()
    ordered = {pair for a, b in (pairs[:count] if held_out else pairs[count:]) for pair in ((a, b), (b, a))}
    return [{"prompt": f"{a} + {b} =", "answer": a + b} for a, b in sorted(ordered)]


def sums(held_out_pairs: int = HELD_OUT) -> list[dict[str, object]]:
    return _rows(False, held_out_pairs)


def held_out_sums(held_out_pairs: int = HELD_OUT) -> list[dict[str, object]]:
    return _rows(True, held_out_pairs)
