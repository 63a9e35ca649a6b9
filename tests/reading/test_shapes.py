"""Prompt sets in the shapes that they are published in."""

import csv
import json
import sys

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from unbraid.errors import UserError
from unbraid.model.backbone.text import encode_prompts
from unbraid.reading.prompts import read_prompts
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_file, as_a_source
from unbraid.research.benchmark.small_llama import word_tokenizer


def turn(role, content, **more):
    return {"role": role, "content": content} | more


ASK, ANSWER, SYSTEM = (
    turn("user", "Why?"),
    turn("assistant", "Because."),
    turn("system", "Be brief."),
)
PARTS = [{"type": "text", "text": "Why?"}]
SHAPES = {
    "question": {"question": "Why?", "answer": "Because."},
    "text": {"text": "Why?", "test_list": ["assert f()"]},
    "problem": {"Problem": "Why?", "solution": "Because."},
    "instruction": {"instruction": "Why?", "input": "", "text": "Why? Because."},
    "turns": {"turns": ["Why?", "And then?"]},
    "turns as objects": {"turns": [{"content": "Why?"}]},
    "turns under prompt": {"prompt": ["Why?", "And then?"]},
    "ShareGPT": {
        "conversations": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So."}]
    },
    "batch": {"custom_id": "1", "body": {"messages": [turn("user", PARTS)]}},
    "TRL": {"prompt": [ASK]},
    "with its answer": {"messages": [ASK, ANSWER]},
    "both": {"prompt": "Why?", "messages": [ASK, ANSWER]},
}
WRITERS = {
    "p.jsonl": json.dumps,
    "line.json": lambda row: json.dumps([row]),
    "indented.json": lambda row: json.dumps([row], indent=2),
    "wrapped.json": lambda row: json.dumps({"version": 1, "data": [row]}, indent=2),
    "p.txt": lambda row: json.dumps([row], indent=2),
    "fenced.jsonl": lambda row: f"```json\n{json.dumps(row)}\n```\n",
}


@pytest.fixture
def read():
    def read(*rows, **how):
        return read_prompts(as_a_source(rows), **how)

    return read


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_gives_its_prompt_in_every_format(tmp_path, shape):
    for name, write in WRITERS.items():
        (tmp_path / name).write_text(write(SHAPES[shape]))
    pl.DataFrame([SHAPES[shape]]).write_parquet(tmp_path / "p.parquet")
    if shape != "batch":
        with (tmp_path / "pandas.csv").open("w") as file:  # cells as Python writes them
            csv.writer(file).writerows([SHAPES[shape], SHAPES[shape].values()])
    for file in tmp_path.iterdir():
        if (shape, file.suffix) != ("turns under prompt", ".csv"):  # there it may be meant as text
            assert [(e.text, e.messages) for e in read_prompts(file)] == [("Why?", None)], file


def test_the_field_is_named_and_the_others_are_kept(read, caplog):
    (prompt,) = read({"id": 7, "instruction": "Reverse it.", "input": "lamp", "output": "pmal"})
    assert (prompt.text, prompt.columns) == ("Reverse it.\n\nlamp", {"id": 7, "output": "pmal"})
    assert "taken from 'instruction', 'input'" in caplog.text
    assert "responses under 'output' are not used" in caplog.text
    assert read({"messages": [ASK, ANSWER]})[0].columns == {"reference": "Because."}


def test_a_column_or_a_template_settles_a_doubt(read):
    row = {"Body": "Six {jars}.", "Question": "Which?", "options": ["a", "b"]}
    assert read(row, column="question")[0].text == "Which?"
    assert read(row, template="{Body} {Question}\n{options}")[0].text == "Six {jars}. Which?\na\nb"
    with pytest.raises(UserError, match=r"no column 'Body\.__class__'"):
        read(row, template="{Body.__class__}")


def test_a_system_column_tools_and_a_prefill_reach_the_template(read):
    tools = [{"name": "add"}]
    call = turn("assistant", None, tool_calls=[{"function": {"name": "sub"}}])
    row = {
        "system": "be",
        "tools": tools,
        "messages": [turn("user", "why"), call, turn("tool", "so")],
    }
    (prompt,) = read(row | {"prefill": "x"})
    tokenizer = word_tokenizer(["add", "sub", "be", "why", "so", "x"])
    tokenizer.chat_template = (
        "{% for t in tools or [] %}{{ t.name + '\n' }}{% endfor %}{% for m in messages %}"
        "{{ (m.tool_calls[0].function.name if m.tool_calls else m.content) + '\n' }}{% endfor %}"
    )
    (ids,) = encode_prompts(tokenizer, [prompt.messages])
    assert tokenizer.decode(ids) == "add\nbe\nwhy\nsub\nso\nx"


def test_what_a_template_would_drop_or_repeat_is_noticed(caplog):
    tokenizer = word_tokenizer(["why"])
    tokenizer.add_tokens(["<|go|>", "<|reply|>"], special_tokens=True)
    tokenizer.chat_template = (
        "{% for m in messages if m.role == 'user' %}<|go|>{{ m.content }}{% endfor %}<|reply|>"
    )
    plain, templated = encode_prompts(tokenizer, ["why", "<|go|>why<|reply|>"])
    assert plain == templated
    with pytest.raises(UserError, match="not its last part"):
        encode_prompts(tokenizer, ["<|go|>why"])
    with pytest.raises(UserError, match="leaves out a turn with the role 'developer'"):
        encode_prompts(tokenizer, [[turn("developer", "In French."), ASK]])
    encode_prompts(tokenizer, [[ASK | {"tools": [{"name": "add"}]}]])
    assert "leaves out 'tools'" in caplog.text


