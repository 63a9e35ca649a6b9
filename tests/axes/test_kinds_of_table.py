"""The search, on rare strategies in code, kinds of step in prose, and tool calls."""

import random
import re

import numpy as np
import polars as pl
import pytest
from planted import WORDS
from sklearn.metrics import matthews_corrcoef

import unbraid
from unbraid.axes.axis import Axis, Value
from unbraid.axes.chosen import choose
from unbraid.axes.readers.rule import RuleReader
from unbraid.axes.search.context import pools_of
from unbraid.reading.response_frames import searched_responses
from unbraid.storage.frames import Table

# A solution has most of its algorithm's lines, so that no one word tells the algorithm.
ALGORITHMS = {
    "heap": ["heapify(pile)", "top = heappop(pile)", "heappush(pile, top)", "best = nlargest(k)"],
    "queue": ["line = deque()", "front = line.popleft()", "seen.add(front)", "depth += step"],
    "search": ["mid = low // high", "cut = bisect(mid)", "low = cut", "found = probe(high)"],
}
STEPS = {
    "doubt": ["Wait, that seems wrong", "Wait, perhaps that fails", "Wait, that is doubtful"],
    "plan": ["Next we should compute", "Now we should find", "Next we must find"],
}


def agreement(found, truth):
    """The best correlation of any axis with `truth`, and that axis."""
    axes = found.assignments.partition_by("axis")
    return max((abs(matthews_corrcoef(truth, e["value"] == 1)), e["axis"][0]) for e in axes)


def solutions(count, each, seed=0):
    rng, rows = random.Random(seed), []
    for n in range(count):
        (kind,) = rng.choices([None, *ALGORITHMS], [85, 5, 5, 5])
        lines = ["{} = {} + {}".format(*rng.sample(WORDS, 3)) for _ in range(rng.randint(2, 5))]
        lines += rng.sample(ALGORITHMS[kind], 3) if kind else []
        rng.shuffle(lines)
        code = "\n    ".join(["def solve():", *lines])
        rows.append({"prompt": f"Task {n // each}", "response": code, "kind": str(kind)})
    return pl.DataFrame(rows)


@pytest.fixture(scope="module")
def code():
    rows = solutions(800, 4)
    return rows, unbraid.discover(rows)


def test_rare_strategies_are_found_shown_by_a_line_and_marked(code):
    rows, found = code
    for kind, lines in ALGORITHMS.items():
        score, axis = agreement(found, rows["kind"] == kind)
        assert score > 0.9 and axis < 3
        lacks, has = found.axes.filter(axis=axis).to_dicts()
        assert lacks["is_absence"] and any(
            line in re.sub("[«»]", "", has["typical"]) for line in lines
        )
        spans = found.spans.filter(axis=axis, kind=kind).join(
            found.assignments, ["sample_id", "axis"]
        )
        marked = {text[a:b] for text, a, b in spans["response", "start", "end"].rows()}
        assert marked and all(any(each in line for line in lines) for each in marked)


def test_rules_are_stored_and_hold_on_other_prompts(code, tmp_path):
    (rows, found), other = code, solutions(300, 1, seed=1)
    axis = agreement(found, rows["kind"] == "queue")[1]
    applied = unbraid.load_axes(found.save(tmp_path / "saved")).apply(other).filter(axis=axis)
    assert matthews_corrcoef(other["kind"] == "queue", applied["value"]) > 0.9
    assert isinstance(found._published.results.fitted.of("default")[axis].reader, RuleReader)


def test_the_order_of_the_rows_changes_nothing(code):
    assert unbraid.discover(code[0].reverse()).axes.equals(code[1].axes)


def test_one_response_to_a_prompt_is_searched_in_pools():
    rows = solutions(500, 1)
    found = unbraid.discover(rows.with_columns(score=pl.col("kind") == "heap"), scores="score")
    assert agreement(found, rows["kind"] == "queue")[0] > 0.9
    assert found._published.results.fitted.groups["default"].pools_prompts


def test_a_pool_holds_similar_prompts():
    topics = ["Sort the list", "Bake some bread", "วาดรูปแผนภาพ"]
    pools = pools_of(pl.Series([f"{e} {n}" for n in range(4) for e in topics]), np.arange(12))
    assert pools.tolist() == [0, 1, 2] * 4


