import json
import os
import shlex
import sys
import time
from pathlib import Path

import yaml
from snakemake.settings.types import DeploymentMethod

from unbraid.config.validation import resolve
from unbraid.errors import UserError
from unbraid.fingerprint import PACKAGE, stage_fingerprint

try:
    CONFIG = resolve(
        config, yaml.safe_load(Path(workflow.basedir, "config.yaml").read_bytes())
    )
except UserError as error:
    print(error, file=sys.stderr)
    sys.exit(1)

STARTED = time.time()
OUT = f"results/{CONFIG['name']}"
ENVIRONMENT = f"{workflow.basedir}/envs/main.yaml"
HAS_LABELS = CONFIG["prompts"]["file"] is None
SIZES = {
    family: CONFIG["benchmark"]["sizes"][family]
    for family in CONFIG["benchmark"]["families"]
}
SEPARATORS = CONFIG["benchmark"]["separators"]
SEEDS_OF = {name: CONFIG["seeds"] for name in CONFIG["run"]}
SEEDS_OF |= {
    name: CONFIG["seeds"][:1] for name in CONFIG["run_once"] if name not in SEEDS_OF
}
JOBS = [(name, seed) for name, seeds in SEEDS_OF.items() for seed in seeds]
VARIANTS = {name: CONFIG["variants"][name] for name in SEEDS_OF}
SUPERVISED = [name for name, row in VARIANTS.items() if row["start"] == "labels"]
SPLITS = {key: value for key, value in CONFIG["prompts"].items() if key != "file"}

# Rules say `unbraid`, whatever is on the PATH. So moving the checkout changes no rule.
COMMAND = [sys.executable, "-m", "unbraid"]
if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
    # The environment holds the dependencies; the package stays the one that planned the run.
    SEARCH = f"import sys; sys.path.append({str(PACKAGE.parent)!r})"
    COMMAND = ["python", "-c", f"{SEARCH}; from unbraid.cli import main; main()"]
shell.prefix(f'set -euo pipefail; unbraid() ({shlex.join(COMMAND)} "$@"); ')

# glibc otherwise returns each large tensor's memory to the system, and faults it in again.
for limit in ("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"):
    os.environ.setdefault(limit, str(2**30))


wildcard_constraints:
    variant=r"(?!base/)[^/]+",
    seed=r"\d+",


def settings(**values):
    """A rule's own settings, as JSON. A function, or Snakemake would read braces as wildcards."""

    def as_json(wildcards):
        return json.dumps(
            {
                key: value(wildcards) if callable(value) else value
                for key, value in values.items()
            }
        )

    return as_json


def top_level(*keys):
    return {key: CONFIG[key] for key in keys}


def job_variant(wildcards):
    return wildcards.variant


def job_seed(wildcards):
    return int(wildcards.seed)


def variant_row(wildcards):
    return CONFIG["variants"][wildcards.variant]


def every_job(pattern):
    return [f"{OUT}/{pattern.format(variant=name, seed=seed)}" for name, seed in JOBS]


def all_cores(wildcards):
    return workflow.cores


def share_of_cores(wildcards):
    """Several one-thread jobs get more done than one job with several threads."""
    return max(1, workflow.cores // len(JOBS))


def labels_if_any(wildcards):
    return f"{OUT}/labels.parquet" if HAS_LABELS else []


def probes_if_any(wildcards):
    return f"{OUT}/probes.parquet" if HAS_LABELS else []


def first_assignment(variant):
    """A categorical latent needs one even from a random start, for its number of codes."""
    row = CONFIG["variants"][variant]
    if row["start"] == "random":
        return "head" if row["latent"] == "categorical" else None
    return row["start"]


def assignments_if_any(wildcards):
    source = first_assignment(wildcards.variant)
    if source == "labels":
        return f"{OUT}/assignments/labels.parquet"
    return f"{OUT}/assignments/{wildcards.seed}/{source}.parquet" if source else []


def clusters_if_any(wildcards):
    seeds = {
        seed for name, seed in JOBS if first_assignment(name) in ("head", "kmeans")
    }
    return expand(f"{OUT}/assignments/{{seed}}/clusters.parquet", seed=sorted(seeds))


def prompts_file(wildcards):
    return CONFIG["prompts"]["file"]


def base_folder_files(wildcards):
    """A base model in a local folder is an input: replacing it reruns the experiment."""
    folder = Path(CONFIG["base"]["model"] or "")
    if not CONFIG["base"]["model"] or not folder.is_dir():
        return []
    return sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")])


def repeat_errors():
    """Put the causes last on the terminal, below Snakemake's account of the failed commands."""
    for log in sorted(Path(OUT, "logs").glob("*.log")):
        if log.stat().st_mtime >= STARTED:
            for line in log.read_text(encoding="utf-8").splitlines():
                if " ERROR " in line:
                    print(f"{line.partition(' ERROR ')[2]} ({log})", file=sys.stderr)
