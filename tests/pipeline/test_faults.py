"""Stages that are killed, or starved, or given the wrong files."""

import logging
import os
import shutil
import signal
from itertools import count

import pytest
import torch
from checkout import python, start_python, wait_for
from safetensors.torch import load_file, save_file
from support import ROOT

from unbraid.errors import UserError
from unbraid.model.features import stored as stored_features
from unbraid.pipeline.job import _known_cause
from unbraid.storage.tables import read_rows, read_table, write_table

SOURCE = ROOT / "src"


class Killed(BaseException):
    pass


def kill_at_write(monkeypatch, number):
    """Just before that file would have become visible."""
    writes, fsync = count(1), os.fsync

    def fsync_or_die(descriptor):
        if next(writes) == number:
            raise Killed
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync_or_die)


@pytest.mark.parametrize(
    ("stage", "write"),
    [
        ("sample_shard", 3),
        ("score_shard", 2),
        ("features", 2),
        ("assign", 6),
        ("train", 9),
        ("train", 22),
        ("generate", 2),
        ("generate", 8),
        ("generate_base", 2),
        ("fit_base", 3),
        ("fit_base", 7),
    ],
)
def test_a_stage_goes_on_to_the_same_bytes(pipeline, stage, write, tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as patch, pytest.raises(Killed):
        kill_at_write(patch, write)
        pipeline.run(stage, tmp_path / "job")
    with caplog.at_level(logging.INFO):
        pipeline.run(stage, tmp_path / "job")
    assert "Resuming." in caplog.text
    pipeline.assert_undisturbed(stage, tmp_path / "job")
    assert not any((tmp_path / ".scratch").iterdir())


def test_sigterm_writes_a_checkpoint(pipeline, tmp_path):
    command = pipeline.command("train", tmp_path / "job", compute={"checkpoint_seconds": 999})
    process = start_python(*command, folder=tmp_path, path=SOURCE)
    wait_for("step 2:", command[-1], process)
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    assert "Stopped after step" in command[-1].read_text()
    pipeline.run("train", tmp_path / "job")
    pipeline.assert_undisturbed("train", tmp_path / "job")


@pytest.mark.parametrize("change", ["setting", "input"])
def test_a_changed_job_starts_afresh(pipeline, change, tmp_path, monkeypatch, caplog):
    assigned = read_rows(pipeline.folder / "assign/head", "assignments")
    write_table(tmp_path / "few", "assignments", assigned[:50], {})
    with monkeypatch.context() as patch, pytest.raises(Killed):
        kill_at_write(patch, 9)
        other = (
            {"seed": 1} if change == "setting" else {"inputs": {"assignments": tmp_path / "few"}}
        )
        pipeline.run("train", tmp_path / "job", **other)
    with caplog.at_level(logging.INFO):
        pipeline.run("train", tmp_path / "job")
    assert "starts afresh" in caplog.text
    pipeline.assert_undisturbed("train", tmp_path / "job")


@pytest.mark.parametrize(
    ("stage", "name"), [("sample_shard", "samples"), ("score_shard", "reference")]
)
@pytest.mark.parametrize("shards", [2, 4])
def test_shards_change_no_row(pipeline, stage, name, shards, tmp_path):
    rows = []
    for shard in range(shards):
        pipeline.run(stage, tmp_path / str(shard), compute={"shards": shards}, shard=shard)
        rows += read_rows(tmp_path / str(shard) / "out", name)
    assert rows == read_rows(pipeline.folder / stage / "out", name)


def test_two_processes_train_as_one_does(pipeline, tmp_path):
    command = pipeline.command("train", tmp_path / "job", compute={"processes": 2})
    python(*command, folder=tmp_path, path=SOURCE)
    two, one = tmp_path / "job", pipeline.folder / "train"
    curves = (
        read_table(each / "history", "history")["reconstruction"].to_pylist() for each in (two, one)
    )
    assert next(curves) == pytest.approx(next(curves), rel=2e-3)
    weights = (load_file(each / "out/latent.safetensors") for each in (two, one))
    torch.testing.assert_close(*weights, atol=2e-3, rtol=0)


def test_a_full_disk_is_named_and_leaves_no_half_file(pipeline, tmp_path):
    # A limit on the size of files fails writes as a full disk does, and needs no mount.
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (20000, 20000))"
    program = f"{limit}; from unbraid.cli import main; main()"
    command = pipeline.command("train", tmp_path / "job")[2:]
    output = python("-c", program, *command, folder=tmp_path, path=SOURCE, fails=True)
    assert "The disk or its quota is full" in output
    assert not any((tmp_path / "job").iterdir())
    pipeline.run("train", tmp_path / "job")
    pipeline.assert_undisturbed("train", tmp_path / "job")


def test_running_out_of_memory_is_named(pipeline, tmp_path, monkeypatch):
    monkeypatch.setattr(
        stored_features, "read_features", lambda *_: torch.empty(2**60, dtype=torch.uint8)
    )
    with pytest.raises(RuntimeError) as failure:
        pipeline.run("features", tmp_path / "job")
    assert "Lower compute.tokens_per_pass" in _known_cause(failure.value)
    assert _known_cause(KeyError("anything else")) is None


@pytest.mark.parametrize("stage", ["score_shard", "features", "train"])
@pytest.mark.parametrize("changed", ["weights", "tokenizer"])
def test_samples_of_another_model_are_refused(pipeline, stage, changed, tmp_path):
    other = shutil.copytree(pipeline.folder / "base", tmp_path / "other")
    if changed == "weights":
        weights = load_file(other / "model.safetensors")
        save_file(
            {name: 1.01 * each for name, each in weights.items()}, other / "model.safetensors"
        )
    else:
        file = other / "tokenizer.json"
        file.write_text(file.read_text().replace('"grid"', '"maze"'))
    with pytest.raises(UserError, match="another model or tokenizer"):
        pipeline.run(stage, tmp_path / "job", inputs={"base": other})


def test_curves_reach_tensorboard_and_weights_and_biases(pipeline, tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    tracking, folder = {"tensorboard": True, "wandb_project": "mine"}, tmp_path / "curves"
    pipeline.run("train", tmp_path / "job", tracking=tracking, curves_folder=str(folder))
    kl = [event.value for event in EventAccumulator(str(folder)).Reload().Scalars("kl")]
    assert kl == pytest.approx(read_table(tmp_path / "job/history", "history")["kl"].to_pylist())
    assert next(folder.rglob("*.wandb")).read_bytes().count(b"base_reconstruction") >= len(kl)
