"""GRPO beside TRL's GRPOTrainer: steps a second, peak memory, and the loss on one fixed batch.

python -m benchmarks.versus_trl

Both train all weights of SmolLM2-135M-Instruct in float32, with beta 0.04, on 2 chat prompts a step, 8 completions each
of up to 16 tokens. The reward is a checksum of the text, so that no group is tied. For RLOO, each side turns the same
rewards into advantages, and the figure is the norm of its gradient on the fixed batch.
"""

import json
import resource
import sys
import tempfile
import time
import zlib
from types import SimpleNamespace
from typing import Any

import torch

from benchmarks.peers import measured, row

MODEL, PROMPTS, GROUP, BUDGET, STEPS, BETA = "HuggingFaceTB/SmolLM2-135M-Instruct", 2, 8, 16, 4, 0.04
ROWS = [{"prompt": [{"role": "user", "content": f"Tell me about the number {n}."}]} for n in range(10, 50)]
LOSSES = {"grpo": "sequence-mean-token-mean", "bnpo": "token-mean", "dr_grpo": "sequence-mean-token-scale"}
RLOO_REWARDS = [1.0, 2.0, 6.0, 0.5]
moments: list[float] = []


def checksum(prompts: list[Any], completions: list[Any], **_: Any) -> list[float]:
    """It is called once a step on both sides, so it also keeps the time."""
    if len(completions) == PROMPTS * GROUP:
        moments.append(time.perf_counter())
    return [zlib.crc32(str(completion).encode()) / 2**32 for completion in completions]


def fixed_batch() -> dict[str, torch.Tensor]:
    """Unequal prompts and completions. The model's own log-probabilities of such tokens are near -13."""
    generator = torch.Generator().manual_seed(0)
    prompt_mask = (torch.arange(6) >= torch.tensor([[0], [0], [3], [3]])).long()
    return {
        "prompt_ids": torch.randint(100, 900, (4, 6), generator=generator) * prompt_mask,
        "prompt_mask": prompt_mask,
        "completion_ids": torch.randint(100, 900, (4, BUDGET), generator=generator),
        "completion_mask": (torch.arange(BUDGET) < torch.tensor([[2], [9], [5], [BUDGET]])).long(),
        "advantages": torch.tensor([1.0, -1, 0.5, -0.5]),
        "old_per_token_logps": torch.randn(4, BUDGET, generator=generator) - 10,
        "ref_per_token_logps": torch.randn(4, BUDGET, generator=generator) - 13,
    }


def gradient_norm(loss: torch.Tensor, model: Any) -> float:
    return torch.nn.utils.get_total_norm(torch.autograd.grad(loss, list(model.parameters()))).item()


def run_ding(folder: str) -> dict[str, float]:
    from ding.entry import serial_pipeline_llm
    from ding.llm import GRPOConfig, function_registry

    policy = dict(model=dict(name=MODEL), num_generations=GROUP, beta=BETA, learn=dict(learning_rate=0))
    policy["collect"] = dict(n_prompts=PROMPTS, max_completion_length=BUDGET)
    main = dict(exp_name=folder, env=dict(prompts=ROWS, n_evaluator_episode=1), policy=policy, reward_model=checksum)
    model = serial_pipeline_llm((main, dict(policy=dict(type="grpo"))), max_train_iter=STEPS + 1).model
    loss, example = function_registry.get_policy_loss_fn("grpo"), SimpleNamespace(**fixed_batch())
    configs = {name: GRPOConfig(beta=BETA, epsilon_high=0.28, loss_agg_mode=mode) for name, mode in LOSSES.items()}
    with torch.no_grad():
        losses = {name: loss(model, example, config, 0, 2)[0].item() for name, config in configs.items()}
        losses["gspo"] = function_registry.get_policy_loss_fn("gspo")(model, example, configs["grpo"], 0, 2)[0].item()
    example.advantages = torch.as_tensor(function_registry.get_advantage_estimator("rloo")(RLOO_REWARDS, 4))
    example.old_per_token_logps = None
    summed = loss(model, example, GRPOConfig(beta=0, loss_agg_mode="seq-mean-token-sum"), 0, 2)[0]
    return losses | {"rloo": gradient_norm(summed, model)}


def rloo_of_trl(trainer: Any) -> float:
    from trl import RLOOConfig, RLOOTrainer

    plain = dict(bf16=False, use_cpu=True, gradient_checkpointing=False, report_to="none")
    sizes = dict(per_device_train_batch_size=4, num_generations=4, max_completion_length=2)
    arguments = RLOOConfig(trainer.args.output_dir, beta=0, **plain, **sizes)
    rloo = RLOOTrainer(
        trainer.model, lambda **_: RLOO_REWARDS, arguments, trainer.train_dataset, None, trainer.processing_class
    )
    batch = fixed_batch() | {"advantages": rloo._generate_and_score_completions(ROWS[:1] * 4)["advantages"]}
    ids, mask = (torch.cat([batch[f"prompt_{part}"], batch[f"completion_{part}"]], 1) for part in ("ids", "mask"))
    logps = rloo._get_per_token_logps_and_entropies(rloo.model, ids, mask, BUDGET)[0].detach()
    batch["old_logps"] = (logps * batch["completion_mask"]).sum(1)
    return gradient_norm(rloo.compute_loss(rloo.model, batch), rloo.model)


def run_trl(folder: str) -> dict[str, float]:
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    arguments = GRPOConfig(
        folder,
        model_init_kwargs={"dtype": "float32"},
        per_device_train_batch_size=PROMPTS * GROUP,
        num_generations=GROUP,
        max_completion_length=BUDGET,
        max_steps=STEPS + 1,
        beta=BETA,
        epsilon_high=0.28,
        loss_type="grpo",
        learning_rate=0,
        use_bias_correction_kl=False,  # its default multiplies the KL term by the ratio
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=True,
        save_strategy="no",
        report_to="none",
    )
    trainer = GRPOTrainer(MODEL, checksum, arguments, Dataset.from_list(ROWS))
    trainer.train()
    losses = {}
    for trainer.loss_type in LOSSES:
        with torch.no_grad():
            losses[trainer.loss_type] = trainer.compute_loss(trainer.model.eval(), fixed_batch()).item()
    trainer.loss_type, trainer.importance_sampling_level = "grpo", "sequence"
    with torch.no_grad():
        losses["gspo"] = trainer.compute_loss(trainer.model, fixed_batch()).item()
    return losses | {"rloo": rloo_of_trl(trainer)}


if __name__ == "__main__" and sys.argv[1:]:
    with tempfile.TemporaryDirectory() as scratch:
        found = {"ding": run_ding, "trl": run_trl}[sys.argv[1]](scratch)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"speed": (STEPS - 1) / (moments[-1] - moments[1]), "megabytes": peak, **found}))
elif __name__ == "__main__":
    names = *LOSSES, "gspo", "rloo"
    row("Side", "Steps/s", "Peak MB", *names, header=True)
    for side in ("ding", "trl"):
        run = measured(side, "benchmarks.versus_trl")
        row(side, f"{run['speed']:.3f}", f"{run['megabytes']:.0f}", *(f"{run[name]:.6f}" for name in names))