def test_long_reasoning_is_described_by_its_rate_of_each_kind_of_step():
    rng, rows = random.Random(0), []
    for n in range(120):
        kinds = rng.choices([None, *STEPS], [6, rng.uniform(0.2, 2), 1], k=21)
        openings = [
            rng.choice(STEPS[kind]) if kind else rng.choice(WORDS).title() for kind in kinds
        ]
        text = " ".join(f"{e} {' '.join(rng.sample(WORDS[:40], 2))}." for e in openings)
        rows.append({"prompt": f"Task {n // 4}", "response": text, "doubts": kinds.count("doubt")})
    found = unbraid.discover(table := pl.DataFrame(rows))
    steps = found.axes.filter(pl.col("value_name").str.contains("“wait"), unit="sentence", value=1)
    (doubt,) = steps["axis"]  # its three wordings are one step
    rates = found.assignments.filter(axis=doubt)["step_rate"]
    assert np.corrcoef(rates, table["doubts"])[0, 1] > 0.99
    assert len(found.spans.filter(axis=doubt)) == pytest.approx(21 * rates.sum())
    often = found.assignments.filter(axis=doubt)["value"] == 1
    percent = int(re.search(r"in over (\d+)% of sentences", steps["value_name"][0])[1])
    assert often.equals(rates > percent / 100, check_names=False)


def test_chinese_prose_has_kinds_of_step_too():
    rng, rows, characters = random.Random(0), [], [chr(0x5000 + n) for n in range(150)]
    doubts = ["等等这样似乎不对", "等等我可能算错", "等等再检查一遍"]
    for n in range(120):
        kinds = rng.choices([False, True], [6, rng.uniform(0.2, 2)], k=21)
        sentences = [rng.choice(doubts) * e + "".join(rng.sample(characters, 6)) for e in kinds]
        text = "。".join(sentences)
        rows.append({"prompt": f"Task {n // 4}", "response": text, "doubts": sum(kinds)})
    found = unbraid.discover(rows)
    assert found.axes["unit"][0] == "sentence" and "等等" in found.axes["axis_name"][0]
    first = found.assignments.filter(axis=0)
    assert (21 * first["step_rate"]).to_list() == pytest.approx(first["doubts"].to_list())


def test_with_one_response_to_a_prompt_its_topic_is_no_axis():
    rng, tables = random.Random(0), [(f"{e}s", f"{e}_id", f"{e}_name") for e in WORDS[:8]]
    rows = []
    for n in range(600):
        table, key, column = rng.choice(tables)
        check = " Let me inspect the schema before anything else." * (rng.random() < 0.4)
        filler = " ".join(rng.sample(WORDS[8:], 8))
        response = f"Reading {column} and {key} from {table}. {filler}.{check}"
        prompt = f"{' '.join(rng.sample(WORDS[8:], 12))} {n}: {table}({key}, {column})"
        rows.append({"prompt": prompt, "response": response})
    (name,) = unbraid.discover(rows).axes["axis_name"].unique()
    assert name.strip("“”").partition("”")[0] in "let me inspect the schema before anything else"


def test_what_an_agent_does_after_an_error_is_found():
    def call(tool, reply):
        made = {"role": "assistant", "tool_calls": [{"function": {"name": tool}}]}
        return [made, {"role": "tool", "content": reply}]

    rng, rows = random.Random(0), []
    for n in range(320):
        fails, retries = rng.random() < 0.6, rng.random() < 0.5
        turns = call("look", "Error: timed out" if fails else "ok")
        turns += call("look", "ok") * (fails and retries) + call("book", "done")
        chat = [{"role": "user", "content": f"Task {n // 4}"}, *turns]
        rows.append({"messages": chat, "retried": fails and retries})
    found = unbraid.discover(rows)
    score, axis = agreement(found, [row["retried"] for row in rows])
    assert score > 0.99 and "look" in found.axes.filter(axis=axis)["axis_name"][0]
    assert found.axes.filter(value=0)["axis_name"].is_unique().all()
    spans = found.spans.filter(axis=axis).join(found.assignments, ["sample_id", "axis"])
    assert {text[a:b] for text, a, b in spans["response", "start", "end"].rows()} == {"look()"}


def test_held_out_prompts_are_searched_only_if_asked_and_very_long_responses_are_cut():
    rows = [
        {"sample_id": str(n), "prompt_id": str(n // 2), "group": "g", "response": "word " * 3000}
        | {"split": "train" if n < 20 else "test"}
        for n in range(30)
    ]
    table = Table.write(None, "responses", [rows], {})
    assert set(searched_responses(table, 1000, True)["g"]["split"]) == {"train"}
    assert len(searched_responses(table, 1000, True, holds_out=False)["g"]) == 30
    assert len(searched_responses(table, 100, True)["g"]["response"][0]) == 12_000


def test_a_product_takes_the_best_axes_that_fit():
    sizes = [3, 5, 5, 4, 2, 2]
    axes = [Axis("", [Value("", 0)] * size, "text", number=n) for n, size in enumerate(sizes)]
    wanted = {"numbers": [], "named": {}, "defined": [], "dropped": {}}
    wanted |= {"several": True, "is_guided": False}
    assert [axis.number for axis in choose(axes, wanted, "g")] == [0, 1, 2, 4]
