"""The command `unbraid teach`. It imports what it needs late, so that other commands start fast."""

import argparse
import logging
import sys
from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING

from unbraid.errors import UserError, for_a_terminal
from unbraid.extras import require_full_install

if TYPE_CHECKING:
    from unbraid.axes.readers.taught import TaughtReader
    from unbraid.library.results import Published
    from unbraid.library.teaching import Lesson


def teach(arguments: argparse.Namespace) -> None:
    from unbraid.library import teaching
    from unbraid.library.discovery import load_axes
    from unbraid.library.layout import REPORT, naming_the_folder
    from unbraid.library.lock import locked
    from unbraid.storage.atomic import remove, transaction

    logging.getLogger("unbraid").setLevel(logging.INFO)
    folder, lesson = arguments.found.expanduser().absolute(), _lesson(arguments)
    with naming_the_folder(folder), locked(folder):
        published = load_axes(folder)._published
        if (folder / "base").exists() and not (folder / "config.yaml").exists():
            raise UserError(f"Snakemake made {folder}. Teach in Python, and `save` the result.")
        asking = _with_server_settings(published, arguments.set)
        taught = teaching.teach(asking, lesson, True, only_looks=arguments.dry_run)
        if not taught:
            return print("Nothing is sent, and nothing is saved.", file=sys.stderr)
        has_a_model = _save_definition(folder, lesson.name, taught.reader)
        remove(folder / teaching.journal_of(lesson))
        published = teaching.published_with(published, lesson.name, taught.reader)
        if not has_a_model:
            with transaction(folder) as staging:
                published.write(staging)
    where = f"The report is {folder / REPORT}"
    if has_a_model and (folder / "models").exists():
        where = f"To count it and train on it, give: unbraid run --out {quote(str(folder))}"
    elif has_a_model:
        _run_the_workflow(folder)
    _print_axis(published, lesson.name)
    print(where, file=sys.stderr)
    if isinstance(taught.failure, UserError):
        raise UserError(f"{taught.failure}\nThe labels so far are kept. Give the command again.")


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


def _save_definition(folder: Path, name: str, reader: "TaughtReader") -> bool:
    """Store the axis's file, and its entry in any config. Return whether the folder has a model.

    This comes first and by itself, so that no later failure can lose a label.
    """
    from unbraid.axes.readers.taught import file_of_taught
    from unbraid.library.teaching import definition_of
    from unbraid.settings.editing import CONFIG, EditableConfig
    from unbraid.storage.atomic import transaction, write_text

    config = EditableConfig(folder / CONFIG) if (folder / CONFIG).is_file() else None
    with transaction(folder) as staging:
        write_text(staging / file_of_taught(name), reader.as_json())
        if config:
            config.put(["define", name], definition_of(name)[name])
            config.save(staging / CONFIG)
    return bool(config and config.get("base.model"))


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