def test_a_prompt_may_begin_with_some_json(tmp_path):
    lines = ['{"a": 1} is what?', "[1, 2] is what?"]
    (tmp_path / "p.txt").write_text("\n".join(lines))
    assert [each.text for each in read_prompts(tmp_path / "p.txt")] == lines


def test_a_dataset_is_taken_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    (tmp_path / "mine").mkdir()
    for split in ("train", "test"):
        (tmp_path / f"mine/{split}.jsonl").write_text(json.dumps({"question": split}))
    for suffix, text in {"": "train", "::test": "test"}.items():
        assert read_prompts(as_a_file(f"hf:{tmp_path}/mine{suffix}", tmp_path))[0].text == text
    with pytest.raises(UserError, match="has the splits"):
        as_a_file(f"hf:{tmp_path}/mine::dev", tmp_path)


def test_a_dataset_says_which_package_it_needs(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(UserError, match=r"^[^\n]*pip install datasets$"):
        as_a_source(f"hf:{tmp_path}", tmp_path)


TABLES = {
    "rows": [{"prompt": "p", "response": text, "score": n} for n, text in enumerate(["a", " b"])],
    "list": [{"question": "p", "generated": ["a", " b"], "score": [0, 1]}],
    "chats": [
        {"messages": [turn("user", "p"), turn("assistant", e)], "score": n}
        for n, e in enumerate(["a", " b"])
    ],
    "TRL": [
        {"prompt": [turn("user", "p")], "completion": [turn("assistant", e)], "score": n}
        for n, e in enumerate(["a", " b"])
    ],
    "wide": [{"prompt": "p", "response_1": "a", "response_2": " b", "score": [0, 1]}],
}


@pytest.mark.parametrize("shape", TABLES)
def test_a_table_of_responses_gives_each_with_its_score(tmp_path, shape):
    table = ResponseTable(as_a_file(TABLES[shape], tmp_path), None, None, [])
    found = [(each.prompt.text, each.text, each.columns) for each in table.responses()]
    assert found == [("p", "a", {"score": 0}), ("p", " b", {"score": 1})]


def test_lists_in_cells_are_responses_only_if_every_cell_is_one(tmp_path):
    def responses(*cells):
        pl.DataFrame({"prompt": "p", "response": cells}).write_csv(tmp_path / "t.csv")
        return [e.text for e in ResponseTable(tmp_path / "t.csv", None, None, []).responses()]

    assert responses("['a', \"b's\"]", '["c"]') == ["a", "b's", "c"]
    assert responses('["c"]', "It is c.") == ['["c"]', "It is c."]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"prompt": "p", "response": "a", "output": "b"}], "may be in 'response' or 'output'"),
        ([{"prompt": "p", "reply": "a"}], "--response-column, from"),
        ([{"prompt": "p", "response": None}] * 2, "Every response in"),
    ],
)
def test_a_table_that_will_not_do_says_why(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        ResponseTable(as_a_file(rows, tmp_path), None, None, []).check_can_be_searched()


KEYS = ["prompt", "messages", "role", "content", "response", "turns", "body", "system", "tools"]
KEYS += ["group", "question", "from", "value", "type", "text", "prefill", "data", "instruction"]
KEYS += ["traces", "nodes", "parent", "message", "resps", "filter", "tool_calls", "choices", "traj"]
KEYS += ["input", "output", "step", "context", "task_id", "finish_reason", "function", "rewards"]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
SCALARS |= st.sampled_from(["user", "assistant", "\ud83d", "\x1b[2J" * 999, "[{'role': 1}]"])
VALUES = st.recursive(
    SCALARS,
    lambda e: st.lists(e, max_size=3) | st.dictionaries(st.sampled_from(KEYS), e, max_size=4),
    max_leaves=12,
)
ROWS = st.lists(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=4), max_size=3)
CONTENTS = st.binary() | ROWS.map(lambda rows: "\n".join(map(json.dumps, rows)).encode())
CONTENTS |= st.text('ab,;"\n\r\t[{\\').map(lambda text: f"prompt,response\n{text}".encode())


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(CONTENTS, st.sampled_from(["p.jsonl", "p.csv", "p.txt"]))
def test_any_file_gives_a_result_or_a_short_error(tmp_path, contents, name):
    (file := tmp_path / name).write_bytes(contents)
    for read in (lambda: read_prompts(file), lambda: ResponseTable(file, None, None, []).prompts):
        try:
            assert all(each.text.strip() for each in read())
        except UserError as error:
            assert len(str(error)) < 1500 and "\x1b" not in str(error)


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_utf_8_is_never_taken_for_anything_else(tmp_path, text):
    (file := tmp_path / "p.jsonl").write_text(
        json.dumps({"prompt": f"a{text}"}, ensure_ascii=False)
    )
    assert read_prompts(file)[0].text == f"a{text}"
