"""Advantages, sampling and the loss, against values worked out by hand and a slow reference."""

import math
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from ding.accel.runtime import Runtime
from ding.llm import DrGRPOConfig, GRPOConfig, function_registry
from ding.llm.causal import completion_mask, sample, token_logps
from ding.llm.config import AggregationMode
from ding.llm.loss import Example, aggregate
from ding.llm.model import LanguageModel
from ding.llm.policy import GRPOPolicy
from tests.llm.tiny import END, PAD, gpt2, llama, tokenizer

REWARDS = [0.57450044, 0.09968603, 0.7419659, 0.8941783, 0.59656656, 0.45325184]
MODES = get_args(AggregationMode)
loss_of = function_registry.default_registry.get("policy_loss_fn", "grpo")


@pytest.mark.parametrize("given", [REWARDS, np.float32([REWARDS]), torch.tensor([REWARDS])])
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (GRPOConfig(), [0.307498, -1.117636, 0.810138, 1.094526, -0.228671, -0.865855]),
        (DrGRPOConfig(), [0.10245, -0.372365, 0.269915, 0.246179, -0.051432, -0.194747]),
    ],
)
def test_advantages(config, expected, given):
    found = function_registry.get_advantage_estimator(config.advantage_estimator)(rewards=given, num_generations=3)
    assert tuple(found.shape) == np.shape(given)
    assert found.flatten().tolist() == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(("name", "size"), [("drgrpo", 1), ("grpo", 0.5**0.5)])
def test_unscored_completions_and_tied_groups_have_no_advantage(name, size):
    rewards = [1, 3, None, 0.1, 0.1, 0.1, None, None, None, None, 5, None]
    found = function_registry.get_advantage_estimator(name)(rewards, 3)
    assert found[:2] == pytest.approx([-size, size], abs=1e-5)
    assert not found[2:].any()


def test_a_variant_is_a_choice_of_names_and_a_group_has_two_or_more():
    config = DrGRPOConfig(beta=0.1)
    names = config.algo_variant, config.advantage_estimator, config.policy_loss_fn, config.loss_agg_mode
    assert names == ("drgrpo", "drgrpo", "grpo", "sequence-mean-token-scale")
    with pytest.raises(ValueError, match=r"num_generations must be a whole number \(at least 2\)"):
        GRPOConfig(num_generations=1)
    with pytest.raises(ValueError, match="Choose from: grpo, drgrpo"):
        function_registry.get_advantage_estimator("gpro")


def test_the_first_end_token_is_the_last_that_trains():
    ids = torch.tensor([[5, 7, 0, 0], [5, 2, 2, 2], [5, 5, 5, 5]])
    assert completion_mask(ids, {2, 7}).tolist() == [[1, 1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 1]]


@pytest.mark.parametrize(("mode", "expected"), list(zip(MODES, [9 / 3, (1.5 + 6) / 2, 9 / 4 / 2, 9 / 2], strict=True)))
def test_aggregation_leaves_out_empty_rows(mode, expected):
    values, mask = torch.tensor([[1.0, 2], [6, 9], [9, 9]]), torch.tensor([[1, 1], [1, 0], [0, 0]]).bool()
    assert aggregate(values, mask, mode, budget=4) == expected


@pytest.mark.parametrize(
    ("config", "expected"), [(GRPOConfig(), 0), (GRPOConfig(loss_agg_mode="token-mean"), 0.5), (DrGRPOConfig(), 0.25)]
)
def test_the_length_bias_of_each_variant(config, expected):
    model, mask = gpt2(), torch.arange(8) < torch.tensor([[2], [6]])
    example = Example(torch.tensor([[5], [6]]), torch.full((2, 8), 7), mask, torch.tensor([1.0, -1]), None, None)
    loss, aux = loss_of(model, example, config, PAD, END)
    loss.backward()
    assert (loss.item(), aux["kl"]) == (pytest.approx(expected), 0)
    assert model.lm_head.weight.grad.abs().sum() > 0.01


