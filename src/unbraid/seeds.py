"""Identifiers and seeds that depend on content alone, never on row order."""

import hashlib
import json


def stable_id(*parts: str | int) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def stable_seed(*parts: str | int) -> int:
    """Return a seed, derived from `parts`, that fits a signed 64-bit integer."""
    return int(stable_id(*parts), 16) >> 1
