"""New regular expressions are tried on a folder's responses before anything there is redone.

A search that fails has already given up the earlier one, and so all that was trained on that.
"""

from collections.abc import Mapping
from pathlib import Path

from unbraid.axes.defined import readers_for
from unbraid.axes.features import Vocabulary
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.regex import RegexReader, SlowPattern
from unbraid.errors import UserError
from unbraid.reading.response_frames import searched_frames
from unbraid.storage.frames import Table
from unbraid.user_functions import is_a_function

TABLES = ("responses.parquet", "samples.parquet")


def try_patterns(definitions: Mapping[str, str], folder: Path) -> None:
    """Raises `SlowPattern` if one of the definitions hangs on the responses in `folder`."""
    texts = {name: str(e) for name, e in definitions.items() if not is_a_function(str(e))}
    readers = [each for each in readers_for(texts).values() if isinstance(each, RegexReader)]
    file = next((folder / name for name in TABLES if (folder / name).is_file()), None)
    try:
        for rows in searched_frames(Table.open(file), False) if readers and file else ():
            for reader in readers:
                reader.read(Batch(rows, Vocabulary([], [])))
    except SlowPattern:
        raise
    except UserError:
        pass  # the table is damaged, and is about to be made again
