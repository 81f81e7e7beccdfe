"""Action heads: all that depends on the kind of action space, in one class for each kind."""

from typing import Any

from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from ding.core.errors import InputError
from ding.core.observations import is_nested, leaves
from ding.model.actions.base import ActionHead
from ding.model.actions.box import BoxHead
from ding.model.actions.choices import ChoiceHead, DiscreteHead, MultiDiscreteHead
from ding.model.actions.hybrid import HybridHead

__all__ = ["ActionHead", "BoxHead", "ChoiceHead", "DiscreteHead", "HybridHead", "action_head"]

_HEADS: dict[type, type[ActionHead]] = {
    Discrete: DiscreteHead,
    Box: BoxHead,
    MultiDiscrete: MultiDiscreteHead,
    MultiBinary: MultiDiscreteHead,
}


def action_head(space: Any) -> ActionHead:
    if is_nested(space):
        return HybridHead(space, [action_head(leaf.space) for leaf in leaves(space)])
    for kind, head in _HEADS.items():
        if isinstance(space, kind):
            return head(space)
    raise InputError(f"The action space {space} must be one of: {', '.join(kind.__name__ for kind in _HEADS)}.")
