"""The reader of an axis that a user defines by a regular expression."""

import re
from dataclasses import dataclass

import numpy as np

from unbraid.axes.evidence.observations import Segments
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch, Reader


@dataclass(frozen=True, eq=False)
class RegexReader(Reader):
    """Gives the value 1 where Python's `re` finds the pattern in the model's text, and else 0."""

    pattern: str

    def read(self, batch: Batch) -> Array:
        search = re.compile(self.pattern).search
        return np.asarray(np.eye(2)[[int(bool(search(text))) for text in batch.rows["response"]]])

    def spans(self, batch: Batch) -> Segments:
        texts, find = enumerate(batch.rows["response"]), re.compile(self.pattern).finditer
        found = [(row, *match.span()) for row, text in texts for match in find(text) if match[0]]
        return Segments(*np.array(found, dtype=int).reshape(-1, 3).T)
