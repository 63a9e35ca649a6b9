"""`unbraid run` from the wheel, as a user would: look first, name, get killed, resume and steer."""

import copy
import os
import re
import shutil
import signal
import zipfile

import polars as pl
import pytest
from checkout import python, start_python, wait_for
from support import ROOT

import unbraid
from unbraid.research.benchmark.traces import draw_prompts, label

MODEL = ROOT / "results/published/full/base"
PROMPTS = draw_prompts("grid", {"largest": 9, "fewest_moves": 2, "most_moves": 4}, 150, seed=0)
SETTINGS = ["assign.most_codes=4", "train.learning_rate=3e-3", "evaluate.bootstrap=100"]
SETTINGS += [
    "compute.checkpoint_seconds=0.3",
    "evaluate.probes=false",
    "generate.scored_samples=64",
]
SETTINGS += ["sample.max_new_tokens=32"]
SETTINGS += ["assign.halvings=2", "assign.restarts_in_a_half=2", "steering.vector_scales=[4]"]
SETTINGS += ["steering.rivals=true"]


class Installed:
    def __init__(self, folder):
        self.site, self.work = folder / "site packages", folder / "my work"
        self.out = self.work / "my run"
        self.work.mkdir()
        build = ["-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
        python(*build, folder=ROOT, path=ROOT / "src")
        zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(self.site)
        self.shipped = set(self.site.rglob("*"))

    def run(self, *arguments, verb="run", how=python, **options):
        command = ["-m", "unbraid", verb, "--out", "my run", "--cores", 1, *arguments]
        return how(*command, folder=self.work, path=self.site, **options)

    def snakemake(self, *arguments, **options):
        """What `run` calls, without the seconds that its checks take."""
        snakefile = self.site / "unbraid/pipeline/Snakefile"
        command = ["-m", "snakemake", "-s", snakefile, "--configfile", "config.yaml", "-c1"]
        return python(*command, *arguments, folder=self.out, path=self.site, **options)

    def planned(self, *settings):
        output = self.snakemake("--dry-run", "--config", *settings)
        return set(re.findall(r"log: logs/(\w+)", output))


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    user = Installed(tmp_path_factory.mktemp("user"))
    pl.DataFrame({"Prompt": PROMPTS}).write_csv(user.work / "my prompts.csv")
    (user.work / "mine.py").write_text("from unbraid.research.benchmark.traces import label\n")
    inputs = ["--model", MODEL, "--prompts", "my prompts.csv"]
    user.preview = user.run(*inputs, *(f"--set={each}" for each in SETTINGS), verb="discover")
    user.trained_in_preview = (user.out / "models").exists()

    config = user.out / "config.yaml"
    config.write_text(
        config.read_text().replace("axes: {}", "axes: {default: {code: {1: x}}} # mine")
    )
    names = ["--set", "axes.default.code={0: <b>no</b>, 1: one}", "--labeller", "mine.py:label"]
    names += ["--variant", "warm_start"]
    process = user.run(*names, how=start_python)
    wait_for("checkpoint after", user.out / "logs/train.warm_start.0.log", process)
    os.killpg(process.pid, signal.SIGSTOP)
    user.second_run = user.run(fails=True)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    user.resumed = user.run()
    return user


def test_a_search_shows_the_flat_partition_as_an_axis_and_trains_nothing(user):
    assert user.preview.index("Estimated time") < user.preview.index("Sampling with transformers")
    assert re.search(r"\d\. code: (.* 3\d%( / )?){3}.*\(partition\)", user.preview), user.preview
    assert not user.trained_in_preview
    assert "Search for axes" not in user.resumed


def test_a_live_run_keeps_its_lock_and_a_dead_one_is_resumed(user):
    assert "is still going" in user.second_run
    assert "It has been cleared" in user.resumed
    assert "[train.warm_start.0] Resuming." in user.resumed
    assert "[sample_shard" not in user.resumed


def test_the_config_keeps_what_was_given_and_the_users_comments(user):
    text = (user.out / "config.yaml").read_text()
    assert "# mine" in text and "<b>no</b>" in text and "most_codes: 4" in text


def test_the_flat_partition_has_one_number_in_the_tables_the_page_and_the_model(user):
    (number,) = set(pl.read_parquet(user.out / "axes.parquet").filter(axis_name="code")["axis"])
    assert number > 0 and set(pl.read_csv(user.out / "steering.csv")["axis"]) == {number}
    assert f"(axis {number})" in (user.out / "report.html").read_text()
    assert unbraid.load(user.out).route(PROMPTS[0], axis=number).probs.shape == (1, 3)


def test_a_name_steers_like_its_number(user):
    model = unbraid.load(user.out)
    assert model.names == {"default": ["<b>no</b>", "one", None]}
    responses = model.generate(PROMPTS[:20], strategy="one", seed=0)
    assert responses == model.generate(PROMPTS[:20], strategy=1, seed=0)
    strategies = [label(*pair) for pair in zip(PROMPTS, responses, strict=False)]
    assert max(map(strategies.count, filter(None, strategies))) >= 15
    command = ["generate", "my run", "--prompt", PROMPTS[0], "--strategy", "one", "--seed", 0]
    assert (
        python("-m", "unbraid", *command, folder=user.work, path=user.site).split() == responses[:1]
    )


def test_the_report_has_the_evidence_and_the_labellers_metrics(user):
    metrics = pl.read_csv(user.out / "metrics.csv").filter(variant="warm_start", group="all")
    value = dict(metrics.select("metric", "value").rows())
    assert value["consistency"] > value["consistency_chance"] + 0.2
    assert value["strategies"] == 3
    page = (user.out / "report.html").read_text()
    assert "forced opening" in page and "Figure: information" in page
    assert "&lt;b&gt;no" in page and "<b>" not in page


def test_a_new_name_trains_nothing_but_a_merge_does(user):
    renamed = {"finish_model", "steer_rivals", "evaluate_steering", "report"}
    renamed |= {"publish_axes"}
    assert user.planned("axes={default: {code: {2: two}}}") == renamed
    assert {"regroup", "train"} <= user.planned("axes={default: {code: {2: one}}}")
    assert "train" in user.planned("axes={default: {code: {2: two}}}", "train={steps: 9}")


def test_a_mistake_in_the_names_or_in_vllms_settings_costs_no_work(user):
    assert "it has 3 values" in user.run("--set", "axes.default.code={7: x}", fails=True)
    wrong = ["sampler=vllm", "vllm={python: /no/such/python}"]
    assert "no program '/no/such/python'" in user.snakemake("--config", *wrong, fails=True)
    assert "Nothing to be done" in user.snakemake()


def test_weights_are_readable_by_others_and_made_again_if_cut_short(user):
    weights = user.out / "models/warm_start/0/latent.safetensors"
    assert weights.stat().st_mode == (user.out / "config.yaml").stat().st_mode
    whole, then = weights.read_bytes(), weights.stat()
    weights.write_bytes(whole[:-9])
    try:
        assert {"train", "finish_model"} <= user.planned("seed=0")
    finally:
        weights.write_bytes(whole)
        os.utime(weights, ns=(then.st_atime_ns, then.st_mtime_ns))


def test_an_upgrade_redoes_what_is_cheap_and_keeps_samples_and_models(user, tmp_path):
    new = copy.copy(user)
    new.site = shutil.copytree(user.site, tmp_path / "site")
    new.out = shutil.copytree(user.out, tmp_path / "run")
    for name in ("seeds.py", "storage/tables.py"):  # which every stage uses
        with (new.site / "unbraid" / name).open("a") as file:
            file.write("EDITED = True\n")
    planned = new.planned("seed=0")
    assert {"publish_axes", "evaluate", "finish_model", "report"} <= planned
    assert planned.isdisjoint({"sample_shard", "score_shard", "assign", "train", "generate"})
    assert "discover" not in planned and "discover" in new.planned("discover={most_axes: 3}")
    assert "train" in new.planned("train={steps: 9}")


def test_nothing_is_written_where_the_wheel_is_installed(user):
    assert {p for p in user.site.rglob("*") if "__pycache__" not in p.parts} == user.shipped
