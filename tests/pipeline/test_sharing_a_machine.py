import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest
from support import CONFIG, SMOL

from unbraid.errors import UserError
from unbraid.library import lock
from unbraid.model.engines import gpus
from unbraid.pipeline import plan
from unbraid.pipeline.stages import generate


@pytest.fixture
def three_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv(gpus.VISIBLE, "4,5,7")
    gpus.visible_gpus.cache_clear()
    yield
    gpus.visible_gpus.cache_clear()


def test_jobs_get_gpus_of_their_own_and_wait_for_one(three_gpus, monkeypatch):
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(gpus.own_gpus(2, 1))
        assert os.environ[gpus.VISIBLE] == "4,5"
        second.enter_context(gpus.own_gpus(1, 1))
        assert os.environ[gpus.VISIBLE] == "7"
        monkeypatch.setattr(gpus.time, "sleep", lambda _: second.close())
        with gpus.own_gpus(1, 1):
            assert os.environ[gpus.VISIBLE] == "7"


def test_a_job_that_could_never_start_is_refused(three_gpus):
    with pytest.raises(UserError, match="needs 4 GPUs, and 3"), gpus.own_gpus(4, 1):
        pass


@pytest.mark.parametrize(
    ("visible", "model", "device", "uses_vllm"),
    [
        (["0"], SMOL, "auto", True),
        ([], SMOL, "auto", False),
        (["0"], SMOL, "cpu", False),
        (["0"], None, "auto", False),
    ],
)
def test_auto_takes_vllm_on_a_cuda_machine(visible, model, device, uses_vllm, monkeypatch):
    monkeypatch.setattr(plan, "visible_gpus", lambda: visible)
    changes = {
        "base": CONFIG["base"] | {"model": model},
        "compute": CONFIG["compute"] | {"device": device},
    }
    assert (plan.Plan(CONFIG | changes).vllm is not None) == uses_vllm


def test_a_lock_is_cleared_only_when_the_last_job_is_gone(tmp_path, monkeypatch):
    (tmp_path / lock.LOCKS).mkdir(parents=True)
    (tmp_path / lock.LOCKS / "0.output.lock").touch()
    program = "from unbraid.library.lock import *; mark_as_running(Path.cwd()); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", program], cwd=tmp_path, **pipes) as orphan:
        orphan.stdout.readline()
        with pytest.raises(UserError, match="still going"):
            lock.clear_dead_lock(tmp_path)
        orphan.kill()
    (tmp_path / lock.USED_A_CLUSTER).touch()
    monkeypatch.setattr(lock, "_cluster_jobs", lambda _: ["12", "13"])
    with pytest.raises(UserError, match="scancel 12 13"):
        lock.clear_dead_lock(tmp_path)
    monkeypatch.setattr(lock, "_cluster_jobs", lambda _: [])
    lock.clear_dead_lock(tmp_path)
    assert not (tmp_path / lock.LOCKS).exists()


@pytest.mark.parametrize(
    ("model", "device", "gpus", "taken"),
    [(None, "auto", 0, "cpu"), (None, "cuda", 1, "cuda"), ("some/model", "auto", 1, "auto")],
)
def test_jobs_take_no_gpu_that_the_plan_did_not_count(model, device, gpus, taken):
    base, compute = CONFIG["base"] | {"model": model}, CONFIG["compute"] | {"device": device}
    made = plan.Plan(CONFIG | {"base": base, "compute": compute})
    assert (made.gpus(), made.compute["device"]) == (gpus, taken)


def test_generate_needs_the_model_no_more_once_vllm_may_start(pipeline, tmp_path, monkeypatch):
    def forbid_passes(model):
        model.prior = model.posterior = model.token_losses = None
        offload.append(model)

    offload = []
    monkeypatch.setattr(generate, "offload", forbid_passes)
    monkeypatch.setattr(generate, "vllm_engine", lambda *_: None)
    pipeline.run("generate", tmp_path / "out", vllm=CONFIG["vllm"])
    assert offload
    pipeline.assert_undisturbed("generate", tmp_path / "out")
