"""What `discover` does in this process: the search of text alone, and asking a server for names.

The search calls what the workflow's stages call. Asking is no stage, so that neither Snakemake's
records nor a cluster's jobs ever hold a server's address or its key.
"""

import logging
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from unbraid.analysis.axis_metrics import score_axes
from unbraid.analysis.judging import has_verifier, judge_responses
from unbraid.analysis.labellers import own_choices
from unbraid.axes.adding import with_added_axes, with_added_values, without_added_axes
from unbraid.axes.axes import FITTED, PUBLISHED, Axes
from unbraid.axes.defined import Definition, functions_in
from unbraid.axes.fitting import fit_axes
from unbraid.axes.naming import NAMED_AXES, check_names
from unbraid.axes.readers.labels import Function
from unbraid.axes.tables import read_values
from unbraid.axes.written_names.examples import ExampleChooser
from unbraid.axes.written_names.server import Server
from unbraid.axes.written_names.stored import WRITTEN_NAMES, load_names
from unbraid.axes.written_names.writing import write_names
from unbraid.errors import UserError
from unbraid.library import results
from unbraid.library.applying import Columns
from unbraid.library.comparing import Compared, remove_comparison
from unbraid.library.discovery import Discovery, as_a_list
from unbraid.library.ledger import Ledger
from unbraid.library.lock import only_launch
from unbraid.library.results import Published, Results
from unbraid.library.run_folder import NOT_STORED, TEMPLATE, Request, opened
from unbraid.library.steps import Steps
from unbraid.library.stored_input import StoredInput
from unbraid.library.table_checks import (
    check_functions,
    check_stored_can_be_shown,
    checked_splits,
    checked_table,
)
from unbraid.reading.levels import Levels, read_levels
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_source
from unbraid.reading.stored_responses import store_prompts
from unbraid.settings.editing import CONFIG, EditableConfig
from unbraid.settings.schema import Config
from unbraid.settings.validation import resolve
from unbraid.storage.atomic import atomically
from unbraid.storage.frames import Table
from unbraid.storage.scratch import scratch_folder
from unbraid.user_functions import file_of, is_a_function

logger = logging.getLogger(__name__)
ADDED = "added axes"  # the step of a comparison that adds to the fitted axes' own file


