"""Give a verdict on each response of one table. The default verifier is the benchmark's."""

import os
from pathlib import Path

from unbraid.analysis.judging import judge_responses
from unbraid.research.benchmark.traces import verdict
from unbraid.settings.schema import Verifier
from unbraid.storage.frames import Table


def run(responses: Path, prompts: Path, out: Path, scratch: Path, *, verifier: Verifier) -> None:
    workers = int(os.environ.get("OMP_NUM_THREADS", "1"))
    judge_responses(Table(responses), Table(prompts), verifier, workers, out, scratch, verdict)
