"""Layouts are counted in prose, and not in code."""

import numpy as np
import polars as pl
import pytest

from unbraid.axes.features import Vocabulary
from unbraid.axes.measures import measure_axes
from unbraid.axes.readers.base import Batch


def layouts_in(text):
    texts = pl.Series([text, "Plain."])
    axes = [each for each in measure_axes(texts, []) if each.explained_by == "layout"]
    batch = Batch(texts.to_frame("response"), Vocabulary([], []))
    found = {each.name: each.reader.spans(batch, np.array([1, 0]))[1] for each in axes}
    return {name: text[each.start[0] : each.end[0]] for name, each in found.items()}


@pytest.mark.parametrize(
    "code",
    [
        "```python\n# Add them\n\nx = 2**3 + 4**2\n```",
        "```yaml\n- one\n1. two\n## three\n",
    ],
)
def test_what_stands_in_a_code_block_is_no_layout(code):
    assert set(layouts_in(f"So:\n{code}")) == {"a code block"}


@pytest.mark.parametrize("line", ["total = a + b", "import math", "def f(x):", "print(x)"])
def test_a_comment_in_code_without_a_fence_is_no_heading(line):
    assert not layouts_in(f"# Add them\n# up\n{line}")


def test_a_heading_beside_code_is_counted_and_marked_where_it_stands():
    text = "```\n# é\n```\n# Result\nThe sum is 3."
    assert layouts_in(text)["a heading"] == "# Result"
