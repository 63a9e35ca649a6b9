"""The stored form of a reader that a user wrote."""

from dataclasses import dataclass, field

import numpy as np

from unbraid.axes.evidence.tokens import Segments
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch, Reader
from unbraid.axes.stored_types import NOT_STORED
from unbraid.errors import UserError


@dataclass(frozen=True, eq=False)
class OwnReader(Reader):
    """Wraps a user's reader. Only the axis's name is stored, since a folder holds no code."""

    name: str
    reader: Reader | None = field(default=None, metadata=NOT_STORED)

    def read(self, batch: Batch) -> Array:
        if self.reader is None:
            raise UserError(
                f"The axis {self.name!r} has a reader of yours, and saved axes hold no code. "
                "Give it again in Python, with define=."
            )
        probabilities = np.asarray(self.reader.read(batch), float)
        if probabilities.shape != (shape := (len(batch.rows), len(self.reader.value_names))):
            raise UserError(
                f"The reader of the axis {self.name!r} returned the shape {probabilities.shape}. "
                f"It must return {shape}: a row for each response, and a column for each of its "
                "value_names."
            )
        return probabilities

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments] | None:
        return self.reader.spans(batch, values) if self.reader else None
