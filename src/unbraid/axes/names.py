"""What a user says about the clusters found: a word for each, under `codes` in the config.

Clusters with the same word are merged, and those marked `drop` get no code.
"""

from collections.abc import Mapping
from typing import Any

from unbraid.errors import UserError

DROP = "drop"
# In a run's folder: the memo of which axes the user's names were meant for.
NAMED_AXES = "axes/named_axes"
# How many of a response's first tokens count as its opening.
OPENING_TOKENS = 3
Changes = dict[int, int | None]


def is_number(word: str) -> bool:
    return word.strip().removeprefix("-").isdecimal()


def changes(words: Mapping[int, str]) -> Changes:
    """The clusters that lose their own code: each with the one that it joins, or None."""
    first = {word: cluster for cluster, word in sorted(words.items(), reverse=True)}
    targets = {cluster: None if word == DROP else first[word] for cluster, word in words.items()}
    return {cluster: target for cluster, target in sorted(targets.items()) if target != cluster}


def renumbered(changed: Changes, count: int) -> dict[int, int]:
    """The code of each cluster that is not dropped. Codes keep the clusters' order."""
    kept = [cluster for cluster in range(count) if cluster not in changed]
    targets = {cluster: changed.get(cluster, cluster) for cluster in range(count)}
    return {cluster: kept.index(to) for cluster, to in targets.items() if to is not None}


def names_of_codes(words: Mapping[int, str], count: int) -> list[str | None]:
    changed = changes(words)
    return [words.get(cluster) for cluster in range(count) if cluster not in changed]


def check_words(words: Mapping[str, Mapping[int, str]], counts: Mapping[str, int]) -> None:
    for group, said in words.items():
        if group not in counts:
            raise UserError(f"codes: there is no group {group!r}. Choose from {list(counts)}.")
        if unknown := [cluster for cluster in said if cluster >= counts[group]]:
            raise UserError(
                f"codes.{group}: there is no cluster {unknown[0]}. The preview shows "
                f"0 to {counts[group] - 1}."
            )
        if not names_of_codes(said, counts[group]):
            raise UserError(f"codes.{group}: every cluster is dropped. Keep at least one.")


def axis_names(words: Mapping[str, Mapping[Any, Any]]) -> dict[str, dict[int, str]]:
    """From `axes` in the config, where a name may come with those of the axis's values."""
    return {
        group: {int(n): e if isinstance(e, str) else next(iter(e)) for n, e in said.items()}
        for group, said in words.items()
    }


def value_names(said: str | Mapping[str, list[str]]) -> list[str]:
    return [] if isinstance(said, str) else next(iter(said.values()))
