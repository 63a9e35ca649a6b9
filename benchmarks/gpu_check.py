"""`make gpu-check`: the model's stages on a GPU against the CPU, and then their speed.

It needs torch, transformers, peft, pyarrow and scikit-learn, and neither Snakemake nor a network.
`--small` runs the same on the CPU, in seconds.
"""

import argparse
import copy
import importlib
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "src"))

import guided_run
import plain
import torch
import transformers
import yaml
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, Qwen2Config

from unbraid.model.backbone.batches import Example, examples_of
from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.backbone.logits import score
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.backbone.step_reading import read_step_features
from unbraid.model.engines.interface import Ending, Request
from unbraid.model.engines.with_transformers import TransformersSampler
from unbraid.model.factorization import Factorization
from unbraid.model.folders.guides import load_model, save_head
from unbraid.model.guiding.fitting import Responses, fit_head
from unbraid.model.guiding.replay import marginal_kls
from unbraid.model.training.data import Draw
from unbraid.model.training.loop import add_gradients
from unbraid.model.training.objective import Step
from unbraid.settings.declaring import defaults_of
from unbraid.settings.schema import Config
from unbraid.storage.tables import (
    Row,
    read_rows,
    read_settings,
    read_table,
    write_manifest,
    write_table,
)

BASE = ROOT / "results/published/full/base"
DEFAULTS = defaults_of(Config) | yaml.safe_load((ROOT / "config.yaml").read_text())
# Hidden size, MLP size, layers, heads, key-value heads and vocabulary, as Qwen2.5 has them.
SHAPES = {"0.5B": (896, 4864, 24, 14, 2, 151936), "7B": (3584, 18944, 28, 28, 4, 152064)}
SMALL_SHAPES = {"tiny": (32, 64, 2, 2, 1, 64)}
# The most that a mean difference from the CPU's float32 may be. Most are in nats.
LIMITS = {"float32": 2e-3, "bfloat16": 0.1}
# A GPU draws other masks for dropout, and so fits another head.
LOOSER = {"guided: the same, fitted here": 0.1}
FEW = {"draws": 8, "scored_samples": 8, "importance_draws": 2}
TRAINED = {
    "warm_start": {"conditioner": "embedding_shift"},
    "hard_em": {"conditioner": "adapter_gates"},
    "global_token": {"conditioner": "layer_vectors", "latent": "gaussian_mixture"},
}


def settings_of(name: str, **changes: Any) -> dict[str, Any]:
    """Resolve a variant's settings by hand, since the config's own checks need pydantic."""
    row = dict(DEFAULTS["variants"][name])
    row = (settings_of(row.pop("like")) if "like" in row else DEFAULTS["train"]) | row | changes
    return {key: float(e) if key.endswith("learning_rate") else e for key, e in row.items()}


def stage(name: str, folder: Path, **arguments: Any) -> None:
    run = importlib.import_module(f"unbraid.pipeline.stages.{name}").run
    if "scratch" in run.__annotations__:
        arguments["scratch"] = Path(tempfile.mkdtemp(dir=folder))
    run(**arguments)


