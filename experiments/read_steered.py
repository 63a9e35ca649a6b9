"""Draw responses for someone to read, from a run's test prompts and with the default settings.

python experiments/read_steered.py RUN OUT.csv AXIS...    # asks each AXIS for its value 1
"""

import sys
from itertools import cycle, islice
from pathlib import Path

import polars as pl

import unbraid
from unbraid.model.samples import cap_of
from unbraid.settings.axis_names import number_or_name
from unbraid.storage.frames import write_csv

RESPONSES = 50


def main(run: Path, out: Path, axes: list[str]) -> None:
    tested = pl.read_parquet(run / "prompts.parquet").filter(split="test")["prompt"]
    prompts, rows = list(islice(cycle(tested), RESPONSES)), []
    model = unbraid.load(run, precision="bfloat16")
    options = {"max_new_tokens": cap_of(run / "samples.parquet"), "seed": 0, "details": True}
    for axis in axes:
        drawn = model.generate(prompts, strategy={number_or_name(axis): 1}, **options)
        rows += [
            {"axis": axis, "accepted": each.accepted, "draws": each.draws, "response": each.text}
            for each in drawn
        ]
    write_csv(pl.DataFrame(rows), out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
