"""Check the flags that `unbraid run` passes on to Snakemake."""

import argparse
import contextlib
import difflib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from snakemake.cli import get_argument_parser

from unbraid.errors import UserError
from unbraid.pipeline_files import PIPELINE

BUILT_IN_PROFILES = ("workflow/profiles/slurm",)
REPLACED = {"directory": "--out", "snakefile": "plain snakemake"}
ONLY_LOOKING = ["dryrun", "dag", "rulegraph", "filegraph", "d3dag", "summary", "detailed_summary"]
ONLY_LOOKING += ["list_rules", "list_target_rules", "list_changes", "lint", "print_compilation"]


@dataclass(frozen=True)
class SnakemakeFlags:
    words: list[str]
    only_looks: bool
    profile_settings: list[str]  # each KEY=VALUE


def checked_flags(
    words: Sequence[str], profiles: Sequence[str], own_flags: Sequence[str]
) -> SnakemakeFlags:
    """Parse the flags as Snakemake will. `own_flags` are unbraid's, to suggest after a typo."""
    for profile in profiles:
        is_built_in = profile in BUILT_IN_PROFILES and not Path(profile).exists()
        found = PIPELINE / profile if is_built_in else Path(profile)
        words = [*words, "--profile", str(found.absolute()) if found.exists() else profile]
    with contextlib.redirect_stderr(io.StringIO()) as complaints:
        try:
            named = [word for before, word in pairwise(words) if before == "--profile"]
            parser = get_argument_parser(profiles=named)
            parsed, unknown = parser.parse_known_args(list(words))
        except (SystemExit, argparse.ArgumentError, OSError) as error:
            cause = complaints.getvalue().strip().rpartition("\n")[2].rpartition("error: ")[2]
            raise UserError(f"Snakemake refuses a flag ({cause or error}). See --help.") from None
    known = [*own_flags, *parser._option_string_actions]
    for flag in (word.partition("=")[0] for word in words if word.startswith("--")):
        # argparse would take a short form of our flag for one of Snakemake's.
        abbreviates_ours = any(name.startswith(flag) for name in own_flags)
        if flag not in known and (flag in " ".join(unknown) or abbreviates_ours):
            unknown = [flag]
    if unknown:
        word = unknown[0][:100]
        close = difflib.get_close_matches(word, own_flags, cutoff=0.7)
        nearest, *_ = close or difflib.get_close_matches(word, known, cutoff=0)
        raise UserError(f"There is no flag {unknown[0]}. The nearest is {nearest}; see --help.")
    for name, instead in REPLACED.items():
        if getattr(parsed, name):
            raise UserError(f"--{name} is not passed on to Snakemake. Use {instead}.")
    only_looks = any(getattr(parsed, name, None) for name in ONLY_LOOKING)
    return SnakemakeFlags(list(words), only_looks, parsed.config or [])
