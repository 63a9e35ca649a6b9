"""The labels of a taught axis, as they are kept with it."""

import hashlib
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

YES, NO = {"yes", "y", "true", "1", "1.0"}, {"no", "n", "false", "0", "0.0"}


class Label(TypedDict):
    text: str  # the model's own text: a response, or a sentence
    prompt_id: str | None  # None if the text is not known to be in the table
    is_yes: bool
    # From the user's examples, a column or a file, a judge that was asked, or a mark on the page.
    origin: Literal["example", "given", "asked", "marked"]
    sample_id: NotRequired[str]  # of a marked response, so that the page can say it was checked


class Sample(TypedDict):
    """Labels that were drawn at random from one band of scores. Nothing is trained on them."""

    draw: int  # counts the calls that drew labels. One call's samples cover the whole table.
    size: int  # the number of texts in the band
    table_id: str
    labels: list[Label]


def text_key(text: str) -> str:
    """Return a hash by which a labelled text is recognised, however its spaces were saved."""
    plain = " ".join(text.split()).encode(errors="replace")
    return hashlib.blake2b(plain, digest_size=8).hexdigest()


def as_flag(cell: Any) -> bool | None:
    """Read a cell or a judge's result as yes or no. An empty one gives None.

    Raises:
        ValueError: It is something else.
    """
    word = str(cell.item() if isinstance(cell, np.generic) else cell).strip().lower()
    if cell is None or word in ("", "nan"):
        return None
    if word not in YES | NO:
        raise ValueError(f"{cell!r:.60} is neither yes nor no")
    return word in YES
