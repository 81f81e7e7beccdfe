import json
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM, AutoTokenizer

from ding import entry
from ding.cli.main import main
from ding.config.files import as_source
from ding.entry import serial_pipeline, serial_pipeline_llm
from ding.llm import function_registry
from ding.utils import InputError, RunError
from tests.helpers import mainly, pair, result, weights
from tests.llm.tiny import config, llama, successors, tokenizer

LORA = {"policy.model.lora.rank": 2}


def evaluations():
    return json.loads(Path("run/history.json").read_text())["evaluations"]


@pytest.mark.parametrize("kind", ["grpo", "drgrpo"])
@pytest.mark.parametrize("seed", mainly([0, 1], 0))
def test_a_tiny_transformer_learns_from_near_chance(kind, seed):
    serial_pipeline_llm(config(kind, {"max_train_iter": 120, "policy.beta": 0.01}, llama(seed)), seed)
    assert evaluations()[0]["return"] < 0.4
    assert result()["eval_value"] > 0.9


def test_it_learns_nothing_from_a_reward_that_ignores_the_answer():
    rewards = [dict(type="regex", pattern="^[0-4]"), dict(type="numeric", position="first", weight=0)]
    serial_pipeline_llm(config(settings={"max_train_iter": 120, "reward_model": rewards}))
    assert evaluations()[-1]["regex/held_out_mean"] == 1
    assert evaluations()[-1]["numeric/held_out_mean"] < 0.5


@pytest.mark.parametrize("settings", [{}, LORA, {"policy.model.precision": "bfloat16", **LORA}])
def test_a_run_resumes_bit_for_bit_and_exports_what_it_trained(settings):
    settings = settings | {"policy.learn.resume_training": True, "policy.num_iterations": 2, "max_train_iter": 8}
    unbroken = serial_pipeline_llm(config(settings=settings | {"exp_name": "unbroken"}))
    serial_pipeline_llm(config(settings=settings), max_train_iter=4)
    policy = serial_pipeline_llm(config(settings=settings))
    assert (result()["resumed_from"], result()["train_iter"], result()["env_step"]) == (4, 8, 256)
    assert torch.equal(weights(policy), weights(unbroken))

    ids = torch.tensor([AutoTokenizer.from_pretrained("run/model")("1 2 3")["input_ids"]])
    exported, first = (AutoModelForCausalLM.from_pretrained(name)(ids).logits.float() for name in ("run/model", "tiny"))
    torch.testing.assert_close(exported, policy.model(ids).logits.float(), atol=5e-3, rtol=0)
    assert not torch.allclose(exported, first, atol=1e-2)
    assert EventAccumulator("run/log/serial").Reload().Scalars("learner_iter/kl_avg")[-1].value > 1e-6


