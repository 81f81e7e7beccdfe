"""Prompts, answers, adapters and reward functions, as people have them."""

import json
import math
from pathlib import Path

import peft
import pyarrow.parquet
import pytest
import torch
from tokenizers import processors
from transformers import LlamaForSequenceClassification

from ding.accel.runtime import Runtime
from ding.entry import Trainer, serial_pipeline_llm
from ding.llm import GRPOConfig
from ding.llm.answers import numbers_in
from ding.llm.collector import PromptsConfig
from ding.llm.model import LanguageModel
from ding.llm.prompts import Row
from ding.reward_model.base import Context
from ding.utils import REWARD_MODEL_REGISTRY, InputError
from tests.helpers import result
from tests.llm.tiny import END, WORDS, config, llama, successors, tokenizer

CHATS = [{"messages": [{"role": "user", "content": row["prompt"]}]} for row in successors()]


def verifier(kind, rows, **settings):
    model = REWARD_MODEL_REGISTRY[kind]
    (found := model(model.Config(**settings), Context(None, Runtime(), 1))).check(rows)
    return found


def language_model(words=None, **settings):
    return LanguageModel(GRPOConfig(**settings), torch.device("cpu"), llama(), words or tokenizer())


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_any_column_can_hold_the_prompts(suffix):
    rows, file = [{"Question": f"What is {n}?", "answer": str(n)} for n in range(5)], Path(f"rows{suffix}")
    if suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file)
    else:
        table = ["Question,answer", *(",".join(row.values()) for row in rows)]
        file.write_text("\n".join(table if suffix == ".csv" else map(json.dumps, rows)))
    with pytest.raises(InputError, match=r"env\.prompt_column"):
        PromptsConfig(prompts=file).read()
    framed = PromptsConfig(
        prompts=file, eval_prompts=["another"], column="question", template="{x} {prompt}", system_prompt="Be brief."
    )
    first = framed.read()[0][0]
    assert first.prompt == [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{x} What is 0?"}]
    assert first.columns == {"answer": "0"}


@pytest.mark.parametrize(
    ("text", "number"),
    [(r"\boxed{18} for 9 eggs", 18), ("70{,}000", 70_000), ("-$5", -5), (r"\frac{3}{4}", 0.75), ("24 m^2", 24)],
)
def test_a_number_as_models_write_it(text, number):
    assert numbers_in(text)[-1] == number


@pytest.mark.parametrize(
    ("kind", "columns", "right", "wrong"),
    [
        ("numeric", {"answer": "9 * 2 = <<9*2=18>>18\n#### 1,800"}, "1800.", "18"),
        ("math", {"answer": "9 * 2 = <<9*2=18>>18\n#### 1,800"}, "So she has $1800.", "18"),
        ("math", {"solution": r"It is $2x$, so $\boxed{\frac{\sqrt{2}}{2}}$."}, r"\boxed{1/\sqrt{2}}", r"\boxed{2}"),
    ],
)
def test_answers_as_gsm8k_and_math_publish_them(kind, columns, right, wrong):
    rows = [Row("", "", columns)] * 2
    assert verifier(kind, rows).judge(rows, [right, wrong]) == [True, False]


@pytest.mark.exhaustive
def test_math_agrees_with_the_marks_that_gsm8k_publishes(public_demos):
    lines = (public_demos.parent / "prompts/gsm8k/model_solutions_300.jsonl").read_text().splitlines()
    answers = (public_demos.parent / "prompts/gsm8k/test.jsonl").read_text().splitlines()
    marked = [
        (Row("", "", json.loads(answer)), part["solution"], part["is_correct"])
        for line, answer in zip(lines, answers, strict=False)
        for part in json.loads(line).values()
        if isinstance(part, dict)
    ]
    rows, solutions, marks = zip(*marked, strict=True)
    agreed = sum(
        found == mark for found, mark in zip(verifier("math", rows).judge(rows, solutions), marks, strict=True)
    )
    print(agreed, "of", len(marks))
    assert agreed >= 0.99 * len(marks)


@pytest.mark.parametrize(("outputs", "label"), [(1, None), (2, "LABEL_1")])
def test_a_classifier_pays_its_output_whatever_the_padding(outputs, label):
    network = LlamaForSequenceClassification(llama(num_labels=outputs, pad_token_id=0).config).eval()
    network.save_pretrained("judge")
    tokenizer().save_pretrained("judge")
    rows = [Row("", "1 2 ", {}), Row("", "1 ", {})]
    logits = network(torch.tensor([tokenizer()("1 3")["input_ids"]])).logits[0]
    expected = logits[0] if outputs == 1 else logits.softmax(0)[1]
    assert verifier("classifier", rows, name="judge", label=label).judge(rows, ["3 4", "3"])[1] == pytest.approx(
        expected.item(), abs=1e-5
    )
    if label:
        with pytest.raises(InputError, match="one of: LABEL_0, LABEL_1"):
            verifier("classifier", rows, name="judge")


@pytest.mark.parametrize("given_as", ["a model", "a frozen model", "a folder"])
def test_a_supervised_adapter_is_its_own_reference_and_trains(given_as):
    main, create = config(settings={"policy.beta": 1.0, "reward_model": lambda prompts, _: [0] * len(prompts)})
    base = type(llama()).from_pretrained("tiny")
    adapted = peft.get_peft_model(
        base, peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM")
    )
    adapted.save_pretrained("adapter")
    before = [weight.detach().clone() for weight in adapted.parameters() if weight.requires_grad]
    main["policy"]["model"]["name"] = "adapter" if given_as == "a folder" else "tiny"

    def model():
        if given_as == "a folder":
            return None
        return peft.PeftModel.from_pretrained(
            base.from_pretrained("tiny"), "adapter", is_trainable=given_as == "a model"
        )

    with Trainer((main, create), model=model()) as trainer:
        assert [trainer.step()["learner/kl"] for _ in range(2)] == [0, 0]
    assert all(map(torch.equal, before, trainer.policy.language_model.trained.values()))
    with Trainer((main | {"reward_model": dict(type="numeric")}, create), model=model()) as trainer:
        assert [trainer.step()["learner/kl"] > 0 for _ in range(2)] == [False, True]


def test_templated_text_gets_no_second_start_and_an_answer_that_has_begun_is_continued():
    words = tokenizer()
    words.bos_token = "="
    words.backend_tokenizer.post_processor = processors.TemplateProcessing(single="= $A", special_tokens=[("=", 3)])
    model = language_model(words)
    assert model.encode("= 1") == model.encode("1") == [3, WORDS.index("1")]
    assert model.encode([{"role": "user", "content": "1"}, {"role": "assistant", "content": "2"}])[-1] == WORDS.index(
        "2"
    )


def test_a_special_token_of_the_models_own_stays_in_the_text():
    (words := tokenizer()).add_special_tokens({"extra_special_tokens": ["user"]})
    model = language_model(words)
    _, found, texts = model.complete([[5]] * 40, Runtime().rng("any"))
    assert sum(text.count("user") for text in texts) == (found.ids == WORDS.index("user")).sum() > 0


def test_functions_for_trl_and_for_text_run_side_by_side():
    seen = {}

    def by_messages(completions, **kwargs):
        seen["messages"] = [completion[0]["content"] for completion in completions]
        return [0.0] * len(completions)

    async def by_ids(prompts, completion_ids, **kwargs):
        seen["ids"] = completion_ids
        return [float(len(ids)) for ids in completion_ids]

    def by_text(prompts, completions):
        seen["text"] = [text.strip() for text in completions]
        return [0.0] * len(completions)

    serial_pipeline_llm(config(settings={"env.prompts": CHATS, "reward_model": [by_messages, by_ids, by_text]}))
    assert (
        seen["messages"] == seen["text"] == [tokenizer().decode(ids, skip_special_tokens=True) for ids in seen["ids"]]
    )
    assert all(len(ids) == 3 or ids[-1] == END for ids in seen["ids"])
    assert math.isfinite(result()["eval_value"])


def test_a_reward_that_nothing_can_earn_is_warned_of(caplog):
    serial_pipeline_llm(config(settings={"reward_model": dict(type="regex", pattern="never"), "max_train_iter": 20}))
    assert caplog.text.count("nothing is learned") == 1
