"""Trains configs/arithmetic_drgrpo.py, and tells how much of the gain is the answer's format alone.

python -m benchmarks.language [--seeds 3] [drgrpo] [grpo] [control] [resampling]

The untrained model is also judged leniently: it gets 48 tokens and no stop tokens, and is right if its first number is,
or its last, or any that follows "=" or "is". What that adds is the most that a better format could explain.
The control's rewards are shuffled within each group. `resampling` is Dr. GRPO with its tied groups drawn again, for as
long as plain Dr. GRPO took. More sums are held out than in the config, so that accuracy is measured more finely.
"""

import re
import tempfile
import time
import zlib
from pathlib import Path

import click
import numpy as np
import torch

from benchmarks.peers import row
from ding.config.files import load_pair
from ding.entry import Trainer
from ding.llm import GRPOConfig
from ding.llm.model import LanguageModel
from dizoo.toy.arithmetic import held_out_sums, sums

CONFIG = Path(__file__).parents[1] / "configs" / "arithmetic_drgrpo.py"
VARIANTS = ("drgrpo", "grpo", "control", "resampling")
HELD_OUT_PAIRS, ACCURACY = 100, "numeric/held_out_mean"


def lenient_accuracy(name: str) -> float:
    model = LanguageModel(GRPOConfig(name=name, beta=0, max_completion_length=48), torch.device("cpu"))
    rows = held_out_sums(HELD_OUT_PAIRS)
    texts = model.complete([model.encode(item["prompt"]) for item in rows], None)[2]
    numbers = [re.findall(r"\d+", text) for text in texts]
    offered = [
        said[:1] + said[-1:] + re.findall(r"(?:=|is) *(\d+)", text) for said, text in zip(numbers, texts, strict=True)
    ]
    return sum(str(item["answer"]) in said for item, said in zip(rows, offered, strict=True)) / len(rows)


def shuffled(prompts: list[str], completions: list[str], answer: list[int]) -> list[float]:
    """The true rewards of each prompt's completions, in a random order."""
    firsts = [re.findall(r"\d+", text)[:1] for text in completions]
    rewards = np.array([first == [str(right)] for first, right in zip(firsts, answer, strict=True)], float)
    rng = np.random.default_rng(zlib.crc32("".join(completions).encode()))
    for prompt in dict.fromkeys(prompts):
        group = np.array(prompts) == prompt
        rewards[group] = rng.permutation(rewards[group])
    return rewards.tolist()


def train(variant: str, seed: int, seconds: float | None, precision: str) -> tuple[float, float, int, float]:
    """Held-out accuracy before and after, the updates, and the CPU seconds. With `seconds` it trains for that long."""
    main, create = load_pair(CONFIG)
    main["env"] = dict(prompts=sums(HELD_OUT_PAIRS), eval_prompts=held_out_sums(HELD_OUT_PAIRS))
    main["policy"]["eval"]["evaluator"]["eval_freq"] = 10**9
    main["policy"]["model"]["precision"] = precision
    create["policy"]["type"] = "grpo" if variant == "grpo" else "drgrpo"
    if variant == "control":
        main["reward_model"] = [main["reward_model"] | {"weight": 0}, shuffled]
    if variant == "resampling":
        main["policy"]["collect"]["resample_tied_groups"] = 2
    with tempfile.TemporaryDirectory() as folder, Trainer((main | {"exp_name": folder}, create), seed) as trainer:
        before, started = trainer.evaluate()[ACCURACY], time.process_time()
        while time.process_time() - started < seconds if seconds else trainer.train_iter < main["max_train_iter"]:
            trainer.step()
        spent = time.process_time() - started
        return before, trainer.evaluate()[ACCURACY], trainer.train_iter, spent


@click.command(help=__doc__)
@click.argument("variants", nargs=-1, type=click.Choice(VARIANTS))
@click.option("--first-seed", default=0)
@click.option("--seeds", default=3, show_default=True)
@click.option("--lenient/--no-lenient", default=True)
@click.option("--precision", default="float32", type=click.Choice(["float32", "bfloat16"]), show_default=True)
def main(variants: tuple[str, ...], first_seed: int, seeds: int, lenient: bool, precision: str) -> None:
    chosen = [variant for variant in VARIANTS if variant in (variants or VARIANTS)]
    if "resampling" in chosen and "drgrpo" not in chosen:
        raise click.UsageError("resampling gets the time that drgrpo took, so name both.")
    row("Variant", "Seed", "Before", "After", "Updates", "Minutes", header=True)
    if lenient:
        accuracy = lenient_accuracy(load_pair(CONFIG)[0]["policy"]["model"]["name"])
        row("untrained, leniently", "", f"{accuracy:.0%}", "", "", "")
    for seed in range(first_seed, first_seed + seeds):
        took: dict[str, float] = {}
        for variant in chosen:
            budget = took["drgrpo"] if variant == "resampling" else None
            before, after, updates, took[variant] = train(variant, seed, budget, precision)
            row(variant, seed, f"{before:.0%}", f"{after:.0%}", updates, f"{took[variant] / 60:.1f}")


if __name__ == "__main__":
    main()
