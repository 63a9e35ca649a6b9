"""Decide whether responses have clusters, and how many. If they have none, all get one code.

Any sharp split of varied text holds much information, so a split must also be stable: heads fitted
on disjoint halves of the prompts must agree. And it must beat a null without structure, in that
agreement or in the gap between its codes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import torch
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from unbraid.model.partition.head import best_codes, conditional_entropy, mutual_information
from unbraid.model.partition.responses import (
    Responses,
    View,
    all_directions,
    main_directions,
    without_structure,
)
from unbraid.model.partition.search import best_head, head_with
from unbraid.settings.schema import Assign
from unbraid.storage.tables import Row

MAX_PROMPTS_HALVED = 1000
MIN_PROMPTS = 10
MIN_INFORMATION = 0.15  # I(Z;Y|X) on held-out prompts, in nats; rare mistakes are worth less
# A split must beat the null's stability by this much, or have under this share of its H(Z|X,Y).
MIN_LEAD_OVER_NULL, MAX_ENTROPY_OF_NULL = 0.3, 0.6
INFORMATION_PER_VIEW = 0.1  # nats by which a narrower view must beat a wider one
MIN_STABILITY_OF_A_FINER_SPLIT = 0.45
MAX_CODES_IN_FREE_TEXT, STABILITY_TOLERANCE = 6, 0.12
MIN_JACCARD = 0.7  # of each code between the halves; a random cut scores 0.5 or less


@dataclass(frozen=True)
class SplitMeasures:
    """A split's measures, averaged over random halvings of the prompts.

    A head's information and entropy are measured on the half that it was not fitted on.
    """

    stability: float  # the adjusted Rand index between the two halves' heads
    error: float  # its standard error, over the ways of halving
    weakest: float  # the Jaccard index of the code that they agree on least
    information: float  # I(Z;Y|X)
    entropy: float  # H(Z|X,Y)


def measure_split(
    view: View, count: int, settings: Assign, generator: torch.Generator
) -> SplitMeasures:
    agreements, weakest, informations, entropies = [], [], [], []
    share, restarts = MAX_PROMPTS_HALVED / view.rich.prompt_count, settings["restarts_in_a_half"]
    for _ in range(settings["halvings"]):
        subset = view.rows(view.rich.some_prompts(share, generator))
        is_first = subset.rich.some_prompts(0.5, generator)
        halves = subset.rows(is_first), subset.rows(~is_first)
        heads = [head_with(count, half, restarts, generator) for half in halves]
        first, second = (best_codes(head, subset.rich) for head in heads)
        agreements.append(adjusted_rand_score(first.numpy(), second.numpy()))
        weakest.append(_least_overlap(first, second, count))
        for head, other_half in zip(heads, halves[::-1], strict=True):
            informations.append(float(mutual_information(head, other_half.rich)))
            entropies.append(float(conditional_entropy(head, other_half.rich)))
    error = stdev(agreements) / len(agreements) ** 0.5
    return SplitMeasures(
        fmean(agreements), error, fmean(weakest), fmean(informations), fmean(entropies)
    )


def _least_overlap(first: Tensor, second: Tensor, count: int) -> float:
    both = (first * count + second).bincount(minlength=count**2).view(count, count)
    jaccard = both / (both.sum(0) + both.sum(1, keepdim=True) - both).clamp(min=1)
    return float(torch.cat([jaccard.amax(0), jaccard.amax(1)]).min())


@dataclass(frozen=True)
class Candidate:
    view: str
    codes: int
    information: float  # on held-out prompts
    real: SplitMeasures
    null: SplitMeasures

    def passes(self, settings: Assign) -> bool:
        beats_null = (
            self.real.stability >= self.null.stability + MIN_LEAD_OVER_NULL
            or self.real.entropy < MAX_ENTROPY_OF_NULL * self.null.entropy
        )
        return (
            self.information >= MIN_INFORMATION
            and self.real.stability >= settings["least_stability"]
            and beats_null
        )

    def columns(self) -> Row:
        """Return this candidate as a row of the clusters table."""
        row: Row = {"view": self.view, "codes": self.codes, "information": self.information}
        for prefix, found in {"": self.real, "null_": self.null}.items():
            row[f"{prefix}stability"] = found.stability
            row[f"{prefix}stability_error"] = found.error
            row[f"{prefix}conditional_entropy"] = found.entropy
        return row


@dataclass(frozen=True)
class Clusters:
    codes: Tensor  # for each row; numbered from 0, the most frequent first
    candidates: list[Candidate]  # all that were tried
    chosen: Candidate | None
    seen: Responses  # the features that the codes were read from


def find_clusters(
    real: Responses, widths: Sequence[int], settings: Assign, seed: int, early: Tensor | None = None
) -> Clusters:
    """Try the views from the widest to the narrowest. If none passes, give all rows one code.

    Where responses repeat, the first view to pass is kept. In free text, later tokens blur what the
    early ones decide, so a narrower view replaces a wider one if it has clearly more information.
    """
    generator = torch.Generator().manual_seed(seed)
    codes, seen = torch.zeros_like(real.prompts), real
    if real.prompt_count < MIN_PROMPTS:
        return Clusters(codes, [], None, seen)
    repeat = mostly_repeat(real)
    candidates: list[Candidate] = []
    chosen: Candidate | None = None
    views = _views(real, widths, None if repeat else early, generator)
    for name, view, unstructured in views:
        search = _by_information if repeat and not candidates else _by_stability
        head, information, tested, measures = search(view, settings, generator)
        null = measure_split(unstructured, tested, settings, generator)
        candidates.append(new := Candidate(name, head.shape[1], information, measures, null))
        to_beat = chosen.information + INFORMATION_PER_VIEW if chosen else 0
        if new.passes(settings) and information >= to_beat:
            codes, chosen, seen = by_frequency(best_codes(head, view.rich), real), new, view.rich
            if repeat:
                break
    return Clusters(codes, candidates, chosen, seen)


def _views(
    real: Responses, widths: Sequence[int], early: Tensor | None, generator: torch.Generator
) -> Iterator[tuple[str, View, View]]:
    """Yield each view's name, the view, and the same view of a null without structure."""
    null = without_structure(real, generator)
    yield "all directions", all_directions(real, widths), all_directions(null, widths)
    yield "main directions", main_directions(real, widths[0]), main_directions(null, widths[0])
    if early is not None:
        real, width = real.with_features(early), early.shape[1]
        null = without_structure(real, generator)
        yield "early tokens", main_directions(real, width), main_directions(null, width)


