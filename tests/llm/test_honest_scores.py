"""A score that is paid, or reported, is one that was earned."""

import pytest

from ding.entry import load_policy, serial_pipeline_llm
from ding.llm.answers import numbers_in
from ding.llm.collector import PromptsConfig
from ding.utils import InputError
from tests.llm import tiny


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (r"\boxed{3/4}", 0.75),
        (r"\boxed{-1 1/2}", -1.5),
        ("so it is 3/4.", 0.75),
        (r"\boxed{x = 4}", 4),
        (r"\boxed{4 \text{ km/h}}", 4),
        (r"\boxed{\text{4 apples}}", 4),
        (r"\boxed{45^\circ}", 45),
        (r"\boxed{20\%}", 20),
        ("it is 1e2", 100),
        (r"\boxed{f(1, 3) = 1 + 3 = 4}", 4),
    ],
)
def test_numeric_reads_the_whole_number(text, number):
    assert numbers_in(text)[-1] == number


@pytest.mark.parametrize(
    "text",
    [
        *(rf"\boxed{{{box}}}" for box in (r"\sqrt{2}", r"2\pi", "3^2", "2^3", "1+2", "2x", "1 or 2", "(1, 2)", "2!")),
        *(r"\boxed{\frac{x}{2}}", r"\boxed{x^2}", r"it is \sqrt{2}", "it is 3^2", r"it is 2\pi"),
        *(rf"\boxed{{{box}}}" for box in ("x >= 2", "x != 2", "x=1, x=2", r"x=1 \text{ or } x=2", "ln 2", "not 2")),
        *(r"it is \frac{\pi}{2}", "it is pi/2", r"it is \frac{\sqrt{3}}{2}", "it is sqrt(3)/2"),
    ],
)
def test_numeric_does_not_take_a_part_of_an_expression_for_the_answer(text):
    assert 2 not in numbers_in(text)


def test_prompts_that_are_evaluated_are_not_trained_on():
    trained, held_out = PromptsConfig(prompts=["a", "b", "c"], eval_prompts=["b", "d"]).read()
    assert [[row.prompt for row in rows] for rows in (trained, held_out)] == [["a", "c"], ["b", "d"]]
    same = ["a  b\n", [{"role": "user", "content": "a b"}]]
    assert [row.prompt for row in PromptsConfig(prompts=[*same, "c"], eval_prompts=["a b"]).read()[0]] == ["c"]
    with pytest.raises(InputError, match="none is left to train on"):
        PromptsConfig(prompts=["a"], eval_prompts=["a"]).read()


def test_adapters_are_refused_on_another_base_model():
    settings = {"policy.model.lora.rank": 1, "policy.learn.resume_training": True, "max_train_iter": 1}
    serial_pipeline_llm(tiny.config(settings=settings))
    changed = tiny.config(settings=settings, model=tiny.llama(seed=1))
    for reopen in (lambda: serial_pipeline_llm(changed), lambda: load_policy("run")):
        with pytest.raises(InputError, match="base model"):
            reopen()
