"""The callback, in TRL's real GRPOTrainer."""

import json
import os
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import polars as pl
import pytest
import torch
from grpo.training import brackets, trainer_for
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import TrainerCallback

import unbraid


def watched(out, steps, axes=None, resume=None, fit_after=5, **settings):
    trainer = trainer_for(out, steps, **settings)
    trainer.add_callback(unbraid.StrategyCallback(trainer, axes, fit_after=fit_after))
    trainer.train(resume)
    return trainer


def rollouts_in(out):
    files = sorted((out / "unbraid/rollouts").glob("step_*"))
    return pl.concat(map(pl.read_ndjson, files), how="diagonal_relaxed").unnest("rewards")


def key_of_the_brackets(run):
    logs = run[1].state.log_history[-2]
    prefix = "unbraid/advantage/brackets/"
    (key,) = (e.removeprefix(prefix) for e in logs if e.startswith(prefix) and logs[e] == 1)
    return key


def advantages_logged(trainer, key):
    """At the first step, by the names of the rewards."""
    logs, prefix = trainer.state.log_history[0], "unbraid/advantage/"
    own = (e for e in logs if e.startswith(prefix) and e.endswith(key))
    return {e.removeprefix(prefix).removesuffix(f"/{key}"): logs[e] for e in own}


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
    of_the_whole_table = ["share", "responses", "without_value"]
    before = unbraid.load_axes(folder / "found").axes.drop(of_the_whole_table)
    found = unbraid.discover(folder / "rollouts", out=folder / "found")
    assert found.axes.drop(of_the_whole_table).head(len(before)).equals(before)
    assert found.comparison.shares["level"].max() == 8


def test_saved_axes_serve_from_the_first_step_and_each_batch_counts_once(run, tmp_path):
    settings = {"gradient_accumulation_steps": 2, "steps_per_generation": 4, "eval_steps": 1}
    settings |= {"per_device_train_batch_size": 12, "per_device_eval_batch_size": 6}
    trainer = watched(tmp_path, 4, run[0] / "unbraid/found", eval_strategy="steps", **settings)
    rollouts = rollouts_in(tmp_path)
    assert rollouts["step"].to_list() == [1] * 48 + [3] * 48
    assert_logs_the_brackets(trainer.state.log_history, rollouts, 1)
    assert_logs_the_brackets(trainer.state.log_history, rollouts, 3)


def has(sign, completions, **_):
    return [float(sign in each) for each in completions]


def test_each_reward_counts_by_its_weight_whatever_its_name(run, tmp_path):
    rewards = [brackets, partial(has, "("), partial(has, "ans")]
    rewards += [lambda completions, **_: has("(", completions)]
    rewards += [lambda completions, **_: [each or None for each in has("(", completions)]]
    how = {"rewards": rewards, "reward_weights": [-3, 0.5, 1, 0, 2]}
    trainer, key = watched(tmp_path, 4, run[0] / "unbraid/found", **how), key_of_the_brackets(run)
    paid = {"brackets": -3, "has_2": 0.5, "has_3": 0, "lambda_5": 2}
    assert advantages_logged(trainer, key) == paid
    logs, first = trainer.state.log_history[0], rollouts_in(tmp_path).filter(step=1)
    assert logs[f"unbraid/net_advantage/{key}"] < -1
    assert first[list(paid)].sum_horizontal().mean() == pytest.approx(logs["reward"])
    as_given = first["unweighted_rewards"].struct.field("lambda_4")
    assert 0 < as_given.mean() == pytest.approx(logs["rewards/lambda_4/mean"])

    how = {"scores": "rewards", "define": {"brackets": r"\("}}
    found = unbraid.discover(tmp_path / "unbraid/rollouts", **how)
    axis = found.axes.filter(axis_name="brackets")["axis"][0]
    rows = found.payoff.filter(metric="advantage", prompts="all", axis=axis, axis_value=1)
    assert dict(rows["score", "value"].rows()) == {f"rewards.{k}": e for k, e in paid.items()}


def test_a_missing_reward_pays_nothing_where_each_is_normalised_alone(run, tmp_path):
    rewards = [brackets, lambda completions, **_: [e or None for e in has("(", completions)]]
    how = {"reward_weights": [-1, 5], "multi_objective_aggregation": "normalize_then_sum"}
    trainer = watched(tmp_path, 1, run[0] / "unbraid/found", rewards=rewards, **how)
    assert advantages_logged(trainer, key := key_of_the_brackets(run)) == {"brackets": -1}
    assert trainer.state.log_history[0][f"unbraid/net_advantage/{key}"] < 0


def by_task(task, **_):
    return list(map(float, task))


def image(n):
    return {"type": "image", "image": Image.new("L", (1, 1), n)}


LOGGED_AS = {
    "the same": lambda n: "Solve it.",
    "empty": lambda n: "",
    "an empty turn": lambda n: [{"role": "user", "content": ""}],
    "no user": lambda n: [{"role": "system", "content": f"Task {n // 6}"}],
    "an image": lambda n: [{"role": "user", "content": [image(n // 6)]}],
    "one for each rollout": lambda n: f"The environment drew {n}.",
}


@pytest.mark.parametrize("kind", LOGGED_AS)
def test_a_group_is_its_place_in_the_batch_whatever_its_prompt(run, tmp_path, kind):
    rows = [{"prompt": f"solve:{a}x+{a * 2}={a * 5}\n", "task": a} for a in range(2, 10)]
    trainer = trainer_for(tmp_path, 1, [brackets, by_task], rows)

    class Relabelling(TrainerCallback):
        """The model takes no images or chats, so these come in where the trainer keeps them."""

        def on_step_end(self, *_, **__):
            trainer._logs["prompt"].extend(map(LOGGED_AS[kind], range(48)))

    trainer.add_callback(Relabelling())
    trainer.add_callback(unbraid.StrategyCallback(trainer, run[0] / "unbraid/found"))
    trainer.train()
    # Within a group the task's reward is constant. Across groups it would seem to pay.
    assert advantages_logged(trainer, key_of_the_brackets(run)) == {"brackets": 1, "by_task": 0}
    read = unbraid.load_axes(run[0] / "unbraid/found").apply(tmp_path / "unbraid/rollouts")
    groups = read.filter(axis=0)["prompt_id"].rle().struct.unnest()
    assert groups["len"].to_list() == [6] * 8 and groups["value"].n_unique() == 8


def test_a_batch_that_a_resumed_run_generates_again_counts_once(tmp_path):
    how = {"num_iterations": 2, "per_device_train_batch_size": 6}
    watched(tmp_path, 1, save_strategy="steps", save_steps=1, **how)
    watched(tmp_path, 3, resume=str(tmp_path / "checkpoint-1"), **how)
    rollouts = rollouts_in(tmp_path)
    assert rollouts["step"].to_list() == [1] * 6 + [3] * 6 and rollouts["prompt"].n_unique() == 2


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
    assert set(rollouts.group_by("step", "prompt").len()["len"]) == {6}
    assert_logs_the_brackets(json.loads((tmp_path / "history.json").read_text()), rollouts, 6)


def test_another_trainer_is_refused():
    with pytest.raises(unbraid.UserError, match="GRPOTrainer"):
        unbraid.StrategyCallback(object())
