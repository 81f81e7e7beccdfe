"""Prompts with a checkable answer."""

from itertools import combinations_with_replacement

import numpy as np

LARGEST, HELD_OUT = 20, 45


def _rows(held_out: bool) -> list[dict[str, object]]:
    """A sum is held out in both of its orders."""
    pairs = np.random.default_rng(0).permutation(list(combinations_with_replacement(range(LARGEST + 1), 2))).tolist()
    ordered = {pair for a, b in (pairs[:HELD_OUT] if held_out else pairs[HELD_OUT:]) for pair in ((a, b), (b, a))}
    return [{"prompt": f"{a} + {b} =", "answer": a + b} for a, b in sorted(ordered)]


def sums() -> list[dict[str, object]]:
    return _rows(held_out=False)


def held_out_sums() -> list[dict[str, object]]:
    return _rows(held_out=True)
