"""The table `unusual`: the listed responses, with the user's other columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from unbraid.analysis.changes.rollouts import scores_in
from unbraid.analysis.estimates import Array
from unbraid.analysis.unusual.listing import list_unusual
from unbraid.axes.evidence.encoder import load_encoder
from unbraid.axes.tables import table_of_rows
from unbraid.reading.levels import Levels
from unbraid.storage.frames import Table


def unusual_table(
    responses: Table,
    prompts: Table | None,
    verdicts: Table | None,
    columns: Sequence[Levels],
    encoder: str | None,
    out: Path | None = None,
) -> Table:
    """List the unusual responses. The table's settings hold its `new_groups`."""
    rewards = _rewards(verdicts) if verdicts and verdicts.settings["names"] else None
    listing = list_unusual(responses, rewards, columns, load_encoder(encoder) if encoder else None)
    settings = {"new_groups": listing.new_groups, "responses_read": listing.responses_read}
    return table_of_rows("unusual", listing.entries, responses, prompts, settings, out)


def _rewards(verdicts: Table) -> Array:
    """Return the sum of each response's standardised scores, with the sign that more is better."""
    about, scores = verdicts.settings, pl.DataFrame(scores_in(verdicts)).fill_nan(None)
    signs = [-1 if name in about.get("lower_is_better", []) else 1 for name in about["names"]]
    scaled = scores.select((pl.all() - pl.all().mean()) / (pl.all().std() + 1e-9)).fill_null(0)
    return np.asarray(scaled.to_numpy().astype(float) @ signs)
