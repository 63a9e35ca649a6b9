"""Tables in memory, and tables with too many prompts to keep."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unbraid.errors import UserError
from unbraid.reading import memory_tables, text_files
from unbraid.reading.response_rows import RowReader
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_source

ROWS = [{"prompt": "p", "response": text} for text in "abcde"]
MAKERS = {
    "pandas": lambda rows: pd.DataFrame(rows, index=np.linspace(9, 0, len(rows))),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.Table.from_pylist,
    "generator": iter,
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_table_in_memory_is_read_whole_and_in_order(monkeypatch, kind):
    monkeypatch.setattr(memory_tables, "ROWS_AT_ONCE", 2)
    table = ResponseTable(as_a_source(MAKERS[kind](ROWS)), None, None, [])
    assert [each.text for each in table.responses()] == list("abcde")


def test_a_table_in_memory_is_saved_as_json_lines(tmp_path):
    as_a_source(["é", {1: np.arange(2), "image": b"x"}]).write(tmp_path / "saved")
    assert (tmp_path / "saved").read_bytes() == (
        b'{"prompt": "\\u00e9"}\n{"1": [0, 1], "image": null}\n'
    )


def test_a_message_names_the_row_of_a_frame():
    frame = pl.DataFrame(ROWS).with_columns(group=pl.Series(["g", "g", "all", "g", "g"]))
    with pytest.raises(UserError, match=r"^the data frame, row 3: "):
        ResponseTable(as_a_source(frame), None, None, [])


def test_several_files_are_read_where_links_cannot_be_made(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    for name in "ab":
        (tmp_path / f"{name}.jsonl").write_text(json.dumps({"prompt": "p", "response": name}))
    table = ResponseTable(as_a_source(tmp_path / "*.jsonl", tmp_path / "scratch"), None, None, [])
    assert [each.columns["source_file"] for each in table.responses()] == ["a.jsonl", "b.jsonl"]


def test_a_link_is_read_by_its_own_name_as_in_hugging_faces_cache(tmp_path):
    pl.DataFrame(ROWS).write_parquet(tmp_path / "blob")
    (tmp_path / "train.parquet").symlink_to(tmp_path / "blob")
    assert ResponseTable(tmp_path, None, None, []).size == len(ROWS)


@pytest.mark.parametrize("is_a_chat", [False, True])
def test_memory_grows_by_only_some_bytes_a_row(tmp_path, monkeypatch, is_a_chat):
    monkeypatch.setattr(text_files, "SAMPLED_BYTES", 1000)

    def row(number):
        prompt = f"{number} {'word ' * 40}"
        turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": "a"}]
        return {"messages": turns} if is_a_chat else {"prompt": prompt, "response": "a"}

    def peak(size):
        as_a_source(map(row, range(size))).write(file := tmp_path / "t.jsonl")
        tracemalloc.start()
        try:
            table = ResponseTable(file, None, None, [], keeps_prompts=False)
            assert sum(1 for _ in table.responses()) == size
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # for the imports
    assert peak(2300) - peak(300) < 2000 * 100


TEXTS = ["p", " p", "q", "", "nan", "[1]", '[{"role": "user", "content": "p"}]', None]
OTHERS = ["group", "Group", "context", "system", "input", "score", "finish_reason", "tool_calls"]
ROW = st.fixed_dictionaries(
    {"prompt": st.sampled_from(TEXTS), "response": st.sampled_from(TEXTS)},
) | st.builds(
    lambda prompt, others: {"prompt": prompt, "response": "a"} | others,
    st.sampled_from(TEXTS[:3]),
    st.dictionaries(st.sampled_from(OTHERS), st.sampled_from(["x", "length", ""]), max_size=2),
)


@settings(max_examples=300, deadline=None)
@given(st.lists(ROW, min_size=2, max_size=6))
def test_neither_streaming_nor_the_shortcut_changes_what_is_read(rows):
    def outcome(keeps_prompts):
        try:
            table = ResponseTable(as_a_source(rows), None, None, [], keeps_prompts)
        except UserError as error:
            return str(error)
        return list(table.responses()), table.remarks()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RowReader, "_plain_response", lambda *_: None)
        expected = outcome(keeps_prompts=True)
    assert outcome(keeps_prompts=True) == expected == outcome(keeps_prompts=False)
