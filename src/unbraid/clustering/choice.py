"""Which code each response gets, if there is anything to find. Otherwise all get one.

Any sharp split of varied text has a high value, so a split must also be stable: heads fitted on
disjoint halves of the prompts must agree. And it must beat a null without structure, in that
agreement or in the gap between its codes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid.clustering.evidence import Evidence, evidence_for
from unbraid.clustering.head import best_codes
from unbraid.clustering.responses import Responses
from unbraid.clustering.search import best_head, head_with
from unbraid.clustering.views import View, all_directions, main_directions, without_structure

FEWEST_PROMPTS = 10
# In nats. A base model's rare mistakes can be told apart stably, but are worth less than this.
LEAST_VALUE = 0.15
LEAST_STABILITY, LEAST_LEAD_OVER_NULL = 0.6, 0.3
LEAST_STABILITY_OF_A_FINER_SPLIT = 0.45
MOST_DOUBT = 0.6  # as a share of the null's
# A cluster cut in two at random scores 0.5 or less.
LEAST_OVERLAP_OF_A_SOUND_CODE = 0.7
WORTH_A_NARROWER_VIEW = 0.1  # in nats
MOST_CODES_BY_STABILITY, NEAR_THE_PEAK = 6, 0.12


@dataclass(frozen=True)
class Candidate:
    view: str
    codes: int
    value: float  # on held-out prompts
    stability: float
    null_stability: float
    doubt: float
    null_doubt: float
    stability_error: float
    null_stability_error: float

    @property
    def passes(self) -> bool:
        beats_null = (
            self.stability >= self.null_stability + LEAST_LEAD_OVER_NULL
            or self.doubt < MOST_DOUBT * self.null_doubt
        )
        return self.value >= LEAST_VALUE and self.stability >= LEAST_STABILITY and beats_null


@dataclass(frozen=True)
class Clusters:
    codes: Tensor  # for each row; numbered from 0, the most frequent first
    candidates: list[Candidate]  # those tried
    chosen: Candidate | None
    seen: Responses  # the features that the codes were read from


def find_clusters(
    real: Responses,
    widths: Sequence[int],
    most_codes: int,
    restarts: int,
    seed: int,
    early: Tensor | None = None,
) -> Clusters:
    """Try the views from the widest to the narrowest. If none passes, give one code.

    Where responses repeat, the first to pass is kept. In free text the later tokens blur what the
    early ones settle, so a narrower view replaces a wider one if it holds clearly more.
    """
    generator = torch.Generator().manual_seed(seed)
    codes, seen = torch.zeros_like(real.prompts), real
    if real.prompt_count < FEWEST_PROMPTS:
        return Clusters(codes, [], None, seen)
    repeat = _mostly_repeat(real)
    candidates: list[Candidate] = []
    chosen: Candidate | None = None
    for name, view, unstructured in _views(real, widths, None if repeat else early, generator):
        search = _by_value if repeat and not candidates else _by_stability
        head, held_out_value, tested, evidence = search(view, most_codes, restarts, generator)
        null = evidence_for(unstructured, tested, generator)
        candidates.append(new := _candidate(name, head.shape[1], held_out_value, evidence, null))
        if new.passes and (not chosen or new.value >= chosen.value + WORTH_A_NARROWER_VIEW):
            codes, chosen, seen = by_frequency(best_codes(head, view.rich), real), new, view.rich
            if repeat:
                break
    return Clusters(codes, candidates, chosen, seen)


def _views(
    real: Responses, widths: Sequence[int], early: Tensor | None, generator: torch.Generator
) -> Iterator[tuple[str, View, View]]:
    """Each with its name, and with the same view of a null."""
    null = without_structure(real, generator)
    yield "all directions", all_directions(real, widths), all_directions(null, widths)
    yield "main directions", main_directions(real, widths), main_directions(null, widths)
    if early is not None:
        first = real.with_features(early)
        null, widths = without_structure(first, generator), [early.shape[1]]
        yield "early tokens", main_directions(first, widths), main_directions(null, widths)


def by_frequency(codes: Tensor, responses: Responses) -> Tensor:
    """Renumbered so that 0 is the most frequent, and no number is unused."""
    return codes.bincount(responses.shares).argsort(descending=True, stable=True).argsort()[codes]


def _mostly_repeat(responses: Responses) -> bool:
    """If so, a spare code has nothing left to tell apart. If not, every code adds value."""
    repeated = responses.shares[responses.shares > 1.5 * responses.shares.min()]
    return bool(repeated.sum() > responses.prompt_count / 2)


def _by_value(
    view: View, most_codes: int, restarts: int, generator: torch.Generator
) -> tuple[Tensor, float, int, Evidence]:
    """A head and its held-out value; and the number of codes tested, with the result."""
    head, held_out_value = best_head(view, most_codes, restarts, generator)
    # Half of the prompts may be too few for the finest split. A coarser one shows structure too,
    # and the finest that the halves largely agree on is then kept.
    count = None
    for tested in range(head.shape[1], 1, -1):
        evidence = evidence_for(view, tested, generator)
        if evidence.stability >= LEAST_STABILITY_OF_A_FINER_SPLIT and count is None:
            count = tested
        if evidence.stability >= LEAST_STABILITY:
            break
    if count and count < head.shape[1]:
        head, held_out_value = best_head(view, count, restarts, generator)
    return head, held_out_value, tested, evidence


def _by_stability(
    view: View, most_codes: int, restarts: int, generator: torch.Generator
) -> tuple[Tensor, float, int, Evidence]:
    """As `_by_value`, at the most codes that are each sound, or together as stable as any."""
    counts = range(2, min(most_codes, MOST_CODES_BY_STABILITY) + 1)
    found = {count: evidence_for(view, count, generator) for count in counts}
    peak = max(each.stability for each in found.values())
    count = max(
        count
        for count, each in found.items()
        if each.stability >= peak - NEAR_THE_PEAK or each.weakest >= LEAST_OVERLAP_OF_A_SOUND_CODE
    )
    return head_with(count, view, restarts, generator), found[count].value, count, found[count]


def _candidate(view: str, codes: int, value: float, real: Evidence, null: Evidence) -> Candidate:
    stabilities, doubts = (real.stability, null.stability), (real.doubt, null.doubt)
    return Candidate(view, codes, value, *stabilities, *doubts, real.error, null.error)