class TextSearch:
    """`functions` define axes beside those in the config.

    A `server` writes names for the axes, once they are found.
    """

    def __init__(
        self,
        threads: int,
        functions: Mapping[str, Function],
        server: Server | None = None,
    ) -> None:
        self._server = server
        self._threads, self._functions = threads, functions

    def in_memory(self, responses: Any, request: Request) -> Discovery:
        """Searches `responses` with the request's settings, and writes nothing."""
        editable = EditableConfig(TEMPLATE)
        editable.apply(
            [{"run": [], "responses": {"file": "(in memory)"}}, *request.overlays], request.settings
        )
        check_functions(config := resolve(editable.values))
        with TemporaryDirectory() as scratch:  # only several files, or a dataset, use it
            table = _checked(config, as_a_source(responses, Path(scratch)))
            found = self._search(StoredInput(Steps(None), table), config)
        return Discovery(_named_by(self._server, found.published(config, None)))

    def in_a_folder(self, request: Request, only_looks: bool = False) -> Discovery | None:
        """Searches in the request's folder, and redoes only what has changed there."""
        with opened(request, only_looks) as folder:
            folder.check_has_inputs()
            out, config = folder.path, resolve(folder.config.from_anywhere())
            if config["out"] != ".":
                raise UserError("out: must stay `.` in a folder of `unbraid run`. Use --out.")
            check_functions(config)
            if not (file := Path(config["responses"]["file"] or "")).exists():
                raise UserError(f"responses.file: there is no file {str(file)!r}. Give it again.")
            how = config["prompts"], config["responses"]["columns"], config["seed"]
            read = StoredInput.of_files(file, out, how, partial(_checked, config), folder.scratch)
            is_read = read.table is None
            if only_looks:
                logger.warning("The table is %s. Nothing is saved.", "known" if is_read else "new")
                return None
            if request.overwrites or not _keeps_its_axes(out, read.ledger, config):
                read.ledger = replace(read.ledger, origin=read.ledger.digest)
            folder.save()
            folder.withhold_new_definitions()  # until the search is over, which a kill may end
            read.ledger.save(out)
            try:
                found = self._search(read, config)
                check_names(found.fitted, config["axes"], out / NAMED_AXES)
            except UserError:
                if (is_read or read.earlier) and folder.restore_config():
                    logger.warning("The settings stay as they were.")
                elif folder.new_definitions:
                    logger.warning(NOT_STORED)
                raise
            folder.config.save(out / CONFIG)
            config["responses"]["file"] = folder.config.get("responses.file")
            return Discovery(_named_by(self._server, found.published(config, out)))

    def _search(self, read: StoredInput, config: Config) -> Results:
        read.store(lambda table, out: store_prompts(table, config["prompts"], config["seed"], out))
        steps, responses, prompts = read.steps, read.responses, read.prompts
        columns = read_levels(responses, config["compare"]["by"])
        check_stored_can_be_shown(config, responses, prompts)
        verdicts = metrics = None
        if has_verifier(verifier := config["verifier"]):
            key = steps.key(judge_responses, verifier, _files_of([verifier["function"]]))

            def judge(some: Table, out: Path | None) -> Table:
                judge = partial(judge_responses, some, prompts, verifier, self._threads)
                return _resumable(judge, read.key_with(key), out)

            verdicts = read.per_response(results.VERDICTS, key, judge)
        how = config["discover"], config["seed"], config["use_groups"]
        # Nothing tells whether a function that is given as an object has changed.
        definitions = config["define"], uuid.uuid4().hex if self._functions else None
        files = _files_of(config["define"].values())
        key = steps.key(
            fit_axes, read.origin_key, how, bool(config["labeller"]), definitions, files
        )
        # Its matrices are small: more threads gain nothing, and stall on a busy machine.
        with threadpool_limits(1):
            axes, values = _with_values(self._fitted(read, config, key), read, columns, key)
        if labeller := config["labeller"]:
            scoring = config["generate"]["split"], config["evaluate"]["bootstrap"]
            searched = without_added_axes(axes), responses, values
            score = partial(score_axes, *searched, own_choices(labeller), *scoring)
            key = steps.key(score_axes, key, read.key, labeller, _files_of([labeller]), scoring)
            metrics = steps.table(results.METRICS, key, score)
        written = load_names(steps.folder and steps.folder / WRITTEN_NAMES, axes)
        return Results(axes, responses, prompts, values, verdicts, metrics, written, columns)

    def _fitted(self, read: StoredInput, config: Config, key: str) -> Axes:
        def fit(file: Path | None) -> Axes:
            how = config["discover"], config["seed"], config["use_groups"]
            definitions: dict[str, Definition] = {**config["define"], **self._functions}
            axes = fit_axes(read.responses, *how, definitions, holds_out=bool(config["labeller"]))
            if file:
                # Axes that the user has named stay, unless the names fit the new ones.
                check_names(axes, config["axes"], file.parents[1] / NAMED_AXES)
                (file.parents[1] / PUBLISHED).unlink(missing_ok=True)
            return _saved(axes, file)

        if not (axes := read.steps.kept(FITTED, key, Axes.load)):
            return read.steps.made(FITTED, key, fit)
        grown = {"responses": len(read.responses), "remarks": read.responses.settings["remarks"]}
        return replace(axes, **grown).with_functions(functions_in(config["define"]))


