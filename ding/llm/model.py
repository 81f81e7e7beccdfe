"""A causal LM with its tokenizer: loading, adapters, precision and export. The only user of transformers and peft."""

import copy
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ding.core.errors import InputError, describe
from ding.core.fingerprints import digest
from ding.llm.causal import Completions, any_shape_attention, sample, set_training
from ding.llm.config import GRPOConfig
from ding.utils.extras import import_extra
from ding.utils.files import user_path
from ding.utils.log import has_terminal

Prompt = str | list[dict[str, Any]]
"""Plain text, or chat messages."""


def _library(name: str) -> Any:
    return import_extra(name, "llm", "A language model")


def pretrained(kind: str, name: str | None, key: str = "policy.model.name", **options: Any) -> Any:
    if not name:
        raise InputError("policy.model.name is missing. It is a causal LM's name on the hub, or its folder.")
    loader, folder = getattr(_library("peft" if "Peft" in kind else "transformers"), kind), user_path(name)
    if not has_terminal():
        _library("transformers").logging.disable_progress_bar()
    source = str(folder.absolute()) if folder.is_dir() else name  # peft looks up a relative folder on the hub too
    try:
        return loader.from_pretrained(source, trust_remote_code=False, **options)
    except Exception as error:  # the hub's client and each model's loader have kinds of their own
        raise InputError(f"{key} is {name!r}, which cannot be loaded: {describe(error)[:400]}") from error


