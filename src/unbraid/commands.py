"""The commands that read and search.

Every function imports what it needs, so that the other commands start fast.
"""

import argparse
import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unbraid.errors import UserError, for_a_terminal
from unbraid.extras import require_full_install

if TYPE_CHECKING:
    from unbraid.library.run_folder import Request

DRY_RUN = {"--dry-run", "--dryrun", "-n"}


def definitions_in(flags: list[str]) -> dict[str, str]:
    """Parse the `--define NAME=TEXT` flags. The text is taken literally, and not as YAML."""
    pairs = [flag.partition("=") for flag in flags]
    for name, _, text in pairs:
        if not (name.strip() and text):
            raise UserError(f"--define takes NAME=REGEX, such as 'loop=for |while '; got {name!r}.")
    return {name.strip(): text for name, _, text in pairs}


def _sources(arguments: argparse.Namespace) -> dict[str, str | list[Path] | None]:
    """Return the tables that the flags name. A shell may have expanded a pattern to many files."""
    given = {"prompts": arguments.prompts}
    given["responses"] = vars(arguments).get("table") or arguments.responses
    return {
        kind: (names[0] if len(names) == 1 else list(map(Path, names))) if names else None
        for kind, names in given.items()
    }


def _settings(arguments: argparse.Namespace) -> tuple[list[Any], list[tuple[str, Any]]]:
    """Return the configs to lay over the folder's, and the single settings that win over them."""
    from unbraid.library.run_folder import verifier_settings
    from unbraid.settings.yaml_text import parse_assignment

    flags = {
        "base.model": arguments.model,
        "prompts.column": arguments.prompt_column,
        "prompts.template": arguments.prompt_template,
        "responses.columns": arguments.response_column,
        "encoder": arguments.encoder,
        "labeller": arguments.labeller,
        "compare.by": arguments.by,
        "report.columns": arguments.show,
        "verifier.lower_is_better": arguments.lower_is_better,
        "run": vars(arguments).get("variant"),
        "compute.trust_remote_code": arguments.trust_remote_code,
    }
    settings = [(key, value) for key, value in flags.items() if value]
    settings += verifier_settings(arguments.answers, arguments.verifier, arguments.scores)
    settings += [(f"define.{name}", e) for name, e in definitions_in(arguments.define).items()]
    if arguments.passing_score is not None:
        settings.append(("verifier.passing_score", arguments.passing_score))
    assigned = (dict([parse_assignment(each, "--config")]) for each in arguments.config)
    settings += [parse_assignment(text, "--set") for text in arguments.set]
    return [*arguments.configfile, *assigned], settings


def check(arguments: argparse.Namespace) -> None:
    from unbraid.library import checking

    sources = _sources(arguments)
    if not (source := sources["responses"] or sources["prompts"]):
        raise UserError("Give a file to check: unbraid check FILE.")
    kind = None if arguments.table else "responses" if sources["responses"] else "prompts"
    reading = checking.check(source, kind, *_settings(arguments), arguments.all, arguments.cores)
    print(reading.as_json() if arguments.json else "\n".join(reading.as_text(arguments.all)))
    for tally in reading.tallies:
        tally.refuse_if_useless()


def launch(arguments: argparse.Namespace) -> None:
    """Run `discover`, `run` or `prepare`. Snakemake is used only for a model or its own flags."""
    if (arguments.cores or "").isdecimal():
        os.environ.setdefault("POLARS_MAX_THREADS", arguments.cores)  # read as polars is imported
    from unbraid.axes.server import Server
    from unbraid.library.run_folder import Request, threads_of

    server = Server.if_named(vars(arguments).get("name_server"), vars(arguments).get("name_model"))
    given = _sources(arguments), *_settings(arguments)
    request = Request(arguments.out, arguments.trains, *given, arguments.overwrite)
    others = [flag for flag in arguments.passed_on if flag not in DRY_RUN]
    if needs_a_model := request.needs_a_model():
        require_full_install("A run with a model", "snakemake")
    elif others or arguments.profile:
        flag = [*others, "--profile"][0]
        require_full_install(f"There is no flag {flag}; see --help. One for Snakemake", "snakemake")
    uses_snakemake = needs_a_model or others or arguments.profile
    if uses_snakemake:
        _run_the_workflow(request, arguments)

    from unbraid.library.discovering import Options, discover_in_folder
    from unbraid.library.discovery import Discovery
    from unbraid.library.finishing import compare_after_workflow, named_by
    from unbraid.library.results import Published

    logging.getLogger("unbraid").setLevel(logging.INFO)
    if uses_snakemake:
        compared = compare_after_workflow(request.folder)
        if server:
            published = named_by(server, Published.of_folder(request.folder))
            print(f"The report is {published.report}", file=sys.stderr)
        if compared:
            print(f"{compared.page.summary}The comparison is {compared.report}", file=sys.stderr)
        return
    options = Options(threads_of(arguments.cores))
    if searched := discover_in_folder(request, options, only_looks=bool(arguments.passed_on)):
        found = Discovery(named_by(server, searched) if server else searched)
        print(found, f"The report is {found.report}", sep="\n", file=sys.stderr)


