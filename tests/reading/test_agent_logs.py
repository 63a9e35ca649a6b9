"""Agents' logs: a run is one response, and a shape that is not known is refused."""

import json

import pandas as pd
import polars as pl
import pytest

from unbraid.errors import UserError
from unbraid.library.checking import check
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_source


def table(source, prompt=None, responses=()):
    return ResponseTable(as_a_source(source), prompt, None, responses)


def read(source, *columns):
    return [(e.prompt.text, e.text, e.finished) for e in table(source, *columns).responses()]


def scores(source, column):
    reading = check(source, None, [], [("verifier.scores", column)], True, "1")
    return [row["score"] for row in reading.examples]


def turn(role, content, **more):
    return {"role": role, "content": content} | more


def parts(role, *own, **more):
    return {"role": role, "parts": list(own)} | more


def text(content):
    return {"type": "text", "content": content}


ASK, DONE, ARGS = turn("user", "Where?"), turn("assistant", "Here."), {"id": 7}
WHOLE = (
    '<think>\nLook.\n</think>\n\n<tool_call>\nfind({"id": 7})\n</tool_call>\n\n'
    "<tool>\nshipped\n</tool>\n\nHere."
)
CALL = {"type": "tool_call", "name": "find", "args": ARGS, "id": "c"}
THOUGHT = {"reasoning_content": "Look."}


def langchain(reason):
    return [
        {"type": "human", "content": "Where?"},
        {"type": "ai", "content": "", "tool_calls": [CALL], "additional_kwargs": THOUGHT},
        {"type": "tool", "content": "shipped", "status": "success"},
        {"type": "ai", "content": "Here.", "response_metadata": {"finish_reason": reason}},
    ]


def serialized(message):
    name = {"human": "HumanMessage", "ai": "AIMessage", "tool": "ToolMessage"}[message["type"]]
    fields = {key: each for key, each in message.items() if key != "type"}
    return {"lc": 1, "type": "constructor", "id": ["langchain", name], "kwargs": fields}


def with_repeated_blocks(reason):
    turns = langchain(reason)
    used = {"type": "tool_use", "id": "c", "name": "find", "input": {}}
    turns[1]["content"] = [{"type": "reasoning", "reasoning": "Look."}, used | {"input": ARGS}]
    return {"messages": turns}


def items():
    return [
        {"type": "mcp_list_tools", "tools": [{"name": "find"}]},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look."}]},
        {"type": "mcp_call", "name": "find", "arguments": '{"id": 7}', "output": "shipped"},
        turn("assistant", [{"type": "output_text", "text": "Here."}], status="completed"),
    ]


def status(reason):
    return {"status": "incomplete" if reason == "length" else "completed"}


def traced(reason):
    call = {"type": "tool_call", "name": "find", "arguments": ARGS}
    return [
        parts("assistant", {"type": "reasoning", "content": "Look."}, call),
        parts("tool", {"type": "tool_call_response", "response": "shipped"}),
        parts("assistant", text("Here."), finish_reason=reason),
    ]


def attributes(reason):
    asked = json.dumps([parts("user", text("Where?"))])
    return {"gen_ai.input.messages": asked, "gen_ai.output.messages": json.dumps(traced(reason))}


def otlp(reason):
    pairs = [{"key": k, "value": {"stringValue": e}} for k, e in attributes(reason).items()]
    return {
        "resourceSpans": [{"scopeSpans": [{"spans": [{"attributes": []}, {"attributes": pairs}]}]}]
    }


def gemini(reason):
    own = [
        {"text": "Look.", "thought": True},
        {"functionCall": {"name": "find", "args": ARGS}, "thoughtSignature": "QUJD"},
        {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "shipped"}},
        {"text": "Here."},
    ]
    ending = {"length": "MAX_TOKENS", "stop": "STOP"}[reason]
    return {"candidates": [{"content": parts("model", *own), "finishReason": ending}]}


def gemini_contents(reason):
    call = {"function_call": {"name": "find", "args": ARGS}, "text": None}
    contents = [
        {"parts": [{"text": "Where?"}]},
        parts("model", {"text": "Look.", "thought": True}, call),
        parts("user", {"function_response": {"name": "find", "response": {"text": "shipped"}}}),
        parts("model", {"text": "Here."}),
    ]
    return {"contents": contents, "finish_reason": reason}