class LanguageModel:
    """Its state is the weights that are trained: with LoRA, the adapters alone."""

    def __init__(
        self, config: GRPOConfig, device: torch.device, network: Any = None, tokenizer: Any = None, chat: bool = False
    ) -> None:
        self._config, self.device, self._chat = config, device, chat
        self.name = config.name or getattr(network, "name_or_path", None) or type(network).__name__
        fast_half = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self._half = config.precision == "bfloat16" or (config.precision == "auto" and fast_half)
        if network is None and config.name and (user_path(config.name) / "adapter_config.json").is_file():
            network = pretrained(
                "AutoPeftModelForCausalLM", config.name, dtype=torch.bfloat16 if self._half else torch.float32
            )
            has_own = (user_path(config.name) / "tokenizer_config.json").is_file()
            tokenizer = tokenizer or pretrained("AutoTokenizer", config.name if has_own else network.name_or_path)
        if tokenizer is None:
            tokenizer = pretrained("AutoTokenizer", config.name or getattr(network, "name_or_path", None))
        if network is None:
            dtype = torch.bfloat16 if self._half and config.lora_rank else torch.float32
            network = pretrained("AutoModelForCausalLM", config.name, dtype=dtype)
        self.tokenizer, self.end_ids = tokenizer, self._end_ids(network, tokenizer)
        self.pad_id: int = next(i for i in (tokenizer.pad_token_id, *self.end_ids, 0) if i is not None)
        self.vocabulary: int = network.get_input_embeddings().num_embeddings
        self.context: int | None = getattr(network.config, "max_position_embeddings", None)

        self._has_adapters = hasattr(network, "disable_adapter")
        if not self._has_adapters and getattr(network, "_hf_peft_config_loaded", False):
            raise InputError(
                f"{self.name} has an adapter that transformers loaded, which cannot be trained in that form. Name the "
                "adapter's folder in policy.model.name, or load it with peft.AutoPeftModelForCausalLM for model=."
            )
        if not self._has_adapters and any(hasattr(module, "lora_A") for module in network.modules()):
            raise InputError(
                "model holds the adapters of an earlier run. Pass that run's policy.model, or load it anew."
            )
        came_adapted = self._has_adapters
        if came_adapted and not any(weight.requires_grad for weight in network.parameters()):
            network.set_adapter(network.active_adapter, inference_mode=False)  # peft loads adapters frozen
        if config.lora_rank and not self._has_adapters:
            network, self._has_adapters = self._adapted(network), True
        self.network = set_training(network.to(device), False)
        self.trained = {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}
        for weight in self.trained.values():
            weight.data = weight.data.float()  # a step of 1e-6 is below bfloat16's resolution
        if not self.trained:
            raise InputError(f"Every weight of {self.name} is frozen. Unfreeze some, or set policy.model.lora.rank.")
        self._first_adapters = [weight.detach().clone() for weight in self.trained.values()] if came_adapted else []
        needs_copy = config.beta and not self._has_adapters
        self._frozen = copy.deepcopy(self.network).requires_grad_(False) if needs_copy else None
        if device.type == "cuda" if config.gradient_checkpointing is None else config.gradient_checkpointing:
            _recompute_layers(self.network)

    @cached_property
    def base_digest(self) -> list[str]:
        """Of the weights that are not trained, and so are in no checkpoint. It is the same in either precision."""
        frozen = (weight for weight in self.network.parameters() if not weight.requires_grad)
        return [
            digest(weight.detach().to("cpu", torch.bfloat16).reshape(-1).view(torch.uint8).numpy() for weight in frozen)
        ]

    def encode(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str) and not self._chat:
            has_start = bool(self.tokenizer.bos_token) and prompt.startswith(self.tokenizer.bos_token)
            return self.tokenizer(prompt, add_special_tokens=not has_start)["input_ids"]
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        turn = "continue_final_message" if messages[-1]["role"] == "assistant" else "add_generation_prompt"
        return self.tokenizer.apply_chat_template(messages, return_dict=True, **{turn: True})["input_ids"]

    def keep_padding_apart(self, encoded: Sequence[Sequence[int]]) -> None:
        """Leading pads are masked, so the pad must be an id that no prompt starts with."""
        starts = {ids[0] for ids in encoded if ids}
        self.pad_id = next(i for i in (self.pad_id, *range(self.vocabulary)) if i not in starts and i < self.vocabulary)

    def complete(
        self, encoded: Sequence[Sequence[int]], rng: np.random.Generator | None
    ) -> tuple[Tensor, Completions, list[str]]:
        """The padded prompts, and their completions, also as text without the end token. Greedy without `rng`."""
        width = max(1, *map(len, encoded))
        prompts = torch.tensor([[self.pad_id] * (width - len(ids)) + list(ids) for ids in encoded], device=self.device)
        with self.precision():
            found = sample(self.network, prompts, self._config, self.pad_id, self.end_ids, rng)
        rows = zip(found.ids.tolist(), found.mask.sum(1).tolist(), strict=True)
        unsaid = {*self.end_ids, *(getattr(self.tokenizer, f"{name}_token_id") for name in ("pad", "bos", "unk"))}
        said = [[token for token in ids[:length] if token not in unsaid] for ids, length in rows]
        return prompts, found, [self.tokenizer.decode(ids) for ids in said]  # with special tokens such as <think>

    def precision(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16) if self._half else nullcontext()

    @contextmanager
    def reference(self) -> Iterator[Any]:
        """The model as it was before training. With adapters it needs no copy but theirs, if it came with them."""
        if not self._first_adapters:
            with torch.no_grad(), self.network.disable_adapter() if self._has_adapters else nullcontext():
                yield self.network if self._has_adapters else self._frozen
            return
        self._swap_adapters()
        try:
            with torch.no_grad():
                yield self.network
        finally:
            self._swap_adapters()

    def _swap_adapters(self) -> None:
        for index, weight in enumerate(self.trained.values()):
            weight.data, self._first_adapters[index] = self._first_adapters[index], weight.data

    def export(self, folder: Path) -> None:
        """With any adapters merged in. Each file is written to a draft folder, and then moved in."""
        draft = (folder if folder.is_dir() else folder.parent) / f".{folder.name}.draft"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            network = self.network
            if self._has_adapters:  # in bfloat16, much of what they add would be rounded away
                network = _copy_on_cpu(network).merge_and_unload()
            network.save_pretrained(draft)
            self.tokenizer.save_pretrained(draft)
            folder.mkdir(exist_ok=True)
            for file in draft.iterdir():
                if file.is_dir():
                    shutil.rmtree(folder / file.name, ignore_errors=True)
                file.replace(folder / file.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def state_dict(self) -> dict[str, Tensor]:
        return {name: weight.detach() for name, weight in self.trained.items()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, weight in self.state_dict().items():
            weight.copy_(state[name])

    def _end_ids(self, network: Any, tokenizer: Any) -> tuple[int, ...]:
        shipped = getattr(network.generation_config, "eos_token_id", None)
        ids = [tokenizer.eos_token_id, *(shipped if isinstance(shipped, list) else [shipped])]
        for text in self._config.stop_tokens:
            if len(tokens := tokenizer(text, add_special_tokens=False)["input_ids"]) != 1:
                raise InputError(f"policy.collect.stop_tokens holds {text!r}, which is {len(tokens)} tokens, not one.")
            ids += tokens
        return tuple(dict.fromkeys(i for i in ids if i is not None))

    def _adapted(self, network: Any) -> Any:
        peft, config = _library("peft"), self._config
        adapters = peft.LoraConfig(
            r=config.lora_rank,
            lora_alpha=config.lora_alpha or 2 * config.lora_rank,
            target_modules=list(config.lora_targets) or "all-linear",
        )
        try:
            return peft.get_peft_model(network, adapters)
        except ValueError as error:
            raise InputError(f"policy.model.lora does not fit {self.name}: {describe(error)}") from error


def _copy_on_cpu(network: Any) -> Any:
    """In float32. Each weight goes straight there, so that a GPU need not have room for a second model."""
    copies = {
        id(weight): torch.nn.Parameter(weight.detach().to("cpu", torch.float32, copy=True), weight.requires_grad)
        for weight in network.parameters()
    }
    return copy.deepcopy(network, copies).to("cpu", torch.float32)


def _recompute_layers(network: Any) -> None:
    """The library's own switch works only in training mode, which would turn dropout on."""
    network.recomputes_layers = True
    for layer in network.modules():
        if isinstance(layer, _library("transformers.modeling_layers").GradientCheckpointingLayer):
            layer.forward = partial(_recomputed, type(layer).forward, layer)


def _recomputed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)

    def again_alike(*inputs: Any) -> Any:
        with any_shape_attention():  # the backward pass must choose the kernel that the forward pass did
            return forward(*inputs, **kwargs)

    return checkpoint(again_alike, *args, use_reentrant=False)
