"""Types and limits of every setting. Defaults and help are in `config.yaml`.

Stages import this for type checking only, so they run where pydantic is absent.
"""

import os
from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, ConfigDict, Field, GetPydanticSchema, with_config
from pydantic_core.core_schema import literal_schema
from typing_extensions import TypedDict

from unbraid.axes.strategies import MOST_AXES
from unbraid.model.conditioning.registry import CONDITIONERS
from unbraid.model.latents.registry import LATENTS


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_a_shell_would(value: Any) -> Any:
    """`--config` leaves "null" as text, and nothing else expands a leading ~."""
    if value in ("null", "~", ""):
        return None
    if isinstance(value, str) and "\0" in value:
        raise ValueError("should have no null character")
    return os.path.expanduser(value) if isinstance(value, str) else value  # noqa: PTH111


def _as_yaml_would(value: Any) -> Any:
    """For values of no known type, which `--config` leaves as text."""
    try:
        return yaml.safe_load(value) if isinstance(value, str) and len(value) < 500 else value
    except (yaml.YAMLError, ValueError, RecursionError):
        return value


def _listed(value: Any) -> Any:
    """One name may stand for a list of one."""
    if value in (None, "null", ""):
        return []
    return value if isinstance(value, list) else [value]


def _a_date(value: Any) -> str:
    try:
        return date.fromisoformat(str(value)).isoformat()
    except ValueError:
        raise ValueError("should be a date such as 2025-01-31") from None


def _one_of(registry: Iterable[str]) -> GetPydanticSchema:
    return GetPydanticSchema(lambda *_: literal_schema(list(registry)))


Whole = Annotated[int, Field(le=2**32), BeforeValidator(_not_a_flag)]
Real = Annotated[float, BeforeValidator(_not_a_flag)]
Count = Annotated[Whole, Field(ge=1)]
AtOnce = Annotated[Whole, Field(ge=1, le=1024)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Share = Annotated[Real, Field(ge=0, le=1)]
OptionalText = Annotated[str | None, BeforeValidator(_as_a_shell_would)]
TextOrNull = Annotated[str | None, BeforeValidator(lambda e: None if e in ("null", "") else e)]
# Names become folders.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)]
Word = Annotated[str, Field(min_length=1)]
# For each group, what a user calls the clusters with these numbers.
Words = dict[str, dict[Annotated[Whole, Field(ge=0)], Word]]
# An axis's name, or that with the names of its values.
AxisWords = Annotated[Word | dict[Word, list[Word]], Field(min_length=1)]
FamilyName = Literal["sum", "sort", "grid", "solve", "base", "add", "verify", "find"]


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True))
class Section(TypedDict):
    pass


class Prompts(Section):
    file: OptionalText
    column: TextOrNull
    template: TextOrNull
    validation_share: Share
    test_share: Share
    most_held_out: Annotated[Whole, Field(ge=2)]


class Responses(Section):
    file: OptionalText
    columns: list[str]


class SumSize(Section):
    numbers: Annotated[Whole, Field(ge=4, le=9)]
    largest: Annotated[Whole, Field(ge=2, le=99)]


class SortSize(Section):
    digits: Annotated[Whole, Field(ge=4, le=10)]


class GridSize(Section):
    largest: Annotated[Whole, Field(ge=4, le=999)]
    fewest_moves: Annotated[Whole, Field(ge=2)]
    most_moves: Annotated[Whole, Field(ge=2)]


class SolveSize(Section):
    largest: Annotated[Whole, Field(ge=2, le=999)]


class BaseSize(Section):
    smallest: Count
    largest: Annotated[Whole, Field(ge=8, le=10**9)]


class AddSize(Section):
    digits: Annotated[Whole, Field(ge=2, le=9)]


class FindSize(Section):
    largest: Annotated[Whole, Field(ge=7, le=9)]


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
    families: Annotated[list[FamilyName], Field(min_length=1)]
    prompts_per_family: Annotated[Whole, Field(ge=8)]
    sizes: Sizes
    strategy_weights: dict[FamilyName, list[NonNegative]]
    separators: Annotated[list[Literal[";", "|", "&", "~"]], Field(min_length=1)]
    buried: bool


class Base(Section):
    model: OptionalText
    revision: OptionalText
    fine_tune: bool
    layers: Count
    width: Count
    heads: Count
    steps: Count
    finishing_share: Annotated[Real, Field(ge=0, lt=1)]
    batch_size: Count
    learning_rate: Positive
    fine_tune_learning_rate: Positive
    family_weights: dict[FamilyName, Positive]


class Template(Section):
    apply: bool
    arguments: dict[
        Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")],
        Annotated[Any, BeforeValidator(_as_yaml_would)],
    ]
    date: Annotated[str, BeforeValidator(_a_date)]


class Sample(Section):
    per_prompt: Count
    max_new_tokens: Count
    prefill: TextOrNull
    stop: list[Annotated[str, Field(min_length=1, max_length=100)]]
    template: Template


