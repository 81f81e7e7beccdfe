"""Input that is easy to misread without a word: reward functions, answers, tables and classifiers."""

import asyncio
from pathlib import Path

import pandas
import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, GPT2ForSequenceClassification

from ding.entry import Trainer, serial_pipeline_llm
from ding.llm.answers import final_answer, numbers_in
from ding.llm.prompts import Row, read_prompts
from ding.utils import InputError, RunError
from tests.llm.test_published import verifier
from tests.llm.tiny import config, gpt2, llama, tokenizer

CHAT = Row("", [{"role": "user", "content": "1"}], {"answer": 7})


def test_a_bug_in_a_function_for_text_is_not_hidden_by_giving_it_messages():
    judge = verifier("function", [CHAT], function=lambda prompts, completions: [t[-1] == "." for t in completions])
    assert judge.judge([CHAT], ["Yes."]) == [True]
    with pytest.raises(RunError, match="IndexError"):
        judge.judge([CHAT] * 2, ["Yes.", ""])


@pytest.mark.parametrize("read", [lambda said: said[0]["content"], lambda said: said[-1].get("content")])
def test_a_function_for_messages_is_tried_on_text_only_once(read):
    calls = []

    def length(completions, **kwargs):
        calls.append(type(completions[0]))
        return [len(read(said)) for said in completions]

    judge = verifier("function", [CHAT], function=length)
    assert [judge.judge([CHAT] * 2, ["", "ab"]) for _ in range(2)] == [[0, 2]] * 2
    assert calls == [str, list, list]


@pytest.mark.parametrize(
    "function",
    [
        lambda answer, completions, **kwargs: [answer == [7] and completions == ["a"]],
        lambda answer, completion_ids, completions, **kwargs: [answer == [7] and completion_ids == [[5]]],
        lambda **kwargs: [kwargs["answer"] == [7] and kwargs["completions"] == ["a"]],
        lambda prompts, **kwargs: [prompts == [CHAT.prompt] and kwargs["completions"] == ["a"]],
        lambda completions, trainer_state, **kwargs: [trainer_state.global_step == 0],
        lambda question, answer: [question == [CHAT.prompt] and answer == ["a"]],
        lambda *args, **columns: [args == ([CHAT.prompt], ["a"]) and columns == {"answer": [7]}],
    ],
)
def test_each_argument_is_what_the_function_means_by_it(function):
    assert verifier("function", [CHAT], function=function).judge([CHAT], ["a"], [[5]]) == [True]


def test_an_async_function_keeps_its_event_loop_as_clients_and_semaphores_need():
    turns = asyncio.Semaphore(1)

    async def length(text):
        async with turns:
            return await asyncio.sleep(0, len(text))

    async def lengths(completions, **kwargs):
        return await asyncio.gather(*map(length, completions))

    judge = verifier("function", [CHAT], function=lengths)
    assert [judge.judge([CHAT] * 2, ["a", "ab"]) for _ in range(2)] == [[1, 2]] * 2


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (r"-1\frac{1}{2}", -1.5),
        (r"\boxed{\frac34}", 0.75),
        (r"\boxed{24 \text{ m}^2}", 24),
        ("24 cm$^2$", 24),
        (r"1\,000", 1000),
    ],
)
def test_a_number_in_latex(text, number):
    assert numbers_in(text) == [number]


@pytest.mark.parametrize("answer", [r"\frac{1}{\sqrt{x^{2}+1}}", r"\left\{ 1 \right."])
def test_the_last_box_is_the_answer_however_deep_and_under_any_heading(answer):
    assert final_answer(f"#### Step 1\nNot $\\boxed{{1}}$, but $\\boxed{{{answer}}}$. Or \\boxed{{2") == answer


@pytest.mark.parametrize(("answer", "text"), [(70_000, "70{,}000"), (-5, "It is -$5."), (2e-5, r"\boxed{0.00002}")])
def test_math_reads_what_numeric_does(answer, text):
    rows = [Row("", "", {"answer": answer}), Row("", "", {"answer": -answer})]
    assert verifier("math", rows).judge(rows, [text] * 2) == [True, False]


def test_a_point_that_cannot_mark_thousands_is_not_dropped():
    Path("a.csv").write_text("prompt;answer\na;2,5\nb;0.125\n")
    assert read_prompts("a.csv", "env.prompts")[1].columns == {"answer": "0.125"}


