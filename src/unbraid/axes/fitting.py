"""Fits the axes of a table of responses, group by group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from unbraid.axes.axes import Axes, Group, id_of_table
from unbraid.axes.axis import Axis
from unbraid.axes.defined import Definition, counted_axes, with_defined_axes
from unbraid.axes.evidence.base import Evidence
from unbraid.axes.evidence.registry import name_of_evidence
from unbraid.axes.features import Array, Vocabulary
from unbraid.axes.search.candidate import Candidate, share_explained
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.description import described, outlined
from unbraid.axes.search.rule_search import rule_axes
from unbraid.errors import DamagedFile
from unbraid.progress import track
from unbraid.reading.response_frames import searched_responses
from unbraid.seeds import stable_seed
from unbraid.settings.axis_names import FLAT_AXIS
from unbraid.settings.schema import Config, Discover
from unbraid.settings.validation import has_labels, stored_config
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

FEWEST_PROMPTS = 12  # a group with fewer prompts is not searched
# The search selects at least this many rules, however few axes are wanted, since one axis may
# take several rules.
FEWEST_RULES = 24
# A learnt axis replaces a rule's axis if either explains more than this share of the other's
# variance.
MOST_SHARED = 0.25


class ModelSearch(Protocol):
    """The part of the search that uses a model's features. It needs torch, so it is in model/."""

    def features(self, rows: pl.DataFrame) -> Array:
        """Return the model's features of these responses, as [responses, features]."""

    def is_wanted(self, context: SearchContext, in_text: Sequence[Candidate]) -> bool:
        """Tell whether to search the features of this group, given the axes found in its text."""

    def candidates(self, context: SearchContext, in_text: Sequence[Candidate]) -> list[Candidate]:
        """Return the axes that show in the model's features, beyond those found in the text."""

    def partition(self, context: SearchContext) -> Candidate | None:
        """Return the flat partition from which a warm start begins, if it has several codes."""


def fit_axes(
    responses: Table,
    config: Config,
    *,
    kept: Axes | None = None,
    own_definitions: Mapping[str, Definition] | None = None,
    evidence: Sequence[Evidence] = (),
    model: ModelSearch | None = None,
) -> Axes:
    """Search each group's responses for axes, and add the axes that the user defines.

    Args:
        responses: The stored table `responses` or `samples`.
        config: The settings.
        kept: The axes of an earlier search. They are taken in place of a new search.
        own_definitions: Definitions that were given as Python objects, beside the config's.
        evidence: The user's own sources of facts.
        model: The search in a model's features, if it is wanted.
    """
    definitions = {**config["define"], **(own_definitions or {})}
    defined = counted_axes(definitions, responses, config["use_groups"], kept)
    # A trained model and a labeller are evaluated on test prompts, so a new search skips those.
    holds_out = bool(config["base"]["model"]) or has_labels(config)
    limits = config["discover"]["most_responses"], config["use_groups"], holds_out
    searched = searched_responses(responses, *limits) if definitions or not kept else {}

    def context_of(name: str, vocabulary: Vocabulary | None = None) -> SearchContext:
        seed, features = stable_seed(config["seed"], name), model.features if model else None
        return SearchContext(searched[name], seed, features, vocabulary, evidence)

    groups = dict(kept.with_evidence(evidence).groups) if kept else {}
    for name, rows in track(searched.items(), "searching") if not kept else ():
        prompts = rows["prompt_id"].n_unique()
        groups[name] = Group(prompts, len(rows), prompts >= FEWEST_PROMPTS, Vocabulary([], []))
        if groups[name].was_searched:
            groups[name] = _searched(groups[name], context_of(name), config["discover"], model)

    for name, group in groups.items():
        can_be_described = defined[name] and len(searched[name]) > 1
        vocabulary = group.vocabulary if group.vocabulary.names else None
        context = context_of(name, vocabulary) if can_be_described else None
        groups[name] = with_defined_axes(group, defined[name], context)

    remarks = responses.settings["remarks"] if responses.content == "responses" else []
    axes = kept or Axes({}, 0, model is not None, fitted_with=search_settings(config, evidence))
    return replace(
        axes,
        groups=groups,
        responses=len(responses),
        remarks=remarks,
        table_id=id_of_table(responses),
    )


