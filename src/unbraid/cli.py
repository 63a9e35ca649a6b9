"""The `unbraid` command. Each part imports what it needs: torch alone takes seconds."""

import argparse
import io
import json
import logging
import os
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from unbraid import __version__
from unbraid import model_commands as steering
from unbraid.defaults import DISTILLATION_STEPS, MAX_NEW_TOKENS, MOST_DRAWS
from unbraid.errors import TerminalFormatter, UserError
from unbraid.pipeline_files import PIPELINE

logger = logging.getLogger("unbraid")
FORMATS = "JSON, JSON Lines, CSV, TSV, Parquet, text or .eval; a folder or a glob; or hf:NAME"
STRATEGY = "a code's number or name, `best`, or AXIS=VALUE[,AXIS=VALUE]"


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character
    parser = _parser()
    arguments, unknown = parser.parse_known_args()
    if arguments.run is _launch:
        arguments.passed_on = unknown
    else:
        arguments = parser.parse_args()
    if arguments.run is not _stage:
        handler = logging.StreamHandler()
        handler.setFormatter(TerminalFormatter())
        logging.basicConfig(level=logging.WARNING, handlers=[handler])
        warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
    try:
        arguments.run(arguments)
    except UserError as error:
        sys.exit(str(error))
    except (KeyboardInterrupt, BrokenPipeError):
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="unbraid",
        description="Factor a frozen language model into a router and a generator.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    command = partial(commands.add_parser, allow_abbrev=False)

    check = command("check", help="print what a file of prompts or responses is read as")
    check.add_argument("table", nargs="*", metavar="FILE", help=FORMATS)
    check.add_argument("--all", action="store_true", help="print every prompt and response whole")
    check.add_argument("--json", action="store_true", help="print one object")
    _add_input_flags(check)
    check.add_argument("--out", help=argparse.SUPPRESS)  # so that a whole `discover` line will do
    check.set_defaults(run=_check)

    discover = command("discover", help="find the strategies in responses that you already have")
    discover.add_argument("table", nargs="*", metavar="RESPONSES", help=FORMATS)
    _add_launch_flags(discover, "all", trains=False)

    run = command("run", help="find a model's strategies on your prompts, and learn to steer them")
    _add_launch_flags(run, "all")
    run.add_argument(
        "--preview",
        dest="target",
        action="store_const",
        const="preview",
        help="stop before training, and show the clusters found",
    )
    prepare = command("prepare", help="fetch the model and build environments, for a run offline")
    _add_launch_flags(prepare, "prepare")

    generate = command("generate", help="answer a prompt with a trained factorization")
    add = generate.add_argument
    add("folder", type=Path, help="a run's, or one model's")
    add("--prompt", required=True)
    add("--strategy", help=f"{STRATEGY}; else the router draws one")
    add("--explore", type=int, metavar="N", help="N responses, spread over the strategies")
    add("--exact", action="store_true", help="steer the base model by rejection; needs no training")
    add("--most-draws", type=int, default=MOST_DRAWS, help="with --exact; default: %(default)s")
    add("--temperature", type=float, help="default: 1")
    add("--json", action="store_true", help="a line for each response, with its strategy")
    add("--group", help="the prompt's; else the model tells it")
    add("--variant", help="else the one that the run last asked for")
    add("--max-new-tokens", type=int, default=MAX_NEW_TOKENS, help="default: %(default)s")
    add("--seed", type=int, help="for a repeatable response")
    add("--greedy", action="store_true", help="always take the likeliest token")
    add("--vllm", nargs="?", const=True, metavar="PYTHON", help="generate on vLLM")
    add("--trust-remote-code", action="store_true", help="let the model run code of its own")
    generate.set_defaults(run=steering.generate)

    export = command("export", help="write a plain peft adapter for each strategy")
    add = export.add_argument
    add("folder", type=Path, help="a run's, or one model's")
    add("--out", type=Path, required=True, metavar="FOLDER")
    add("--strategy", action="append", help=f"{STRATEGY}; repeatable; else each value of each axis")
    add("--group", help="else all")
    add("--variant", help="else the one that the run last asked for")
    add("--prompts", type=Path, metavar="FILE", help="to distil on, if need be; else the run's")
    add("--steps", type=int, default=DISTILLATION_STEPS, help="of distilling; default: %(default)s")
    add("--trust-remote-code", action="store_true", help="let the model run code of its own")
    export.set_defaults(run=steering.export)

    config = command("config", help="print every setting, with its default and its help")
    config.set_defaults(run=lambda _: print((PIPELINE / "config.yaml").read_text(), end=""))
    snakefile = command("snakefile", help="print the workflow's path, for `snakemake -s`")
    snakefile.set_defaults(run=lambda _: print(PIPELINE / "Snakefile"))
    unlock = command("unlock", help="clear the lock in this folder, if its run has died")
    unlock.set_defaults(run=_unlock)

    stage = command("stage")  # for the workflow's own use
    stage.add_argument("job", type=json.loads)
    stage.add_argument("--log", type=Path, required=True)
    stage.set_defaults(run=_stage)
    return parser