class Training(Section):
    global_scale: bool
    token_weights: Literal["uniform", "surprisal", "entropy", "inverse", "sum"]
    alpha: Share
    gamma: NonNegative
    normalise_weights: Literal["base_loss", "shares"]
    beta: NonNegative
    beta_ramp: Share
    effective_beta: Annotated[Positive | None, BeforeValidator(_as_a_shell_would)]
    free_nats: NonNegative
    trust_base_above: Annotated[Real, Field(gt=0.5, le=1)]
    latent: Annotated[str, _one_of(LATENTS)]
    conditioner: Annotated[str, _one_of(CONDITIONERS)]
    latent_dimensions: Count
    latent_hidden: Annotated[Whole, Field(ge=0)]
    router_components: AtOnce
    start: Literal["random", "head", "kmeans", "axis", "labels"]
    axes: Annotated[list[str], Field(max_length=MOST_AXES)]
    open_share: Annotated[Real, Field(ge=0, lt=1)]
    guided_share: Share
    guide_strength: Positive
    most_repeats: Count
    assigned_share: Share
    hard_posterior: bool
    lora_rank: Count
    lora_alpha: Count
    steps: Count
    batch_size: Count
    equal_groups: bool
    samples_together: Count
    optimizer: Literal["muon", "adamw"]
    learning_rate: Positive
    router_learning_rate: NonNegative
    posterior_learning_rate: Positive
    latent_learning_rate: Positive
    snapshots: Annotated[Whole, Field(ge=0)]


class Assign(Section):
    most_prompts: Annotated[Whole, Field(ge=10)]
    most_codes: Annotated[Whole, Field(ge=2)]
    restarts: Count
    fewest_prompts: Annotated[Whole, Field(ge=4)]
    least_information: NonNegative
    least_stability: Share
    least_lead_over_null: Share
    most_entropy_of_null: Share
    halvings: Annotated[Whole, Field(ge=2)]
    restarts_in_a_half: Count
    most_prompts_halved: Annotated[Whole, Field(ge=4)]
    information_per_code: NonNegative
    held_out_share: Annotated[Real, Field(gt=0, le=0.5)]
    least_stability_of_a_finer_split: Share
    most_codes_in_free_text: Annotated[Whole, Field(ge=2)]
    stability_tolerance: Share
    least_jaccard: Share
    main_directions: Count
    information_per_view: NonNegative
    topic_neighbours: Count
    fewest_prompts_in_a_topic: Count
    least_cosine_to_join: Share


class Discover(Section):
    in_a_run: bool
    use_model: bool
    rivals: bool
    most_responses: Annotated[Whole, Field(ge=100)]
    most_axes: Count
    fewest_prompts: Annotated[Whole, Field(ge=8)]
    most_candidates: Count
    least_share: Annotated[Real, Field(gt=0, lt=0.5)]
    least_strength: NonNegative
    least_multiple_of_null: NonNegative
    least_stability: Share
    halvings: Count
    most_overlap: Annotated[Real, Field(gt=0, le=1)]
    most_dependence: Share
    explained_above: Share
    longest_wording: Count
    least_consequence: NonNegative
    embedding_model: OptionalText
    least_cosine_of_paraphrases: Share


class Generate(Section):
    split: Literal["test", "validation"]
    draws: Count
    repeats: Count
    snapshot_draws: Count
    scored_samples: Count
    importance_draws: Annotated[Whole, Field(ge=2)]


class Steering(Section):
    rivals: bool
    prompts: Annotated[Whole, Field(ge=2)]
    repeats: Count
    tuning_prompts: Count
    vector_depths: Annotated[list[Share], Field(min_length=1)]
    vector_scales: Annotated[list[Positive], Field(min_length=1)]
    temperatures: list[Positive]


class Verifier(Section):
    answers: TextOrNull
    function: OptionalText
    scores: Annotated[list[str], BeforeValidator(_listed)]
    held_out_only: bool
    passing_score: Annotated[Real | None, BeforeValidator(lambda e: None if e == "null" else e)]
    environment: Annotated[list[str], BeforeValidator(_listed)]
    seconds: Annotated[Real, Field(gt=0, le=86400)]
    megabytes: Count


class Evaluate(Section):
    bootstrap: Annotated[Whole, Field(ge=100)]
    probes: bool


class Compute(Section):
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["float32", "bfloat16", "auto"]
    trust_remote_code: bool
    tokens_per_pass: Count
    sampling_batch: Count
    gradient_checkpointing: bool
    shards: AtOnce
    processes: AtOnce
    jobs_per_gpu: AtOnce
    checkpoint_seconds: NonNegative


class Vllm(Section):
    python: OptionalText
    requirements: OptionalText
    tensor_parallel: AtOnce
    memory_share: Annotated[Real, Field(gt=0, le=1)]
    options: dict[str, Annotated[Any, BeforeValidator(_as_yaml_would)]]


class Tracking(Section):
    tensorboard: bool
    wandb_project: OptionalText


class Config(Section):
    name: Name
    out: OptionalText
    seed: Seed
    seeds: Annotated[list[Seed], Field(min_length=1)]
    run: list[Name]
    run_once: list[Name]
    use_groups: bool
    labeller: OptionalText
    upgrade_to: OptionalText
    prompts: Prompts
    responses: Responses
    benchmark: Benchmark
    base: Base
    sampler: Literal["auto", "transformers", "vllm"]
    vllm: Vllm
    sample: Sample
    assign: Assign
    codes: Words
    discover: Discover
    axes: dict[str, dict[Annotated[Whole, Field(ge=0)], AxisWords]]
    train: Training
    # Each row is laid over `train` before it is checked.
    variants: dict[Name, Training]
    generate: Generate
    steering: Steering
    verifier: Verifier
    evaluate: Evaluate
    compute: Compute
    tracking: Tracking
