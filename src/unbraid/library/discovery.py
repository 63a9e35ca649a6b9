"""The object that users get from `unbraid.discover`."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from unbraid.analysis.judging import judge_responses
from unbraid.axes.adding import names_of_searched
from unbraid.axes.axes import FITTED, Axes
from unbraid.axes.defined import Definition, functions_in
from unbraid.axes.evidence.base import Evidence
from unbraid.axes.evidence.registry import checked_evidence
from unbraid.axes.server import Server
from unbraid.axes.tables import assignments_table
from unbraid.defaults import UNGROUPED
from unbraid.errors import UserError
from unbraid.library import acting
from unbraid.library.applying import Application
from unbraid.library.comparing import Compared, Comparison, scored_by
from unbraid.library.correcting import corrected, read_corrections
from unbraid.library.layout import (
    ASSIGNMENTS,
    REPORT,
    WRITTEN,
    check_is_outside_results,
    naming_the_folder,
)
from unbraid.library.lock import locked
from unbraid.library.results import Published
from unbraid.library.table_checks import Columns
from unbraid.library.teaching import Lesson, one_judge, published_with, teach
from unbraid.report.summary import NOTE
from unbraid.report.templating import in_a_frame
from unbraid.settings.axis_names import with_entries
from unbraid.settings.editing import CONFIG
from unbraid.storage.atomic import transaction

logger = logging.getLogger(__name__)
Folder = str | PathLike[str]


def load_axes(
    path: Folder,
    *,
    define: Mapping[str, Definition] | None = None,
    evidence: Sequence[Evidence] | None = None,
) -> "Discovery":
    """Open axes that were found before.

    Args:
        path: A folder of `discover`, of `Discovery.save`, or of a run that searched for axes.
        define: For each axis that was defined by a function, that function again, by the axis's
            name. Likewise for a reader. Only `apply` needs these, as a folder holds no code.
        evidence: The objects of `unbraid.Evidence` that the search was given, again.

    Example:
        >>> unbraid.load_axes(found.save("saved")).axes.equals(found.axes)
        True
    """
    try:
        published = Published.of_folder(folder := Path(path).expanduser())
    except OSError as error:
        raise UserError(f"{folder} is incomplete ({error}). Give its command again.") from error
    fitted = published.results.fitted.with_functions(functions_in(define or {}))
    return Discovery(published.with_fitted(fitted.with_evidence(checked_evidence(evidence))))


class Discovery:
    """The axes of a table of responses. `unbraid.discover` and `unbraid.load_axes` give one.

    It prints as a line for each axis, and shows its whole page in a notebook.

    Example:
        >>> found.axes.filter(axis=0)["value_name"].to_list()
        ['not: raises an error', 'raises an error']
        >>> found.assignments.filter(axis=0, value=1).height
        111
    """

    def __init__(self, published: Published) -> None:
        self._published = published

    @property
    def report(self) -> Path | None:
        """The page's file. It is None for a search in memory, until that is saved."""
        if self._published.page.may_hold_any_column:
            logger.warning(
                "An earlier release wrote %s, which may hold any column of your table. Before you "
                "share it, give its command again, or `save` these axes to another folder.",
                self._published.report,
            )
        return self._published.report

    @cached_property
    def axes(self) -> pl.DataFrame:
        """A row for each axis and value."""
        return self._published.axes.frame()

    @cached_property
    def assignments(self) -> pl.DataFrame:
        """A row for each response and axis, with your other columns."""
        rows = self._published.assignments.with_users_columns()
        if not self._has_earlier_names:
            return rows
        keys = ["group", "axis", "value"]
        names = self.axes.select(*keys, "axis_name", "value_name")
        rows = rows.update(names.drop("value", "value_name").unique(), on=keys[:2])
        return rows.update(names, on=keys)

    @cached_property
    def by_response(self) -> pl.DataFrame:
        """A row for each response, with a column for each axis, and then your other columns.

        An axis that a response has or lacks gives True or False. Any other gives a value's name.
        """
        self._published.check_is_current()
        return acting.by_response(self._published.results, self._named_axes())

    @cached_property
    def unusual(self) -> pl.DataFrame:
        """The most unusual responses by `rank`, each with its `unusual_group` and its odd place."""
        return self._published.results.listed(self._published.config).with_users_columns()

    @cached_property
    def spans(self) -> pl.DataFrame | None:
        """A row for each place at which a value shows, or None for a folder from before 0.5."""
        return self._published.spans.with_users_columns() if self._published.spans else None

    @cached_property
    def payoff(self) -> pl.DataFrame | None:
        """The advantages of the values, with intervals, or None without scores or a verifier."""
        return self._published.payoff.payoff.frame() if self._published.payoff else None

    @cached_property
    def comparison(self) -> Comparison | None:
        """The comparison of levels, or None unless `discover` was given `by`."""
        compared = self._published.compared
        return Comparison(compared, lambda: self._published.assignments) if compared else None

    def compare(
        self,
        by: str | Sequence[str],
        *,
        scores: str | Sequence[str] | None = None,
        lower_is_better: str | Sequence[str] | None = None,
    ) -> Comparison:
        """Say how the responses differ between models, checkpoints or steps, and write nothing.

        It measures length and layout too, and searches for phrases that tell the levels apart.

        Args:
            by: A column of the table, or two, such as ["run", "step"].
            scores: A column of scores, or several. The default is those of the search.
            lower_is_better: A column of scores of which more is bad, or several.

        Example:
            >>> found.compare("model").findings[0].partition(". ")[0]
            'A response that has a docstring is commoner in 360M: 23%, against 11% in 135M'
        """
        if not by:
            raise UserError("Name a column to compare by, such as the model's or the step's.")
        self._published.check_is_current()
        searched, config = self._published.results, dict(self._published.config)
        results = searched.compared_by(as_a_list(by))
        if as_a_list(by) != config["compare"]["by"] or scores or lower_is_better:
            results = replace(results, unusual=None)  # it depends on the levels and the scores
        if results.fitted is not searched.fitted:  # other levels add other axes
            config["axes"] = names_of_searched(searched.fitted, config["axes"])
        if scores or lower_is_better:
            names, lower = as_a_list(scores), as_a_list(lower_is_better)
            # A score of the search keeps its direction.
            before = results.verdicts.settings if results.verdicts else {}
            lower += before.get("lower_is_better", []) if before.get("scores") else []
            verifier = scored_by(names or before.get("scores", []), as_a_list(lower_is_better))
            verifier["lower_is_better"] = lower
            judged = results.responses, results.prompts, verifier
            results = replace(results, verdicts=judge_responses(*judged, 1, None))
        compared, axes = results.compared(config), results.named(config)
        assert compared
        tables = results.responses, results.values, results.prompts
        return Comparison(compared, partial(assignments_table, axes, *tables, None))

    def apply(
        self,
        responses: Any,
        *,
        prompt_column: str | None = None,
        prompt_template: str | None = None,
        response_column: str | Sequence[str] | None = None,
    ) -> pl.DataFrame:
        """Give each response of another table its value on each axis. It needs no model.

        For a result too large for memory, use `apply_to_folder`.

        Args:
            responses: Whatever `discover` takes. One response to each prompt is enough.
            prompt_column: The column of the prompt, if it is not a usual one or the fitted table's.
            prompt_template: Or how to join several columns, such as "{Body} {Question}".
            response_column: The column of the response, or several.

        Returns:
            A frame like `assignments`, in which `split` is null.

        Example:
            >>> rows = [{"prompt": "Fail.", "response": "def fail(): raise ValueError()"}]
            >>> found.apply(rows).filter(axis=0)["value_name"].to_list()
            ['raises an error']
        """
        columns = _columns(prompt_column, prompt_template, response_column)
        return Application(self._published, responses, columns).in_memory().with_users_columns()

    def apply_to_folder(
        self,
        responses: Any,
        out: Folder,
        *,
        prompt_column: str | None = None,
        prompt_template: str | None = None,
        response_column: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        scores: str | Sequence[str] | None = None,
        lower_is_better: str | Sequence[str] | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Apply the axes to a table of any size, streaming it to a file. Return that file's path.

        Args:
            responses: As for `apply`, and so are the three arguments that name columns.
            out: The folder for `assignments.parquet`.
            by: A column of models or steps, or two. The folder then gets a comparison too.
            scores: For that comparison: a column of scores, or several.
            lower_is_better: For that comparison: scores of which more is bad.
            overwrite: Lets it replace the assignments of another table there.

        Example:
            >>> print(found.apply_to_folder(unbraid.example(), "applied"))
            applied/assignments.parquet
        """
        columns = _columns(prompt_column, prompt_template, response_column)
        if (scores or lower_is_better) and not by:
            raise UserError("Scores are for a comparison. Give --by too (in Python, by=).")
        comparison = as_a_list(by), as_a_list(scores), as_a_list(lower_is_better)
        folder = Path(out).expanduser()
        Application(self._published, responses, columns, *comparison).to_folder(folder, overwrite)
        return folder / ASSIGNMENTS

    def read(
        self,
        texts: Iterable[Any],
        *,
        axes: int | str | Sequence[int | str] = (),
        prompts: Iterable[Any] | None = None,
        group: str = UNGROUPED,
    ) -> pl.DataFrame:
        """Return a row for each text, in order, with the axes' columns of `by_response`.

        It is quick enough for a reward or a filter. But a policy that is trained against a reader
        learns to fool that reader.

        Args:
            texts: Responses, each as a text or as a list of messages.
            axes: The number or the name of an axis, or several. The default is all that read text.
            prompts: One for each text. Only an axis that your function defines can need them.
            group: Whose axes to use, if there are several groups.

        Example:
            >>> found.read(["raise ValueError()", "return 1"])["raises an error"].to_list()
            [True, False]
        """
        keys = [axes] if isinstance(axes, int | str) else list(axes)
        return acting.read_texts(self._axes_for_reading, texts, prompts, group, keys)

    def pairs(self, axis: int | str, *, prefer: bool | int | str) -> pl.DataFrame:
        """Return preference pairs in TRL's conversational format: `prompt`, `chosen`, `rejected`.

        A pair's responses are to the same prompt, and only the chosen one has the preferred value.
        No response is in two pairs, and the surest responses are paired first.

        Args:
            axis: The axis's number or name.
            prefer: True for having it and False for lacking it, or a value's number or name.

        Example:
            >>> found.pairs("raises an error", prefer=False).columns
            ['prompt', 'chosen', 'rejected']
        """
        self._published.check_is_current()
        return acting.preference_pairs(self._published.results, self._named_axes(), axis, prefer)

    def teach(
        self,
        name: str,
        description: str | None = None,
        *,
        judge: Callable[[str, str], Any] | str | None = None,
        budget: int = 200,
        examples: Sequence[str] = (),
        labels: Any = None,
        like: int | str | None = None,
        unusual: int | None = None,
        by_sentence: bool = False,
        encoder: Folder | None = None,
        judge_server: str | None = None,
        judge_model: str | None = None,
        overwrite: bool = False,
    ) -> "Discovery":
        """Learn an axis with the values `no` and `yes` from a few labels, and return all the axes.

        The result is in memory until you `save` it, though an opened folder caches a server's
        replies. Teaching the result the same name again goes on from its labels. If the judge
        fails or is interrupted, the labels so far are learnt, with a warning.

        Args:
            name: The new axis's name.
            description: The behaviour in words, such as "gives up on the task". A server needs it.
            judge: A function of (prompt, response) that returns a flag, or None to skip one.
                Or "FILE.py:FUNCTION", or "terminal" to be asked yourself.
            budget: The most labels to ask the judge for. From 32, a quarter measure the accuracy.
            examples: Responses or sentences that show the behaviour.
            labels: Labels that you have: "column:NAME", or a table with `response` and `label`.
            like: An axis to start from, by its number or name, or as "AXIS=VALUE".
            unusual: An `unusual_group` to start from. Without a judge, all its members count.
            by_sentence: Label and count sentences, and not whole responses.
            encoder: A sentence encoder in ONNX, from the hub or a folder. It needs the extra
                `encoder`. The default is that of the search, if it had one.
            judge_server: An OpenAI-compatible server, in place of `judge`. This call sends it
                responses with their prompts, and any key in UNBRAID_API_KEY.
            judge_model: The model to ask there.
            overwrite: Discards the labels that this name has.

        Example:
            >>> taught = found.teach("prints", judge=lambda prompt, response: "print(" in response)
            >>> taught.read(["print(total)", "return total"])["prints"].to_list()
            [True, False]
        """
        self._published.check_is_current()
        source = one_judge(judge, Server.if_named(judge_server, judge_model, "judge"))
        start = examples, labels, like, unusual
        how = by_sentence, os.fspath(encoder) if encoder else None, overwrite
        taught = teach(self._published, Lesson(name, description, source, budget, *start, *how))
        assert taught
        if taught.failure:
            logger.warning("%s The labels so far are kept.", str(taught.failure) or "Stopped.")
        return Discovery(published_with(self._published, name, taught.reader))

    def named(self, names: Mapping[int | str, Any], *, group: str | None = None) -> "Discovery":
        """Return the same axes under other names, in memory. Nothing is searched again.

        Args:
            names: For an axis's number, or the name of a defined one: its new name, "drop", or
                its name with those of its values, as in {0: {"way": ["loop", "formula"]}}. Values
                with the same name are merged, and one called "drop" is left out. Values count as
                the search gave them, before any merging.
            group: Whose axes these are, if there are several groups.

        Example:
            >>> found.named({0: {"errors": ["none", "raises"]}}).axes["value_name"][:2].to_list()
            ['none', 'raises']
        """
        self._published.check_is_current()
        results, config = self._published.results, self._published.config
        if group is None and len(results.fitted.groups) > 1:
            raise UserError(f"Name the group, from {list(results.fitted.groups)}.")
        group = group or next(iter(results.fitted.groups))
        axes = with_entries(config["axes"], group, names)
        return Discovery(self._published.again({**config, "axes": axes}))

    def correct(self, file: str | PathLike[str]) -> "Discovery":
        """Take in the corrections that were saved from the page, and return the result in memory.

        Args:
            file: The file that the page's view Corrections saved.

        Example:
            >>> found.correct("corrections.json").save("corrected")  # doctest: +SKIP
        """
        self._published.check_is_current()
        changed = corrected(self._published, read_corrections(Path(file).expanduser())).unpublished
        return Discovery(changed.again(changed.config))

    def save(self, out: Folder, *, overwrite: bool = False) -> Path:
        """Write the axes, the tables and the page, for `unbraid.load_axes` and `unbraid apply`.

        Args:
            out: A folder, which is returned. It will hold the responses too.
            overwrite: Lets it replace axes that were saved there before. A run's own folder, or
                a file of yours, is never replaced.

        Example:
            >>> (found.save("kept") / "report.html").exists()
            True
        """
        folder = Path(out).expanduser().absolute()
        self._published.check_is_current()
        check_is_outside_results(folder)
        with naming_the_folder(folder), locked(folder):
            is_a_run = any((folder / name).exists() for name in (CONFIG, "base"))
            if (folder / FITTED).exists() and not is_a_run:
                if not overwrite:
                    raise UserError(
                        f"{folder} holds saved axes. Give a new folder, or overwrite=True."
                    )
            elif taken := [name for name in WRITTEN if (folder / name).exists()]:
                raise UserError(f"{folder / taken[0]} could be overwritten. Give a new folder.")
            published = self._published.fit_to_share
            with transaction(folder) as staging:
                published.write(staging)
        compared = Compared.of_folder(folder)
        self._published = replace(published, report=folder / REPORT, compared=compared)
        vars(self).pop("comparison", None)  # the cached one has no file
        return folder

    def __repr__(self) -> str:
        published = self._published.fit_to_share if self._has_earlier_names else self._published
        summary = published.page.summary.rstrip()
        if not self.comparison:
            return summary
        headline, *others = summary.splitlines()
        notes = [line for line in others if line.startswith(NOTE)]
        return "\n".join([headline, *notes, str(self.comparison)])

    def _repr_html_(self) -> str:
        return in_a_frame(self._published.fit_to_share.page.html)

    @property
    def _has_earlier_names(self) -> bool:
        """Whether the folder's files may have names that are no longer shown."""
        groups = self._published.results.fitted.groups.values()
        return any(axis.is_approximate for group in groups for axis in group.axes)

    @cached_property
    def _axes_for_reading(self) -> Axes:
        return self._named_axes()

    def _named_axes(self) -> Axes:
        return self._published.results.named(self._published.config)


def as_a_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _columns(prompt: str | None, template: str | None, response: Any) -> Columns:
    return Columns(prompt, template, as_a_list(response))