def _keeps_its_axes(out: Path, ledger: Ledger, config: Config) -> bool:
    """Whether the table is the one that the folder has, or a comparison goes on as that grows."""
    if ledger.digest == Ledger.load(out).digest:
        return True
    with suppress(UserError):
        were_searched = any(e.was_searched for e in Axes.load(out / FITTED).groups.values())
        return bool(ledger.origin and config["compare"]["by"]) and were_searched
    return False


def _with_values(
    axes: Axes, read: StoredInput, columns: Sequence[Levels], fitted: str
) -> tuple[Axes, Table]:
    """The axes with any that a comparison adds, and the responses' values on them all.

    `fitted` is the key under which the others were found.
    """

    def key_of(axes: Axes) -> str:
        every = (axis for group in axes.groups.values() for axis in group.axes)
        return steps.key(read_values, fitted, [axis.name for axis in every if axis.is_added])

    steps, by = read.steps, [each.column for each in columns]
    values = read.per_response(results.VALUES, key_of(axes), partial(read_values, axes))
    key = steps.key(with_added_axes, fitted, read.key, by)
    if axes.compared_by == by and (not by or steps.keys.get(ADDED) == key):
        return axes, values
    added = with_added_axes(axes, read.responses, columns, values)
    _saved(added, steps.folder and steps.folder / FITTED)
    if added.groups != axes.groups:
        add = partial(with_added_values, added, read.responses, values)
        values = steps.made(results.VALUES, read.key_with(key_of(added)), add)
    steps.record(ADDED, key)
    return added, values


def _saved(axes: Axes, file: Path | None) -> Axes:
    if file:
        with atomically(file) as partial_file:
            axes.save(partial_file)
    return axes


def name_in_a_folder(server: Server, folder: Path) -> Discovery:
    """Has `server` name the axes that the workflow has just found."""
    with only_launch(folder):
        return Discovery(_named_by(server, Published.of_folder(folder)))


def compare_in_a_folder(folder: Path) -> Compared | None:
    """Compares levels on the axes that the workflow has just found, if the config asks for it.

    The workflow's own files stay as they are, or it would train again. So the axes that this adds
    are only in the comparison's tables.
    """
    with only_launch(folder):
        if not (by := EditableConfig(folder / CONFIG).get("compare.by")):
            remove_comparison(folder)
            return None
        published = Published.of_folder(folder)
        found, config = published.results, published.config
        found = found if has_verifier(config["verifier"]) else replace(found, verdicts=None)
        compared = found.with_levels(as_a_list(by)).compared(config)
        return compared and compared.written_to(folder)


def _named_by(server: Server | None, published: Published) -> Published:
    """If the server fails, the names that it has finished are kept, and so is the search."""
    if not server:
        return published
    found, config = published.results, published.config
    folder = published.report.parent if published.report else None
    chooser = ExampleChooser(
        found.responses, found.values, published.spans, config["written_names"]
    )
    written = dict(found.written)
    try:
        for key, name in write_names(found.fitted, chooser, server, config, folder):
            written[key] = name
    except UserError as error:
        if folder:
            raise UserError(f"{error}\nThe search, and any names so far, are in {folder}") from None
        logger.warning("%s", error)  # raising would lose a search that is only in memory
    finally:
        published = published.with_names(written)
    return published


def _checked(config: Config, source: Any, only_adds: bool = False) -> ResponseTable:
    """A few files that only add to a stored table need not be enough for a search."""
    if only_adds:
        return ResponseTable(source, *Columns.in_config(config))
    table = checked_table(source, config)
    logger.info("%d responses to %s", table.size, checked_splits(table.prompts, config)[1])
    return table


def _files_of(functions: Iterable[str | None]) -> list[Path]:
    return [file_of(name) for name in functions if name and is_a_function(name)]


def _resumable(judge: Callable[..., Table], key: str, out: Path | None) -> Table:
    """In a folder, the verdicts so far survive a kill."""
    if not out:
        return judge(None)
    with scratch_folder(out.parents[1] / ".scratch" / "verify", key, []) as scratch:
        return judge(out, scratch)