def run_stages(folder: Path, shared: Path, device: str, precision: str) -> dict[str, torch.Tensor]:
    """Run every stage on the CPU's files in `shared`, so that differences do not add up."""
    compute = DEFAULTS["compute"] | {"device": device, "precision": precision}
    samples, common = shared / "samples", {"base": BASE, "compute": compute}
    stage(
        "sample_shard", folder, prompts=shared / "prompts", out=folder / "samples", seed=0,
        sample=DEFAULTS["sample"] | {"per_prompt": 6}, shard=0, vllm=None, **common,
    )  # fmt: skip
    # Without the sampler's own scores, which the reference pass would take as they are.
    rows = read_rows(samples, "samples")
    write_table(folder / "unscored", "samples", rows, read_settings(samples, "samples"))
    stage(
        "score_shard", folder, samples=folder / "unscored", out=folder / "scores", shard=0, **common
    )
    stage("score", folder, samples=samples, shards=[folder / "scores"], out=folder / "reference")
    stage(
        "features", folder, samples=samples, out=folder / "features", most_prompts=99,
        feature_index=folder / "index", use_groups=True, **common,
    )  # fmt: skip
    codes = [row | {"code": hash(tuple(row["response_ids"][:3])) % 2} for row in rows]
    write_table(folder / "codes", "assignments", codes, {})
    own = read_table(folder / "samples", "samples")["response"].to_pylist()
    features = load_file(folder / "features")
    results = {
        "share of samples that differ": [
            e != row["response"] for e, row in zip(own, rows, strict=True)
        ],
        "surprisal": [
            each for row in read_rows(folder / "scores", "reference") for each in row["surprisal"]
        ],
        "features": features["states"].tolist(),
    }
    for name, changes in TRAINED.items():
        at = {each: folder / f"{name}.{each}" for each in ("out", "history", "snapshots")}
        stage(
            "train", folder, samples=samples, reference=shared / "reference", variant=name, seed=0,
            assignments=folder / "codes", use_groups=True, tracking=DEFAULTS["tracking"],
            training=settings_of(name, steps=3, batch_size=8, snapshots=0, **changes),
            curves_folder=str(folder), **at, **common,
        )  # fmt: skip
        outputs = ("out", "inferences", "snapshot_generations", "snapshot_inferences")
        made = {each: folder / f"{name}.generate.{each}" for each in outputs}
        stage(
            "generate", folder, samples=samples, factorization=shared / f"{name}.out", seed=0,
            snapshots=shared / f"{name}.snapshots", variant=name, labelled=False,
            generate=DEFAULTS["generate"] | FEW,
            max_new_tokens=8, vllm=None, **made, **common,
        )  # fmt: skip
        results[f"{name}: loss"] = read_table(at["history"], "history")[
            "reconstruction"
        ].to_pylist()[:1]
        results[f"{name}: marginal"] = read_table(made["inferences"], "inferences")[
            "log_marginal"
        ].to_pylist()
    results |= guided(folder, shared, codes, compute)
    return {name: torch.tensor(values, dtype=torch.float32) for name, values in results.items()}


def guided(folder: Path, shared: Path, rows: list[Row], compute: Any) -> dict[str, list[Any]]:
    """Read states and fit a head here. Then replay, and steer by, the head that the CPU fitted."""
    base, _ = load_base(BASE, Loading.of(compute))
    features = read_step_features(base, examples_of(rows), compute["tokens_per_pass"])
    responses = Responses(
        [torch.tensor(row["response_ids"]) for row in rows],
        [torch.arange(len(row["response_ids"])) for row in rows],
        StepFeatures.joined(features),
        torch.eye(2)[torch.tensor([[row["code"], 0] for row in rows])],
    )
    embeddings = base.get_input_embeddings().weight.detach()
    save_head(own := fit_head(responses, [2, 1], [False, False], embeddings, 0), folder)
    facts = {"codes": {"grid": [2]}, "leading": {"grid": 1}, "strengths": [2.0, 2.0]}
    write_manifest(folder, "factorization", settings_of("guided"), **facts)
    model, _ = load_model(shared, Loading.of(compute), BASE)
    requests = [Request(row["prompt_ids"], seed) for seed, row in enumerate(rows)]
    guide = model.condition(torch.tensor([[0, 1]] * len(rows)))
    drawn = TransformersSampler(model.base, Ending([0]), 32).sample(requests, 4, False, guide)
    strengths = torch.full((1, 2), 2.0)
    return {
        "guided: marginal_kl": marginal_kls(model.head, responses, strengths).tolist(),
        "guided: the same, fitted here": [marginal_kls(own, responses, strengths).mean().item()],
        "guided: share with the value": [fmean(hash(tuple(e.response_ids[:3])) % 2 for e in drawn)],
    }


def agreement(device: str) -> Iterator[tuple[str, str, float]]:
    with tempfile.TemporaryDirectory() as temporary:
        shared = Path(temporary)
        prompts = [
            {
                "prompt_id": str(n),
                "group": "grid",
                "prompt": f"grid:{n % 5},{n // 5}>{n % 5 + 2},{n // 5 + 3}",
            }
            | {"split": "test" if n < 4 else "train"}
            for n in range(16)
        ]
        write_table(shared / "prompts", "prompts", prompts, {})
        expected = run_stages(shared, shared, "cpu", "float32")
        for precision in LIMITS if device == "cuda" else ["bfloat16"]:
            (folder := shared / precision).mkdir()
            for name, values in run_stages(folder, shared, device, precision).items():
                yield precision, name, float((values - expected[name]).abs().mean())


