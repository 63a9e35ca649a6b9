"""Every setting, with its type, default and help. `unbraid config` prints them."""

from datetime import date
from typing import Annotated, Any, Literal

from unbraid.defaults import MOST_DRAWS
from unbraid.settings.declaring import (
    Limits,
    Section,
    Setting,
    as_number,
    count,
    names,
    number,
    path,
    share,
    text,
)

# Evaluation and `infer` run the generator under every combination of a product's values.
MOST_AXES, MOST_COMBINATIONS = 8, 256


def _as_date(value: Any) -> str:
    try:
        return date.fromisoformat(str(value)).isoformat()
    except ValueError:
        raise ValueError("should be a date such as 2025-01-31") from None


def _as_yaml(value: Any) -> Any:
    """Reads a value of no known type, which `--config` leaves as text."""
    from unbraid.settings.yaml_text import as_snakemake_reads

    return as_snakemake_reads(value) if isinstance(value, str) and len(value) < 500 else value


# Names become folders.
NAME: dict[str, Any] = {"pattern": r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", "max_length": 100}
Name = Annotated[str, Limits(**NAME)]
Seed = Annotated[int, Limits(as_number, ge=0, lt=2**32)]
Positive = Annotated[float, Limits(as_number, gt=0)]
Weight = Annotated[float, Limits(as_number, ge=0)]
Share = Annotated[float, Limits(as_number, ge=0, le=1)]
Options = dict[Annotated[str, Limits(pattern=r"^[A-Za-z_]\w*$")], Annotated[Any, Limits(_as_yaml)]]
FamilyName = Literal["sum", "sort", "grid", "solve", "base", "add", "verify", "find"]


class Prompts(Section):
    file: Annotated[str | None, path("your prompts; null takes the benchmark")]
    column: Annotated[str | None, text("the column of the prompt; null takes the usual ones")]
    template: Annotated[str | None, text('or how to join several, such as "{Body} {Question}"')]
    validation_share: Annotated[float, share(0.1, "of each group's prompts, and at least two")]
    test_share: Annotated[float, share(0.2, "of each group's prompts, and at least two")]
    most_held_out: Annotated[int, count(200, "prompts of a group in each of those", least=2)]


class Responses(Section):
    """A table that you already have, in place of prompts.file and of sampling."""

    file: Annotated[str | None, path("a table, or a folder of tables")]
    columns: Annotated[list[str], Setting([], "that hold the responses; none takes the usual one")]


class SumSize(Section):
    numbers: Annotated[int, count(4, least=4, most=9)]
    largest: Annotated[int, count(9, least=2, most=99)]


class SortSize(Section):
    digits: Annotated[int, count(5, least=4, most=10)]


class GridSize(Section):
    largest: Annotated[int, count(9, least=4, most=999)]
    fewest_moves: Annotated[int, count(2, "in each direction", least=2)]
    most_moves: Annotated[int, count(4, "in each direction", least=2)]


class SolveSize(Section):
    largest: Annotated[int, count(9, "bounds a, b/a and x in ax+b=c", least=2, most=999)]


class BaseSize(Section):
    smallest: Annotated[int, count(16)]
    largest: Annotated[int, count(255, least=8, most=10**9)]


class AddSize(Section):
    digits: Annotated[int, count(2, least=2, most=9)]


class FindSize(Section):
    largest: Annotated[int, count(9, "of eight different digits", least=7, most=9)]


class Sizes(Section):
    sum: SumSize
    sort: SortSize
    grid: GridSize
    solve: SolveSize
    base: BaseSize
    add: AddSize
    verify: SolveSize
    find: FindSize


class Benchmark(Section):
    families: Annotated[
        list[FamilyName], Setting(["sort", "grid", "sum"], "of those under `sizes`", min_length=1)
    ]
    prompts_per_family: Annotated[int, count(2400, "over all splits, at most", least=8)]
    sizes: Sizes
    strategy_weights: Annotated[
        dict[FamilyName, list[Weight]], Setting({}, "such as {sum: [7, 2, 1]}; else its own")
    ]
    separators: Annotated[
        list[Literal[";", "|", "&", "~"]],
        Setting([";"], "each trace joins its steps with one of these: ; | & ~", min_length=1),
    ]
    buried: Annotated[bool, Setting(False, "hide each trace behind decoys of wording")]


class Base(Section):
    """The frozen model. From `layers` on, these say how it is fitted on the benchmark."""

    model: Annotated[str | None, path("a Hugging Face name or a folder; null fits a small Llama")]
    revision: Annotated[str | None, path("a hub model's branch, tag or commit")]
    fine_tune: Annotated[bool, Setting(False, "fit `model` on the benchmark first")]
    layers: Annotated[int, count(4, "of the small Llama")]
    width: Annotated[int, count(64)]
    heads: Annotated[int, count(4)]
    steps: Annotated[int, count(2000, "of fitting or fine-tuning")]
    finishing_share: Annotated[
        float, number(0.16, "of the steps minimise the chance of a mistake", ge=0, lt=1)
    ]
    batch_size: Annotated[int, count(64)]
    learning_rate: Annotated[float, number(6e-3, "for the small Llama, with Muon", gt=0)]
    fine_tune_learning_rate: Annotated[float, number(1e-4, "for `model`, with AdamW", gt=0)]
    family_weights: Annotated[
        dict[FamilyName, Positive],
        Setting({"sort": 4, "sum": 1.5}, "relative shares of the traces; 1 where not given"),
    ]


class Vllm(Section):
    python: Annotated[str | None, path("a Python that has vLLM; null builds an environment")]
    requirements: Annotated[str | None, path("for that environment; null takes envs/vllm.txt")]
    tensor_parallel: Annotated[int, count(1, "GPUs that one engine spans", most=1024)]
    memory_share: Annotated[float, number(0.85, "of a GPU's free memory", gt=0, le=1)]
    options: Annotated[Options, Setting({}, "more arguments for vllm.LLM")]


class Template(Section):
    """The model's chat template."""

    apply: Annotated[bool, Setting(True, "false gives the model the prompts as plain text")]
    arguments: Annotated[Options, Setting({}, "such as {enable_thinking: false}")]
    date: Annotated[str, Setting("2025-01-01", "for a template that prints today's", _as_date)]


class Sample(Section):
    per_prompt: Annotated[int, count(16, "always at temperature 1, with no truncation")]
    max_new_tokens: Annotated[
        int | None, count(64, "longer responses are cut, and flagged; null lets most of them end")
    ]
    prefill: Annotated[str | None, text("text that every response continues")]
    stop: Annotated[
        list[Annotated[str, Limits(min_length=1, max_length=100)]],
        Setting([], "a response ends at one of these strings, which its text leaves out"),
    ]
    template: Template


class Assign(Section):
    """The search for a flat partition in the model's features, from which warm_start begins."""

    most_prompts: Annotated[int, count(2000, "training prompts of a group", least=10)]
    most_codes: Annotated[int, count(12, "for each topic of prompts", least=2)]
    restarts: Annotated[int, count(4, "for each number of codes")]
    least_stability: Annotated[float, share(0.6, "agreement of searches on halves of the prompts")]
    halvings: Annotated[int, count(3, "stability is the mean over this many", least=2)]
    restarts_in_a_half: Annotated[int, count(4)]


class Discover(Section):
    """The search for axes."""

    in_a_run: Annotated[bool, Setting(False, "search in a run that trains, too")]
    use_model: Annotated[
        bool | Literal["auto"],
        Setting(True, "search the model's features too; auto: only where the text says too little"),
    ]
    rivals: Annotated[bool, Setting(False, "with labels, score four simpler methods too")]
    most_responses: Annotated[
        int, count(32000, "to search in each group; the rest still get values", least=100)
    ]
    most_axes: Annotated[int, count(24, "to find in each group, at most")]
    least_share: Annotated[float, number(0.01, "of responses that a rule must cover", gt=0, lt=0.5)]


class Training(Section):
    """What all variants share. docs/paper.md explains the symbols."""

    global_scale: Annotated[bool, Setting(False, "divide the reconstruction term by c")]
    token_weights: Annotated[
        Literal["uniform", "surprisal", "entropy", "inverse", "sum"],
        Setting("uniform", "uniform (1/T), surprisal, entropy, inverse (to surprisal) or sum (1)"),
    ]
    alpha: Annotated[float, share(0, "the share of uniform weights mixed into the others")]
    gamma: Annotated[float, number(0.25, "the power of the surprisal", ge=0)]
    normalise_weights: Annotated[
        Literal["base_loss", "shares"],
        Setting("base_loss", "base_loss keeps the base model's mean loss; shares sum to 1"),
    ]
    beta: Annotated[float, number(0.01, "the weight of the KL term", ge=0)]
    beta_ramp: Annotated[float, share(1, "the share of the run over which beta rises from 0")]
    effective_beta: Annotated[
        float | None, number(None, "replaces beta, on the scale of the summed loss", gt=0)
    ]
    free_nats: Annotated[float, number(0, "a response's KL is not pushed below this", ge=0)]
    trust_base_above: Annotated[
        float, number(1, "where the base model is surer, it is the target", gt=0.5, le=1)
    ]
    latent: Annotated[
        str,
        Setting("gaussian", "or gaussian_mixture, text_mixture, categorical, product or guided"),
    ]
    conditioner: Annotated[
        str, Setting("embedding_shift", "or extra_position, layer_vectors or adapter_gates")
    ]
    latent_dimensions: Annotated[int, count(4, "of a Gaussian z")]
    latent_hidden: Annotated[int, count(64, "units of an MLP beside its projection", least=0)]
    router_components: Annotated[int, count(32, "of a Gaussian mixture", most=1024)]
    start: Annotated[
        Literal["random", "head", "kmeans", "axis", "labels"],
        Setting("random", "or from a first assignment: head, kmeans, axis or labels"),
    ]
    axes: Annotated[
        list[str],
        Setting([], "names or numbers, for `start: axis`; else the best", max_length=MOST_AXES),
    ]
    open_share: Annotated[
        float, number(0.15, "of a product's samples leave each axis open", ge=0, lt=1)
    ]
    guided_share: Annotated[
        float, share(0, "of a product's target is the base model's, tilted to the value")
    ]
    guide_strength: Annotated[float, number(1, "the power of that tilt", gt=0)]
    most_repeats: Annotated[
        int, count(1, "a rare code's samples come up to so many times as often")
    ]
    assigned_share: Annotated[float, share(0.6, "of the steps follow the first assignment")]
    hard_posterior: Annotated[bool, Setting(False, "a categorical posterior takes the best code")]
    lora_rank: Annotated[int, count(16)]
    lora_alpha: Annotated[int, count(32)]
    steps: Annotated[int, count(500, "of training")]
    batch_size: Annotated[int, count(30, "responses in a step")]
    equal_groups: Annotated[bool, Setting(True, "groups take turns; false draws them by size")]
    samples_together: Annotated[int, count(1, "of one prompt in a step, which share its pass")]
    optimizer: Annotated[
        Literal["muon", "adamw"], Setting("muon", "or adamw, for the adapters; the rest use AdamW")
    ]
    learning_rate: Annotated[float, number(3e-3, "of the adapters", gt=0)]
    router_learning_rate: Annotated[float, number(1e-4, "of the router's head", ge=0)]
    posterior_learning_rate: Annotated[float, number(3e-3, "of the posterior's head", gt=0)]
    latent_learning_rate: Annotated[float, number(3e-2, "of the projection of z", gt=0)]
    snapshots: Annotated[int, count(4, "weights kept for the training figure", least=0)]


class Guide(Section):
    """The head of the variant `guided`, which reweights the frozen model's next token."""

    megabytes: Annotated[int, count(2000, "of the samples' states, on disk and in memory")]
    most_kl: Annotated[
        float, number(0.13, "an axis gets the most strength within this marginal_kl", gt=0)
    ]


class Generate(Section):
    """What a trained model writes for its evaluation. Counts are for each group."""

    split: Annotated[Literal["test", "validation"], Setting("test", "use validation while tuning")]
    draws: Annotated[int, count(1024, "marginal samples, and pairs")]
    repeats: Annotated[int, count(1, "responses to each prompt under each code")]
    snapshot_draws: Annotated[int, count(128, "marginal samples from each snapshot")]
    scored_samples: Annotated[int, count(128, "base samples behind kl and marginal_kl")]
    importance_draws: Annotated[int, count(16, "of z for each; more tighten marginal_kl", least=2)]


class Steering(Section):
    """The trained generator beside other ways to get a strategy."""

    rivals: Annotated[bool, Setting(False, "try openings, instructions and vectors, which is slow")]
    prompts: Annotated[int, count(200, "the most in a group", least=2)]
    repeats: Annotated[int, count(1, "responses to each, for each value of each axis")]
    rival_prompts: Annotated[int, count(200, "of those, the most that the rivals get", least=2)]
    tuning_prompts: Annotated[int, count(12, "on which each rival gets its best setting")]
    vector_depths: Annotated[
        list[Share], Setting([0.3, 0.6], "a vector's layers, as shares of the depth", min_length=1)
    ]
    vector_scales: Annotated[
        list[Positive], Setting([1, 2, 4, 8], "multiples of the mean difference", min_length=1)
    ]
    temperatures: Annotated[list[Positive], Setting([1.3], "rivals to spreading over strategies")]
    dial: Annotated[
        list[Positive], Setting([], "multiples of a guide's strength to plot, as [0.5, 2]")
    ]
    most_draws: Annotated[
        int, count(MOST_DRAWS, "for one response, under any method that is checked")
    ]
    draws: Annotated[int, count(1, "above 1, also try a guide that reweights this many")]


class Verifier(Section):
    """Says which responses are right, for evaluation only. Give one of the first three."""

    answers: Annotated[str | None, text("a column of short or numeric answers")]
    function: Annotated[str | None, path("FILE.py:FUNCTION, of the prompt's row and a response")]
    scores: Annotated[list[str], names("columns of a table of responses")]
    lower_is_better: Annotated[
        list[str], names("columns of which more is bad; `score` stands for a function's")
    ]
    held_out_only: Annotated[bool, Setting(False, "spare a slow verifier the training prompts")]
    passing_score: Annotated[float | None, number(None, "this or better is right; else only 1 is")]
    environment: Annotated[list[str], names("variables that the function may see, beyond PATH")]
    seconds: Annotated[float, number(10, "for one response; else it is left out", gt=0, le=86400)]
    megabytes: Annotated[int, count(2048, "of memory, for the function and all that it starts")]


class Compare(Section):
    by: Annotated[list[str], names("a column of models or steps in a table of responses, or two")]


class Report(Section):
    columns: Annotated[list[str], names("more columns of your table, for the page to filter by")]


class Evaluate(Section):
    bootstrap: Annotated[int, count(1000, "resamples of the prompts in an interval", least=100)]
    probes: Annotated[bool, Setting(True, "with labels, ask where the model holds the strategy")]


class Compute(Section):
    """Where and how jobs run. Only precision and shards make a finished job run again."""

    device: Annotated[Literal["auto", "cpu", "cuda"], Setting("auto", "or cpu or cuda")]
    precision: Annotated[
        Literal["float32", "bfloat16", "auto"],
        Setting("float32", "or bfloat16; auto takes that where the hardware has it"),
    ]
    trust_remote_code: Annotated[bool, Setting(False, "let a model run code of its own")]
    tokens_per_pass: Annotated[int, count(1800, "larger batches are split; lower to save memory")]
    sampling_batch: Annotated[int, count(1024, "responses sampled at once; lower to save memory")]
    gradient_checkpointing: Annotated[bool, Setting(False, "always; else only if need be")]
    shards: Annotated[int, count(1, "jobs that share the sampling, and the scoring", most=1024)]
    processes: Annotated[int, count(1, "that share a training job, with a GPU each", most=1024)]
    jobs_per_gpu: Annotated[int, count(1, "at once, on one host", most=1024)]
    checkpoint_seconds: Annotated[float, number(60, "between checkpoints of training", ge=0)]


class Tracking(Section):
    """More places for training curves."""

    tensorboard: Annotated[bool, Setting(False, "under curves/; needs `pip install tensorboard`")]
    wandb_project: Annotated[str | None, path("needs `pip install wandb`")]


class WrittenNames(Section):
    """For `unbraid discover --name-server`."""

    examples: Annotated[int, count(5, "pairs of responses from which a name is written", most=50)]
    tests: Annotated[int, count(20, "other pairs, on which it is tested", least=5, most=500)]
    characters: Annotated[int, count(1200, "of each response, at most", least=50, most=20000)]


class ServerSettings(Section):
    """For --name-server and --judge-server. A server's address is no setting, and is not stored."""

    characters: Annotated[
        int, count(100_000, "of a response to judge; a longer one loses its middle", least=50)
    ]
    most_tokens: Annotated[int, count(1024, "of a reply, with any reasoning")]
    temperature: Annotated[float | None, number(0.0, "null takes the server's", ge=0)]
    timeout: Annotated[float, number(120.0, "seconds to wait for a reply", gt=0, le=86400)]
    retries: Annotated[int, count(3, "of a request, after growing pauses", least=0, most=10)]
    at_once: Annotated[int, count(4, "requests", most=64)]


class Config(Section):
    name: Annotated[str, Setting("default", "results go to results/NAME/", **NAME)]
    out: Annotated[str | None, path("or to this folder")]
    seed: Annotated[int, count(0, "of the splits, the samples and the search", 0, 2**32 - 1)]
    seeds: Annotated[list[Seed], Setting([0], "each variant is trained with each", min_length=1)]
    run: Annotated[list[Name], Setting([], "the variants to train")]
    run_once: Annotated[list[Name], Setting([], "more variants, trained with the first seed only")]
    use_groups: Annotated[bool, Setting(True, "false hides the groups from all but evaluation")]
    labeller: Annotated[str | None, path("FILE.py:FUNCTION, which names a response's strategies")]
    define: Annotated[
        dict[str, Annotated[str, Limits(min_length=1)]],
        Setting(
            {}, "axes of your own, by name: a regex, FILE.py:FUNCTION, column:NAME, taught:FILE"
        ),
    ]
    encoder: Annotated[
        str | None, path("a sentence encoder in ONNX, for teaching and for unusual responses")
    ]
    axes: Annotated[
        dict[str, dict[int | str, Any]],
        Setting({}, "names by group and axis: {default: {0: {way: [loop, formula]}, 2: drop}}"),
    ]
    sampler: Annotated[
        Literal["auto", "transformers", "vllm"],
        Setting("auto", "vllm or transformers; auto takes vLLM on a CUDA machine"),
    ]
    prompts: Prompts
    responses: Responses
    benchmark: Benchmark
    base: Base
    vllm: Vllm
    sample: Sample
    assign: Assign
    discover: Discover
    train: Training
    variants: Annotated[
        dict[Name, Training], Setting({}, "rows of keys from `train`; `like` starts from another")
    ]
    guide: Guide
    generate: Generate
    steering: Steering
    verifier: Verifier
    compare: Compare
    report: Report
    evaluate: Evaluate
    compute: Compute
    tracking: Tracking
    written_names: WrittenNames
    server: ServerSettings
