"""A trained policy's greedy choice, with its normaliser and memory, as an ONNX file that runs without torch."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, flatdim
from torch import Tensor, nn

from ding.core.choices import MASK_KEY
from ding.core.errors import InputError, RunError, describe
from ding.core.observations import leaves
from ding.model.actions import HybridHead
from ding.model.spaces import flat_features
from ding.utils.extras import import_extra
from ding.utils.files import atomic_write

FORMAT_VERSION = 1


class _Greedy(nn.Module):
    """Each part of an observation is an input of its own, so the policy's encoder is handed their features."""

    def __init__(self, policy: Any, names: list[str]) -> None:
        super().__init__()
        self.policy, self.leaves = copy.copy(policy), list(leaves(policy.spec.observation_space))
        self.encoder = self.policy.encoder = copy.copy(policy.encoder)
        self.encoder.space = Box(-np.inf, np.inf, (policy.encoder.size,))
        self.model, self.actions, self.names = policy.model, policy.actions, names

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        named, count = dict(zip(self.names, inputs, strict=True)), inputs[0].shape[0]
        parts = [
            flat_features(named[name], space)
            if (name := ".".join(["obs", *path])) in named
            else torch.zeros(count, flatdim(space), device=inputs[0].device)
            for path, space in self.leaves
        ]
        features = torch.cat(parts, -1)
        carried: dict[str, Tensor] = {name: named[name] for name in ("state", "prev_reward") if name in named}
        if paths := self.policy.spec.mask_paths:
            carried["obs_mask"] = torch.cat([named[".".join(["obs", *path])].flatten(1) != 0 for path in paths], -1)
        elif MASK_KEY in named:
            carried["obs_mask"] = named[MASK_KEY]
        noise = features.new_zeros(features.shape[0], self.actions.size)
        decision = self.policy.decide(self.policy.act.inputs_with(features, noise, carried))
        actions = [decision["action"]]
        if isinstance(self.actions, HybridHead):
            actions = [piece.long() if part.options else piece for part, piece in self.actions.in_env_shapes(*actions)]
        return (*actions, *([decision["next_state"]] if "next_state" in decision else []))


def export_policy(policy: Any, path: Path) -> None:
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path} must end in .onnx, which is the format of an export. For torch, see load_policy.")
    import_extra("onnxscript", "export", "An export to ONNX")
    examples = {
        ".".join(["obs", *names]): np.zeros((2, *space.shape), np.float32 if space.dtype.kind == "f" else space.dtype)
        for names, space in leaves(policy.spec.observation_space)
        if not (names and names[0] in policy.unread)
    }
    if policy.carrier:
        examples |= policy.carrier.blank(2)
    if policy.act.needs_mask:
        examples[MASK_KEY] = np.ones((2, policy.actions.options), bool)
    actions = [".".join(["action", *leaf.path]) for leaf in leaves(policy.spec.action_space)]
    try:
        with _quiet(), torch.no_grad():
            program = torch.onnx.export(
                _Greedy(policy, list(examples)),
                (list(policy.runtime.batch(examples).values()),),
                input_names=list(examples),
                output_names=actions + ["next_state"] * bool(policy.carrier),
                dynamic_shapes=([{0: "batch"} for _ in examples],),
                dynamo=True,
                verbose=False,
            )
    except Exception as error:  # the exporter raises many kinds on a user's own model
        raise RunError(f"The policy cannot be exported to ONNX: {describe(error.__cause__ or error)[:400]}") from error
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update({"format_version": str(FORMAT_VERSION), "env": policy.spec.name})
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
