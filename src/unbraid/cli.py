"""The `unbraid` command."""

import argparse
import importlib
import inspect
import json
import logging
import os
import pkgutil
import sys
import warnings
from functools import partial
from pathlib import Path

from unbraid import __version__, stages
from unbraid.errors import UserError

logger = logging.getLogger("unbraid")


def main() -> None:
    parser = _parser()
    arguments, files = parser.parse_known_args()
    if arguments.command == "stage":
        _run_stage(arguments.name, arguments.settings, files, arguments.log)
        return
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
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
    commands = parser.add_subparsers(dest="command", required=True)
    command = partial(commands.add_parser, allow_abbrev=False)

    check = command("check", help="print what a file of prompts holds, without loading a model")
    check.add_argument("file", type=Path)
    check.add_argument("--all", action="store_true", help="print every prompt whole")
    check.set_defaults(run=_check)

    generate = command("generate", help="answer a prompt with a trained factorization")
    generate.add_argument("folder", type=Path, help="an experiment's, or one model's")
    generate.add_argument("--prompt", required=True)
    generate.add_argument("--strategy", type=int, help="a code; else the router draws one")
    generate.add_argument("--group", help="the prompt's; else the model tells it")
    generate.add_argument("--variant", help="else warm_start, or the only one")
    generate.add_argument("--max-new-tokens", type=int, default=256, help="default: %(default)s")
    generate.add_argument("--seed", type=int, help="for a repeatable response")
    generate.set_defaults(run=_generate)

    snakefile = command("snakefile", help="print the workflow's path, for `snakemake -s`")
    snakefile.set_defaults(run=lambda _: print(_snakefile()))

    stage = command("stage", help="run one stage; for the workflow's own use")
    stage.add_argument("name", choices=[m.name for m in pkgutil.iter_modules(stages.__path__)])
    stage.add_argument("--settings", type=json.loads, default={}, help="a JSON object")
    stage.add_argument("--log", type=Path, required=True)
    return parser


# Each command imports what it needs: torch alone takes seconds.
def _check(arguments: argparse.Namespace) -> None:
    from unbraid.prompts.overview import overview
    from unbraid.prompts.reading import read_prompts

    print("\n".join(overview(read_prompts(arguments.file), arguments.all)))


def _generate(arguments: argparse.Namespace) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from unbraid.steering.model import load

    options = {
        name: vars(arguments)[name] for name in ("strategy", "group", "max_new_tokens", "seed")
    }
    print(*load(arguments.folder, variant=arguments.variant).generate(arguments.prompt, **options))


def _snakefile() -> Path:
    package = Path(__file__).resolve().parent
    in_wheel = package / "pipeline" / "Snakefile"
    return in_wheel if in_wheel.exists() else package.parents[1] / "Snakefile"


def _run_stage(name: str, settings: dict[str, object], files: list[str], log: Path) -> None:
    """Call the stage's `run`. Each of its arguments that is not a setting is a flag for a path."""
    _start_logging(log)
    try:
        run = importlib.import_module(f"unbraid.stages.{name}").run
        parser = argparse.ArgumentParser(prog=f"unbraid stage {name}", allow_abbrev=False)
        for argument in inspect.signature(run).parameters.values():
            if argument.name not in settings:
                parser.add_argument(
                    f"--{argument.name.replace('_', '-')}",
                    type=Path,
                    nargs="*" if str(argument.annotation).startswith("list") else "?",
                    required=True,
                )
        run(**vars(parser.parse_args(files)), **settings)
    except UserError as error:
        logger.error("%s", error)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        logger.exception("The stage failed unexpectedly.")
        sys.exit(1)
    logger.debug("done")


def _start_logging(log: Path) -> None:
    """Everything goes to the log; progress, warnings and errors go to the terminal too."""
    log.parent.mkdir(parents=True, exist_ok=True)
    to_file = logging.FileHandler(log, "w", encoding="utf-8")
    to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    to_terminal = logging.StreamHandler()
    to_terminal.setLevel(logging.INFO)
    to_terminal.setFormatter(logging.Formatter(f"[{log.stem}] %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[to_file, to_terminal])
    logging.captureWarnings(True)
    logger.setLevel(logging.DEBUG)
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
