"""Join the shards of samples into one table."""

import logging
from pathlib import Path

import pyarrow.compute as pc

from unbraid.errors import UserError
from unbraid.storage.tables import every_column, read_parts, read_settings, read_table, write_parts

logger = logging.getLogger(__name__)


def run(shards: list[Path], out: Path) -> None:
    columns = every_column("samples")
    parts = (part for shard in shards for part in read_parts(shard, "samples", columns))
    write_parts(out, "samples", parts, settings := read_settings(shards[0], "samples"))
    finished = read_table(out, "samples", ["finished"])["finished"]
    unfinished = len(finished) - pc.sum(finished).as_py()
    if settings.get("cap_was_chosen") and unfinished > len(finished) / 2:
        raise UserError(
            f"{unfinished} of the {len(finished)} responses were cut off at "
            f"{settings['sample']['max_new_tokens']} tokens, though most of the first few ended. "
            "Set sample.max_new_tokens to a larger number."
        )
    if unfinished:
        logger.warning(
            "%d of %d responses (%.1f%%) reached sample.max_new_tokens. They stay in, flagged.",
            unfinished,
            len(finished),
            100 * unfinished / len(finished),
        )
