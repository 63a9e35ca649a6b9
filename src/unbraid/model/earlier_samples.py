"""The samples of an earlier run, which more prompts or more draws do not make outdated."""

import logging
from collections.abc import Sequence
from pathlib import Path

from unbraid.errors import UserError
from unbraid.storage.tables import Row, among, read_settings, read_table

logger = logging.getLogger(__name__)
RESPONSE = ["response", "response_ids", "finished", "sampler_scores"]


class EarlierSamples:
    """Those in `path` to these prompts, if they were drawn under the same `settings`."""

    def __init__(self, path: Path | None, settings: Row, prompt_ids: Sequence[str]) -> None:
        self._table = None
        try:
            if path and path.exists() and _alike(read_settings(path, "samples"), settings):
                columns = ["sample_id", "prompt_id", "prompt_ids", *RESPONSE]
                table = read_table(path, "samples", columns, among("prompt_id", prompt_ids))
                self._table = table.combine_chunks()
                logger.info("Up to %d samples that were drawn before are kept.", len(table))
        except UserError:
            logger.info("The earlier samples cannot be read, so all are drawn afresh.")

    def responses(self, samples: Sequence[Row]) -> dict[str, Row]:
        """By `sample_id`. A prompt whose tokens have changed has none."""
        if self._table is None:
            return {}
        ids_of = {row["sample_id"]: row["prompt_ids"] for row in samples}
        rows = self._table.filter(among("sample_id", ids_of)).to_pylist()
        kept = (row for row in rows if row["prompt_ids"] == ids_of[row["sample_id"]])
        return {row["sample_id"]: {name: row[name] for name in RESPONSE} for row in kept}


def _alike(before: Row, now: Row) -> bool:
    """Whether samples with these two stamps come from one distribution, and by the same code."""
    if any(before[key] != now[key] for key in ("model", "sampler")):  # a user's own have no sampler
        return False
    endings = [(e["sample"]["max_new_tokens"], e["sample"]["stop"]) for e in (before, now)]
    is_edited = before["version"] == now["version"] and before["code"] != now["code"]
    return (
        endings[0] == endings[1]
        and before["seed"] == now["seed"]
        and before["precision"] in (None, now["precision"])
        and not is_edited
    )