def agentdojo(reason):
    thoughts = [{"type": "thinking", "content": "Look."}]
    thoughts += [{"type": "redacted_thinking", "content": "QUJD"}]
    messages = [
        turn("user", [text("Where?")]),
        turn("assistant", thoughts, tool_calls=[{"function": "find", "args": ARGS}]),
        turn("tool", [text("shipped")], error=None),
        turn("assistant", [text("Here.")], tool_calls=None),
    ]
    return {"messages": messages, "stop_reason": reason}


def art_turns(reason):
    calling = turn("assistant", None, tool_calls=[CALL], **THOUGHT)
    turns = [ASK, {"finish_reason": "tool_calls", "message": calling}, turn("tool", "shipped")]
    return [*turns, {"finish_reason": reason, "message": DONE}]


def art(reason):
    return {"trajectories": [{"reward": 1, "messages_and_choices": art_turns(reason)}]}


RUNS = {
    "LangSmith": lambda e: {"inputs": {"query": "Where?"}, "outputs": {"messages": langchain(e)}},
    "LangGraph": lambda e: {
        "inputs": {"messages": [["user", "Where?"]]},
        "outputs": {"messages": langchain(e)},
    },
    "LangChain's dumpd": lambda e: {"messages": list(map(serialized, langchain(e)))},
    "LangChain's dicts": lambda e: {
        "messages": [{"type": m["type"], "data": m} for m in langchain(e)]
    },
    "LangChain's blocks": with_repeated_blocks,
    "Responses": lambda e: {"input": "Where?", "outputs": items()} | status(e),
    "Responses, nested": lambda e: {"input": [ASK], "response": {"output": items()} | status(e)},
    "Responses, whole": lambda e: (
        {"object": "response", "input": "Where?", "output": items(), "prompt": None}
        | {"text": {"verbosity": "low"}}
        | status(e)
    ),
    "Langfuse": lambda e: {
        "input": json.dumps({"messages": [ASK]}),
        "output": json.dumps({"messages": traced(e)}),
    },
    "OpenTelemetry's columns": attributes,
    "OpenTelemetry's span": lambda e: {"context": {"span_id": e}, "attributes": attributes(e)},
    "OpenTelemetry's export": otlp,
    "Gemini": lambda e: {"prompt": "Where?"} | gemini(e),
    "Gemini's batch": lambda e: {
        "request": {"contents": [{"parts": [{"text": "Where?"}]}]},
        "response": gemini(e),
    },
    "Gemini's contents": gemini_contents,
    "AgentDojo": agentdojo,
    "ART": art,
    "ART's Parquet": lambda e: {
        "messages": [each.get("message", each) for each in art_turns(e)],
        "trajectory_json": json.dumps({"messages_and_choices": art_turns(e)}),
    },
}
BOTH = [("Where?", WHOLE, True), ("Where?", WHOLE, False)]


@pytest.mark.parametrize("tool", RUNS)
def test_a_run_is_one_response_and_says_if_it_was_cut_off(tool):
    assert read([RUNS[tool]("stop"), RUNS[tool]("length")]) == BOTH


@pytest.mark.parametrize("tool", ["Responses", "Gemini's batch", "LangChain's dicts", "ART"])
def test_a_run_reads_alike_with_null_keys_and_in_cells(tmp_path, tool):
    rows = [RUNS[tool]("stop"), RUNS[tool]("length")]
    pd.DataFrame(rows).to_parquet(tmp_path / "t.parquet")
    pd.DataFrame(rows).to_csv(tmp_path / "t.csv", index=False)
    assert read(tmp_path / "t.parquet") == read(tmp_path / "t.csv") == BOTH


def test_a_line_may_be_a_bare_list_of_messages(tmp_path):
    (tmp_path / "t.jsonl").write_text(json.dumps(langchain("stop")))
    assert read(tmp_path / "t.jsonl") == BOTH[:1]


@pytest.mark.parametrize(
    ("item", "call", "result"),
    [
        ({"type": "web_search_call", "action": {"query": "a"}}, 'web_search({"query": "a"})', ""),
        (
            {"type": "file_search_call", "queries": ["a"], "results": [{"text": "b"}]},
            'file_search(["a"])',
            "b",
        ),
        (
            {
                "type": "code_interpreter_call",
                "code": "1",
                "outputs": [{"type": "logs", "logs": "1"}],
            },
            "code_interpreter(1)",
            "1",
        ),
        (
            {"type": "image_generation_call", "revised_prompt": "a cat", "result": "QUJD"},
            "image_generation(a cat)",
            "",
        ),
        ({"type": "mcp_call", "name": "f", "arguments": "{}", "error": "down"}, "f({})", "down"),
    ],
)
def test_a_built_in_tool_is_a_call_and_its_result_is_not_the_models(item, call, result):
    shown = f"<tool>\n{result}\n</tool>\n\n" if result else ""
    expected = f"<tool_call>\n{call}\n</tool_call>\n\n{shown}Here."
    assert read([{"input": "p", "output": [item, DONE]}]) == [("p", expected, True)]


