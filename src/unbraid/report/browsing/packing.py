"""Packs data into text for a page. `templates/page/table.js` unpacks it."""

import base64
import json
import zlib
from typing import Any

import numpy as np

from unbraid.analysis.estimates import Array
from unbraid.storage.tables import Row


class BitPlanes:
    """Columns of equal length, stored one bit position at a time.

    A flag thus takes one bit for each row before compression, and the high bits of small numbers
    compress to almost nothing.
    """

    def __init__(self) -> None:
        self._planes: list[bytes] = []

    def add(self, cells: Array) -> Row:
        """Store a column of floats, or of whole numbers from 0, and return where it is."""
        is_float = cells.dtype.kind == "f"
        whole = cells.view(f"u{cells.itemsize}") if is_float else cells.astype(np.uint32)
        bits = 8 * cells.itemsize if is_float else int(whole.max(initial=0)).bit_length()
        first = len(self._planes)
        for bit in range(bits):
            is_set = (whole >> bit & 1).astype(np.uint8)
            self._planes.append(np.packbits(is_set, bitorder="little").tobytes())
        return {"first": first, "bits": bits, "isFloat": is_float}

    def packed(self) -> str:
        return _as_text(b"".join(self._planes))


def packed_json(data: Any) -> str:
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return _as_text(text.encode(errors="replace"))


def _as_text(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()
