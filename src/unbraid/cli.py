"""The `unbraid` command's flags. The modules named `*command*.py` act on them."""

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

from unbraid import __version__, commands, model_commands, teaching_commands
from unbraid.defaults import DISTILLATION_STEPS, MAX_NEW_TOKENS, MOST_DRAWS, MOST_EXACT_DRAWS
from unbraid.errors import TerminalFormatter, UserError
from unbraid.example_table import example
from unbraid.pipeline_files import PIPELINE

logger = logging.getLogger("unbraid")
FORMATS = "JSON, JSON Lines, CSV, TSV, Parquet, text or .eval; a folder or a glob; or hf:NAME"
FUNCTION_AGAIN: dict[str, Any] = {
    "action": "append",
    "default": [],
    "metavar": "NAME=FILE.py:FUNCTION",
    "help": "the function of an axis that was defined by one, which its folder does not hold",
}
BY: dict[str, Any] = {
    "action": "append",
    "metavar": "COLUMN",
    "help": "of models, checkpoints or steps, to compare; twice for runs and their steps",
}
LOWER_IS_BETTER: dict[str, Any] = {
    "action": "append",
    "metavar": "COLUMN",
    "help": "a score of which more is bad, such as a cost or a flag for cheating; repeatable",
}
ENCODER: dict[str, Any] = {
    "metavar": "NAME",
    "help": "a sentence encoder in ONNX, from the hub or a folder, such as Xenova/all-MiniLM-L6-v2",
}
DEVICE: dict[str, Any] = {"default": "auto", "help": "cpu, cuda, or one such as cuda:1"}
STRATEGY = "a code's number or name, `best`, or AXIS=VALUE[,AXIS=VALUE]"


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character
    parser = _parser()
    arguments, unknown = parser.parse_known_args()
    if arguments.run in (commands.launch, model_commands.serve):
        arguments.passed_on = unknown
    else:
        arguments = parser.parse_args()
    if arguments.run is not commands.stage:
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
        description="Find the strategies in a language model's responses, and steer them.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    command = partial(subparsers.add_parser, allow_abbrev=False)

    check = command("check", help="print what a file of prompts or responses is read as")
    check.add_argument("table", nargs="*", metavar="FILE", help=FORMATS)
    check.add_argument("--all", action="store_true", help="print every prompt and response whole")
    check.add_argument("--json", action="store_true", help="print one object")
    _add_input_flags(check)
    for flag in ("--out", "--name-server", "--name-model"):  # so a whole `discover` line will do
        check.add_argument(flag, help=argparse.SUPPRESS)
    check.set_defaults(run=commands.check)

    discover = command("discover", help="find the strategies in responses that you already have")
    discover.add_argument("table", nargs="*", metavar="RESPONSES", help=FORMATS)
    discover.add_argument(
        "--name-server",
        metavar="URL",
        help="an OpenAI-compatible one, to write and test a name for each axis. It is sent "
        "excerpts of responses, and any key in UNBRAID_API_KEY. The address is not kept",
    )
    discover.add_argument("--name-model", metavar="NAME", help="the model to ask there")
    _add_launch_flags(discover, "all", trains=False)

    apply = command("apply", help="give another table's responses their values on found axes")
    add = apply.add_argument
    add("found", type=Path, metavar="FOUND", help="a folder of `discover`, or of saved axes")
    add("table", nargs="+", metavar="TABLE", help=FORMATS)
    add("--out", type=Path, required=True, metavar="FOLDER", help="for assignments.parquet")
    add("--overwrite", action="store_true", help="replace another table's assignments there")
    add("--define", **FUNCTION_AGAIN)
    add("--by", **BY)
    add("--scores", action="append", metavar="COLUMN", help="with --by, the table's; repeatable")
    add("--lower-is-better", **LOWER_IS_BETTER)
    _add_column_flags(apply)
    apply.set_defaults(run=commands.apply)

    _add_teach_flags(
        command("teach", help="learn an axis that you can describe, from a few labels")
    )

    correct = command("correct", help="take in the corrections that you saved from a report")
    correct.add_argument("found", type=Path, metavar="FOUND", help="the folder of that report")
    correct.add_argument("file", type=Path, metavar="FILE", help="which the report saved")
    correct.set_defaults(run=teaching_commands.correct)

    run = command("run", help="find a model's strategies on your prompts, and learn to steer them")
    _add_launch_flags(run, "all")
    prepare = command("prepare", help="fetch the model and build environments, for a run offline")
    _add_launch_flags(prepare, "prepare")

    generate = command("generate", help="answer a prompt with a trained factorization")
    add = generate.add_argument
    add("folder", type=Path, help="a run's, or one model's")
    add("--prompt", required=True)
    add("--strategy", help=f"{STRATEGY}; else the router draws one")
    add("--explore", type=int, metavar="N", help="N responses, spread over the strategies")
    add("--exact", action="store_true", help="steer the base model by rejection; needs no training")
    add("--define", **FUNCTION_AGAIN)
    add("--draws", type=int, default=1, help="to reweight towards the base model's own responses")
    add("--most-draws", type=int, help=f"default: {MOST_DRAWS}, or {MOST_EXACT_DRAWS} with --exact")
    add("--no-check", dest="check", action="store_false", help="take the first draw, hit or miss")
    add("--temperature", type=float, default=1.0, help="default: 1")
    add("--strength", type=float, help="of a guided model's steering; else each axis's own")
    add("--json", action="store_true", help="a line for each response, with its strategy")
    add("--group", help="the prompt's; else the model tells it")
    add("--variant", help="else the one that the run last asked for")
    add("--max-new-tokens", type=int, help=f"default: {MAX_NEW_TOKENS}, or the run's cap")
    add("--seed", type=int, help="for a repeatable response")
    add("--greedy", action="store_true", help="always take the likeliest token")
    add("--vllm", nargs="?", const=True, metavar="PYTHON", help="generate on vLLM")
    add("--trust-remote-code", action="store_true", help="let the model run code of its own")
    add("--device", **DEVICE)
    generate.set_defaults(run=model_commands.generate)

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
    add("--verifier", metavar="FILE.py:FUNCTION", help="to score the responses, for the cards")
    add("--define", **FUNCTION_AGAIN)
    add("--device", **DEVICE)
    export.set_defaults(run=model_commands.export)

    serve = command("serve", help="serve a guided model by vLLM, to any OpenAI-compatible client")
    serve.epilog = "Other flags go to `vllm serve`, such as --api-key or --tensor-parallel-size."
    add = serve.add_argument
    add("folder", type=Path, help="a run's, or one model's")
    add("--port", type=int, default=8000, help="default: %(default)s")
    add("--host", default="127.0.0.1", help="default: %(default)s, which is this machine alone")
    add("--variant", help="else the one that the run last asked for")
    add("--python", help="one that has vLLM; else an environment is built for it")
    serve.set_defaults(run=model_commands.serve)

    config = command("config", help="print every setting, with its default and its help")
    jobs = ["find", "steer", "benchmark"]
    config.add_argument("job", nargs="?", choices=jobs, default="find", help="whose come first")
    config.set_defaults(run=commands.config)
    example_table = command("example", help="print the path of a small table to try")
    example_table.set_defaults(run=lambda _: print(example()))

    snakefile = command("snakefile", help="print the workflow's path, for `snakemake -s`")
    snakefile.set_defaults(run=lambda _: print(PIPELINE / "Snakefile"))
    unlock = command("unlock", help="clear the lock in this folder, if its run has died")
    unlock.set_defaults(run=commands.unlock)

    stage = command("stage")  # for the workflow's own use
    stage.add_argument("job", type=json.loads)
    stage.add_argument("--log", type=Path, required=True)
    stage.set_defaults(run=commands.stage)
    return parser