def by_frequency(codes: Tensor, responses: Responses) -> Tensor:
    """Renumber the codes so that 0 is the most frequent, and no number is unused."""
    return codes.bincount(responses.shares).argsort(descending=True, stable=True).argsort()[codes]


def mostly_repeat(responses: Responses) -> bool:
    """Tell whether most samples are duplicates. Only then does a spare code add no information."""
    repeated = responses.shares[responses.shares > 1.5 * responses.shares.min()]
    return bool(repeated.sum() > responses.prompt_count / 2)


def _by_information(
    view: View, settings: Assign, generator: torch.Generator
) -> tuple[Tensor, float, int, SplitMeasures]:
    """Choose the number of codes by held-out information.

    Return the head, its information, the number of codes whose stability was last measured, and
    that measurement.
    """
    head, information = best_head(view, settings["most_codes"], settings, generator)
    # Half of the prompts may be too few for the finest split. A coarser one shows structure too,
    # and the finest that the halves largely agree on is then kept.
    count = None
    for tested in range(head.shape[1], 1, -1):
        measures = measure_split(view, tested, settings, generator)
        if measures.stability >= MIN_STABILITY_OF_A_FINER_SPLIT and count is None:
            count = tested
        if measures.stability >= settings["least_stability"]:
            break
    if count and count < head.shape[1]:
        head, information = best_head(view, count, settings, generator)
    return head, information, tested, measures


def _by_stability(
    view: View, settings: Assign, generator: torch.Generator
) -> tuple[Tensor, float, int, SplitMeasures]:
    """Choose the largest number of codes that is nearly the most stable, or stable code by code."""
    counts = range(2, min(settings["most_codes"], MAX_CODES_IN_FREE_TEXT) + 1)
    found = {count: measure_split(view, count, settings, generator) for count in counts}
    peak = max(measures.stability for measures in found.values())
    count = max(
        count
        for count, measures in found.items()
        if measures.stability >= peak - STABILITY_TOLERANCE or measures.weakest >= MIN_JACCARD
    )
    head = head_with(count, view, settings["restarts"], generator)
    return head, found[count].information, count, found[count]
