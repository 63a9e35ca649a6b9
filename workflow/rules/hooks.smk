# What happens before the first job and after the last. At the start, Snakemake has planned its
# jobs and deleted nothing yet.
#
# These are not rules with `ancient` outputs: while such a rule is due, Snakemake overlooks what has
# changed in the jobs after it, and when it fails, they are all redone.
import os
import sys
import time
from pathlib import Path

from unbraid.errors import UserError
from unbraid.orchestration.job import causes_of_failure
from unbraid.orchestration.lock import USED_A_CLUSTER
from unbraid.orchestration.upgrades import news_of_an_upgrade, record_release
from unbraid.engines.vllm_environment import vllm_python

STARTED = time.time()


def planned(*rule_names):
    return [job for job in workflow.dag.needrun_jobs() if job.name in rule_names]


def guard_against_upgrades():
    if all(job.name.startswith("theory") for job in workflow.dag.needrun_jobs()):
        return
    news, may_go_on = news_of_an_upgrade(PLAN.out, CONFIG["upgrade_to"])
    if not may_go_on:
        stop(news)
    if news:
        print(news, file=sys.stderr)
    record_release(PLAN.out)


def check_names():
    """Where the clusters are there already, a mistake stops the run before any job starts."""
    changing = {file for job in planned("assign") for file in job.output}
    for job in planned("name_codes"):
        if job.input.assignments not in changing:
            from unbraid.stages.name_codes import run

            clusters, nowhere = Path(job.input.assignments), Path(os.devnull)
            try:
                run(clusters, nowhere, codes=CONFIG["codes"], memo=NAMED_CLUSTERS)
            except UserError as error:
                stop(error)


def prepare_sampler():
    """Here, since a cluster's jobs may have no network."""
    if planned("prepare", "sample_shard", "generate", "generate_base"):
        engine = "vLLM" if PLAN.vllm else "transformers"
        print(f"Sampling with {engine}: {PLAN.why_this_sampler}.", file=sys.stderr)
        if PLAN.vllm:
            try:
                vllm_python(PLAN.vllm["python"], PLAN.vllm["requirements"])
            except UserError as error:
                stop(error)


def note_any_cluster():
    if workflow.non_local_exec:
        USED_A_CLUSTER.touch()


def point_to_the_report():
    page = Path(result("report.html")).absolute()
    if page.exists() and page.stat().st_mtime >= STARTED:
        print(f"The report is {page}", file=sys.stderr)


def repeat_errors():
    """Put the causes last on the terminal, below Snakemake's account of the failed commands."""
    for cause in causes_of_failure(Path(result("logs")).absolute(), STARTED):
        print(cause, file=sys.stderr)