@pytest.mark.parametrize(("estimator", "kl"), [("low_var_kl", math.exp(0.5) - 1.5), ("mse_kl", 0.125), ("kl", -0.5)])
def test_asymmetric_clipping_and_each_kl(estimator, kl):
    model, prompts, ids = gpt2(), torch.full((4, 1), 5), torch.full((4, 1), 6)
    logps, ratios = token_logps(model, prompts, ids, PAD, 1).detach(), torch.tensor([[2], [2], [0.5], [0.5]])
    example = Example(prompts, ids, torch.ones(4, 1), torch.tensor([1, -1, 1, -1]), logps + 0.5, logps - ratios.log())
    config = GRPOConfig(epsilon=0.1, epsilon_high=0.3, beta=2, kl_estimator=estimator)
    loss, aux = loss_of(model, example, config, PAD, END)
    assert loss.item() == pytest.approx((-1.3 + 2 - 0.5 + 0.9) / 4 + 2 * kl, abs=1e-5)
    assert (aux["kl"].item(), aux["clipped"]) == (pytest.approx(kl, abs=1e-5), 0.5)


def test_a_prompt_that_is_all_padding_gives_a_finite_loss():
    ones = np.ones((8, 4), int)
    example = SimpleNamespace(prompt_ids=0 * ones, completion_ids=ones, completion_mask=ones, advantages=np.ones(8))
    example.ref_per_token_logps = example.old_per_token_logps = np.zeros((8, 4))
    assert loss_of(llama(), example, DrGRPOConfig(), PAD, END)[0].isfinite()


PROMPTS = [[5, END, 6, 7, 8, 9, 3], [6, 3]]  # the first holds the id that pads them


@pytest.mark.parametrize("group", [1, 12])
@pytest.mark.parametrize("model", [gpt2, lambda: llama(num_hidden_layers=2, initializer_range=0.3)])
def test_shared_prompts_give_the_values_and_gradients_of_one_row_at_a_time(model, group):
    model, rows = model(), [prompt for prompt in PROMPTS for _ in range(group)]
    ids = torch.randint(8, 10, (len(rows), 3))  # some rows are equal
    padded = torch.tensor([[END] * (9 - len(row)) + row for row in rows])
    found = token_logps(model, padded, ids, END, 0.6)
    logits = torch.cat(
        [model(torch.tensor([row + said])).logits[:, -4:-1] for row, said in zip(rows, ids.tolist(), strict=True)]
    )
    expected = (logits / 0.6).log_softmax(-1).gather(2, ids[..., None])[..., 0]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(logps.mean(), list(model.parameters())) for logps in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("settings", [{}, {"temperature": 2}, {"top_k": 3}, {"top_p": 0.6}])
def test_first_tokens_follow_our_settings_whatever_the_model_ships(settings):
    model, prompt = gpt2(), torch.tensor([[5, 6]])
    model.generation_config.top_k = 1
    chances = (model(prompt).logits[0, -1].detach() / settings.get("temperature", 1)).softmax(-1)
    ranked, order = chances.sort(descending=True)
    kept = settings.get("top_k") or next((k for k in range(1, 10) if ranked[:k].sum() >= settings.get("top_p", 2)), 10)
    chances[order[kept:]] = 0
    config = GRPOConfig(max_completion_length=1, **settings)
    drawn = sample(model, prompt.expand(20_000, 2), config, PAD, [END], np.random.default_rng(0)).ids[:, 0]
    assert kept > 1
    torch.testing.assert_close(drawn.bincount(minlength=10) / 20_000, chances / chances.sum(), atol=0.012, rtol=0)


