"""Prompts in the place of an env: groups of sampled completions to train on, and greedy ones to evaluate."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from ding.accel.runtime import Runtime
from ding.config.settings import REQUIRED, Section, setting
from ding.core.errors import InputError, RunError, describe
from ding.core.types import Batch, Columns
from ding.distributed import ranks
from ding.llm.advantages import is_tied
from ding.llm.config import GRPOConfig
from ding.llm.model import LanguageModel, Prompt
from ding.llm.policy import SCORE, GRPOPolicy, scored_rewards
from ding.llm.prompts import Row, read_prompts
from ding.reward_model.mixer import Mixer
from ding.utils.log import logger
from ding.utils.seeding import stream
from ding.worker.sources import Source


@dataclass(frozen=True, kw_only=True)
class PromptsConfig(Section):
    """For the policy types `grpo` and `drgrpo`, which need no `env.type`."""

    prompts: Any = setting(
        "prompts", REQUIRED, "A JSONL, CSV or Parquet file, an iterable, or a function that returns one."
    )
    eval_prompts: Any = setting(
        "eval_prompts", None, "Prompts to evaluate on, in any form that `prompts` takes. None holds out some of those."
    )
    held_out: int = setting(
        "n_evaluator_episode",
        64,
        "Without `eval_prompts`, how many prompts are held out, up to a fifth of them.",
        at_least=1,
    )
    holds_out: bool = setting(
        "hold_out_eval_prompts", True, "Train on no prompt that is evaluated, even if `prompts` has it too."
    )
    column: str | None = setting("prompt_column", None, "The column of prompts. None is `prompt` or `messages`.")
    template: str | None = setting("template", None, "Text to put round each plain-text prompt, which is `{prompt}`.")
    system_prompt: str | None = setting(
        "system_prompt", None, "The system message for each chat that has none. It turns on `chat`."
    )
    chat: bool = setting("chat", False, "Make each plain-text prompt a user's message in the model's chat template.")
    max_prompt_length: int = setting(
        "max_prompt_length", 512, "The most tokens in a prompt. A longer one is an error.", at_least=1
    )
    stop_value: float = setting("stop_value", 1e10, "Training stops once the held-out mean reward reaches this.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "chat", self.chat or self.system_prompt is not None)

    def problems(self) -> list[str]:
        return ["template must hold {prompt}."] * (self.template is not None and "{prompt}" not in self.template)

    def _read(self, given: Any, key: str) -> list[Row]:
        return [row._replace(prompt=self._framed(row.prompt)) for row in read_prompts(given, key, self.column)]

    def _framed(self, prompt: Prompt) -> Prompt:
        if isinstance(prompt, str) and self.template:
            prompt = self.template.replace("{prompt}", prompt)
        if self.system_prompt is None:
            return prompt
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return [{"role": "system", "content": self.system_prompt}] * (messages[0]["role"] != "system") + messages

    def without_python_rows(self) -> Self:
        """For saving: prompts that were given in Python are not copied into every checkpoint."""
        given = {name: getattr(self, name) for name in ("prompts", "eval_prompts")}
        noted = {k: "<given in Python>" for k, v in given.items() if isinstance(v, Iterable) and not isinstance(v, str)}
        return replace(self, **noted)  # type: ignore[arg-type]

    def read(self) -> tuple[list[Row], list[Row]]:
        """The rows to train on, and those held out. The split is the same for every seed."""
        rows = self._read(self.prompts, "env.prompts")
        if self.eval_prompts is not None:
            held = self._read(self.eval_prompts, "env.eval_prompts")
        else:
            chosen = np.random.default_rng(0).permutation(len(rows))[: min(self.held_out, max(len(rows) // 5, 1))]
            held = [rows[index] for index in sorted(chosen)]
        wording = _wording if self.holds_out else str
        texts = {wording(row.prompt) for row in held}
        unseen = [row for row in rows if wording(row.prompt) not in texts]
        if not self.holds_out and (self.eval_prompts is not None or not unseen):
            return rows, held
        if not unseen:
            raise InputError(
                "Every prompt of env.prompts is held out for evaluation, so none is left to train on. Give more, or "
                "set env.hold_out_eval_prompts=False to be evaluated on what is trained on."
            )
        return unseen, held


def _wording(prompt: Prompt) -> str:
    """Two prompts are the same if they differ only in white space, or in being plain text or a chat."""
    texts = [prompt] if isinstance(prompt, str) else [message["content"] for message in prompt]
    return " ".join(" ".join(texts).split())


class Encoded(NamedTuple):
    row: Row
    ids: list[int]


def encode(rows: Sequence[Row], model: LanguageModel, config: PromptsConfig, budget: int) -> list[Encoded]:
    encoded = []
    for row in rows:
        try:
            ids = model.encode(row.prompt)
        except Exception as error:  # a chat template may raise anything
            raise InputError(f"{row.place} cannot be encoded for {model.name}: {describe(error)[:300]}") from error
        if len(ids) > config.max_prompt_length:
            raise InputError(
                f"{row.place} has {len(ids)} tokens, over env.max_prompt_length={config.max_prompt_length}."
            )
        if model.context and len(ids) + budget > model.context:
            raise InputError(
                f"{row.place} has {len(ids)} tokens. With policy.collect.max_completion_length={budget}, "
                f"that is over the {model.context} positions of {model.name}."
            )
        encoded.append(Encoded(row, ids))
    return encoded


def complete(model: LanguageModel, prompts: Sequence[Encoded], rng: np.random.Generator | None) -> Columns:
    """One completion of each, [row, ...]. `row` and `completion`, the text, hold objects."""
    prompt_ids, found, texts = model.complete([prompt.ids for prompt in prompts], rng)
    if not found.logps.isfinite().all():
        raise RunError(f"The logits of {model.name} are not finite. Try a lower learning rate.")
    tensors = {
        "prompt_ids": prompt_ids,
        "completion_ids": found.ids,
        "completion_mask": found.mask,
        "logps": found.logps,
        "length": found.mask.sum(1),
        "is_cut": ~torch.isin(found.ids, found.ids.new_tensor(model.end_ids)).logical_and(found.mask).any(1),
    }
    objects: dict[str, list[Any]] = {"row": [prompt.row for prompt in prompts], "completion": texts}
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()} | {
        name: np.fromiter(values, object) for name, values in objects.items()
    }


def _numbers(steps: Columns, runtime: Runtime) -> Batch:
    return runtime.batch(steps, [name for name, column in steps.items() if column.dtype != object])


class PromptSource(Source):
    """A completion is one env step. Each pass over the prompts has its own order, so its state is the clock."""

    def __init__(
        self, prompts: Sequence[Encoded], model: LanguageModel, config: GRPOConfig, runtime: Runtime, mixer: Mixer
    ) -> None:
        super().__init__()
        self._mixer = mixer
        self._prompts, self._model, self._config, self._runtime = prompts, model, config, runtime
        self._rng = runtime.rng("sampling")

    def collect(self) -> Columns:
        steps = self._groups(self._config.n_prompts)
        steps = self._without_ties(steps) if self._config.resamples else steps
        if self._config.mask_cut:
            steps["completion_mask"] &= ~steps["is_cut"][:, None]
        return steps

    def _without_ties(self, steps: Columns) -> Columns:
        """DAPO's dynamic sampling (Yu et al., 2025). Groups that are still tied after the last try stay."""
        size, annotate = self._config.num_generations, self._mixer.annotator()
        steps = annotate(steps)
        for _ in range(self._config.resamples):
            tied = is_tied(scored_rewards(self._mixer.score(_numbers(steps, self._runtime))).view(-1, size))
            if not (rows := tied.cpu().numpy().repeat(size)).any():
                break
            fresh = annotate(self._groups(int(rows.sum()) // size))
            width = max(part["prompt_ids"].shape[1] for part in (steps, fresh))
            for part in (steps, fresh):
                missing = (0, 0), (width - part["prompt_ids"].shape[1], 0)
                part["prompt_ids"] = np.pad(part["prompt_ids"], missing, constant_values=self._model.pad_id)
            for name, column in steps.items():
                column[rows] = fresh[name]
        return steps

    def _groups(self, groups: int) -> Columns:
        runtime, size, count = self._runtime, self._config.num_generations, len(self._prompts)
        turns = runtime.clock.env_step // size + np.arange(groups)
        places = [divmod(turn, count) for turn in (turns * ranks.place.size + ranks.place.rank).tolist()]
        orders = {epoch: stream(runtime.seed, f"prompts {epoch}").permutation(count) for epoch in dict(places)}
        chosen = [self._prompts[orders[epoch][place]] for epoch, place in places for _ in range(size)]
        steps = complete(self._model, chosen, self._rng)
        runtime.clock.env_step += len(chosen)
        runtime.timer.lap("act")
        return steps


class LatestGroups:
    """The replay: one round, drawn once."""

    ready = True

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.steps: Columns = {}

    def add(self, steps: Columns) -> None:
        self.steps = steps

    def view(self) -> None:
        """Completions are not an env's steps, and nothing that scores them is trained."""

    def draws(self) -> Iterator[Batch]:
        yield _numbers(self.steps, self._runtime)

    def update_priorities(self, window: Batch, metrics: Batch) -> None:
        """It has none."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A round is replaced before it is drawn from again."""


class HeldOut:
    """Evaluates greedily, and keeps what the model said, for the logs."""

    SHOWN, KEPT = 3, 100

    def __init__(self, prompts: Sequence[Encoded], policy: GRPOPolicy, mixer: Mixer) -> None:
        size = policy.config.n_prompts * policy.config.num_generations  # as many at once as a round samples
        self._batches = [prompts[start : start + size] for start in range(0, len(prompts), size)]
        self._model, self._mixer, self._runtime = policy.language_model, mixer, policy.runtime
        self._means: dict[str, float] = {}
        self._samples: list[dict[str, Any]] = []

    def evaluate(self) -> list[float]:
        """The reward of each prompt that a function could score."""
        parts = [self._mixer.annotator()(complete(self._model, batch, None)) for batch in self._batches]
        names = [name for name in parts[0] if name.startswith(SCORE) or name in ("row", "completion")]
        steps = {name: np.concatenate([part[name] for part in parts]) for name in names}
        rewards = scored_rewards(self._mixer.score(_numbers(steps, self._runtime))).cpu().numpy()
        if np.isnan(rewards).all():
            raise RunError("No reward function gave a score for any held-out prompt.")
        scores = {
            name.removeprefix(SCORE): column[~np.isnan(column)]
            for name, column in steps.items()
            if name.startswith(SCORE)
        }
        self._means = {f"{name}/held_out_mean": float(column.mean()) for name, column in scores.items() if len(column)}
        self._samples = [
            {"prompt": row.prompt, "completion": text, "reward": None if np.isnan(reward) else float(reward)}
            for row, text, reward in zip(steps["row"][: self.KEPT], steps["completion"], rewards, strict=False)
        ]
        for sample in self._samples[: self.SHOWN]:
            logger.info("%.200r -> %.200r: %s", *sample.values())
        return rewards[~np.isnan(rewards)].tolist()

    def __call__(self, window: Batch) -> dict[str, float]:
        return self._means

    def summary(self) -> dict[str, object]:
        return {"samples": self._samples}
