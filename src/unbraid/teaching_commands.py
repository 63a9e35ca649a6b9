"""The commands `teach` and `correct`, by which a user adds to a folder's axes.

Every function imports what it needs, so that the other commands start fast.
"""

import argparse
import logging
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

from unbraid.errors import UserError, for_a_terminal
from unbraid.extras import require_full_install

if TYPE_CHECKING:
    from unbraid.axes.readers.taught import TaughtReader
    from unbraid.library.results import Published
    from unbraid.library.teaching import Lesson


def teach(arguments: argparse.Namespace) -> None:
    from unbraid.library import teaching
    from unbraid.library.layout import naming_the_folder
    from unbraid.library.lock import locked
    from unbraid.storage.atomic import remove, transaction

    logging.getLogger("unbraid").setLevel(logging.INFO)
    folder, lesson = arguments.found.expanduser().absolute(), _lesson(arguments)
    with naming_the_folder(folder), locked(folder):
        published = _opened(folder, "Teach")
        asking = _with_server_settings(published, arguments.set)
        taught = teaching.teach(asking, lesson, True, only_looks=arguments.dry_run)
        if not taught:
            return print("Nothing is sent, and nothing is saved.", file=sys.stderr)
        # This comes first and by itself, so that no later failure can lose a label.
        with transaction(folder) as staging:
            has_a_model = _stage_settings(staging, {lesson.name: taught.reader}, {})
        remove(folder / teaching.journal_of(lesson))
        published = teaching.published_with(published, lesson.name, taught.reader)
        if not has_a_model:
            with transaction(folder) as staging:
                published.write(staging)
    where = _finish(folder, has_a_model)
    _print_axis(published, lesson.name)
    print(where, file=sys.stderr)
    if isinstance(taught.failure, UserError):
        raise UserError(f"{taught.failure}\nThe labels so far are kept. Give the command again.")


def correct(arguments: argparse.Namespace) -> None:
    from unbraid.axes.axes import FITTED
    from unbraid.library.correcting import corrected, read_corrections
    from unbraid.library.layout import VALUES, naming_the_folder
    from unbraid.library.lock import locked
    from unbraid.storage.atomic import transaction

    folder = arguments.found.expanduser().absolute()
    corrections = read_corrections(arguments.file.expanduser())
    with naming_the_folder(folder), locked(folder):
        done = corrected(_opened(folder, "Correct"), corrections)
        changed = done.unpublished
        with transaction(folder) as staging:
            has_a_model = _stage_settings(staging, done.taught, done.namings)
            if not has_a_model:
                changed.again(changed.config).write(staging)
            elif done.has_checks:  # the workflow does the rest, and may train again for these
                changed.results.fitted.save(staging / FITTED)
                changed.results.values.save(staging / VALUES)
    lines = [*(done.lines or ["There was nothing left to correct."]), _finish(folder, has_a_model)]
    print(*map(for_a_terminal, lines), sep="\n", file=sys.stderr)


def _opened(folder: Path, verb: str) -> "Published":
    from unbraid.library.discovery import load_axes

    published = load_axes(folder)._published
    if (folder / "base").exists() and not (folder / "config.yaml").exists():
        raise UserError(f"Snakemake made {folder}. {verb} in Python, and `save` the result.")
    return published


def _finish(folder: Path, has_a_model: bool) -> str:
    """Run the workflow of a folder with a model, unless it would train. Say what comes next."""
    from unbraid.library.layout import REPORT

    if has_a_model and (folder / "models").exists():
        return f"To count it and train on it, give: unbraid run --out {quote(str(folder))}"
    if has_a_model:
        _run_the_workflow(folder)
    return f"The report is {folder / REPORT}"


def _lesson(arguments: argparse.Namespace) -> "Lesson":
    from unbraid.axes.server import Server
    from unbraid.library.teaching import TERMINAL, Lesson, one_judge

    server = Server.if_named(arguments.judge_server, arguments.judge_model, "judge")
    has_labels = arguments.labels or arguments.unusual is not None
    judge = one_judge(arguments.judge, server) or (None if has_labels else TERMINAL)
    return Lesson(
        arguments.name,
        arguments.description,
        judge if arguments.budget else None,
        arguments.budget,
        arguments.example,
        arguments.labels,
        arguments.like,
        arguments.unusual,
        arguments.by_sentence,
        arguments.encoder,
        arguments.overwrite,
    )


def _with_server_settings(published: "Published", flags: list[str]) -> "Published":
    from unbraid.settings.editing import combined
    from unbraid.settings.validation import resolve
    from unbraid.settings.yaml_text import parse_assignment

    settings = [parse_assignment(each, "--set") for each in flags]
    if others := [key for key, _ in settings if not key.startswith("server.")]:
        raise UserError(f"teach sets only keys under `server`. Give {others[0]} to `discover`.")
    server = resolve(combined([{"server": published.config["server"]}], settings))["server"]
    return replace(published, config={**published.config, "server": server})


def _stage_settings(
    staging: Path,
    taught: "Mapping[str, TaughtReader]",
    namings: Mapping[tuple[str, int | str], Any],
) -> bool:
    """Stage taught axes' files, and any config with them and with new entries under `axes`.

    Return whether the folder has a model.
    """
    from unbraid.axes.readers.taught import file_of_taught
    from unbraid.library.teaching import definition_of
    from unbraid.settings.editing import CONFIG, EditableConfig
    from unbraid.storage.atomic import write_text

    for name, reader in taught.items():
        write_text(staging / file_of_taught(name), reader.as_json())
    if not (file := staging.parent / CONFIG).is_file():
        return False
    config = EditableConfig(file)
    for name in taught:
        config.put(["define", name], definition_of(name)[name])
    for (group, key), naming in namings.items():
        config.put(["axes", group, key], naming)
    config.save(staging / CONFIG)
    return bool(config.get("base.model"))


def _run_the_workflow(folder: Path) -> None:
    require_full_install("A folder with a model", "snakemake")
    from unbraid.library.finishing import compare_after_workflow
    from unbraid.library.run_folder import Request
    from unbraid.pipeline.launch import Launch

    if status := Launch(Request(folder, trains=False)).run():
        sys.exit(status)
    compare_after_workflow(folder)


def _print_axis(published: "Published", name: str) -> None:
    """Print the taught axis, and any findings about it."""
    from unbraid.axes.tables import counted
    from unbraid.report.outline import Entry
    from unbraid.report.summary import lines_on

    groups = counted(published.results.fitted, published.assignments).groups
    for key, group in groups.items():
        axis = next(each for each in group.axes if each.name == name and not each.is_found)
        lines = [f"Group {key!r}"] * (len(groups) > 1) + list(lines_on(Entry(axis)))
        if published.compared:
            own = published.compared.changes.frame().filter(group=key, axis=axis.number)
            lines += own["sentence"].drop_nulls().to_list()
        print(*map(for_a_terminal, lines), sep="\n", file=sys.stderr)
