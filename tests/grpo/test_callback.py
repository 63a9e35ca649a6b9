"""The callback, in TRL's real GRPOTrainer."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import torch
from grpo.training import trainer_for
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import unbraid


def watched(out, steps, axes=None, resume=None, fit_after=5, **settings):
    trainer = trainer_for(out, steps, **settings)
    trainer.add_callback(unbraid.StrategyCallback(trainer, axes, fit_after=fit_after))
    trainer.train(resume)
    return trainer


def rollouts_in(out):
    files = sorted((out / "unbraid/rollouts").glob("step_*"))
    return pl.concat(map(pl.read_ndjson, files), how="vertical_relaxed").unnest("rewards")


def assert_logs_the_brackets(history, rollouts, step):
    """Some value has the share of the responses with brackets, and the whole of their reward."""
    (logs,) = (each for each in history if each["step"] == step and "loss" in each)
    prefix = "unbraid/advantage/brackets/"
    (key,) = (e.removeprefix(prefix) for e in logs if e.startswith(prefix) and logs[e] == 1)
    assert logs[f"unbraid/share/{key}"] == pytest.approx(logs["rewards/brackets/mean"])
    assert logs[f"unbraid/share/{key}"] == pytest.approx(
        rollouts.filter(step=step)["brackets"].mean()
    )
    assert logs[f"unbraid/advantage/sometimes/{key}"] == 0


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return out, watched(out, 8, report_to="tensorboard", save_strategy="steps", save_steps=6)


def test_it_fits_axes_and_logs_them_to_the_trainers_logger(run):
    out, trainer = run
    history = trainer.state.log_history
    assert [e["step"] for e in history if any(k.startswith("unbraid/") for k in e)] == [5, 6, 7, 8]
    assert_logs_the_brackets(history, rollouts_in(out), 7)
    (events,) = out.rglob("events.out.*")
    tags = EventAccumulator(str(events)).Reload().Tags()["scalars"]
    assert any(each.startswith("train/unbraid/share/") for each in tags)


def test_it_changes_no_reward_and_no_weight(run, tmp_path):
    plain = trainer_for(tmp_path, 8)
    plain.train()
    for ours, theirs in zip(run[1].state.log_history[:-1], plain.state.log_history, strict=False):
        assert ours["reward"] == theirs["reward"]
    assert all(map(torch.equal, run[1].model.parameters(), plain.model.parameters()))


def test_the_command_goes_on_with_its_axes(run, tmp_path):
    folder = run[0] / "unbraid"
    before = unbraid.load_axes(folder / "found").axes
    found = unbraid.discover(folder / "rollouts", out=folder / "found")
    assert found.axes.head(len(before)).equals(before)
    assert found.comparison.shares["level"].max() == 8


def test_saved_axes_serve_from_the_first_step_and_each_batch_counts_once(run, tmp_path):
    settings = {"gradient_accumulation_steps": 2, "steps_per_generation": 4, "eval_steps": 1}
    settings |= {"per_device_train_batch_size": 12, "per_device_eval_batch_size": 6}
    trainer = watched(tmp_path, 4, run[0] / "unbraid/found", eval_strategy="steps", **settings)
    rollouts = rollouts_in(tmp_path)
    assert rollouts["step"].to_list() == [1] * 48 + [3] * 48
    assert_logs_the_brackets(trainer.state.log_history, rollouts, 1)
    assert_logs_the_brackets(trainer.state.log_history, rollouts, 3)


def test_a_resumed_run_keeps_its_axes_and_a_new_one_loses_nothing(run):
    out, _ = run
    resumed = watched(out, 7, resume=str(out / "checkpoint-6"), fit_after=100)
    assert rollouts_in(out)["step"].unique().to_list() == [*range(1, 8)]
    assert_logs_the_brackets(resumed.state.log_history, rollouts_in(out), 7)
    watched(out, 1)
    assert len(rollouts_in(out)) == 48 and len(list(out.glob("unbraid.1/rollouts/step_*"))) == 7


def test_training_goes_on_when_nothing_can_be_fitted_or_saved(tmp_path, caplog):
    trainer = watched(tmp_path / "early", 2, fit_after=1, per_device_train_batch_size=6)
    assert trainer.state.global_step == 2 and "the next try is at step 4" in caplog.text
    trainer = trainer_for(tmp_path / "full", 1)
    trainer.add_callback(unbraid.StrategyCallback(trainer))
    trainer.reward_funcs[1] = lambda prompts, **_: [
        (tmp_path / "full/unbraid").touch() or 1.0 for _ in prompts
    ]
    trainer.train()
    assert trainer.state.global_step == 1 and "leaves out this step" in caplog.text


def test_two_processes_log_whole_groups(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    subprocess.run(
        [*launch, Path(__file__).with_name("training.py"), tmp_path],
        check=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    rollouts = rollouts_in(tmp_path)
    assert len(rollouts) == 6 * 42
    assert set(rollouts.group_by("step", "prompt").len()["len"] % 6) == {0}
    assert_logs_the_brackets(json.loads((tmp_path / "history.json").read_text()), rollouts, 6)


def test_another_trainer_is_refused():
    with pytest.raises(unbraid.UserError, match="GRPOTrainer"):
        unbraid.StrategyCallback(object())
