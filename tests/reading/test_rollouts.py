"""Responses whole, as training and evaluation tools log them."""

import json

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from unbraid.errors import UserError
from unbraid.library.checking import check
from unbraid.reading.prompts import read_prompts
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_file, as_a_source
from unbraid.reading.transcripts import replies, written_by_the_model


def turn(role, content, **more):
    return {"role": role, "content": content} | more


def write(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return file


@pytest.fixture
def read(tmp_path_factory):
    def read(source, column=None, responses=()):
        """The responses, which must be the same when streamed without a file or kept prompts."""
        file = as_a_file(source, tmp_path_factory.mktemp("scratch"))
        found = list(ResponseTable(file, column, None, responses).responses())
        direct = as_a_source(source, tmp_path_factory.mktemp("scratch"))
        streamed = ResponseTable(direct, column, None, responses, keeps_prompts=False)
        assert list(streamed.responses()) == found and streamed.size == len(found)
        return found

    return read


def pairs(responses):
    return [(each.prompt.text, each.text) for each in responses]


def facts(source, **verifier):
    """What `unbraid check --json --all` prints."""
    given = [(f"verifier.{key}", each) for key, each in verifier.items()]
    return json.loads(check(source, None, [], given, True, "1").as_json())


def scores(source, column):
    return [row["score"] for row in facts(source, scores=column)["rows"]]


ASK, DONE = turn("user", "Where?"), turn("assistant", "Here.")
WHOLE = (
    '<think>\nLook it up.\n</think>\n\n<tool_call>\nfind({"id": 7})\n</tool_call>\n\n'
    "<tool>\nshipped\n</tool>\n\nHere."
)
CALL = {"id": "c1", "function": {"name": "find", "arguments": '{"id": 7}'}}
OPENAI = [
    turn("assistant", None, reasoning_content="Look it up.", tool_calls=[CALL]),
    turn("tool", "shipped"),
    DONE,
]
DIALECTS = {
    "OpenAI": OPENAI,
    "vLLM": [
        turn("assistant", "", reasoning="Look it up.", tool_calls=[json.dumps(CALL)]),
        *OPENAI[1:],
    ],
    "Anthropic": [
        turn(
            "assistant",
            [
                {"type": "thinking", "thinking": "Look it up.", "signature": "x"},
                {"type": "tool_use", "name": "find", "input": {"id": 7}},
            ],
        ),
        turn("user", [{"type": "tool_result", "content": [{"type": "text", "text": "shipped"}]}]),
        DONE,
    ],
    "Responses": [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look it up."}]},
        {"type": "function_call", "name": "find", "arguments": '{"id": 7}'},
        {"type": "function_call_output", "output": "shipped"},
        turn("assistant", [{"type": "output_text", "text": "Here."}], type="message"),
    ],
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_response_is_everything_after_the_prompt(read, dialect):
    turns = DIALECTS[dialect]
    for row in (
        {"messages": [ASK, *turns]},
        {"Prompt": [ASK], "Completion": turns},
        {"prompt": "Where?", "messages": [ASK, *turns], "output": "Here."},
        {"question": "Where?", "rollouts": [{"messages": [ASK, *turns]}]},
    ):
        (found,) = read([row])
        assert (found.prompt.text, found.text) == ("Where?", WHOLE)
    own = written_by_the_model(found.text, found.spans)
    assert own.split() == ["Look", "it", "up.", 'find({"id":', "7})", "Here."]
    assert len(own) == len(WHOLE) and own.index("Here") == WHOLE.index("Here")
    assert replies(found.text, found.spans) == ["Here."]


@pytest.mark.parametrize(
    ("row", "prompt"),
    [
        ({"task_id": 3, "traj": [turn("system", "Help."), ASK, *OPENAI]}, "3"),
        ({"messages": [ASK, *OPENAI]}, "Where?"),
        ({"prompt": [ASK], "completion": OPENAI, "trajectory": [{"tokens": 9}]}, "Where?"),
    ],
)
def test_a_transcript_reads_alike_in_every_format(read, tmp_path, row, prompt):
    rows = [row]
    pd.DataFrame(rows).to_csv(tmp_path / "t.csv", index=False)
    pd.DataFrame(rows).to_parquet(tmp_path / "pandas.parquet")
    pl.DataFrame(rows).write_parquet(tmp_path / "polars.parquet")
    for source in (rows, pl.DataFrame(rows), *tmp_path.iterdir()):
        assert pairs(read(source)) == [(prompt, WHOLE)], source


def test_assistants_messages_are_one_completion_but_several_responses(read):
    both = [turn("assistant", "a"), turn("assistant", "b")]
    assert [e.text for e in read([{"prompt": "p", "completion": both}])] == ["a\n\nb"]
    assert [e.text for e in read([{"prompt": "p", "responses": both}])] == ["a", "b"]


def test_a_history_that_every_row_shares_is_prompt_and_one_that_varies_is_response(read):
    def chats(firsts):
        return [
            {"messages": [ASK, turn("assistant", first), turn("user", "So?"), turn("assistant", e)]}
            for first in firsts
            for e in "ab"
        ]

    assert pairs(read(chats("x")))[0] == ("user: Where?\n\nassistant: x\n\nuser: So?", "a")
    assert pairs(read(chats("xy")))[0] == ("Where?", "x\n\n<user>\nSo?\n</user>\n\na")


def test_task_ids_stand_for_prompts_but_no_model_is_fitted_to_them(read, tmp_path):
    rows = [{"key": {"id": 1}, "messages": [turn("user", e), DONE]} for e in ("Hi", "Hello")]
    assert pairs(read(rows, "key.id")) == [("1", "Here.")] * 2
    for column, some, cause in [
        ("key.id", rows, "ids"),
        (None, [{"messages": [ASK, *OPENAI]}], "tool"),
    ]:
        with pytest.raises(UserError, match=f"has {cause}.*without --model"):
            ResponseTable(as_a_file(some, tmp_path), column, None, []).check_can_be_encoded()


def test_trl_writes_a_folder_with_json_where_types_are_mixed(tmp_path):
    for step, completion in enumerate([[DONE], DIALECTS["Anthropic"]]):
        columns = {"step": [step] * 2, "prompt": [[ASK]] * 2, "completion": [completion, [DONE]]}
        rows = datasets.Dataset.from_dict(columns | {"fit": [0.5, None]}, on_mixed_types="use_json")
        rows.to_parquet(tmp_path / f"out/completions/completions_{step:05d}.parquet")
    write(tmp_path / "out/checkpoint-1/trainer_state.json", [{"step": 1}])
    found = facts(tmp_path / "out", scores="fit")
    assert [row["response"] for row in found["rows"]] == ["Here.", "Here.", WHOLE, "Here."]
    assert [found[e] for e in ("prompts", "responses", "scored", "mean_score")] == [1, 4, 2, 0.5]


def test_verls_role_names_become_roles(read, tmp_path):
    asked = "system\nBe brief.\nuser\nWhere?\nassistant\n"
    output = "Wait.user\n<tool_response>\n9\n</tool_response>\nassistant\nIt is 8."
    for step, text in enumerate(["It is 9.", output]):
        write(
            tmp_path / f"{step}.jsonl", [{"input": asked, "output": text, "gts": "9", "step": step}]
        )
    plain, with_a_tool = read(tmp_path / "*.jsonl")
    assert plain.prompt.messages == [turn("system", "Be brief."), ASK]
    assert replies(with_a_tool.text, with_a_tool.spans) == ["Wait.", "It is 8."]
    assert facts(tmp_path, answers="gts")["mean_score"] == 0.5


def test_a_tree_of_verifiers_nodes_is_one_response_without_the_turns_that_were_redone(read):
    messages = [ASK, turn("assistant", "Abandoned."), *OPENAI]
    nodes = [
        {"message": each, "sampled": each["role"] == "assistant", "parent": parent}
        for each, parent in zip(messages, [None, 0, 0, 2, 3], strict=True)
    ]
    rewards = {"right": {"score": 1, "weight": 1}, "tidy": {"score": 0.5, "weight": 0.2}}
    trace = {"nodes": nodes, "rewards": rewards, "stop_condition": "max_turns"}
    rows = [{"task": {"data": {"idx": 0}}, "group": {"id": "g7"}, "traces": [trace]}]
    (found,) = read(rows)
    assert (found.text, found.prompt.group, found.finished) == (WHOLE, "default", False)
    columns = ["reward", "rewards.tidy", "traces[].rewards.right"]
    assert [scores(rows, name) for name in columns] == [[1.1], [0.5], [1]]


def test_a_log_that_inspect_wrote(tmp_path):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import ToolDef

    async def find(id: int):
        return "shipped " * 30  # long enough to be stored as an attachment

    def reply(messages, *_):
        output = ModelOutput.for_tool_call("m", "find", {"id": 7}, content="")
        if messages[-1].role == "tool":
            output = ModelOutput.from_content("m", "It is 3.", stop_reason="max_tokens")
        output.usage = ModelUsage()
        return output

    tool = ToolDef(find, "find", "Finds.", {"id": "Which."})
    samples = [Sample(input=f"1+{n}?", target=str(1 + n)) for n in (1, 2)]
    task = Task(samples, solver=[use_tools(tool), generate()], scorer=includes(), epochs=2)
    eval(task, get_model("mockllm/m", custom_outputs=reply), log_dir=str(tmp_path), display="none")
    found = facts(tmp_path, scores="scores.includes.value")
    assert [found[e] for e in ("prompts", "responses", "mean_score", "cut_off")] == [2, 4, 0.5, 4]
    called = '<tool_call>\nfind({"id": 7})\n</tool_call>\n\n<tool>\n'
    assert found["rows"][0]["response"] == f"{called}{'shipped ' * 30}\n</tool>\n\nIt is 3."


def harness_rows(resps):
    arguments = {"gen_args_0": {"arg_0": "Q: Where?", "arg_1": {}}}
    row = {"doc_id": 0, "doc": {"question": "Where?"}, "arguments": arguments, "resps": resps}
    return [row | {"filter": name, "match": n} for n, name in enumerate(["strict", "loose"])]


def test_lm_evals_rows_for_each_filter_count_once_and_its_score_is_the_documents(read):
    rows = harness_rows([["a", "a", "b"]])
    assert pairs(read(rows)) == [("Q: Where?", each) for each in "aab"]
    assert facts(rows)["left_out"] == {"rows that repeat another under a second filter": 1}
    (tally,) = check(rows, None, [], [("verifier.scores", "match.loose")], False, "1").tallies
    with pytest.raises(UserError, match="one score for all the responses"):
        tally.refuse_if_useless()
    assert scores(harness_rows([["a"]]), "match.loose") == [1]
    with pytest.raises(UserError, match="likelihoods"):
        read(harness_rows([[["-1.5", "False"]]]))


def test_a_batchs_output_takes_its_prompts_from_its_input(read, tmp_path):
    def result(name, message, reason):
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return {"custom_id": name, "response": {"status_code": 200, "body": {"choices": choices}}}

    failed = {"custom_id": "c", "response": None, "error": {"message": "Too long."}}
    results = [result("b", OPENAI[0], "length"), result("a", DONE, "stop"), failed]
    output = write(tmp_path / "output.jsonl", results)
    assert [(e.prompt.text, e.finished) for e in read(output)] == [("b", False), ("a", True)]
    write(tmp_path / "input.jsonl", [{"custom_id": e, "body": {"messages": [ASK]}} for e in "abcd"])
    found = facts(tmp_path)
    assert (found["prompts"], found["responses"]) == (1, 2)
    assert found["left_out"] == {"missing responses": 2}


@pytest.mark.parametrize("name", ["input", "options", "Context"])
@pytest.mark.parametrize("question", ["prompt", "question"])
def test_rows_that_differ_beside_the_question_are_different_prompts(read, tmp_path, name, question):
    rows = [{question: "Which?", name: each, "response": "a"} for each in ("red", "red", "blue")]
    expected = [{"Which?", "red"}, {"Which?", "red"}, {"Which?", "blue"}]
    assert [set(e.prompt.text.split()) for e in read(rows, question)] == expected
    assert len(read_prompts(as_a_file(rows, tmp_path), question)) == 2
    nested = [{"doc": row, "response": "a"} for row in rows]
    assert [set(e.prompt.text.split()) for e in read(nested, f"doc.{question}")] == expected
    assert read(rows[:2], question)[0].prompt.text == "Which?"


def test_an_answer_called_a_never_joins_the_prompt(tmp_path):
    file = as_a_file([{"q": "Which?", "a": each} for each in "xy"], tmp_path)
    assert [each.text for each in read_prompts(file, "q")] == ["Which?"]


def test_a_null_group_loses_no_row_of_parquet(read, tmp_path):
    rows = pl.DataFrame({"question": ["p", "q"], "group": [None, "g"], "response": "a"})
    rows.write_parquet(tmp_path / "t.parquet")
    assert [each.prompt.group for each in read(tmp_path / "t.parquet")] == ["default", "g"]


def test_a_dataset_keeps_its_mixed_fields_and_names_its_labels(read, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    rows = [
        {"prompt": "p", "response": "a", "gold": 1},
        {"prompt": [ASK], "response": [DONE], "gold": "x"},
    ]
    write(tmp_path / "mine/train.jsonl", rows)
    found = read(f"hf:{tmp_path}/mine")
    assert pairs(found) == [("p", "a"), ("Where?", "Here.")]
    assert [each.columns["gold"] for each in found] == [1, "x"]
    labelled = datasets.Dataset.from_list(rows[:1]).cast_column(
        "gold", datasets.ClassLabel(names=["A", "B"])
    )
    labelled.to_parquet(tmp_path / "labelled.parquet")
    assert read(tmp_path / "labelled.parquet")[0].columns == {"gold": "B"}


def test_frames_with_categories_mixed_columns_and_gaps(read):
    ours = pl.DataFrame({"prompt": ["p"], "response": ["a"], "model": ["m"]}).cast(pl.Categorical)
    assert pairs(read(ours)) == pairs(read(ours.lazy())) == [("p", "a")]
    columns = {"prompt": "p", "response": ["a", np.nan, pd.NA, "b"], "gold": [1, "x", None, [2]]}
    found = read(pd.DataFrame(columns).set_index("prompt"))
    assert [(each.text, each.columns["gold"]) for each in found] == [("a", 1), ("b", [2])]


@pytest.mark.parametrize(
    "marks",
    [
        {"finish_reason": ["stop", "length"]},
        {"is_truncated": [False, True]},
        {"meta": {"choices": [{"finish_reason": "stop"}, {"finish_reason": "length"}]}},
        {"Finished": ["true", "false"]},
        {"responses": [{"text": "a"}, {"text": "b", "stop_reason": "max_tokens"}]},
    ],
)
def test_what_the_table_calls_cut_off_is_not_finished(read, marks):
    assert [e.finished for e in read([{"prompt": "p", "responses": ["a", "b"]} | marks])] == [
        True,
        False,
    ]


def test_each_response_of_a_row_gets_its_own_score(tmp_path):
    row = {"prompt": "p", "responses": ["a", None, "c"]}
    for more, name in [
        ({"reward": [1, 9, None]}, "Reward"),
        ({"judged": {"grade": ["pass", "x", "NaN"]}}, "judged.grade"),
        ({"responses": [{"text": "a", "r": 1}, None, {"text": "c"}]}, "responses.r"),
    ]:
        assert scores([row | more], name) == [1, None]
    assert scores([{"prompt": "p", "output_a": "a", "output_b": "b", "r_a": 1, "r_b": 2}], "r") == [
        1,
        2,
    ]
    cells = [[1, np.nan], np.array([2.0, 3.0]), [4], None]
    rows = pd.DataFrame({"prompt": list("pqrs"), "responses": [["a", "b"]] * 4, "r": cells})
    rows.to_csv(tmp_path / "t.csv", index=False)
    assert scores(tmp_path / "t.csv", "r") == [1, None, 2, 3, None, None, None, None]


def test_a_nested_response_leaves_its_neighbours(read):
    (found,) = read([{"prompt": "p", "Result": {"text": "a", "score": 2}}], None, ["result.text"])
    assert (found.text, found.columns) == ("a", {"Result": {"score": 2}})


@pytest.mark.parametrize("name", ["data/rollouts", "hf:./rollouts", "logs/*.jsonl"])
def test_a_mistyped_path_is_never_sent_to_the_hub(name, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "load_dataset", lambda *_: pytest.fail("It was sent."))
    with pytest.raises(UserError, match="there is no file or folder"):
        as_a_file(name, tmp_path)


TEXTS = st.sampled_from(["a", "", None, float("nan"), {"role": "assistant", "content": None}])
ROWS = st.lists(
    st.tuples(st.sampled_from(["p", "q", "", None]), st.lists(TEXTS, min_size=1, max_size=3))
)


@settings(suppress_health_check=list(HealthCheck))
@given(ROWS)
def test_every_response_is_used_or_counted_as_left_out(tmp_path, cells):
    rows = [{"prompt": prompt, "responses": own} for prompt, own in [("p", ["a"]), *cells]]
    table = ResponseTable(as_a_file(rows, tmp_path), None, None, [])
    used = [e for row in rows if row["prompt"] for e in row["responses"] if isinstance(e, str)]
    assert [each.text for each in table.responses()] == used
    assert len(used) + table.left_out.total() == sum(len(row["responses"]) for row in rows)


def test_check_tells_chats_that_await_a_reply_from_transcripts_that_end_with_the_user():
    def chats(replies):
        return [
            {"messages": [ASK, turn("assistant", e), turn("user", f"And {n}?")]}
            for n, e in enumerate(replies)
        ]

    assert [facts(chats("xxx"))[key] for key in ("prompts", "responses")] == [3, 0]
    assert [facts(chats("xyz"))[key] for key in ("prompts", "responses")] == [1, 3]