def _run_the_workflow(request: "Request", arguments: argparse.Namespace) -> None:
    """Run Snakemake, and exit unless it has made results that later steps can use."""
    from unbraid.pipeline.launch import Launch
    from unbraid.pipeline.snakemake_flags import checked_flags

    flags = arguments.profile, arguments.passed_on, arguments.own_flags
    status = Launch(request, arguments.target, arguments.cores, *flags).run()
    only_looks = checked_flags(arguments.passed_on, arguments.profile, ()).only_looks
    if status or only_looks or arguments.target == "prepare":
        sys.exit(status)


def apply(arguments: argparse.Namespace) -> None:
    import polars as pl

    from unbraid.library.comparing import Compared
    from unbraid.library.discovery import load_axes
    from unbraid.report.accuracy import in_brief

    logging.getLogger("unbraid").setLevel(logging.INFO)
    found = load_axes(arguments.found, define=definitions_in(arguments.define))
    names = arguments.table
    file = found.apply_to_folder(
        names[0] if len(names) == 1 else list(map(Path, names)),
        arguments.out,
        prompt_column=arguments.prompt_column,
        prompt_template=arguments.prompt_template,
        response_column=arguments.response_column,
        by=arguments.by,
        scores=arguments.scores,
        lower_is_better=arguments.lower_is_better,
        overwrite=arguments.overwrite,
    )
    if compared := arguments.by and Compared.of_folder(file.parent):
        print(f"{compared.page.summary}The report is {compared.report}", file=sys.stderr)
        return
    keys = ["axis", "axis_name", "value", "value_name"]
    counts = pl.scan_parquet(file, glob=False).group_by(keys).len().collect(engine="streaming")
    groups = found._named_axes().groups.values()
    accuracies = {axis.name: in_brief(axis) for group in groups for axis in group.axes}
    absences = set(found.axes.filter("is_absence")["value_name"])
    for rows in counts.sort(keys, nulls_last=True).partition_by("axis", "axis_name"):
        known = rows.drop_nulls("value")["value_name", "len"].rows()
        total = sum(n for _, n in known)
        shares = ", ".join(f"{name} {n / total:.0%}" for name, n in known) + f" of {total:,}"
        present = [(name, n) for name, n in known if name not in absences]
        if len(present) <= 1 and all(e in ("yes", rows["axis_name"][0]) for e, _ in present):
            shares = f"{sum(n for _, n in present) / max(1, total):.0%} of {total:,} have it"
        said = [shares] if total else []
        said += [f"{n:,} without a value" for n in rows.filter(pl.col("value").is_null())["len"]]
        line = f"  {rows['axis'][0]}. {rows['axis_name'][0]}: {'; '.join(said)}"
        line += accuracies.get(rows["axis_name"][0], "")
        print(for_a_terminal(line.replace("\n", " ")), file=sys.stderr)
    print(f"The assignments are in {file}", file=sys.stderr)


def config(arguments: argparse.Namespace) -> None:
    from unbraid.settings.listing import settings_as_yaml

    print(*settings_as_yaml(arguments.job), sep="\n")


def unlock(_: argparse.Namespace) -> None:
    from unbraid.library.lock import clear_dead_lock

    clear_dead_lock(Path.cwd())


def stage(arguments: argparse.Namespace) -> None:
    from unbraid.pipeline.job import run_job

    run_job(arguments.job, arguments.log)
