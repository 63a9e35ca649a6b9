"""Sets of responses that no filter on columns describes, such as those that a figure rests on."""

import numpy as np

from unbraid.analysis.estimates import Array
from unbraid.report.browsing.addresses import Query
from unbraid.report.browsing.packing import BitPlanes
from unbraid.storage.tables import Row


class Subsets:
    """The subsets that a page's addresses name. Each is stored once."""

    def __init__(self, planes: BitPlanes) -> None:
        self._planes, self._numbers = planes, dict[tuple[str, bytes], int]()
        self.stored: list[Row] = []

    def among(self, label: str, is_member: Array) -> Query:
        """Return the condition that keeps these responses. A reader sees it as `label`."""
        if (key := (label, np.packbits(is_member).tobytes())) not in self._numbers:
            self._numbers[key] = len(self.stored)
            self.stored.append({"label": label, "cells": self._planes.add(is_member)})
        return [("among", str(self._numbers[key]))]