def search_settings(config: Mapping[str, Any], evidence: Sequence[Evidence] = ()) -> Row:
    """Return the settings that determine a search. A change to one asks for a new search."""
    return {
        **{key: config["discover"][key] for key in ("most_responses", "most_axes", "least_share")},
        **{key: value for key, value in config["prompts"].items() if key != "file"},
        **{key: config[key] for key in ("seed", "use_groups")},
        "response_columns": config["responses"]["columns"],
        "evidence": sorted(map(name_of_evidence, evidence)),
    }


def axes_to_keep(file: Path, settings: Mapping[str, Any], uses_model: bool) -> Axes | None:
    """Return the axes in `file`, or None if a new search is needed.

    One is needed if the `search_settings` or `uses_model` have changed, if the file is missing or
    damaged, or if no group was large enough to search.
    """
    try:
        axes = Axes.load(file)
    except DamagedFile:
        return None
    # Releases up to 0.5 kept the settings only in the folder's config.
    before = axes.fitted_with or search_settings(stored_config(file.parents[1]))
    # Evidence objects are not saved, so a call without them must not start a new search.
    asked = {key: value for key, value in settings.items() if value or key != "evidence"}
    is_the_same = all(before.get(key, value) == value for key, value in asked.items())
    was_searched = any(group.was_searched for group in axes.groups.values())
    if is_the_same and was_searched and axes.used_model == uses_model:
        return replace(axes, fitted_with=before)
    return None


def find_axes(
    context: SearchContext, settings: Discover, model: ModelSearch | None = None
) -> tuple[list[Candidate], list[Candidate]]:
    """Return the candidates to report, with the strategies first, and the rejected candidates."""
    most = settings["most_axes"]
    axes, rejected = rule_axes(context, max(most, FEWEST_RULES), settings["least_share"])
    for learnt in (
        model.candidates(context, axes) if model and model.is_wanted(context, axes) else ()
    ):
        axes = [learnt, *(axis for axis in axes if not _is_replaced(axis, learnt))]
    strategies = [axis for axis in axes if not axis.explained_by]
    return strategies[:most] + [axis for axis in axes if axis.explained_by][:most], rejected


def _is_replaced(axis: Candidate, learnt: Candidate) -> bool:
    """Whether a rule over formulas is only a rough form of an axis learnt from the features."""
    pairs = [(axis.values, [learnt.values]), (learnt.values, [axis.values])]
    shared = max(share_explained(axis.context.by_prompt, *pair) for pair in pairs)
    return axis.context.is_formulaic and shared > MOST_SHARED


def _searched(
    group: Group, context: SearchContext, settings: Discover, model: ModelSearch | None
) -> Group:
    """Return the group with the axes that the search finds in it."""
    found, rejected = find_axes(context, settings, model)
    axes: list[Axis] = [described(each, found) for each in found]
    if model and (partition := model.partition(context)):
        axes.append(replace(described(partition, []), name=FLAT_AXIS))
    vocabulary = context.batch.vocabulary
    sources = [*vocabulary.evidence, *vocabulary.facts]
    looked_for = [each.looks_for or type(each).__name__.lower() for each in sources]
    looked_for += ["kinds of step, sentence by sentence"] * context.is_by_sentence
    in_text = [each for each in found if not each.reader.needs_model]
    looked_for += ["the model's features"] * bool(model and model.is_wanted(context, in_text))
    return replace(
        group,
        vocabulary=vocabulary,
        axes=[replace(axis, number=number) for number, axis in enumerate(axes)],
        rejected=list(map(outlined, rejected)),
        looked_for=looked_for,
        pools_prompts=context.pools_prompts,
    )
