"""Rank statistics, for judging a learned reward whatever its scale."""

import numpy as np


def ranks(values: np.ndarray) -> np.ndarray:
    """From 1. Ties share their mean rank. Importing `scipy.stats` for this would add most of a second to a run."""
    _, label, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[label]


def rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Spearman's. It is 0 where either side is constant."""
    a, b = (ranks(values) - (len(values) + 1) / 2 for values in (one, other))
    return float(a @ b / max(np.sqrt((a @ a) * (b @ b)), 1e-12))


def chance_of_higher(one: np.ndarray, other: np.ndarray) -> float:
    """That a value of `one` beats a value of `other`, with ties counting half: the area under the ROC curve."""
    return float((ranks(np.concatenate([one, other]))[: len(one)].mean() - (len(one) + 1) / 2) / len(other))
