"""The training samples, joined with their surprisals and their first codes."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from unbraid.errors import UserError
from unbraid.model.batches import Example
from unbraid.prompts.groups import without_groups
from unbraid.tables import read_rows


@dataclass(frozen=True)
class TrainingData:
    examples: list[Example]
    scale: float
    codes: dict[str, int]  # how many each group has

    @property
    def mean_length(self) -> float:
        return fmean(len(example.response_ids) for example in self.examples)


def read_training_data(
    samples: Path, reference: Path, assignments: Path | None, use_groups: bool
) -> TrainingData:
    rows = sorted(read_rows(samples, "samples"), key=lambda row: row["sample_id"])
    rows = rows if use_groups else without_groups(rows)
    scores = {row["sample_id"]: row for row in read_rows(reference, "reference")}
    codes = dict.fromkeys(sorted({row["group"] for row in rows}), 1)
    place_of = {group: place for place, group in enumerate(codes)}
    code_of = {}
    for row in read_rows(assignments, "assignments") if assignments else []:
        code_of[row["sample_id"]] = row["code"]
        codes[row["group"]] = max(codes[row["group"]], row["code"] + 1)
    examples = []
    for row in rows:
        surprisal = scores.get(row["sample_id"], {}).get("surprisal", [])
        if len(surprisal) != len(row["response_ids"]):
            raise UserError(f"{reference} does not score {samples}. Delete it and run again.")
        if row["split"] == "train":
            group, code = place_of[row["group"]], code_of.get(row["sample_id"])
            examples.append(Example(row["prompt_ids"], row["response_ids"], surprisal, group, code))
    return TrainingData(examples, next(iter(scores.values()))["scale"], codes)
