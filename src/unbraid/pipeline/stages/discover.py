"""Search each group for axes, and give every response its value on each."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from unbraid.axes.axis import Reader, Searched
from unbraid.axes.description import described, outlined
from unbraid.axes.search import find_axes
from unbraid.axes.words import WORD, Words
from unbraid.progress import track
from unbraid.reading.response_frames import searched_frames, searched_responses
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Assign, Discover
from unbraid.storage.tables import (
    ROWS_AT_ONCE,
    Row,
    content_of,
    count_rows,
    read_settings,
    write_parts,
)

logger = logging.getLogger(__name__)
REJECTED_SHOWN = 5


def run(
    responses: Path,
    features: list[Path],
    feature_indices: list[Path],
    out: Path,
    values: Path,
    readers: Path,
    *,
    discover: Discover,
    assign: Assign | None,
    use_groups: bool,
    seed: int,
) -> None:
    of_model = None
    if features:
        from unbraid.model.features.stored import StoredFeatures  # text alone needs no torch

        of_model = StoredFeatures(features, feature_indices)
    found: Row = {}
    readers_of = {}
    groups = searched_responses(responses, discover["most_responses"], use_groups)
    for group, rows in track(groups.items(), "searching"):
        facts: Row = {"prompts": rows["prompt_id"].n_unique(), "responses": len(rows)}
        facts |= {"was_searched": facts["prompts"] >= discover["fewest_prompts"]}
        found[group] = facts | {"axes": [], "rejected": []}
        if facts["was_searched"]:
            searched = Searched(rows, discover, stable_seed(seed, group))
            axes, rejected = find_axes(searched, of_model, assign)
            found[group]["axes"] = [described(a, [b for b in axes if b is not a]) for a in axes]
            found[group]["rejected"] = list(map(outlined, rejected[:REJECTED_SHOWN]))
            readers_of[group] = searched.words.vocabulary, [axis.reader for axis in axes]
    total = count_rows(responses, content_of(responses))
    facts = {"groups": found, "responses": total, "used_model": bool(features)}
    facts["reading"] = read_settings(responses, content_of(responses)).get("remarks", [])
    out.write_text(json.dumps(facts))
    stored = {
        group: {"pattern": WORD, "vocabulary": vocabulary, "axes": [each.stored() for each in own]}
        for group, (vocabulary, own) in readers_of.items()
    }
    readers.write_text(json.dumps(stored))
    parts = track(searched_frames(responses, use_groups), "assigning", -(-total // ROWS_AT_ONCE))
    write_parts(values, "axis_values", (_values(part, readers_of) for part in parts), discover)


def _values(
    part: pl.DataFrame, readers: Mapping[str, tuple[Sequence[str], list[Reader]]]
) -> list[Row]:
    results: list[Row] = [
        {"sample_id": e, "values": [], "probabilities": []} for e in part["sample_id"]
    ]
    for rows in part.with_row_index().partition_by("group"):
        vocabulary, own = readers.get(rows["group"][0], ([], []))
        if own:
            words, ids = Words.of(rows["response"], vocabulary), rows["sample_id"].to_list()
            read = [reader.read(words, ids) for reader in own]
            best = np.column_stack([each.argmax(1) for each in read]).tolist()
            sure = np.column_stack([each.max(1) for each in read]).tolist()
            for row, values, probabilities in zip(rows["index"], best, sure, strict=True):
                results[row] |= {"values": values, "probabilities": probabilities}
    return results