def random_model(shape: tuple[int, ...], device: str) -> transformers.PreTrainedModel:
    keys = ["hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"]
    config = Qwen2Config(
        **dict(zip([*keys, "num_key_value_heads", "vocab_size"], shape, strict=True))
    )
    with torch.device(device):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def speeds(shape: tuple[int, ...], device: str, tokens: int) -> Iterator[tuple[str, Any, Any]]:
    """Measure response tokens a second: the plain code's, and ours."""
    ours = random_model(shape, device)
    theirs = copy.deepcopy(ours, {id(each): each for each in ours.parameters()})
    rng = random.Random(0)
    prompts = [rng.choices(range(1, shape[-1]), k=tokens // 16) for _ in range(4)]
    examples = [
        Example(prompts[0], rng.choices(range(1, shape[-1]), k=tokens), [1.0] * tokens)
        for _ in range(4)
    ]
    requests = [Request(ids, seed) for ids in prompts for seed in range(8)]
    sampler, settings = (
        TransformersSampler(ours, Ending([0]), 32),
        settings_of("warm_start", trust_base_above=1),
    )
    models = [Factorization(each, settings, {"all": 2}) for each in (theirs, ours)]
    plain.with_pefts_own_layers(models[0])
    draw, step = Draw(examples[:1], torch.zeros(1, 4)), Step(settings, 1.0, 0.1, True)

    def counted(count: int, work: Callable[[], object]) -> Callable[[int], int]:
        return lambda _: (work(), count)[1]

    races: dict[str, list[Callable[[int], int]]] = {
        "sampling": [
            lambda cap: plain.sample(theirs, prompts, 8, cap, 0),
            lambda cap: sum(len(each.response_ids) for each in sampler.sample(requests, cap)),
        ],
        "scoring": [
            counted(4 * tokens, lambda: plain.score(theirs, examples, 4)),
            counted(4 * tokens, lambda: score(ours, examples, 8192)),
        ],
        "training": [
            counted(tokens, lambda: plain.add_gradients(models[0], draw, step)),
            counted(tokens, lambda: add_gradients(models[1], draw, step, 8192)),
        ],
    }
    for name, sides in races.items():
        yield name, *(_rate(each, tokens, device) for each in sides)
    # unbraid turns cuDNN's attention off, and above that helps the plain code too.
    for is_on in (True, False) if device == "cuda" else ():
        torch.backends.cuda.enable_cudnn_sdp(is_on)
        name = f"sampling {tokens // 32} tokens, cuDNN's attention {'on' if is_on else 'off'}"
        yield name, *(_rate(each, tokens // 32, device) for each in races["sampling"])


def _rate(work: Callable[[int], int], tokens: int, device: str) -> str:
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    try:
        work(2)
        wait()
        start = time.perf_counter()
        count = work(tokens)
        wait()
    except torch.OutOfMemoryError:
        return "out of memory"
    return f"{count / (time.perf_counter() - start):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="on the CPU, with a tiny model")
    is_small = parser.parse_args().small
    if not (is_small or torch.cuda.is_available()):
        sys.exit("torch finds no GPU. To try this script on the CPU, pass --small.")
    device = "cpu" if is_small else "cuda"
    transformers.logging.disable_progress_bar()
    name = "the CPU" if is_small else torch.cuda.get_device_name()
    print(f"On {name}, with torch {torch.__version__} and transformers {transformers.__version__}.")
    print("\n| precision | what | mean difference from the CPU's float32 | |\n|---|---|---|---|")
    failures = 0
    for precision, what, difference in agreement(device):
        failures += (is_off := not difference <= max(LIMITS[precision], LOOSER.get(what, 0)))
        print(
            f"| {precision} | {what} | {difference:.2g} | {'FAILED' if is_off else 'ok'} |",
            flush=True,
        )
    print(
        "\n| shape, in bfloat16 | work | plain, tokens/s | unbraid, tokens/s |\n|---|---|---|---|"
    )
    for name, shape in (SMALL_SHAPES if is_small else SHAPES).items():
        for row in speeds(shape, device, 32 if is_small else 2048):
            print(f"| {name} | {' | '.join(row)} |", flush=True)
    rows, tokens = (16, 8) if is_small else (1024, 128)
    print(f"\n| shape | a guided run, at {rows:,} rows | result |\n|---|---|---|")
    for name, shape in (SMALL_SHAPES if is_small else SHAPES).items():
        for step, result in guided_run.measure(random_model(shape, device), rows, tokens):
            print(f"| {name} | {step} | {result} |", flush=True)
    sys.exit(f"{failures} checks failed." if failures else 0)


if __name__ == "__main__":
    main()