def _add_teach_flags(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Without a judge, --labels or --unusual, you are asked at the terminal."
    add = parser.add_argument
    add("found", type=Path, metavar="FOUND", help="a folder of `discover`, or of saved axes")
    add("name", metavar="NAME", help="of the axis; a name that was taught goes on from its labels")
    add("--description", metavar="TEXT", help="the behaviour, such as 'gives up on the task'")
    add("--example", action="append", default=[], metavar="TEXT", help="that shows it; repeatable")
    add("--like", metavar="AXIS[=VALUE]", help="start from this axis")
    add("--unusual", type=int, metavar="N", help="start from this group of unusual responses")
    add("--labels", metavar="FILE", help="with `response` and `label`; or column:NAME")
    add("--judge", metavar="FILE.py:FUNCTION", help="(prompt, response) to a flag; or `terminal`")
    add(
        "--judge-server",
        metavar="URL",
        help="an OpenAI-compatible one. It is sent the description, responses with their prompts, "
        "and any key in UNBRAID_API_KEY. The address is not kept",
    )
    add("--judge-model", metavar="NAME", help="the model to ask there")
    add("--budget", type=int, default=200, metavar="N", help="labels to ask for; default: 200")
    add("--by-sentence", action="store_true", help="label and count sentences")
    add("--encoder", **ENCODER)
    add("--set", action="append", default=[], metavar="server.KEY=VALUE", help="for this command")
    add("--overwrite", action="store_true", help="discard the labels that this name has")
    add("--dry-run", "-n", action="store_true", help="say what a server would be sent, and stop")
    parser.set_defaults(run=teaching_commands.teach)


def _add_launch_flags(parser: argparse.ArgumentParser, target: str, trains: bool = True) -> None:
    parser.epilog = "Other flags go to Snakemake. What you give is kept in FOLDER/config.yaml."
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FOLDER", help="alone, it continues that run")
    add("--overwrite", action="store_true", help="search afresh, or take other data")
    _add_input_flags(parser)
    if trains:
        add("--variant", action="append", help="to fit in place of guided; repeatable")
    add("--profile", action="append", default=[], help=argparse.SUPPRESS)
    flags = list(parser._option_string_actions)
    parser.set_defaults(run=commands.launch, target=target, trains=trains, own_flags=flags)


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
    _add_column_flags(parser)
    add(
        "--define",
        action="append",
        default=[],
        metavar="NAME=REGEX",
        help="an axis of your own; or NAME=FILE.py:FUNCTION, or NAME=column:COLUMN; repeatable",
    )
    add("--encoder", **ENCODER)
    add("--labeller", metavar="FILE.py:FUNCTION", help="(prompt, response) to a set of strategies")
    add("--answers", metavar="COLUMN", help="short or numeric ones, to see which strategy is right")
    add("--verifier", metavar="FILE.py:FUNCTION", help="or (row, response) to a flag or a score")
    add("--scores", action="append", metavar="COLUMN", help="or the table's own; repeatable")
    add("--lower-is-better", **LOWER_IS_BETTER)
    add("--by", **BY)
    add("--show", action="append", metavar="COLUMN", help="for the page to filter by; repeatable")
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


def _add_column_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--prompt-column", metavar="NAME", help="where it is not a usual one; dots nest")
    add(
        "--prompt-template",
        metavar="TEXT",
        type=lambda text: text.replace("\\n", "\n"),
        help="joins columns, such as '{Body}\\n{Question}'",
    )
    add("--response-column", action="append", metavar="NAME", help="repeatable")
