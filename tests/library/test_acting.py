"""A row for each response, the values of plain texts, and preference pairs."""

from functools import cache

import polars as pl
import pytest
from planted import planted

import unbraid
from unbraid.errors import UserError

ROWS = planted(40)
DEFINE = {"check": "verify|double-check", "method": "column:method", "split": "Thus"}


@cache
def found():
    return unbraid.discover(ROWS, define=DEFINE)


def test_each_response_has_one_row_that_agrees_with_its_assignments():
    rows = found().by_response
    assert rows["response"].equals(ROWS["response"]) and rows["opening"].equals(ROWS["opening"])
    assert rows["check"].equals(ROWS["check"] == 1) and rows["check_original"].equals(ROWS["check"])
    for (number, name), own in (
        found().assignments.partition_by("axis", "axis_name", as_dict=True).items()
    ):
        column = rows[f"split ({number})" if name == "split" else name]
        assert column.equals(own["value"] == 1 if column.dtype == pl.Boolean else own["value_name"])


def test_names_merges_and_groups_show_in_the_columns():
    renamed = found().named({"method": {"way": ["a", "a", "drop"]}, "check": "drop"}).by_response
    assert renamed["way"].to_list() == [["a", "a", None][each] for each in ROWS["method"]]
    assert renamed["check"].equals(ROWS["check"])
    halves = ROWS.with_columns(group=pl.format("half {}", pl.int_range(pl.len()) // 160))
    grouped = unbraid.discover(halves, define={"checks": DEFINE["check"]})
    assert grouped.by_response["checks"].equals(ROWS["check"] == 1)
    assert grouped.read(["I verify."], group="half 1", axes="checks").rows() == [(True,)]
    with pytest.raises(UserError, match="half 0"):
        grouped.read(["I verify."])


def test_texts_and_messages_are_read_as_the_table_was():
    read = found().read(ROWS["response"])
    assert read.equals(found().by_response[read.columns]) and read.width > 3
    chats = [[{"role": "assistant", "content": each}] for each in ROWS["response"]]
    assert found().read(chats).equals(read)
    assert found().read(["", "verify"], axes="check").rows() == [(False,), (True,)]
    assert found().read([]).shape == (0, read.width)
    with pytest.raises(UserError, match="Give texts"):
        found().read([None])


def test_pairs_are_of_one_prompt_and_use_no_response_twice():
    pairs = (
        found()
        .pairs("check", prefer=True)
        .select(pl.all().list.first().struct.field("content").name.keep())
    )
    known = {
        (prompt, text): check for prompt, text, check in ROWS["prompt", "response", "check"].rows()
    }
    assert {(known[p, a], known[p, b]) for p, a, b in pairs.rows()} == {(1, 0)}
    counts = ROWS.group_by("prompt").agg(pl.sum("check"))["check"]
    assert len(pairs) == sum(min(n, 8 - n) for n in counts) == pairs["rejected"].n_unique()
    assert (
        found()
        .pairs("check", prefer="no")["chosen"]
        .equals(found().pairs("check", prefer=False)["chosen"])
    )
    with pytest.raises(UserError, match="Name a value"):
        found().pairs("method", prefer=True)


def test_pairs_keep_a_conversation_and_never_choose_a_response_that_was_cut_off():
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    replies = {"yes, and": "length", "yes.": "stop", "no": "stop", "never": "stop"}
    rows = [{"prompt": chat, "response": text, "finish_reason": e} for text, e in replies.items()]
    rows += [{"prompt": f"Other {n}", "response": "no"} for n in range(6)]
    (pair,) = unbraid.discover(rows, define={"yes": "yes"}).pairs("yes", prefer=True).to_dicts()
    assert pair["prompt"] == chat and pair["chosen"] == [{"role": "assistant", "content": "yes."}]
