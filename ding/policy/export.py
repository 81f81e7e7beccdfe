"""A trained policy's greedy choice, with its normaliser and memory, as an ONNX file that runs without torch."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box, flatdim
from torch import Tensor, nn

from ding.core.choices import MASK_KEY
from ding.core.errors import InputError, RunError, describe
from ding.core.observations import leaves
from ding.core.spec import EnvSpec
from ding.core.types import Batch, Columns
from ding.model.actions import HybridHead
from ding.model.spaces import flat_features
from ding.utils.extras import import_extra
from ding.utils.files import atomic_write

FORMAT_VERSION = 1


class Exported(NamedTuple):
    """A policy, and what the file takes for it. For a team's agent, that is only a part of its observation."""

    policy: Any
    spec: EnvSpec
    takes_mask: bool
    within: tuple[str, ...] = ()  # where the observation of `spec` is in the policy's own
    known: Mapping[tuple[str, ...], np.ndarray] = {}  # the features of its other parts, unless they are zeros
    label: tuple[str, ...] = ()  # follows the first word of each name

    def name(self, word: str, *path: str) -> str:
        return ".".join([word, *self.label, *path])

    def examples(self) -> Columns:
        found = {
            self.name("obs", *path): np.zeros((2, *leaf.shape), np.float32 if leaf.dtype.kind == "f" else leaf.dtype)
            for path, leaf in leaves(self.spec.observation_space)
            if [*self.within, *path, None][0] not in self.policy.unread
        }
        if carrier := self.policy.carrier:
            found |= {self.name(word): column for word, column in carrier.blank(2).items()}
        if self.takes_mask:
            found[self.name(MASK_KEY)] = np.ones((2, self.policy.actions.options), bool)
        return found

    def outputs(self) -> list[str]:
        actions = [self.name("action", *leaf.path) for leaf in leaves(self.spec.action_space)]
        return actions + [self.name("next_state")] * bool(self.policy.carrier)


class _Greedy(nn.Module):
    """Each part of an observation is an input of its own, so the policy's encoder is handed their features."""

    def __init__(self, exported: Exported) -> None:
        super().__init__()
        policy, self.exported = exported.policy, exported
        self.policy, self.leaves = copy.copy(policy), list(leaves(policy.spec.observation_space))
        self.encoder = self.policy.encoder = copy.copy(policy.encoder)
        self.encoder.space = Box(-np.inf, np.inf, (policy.encoder.size,))
        self.model, self.actions = policy.model, policy.actions

    def forward(self, named: Batch) -> tuple[Tensor, ...]:
        name = self.exported.name
        features = torch.cat([self._features(named, *leaf) for leaf in self.leaves], -1)
        carried = {word: named[name(word)] for word in ("state", "prev_reward") if name(word) in named}
        if paths := self.exported.spec.mask_paths:
            carried["obs_mask"] = torch.cat([named[name("obs", *path)].flatten(1) != 0 for path in paths], -1)
        elif name(MASK_KEY) in named:
            carried["obs_mask"] = named[name(MASK_KEY)]
        noise = features.new_zeros(features.shape[0], self.actions.size)
        decision = self.policy.decide(self.policy.act.inputs_with(features, noise, carried))
        actions = [decision["action"]]
        if isinstance(self.actions, HybridHead):
            actions = [piece.long() if part.options else piece for part, piece in self.actions.in_env_shapes(*actions)]
        return (*actions, *([decision["next_state"]] if "next_state" in decision else []))

    def _features(self, named: Batch, path: tuple[str, ...], space: Any) -> Tensor:
        exported, depth, example = self.exported, len(self.exported.within), next(iter(named.values()))
        if path[:depth] == exported.within and (name := exported.name("obs", *path[depth:])) in named:
            return flat_features(named[name], space)
        values = exported.known.get(path, np.zeros(flatdim(space), np.float32))
        return torch.tensor(values, device=example.device).expand(example.shape[0], -1)


class _SideBySide(nn.Module):
    """No policy reads another's inputs."""

    def __init__(self, parts: Sequence[Exported]) -> None:
        super().__init__()
        self.parts, self.names = nn.ModuleList(map(_Greedy, parts)), [list(part.examples()) for part in parts]

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        given, outputs = iter(inputs), list[Tensor]()
        for part, names in zip(self.parts, self.names, strict=True):
            outputs += part({name: next(given) for name in names})
        return tuple(outputs)


def export_all(parts: Sequence[Exported], env: str, path: Path) -> None:
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path} must end in .onnx, which is the format of an export. For torch, see load_policy.")
    import_extra("onnxscript", "export", "An export to ONNX")
    examples = {name: example for part in parts for name, example in part.examples().items()}
    try:
        with _quiet(), torch.no_grad():
            program = torch.onnx.export(
                _SideBySide(parts),
                (list(parts[0].policy.runtime.batch(examples).values()),),
                input_names=list(examples),
                output_names=[name for part in parts for name in part.outputs()],
                dynamic_shapes=([{0: "batch"} for _ in examples],),
                dynamo=True,
                verbose=False,
            )
    except Exception as error:  # the exporter raises many kinds on a user's own model
        raise RunError(f"The policy cannot be exported to ONNX: {describe(error.__cause__ or error)[:400]}") from error
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update({"format_version": str(FORMAT_VERSION), "env": env})
    with atomic_write(path) as stream:
        stream.write(program.model_proto.SerializeToString())


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter talks of its own deprecations and of torchvision, which is no concern of our users."""
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous)
