"""Joins the wordings of a broad stance in prose, of which a factorization keeps only the stock one.

The part is grown as one of two classes of naive Bayes, in which early sentences count most.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array

from unbraid.axes.evidence.observations import totals
from unbraid.axes.features import Array
from unbraid.axes.search.parts.proposals import Proposals, above_the_gap
from unbraid.axes.search.parts.rules import EXACT
from unbraid.axes.search.parts.table import FeatureTable, correlations

BROAD = 0.1  # of the responses
SAME = 0.7  # the correlation at which two grown parts have met
# The prior's weight, in responses, at each step. It is vague at first, so that no part sticks.
PRIORS = np.geomspace(200, 20, 16)
# Even odds draw in whatever merely resembles the stance, so the last steps cut at the gap instead.
STEPS_AT_THE_GAP = 4


def widened(table: FeatureTable, proposals: Proposals) -> Proposals:
    """Parts that are narrow, or that one feature all but defines, stay as they are."""
    holds, runs = proposals.holds.copy(), proposals.runs.copy()
    broad = np.flatnonzero((holds.mean(0) >= BROAD) & (table.marks(holds).max(1) < EXACT))
    if len(broad):
        grown = _grown(_early_features(table), holds[:, broad])
        votes = (correlations(grown, grown) >= SAME) * runs[broad]
        holds[:, broad], runs[broad] = grown @ votes.T > votes.sum(1) / 2, votes.sum(1)
    return Proposals(holds, runs)


def _early_features(table: FeatureTable) -> csr_array:
    """[responses, features], where the nth sentence counts 1/n, and topics count for nothing."""
    row = table.segments.row
    early = diags_array(1 / (1 + np.arange(len(row)) - row.searchsorted(row))) @ table.by_segment
    varied = diags_array(table.shares_within**2)
    return csr_array(totals(row, early, table.responses).minimum(1) @ varied)


def _grown(features: csr_array, holds: Array) -> Array:
    # Copies of a response count once, or a stock answer would vouch for its own side.
    fingerprints = features @ np.sqrt(np.arange(features.shape[1]) + 2)
    _, original, copies = np.unique(fingerprints, return_inverse=True, return_counts=True)
    once = 1 / copies[original]
    everywhere = once @ features
    for step, weight in enumerate(PRIORS):
        prior = weight * everywhere / len(holds) + 1e-9
        inside = (holds * once[:, None]).T @ features
        yes, no = inside + prior, (everywhere - inside).clip(0) + prior
        odds = features @ np.log(yes / no * (no.sum(1) / yes.sum(1))[:, None]).T
        holds = odds > 0 if step < len(PRIORS) - STEPS_AT_THE_GAP else above_the_gap(odds)
    return holds