def sampled_round(network, **settings):
    """A policy that has not moved, and eight completions of unequal lengths."""
    config = GRPOConfig(
        **{"num_generations": 4, "max_completion_length": 9, "temperature": 0.6, "learning_rate": 0} | settings
    )
    policy = GRPOPolicy(config, LanguageModel(config, torch.device("cpu"), network, tokenizer()), Runtime())
    policy.language_model.end_ids = (END, 5, 8)
    prompts, found, _ = policy.language_model.complete([PROMPTS[0]] * 4 + [PROMPTS[1]] * 4, np.random.default_rng(1))
    assert len(found.mask.sum(1).unique()) > 2
    rewards = torch.tensor([0.0, 1, 5, 2, 3, 3, 3, 3])
    columns = dict(prompt_ids=prompts, completion_ids=found.ids, completion_mask=found.mask, logps=found.logps)
    return policy, columns | {"reward": rewards, "score/any": rewards}


@pytest.mark.parametrize("settings", [{}, {"lora_rank": 2}, {"gradient_checkpointing": True}])
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_before_any_update_the_ratio_is_one_and_the_kl_zero(settings):
    policy, window = sampled_round(gpt2(dropout=0.5).train(), epsilon=1e-4, kl_estimator="mse_kl", **settings)
    metrics = policy.learn(window)
    assert (metrics["clipped"], metrics["tied_groups"], metrics["unscored_groups"]) == (0, 1, 0)
    assert metrics["kl"] < 1e-10 < 1e-3 < metrics["grad_norm"]


def gradient(policy, window):
    found = []
    policy._optimizer.register_step_pre_hook(lambda *_: found.extend(w.grad.flatten().clone() for w in policy._weights))
    policy.learn(window)
    return torch.cat(found)


@pytest.mark.parametrize("mode", MODES)
def test_the_gradient_is_the_same_however_the_round_is_cut(mode):
    """With beta=0 the tied group is skipped. At ratio 1, the KL term has no gradient either."""
    cuts = [dict(micro_batch_size=size) for size in (8, 4, 1, 3)] + [dict(beta=0), dict(gradient_checkpointing=True)]
    whole, *others = (gradient(*sampled_round(gpt2(), loss_agg_mode=mode, max_grad_norm=1e9, **cut)) for cut in cuts)
    assert whole.norm() > 0.1
    for other in others:
        torch.testing.assert_close(other, whole, atol=2e-5, rtol=1e-3)


def test_there_is_a_second_copy_only_for_full_weights_with_a_kl_term():
    def copies(**settings):
        return LanguageModel(GRPOConfig(**settings), torch.device("cpu"), llama(), tokenizer())._frozen is not None

    assert [copies(), copies(beta=0), copies(lora_rank=2)] == [True, False, False]


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("mamba", dict(state_size=4)),
        ("qwen3_5_text", dict(head_dim=8, intermediate_size=16, layer_types=["linear_attention", "full_attention"])),
    ],
)
def test_recurrent_layers_sample_what_they_are_trained_on(kind, sizes):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, vocab_size=10, hidden_size=16, num_hidden_layers=2, **sizes)
    model, prompts = AutoModelForCausalLM.from_config(config), torch.tensor([[5, 6, 7, 8, 9]] * 12)
    found = sample(model, prompts, GRPOConfig(max_completion_length=3), PAD, [END], np.random.default_rng(0))
    logps = token_logps(model, prompts, found.ids, PAD, 1)
    logps.sum().backward()
    torch.testing.assert_close(logps[found.mask], found.logps[found.mask], atol=1e-4, rtol=1e-4)


def test_the_output_layer_reads_contiguous_rows():
    """Given a slice, torch multiplies by a frozen weight one row at a time, and in bfloat16 copies it for each."""
    model, seen = llama(), []
    model.lm_head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].is_contiguous()))
    prompts = torch.tensor([[5, 6, 7], [6, 7, 8]])
    token_logps(model, prompts, prompts, END, 1)
    sample(model, prompts, GRPOConfig(max_completion_length=1), PAD, {END}, None)
    assert seen == [True, True]
