"""Which parts are real, and how much of a strategy each is.

A part is real if it has a *witness*: a word that goes with its best marker, within prompts, and is
no piece of that marker. A turn of phrase changes one sentence or line, and a strategy changes the
rest of the response too, so that is what ranks them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from unbraid.axes.axis import LAYOUT, TOPIC, WORDING
from unbraid.axes.evidence.base import Source
from unbraid.axes.evidence.observations import totals
from unbraid.axes.features import Array
from unbraid.axes.search.parts.table import FeatureTable, share_within, variances_within

# The z that a witness needs, from each consequence on. A rare part has too few responses for a
# large z, so its consequence vouches for it.
LEAST_Z = {0: 4.7, 1.5: 3.5, 4.5: 2.5}
LEAST_Z_IF_EXPLAINED = 6.5
MOST_WITNESSES, MOST_WITNESSES_READ = 600, 40
RIVAL = 0.3  # the negative correlation from which a word's absence is a witness
# A topic has less of its variance within prompts, or rests on fewer of them.
LEAST_WITHIN, FEWEST_PROMPTS = 0.2, 10
ENOUGH_WITHIN = 0.4  # with less, a part ranks lower
# Mere wording changes fewer features than these: outside its own sentence, and in all.
LEAST_CONSEQUENCE, LONGEST_WORDING = 0.5, 15
HALF_SURE = 1.5  # a part that so many runs found counts half
BROAD = 0.25  # in prose, a larger share than this ranks no higher
USUAL_IN_CODE = 0.03, 0.1  # shares between which a part counts in full
# A part is the model's own if one of its choices has this share of the best marker's correlation.
AS_GOOD = 0.98
# Nor may a reply explain more of its variance than this, beyond its best few choices.
MOST_FROM_A_REPLY, CHOICES_FITTED = 0.1, 10
LEAST_NOVELTY = 0.5  # of a part's variance within prompts, that the known axes must leave


@dataclass(frozen=True)
class Merit:
    score: float
    z: float  # of its best witness,
    strict_z: float  # and of the best that is not even spelled like its marker
    strength: float  # about how many features change with it, within prompts
    consequence: float  # the same, without each response's most telling segment
    explained_by: str | None
    # It counts what a tool, a grader or a user said. Unlike `explained_by`, this leaves the part
    # its place in the search, so that the model's words for the same event do not stand in for it.
    is_the_environments: bool = False

    @property
    def is_real(self) -> bool:
        if self.explained_by:
            return self.z >= LEAST_Z_IF_EXPLAINED
        return any(self.consequence >= each and self.z >= z for each, z in LEAST_Z.items())


def is_a_topic(has: Array, prompts: Array) -> bool:
    """Whether the prompt all but settles it, or only a few prompts have it."""
    each = np.bincount(prompts, has)
    effective_prompts = each.sum() ** 2 / max(each @ each, 1)
    return _within(has, prompts) < LEAST_WITHIN or effective_prompts < min(
        FEWEST_PROMPTS, len(each) / 8
    )


def is_a_choice(feature: str, table: FeatureTable, sources: Sequence[Source]) -> bool:
    """Whether one of the table's features is the model's own doing."""

    def holders(words: str) -> Array:
        begins = (table.names + " ").str.starts_with(f"{words} ")
        return np.asarray(table.present @ begins.to_numpy() > 0)

    return all(each.is_a_choice(feature, holders) for each in sources)


def _within(has: Array, prompts: Array) -> float:
    return float(share_within(csr_array(has[:, None].astype(np.float32)), prompts)[0])


class Judge:
    """Measures parts beyond what the length and some `known` columns, [units, any], explain."""

    def __init__(
        self,
        table: FeatureTable,
        sources: Sequence[Source],
        is_prose: bool,
        known: Array,
        relatives: Mapping[str, set[str]],
    ) -> None:
        self._table, self._sources, self._is_prose = table, sources, is_prose
        self._relatives = relatives  # as `Tokens.relatives` gives them
        self._words = [name.split(" ")[1:] for name in table.view.names]
        self._is_a_word = table.names.str.contains(r"^word \w\S*$").to_numpy()
        self._is_text = bool(self._is_a_word.any())
        self._spreads = np.sqrt(variances_within(table.present, table.prompts).clip(0) + 3)
        self._known = _basis(table.centred(known))
        lengths = np.log(table.present.sum(1) + 5)
        self._known_and_length = _basis(table.centred(np.column_stack([known, lengths])))
        self._z: dict[int, tuple[float, float]] = {}

    def merit(self, has: Array, marks: Array, runs: int) -> Merit:
        """`marks` are the features' correlations with `has`, and `runs` found the part."""
        table, best = self._table, np.argsort(-marks, kind="stable")[:2]
        centred = table.centred(has[:, None])[:, 0]
        if _norm(_beyond(centred, self._known)) ** 2 < LEAST_NOVELTY * _norm(centred) ** 2:
            return Merit(0, 0, 0, 0, 0, None)
        strength, consequence = self.strength(has), 0.0
        if table.is_by_response:
            direction = self._direction(has, self._known_and_length)
            consequence = self._changes(self._along_the_rest(direction, has, marks))
        explained_by = TOPIC if is_a_topic(has, table.prompts) else None
        if self._is_prose and table.is_by_response and not explained_by:
            if not re.search(r"[^\W\d]", "".join(word for n in best for word in self._words[n])):
                explained_by = LAYOUT
            elif consequence < LEAST_CONSEQUENCE and strength < LONGEST_WORDING:
                explained_by = WORDING
        changed = (strength + consequence) / 2 if table.is_by_response else np.sqrt(strength)
        score = changed * runs / (runs + HALF_SURE) * self._breadth(has, marks)
        is_chosen = self._are_choices[marks >= AS_GOOD * marks.max()].any()
        score /= 1 if is_chosen else 2
        if (marker := int(best[0])) not in self._z:
            self._z[marker] = self._best_witness(marker)
        sizes = strength, consequence
        is_the_environments = not is_chosen or self._needs_a_reply(has, marks)
        return Merit(float(score), *self._z[marker], *sizes, explained_by, is_the_environments)

    def strength(self, has: Array) -> float:
        """About how many features change with a part, within prompts."""
        return self._changes(self._direction(has, self._known_and_length) @ self._table.present)

    def is_a_wording_of(self, has: Array, marks: Array, wider: Array) -> bool:
        """Whether little but one segment sets it apart from the `wider` parts, [units, parts]."""
        known = _basis(np.column_stack([self._known_and_length, self._table.centred(wider)]))
        along = self._along_the_rest(self._direction(has, known), has, marks)
        return self._changes(along) < LEAST_CONSEQUENCE

    @cached_property
    def _are_choices(self) -> Array:
        names = self._table.view.names
        return np.array([is_a_choice(name, self._table, self._sources) for name in names])

    def _needs_a_reply(self, has: Array, marks: Array) -> bool:
        """Whether it joins a choice to a reply, as "measures, and is not told wrong" does."""
        table, are_choices = self._table, self._are_choices
        if are_choices.all():
            return False
        best = np.argsort(-np.abs(marks) * are_choices, kind="stable")[:CHOICES_FITTED]
        choices = table.present[:, best[are_choices[best]]].toarray()
        left = _beyond(has - has.mean(), _basis(choices - choices.mean(0)))
        told = table.marks(left[:, None])[0] ** 2 * left.var() / max(has.var(), 1e-9)
        return bool(told[~are_choices].max() > max(MOST_FROM_A_REPLY, told[are_choices].max()))

    def _direction(self, has: Array, known: Array) -> Array:
        return _unit(_beyond(self._table.centred(has[:, None])[:, 0], known))

    def _breadth(self, has: Array, marks: Array) -> float:
        """Rare parts count for less, most of all where they are apt to be stock phrases."""
        within, rarer = _within(has, self._table.prompts), min(has.mean(), 1 - has.mean())
        if self._is_prose:
            return float(within * np.sqrt(min(rarer, BROAD)))
        # Outside the text, one event implies several others, so a rare one would win unfairly too.
        size = np.sqrt(rarer)
        if self._is_text:  # in code, what is very common is mostly the language's own
            size = np.sqrt(min(1, rarer / USUAL_IN_CODE[0], USUAL_IN_CODE[1] / max(rarer, 1e-9)))
        # A topic that is cut at some amount varies within prompts, but its markers do not.
        telling = marks.clip(1e-3) ** 4
        of_markers = telling @ self._table.shares_within / telling.sum()
        return float(min(1, within / ENOUGH_WITHIN, (of_markers / ENOUGH_WITHIN) ** 3) * size)

    def _changes(self, along: Array) -> float:
        """The sum of the features' squared correlations, each less what chance would give."""
        correlations = (along / self._spreads).clip(0)
        return float((correlations**2 - 3 / len(self._table.prompts)).clip(0).sum())

    def _along_the_rest(self, direction: Array, has: Array, marks: Array) -> Array:
        """`direction` times the features, once each response's most telling segment is gone."""
        table = self._table
        owners, most = table.owners, np.zeros(len(has))
        says = table.in_segments @ marks.clip(0) ** 2 * has[owners]
        np.maximum.at(most, owners, says)
        telling = np.flatnonzero((says > 0) & (says >= most[owners]))
        gone = totals(owners[telling], table.by_segment[telling], len(has))
        # A feature is lost where those segments held all of its occurrences.
        lost = gone.multiply(self._reciprocal_counts) > 0.999
        return np.asarray(direction @ table.present - direction @ lost)

    @cached_property
    def _reciprocal_counts(self) -> csr_array:
        counts = self._table.counts
        return csr_array((1 / counts.data, counts.indices, counts.indptr), counts.shape)

    def _best_witness(self, marker: int) -> tuple[float, float]:
        columns, surplus, squares = self._witnesses
        own = self._table.centred(self._table.present[:, [marker]].toarray())[:, 0]
        new = _beyond(own, self._known_and_length if self._is_text else self._known)
        if _norm(new) ** 2 < 0.1 * _norm(own) ** 2:
            return 0, 0
        # The larger of two standard errors, since either alone is too small for rare words.
        errors = np.sqrt(np.maximum(new**2 @ squares, (new**2).mean()) + 1e-12)
        along = new @ surplus
        # Any word crowds the others out a little, so only a rival counts for being absent.
        z = np.where(along < -RIVAL * _norm(new), -along, along) / errors
        own_words, best = self._words[marker], np.argsort(-z)[:MOST_WITNESSES_READ]
        apart = [n for n in best if set(own_words).isdisjoint(self._words[columns[n]])]
        # `TreeNode` is counted as `tree` and `node` too, which then seem to vouch for it.
        unlike = [n for n in apart if not self._are_alike(own_words, self._words[columns[n]])]
        return float(z[apart].max(initial=0)), float(
            z[unlike if self._is_text else apart].max(initial=0)
        )

    def _are_alike(self, some: Sequence[str], others: Sequence[str]) -> bool:
        return any(
            b in self._relatives.get(a, ()) or (min(len(a), len(b)) > 2 and (a in b or b in a))
            for a in some
            for b in others
        )

    @cached_property
    def _witnesses(self) -> tuple[Array, Array, Array]:
        """Single words, by their counts beyond what the prompt and the length would give."""
        table = self._table
        columns = np.flatnonzero(self._is_a_word | (not self._is_text))
        columns = columns[np.argsort(-table.shares[columns], kind="stable")[:MOST_WITNESSES]]
        counts = (table.counts if self._is_text else table.present)[:, columns].toarray()
        if self._is_text:
            lengths = counts.sum(1, keepdims=True) + 1
            rates = totals(table.prompts, counts) / totals(table.prompts, lengths).clip(1)
            counts -= rates[table.prompts] * lengths
            counts /= np.sqrt(lengths + 0.2 * lengths.mean())
        surplus = _unit(table.centred(counts))
        return columns, surplus, surplus**2


def _basis(columns: Array) -> Array:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(vectors[:, sizes > 1e-2])


def _beyond(values: Array, basis: Array) -> Array:
    return np.asarray(values - basis @ (values @ basis))


def _norm(values: Array) -> float:
    return float(np.linalg.norm(values))


def _unit(columns: Array) -> Array:
    return np.asarray(columns / (np.linalg.norm(columns, axis=0) + 1e-3))
