"""The README's picture: one prompt's responses in a run of `buried`, sorted by the first axis.

python experiments/pulled_apart.py results/buried results/published/buried/pulled_apart.png
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from unbraid.report.figures.style import COLOURS, GREY
from unbraid.research.benchmark.traces import label

SHOWN, LETTER, FONT = 9, 0.00605, {"family": "monospace", "size": 8, "va": "center"}


def first_prompt(rows: pl.DataFrame) -> pl.DataFrame:
    """The first test prompt without a repeated number whose first responses have every value."""
    for own in rows.sort("prompt_id", "sample_id").partition_by("prompt_id"):
        own = own.unique("response", maintain_order=True).head(SHOWN)
        if own["value"].n_unique() == rows["value"].n_unique() and len(set(own["prompt"][0])) == 9:
            return own
    raise SystemExit("No test prompt has a response with every value.")


def draw(rows: pl.DataFrame, out: Path) -> None:
    figure = Figure((11, 3.1))
    panel = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(11.6, -2), frameon=False)
    panel.set(xticks=[], yticks=[])
    prompt, right = rows["prompt"][0], 0.625
    panel.text(0.01, -1, f"One model, one prompt:  {prompt}", weight="bold", size=10)
    panel.text(right, -1, "Its strategies, found without labels", weight="bold", size=10)
    height, bend = 0.3, np.linspace(0, 1, 40)
    for value, own in rows.with_row_index().sort("value").group_by("value", maintain_order=True):
        colour = COLOURS[value[0]]
        names = Counter(n for text in own["response"] for n in label(prompt, text, ";|", True))
        for row, text in own.select("index", "response").rows():
            start = text.index(prompt[4:]) + len(prompt[4:]) + 1
            left = 0.6 + 1.2 * row
            panel.text(0.01, left, text[:start], color=GREY, **FONT)
            panel.text(0.01 + LETTER * start, left, text[start:], **FONT)
            eased = bend * bend * (3 - 2 * bend)
            panel.plot(0.47 + 0.145 * bend, left + (height - left) * eased, color=colour, lw=2)
            panel.text(right, height, text[start:], color=colour, weight="bold", **FONT)
            height += 1.05
        middle = height - 1.05 * (len(own) + 1) / 2
        panel.text(
            0.99, middle, names.most_common(1)[0][0], color=colour, ha="right", va="center", size=11
        )
        height += 0.8
    figure.savefig(out, dpi=150)


if __name__ == "__main__":
    run, out = map(Path, sys.argv[1:])
    assignments = pl.read_parquet(run / "assignments.parquet")
    draw(first_prompt(assignments.filter(group="sum", split="test", axis=0)), out)
