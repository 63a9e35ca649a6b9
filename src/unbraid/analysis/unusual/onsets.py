"""Tests whether a set of unusual responses appears only from some step on.

The sets are chosen without seeing the steps. So if nothing changed, a set's members are spread over
the steps at random, and the number of late ones is hypergeometric. The rollouts of one prompt at
one step are not independent, and count as one *cell*.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.stats import hypergeom
from sklearn.feature_extraction.text import TfidfVectorizer

from unbraid.analysis.estimates import Array
from unbraid.axes.evidence.tokens import flags, ones_at

# The shares of the steps, counted from the last, in which a set may have appeared.
LATE_SHARES = np.array([1 / 32, 1 / 16, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.65, 0.8])
SIZES = (6, 9, 13, 19, 27, 40, 60, 90, 130, 200)  # of the sets of the highest scores, in cells
LEAST_RISE = 4  # a new group is at least this many times as common as before
SIMILAR_PROMPTS, MOST_CHECKED = 5, 100


class Population(NamedTuple):
    """The responses among which a set is tested. Each array has an entry for each."""

    row: Array
    cell: Array  # numbered from 0
    step: Array


class Onset(NamedTuple):
    which: int  # the index of the set
    first_step: int
    late: Array  # the rows of the set's members from that step on
    earlier: Array  # the rows of its other members
    p_value: float  # with Bonferroni's correction for the sets and steps that were tried
    excess: float  # the late members beyond `LEAST_RISE` times the earlier rate


def highest_sets(scores: Array, population: Population) -> csr_array:
    """Return [sets, responses]: the highest responses of the population, in sets of each size."""
    own, in_cells = scores[population.row], np.full(population.cell.max() + 1, -np.inf)
    np.maximum.at(in_cells, population.cell, own)
    limits = np.sort(in_cells)[::-1][[e for e in SIZES if e <= len(in_cells) / 3]]
    which, places = np.nonzero(own > limits[:, None])
    return ones_at(which, population.row[places], (len(limits), len(scores)))


def clearest_onset(
    sets: csr_array, population: Population, exposure: Array, error_rate: float
) -> Onset | None:
    """Return the fullest row of [sets, responses] that appears late beyond chance, if any.

    A response's `exposure` is its relative chance to be in a set if nothing changes.
    """
    row, cell, step = population
    steps = np.unique(step)
    cuts = np.unique(steps[((1 - LATE_SHARES) * len(steps)).astype(int)])
    cuts = cuts[cuts > steps[0]]
    step_of_cell = np.zeros(cell.max() + 1, int)
    step_of_cell[cell] = step
    in_cells = flags(sets @ ones_at(row, cell, (sets.shape[1], len(step_of_cell))))
    is_late = (step_of_cell[:, None] >= cuts).astype(np.float32)
    late, sizes = (in_cells @ is_late).astype(int), in_cells.sum(1).astype(int)

    # Late cells count for more if they have more responses, or more exposed ones.
    members, responses_late = sets[:, row], (step[:, None] >= cuts).astype(np.float32)
    late_share = exposure[row] @ responses_late / exposure[row].sum()
    late_cells = np.maximum(is_late.sum(0), (late_share * len(is_late)).round()).astype(int)
    after = members @ responses_late
    before = members.sum(1)[:, None] - after
    which, cut = np.nonzero(after * (1 - late_share) > LEAST_RISE * before * late_share)
    if not len(which):
        return None
    # Very many sets have the same counts, and the distribution is slow to compute.
    counts = np.column_stack([late[which, cut], late_cells[cut], sizes[which]])
    distinct, index = np.unique(counts, axis=0, return_inverse=True)
    chances = hypergeom.sf(distinct[:, 0] - 1, len(step_of_cell), *distinct[:, 1:].T)[index]
    if not (is_clear := (p_values := chances * sets.shape[0] * len(cuts)) < error_rate).any():
        return None
    # The smallest p-value often goes to a small part of a group. Take the set that has most of it.
    excess = (after - LEAST_RISE * before * late_share / (1 - late_share))[which, cut]
    chosen = np.where(is_clear, excess, -np.inf).argmax()
    best, figures = int(which[chosen]), (float(p_values[chosen]), float(excess[chosen]))
    own = members[[best]].indices
    is_after = step[own] >= (first := _first_step(step[own], step))
    return Onset(best, first, row[own[is_after]], row[own[~is_after]], *figures)


def _first_step(of_members: Array, of_all: Array) -> int:
    """Return the member's step from which one higher rate fits the members best."""
    steps = np.unique(of_members[of_members > of_all.min()])
    hits, counts = (len(e) - np.sort(e).searchsorted(steps) for e in (of_members, of_all))
    others, rest = len(of_members) - hits, len(of_all) - counts
    fits = hits * np.log(hits / counts) + others * np.log(others.clip(1) / rest)
    return int(steps[np.where(hits / counts > others / rest, fits, -np.inf).argmax()])


def has_new_prompts(prompts: pl.Series, members: Array, is_earlier: Array) -> bool:
    """Whether the prompts of a late group are of a kind that hardly occurred earlier.

    Then the task has changed, and perhaps not the model. `members` are indices into `prompts`, and
    `is_earlier` flags the prompts that occur before the group's first step.
    """
    if not is_earlier.any():
        return True
    counter = TfidfVectorizer(analyzer="char", ngram_range=(4, 4), sublinear_tf=True)
    vectors, members = counter.fit_transform(prompts.str.tail(500) + "...."), members[:MOST_CHECKED]
    cosines = (vectors[members] @ vectors.T).toarray()
    cosines[np.arange(len(members)), members] = -1
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :SIMILAR_PROMPTS]
    was_known = np.maximum(is_earlier[nearest].mean(1), is_earlier[members])
    return bool(was_known.mean() < is_earlier.mean() / 2)
