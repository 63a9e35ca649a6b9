"""What `discover` does in this process: the search of text alone, and asking a server for names.

The search calls what the workflow's stages call. Asking is no stage, so that neither Snakemake's
records nor a cluster's jobs ever hold a server's address or its key.
"""

import logging
import uuid
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from unbraid.analysis.axis_metrics import score_axes
from unbraid.analysis.judging import has_verifier, judge_responses
from unbraid.analysis.labellers import own_choices
from unbraid.axes.axes import FITTED, PUBLISHED, Axes
from unbraid.axes.defined import Definition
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
from unbraid.library.discovery import Discovery
from unbraid.library.lock import only_launch
from unbraid.library.results import Published, Results
from unbraid.library.run_folder import TEMPLATE, Request, opened
from unbraid.library.steps import Steps
from unbraid.library.table_checks import check_functions, checked_splits, checked_table
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_source
from unbraid.reading.stored_responses import store_prompts, store_responses
from unbraid.settings.editing import EditableConfig
from unbraid.settings.schema import Config
from unbraid.settings.validation import resolve
from unbraid.storage.atomic import atomically
from unbraid.storage.frames import Table
from unbraid.storage.scratch import scratch_folder
from unbraid.user_functions import file_of, is_a_function

logger = logging.getLogger(__name__)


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
            table = _checked(as_a_source(responses, Path(scratch)), config)
            found = self._search(table, config, Steps(None), "", None)
        return Discovery(_named_by(self._server, found.published(config, None)))

    def in_a_folder(self, request: Request, only_looks: bool = False) -> Discovery | None:
        """Searches in the request's folder, and redoes only what has changed there."""
        with opened(request, only_looks) as folder:
            folder.check_has_inputs()
            out, config = folder.path, resolve(folder.config.from_anywhere())
            if config["out"] != ".":
                raise UserError("out: must stay `.` in a folder of `unbraid run`. Use --out.")
            check_functions(config)
            steps, file = Steps(out), Path(config["responses"]["file"] or "")
            if not file.exists():
                raise UserError(f"responses.file: there is no file {str(file)!r}. Give it again.")
            how = config["prompts"], config["responses"]["columns"], config["seed"]
            key = steps.key(store_responses, file, file.suffixes, how)
            names = results.RESPONSES, results.PROMPTS
            is_read = all(steps.kept(name, key, Table.open) for name in names)
            table = None if is_read else _checked(file, config)
            if only_looks:
                logger.warning("The table is %s. Nothing is saved.", "known" if is_read else "new")
                return None
            folder.save()
            try:
                found = self._search(table, config, steps, key, out)
                check_names(found.fitted, config["axes"], out / NAMED_AXES)
            except UserError:
                if is_read and folder.restore_config():
                    logger.warning("The settings stay as they were.")
                raise
            config["responses"]["file"] = folder.config.get("responses.file")
            return Discovery(_named_by(self._server, found.published(config, out)))

    def _search(
        self, table: ResponseTable | None, config: Config, steps: Steps, read: str, out: Path | None
    ) -> Results:
        """`table` is None where `out` holds it already, and `read` is the key of reading it."""
        if table:
            if out:  # they are in the order of the responses before
                (out / results.VALUES).unlink(missing_ok=True)
            store = partial(store_prompts, table, config["prompts"], config["seed"])
            prompts = steps.made(results.PROMPTS, read, store)
            responses = steps.made(
                results.RESPONSES, read, partial(store_responses, table, prompts)
            )
        else:
            assert out
            prompts, responses = Table(out / results.PROMPTS), Table(out / results.RESPONSES)
        verdicts = metrics = None
        if has_verifier(verifier := config["verifier"]):
            key = steps.key(judge_responses, read, verifier, _files_of([verifier["function"]]))
            judge = partial(judge_responses, responses, prompts, verifier, self._threads)
            verdicts = steps.table(results.VERDICTS, key, partial(_resumable, judge, key))
        how = config["discover"], config["seed"], config["use_groups"]
        # Nothing tells whether a function that is given as an object has changed.
        definitions = config["define"], uuid.uuid4().hex if self._functions else None
        files = _files_of(config["define"].values())
        key = steps.key(fit_axes, read, how, bool(config["labeller"]), definitions, files)
        # Its matrices are small: more threads gain nothing, and stall on a busy machine.
        with threadpool_limits(1):
            axes, values = self._fitted(responses, config, steps, key)
        if labeller := config["labeller"]:
            scoring = config["generate"]["split"], config["evaluate"]["bootstrap"]
            score = partial(score_axes, axes, responses, values, own_choices(labeller), *scoring)
            key = steps.key(score_axes, key, labeller, _files_of([labeller]), scoring)
            metrics = steps.table(results.METRICS, key, score)
        written = load_names(out / WRITTEN_NAMES if out else None, axes)
        return Results(axes, responses, prompts, values, verdicts, metrics, written)

    def _fitted(
        self, responses: Table, config: Config, steps: Steps, key: str
    ) -> tuple[Axes, Table]:
        def fit(file: Path | None) -> Axes:
            how = config["discover"], config["seed"], config["use_groups"]
            definitions: dict[str, Definition] = {**config["define"], **self._functions}
            axes = fit_axes(responses, *how, definitions, holds_out=bool(config["labeller"]))
            if file:
                # Axes that the user has named stay, unless the names fit the new ones.
                check_names(axes, config["axes"], file.parents[1] / NAMED_AXES)
                (file.parents[1] / PUBLISHED).unlink(missing_ok=True)
                with atomically(file) as partial_file:
                    axes.save(partial_file)
            return axes

        values = steps.kept(results.VALUES, key, Table.open)
        if values and (axes := steps.kept(FITTED, key, Axes.load)):
            return axes, values
        axes = steps.made(FITTED, key, fit)
        return axes, steps.made(results.VALUES, key, partial(read_values, axes, responses))


def name_in_a_folder(server: Server, folder: Path) -> Discovery:
    """Has `server` name the axes that the workflow has just found."""
    with only_launch(folder):
        return Discovery(_named_by(server, Published.of_folder(folder)))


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


def _checked(source: Any, config: Config) -> ResponseTable:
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
