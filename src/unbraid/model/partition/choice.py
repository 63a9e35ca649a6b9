"""Which code each response gets, if there is anything to find. Otherwise all get one.

Any sharp split of varied text holds much information, so a split must also be stable: heads fitted
on disjoint halves of the prompts must agree. And it must beat a null without structure, in that
agreement or in the gap between its codes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from unbraid.model.partition.evidence import Evidence, evidence_for
from unbraid.model.partition.head import best_codes
from unbraid.model.partition.responses import Responses
from unbraid.model.partition.search import best_head, head_with
from unbraid.model.partition.views import (
    View,
    all_directions,
    main_directions,
    without_structure,
)
from unbraid.storage.tables import Row

if TYPE_CHECKING:
    from unbraid.settings.schema import Assign


@dataclass(frozen=True)
class Candidate:
    view: str
    codes: int
    information: float  # on held-out prompts
    real: Evidence
    null: Evidence

    def passes(self, settings: Assign) -> bool:
        beats_null = (
            self.real.stability >= self.null.stability + settings["least_lead_over_null"]
            or self.real.entropy < settings["most_entropy_of_null"] * self.null.entropy
        )
        return (
            self.information >= settings["least_information"]
            and self.real.stability >= settings["least_stability"]
            and beats_null
        )

    def columns(self) -> Row:
        """As the clusters table holds it."""
        row: Row = {"view": self.view, "codes": self.codes, "value": self.information}
        for prefix, each in {"": self.real, "null_": self.null}.items():
            row[f"{prefix}stability"], row[f"{prefix}stability_error"] = each.stability, each.error
            row[f"{prefix}doubt"] = each.entropy
        return row


@dataclass(frozen=True)
class Clusters:
    codes: Tensor  # for each row; numbered from 0, the most frequent first
    candidates: list[Candidate]  # those tried
    chosen: Candidate | None
    seen: Responses  # the features that the codes were read from


def find_clusters(
    real: Responses,
    widths: Sequence[int],
    settings: Assign,
    seed: int,
    early: Tensor | None = None,
) -> Clusters:
    """Try the views from the widest to the narrowest. If none passes, give one code.

    Where responses repeat, the first to pass is kept. In free text the later tokens blur what the
    early ones settle, so a narrower view replaces a wider one if it holds clearly more.
    """
    generator = torch.Generator().manual_seed(seed)
    codes, seen = torch.zeros_like(real.prompts), real
    if real.prompt_count < settings["fewest_prompts"]:
        return Clusters(codes, [], None, seen)
    repeat = mostly_repeat(real)
    candidates: list[Candidate] = []
    chosen: Candidate | None = None
    views = _views(real, widths, None if repeat else early, settings["main_directions"], generator)
    for name, view, unstructured in views:
        search = _by_information if repeat and not candidates else _by_stability
        head, information, tested, evidence = search(view, settings, generator)
        null = evidence_for(unstructured, tested, settings, generator)
        candidates.append(new := Candidate(name, head.shape[1], information, evidence, null))
        to_beat = chosen.information + settings["information_per_view"] if chosen else 0
        if new.passes(settings) and information >= to_beat:
            codes, chosen, seen = by_frequency(best_codes(head, view.rich), real), new, view.rich
            if repeat:
                break
    return Clusters(codes, candidates, chosen, seen)


def _views(
    real: Responses,
    widths: Sequence[int],
    early: Tensor | None,
    count: int,
    generator: torch.Generator,
) -> Iterator[tuple[str, View, View]]:
    """Each with its name, and with the same view of a null."""
    null = without_structure(real, generator)
    yield "all directions", all_directions(real, widths), all_directions(null, widths)
    yield (
        "main directions",
        main_directions(real, widths, count),
        main_directions(null, widths, count),
    )
    if early is not None:
        first = real.with_features(early)
        null = without_structure(first, generator)
        view, unstructured = (main_directions(e, [early.shape[1]], count) for e in (first, null))
        yield "early tokens", view, unstructured


def by_frequency(codes: Tensor, responses: Responses) -> Tensor:
    """Renumbered so that 0 is the most frequent, and no number is unused."""
    return codes.bincount(responses.shares).argsort(descending=True, stable=True).argsort()[codes]


def mostly_repeat(responses: Responses) -> bool:
    """If so, a spare code has nothing left to tell apart. If not, every code adds some."""
    repeated = responses.shares[responses.shares > 1.5 * responses.shares.min()]
    return bool(repeated.sum() > responses.prompt_count / 2)


def _by_information(
    view: View, settings: Assign, generator: torch.Generator
) -> tuple[Tensor, float, int, Evidence]:
    """A head and its held-out information; and the number of codes tested, with the result."""
    head, information = best_head(view, settings["most_codes"], settings, generator)
    # Half of the prompts may be too few for the finest split. A coarser one shows structure too,
    # and the finest that the halves largely agree on is then kept.
    count = None
    for tested in range(head.shape[1], 1, -1):
        evidence = evidence_for(view, tested, settings, generator)
        if evidence.stability >= settings["least_stability_of_a_finer_split"] and count is None:
            count = tested
        if evidence.stability >= settings["least_stability"]:
            break
    if count and count < head.shape[1]:
        head, information = best_head(view, count, settings, generator)
    return head, information, tested, evidence


def _by_stability(
    view: View, settings: Assign, generator: torch.Generator
) -> tuple[Tensor, float, int, Evidence]:
    """As `_by_information`, at the most codes that are each sound, or together as stable as any."""
    counts = range(2, min(settings["most_codes"], settings["most_codes_in_free_text"]) + 1)
    found = {count: evidence_for(view, count, settings, generator) for count in counts}
    peak = max(each.stability for each in found.values())
    count = max(
        count
        for count, each in found.items()
        if each.stability >= peak - settings["stability_tolerance"]
        or each.weakest >= settings["least_jaccard"]
    )
    head = head_with(count, view, settings["restarts"], generator)
    return head, found[count].information, count, found[count]