def test_a_folder_of_swe_agents_runs(tmp_path):
    steps = [{"thought": "Look.", "action": "ls\n", "observation": "a.py", "response": "Look. ls"}]
    stopped = {"thought": "Exit due to cost limit", "action": "", "observation": ""}
    shown = [turn("user", "Example", is_demo=True), turn("assistant", "So.", is_demo=True)]
    history = [*shown, ASK, turn("assistant", "Look. ls"), turn("user", "a.py")]
    for name, own, ending in [
        ("a", steps, "submitted"),
        ("b", [*steps, stopped], "submitted (exit_cost)"),
    ]:
        (tmp_path / name).mkdir()
        run = {"trajectory": own, "history": history, "info": {"exit_status": ending}}
        (tmp_path / name / f"{name}.traj").write_text(json.dumps(run, indent=2))
    (tmp_path / "all_preds.jsonl").write_text('{"instance_id": "a", "model_patch": ""}\n')
    run = "Look.\n\n<tool_call>\nls\n</tool_call>\n\n<tool>\na.py\n</tool>"
    cut = f"{run}\n\n<environment>\nExit due to cost limit\n</environment>"
    assert read(tmp_path) == [("Where?", run, True), ("Where?", cut, False)]
    assert read([{"instance_id": "t", "trajectory": steps}]) == [("t", run, True)]


def test_arts_trajectories_have_their_own_prompts_and_rewards():
    def trajectory(asked, reward):
        choice = {"finish_reason": "stop", "message": DONE}
        return {"reward": reward, "messages_and_choices": [turn("user", asked), choice]}

    rows = [
        {"trajectories": [trajectory("p", 0), trajectory("q", 2)], "exceptions": [{"type": "E"}]}
    ]
    assert [prompt for prompt, *_ in read(rows)] == ["p", "q"]
    assert scores(rows, "reward") == scores(rows, "trajectories.reward") == [0, 2]
    assert table(rows).left_out == {"missing responses": 1}


def test_a_response_begins_at_the_first_turn_that_art_trains_on():
    given = [ASK, turn("assistant", "Example."), turn("user", "Now?")]
    rows = [{"messages": [*given, DONE | {"trainable": True}]}, {"messages": None}]
    assert [response for _, response, _ in read(rows)] == ["Here."]


def test_a_thread_that_a_runs_output_repeats_is_its_prompt():
    earlier = [ASK, turn("assistant", "Which?"), turn("user", "Mine.")]
    row = {"inputs": {"messages": earlier}, "outputs": {"messages": [*earlier, DONE]}}
    assert read([row]) == [("user: Where?\n\nassistant: Which?\n\nuser: Mine.", "Here.", True)]


def test_calls_and_results_in_a_prompt_tell_prompts_apart():
    def row(result):
        answer = {"type": "function_call_output", "output": result}
        call = {"type": "function_call", "name": "find", "arguments": "{}"}
        return {"input": [ASK, call, answer], "output": [DONE]}

    first, second = table([row("shipped"), row("lost")]).prompts
    assert [each["role"] for each in first.messages] == ["user", "assistant", "tool"]
    assert first.messages[1]["tool_calls"][0]["function"] == {"name": "find", "arguments": "{}"}
    assert second.messages[2]["content"] == "lost"


def test_skyrls_scores_for_each_token_are_summed(tmp_path):
    rows = [
        {"input_prompt": "p", "output_response": "a", "score": each}
        for each in ([0, 0.25, 0.5], [0, -1], 1, [0, "x"])
    ]
    pl.DataFrame(rows[:2], strict=False).write_ndjson(tmp_path / "task.jsonl")
    (tmp_path / "aggregated_results.jsonl").write_text('{"eval/all/avg_score": 0.5}\n')
    assert scores(rows, "score") == [0.75, -1, 1, None]
    assert scores(tmp_path, "score") == [0.75, -1]
    assert scores([{"prompt": "p", "responses": ["a", "b"], "r": [[1, 2], [3, 4]]}], "r") == [3, 7]


