"""Forward passes of a Hugging Face causal LM: sampling completions, and scoring their tokens.

Prompts are padded on the left. Only leading pads are masked, since a chat template may use the same id inside a prompt.
"""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy, pad

from ding.llm.config import SamplingSettings

Cache = dict[str, Any]
"""A model's cache, by the name of its argument."""

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")  # by model, and by version of transformers
_PLAIN_LAYERS = ("DynamicLayer", "DynamicSlidingWindowLayer")  # others change state in place, which has no gradient
_WORTH_SHARING = 32  # prompt tokens saved: fewer do not pay for a second pass over the weights


class Completions(NamedTuple):
    """Each [row, budget]."""

    ids: Tensor
    mask: Tensor
    logps: Tensor  # at the sampling temperature, before top-k and top-p


def completion_mask(ids: Tensor, end_ids: Collection[int]) -> Tensor:
    """Up to the first end token, which is trained too."""
    ends = torch.isin(ids, ids.new_tensor(list(end_ids)))
    return ends.cumsum(-1) - ends.long() == 0


def token_logps(model: Any, prompt_ids: Tensor, completion_ids: Tensor, pad_id: int, temperature: float) -> Tensor:
    """Of each completion token, in float32. Equal rows are computed once, and so are equal prompts where that pays."""
    width = completion_ids.shape[1]
    rows, copies = torch.cat([prompt_ids, completion_ids], 1).long().unique(dim=0, return_inverse=True)
    (prompts, mask), completions = _trimmed(rows[:, :-width], pad_id), rows[:, -width:]
    distinct, owner = prompts.unique(dim=0, return_inverse=True)
    mask, context = pad(mask, (0, width - 1), value=1), completions[:, :-1]
    pays = prompts.numel() - distinct.numel() >= _WORTH_SHARING and not getattr(model, "recomputes_layers", False)
    with _without_dropout(model):
        if pays:
            logits, cache = _forward(model, *_trimmed(distinct, pad_id), 1, use_cache=True)
            if _layers(cache) and all(type(layer).__name__ in _PLAIN_LAYERS for layer in _layers(cache)):
                parts = [_picked(logits[owner], completions[:, :1], temperature)]
                if width > 1:
                    logits, _ = _forward(model, context, mask, width - 1, use_cache=True, **_selected(cache, owner))
                    parts.append(_picked(logits, completions[:, 1:], temperature))
                return torch.cat(parts, 1)[copies]
        logits, _ = _forward(model, torch.cat([prompts, context], 1), mask, width, use_cache=False)
        return _picked(logits, completions, temperature)[copies]


@torch.no_grad()
def sample(
    model: Any,
    prompt_ids: Tensor,
    settings: SamplingSettings,
    pad_id: int,
    end_ids: Collection[int],
    rng: np.random.Generator | None,
) -> Completions:
    """Greedy where `rng` is None.

    The cache has one node for each distinct text so far: a group starts as one, and a finished row has none.
    """
    shape, device = (len(prompt_ids), settings.max_completion_length), prompt_ids.device
    ids, logps = torch.full(shape, pad_id, device=device), torch.zeros(shape, device=device)
    draws = None if rng is None else torch.from_numpy(rng.random(shape)).to(device)
    distinct, node = prompt_ids.unique(dim=0, return_inverse=True)
    (inputs, mask), cache = _trimmed(distinct, pad_id), Cache()
    live, ends = torch.arange(shape[0], device=device), ids.new_tensor(list(end_ids))
    with _without_dropout(model):
        for t in range(shape[1]):
            logits, cache = _forward(model, inputs, mask, 1, use_cache=True, **cache)
            choices = (logits[:, 0].float() / settings.temperature).log_softmax(-1)
            token = choices.argmax(-1)[node] if draws is None else _drawn(choices, node, draws[live, t], settings)
            ids[live, t], logps[live, t] = token, choices[node, token]
            goes_on = ~torch.isin(token, ends)
            if not len(live := live[goes_on]):
                break
            branches, node = torch.stack([node, token], 1)[goes_on].unique(dim=0, return_inverse=True)
            parents, earlier, inputs = branches[:, 0], inputs, branches[:, 1:]
            if not any(hasattr(layer, "keys") for layer in _layers(cache)):  # without attention, it reads all again
                inputs, cache = torch.cat([earlier[parents], inputs], 1), {}
            elif not parents.equal(torch.arange(len(mask), device=device)):
                cache = _selected(cache, parents)
            mask = pad(mask[parents], (0, 1), value=1)
    return Completions(ids, completion_mask(ids, end_ids), logps)


def _drawn(logps: Tensor, node: Tensor, uniform: Tensor, settings: SamplingSettings) -> Tensor:
    """A token for each row, from its node's distribution."""
    weights = logps.exp()
    if 0 < settings.top_k < weights.shape[1]:
        weights = weights * (logps >= logps.topk(settings.top_k).values[:, -1:])
    if settings.top_p < 1:
        ranked, order = weights.sort(descending=True)
        kept = ranked.cumsum(1) - ranked < settings.top_p * ranked.sum(1, keepdim=True)
        weights = weights.scatter(1, order, ranked * kept)
    sums = weights.cumsum(1, dtype=torch.float64)[node]
    return torch.searchsorted(sums, uniform[:, None] * sums[:, -1:], right=True)[:, 0].clamp(max=sums.shape[1] - 1)


def _trimmed(prompts: Tensor, pad_id: int | None) -> tuple[Tensor, Tensor]:
    """Less the columns that are all padding, with their attention mask. An empty prompt keeps one pad."""
    mask = (prompts != (-1 if pad_id is None else pad_id)).cumsum(1) > 0
    mask[:, -1] = True
    longest = int(mask.sum(1).max())
    return prompts[:, -longest:], mask[:, -longest:].long()


def any_shape_attention() -> AbstractContextManager[Any]:
    """Every kernel but cuDNN's, which makes a new plan for each shape. Here nearly every pass has a new one."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def _forward(model: Any, ids: Tensor, mask: Tensor, keep: int, **options: Any) -> tuple[Tensor, Cache]:
    """The logits of the last `keep` positions, and the cache. `mask` covers cached positions too."""
    positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
    # A count would give the output layer a slice, which torch multiplies by a frozen weight one row at a time.
    last = torch.arange(ids.shape[1] - keep, ids.shape[1], device=ids.device)
    with any_shape_attention():
        output = model(input_ids=ids, attention_mask=mask, position_ids=positions, logits_to_keep=last, **options)
    return output.logits[:, -keep:], {name: part for name, part in output.items() if name in _CACHE_NAMES}


def _layers(cache: Cache) -> list[Any]:
    return [layer for past in cache.values() for layer in getattr(past, "layers", ())]


def _selected(cache: Cache, rows: Tensor) -> Cache:
    (past,) = cache.values()
    past.reorder_cache(rows)
    return cache


def _picked(logits: Tensor, ids: Tensor, temperature: float) -> Tensor:
    scaled = logits.float() if temperature == 1 else logits.float() / temperature
    return -cross_entropy(scaled.flatten(0, 1), ids.flatten(), reduction="none").view(ids.shape)


@contextmanager
def _without_dropout(model: Any) -> Iterator[None]:
    """With dropout, the policy that is scored would not be the one that sampled."""
    if not model.training:
        yield
        return
    try:
        set_training(model, False)
        yield
    finally:
        set_training(model, True)


def set_training(model: Any, mode: bool) -> Any:
    """The library's own `eval` may also swap in kernels for inference, which have no backward pass."""
    for module in model.modules():
        module.training = mode
    return model
