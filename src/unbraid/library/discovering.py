"""`discover`, from a table to its results: read, fit, apply, publish."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from unbraid import __version__
from unbraid.analysis.axis_metrics import score_axes
from unbraid.analysis.judging import has_verifier, judge_responses
from unbraid.analysis.labellers import own_choices
from unbraid.axes.adding import without_added_axes
from unbraid.axes.axes import FITTED, Axes
from unbraid.axes.checks import with_checked_values, with_earlier_checks
from unbraid.axes.defined import Definition
from unbraid.axes.earlier.names import with_agreeing_rules
from unbraid.axes.evidence.base import Evidence
from unbraid.axes.fitting import axes_to_keep, fit_axes, search_settings
from unbraid.axes.naming import NAMED_AXES, check_names
from unbraid.axes.tables import read_values
from unbraid.axes.written_names.stored import WRITTEN_NAMES, load_names
from unbraid.errors import DamagedFile, UserError
from unbraid.library.input_copies import is_a_copy, name_of_copy
from unbraid.library.layout import METRICS, PROMPTS, RESPONSES, VALUES, VERDICTS
from unbraid.library.results import Published, Results
from unbraid.library.run_folder import Request, opened
from unbraid.library.table_checks import Columns, check_functions, checked_splits
from unbraid.reading.levels import read_levels
from unbraid.reading.memory_tables import Source
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_source, fixed_listing
from unbraid.reading.stored_responses import store_prompts, store_responses
from unbraid.report.user_columns import check_can_be_shown
from unbraid.seeds import stable_id
from unbraid.settings.editing import combined
from unbraid.settings.schema import Config
from unbraid.settings.validation import resolve
from unbraid.storage.atomic import remove
from unbraid.storage.frames import Table
from unbraid.storage.scratch import resumable_folder
from unbraid.user_functions import file_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    """What a search takes beside its config, because a config cannot hold it."""

    workers: int = 1  # processes for a verifier
    definitions: Mapping[str, Definition] = field(default_factory=dict)  # functions and readers
    evidence: Sequence[Evidence] = ()


@dataclass(frozen=True)
class Workspace:
    """Where a search finds its earlier results and writes its new ones. By default, nowhere."""

    folder: Path | None = None
    staging: Path | None = None  # of a transaction on `folder`
    keeps_axes: bool = False  # whether the folder's axes are taken in place of a new search

    def new(self, name: str) -> Path | None:
        return self.staging / name if self.staging else None

    def stored(self, name: str, columns: list[str]) -> pl.DataFrame:
        """Return some columns of a table in the folder. A missing or damaged table has no rows."""
        with suppress(UserError):
            if self.folder:
                return Table(self.folder / name).frame(columns)
        return pl.DataFrame(schema=dict.fromkeys(columns, pl.String))


def discover_axes(source: Source, config: Config, options: Options, space: Workspace) -> Published:
    """Find the axes of a table, or keep the stored ones, and return all that follows from them."""
    kept = _stored_axes(config, options, space)
    prompts, responses = _read(source, config, space, keeps_splits=bool(kept))
    levels = read_levels(responses, config["compare"]["by"])
    verdicts = _judged(responses, prompts, config, options.workers, space)

    # The search's matrices are small: more threads gain nothing, and stall on a busy machine.
    with threadpool_limits(1):
        axes = fit_axes(
            responses,
            config,
            kept=kept and with_agreeing_rules(kept, responses),
            own_definitions=options.definitions,
            evidence=options.evidence,
        )
        values = read_values(axes, responses, space.new(VALUES))

    metrics = _scored_against_labels(axes, responses, values, config, space)
    written = load_names(space.folder and space.folder / WRITTEN_NAMES, axes)
    results = Results(axes, responses, prompts, values, verdicts, metrics, written)
    has_new_rows = not (kept and kept.were_applied_to(responses))
    results = results.with_levels(levels, space.new(VALUES), has_new_rows)
    checked = with_earlier_checks(results.fitted, kept or _earlier_axes(space))
    values = with_checked_values(checked, responses, results.values, space.new(VALUES))
    results = replace(results, fitted=checked, values=values)
    _check_names(results.fitted, config, space)
    return results.published(config, space.new)


def discover_in_memory(responses: Any, request: Request, options: Options) -> Published:
    """Run `discover_axes` with the request's settings, and write nothing."""
    first = {"run": [], "responses": {"file": "(in memory)"}}
    check_functions(config := resolve(combined([first, *request.overlays], request.settings)))
    with TemporaryDirectory() as scratch:  # only several files, or a dataset, use it
        return discover_axes(as_a_source(responses, Path(scratch)), config, options, Workspace())


