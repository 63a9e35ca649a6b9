"""Ask a guided run of examples/mbpp.yaml for two axes at once, and judge by the syntax tree.

python experiments/two_axes.py RUN OUT.csv
"""

import json
import runpy
import sys
from pathlib import Path

import polars as pl

import unbraid

constructs = runpy.run_path(str(Path(__file__).parents[1] / "examples/mbpp.py"))["constructs"]
LABEL_OF = {"iterates": "iteration", "branches": "if", "raises": "raise"}
ASKED = [
    {"iterates": "yes", "branches": "yes"},
    {"iterates": "yes", "branches": "no"},
    {"iterates": "no", "branches": "yes"},
    {"iterates": "no", "branches": "no"},
    {"iterates": "yes", "raises": "yes"},
]


def main(run: Path, out: Path) -> None:
    tested = pl.read_parquet(run / "prompts.parquet").filter(split="test")
    chats, rows = list(map(json.loads, tested["messages"])), []
    # Each prompt's responses are generated together, so that the batches are full.
    prompts = [chat for chat in chats for _ in ASKED]
    texts = unbraid.load(run, batch_size=256).generate(prompts, strategy=ASKED * len(chats), seed=0)
    for asked, text in zip(ASKED * len(chats), texts, strict=True):
        found = constructs("", text)
        came = all((LABEL_OF[axis] in found) == (value == "yes") for axis, value in asked.items())
        name = ", ".join(f"{axis}={value}" for axis, value in asked.items())
        rows.append({"asked": name, "parses": bool(found), "both": came if found else None})
    table = pl.DataFrame(rows).group_by("asked", maintain_order=True)
    figures = table.agg(pl.mean("parses"), both_of_those=pl.mean("both"), responses=pl.len())
    figures.write_csv(out, float_precision=3)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