def test_the_command_line_trains_on_chat_rows_and_evaluates_from_the_checkpoint_alone():
    rows = [dict(messages=[dict(role="user", content=row["prompt"])], answer=row["answer"]) for row in successors()]
    Path("prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("job.py").write_text(as_source(*config(settings={"env.prompts": "prompts.jsonl", "max_train_iter": 30})))
    assert CliRunner().invoke(main, ["-c", "job.py"]).exit_code == 0
    assert entry.eval("run/ckpt/iteration_30.pth.tar") == result()["eval_value"] != evaluations()[0]["return"]
    tags = EventAccumulator("run/log/serial").Reload().Tags()["scalars"]
    assert {
        f"learner_iter/{name}_avg" for name in ("reward", "kl", "clipped", "completion_length", "tied_groups")
    } < set(tags)
    assert json.loads(Path("run/history.json").read_text())["samples"][0]["prompt"][0]["role"] == "user"


def test_functions_get_their_columns_and_weights_and_held_out_prompts_are_never_trained_on():
    seen = []

    def first(prompts, completions, answer, **_):
        seen.append(prompts)
        assert all(right == (int(prompt[-1]) + 1) % 5 for prompt, right in zip(prompts, answer, strict=True))
        return [None if right else 1 for right in answer]

    def second(completions, answer):
        return [None if right > 1 else 10.0 for right in answer]

    settings = {"reward_model": [first, dict(function=second, weight=0.5)], "env.prompts": iter(successors())}
    main, create = config(settings=settings | {"policy.model.name": None, "max_train_iter": 15})
    policy = serial_pipeline_llm((main, create), model=llama(), tokenizer=tokenizer())
    assert set(result()["eval_value_raw"]) == {6, 5}
    trained = {prompt for prompts in seen[1:-1] for prompt in prompts}
    assert (len(trained), len(seen[0]), trained & set(seen[0])) == (120, 30, set())
    assert len(policy.generate(["1 2", [dict(role="user", content="3")]])) == 2


def test_registered_functions_are_the_ones_that_train():
    @function_registry.register_advantage_estimator("ones")
    def ones(rewards, num_generations):
        return torch.ones_like(rewards)

    @function_registry.register_policy_loss_fn("shrink")
    def shrink(model, example, config, pad_id, eos_id):
        assert example.advantages.eq(1).all()
        assert example.completion_ids.shape[1] == 3
        return model.lm_head.weight.square().sum(), {"kl": 0.0}

    try:
        policy = serial_pipeline_llm(
            config(settings={"policy.advantage_estimator": "ones", "policy.policy_loss_fn": "shrink"})
        )
    finally:
        del function_registry.default_registry._functions["advantage_estimator"]["ones"]
    assert policy.model.lm_head.weight.norm() < 0.8 * llama().lm_head.weight.norm()


@pytest.mark.parametrize(
    ("late", "message"),
    [
        (lambda count: 1 / 0, "flaky raised ZeroDivisionError"),
        (lambda count: [1.0] * (count - 1), "flaky returned 63 scores for 64 completions"),
        (lambda count: 1.0, "flaky returned 1.0 for 64"),
        (lambda count: [float("nan")] * count, r"flaky gave nan for env.prompts, item \d+"),
    ],
)
def test_a_reward_function_that_fails_is_named_and_the_last_checkpoint_stays(late, message):
    calls = []

    def flaky(prompts, completions, **columns):
        calls.append(len(prompts))
        return late(len(prompts)) if len(calls) == 5 else list(map(len, completions))

    settings = {"reward_model": flaky, "policy.learn.learner.hook.save_ckpt_after_iter": 2}
    with pytest.raises(RunError, match=message):
        serial_pipeline_llm(config(settings=settings))
    serial_pipeline_llm(config(settings=settings | {"policy.learn.resume_training": True}))
    assert result()["resumed_from"] == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy.num_generations": 1}, r"policy.num_generations must be a whole number \(at least 2\)"),
        ({"env.max_prompt_length": 2}, r"env.prompts, item \d+ has 3 tokens, over env.max_prompt_length=2"),
        ({"policy.collect.max_completion_length": 63}, "over the 64 positions of tiny"),
        ({"policy.advantage_estimator": "mine"}, "policy.advantage_estimator is 'mine'"),
        ({"policy.model.name": "./absent"}, "policy.model.name is './absent', which cannot be loaded"),
        ({"policy.collect.stop_tokens": ["1 2"]}, "2 tokens, not one"),
        ({"reward_model": None}, "reward_model is missing"),
        ({"reward_model": dict(type="rnd")}, "'rnd' cannot score text"),
        ({"reward_model.column": "solution"}, "numeric needs a column 'solution'"),
        ({"reward_model": dict(type="regex", pattern="(")}, "pattern must be a regular expression"),
        (
            {"env.prompts": [dict(prompt=text, answer="two") for text in "12"]},
            "item .: answer is 'two', which is not a number",
        ),
    ],
)
def test_bad_input_is_named_and_makes_no_folder(settings, message):
    with pytest.raises(InputError, match=message):
        serial_pipeline_llm(config(settings=settings))
    assert not Path("run").exists()


def test_text_and_envs_do_not_mix():
    with pytest.raises(InputError, match="scores text"):
        serial_pipeline(pair(settings={"reward_model": dict(type="length")}))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_it_learns_on_a_gpu_in_bfloat16_with_gradient_checkpointing():
    policy = serial_pipeline_llm(config(settings={"max_train_iter": 120, "policy.cuda": True}))
    assert policy.model.recomputes_layers
    assert result()["eval_value"] > 0.9


def test_generate_uses_the_runs_template_and_a_model_with_old_adapters_is_refused():
    network, words = llama(), tokenizer()
    words.add_special_tokens({"pad_token": "[NEW]"})  # which the model has no embedding for
    settings = config(settings=LORA | {"env.chat": True, "max_train_iter": 1})
    policy = serial_pipeline_llm(settings, model=network, tokenizer=words)
    assert policy.language_model.encode("1 2") == policy.language_model.encode([dict(role="user", content="1 2")])
    with pytest.raises(InputError, match="adapters of an earlier run"):
        serial_pipeline_llm(settings, model=network, tokenizer=words)
    assert serial_pipeline_llm(settings, model=policy.model, tokenizer=words).model is policy.model
