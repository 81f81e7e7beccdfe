"""RLOO, GSPO, completions that are cut off, and resampling."""

import math

import numpy as np
import pytest
import torch

from ding.accel.runtime import Runtime
from ding.entry import Trainer, serial_pipeline_llm
from ding.llm import GRPOConfig, function_registry
from ding.llm.loss import Example
from ding.llm.verifiers import Overlong, OverlongConfig
from ding.reward_model.base import Context
from tests.helpers import mainly, result, weights
from tests.llm.tiny import END, config, llama

VARIANTS = {
    "rloo": {"policy.advantage_estimator": "rloo"},
    "gspo": {"policy.policy_loss_fn": "gspo", "policy.num_iterations": 2},
}


def test_rloo_takes_the_mean_of_the_other_scored_rewards():
    estimate = function_registry.get_advantage_estimator("rloo")
    assert estimate([1, 2, 6, 1, None, 5, 7, None, None], 3).tolist() == [-3, -1.5, 4.5, -4, 0, 4, 0, 0, 0]


def test_gspo_clips_a_whole_completion_by_the_geometric_mean_of_its_ratios(monkeypatch):
    """The tokens' ratios are 2 and 0.605 in the first row, and 4 in the second."""
    logps = torch.tensor([[2.0, 0.605], [4.0, 9.0]]).log().requires_grad_()
    monkeypatch.setattr("ding.llm.loss.token_logps", lambda *_: logps)
    ids, mask = torch.ones(2, 2, dtype=int), torch.tensor([[1, 1], [1, 0]])
    example = Example(ids, ids, mask, torch.tensor([3.0, 1.0]), None, torch.zeros(2, 2))
    loss, aux = function_registry.get_policy_loss_fn("gspo")(llama(), example, GRPOConfig(), 0, END)
    loss.backward()
    assert (loss.item(), aux["clipped"].item()) == pytest.approx((-(3 * 1.1 + 1.2) / 2, 1 / 3))
    assert logps.grad.flatten().tolist() == pytest.approx([-3 * 1.1 / 4] * 2 + [0, 0])


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("seed", mainly([0, 1, 2], 0))
def test_it_teaches_the_tiny_model(variant, seed):
    serial_pipeline_llm(
        config("grpo", VARIANTS[variant] | {"max_train_iter": 200, "policy.beta": 0.01}, llama(seed)), seed
    )
    assert result()["eval_value"] > 0.9


@pytest.mark.parametrize(("ramp", "expected"), [(0, [0, 0, 0, -1]), (4, [0, -0.5, -1, -1])])
def test_the_penalty_for_length(ramp, expected):
    steps = dict(completion_ids=np.zeros((4, 10)), length=np.array([3, 8, 10, 10]), is_cut=np.arange(4) == 3)
    assert Overlong(OverlongConfig(ramp=ramp), Context(None, Runtime(), 1)).scores(steps) == expected


@pytest.mark.parametrize("is_masked", [False, True])
def test_a_completion_that_is_cut_off_can_be_left_out_of_the_loss(is_masked):
    """This model has no way to end."""
    settings = {"policy.collect.mask_truncated_completions": is_masked}
    with Trainer(config(settings=settings)) as trainer:
        trainer.policy.language_model.end_ids = ()
        before, metrics = weights(trainer.policy), trainer.step()
    assert torch.equal(before, weights(trainer.policy)) == is_masked
    assert (metrics["learner/completion_length"], math.isfinite(metrics["learner/total_loss"])) == (3, True)


def test_tied_groups_are_replaced_within_a_bound_and_each_is_scored_once():
    found = {}
    for tries in (0, 1, 30):
        scored = []

        def only_for_some(prompts, completions, scored=scored):
            scored += prompts
            return [index * prompt.endswith(("0", "1")) for index, prompt in enumerate(prompts)]

        settings = {"reward_model": only_for_some, "policy.collect.resample_tied_groups": tries}
        with Trainer(config(settings=settings)) as trainer:
            scored.clear()
            found[tries] = trainer.step()["learner/tied_groups"], trainer.env_step
            assert len(scored) == trainer.env_step
    assert found[0][0] > found[1][0] > found[30][0] == 0
    assert found[1][1] == 64 + 8 * found[0][0]


def test_a_run_that_resamples_resumes_exactly():
    settings = {"policy.collect.resample_tied_groups": 2, "policy.learn.resume_training": True}
    whole = serial_pipeline_llm(config(settings=settings | {"exp_name": "whole"}))
    serial_pipeline_llm(config(settings=settings), max_train_iter=2)
    assert torch.equal(weights(serial_pipeline_llm(config(settings=settings))), weights(whole))
    assert result()["env_step"] > 4 * 64