def test_a_prompt_that_reads_like_a_header_is_a_prompt():
    Path("a.tsv").write_text("prompt\tanswer\nx\t1\nWhich is best: quick, prompt, or fast?\t2\n")
    assert [row.columns["answer"] for row in read_prompts("a.tsv", "env.prompts")] == ["1", "2"]


def test_a_data_frame_gives_its_rows_and_not_its_titles():
    rows = read_prompts(pandas.DataFrame({"prompt": ["a", "b"], "answer": [1.5, None]}), "env.prompts")
    assert [(row.prompt, row.columns["answer"]) for row in rows] == [("a", 1.5), ("b", None)]


def test_a_system_prompt_turns_on_chat_for_generate_too():
    model = serial_pipeline_llm(config(settings={"env.system_prompt": "1", "max_train_iter": 1})).language_model
    assert model.encode("2") == model.encode([{"role": "user", "content": "2"}])


def test_a_run_whose_completions_are_all_masked_is_warned_of(caplog):
    with Trainer(config(settings={"policy.collect.mask_truncated_completions": True, "max_train_iter": 30})) as trainer:
        trainer.policy.language_model.end_ids = ()
        for _ in range(20):
            trainer.step()
    assert "nothing is learned" in caplog.text


def test_an_adapter_that_transformers_loaded_is_refused_with_the_right_advice():
    settings = config()
    adapters = peft.LoraConfig(r=2, target_modules=["q_proj"])
    peft.get_peft_model(AutoModelForCausalLM.from_pretrained("tiny"), adapters).save_pretrained("adapter")
    with pytest.raises(InputError, match="AutoPeftModelForCausalLM"):
        serial_pipeline_llm(settings, model=AutoModelForCausalLM.from_pretrained("adapter"))


def saved_classifier(**options):
    """It has absolute positions, and a tokenizer that pads on the left."""
    (settings := gpt2().config).update(options)
    (network := GPT2ForSequenceClassification(settings).eval()).save_pretrained("judge")
    type(words := tokenizer())(
        tokenizer_object=words.backend_tokenizer,
        pad_token="<pad>",
        chat_template=words.chat_template,
        padding_side="left",
    ).save_pretrained("judge")
    return lambda text: network(torch.tensor([words(text)["input_ids"]])).logits[0]


def test_a_classifier_s_score_does_not_depend_on_the_rest_of_its_batch():
    logits, rows = saved_classifier(num_labels=1), [Row("", "1 2 3 ", {}), Row("", "1 ", {})]
    found = verifier("classifier", rows, name="judge").judge(rows, ["4", "3"])
    assert found[1] == pytest.approx(logits("1 3").item(), abs=1e-5)


def test_a_classifier_reads_an_answer_that_was_begun_as_one_message():
    logits, rows = saved_classifier(num_labels=1), [Row("", [*CHAT.prompt, {"role": "assistant", "content": "2"}], {})]
    found = verifier("classifier", rows, name="judge").judge(rows, [" 3"])
    assert found == pytest.approx(logits("user 1 <end> assistant 2 3 <end>").tolist(), abs=1e-5)


def test_labels_that_do_not_exclude_each_other_have_a_probability_each():
    logits, rows = saved_classifier(problem_type="multi_label_classification"), [Row("", "1 ", {})]
    found = verifier("classifier", rows, name="judge", label="LABEL_1").judge(rows, ["3"])
    assert found[0] == pytest.approx(logits("1 3")[1].sigmoid().item(), abs=1e-5)


def test_a_model_without_a_trained_head_is_no_classifier_but_its_adapter_may_be():
    llama().save_pretrained("base")
    for folder in ("base", "adapter"):
        tokenizer().save_pretrained(folder)
    with pytest.raises(InputError, match=r"score\.weight"):
        verifier("classifier", [CHAT], name="base", label="LABEL_1")
    base = AutoModelForSequenceClassification.from_pretrained("base")
    adapted = peft.get_peft_model(base, peft.LoraConfig(r=2, target_modules=["q_proj"], task_type="SEQ_CLS"))
    adapted.save_pretrained("adapter")
    expected = adapted(torch.tensor([tokenizer()("3")["input_ids"]])).logits.softmax(1)[:, 1].tolist()
    judge = verifier("classifier", [CHAT], name="adapter", label="LABEL_1", with_prompt=False)
    assert judge.judge([CHAT], ["3"]) == pytest.approx(expected, abs=1e-5)
