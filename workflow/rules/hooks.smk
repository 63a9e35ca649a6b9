# What happens before the first job and after the last. At the start, Snakemake has planned its
# jobs and deleted nothing yet.
#
# These are not rules with `ancient` outputs: while such a rule is due, Snakemake overlooks what has
# changed in the jobs after it, and when it fails, they are all redone.
import os
import shutil
import sys
import time
from functools import cache
from pathlib import Path

from unbraid.axes.adding import without_added_axes
from unbraid.axes.axes import Axes
from unbraid.errors import UserError
from unbraid.pipeline.job import causes_of_failure
from unbraid.library.lock import ONLY_SEARCHES, STARTED, USED_A_CLUSTER
from unbraid.pipeline.damage import damaged_outputs, outputs_made_elsewhere
from unbraid.pipeline.terminal import quieten_snakemake
from unbraid.model.engines.vllm_environment import vllm_python

BEGAN = time.time()
STAGE_LINES = None
if workflow.is_main_process and not (
    workflow.output_settings.dryrun or workflow.output_settings.verbose
):
    STAGE_LINES = quieten_snakemake()
if workflow.is_main_process and KEPT_WORK.news:
    print(KEPT_WORK.news, file=sys.stderr)


@cache
def force_damaged_outputs():
    """Tell Snakemake to remake what its dates miss, and return the damaged outputs."""
    damaged = [str(each) for each in damaged_outputs(PLAN.out, PLAN.jobs, PLAN.guided)]
    for each in damaged:
        print(f"{each} is damaged, so it is made again.", file=sys.stderr)
    workflow.dag.forcefiles.update(damaged)
    workflow.dag.forcefiles.update(map(str, outputs_made_elsewhere(PLAN.out, CONFIG)))
    workflow.dag.forcefiles.update([result("axes/found.json")] * SEARCHES_AGAIN)
    return damaged


def check_for_damage(wildcards):
    """This is a target's input, so that it runs when Snakemake's plan exists but is not final."""
    force_damaged_outputs()
    return []


def planned(*rule_names):
    return [job for job in workflow.dag.needrun_jobs() if job.name in rule_names]


def note_the_release():
    if not all(job.name.startswith("theory") for job in workflow.dag.needrun_jobs()):
        KEPT_WORK.save(PLAN.out)


def set_the_axes_aside():
    """Copy the fitted axes before Snakemake deletes them, so that their job can keep them."""
    if SEARCHES_AGAIN or not planned("discover"):
        forget_the_earlier_axes()
    elif (found := Path(result("axes/found.json"))).exists():
        shutil.copy2(found, result(EARLIER_AXES))


def forget_the_earlier_axes():
    Path(result(EARLIER_AXES)).unlink(missing_ok=True)


def guard_trained_models():
    if os.environ.get(ONLY_SEARCHES) and planned("train", "fit_guide"):
        stop(
            f"This would train the models in {PLAN.out.resolve()} again, which `unbraid discover` "
            "never does. Give --out a new folder, or use `unbraid run`."
        )


def check_names():
    """Record which axes the names are for, so that they are refused if a new search finds others."""
    found, partition = Path(result("axes/found.json")), Path(result(PARTITION))
    is_whole = found.exists() and str(found) not in force_damaged_outputs()
    try:
        if planned("publish_axes") and is_whole:
            naming.check_names(
                without_added_axes(Axes.load(found)), CONFIG["axes"], Path(NAMED_AXES)
            )
        if not flat.flat_namings(CONFIG["axes"]):
            Path(NAMED_PARTITION).unlink(missing_ok=True)
        elif partition.exists() and not planned("assign"):
            flat.names_of_codes(partition, CONFIG["axes"], Path(NAMED_PARTITION))
    except UserError as error:
        stop(error)


def prepare_sampler():
    """Here, since a cluster's jobs may have no network."""
    if planned(
        "prepare",
        "choose_length",
        "sample_shard",
        "generate",
        "generate_base",
        "steer",
        "steer_rivals",
    ):
        engine = "vLLM" if PLAN.vllm else "transformers"
        print(f"Sampling with {engine}: {PLAN.why_this_sampler}.", file=sys.stderr)
        if PLAN.vllm:
            try:
                vllm_python(PLAN.vllm["python"], PLAN.vllm["requirements"])
            except UserError as error:
                stop(error)


def announce_the_stages():
    STARTED.touch()
    jobs = [job for job in workflow.dag.needrun_jobs() if "job" in job.params.keys()]
    if STAGE_LINES:
        lines = {
            job.name: job.rule.docstring.partition(". ")[0].rstrip(".") for job in jobs
        }
        STAGE_LINES.expect(lines, len(jobs))


def note_any_cluster():
    if workflow.non_local_exec:
        USED_A_CLUSTER.touch()


def point_to_the_report():
    page = Path(result("report.html")).absolute()
    if page.exists() and page.stat().st_mtime >= BEGAN:
        if not PLAN.jobs:
            print(Path(result("axes/summary.txt")).read_text(), file=sys.stderr)
        print(f"The report is {page}", file=sys.stderr)


def repeat_errors():
    """Put the causes last on the terminal, below Snakemake's account of the failed commands."""
    for cause in causes_of_failure(Path(result("logs")).absolute(), BEGAN):
        print(cause, file=sys.stderr)
