"""`make test-slurm` runs these."""

import re
import subprocess
import sys

import polars as pl
import pytest
from checkout import SMOKE, Checkout, start_python, wait_for

from unbraid.errors import UserError
from unbraid.library.lock import LOCKS, USED_A_CLUSTER, clear_dead_lock

# Without an accounting database there is no sacct, and there are no accounts.
CLUSTER = ["--profile", "workflow/profiles/slurm", "--slurm-status-command", "squeue"]
CLUSTER += ["--slurm-no-account", "--slurm-init-seconds-before-status-checks", "2"]
CLUSTER += ["--seconds-between-status-checks", "2"]
STEPS = 400


def slurm_says(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_smoke_runs_and_a_cancelled_training_job_resumes(slurm, tmp_path, monkeypatch):
    # The node claims more cores than it may have, and threads that spin would starve one another.
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    checkout = Checkout(tmp_path / "clone")
    changes = ["--config", f"variants={{elbo: {{steps: {STEPS}}}}}", "compute={shards: 2}"]
    where = {"folder": checkout.folder, "path": checkout.folder / "src"}
    snakemake = start_python("-m", "snakemake", *SMOKE, *CLUSTER, *changes, **where)
    results = checkout.folder / "results/smoke"
    log = results / "logs/train.elbo.0.log"
    try:
        wait_for("step 20:", log, snakemake)
        jobs = slurm_says("squeue", "--noheader", "--format", "%A %m %l %k").splitlines()
        ((job, memory, limit, _),) = (
            line.split() for line in jobs if "train" in line and "elbo" in line
        )
        slurm_says("scancel", job)
        assert snakemake.wait(1800) == 0, (checkout.folder / "output.txt").read_text()
    finally:
        snakemake.kill()

    assert (memory, limit) == ("16000M", "4:00:00")
    assert (checkout.folder / USED_A_CLUSTER).exists()
    assert "Resuming." in log.read_text()
    assert int(re.search(r"step (\d+):", log.read_text())[1]) > 20
    history = pl.read_parquet(results / "jobs/elbo/0/history.parquet")
    assert history["step"].to_list() == list(range(1, STEPS + 1))
    assert (results / "report.html").exists()


def test_a_queued_job_keeps_its_runs_lock(slurm, tmp_path):
    (tmp_path / LOCKS).mkdir(parents=True)
    (tmp_path / LOCKS / "0.output.lock").touch()
    (tmp_path / USED_A_CLUSTER).touch()
    job = slurm_says("sbatch", "--parsable", "--hold", "--wrap", "true", cwd=tmp_path).strip()
    with pytest.raises(UserError, match=f"scancel {job}"):
        clear_dead_lock(tmp_path)
    slurm_says("scancel", job)
    clear_dead_lock(tmp_path)
    assert not (tmp_path / LOCKS).exists()


def test_a_machine_with_a_slurm_of_its_own_is_left_alone(slurm):
    command = ["-m", "pytest", "-k", "queued", __file__]
    refusal = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert refusal.returncode == 1
    assert "has a SLURM configuration of its own" in refusal.stdout
    assert "idle" in slurm_says("sinfo")