def discover_in_folder(
    request: Request, options: Options, only_looks: bool = False
) -> Published | None:
    """Run `discover_axes` in the request's folder, which changes only if all of it succeeds."""
    with opened(request, only_looks) as folder:
        check_functions(config := resolve(folder.config.from_anywhere()))
        if not (file := Path(config["responses"]["file"] or "")).exists():
            raise UserError(f"responses.file: there is no file {str(file)!r}. Give it again.")
        if only_looks:
            _checked_table(file, config)
            is_known = is_a_copy(file, folder.path / name_of_copy(file))
            logger.warning("The table is %s. Nothing is saved.", "known" if is_known else "new")
            return None
        # The stored settings name the folder's own copy, so that the folder can be moved.
        stored = (
            name_of_copy(file) if folder.uncopied_inputs else folder.config.get("responses.file")
        )
        config["responses"]["file"] = Path(stored).as_posix()
        with fixed_listing(file, folder.scratch) as source, folder.saving() as staging:
            space = Workspace(folder.path, staging, keeps_axes=not request.overwrites)
            published = discover_axes(source, config, options, space)
            published.write(staging)
        return Published.of_folder(folder.path).with_fitted(published.results.fitted)


def _stored_axes(config: Config, options: Options, space: Workspace) -> Axes | None:
    """Return the folder's axes if they are to be kept, or None for a new search."""
    if not space.folder:
        return None
    file, settings = space.folder / FITTED, search_settings(config, options.evidence)
    if space.keeps_axes and (kept := axes_to_keep(file, settings, uses_model=False)):
        logger.info("The stored axes are kept. For a new search, give --overwrite.")
        return kept
    if earlier := _earlier_axes(space):  # names are for the axes that the user has seen
        _check_names(earlier, config, space)
    return None


def _earlier_axes(space: Workspace) -> Axes | None:
    with suppress(DamagedFile):
        return Axes.load(space.folder / FITTED) if space.folder else None
    return None


def _check_names(axes: Axes, config: Config, space: Workspace) -> None:
    if space.folder and space.staging:
        check_names(axes, config["axes"], space.staging / NAMED_AXES, space.folder / NAMED_AXES)


def _checked_table(source: Source, config: Config) -> ResponseTable:
    table = ResponseTable(source, *Columns.in_config(config))
    table.check_can_be_searched()
    logger.info("%d responses to %s", table.size, checked_splits(table.prompts, config)[1])
    return table


def _read(
    source: Source, config: Config, space: Workspace, keeps_splits: bool
) -> tuple[Table, Table]:
    """Return the user's table as the stored tables `prompts` and `responses`."""
    table = _checked_table(source, config)
    splits = dict(space.stored(PROMPTS, ["prompt", "split"]).rows()) if keeps_splits else None
    prompts = store_prompts(table, config["prompts"], config["seed"], space.new(PROMPTS), splits)
    responses = store_responses(table, prompts, space.new(RESPONSES))
    parts = responses.frames(["columns"])
    other_columns = (json.loads(row or "{}") for part in parts for row in part["columns"])
    shown = config["report"]["columns"]
    check_can_be_shown(shown, other_columns, [*table.reader.taken, *table.columns])
    return prompts, responses


def _judged(
    responses: Table, prompts: Table, config: Config, workers: int, space: Workspace
) -> Table | None:
    """Return the verdict on each response, or None if the config has no scores or verifier."""
    if not has_verifier(verifier := config["verifier"]):
        return None
    scratch = None
    if space.folder and isinstance(responses.file, Path) and not verifier["scores"]:
        # A verifier can be slow, so its verdicts are cached, for resuming and for later commands.
        code = [file_of(verifier["function"])] if verifier["function"] else []
        settings = stable_id(__version__, json.dumps(verifier))
        parent = space.folder / ".scratch" / "verify"
        if not space.keeps_axes:  # the key cannot show an edit of a file that the verifier imports
            remove(parent)
        scratch = resumable_folder(parent, settings, [responses.file, *code])
    return judge_responses(responses, prompts, verifier, workers, space.new(VERDICTS), scratch)


def _scored_against_labels(
    axes: Axes, responses: Table, values: Table, config: Config, space: Workspace
) -> Table | None:
    if not (labeller := config["labeller"]):
        return None
    scoring = own_choices(labeller), config["generate"]["split"], config["evaluate"]["bootstrap"]
    return score_axes(without_added_axes(axes), responses, values, *scoring, space.new(METRICS))
