import itertools
import json
from pathlib import Path

import pytest

from ding.accel.runtime import Runtime
from ding.llm.prompts import Row, read_prompts
from ding.reward_model.base import Context
from ding.utils import REWARD_MODEL_REGISTRY, InputError

ROWS = [("Half of 5, café?", {"answer": "2.5"}), ('Say "7"\nnow', {"answer": "7"})]
CSV = 'prompt,answer\n"Half of 5, café?",2.5\n"Say ""7""\nnow",7\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CSV.encode()),
        ("windows é.CSV", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("ansi.csv", CSV.encode("cp1252")),
        ("sheet.csv", 'My prompts;\n;\nAnswer;PROMPT\n2,5;Half of 5, café?\n;\n\n7;"Say ""7""\nnow"\n'.encode()),
        ("tabs.txt", 'Prompt\tanswer\nHalf of 5, café?\t2.5\n"Say ""7""\nnow"\t7'.encode("utf-16")),
        (
            "rows.jsonl",
            '\ufeff{"prompt": "Half of 5, café?", "answer": "2.5"}\r\n\r\n'
            '{"Prompt": "Say \\"7\\"\\nnow", "answer": "7"}'.encode(),
        ),
    ],
)
def test_files_as_people_write_them(name, content):
    Path(name).write_bytes(content)
    assert [(row.prompt, row.columns) for row in read_prompts(Path(name), "env.prompts")] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"prompt": "x"}\n\n{"prompt": "y"', "a.jsonl, line 3 is not JSON"),
        ("a.jsonl", '{"prompt": "x"}\n{"question": "y"}', "line 2 has no 'prompt' or 'messages'. It has: question"),
        ("a.jsonl", '{"prompt": 4}', "line 1: a prompt is some text"),
        ("a.jsonl", '{"messages": [{"role": "user"}]}', "line 1: a prompt is some text, or messages"),
        ("a.jsonl", "\n", "a.jsonl holds no prompts"),
        ("a.csv", CSV + "one, two,3\n", "a.csv: Line 5 has 3 cells, but the header has 2"),
        ("a.csv", CSV + '"never closed,3\nx,4', "a.csv: Line 5"),
        ("a.csv", CSV + ",3\n", "line 5: a prompt is some text"),
        ("a.csv", "question,answer\nx,1", "a column 'prompt'"),
    ],
)
def test_a_malformed_row_names_its_line(name, content, message):
    Path(name).write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_prompts(name, "env.prompts")


@pytest.mark.parametrize(
    ("kind", "settings", "answer", "scores"),
    [
        ("exact_match", {}, "Paris", {" Paris\n": 1, "paris": 0, "Paris.": 0}),
        ("exact_match", {"ignore_case": True}, "Paris", {"PARIS": 1}),
        ("exact_match", {}, None, {"None": None}),
        ("numeric", {}, "1,200", {"3 + 4 = 1,200.": 1, "1200.0": 1, "1200, or 5": 0, "-1200": 0, "5-1200": 1, "": 0}),
        ("numeric", {"position": "first"}, -0.5, {"-.5 or 2": 1, "x = -0.50": 1, "0.5": 0}),
        ("numeric", {"tolerance": 0.1}, "2,5", {"2.55": 1, "25": 0}),
        ("numeric", {}, 0, {"0": 1}),
        ("regex", {"pattern": r"\d+"}, None, {"is 4.": 1, "four": 0}),
        ("regex", {"pattern": r"\d+", "whole": True}, None, {"is 4": 0, " 4 ": 1}),
        ("length", {"target": 3, "scale": 2}, None, {"abc": 0, "a": -1, "abcd": -0.5}),
    ],
)
def test_built_in_rewards(kind, settings, answer, scores):
    model = REWARD_MODEL_REGISTRY[kind]
    verifier = model(model.Config(**settings), Context(None, Runtime(), 1))
    assert verifier.judge([Row("", "", {"Answer": answer})] * len(scores), list(scores)) == list(scores.values())


@pytest.mark.parametrize(("other", "answers"), [("7", ["1,200", "7"]), ("0,5", ["1.200", "0.5"])])
def test_a_comma_in_a_tsv_is_a_decimal_mark_only_where_it_cannot_group_thousands(other, answers):
    Path("rows.tsv").write_text(f"prompt\tanswer\nHow many?\t1,200\nAnd now?\t{other}\n")
    assert [row.columns["answer"] for row in read_prompts("rows.tsv", "env.prompts")] == answers


def test_beside_a_decimal_comma_points_and_spaces_mark_thousands():
    Path("a.csv").write_text("prompt;answer\na;2,5\nb;1.200\nc;3 400,25\n")
    assert [row.columns["answer"] for row in read_prompts("a.csv", "env.prompts")] == ["2.5", "1200", "3400.25"]


def prompts_in(name, text):
    Path(name).write_text(text)
    return [row.prompt for row in read_prompts(name, "env.prompts")]


def test_a_cell_may_be_very_long():
    assert prompts_in("a.csv", f"prompt,answer\n{'word ' * 30_000},1\nshort,2\n") == ["word " * 30_000, "short"]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_jsonl_file_may_hold_one_array(indent):
    assert prompts_in("a.jsonl", json.dumps([{"prompt": "a"}, {"prompt": "b"}], indent=indent)) == ["a", "b"]


@pytest.mark.parametrize("lines", [1, 2])
def test_a_line_that_is_a_list_of_messages_is_one_prompt(lines):
    messages = [{"role": "system", "content": "a"}, {"role": "user", "content": "b"}]
    assert prompts_in("a.jsonl", f"{json.dumps(messages)}\n" * lines) == [messages] * lines


@pytest.mark.parametrize("last", [",Total,3", "Grand total,,3", "TOTAL:,2,3"])
def test_a_last_row_of_totals_is_no_prompt(last):
    assert prompts_in("a.csv", f"id,prompt,answer\n1,Total,1\n2,Total of 1 and 1?,2\n{last}\n") == [
        "Total",
        "Total of 1 and 1?",
    ]


def test_an_iterable_that_may_have_no_end_is_refused_and_not_cut():
    with pytest.raises(InputError, match="more than 200,000 rows"):
        read_prompts(itertools.repeat("a"), "env.prompts")
