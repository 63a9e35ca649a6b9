"""The withheld labels of the base samples. Only evaluation reads them."""

from pathlib import Path

from unbraid.tables import read_rows, write_table
from unbraid.tasks.benchmark import label


def run(samples: Path, out: Path, *, separators: list[str]) -> None:
    labels = [
        {"sample_id": row["sample_id"], "label": label(row["prompt"], row["response"], separators)}
        for row in read_rows(samples, "samples")
    ]
    write_table(out, "labels", labels, {"separators": separators})
