import os
import re
import shlex
import sys
from functools import partial
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

from unbraid.axes import flat, naming
from unbraid.errors import UserError
from unbraid.library.layout import EARLIER_AXES
from unbraid.library.lock import OVERWRITES_AXES, mark_as_running
from unbraid.model.samples import framing_in
from unbraid.pipeline.config_checks import workflow_config
from unbraid.pipeline import params as stage_params
from unbraid.pipeline.fingerprint import PACKAGE, stage_fingerprint
from unbraid.pipeline.plan import Plan
from unbraid.pipeline.snakefile_config import as_an_input, with_text_as_written
from unbraid.pipeline.upgrades import check_keeps_earlier_models, kept_work
from unbraid.pipeline_files import IS_CHECKOUT
from unbraid.reading.folders import files_in
from unbraid.settings.validation import users_file


def stop(why):
    print(why, file=sys.stderr)
    sys.exit(1)


try:
    CONFIG = workflow_config(with_text_as_written(config, workflow.config_settings))
    PLAN = Plan(CONFIG)
    check_keeps_earlier_models(PLAN.out, PLAN.variants)
except UserError as error:
    stop(error)
mark_as_running(Path.cwd())
KEPT_WORK = kept_work(PLAN.out)
job_params = partial(stage_params.job_params, KEPT_WORK.params)
SEARCHES_AGAIN = bool(os.environ.get(OVERWRITES_AXES))
ENVIRONMENT = f"{workflow.basedir}/envs/main.yaml"
RIVALS = CONFIG["discover"]["rivals"]
NAMED_AXES = str(PLAN.out / naming.NAMED_AXES)
NAMED_PARTITION = str(PLAN.out / flat.NAMED_PARTITION)
GUIDED = "|".join(map(re.escape, PLAN.guided)) or "(?!)"
STEERED_GUIDES = [job for job in PLAN.steered_jobs if job in PLAN.guided_jobs]
PARTITION = f"assignments/{CONFIG['seeds'][0]}/head.parquet"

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
# Its caches of small blocks would keep those freed tensors from merging, and the heap would grow.
# Huge pages spare most of the faults that are left.
os.environ.setdefault(
    "GLIBC_TUNABLES",
    "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0:glibc.malloc.hugetlb=1",
)


wildcard_constraints:
    variant=r"(?!base/)[^/]+",
    seed=r"\d+",
    shard=r"\d+",


def result(path):
    return str(PLAN.out / path)


def of_jobs(jobs, name):
    return [result(f"jobs/{variant}/{seed}/{name}") for variant, seed in jobs]


def every_job(name):
    """The file of this name, of each job that trains an adapter."""
    return of_jobs(PLAN.trained_jobs, name)


def every_shard(name):
    shards = range(CONFIG["compute"]["shards"])
    return [result(f"jobs/shards/{name}.{shard}.parquet") for shard in shards]


def top_level(*keys):
    return {key: PLAN.compute if key == "compute" else CONFIG[key] for key in keys}


def job_variant(wildcards):
    return wildcards.variant


def job_seed(wildcards):
    return int(wildcards.seed)


def job_shard(wildcards):
    return int(wildcards.shard)


def job_experiment(wildcards):
    return wildcards.experiment


def variant_row(wildcards):
    return CONFIG["variants"][wildcards.variant]


def curves_folder(wildcards):
    return result(f"curves/{wildcards.variant}.{wildcards.seed}")


def all_cores(wildcards):
    return workflow.cores


def share_of_cores(wildcards):
    """Several one-thread jobs get more done than one job with several threads."""
    return max(1, workflow.cores // max(1, len(PLAN.jobs)))


def shards_share_of_cores(wildcards):
    return max(1, workflow.cores // CONFIG["compute"]["shards"])


def wanted_axes(wildcards):
    return PLAN.wanted_axes(wildcards.variant)


def feature_files(suffix):
    names = {"safetensors": "features", "parquet": "feature_index"}[suffix]
    paths = [f"assignments/{prefix}{names}.{suffix}" for prefix in ("", "other_")]
    return [result(path) for path in paths]


def result_if(condition, path):
    return result(path) if condition else []


def first_assignment(wildcards):
    path = PLAN.assignment(wildcards.variant, int(wildcards.seed))
    return result_if(path, path)


def named_codes(wildcards):
    path = PLAN.named_codes(wildcards.variant, int(wildcards.seed))
    return result_if(path, path)


def labels_if_supervised(wildcards):
    return result_if(wildcards.variant in PLAN.supervised, "labels.parquet")


def centres_if_any(wildcards):
    path = f"jobs/{wildcards.variant}/{wildcards.seed}/generations.parquet"
    return result_if(not PLAN.has_codes(wildcards.variant), path)


def taken_base_if_any(wildcards):
    return result_if(CONFIG["base"]["model"] and not PLAN.fits_base, "base")


def prompts_file(wildcards):
    return as_an_input(users_file(CONFIG))


def files_if_a_folder(wildcards):
    """A folder's own date does not change when a file in it does."""
    path = Path(users_file(CONFIG))
    return [as_an_input(file) for file in files_in(path) if file != path]


def labeller_if_any(wildcards):
    return as_an_input(PLAN.labeller_file) if PLAN.labeller_file else []


def base_folder_files(wildcards):
    """A base model in a local folder is an input: replacing it reruns the experiment."""
    folder = Path(CONFIG["base"]["model"] or "")
    if not CONFIG["base"]["model"] or not os.path.isdir(folder):
        return []
    files = [*folder.glob("*.json"), *folder.glob("*.safetensors")]
    return [as_an_input(file) for file in sorted(files)]


def axes_of(variant):
    return result_if(PLAN.starts_from_axes(variant), "axes/found.json")


def job_axes(wildcards):
    return axes_of(wildcards.variant)


def searched_if_flat(variant):
    """A model's flat codes are numbered after the axes that the run has found."""
    is_flat = PLAN.has_codes(variant) and not PLAN.starts_from_axes(variant)
    return result_if(is_flat and PLAN.finds_axes, "axes/found.json")


def job_searched_if_flat(wildcards):
    return searched_if_flat(wildcards.variant)


def defining_files(wildcards):
    return [as_an_input(file) for file in PLAN.defining_files]


def dial_if_guided(wildcards):
    return CONFIG["steering"]["dial"] if wildcards.variant in PLAN.guided else []


def best_if_any(wildcards):
    is_steered = (wildcards.variant, int(wildcards.seed)) in PLAN.steered_jobs
    path = f"jobs/{wildcards.variant}/{wildcards.seed}/best.json"
    return result_if(is_steered and PLAN.verifies_steered, path)


def responses_to_verify(wildcards):
    folder = os.sep.join(wildcards.job.rsplit(".", 1))
    return result(
        PLAN.responses if folder == "base" else f"jobs/{folder}/steered.parquet"
    )


def verifier_if_any(wildcards):
    return as_an_input(PLAN.verifier_file) if PLAN.verifier_file else []
