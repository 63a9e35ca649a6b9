"""The `unbraid` command. Each part imports what it needs: torch alone takes seconds."""

import argparse
import io
import json
import logging
import os
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

from unbraid import __version__
from unbraid.defaults import DISTILLATION_STEPS, MAX_NEW_TOKENS, MOST_DRAWS
from unbraid.errors import TerminalFormatter, UserError
from unbraid.pipeline_files import PIPELINE
from unbraid.steering import commands as steering

logger = logging.getLogger("unbraid")
FORMATS = "JSON, JSON Lines, CSV, TSV, Parquet or text; or a dataset, as hf:NAME[:CONFIG[:SPLIT]]"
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

    check = command("check", help="print what a file of prompts holds, without loading a model")
    check.add_argument("file", help=FORMATS)
    _add_column_flags(check)
    check.add_argument("--all", action="store_true", help="print every prompt whole")
    check.set_defaults(run=_check)

    discover = command("discover", help="find the strategies in responses that you already have")
    discover.add_argument("table", nargs="?", metavar="RESPONSES", help=FORMATS)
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
    add("--variant", help="else warm_start, or the only one")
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
    add("--variant", help="else warm_start, or the only one")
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
    add("--model", help="a Hugging Face name, or a folder")
    add("--prompts", metavar="FILE", help=FORMATS)
    add("--responses", metavar="FILE", help="several to each prompt, in place of sampling")
    _add_column_flags(parser)
    add("--response-column", action="append", metavar="NAME", help="repeatable")
    if trains:
        add("--variant", action="append", help="to train in place of warm_start; repeatable")
    add("--labeller", metavar="FILE.py:FUNCTION", help="(prompt, response) to a set of strategies")
    add("--answers", metavar="COLUMN", help="short or numeric ones, to see which strategy is right")
    add("--verifier", metavar="FILE.py:FUNCTION", help="or (row, response) to a flag or a score")
    add("--scores", metavar="COLUMN", help="or those that a table of responses has")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="any key; dots nest")
    add("--trust-remote-code", action="store_true", help="let the model run code of its own")
    add("--cores", "-c", metavar="N", help="default: all")
    # Snakemake's own, which have to be combined with ours.
    add("--profile", action="append", default=[], help=argparse.SUPPRESS)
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
    flags = list(parser._option_string_actions)
    parser.set_defaults(run=_launch, target=target, trains=trains, own_flags=flags)


def _add_column_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prompt-column", metavar="NAME", help="where it is not a usual one")
    parser.add_argument(
        "--prompt-template",
        metavar="TEXT",
        type=lambda text: text.replace("\\n", "\n"),
        help="joins columns, such as '{Body}\\n{Question}'",
    )


def _check(arguments: argparse.Namespace) -> None:
    from unbraid.data.overview import overview
    from unbraid.data.prompts import read_prompts
    from unbraid.data.sources import as_a_file

    with tempfile.TemporaryDirectory() as folder:
        file = as_a_file(arguments.file, Path(folder))
        prompts = read_prompts(file, arguments.prompt_column, arguments.prompt_template)
    print("\n".join(overview(prompts, arguments.all)))


def _launch(arguments: argparse.Namespace) -> None:
    from unbraid.config.reading import parse_assignment
    from unbraid.orchestration.launch import Launch, verifier_settings

    given = vars(arguments)
    flags = {
        "base.model": arguments.model,
        "prompts.column": arguments.prompt_column,
        "prompts.template": arguments.prompt_template,
        "responses.columns": arguments.response_column,
        "labeller": arguments.labeller,
        "run": given.get("variant"),
        "compute.trust_remote_code": arguments.trust_remote_code,
    }
    settings = [(key, value) for key, value in flags.items() if value]
    settings += verifier_settings(arguments.answers, arguments.verifier, arguments.scores)
    launch = Launch(
        arguments.out,
        arguments.target,
        arguments.trains,
        {"prompts": arguments.prompts, "responses": given.get("table") or arguments.responses},
        [
            *arguments.configfile,
            *(dict([parse_assignment(e, "--config")]) for e in arguments.config),
        ],
        settings + [parse_assignment(text, "--set") for text in arguments.set],
        arguments.cores,
        arguments.profile,
        arguments.passed_on,
        arguments.own_flags,
    )
    sys.exit(launch.run())


def _unlock(_: argparse.Namespace) -> None:
    from unbraid.orchestration.lock import clear_dead_lock

    clear_dead_lock(Path.cwd())


def _stage(arguments: argparse.Namespace) -> None:
    from unbraid.orchestration.job import run_job

    run_job(arguments.job, arguments.log)
