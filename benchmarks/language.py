"""Trains configs/arithmetic_drgrpo.py, and tells how much of the gain is the answer's format alone.

python -m benchmarks.language [--seeds 3] [drgrpo] [grpo] [control]

The untrained model is also judged leniently: it gets 48 tokens and no stop tokens, and is right if its first number is,
or its last, or any that follows "=" or "is". What that adds is the most that a better format could explain.
The control is paid for any number, right or wrong.
"""

import json
import re
import tempfile
import time
from pathlib import Path

import click
import torch

from ding.config.files import load_pair
from ding.entry import serial_pipeline_llm
from ding.llm import GRPOConfig
from ding.llm.model import LanguageModel
from dizoo.toy.arithmetic import held_out_sums

CONFIG = Path(__file__).parents[1] / "configs" / "arithmetic_drgrpo.py"
VARIANTS = ("drgrpo", "grpo", "control")


def lenient_accuracy(name: str) -> float:
    model = LanguageModel(GRPOConfig(name=name, beta=0, max_completion_length=48), torch.device("cpu"))
    rows = held_out_sums()
    texts = model.complete([model.encode(row["prompt"]) for row in rows], None)[2]
    numbers = [re.findall(r"\d+", text) for text in texts]
    offered = [
        said[:1] + said[-1:] + re.findall(r"(?:=|is) *(\d+)", text) for said, text in zip(numbers, texts, strict=True)
    ]
    return sum(str(row["answer"]) in said for row, said in zip(rows, offered, strict=True)) / len(rows)


def train(variant: str, seed: int) -> tuple[list[float], float]:
    """Held-out accuracy at each evaluation, and the minutes that the run took."""
    main, create = load_pair(CONFIG)
    create["policy"]["type"] = "grpo" if variant == "grpo" else "drgrpo"
    if variant == "control":
        main["reward_model"] = [main["reward_model"] | {"weight": 0}, dict(type="regex", pattern=r"^ ?\d+$")]
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        serial_pipeline_llm((main | {"exp_name": folder}, create), seed)
        evaluations = json.loads(Path(folder, "history.json").read_text())["evaluations"]
    return [row["numeric/held_out_mean"] for row in evaluations], (time.perf_counter() - started) / 60


@click.command(help=__doc__)
@click.argument("variants", nargs=-1, type=click.Choice(VARIANTS))
@click.option("--first-seed", default=0)
@click.option("--seeds", default=1, show_default=True)
@click.option("--lenient/--no-lenient", default=True)
def main(variants: tuple[str, ...], first_seed: int, seeds: int, lenient: bool) -> None:
    print("| Variant | Seed | Before | After | Minutes |\n" + "|---" * 5 + "|")
    if lenient:
        print(
            f"| untrained, leniently | | {lenient_accuracy(load_pair(CONFIG)[0]['policy']['model']['name']):.0%} | | |"
        )
    for variant in variants or VARIANTS:
        for seed in range(first_seed, first_seed + seeds):
            (before, *_, after), minutes = train(variant, seed)
            print(f"| {variant} | {seed} | {before:.0%} | {after:.0%} | {minutes:.1f} |", flush=True)


if __name__ == "__main__":
    main()