def _add_launch_flags(parser: argparse.ArgumentParser, target: str, trains: bool = True) -> None:
    parser.epilog = "Other flags go to Snakemake. What you give is kept in FOLDER/config.yaml."
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FOLDER", help="alone, it continues that run")
    add("--overwrite", action="store_true", help="let other data replace the folder's results")
    _add_input_flags(parser)
    if trains:
        add("--variant", action="append", help="to train in place of warm_start; repeatable")
    add("--profile", action="append", default=[], help=argparse.SUPPRESS)
    flags = list(parser._option_string_actions)
    parser.set_defaults(run=_launch, target=target, trains=trains, own_flags=flags)


def _add_input_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help="a Hugging Face name, or a folder")
    add("--prompts", nargs="+", metavar="FILE", help=FORMATS)
    add(
        "--responses",
        nargs="+",
        metavar="FILE",
        help="several to each prompt, in place of sampling",
    )
    add("--prompt-column", metavar="NAME", help="where it is not a usual one; dots nest")
    add(
        "--prompt-template",
        metavar="TEXT",
        type=lambda text: text.replace("\\n", "\n"),
        help="joins columns, such as '{Body}\\n{Question}'",
    )
    add("--response-column", action="append", metavar="NAME", help="repeatable")
    add("--labeller", metavar="FILE.py:FUNCTION", help="(prompt, response) to a set of strategies")
    add("--answers", metavar="COLUMN", help="short or numeric ones, to see which strategy is right")
    add("--verifier", metavar="FILE.py:FUNCTION", help="or (row, response) to a flag or a score")
    add("--scores", action="append", metavar="COLUMN", help="or the table's own; repeatable")
    add("--passing-score", type=float, metavar="N", help="from which a response is right")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="any key; dots nest")
    add("--trust-remote-code", action="store_true", help="let the model run code of its own")
    add("--cores", "-c", metavar="N", help="default: all")
    # Snakemake's own, which have to be combined with ours.
    add(
        "--configfile",
        "--configfiles",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        help=argparse.SUPPRESS,
    )
    add("--config", "-C", nargs="*", action="extend", default=[], help=argparse.SUPPRESS)


def _sources(arguments: argparse.Namespace) -> dict[str, str | list[Path] | None]:
    """Several names are the files that a shell made of a pattern."""
    given = {"prompts": arguments.prompts}
    given["responses"] = vars(arguments).get("table") or arguments.responses
    return {
        kind: (names[0] if len(names) == 1 else list(map(Path, names))) if names else None
        for kind, names in given.items()
    }


def _settings(arguments: argparse.Namespace) -> tuple[list[Any], list[tuple[str, Any]]]:
    """The overlays of the config, and then the single settings, which win over them."""
    from unbraid.pipeline.launch import verifier_settings
    from unbraid.settings.yaml_text import parse_assignment

    flags = {
        "base.model": arguments.model,
        "prompts.column": arguments.prompt_column,
        "prompts.template": arguments.prompt_template,
        "responses.columns": arguments.response_column,
        "labeller": arguments.labeller,
        "run": vars(arguments).get("variant"),
        "compute.trust_remote_code": arguments.trust_remote_code,
    }
    settings = [(key, value) for key, value in flags.items() if value]
    settings += verifier_settings(arguments.answers, arguments.verifier, arguments.scores)
    if arguments.passing_score is not None:
        settings.append(("verifier.passing_score", arguments.passing_score))
    assigned = (dict([parse_assignment(each, "--config")]) for each in arguments.config)
    settings += [parse_assignment(text, "--set") for text in arguments.set]
    return [*arguments.configfile, *assigned], settings


def _check(arguments: argparse.Namespace) -> None:
    from unbraid.library.check_command import check

    sources = _sources(arguments)
    if not (source := sources["responses"] or sources["prompts"]):
        raise UserError("Give a file to check: unbraid check FILE.")
    kind = None if arguments.table else "responses" if sources["responses"] else "prompts"
    reading = check(source, kind, *_settings(arguments), arguments.all, arguments.cores)
    print(reading.as_json() if arguments.json else "\n".join(reading.as_text(arguments.all)))
    for tally in reading.tallies:
        tally.refuse_if_useless()


def _launch(arguments: argparse.Namespace) -> None:
    from unbraid.pipeline.launch import Launch

    launch = Launch(
        arguments.out,
        arguments.target,
        arguments.trains,
        _sources(arguments),
        *_settings(arguments),
        arguments.cores,
        arguments.profile,
        arguments.passed_on,
        arguments.own_flags,
        arguments.overwrite,
    )
    sys.exit(launch.run())


def _unlock(_: argparse.Namespace) -> None:
    from unbraid.pipeline.lock import clear_dead_lock

    clear_dead_lock(Path.cwd())


def _stage(arguments: argparse.Namespace) -> None:
    from unbraid.pipeline.job import run_job

    run_job(arguments.job, arguments.log)
