"""The training samples, joined with their surprisals and their first codes.

All samples are in memory only as an index. Tokens are read for those that the schedule draws.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import torch

from unbraid.errors import UserError
from unbraid.model.backbone.batches import Example
from unbraid.model.samples import framing_of
from unbraid.model.training.schedule import UNASSIGNED, Draw, schedule
from unbraid.reading.groups import UNGROUPED
from unbraid.settings.schema import Training
from unbraid.storage.tables import among, read_parts, read_settings, read_table

MOST_PROMPTS, MOST_SAMPLES = 2000, 20_000


class TrainingData:
    def __init__(
        self, samples: Path, reference: Path, assignments: Path | None, use_groups: bool
    ) -> None:
        self._samples, self._reference = samples, reference
        self.framing = framing_of(samples)
        parts, tokens, self.longest = [], 0, 0
        keys = ["sample_id", "group", "prompt_id"]
        for part in read_parts(samples, "samples", [*keys, "split", "prompt_ids", "response_ids"]):
            part = part.filter(pc.field("split") == "train")
            tokens += len(pc.list_flatten(part["response_ids"]))
            lengths = pc.add(
                *(pc.list_value_length(part[e]) for e in ("prompt_ids", "response_ids"))
            )
            self.longest = max(self.longest, pc.max(lengths).as_py() or 0)
            parts.append(part.select(keys))
        index = pa.concat_tables(parts).sort_by("sample_id")
        groups = index["group"] if use_groups else pa.repeat(UNGROUPED, len(index))
        names = pc.unique(groups).sort()
        self._ids = index["sample_id"]
        self._groups = torch.tensor(pc.index_in(groups, names).to_numpy())
        prompts = index["prompt_id"]
        self._prompts = torch.tensor(pc.index_in(prompts, pc.unique(prompts)).to_numpy())
        self._codes = torch.full_like(self._groups, UNASSIGNED)
        if assignments:
            assigned = read_table(assignments, "assignments", ["sample_id", "code"])
            codes = assigned["code"].take(pc.index_in(self._ids, assigned["sample_id"]))
            self._codes = torch.tensor(codes.fill_null(UNASSIGNED).to_numpy())
        self.mean_length = tokens / len(index)
        self.scale: float = next(read_parts(reference, "reference", ["scale"]))["scale"][0].as_py()
        self.codes: dict[str, Any] = {
            name: max(1, int(self._codes[self._groups == place].max()) + 1)
            for place, name in enumerate(names.to_pylist())
        }
        facts = read_settings(assignments, "assignments") if assignments else {}
        self.codes |= facts.get("sizes", {})
        self.is_marked: bool = facts.get("is_marked", False)  # every axis, by some words

    def assigned(self) -> list[Example]:
        """The samples to some prompts, in no particular order, with their groups and codes."""
        (places,) = torch.where((self._codes != UNASSIGNED) & (self._prompts < MOST_PROMPTS))
        places = places[self._prompts[places].argsort(stable=True)[:MOST_SAMPLES]]
        rows = _rows_for(
            self._ids.take(places.tolist()),
            self._samples,
            "samples",
            ["prompt_ids", "response_ids"],
        )
        known = zip(self._groups[places].tolist(), self._codes[places].tolist(), strict=True)
        return [
            Example(**row, group=g, code=c)
            for row, (g, c) in zip(rows.to_pylist(), known, strict=True)
        ]

    def draws(self, settings: Training, seed: int) -> Iterator[Draw]:
        steps = list(schedule(self._groups, self._codes, settings, seed, self._prompts))
        drawn = sorted({place for places, _ in steps for place in places})
        row_of = {place: row for row, place in enumerate(drawn)}
        ids = self._ids.take(drawn)
        tokens = _rows_for(ids, self._samples, "samples", ["prompt_ids", "response_ids"])
        scores = _rows_for(ids, self._reference, "reference", ["surprisal", "entropy"])
        lengths = pc.list_value_length(tokens["response_ids"])
        if not pc.list_value_length(scores["surprisal"]).equals(lengths):
            raise UserError(
                f"{self._reference} does not score {self._samples}. Delete it and run again."
            )
        table = pa.table({n: each[n] for each in (tokens, scores) for n in each.column_names})
        table = table.combine_chunks()
        for places, noise in steps:
            rows = table.take([row_of[place] for place in places]).to_pylist()
            groups, codes = self._groups[places].tolist(), self._codes[places].tolist()
            examples = [
                Example(**row, group=group, code=None if code == UNASSIGNED else code)
                for row, group, code in zip(rows, groups, codes, strict=True)
            ]
            yield Draw(examples, noise)


def _rows_for(ids: pa.ChunkedArray, path: Path, name: str, columns: list[str]) -> pa.Table:
    table = read_table(path, name, ["sample_id", *columns], among("sample_id", ids.to_pylist()))
    return table.select(columns).take(pc.index_in(ids, table["sample_id"]))
