"""Fits the axes of a table of responses, group by group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import polars as pl

from unbraid.axes.axes import Axes, Group
from unbraid.axes.axis import Axis
from unbraid.axes.defined import Definition, counted_axes, measured
from unbraid.axes.features import Array, Vocabulary
from unbraid.axes.search.candidate import Candidate, share_explained
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.description import described, outlined
from unbraid.axes.search.rule_search import rule_axes
from unbraid.progress import track
from unbraid.reading.response_frames import searched_responses
from unbraid.seeds import stable_seed
from unbraid.settings.axis_names import FLAT_AXIS
from unbraid.settings.schema import Discover
from unbraid.storage.frames import Table

FEWEST_PROMPTS = 12  # with fewer prompts to search, nothing is tried
FEWEST_RULES = 24  # that are sought, however few axes are wanted, since an axis may take several
MOST_SHARED = 0.25  # of the variance of a rule's axis or of a learnt one, for both to be kept


class ModelSearch(Protocol):
    """What a model adds to the search. It lives above this package, since it needs torch."""

    def features(self, rows: pl.DataFrame) -> Array:
        """The model's features of these responses, as [responses, features]."""

    def candidates(self, context: SearchContext, in_text: Sequence[Candidate]) -> list[Candidate]:
        """Axes in the model's features, beyond those that were accepted in the text."""

    def partition(self, context: SearchContext) -> Candidate | None:
        """The flat partition from which a warm start begins, if it has several codes."""


def fit_axes(
    responses: Table,
    settings: Discover,
    seed: int,
    use_groups: bool = True,
    definitions: Mapping[str, Definition] | None = None,
    model: ModelSearch | None = None,
    *,
    holds_out: bool = True,
) -> Axes:
    """Searches each group's training responses, and adds the axes that the user defines.

    Found axes are numbered first, so that a new definition changes none of their numbers.
    Without `holds_out`, a small group's other prompts are searched too. That is for when no model
    will be trained on the axes and no labeller scored, since those need untouched test prompts.
    """
    defined, groups = counted_axes(definitions or {}, responses, use_groups), {}
    searched = searched_responses(responses, settings["most_responses"], use_groups, holds_out)
    for name, rows in track(searched.items(), "searching"):
        prompts, own = rows["prompt_id"].n_unique(), defined[name]
        group = Group(prompts, len(rows), prompts >= FEWEST_PROMPTS, Vocabulary([], []), own)
        if group.was_searched or (own and len(rows) > 1):
            features = model.features if model else None
            context = SearchContext(rows, stable_seed(seed, name), features)
            group = _searched(group, context, settings, model)
        numbered = [replace(axis, number=number) for number, axis in enumerate(group.axes)]
        groups[name] = replace(group, axes=numbered)
    remarks = responses.settings["remarks"] if responses.content == "responses" else []
    return Axes(groups, len(responses), model is not None, remarks)


def find_axes(
    context: SearchContext, settings: Discover, model: ModelSearch | None = None
) -> tuple[list[Candidate], list[Candidate]]:
    """The candidates to report, strategies first, and those that were rejected."""
    most = settings["most_axes"]
    axes, rejected = rule_axes(context, max(most, FEWEST_RULES), settings["least_share"])
    # A model's features differ so much between prompts that similar ones cannot stand in.
    for learnt in model.candidates(context, axes) if model and not context.pools_prompts else ():
        axes = [learnt, *(axis for axis in axes if not _is_replaced(axis, learnt))]
    strategies = [axis for axis in axes if not axis.explained_by]
    return strategies[:most] + [axis for axis in axes if axis.explained_by][:most], rejected


def _is_replaced(axis: Candidate, learnt: Candidate) -> bool:
    """Among formulas, a rule may be a rough form of the choice that the model's features show."""
    pairs = [(axis.values, [learnt.values]), (learnt.values, [axis.values])]
    shared = max(share_explained(axis.context.by_prompt, *pair) for pair in pairs)
    return axis.context.is_formulaic and shared > MOST_SHARED


def _searched(
    group: Group, context: SearchContext, settings: Discover, model: ModelSearch | None
) -> Group:
    """`group`, whose axes so far are the defined ones, with all that the search adds."""
    found, rejected = find_axes(context, settings, model) if group.was_searched else ([], [])
    axes: list[Axis] = [described(each, found) for each in found]
    axes += [measured(axis, context, found) for axis in group.axes]
    if model and (partition := model.partition(context)):
        axes.append(replace(described(partition, []), name=FLAT_AXIS))
    shown = list(map(outlined, rejected))
    vocabulary = context.batch.vocabulary
    sources = [*vocabulary.evidence, *vocabulary.facts]
    looked_for = [each.looks_for or type(each).__name__.lower() for each in sources]
    looked_for += ["kinds of step, sentence by sentence"] * context.is_by_sentence
    looked_for += ["the model's features"] * (bool(model) and not context.pools_prompts)
    return replace(
        group,
        vocabulary=vocabulary,
        axes=axes,
        rejected=shown,
        looked_for=looked_for if group.was_searched else [],
        pools_prompts=context.pools_prompts,
    )