def test_alternatives_stay_apart_and_one_that_was_cut_off_while_thinking_is_empty():
    candidates = [
        {"content": parts("model", {"text": "a"}), "finishReason": "STOP"},
        {"content": {"role": "model"}, "finishReason": "MAX_TOKENS"},
        {"finishReason": "SAFETY"},
    ]
    choices = [
        parts("assistant", text(e), finish_reason=r) for e, r in [("a", "stop"), ("", "length")]
    ]
    generations = [
        {"text": e, "type": "Generation", "generation_info": {"finish_reason": r}}
        for e, r in [("a", "stop"), ("", "length")]
    ]
    for cell in ({"candidates": candidates}, choices, {"generations": [generations]}):
        assert read([{"prompt": "p", "output": cell}]) == [("p", "a", True), ("p", "", False)]
    hidden = {"output": [{"type": "reasoning", "summary": []}], "status": "incomplete"}
    assert read([{"prompt": "p", "response": hidden}]) == [("p", "", False)]


def test_the_blocks_of_one_message_are_not_several_responses():
    blocks = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    assert read([{"prompt": "p", "response": blocks}]) == [("p", "a\nb", True)]


def test_two_responses_that_are_named_like_roles_are_no_message():
    assert [e for _, e, _ in read([{"prompt": "p", "resps": [["AI", "human"]]}])] == ["AI", "human"]


def test_a_tools_step_in_a_trace_is_no_response():
    rows = [
        {"run_type": e, "inputs": {"input": "p"}, "outputs": {"output": e}} for e in ("tool", "llm")
    ]
    assert read(rows) == [("p", "llm", True)]
    assert table(rows).left_out == {"steps of a trace in which no model answers": 1}


@pytest.mark.parametrize(
    "written",
    ['[{"role": "engineer", "name": "Ada"}]', '{"choices": ["a", "b"]}', '[{"action": "go"}]'],
)
def test_json_that_a_model_wrote_stays_its_text(written):
    assert read([{"prompt": "p", "output": written}]) == [("p", written, True)]


@pytest.mark.parametrize(
    ("row", "found"),
    [
        ({"output": {"reasoning": "a", "answer": "b"}}, "keys ['reasoning', 'answer']"),
        ({"output": {"verdict": "yes"}}, "keys ['verdict']"),
        ({"output": [DONE, {"type": "teleport_call", "text": "a"}]}, "type 'teleport_call'"),
        ({"outputs": [DONE, {"type": "teleport_call", "text": "a"}]}, "type 'teleport_call'"),
        ({"output": json.dumps([DONE, {"type": "teleport_call"}])}, "type 'teleport_call'"),
        ({"output": [{"type": "plan", "text": "a"}]}, "type 'plan'"),
        ({"output": [{"step": 1, "text": "a"}, {"step": 2, "text": "b"}]}, "['step', 'text']"),
        ({"outputs": [{"speaker": "user", "text": "a"}]}, "['speaker', 'text']"),
        ({"outputs": [{"type": "human", "content": "a"}, {"type": "x", "content": "b"}]}, "'x'"),
        ({"output": [parts("assistant", {"type": "hologram", "content": "a"})]}, "'hologram'"),
        ({"output": parts("model", {"dream": {"of": "a"}})}, "keys ['dream']"),
        ({"output": turn("assistant", {"answer": 5})}, "keys ['answer']"),
        ({"output": [{"role": "assistant", "said": "a"}]}, "keys ['role', 'said']"),
        ({"output": [DONE, turn("critic", "No.")]}, "role 'critic'"),
        ({"messages": [turn("buyer", "a"), turn("seller", "b")]}, "role 'buyer'"),
        ({"messages": [ASK, DONE, ASK, turn("assistant", [{"type": "x"}])]}, "type 'x'"),
        ({"trajectory": [{"text": "a", "reward": 0}, {"text": "b"}]}, "['text', 'reward']"),
        ({"trajectory": ["Look.", "Done."]}, "holds 'Look.'"),
    ],
)
def test_a_shape_that_is_not_known_is_refused_with_its_place_and_what_it_holds(row, found):
    with pytest.raises(UserError, match=r"^the list, row 1: ") as refusal:
        read([{"prompt": "p"} | row])
    assert found in str(refusal.value)
