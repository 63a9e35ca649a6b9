"""`load`, and the `Model` that generates, routes and infers from text."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution
from transformers import LogitsProcessor, PreTrainedModel

from unbraid.defaults import DISTILLATION_STEPS, MAX_NEW_TOKENS, SAMPLING_BATCH
from unbraid.errors import UserError
from unbraid.model.backbone.batches import UNKNOWN_GROUP, Example, examples_of
from unbraid.model.engines.interface import Guidance, Request
from unbraid.model.folders.factorizations import base_of
from unbraid.model.folders.finding import find_model
from unbraid.model.folders.guides import load_model
from unbraid.model.guiding.guided import Guided, guiding
from unbraid.model.protocol import AxisStrategy, Parameters, rows_of
from unbraid.model.samples import framing_in
from unbraid.model.steering import calls
from unbraid.model.steering.calls import TOKENS_PER_PASS, Folder, Prompts, Response
from unbraid.seeds import stable_seed
from unbraid.storage.tables import read_manifest

logger = logging.getLogger(__name__)


def load(
    path: Folder,
    *,
    variant: str | None = None,
    seed: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    vllm: bool | Folder = False,
    trust_remote_code: bool = False,
    batch_size: int = SAMPLING_BATCH,
) -> "Model":
    """Load a trained model.

    Args:
        path: A model's own folder (models/VARIANT/SEED), or the folder of the run that trained it.
        variant: Which of a run's variants to load. The default is the one that the run last
            asked for or, if it asked for several, `guided` and else `warm_start`.
        seed: Which of the variant's training seeds to load. By default it is the lowest.
        device: "cpu", "cuda", or "auto" for a GPU where there is one.
        precision: "float32", "bfloat16", or "auto" for bfloat16 on a GPU that has it.
        vllm: True to generate on vLLM, in an environment that is built on first use; or the path
            of a Python that has vLLM.
        trust_remote_code: Whether the base model may run Python code of its own.
        batch_size: How many responses to generate at once, where memory allows.

    Returns:
        The model. Here and in its methods, a bad argument raises `unbraid.UserError`.

    Example:
        >>> model = unbraid.load("my-run")  # a guide for a tiny model that solves equations
        >>> model.generate("solve:3x+6=21", strategy={"subtracts": "yes"}, seed=0)
        ['3x=21-6;3x=15;x=15/3;ans:5']
    """
    options = calls.checked_options(device, precision, vllm, trust_remote_code, batch_size)
    return Model(find_model(Path(path).expanduser(), variant, seed), options)


class Model(calls.LoadedModel):
    """A trained router r(z|x) and generator g(y|x,z). Get one from `unbraid.load`.

    A *prompt* is text, or a list of chat messages. A *strategy* is a code's number or name,
    "best", or a value for some axes, such as {"approach": "equation"}. Codes belong to a *group*
    of prompts, which the model infers from each prompt unless a call names it.

    The examples use a guide for a tiny model that solves equations:

        >>> model, prompt = unbraid.load("my-run"), "solve:3x+6=21"
        >>> model.axes
        {'default': {'subtracts': ['no', 'yes'], 'way': ['one', 'two', 'three']}}
    """

    def __init__(self, folder: Path, options: calls.Options) -> None:
        manifest, base = read_manifest(folder, "factorization"), base_of(folder)
        model, tokenizer = load_model(folder, options.loading, base)
        self._folder, self._model, self._latent = folder, model, model.latent
        self._cap: int = max(MAX_NEW_TOKENS, manifest.get("max_new_tokens", 0))
        if options.vllm and not model.adapter_rank:
            logger.warning("vLLM hides the states that a guide reads, so transformers runs it.")
            options = options._replace(vllm=None)
        axes = {group: self._latent.axes_of(n) for n, group in enumerate(self._latent.codes)}
        framing = framing_in(manifest)
        super().__init__(model.base, tokenizer, base, framing, axes, options, model.adapter_rank)

    @property
    def strategies(self) -> dict[str, int]:
        """How many strategies each group has. They are numbered from 0.

        >>> model.strategies
        {'default': 5}
        """
        return {group: len(names) for group, names in self._latent.names.items()}

    @property
    def names(self) -> dict[str, list[str | None]]:
        """For each group, its strategies' names in the order of their numbers; None if unnamed.

        >>> model.names
        {'default': ['no', 'yes', 'one', 'two', 'three']}
        """
        return {group: list(names) for group, names in self._latent.names.items()}

    @torch.no_grad()
    def route(
        self,
        prompts: Prompts,
        *,
        group: str | None = None,
        strategy: AxisStrategy | None = None,
        axis: int | str | None = None,
    ) -> Distribution:
        """Tell how likely each strategy is on each prompt.

        Args:
            prompts: One text, or a list of prompts.
            group: The prompts' group, if the model should not infer it.
            strategy: Values of some axes to condition on.
            axis: An axis's name or number, to get the distribution over its values alone.

        Returns:
            r(z|x), with a row for each prompt. Read `probs`, or a Gaussian's `mean` and `stddev`.

        Example:
            >>> model.route(prompt, axis="subtracts").probs
            tensor([[0.6358, 0.3642]])
        """
        prior = self._model.prior(self._examples(prompts, 0, group), TOKENS_PER_PASS)
        if held := _axis_values(strategy):
            prior = self._latent.conditioned(prior, held)
        return self._distribution(axis, prior)

    @torch.no_grad()
    def infer(
        self,
        prompts: Prompts,
        responses: str | Sequence[str],
        *,
        group: str | None = None,
        finished: bool = True,
        axis: int | str | None = None,
    ) -> Distribution:
        """Tell which strategy each response follows.

        Args:
            prompts: One text, or a list of prompts.
            responses: One response for each prompt.
            group: The prompts' group, if the model should not infer it.
            finished: False if the responses were cut short, so that no end token is scored.
            axis: An axis's name or number, to get the distribution over its values alone.

        Returns:
            The posterior q(z|x,y), laid out as by `route`. Its `mode` is each response's strategy.

        Example:
            >>> model.infer(prompt, "3x=21-6;3x=15;x=15/3;ans:5", axis="subtracts").mode
            tensor([1])
        """
        pairs = examples_of(
            self._sample_rows(prompts, responses, finished), self._group_index(group)
        )
        return self._distribution(axis, self._model.posterior(pairs, TOKENS_PER_PASS))

    def generate(
        self,
        prompts: Prompts,
        *,
        strategy: Any = None,
        z: Any = None,
        group: str | None = None,
        max_new_tokens: int | None = None,
        seed: int | None = None,
        greedy: bool = False,
        temperature: float = 1.0,
        details: bool = False,
        strength: float | None = None,
    ) -> list[Any]:
        """Generate one response to each prompt.

        Args:
            prompts: One text, or a list of prompts.
            strategy: One strategy for all prompts, or a list with one for each. The model decides
                whatever a strategy leaves open, and everything if there is no strategy and no `z`.
            z: In place of `strategy`, a code or a Gaussian model's vector, as `infer` gives it.
            group: The prompts' group, if the model should not infer it.
            max_new_tokens: A response is cut off here, with a warning. By default that is at 256,
                or at a guided run's own cap if that is longer.
            seed: Makes the call repeatable.
            greedy: Whether always to take the likeliest token.
            temperature: The sampling temperature. The factorization is trained to hold at 1.
            details: Whether to return `Response` objects in place of texts.
            strength: Overrides a guided model's default strengths. A higher one gives more control
                and a higher `marginal_kl`. At 0 the guide steers only as far as costs no KL.

        Returns:
            The responses, in the order of the prompts.

        Example:
            >>> asked = [{"subtracts": "yes"}, {"subtracts": "no"}]
            >>> model.generate([prompt, prompt], strategy=asked, seed=0)
            ['3x=21-6;3x=15;x=15/3;ans:5', 'x+6/3=21/3;x+2=7;x=7-2;ans:5']
        """
        if strategy is not None and z is not None:
            raise UserError("Give a strategy or a z, not both.")
        max_new_tokens = self._cap if max_new_tokens is None else max_new_tokens
        calls.check_counts(max_new_tokens=max_new_tokens)
        examples, rng = self._examples(prompts, max_new_tokens, group), calls.random_source(seed)
        if z is not None:
            strategy = self._latent.as_strategy(z, len(examples))
        strategies = calls.for_each_prompt(strategy, len(examples))
        latents = self._model.choose(examples, strategies, group, rng, TOKENS_PER_PASS)
        temperature = 0.0 if greedy else temperature
        drawn = self._sample(examples, latents, max_new_tokens, rng, temperature, strength)
        return calls.as_results(drawn, max_new_tokens, details)

    def explore(
        self,
        prompt: Any,
        n: int = 4,
        *,
        group: str | None = None,
        max_new_tokens: int | None = None,
        seed: int | None = None,
        strategy: AxisStrategy | None = None,
        temperature: float = 1.0,
        details: bool = False,
        strength: float | None = None,
    ) -> list[Any]:
        """Generate several responses to a prompt, with strategies that differ as much as they can.

        Args:
            prompt: One prompt, or a list of prompts.
            n: How many responses a prompt gets. Codes take turns, the likeliest first. A Gaussian
                model takes vectors that are far apart.
            group: The prompts' group, if the model should not infer it.
            max_new_tokens: As for `generate`.
            seed: Makes the call repeatable.
            strategy: Values of some axes to hold still while the others vary.
            temperature: The sampling temperature. The factorization is trained to hold at 1.
            details: Whether to return `Response` objects in place of texts.
            strength: As for `generate`.

        Returns:
            A list of `n` responses or, for a list of prompts, such a list for each.

        Example:
            >>> model.explore(prompt, n=2, seed=0)
            ['x+6/3=21/3;x+2=7;x=7-2;ans:5', '3x=21-6;3x=15;x=15/3;ans:5']
        """
        max_new_tokens = self._cap if max_new_tokens is None else max_new_tokens
        calls.check_counts(n=n, max_new_tokens=max_new_tokens)
        prompt = prompt if isinstance(prompt, str) else list(prompt)
        is_one = isinstance(prompt, str) or any(isinstance(turn, Mapping) for turn in prompt)
        rng = calls.random_source(seed)
        examples = self._examples([prompt] if is_one else prompt, max_new_tokens, group)
        with torch.no_grad():
            held, priors = _axis_values(strategy), self._model.prior(examples, TOKENS_PER_PASS)
            latents = torch.cat([self._model.spread(row, held, n, rng) for row in rows_of(priors)])
        repeated = [example for example in examples for _ in range(n)]
        drawn = self._sample(repeated, latents, max_new_tokens, rng, temperature, strength)
        results = calls.as_results(drawn, max_new_tokens, details)
        return results if is_one else [results[i : i + n] for i in range(0, len(results), n)]

    def guiding(
        self,
        model: PreTrainedModel,
        strategy: Any,
        *,
        group: str | None = None,
        strength: float | None = None,
    ) -> AbstractContextManager[LogitsProcessor]:
        r"""Steer transformers' own `generate` with a guided model's head.

        Args:
            model: Your own copy of the base model, on the same device as this one.
            strategy: One strategy for all rows, or a list with one for each.
            group: The prompts' group, if the model has several.
            strength: As for `generate`.

        Returns:
            A context manager that captures the model's states, and yields the logits processor.

        Example:
            >>> base = AutoModelForCausalLM.from_pretrained("my-run/base")
            >>> tokenizer = AutoTokenizer.from_pretrained("my-run/base")
            >>> inputs = tokenizer(prompt + "\n", return_tensors="pt")
            >>> options = {"do_sample": True, "top_k": 0, "max_new_tokens": 40}
            >>> with model.guiding(base, {"subtracts": "yes"}) as processor:
            ...     ids = base.generate(**inputs, **options, logits_processor=[processor])
            >>> tokenizer.decode(ids[0])
            'solve:3x+6=21\n3x=21-6;3x=15;x=15/3;ans:5<end>'
        """
        guided, groups = self._model, self._latent.groups()
        if not isinstance(guided, Guided):
            raise UserError("Only the variant `guided` has `guiding`. This model has an adapter.")
        if group is None and len(groups) > 1:
            raise UserError(f"Strategies belong to a group. Name it, from {groups}.")
        guided.check_is_the_base(model)
        index = self._group_index(group or groups[0])

        def guidance_for(rows: int) -> Guidance:
            z = [guided.latent.z_of(each, index) for each in calls.for_each_prompt(strategy, rows)]
            return guided.condition(torch.stack(z), calls.checked_strengths(strength, rows))

        return guiding(model, guidance_for)

    def export(
        self,
        out: Folder,
        strategies: Sequence[Any] | None = None,
        *,
        group: str | None = None,
        prompts: Prompts | None = None,
        steps: int = DISTILLATION_STEPS,
    ) -> dict[Path, float]:
        """Write a plain peft adapter for each strategy, which runs without unbraid.

        The adapters are distilled from the generator, unless its conditioner is `adapter_gates`.

        Args:
            out: A folder that is new or empty.
            strategies: The strategies to export. The default is each value of each axis or, for a
                guided model, of each axis that its report evaluates.
            group: The strategies' group. By default every group is exported.
            prompts: The prompts to distil on. The default is the run's training prompts.
            steps: How many training steps each distillation takes.

        Returns:
            For each adapter's folder, its KL from the generator in nats a response; 0 if exact.

        Example:
            >>> model.export("adapters", [{"subtracts": "yes"}])
            {PosixPath('adapters/subtracts-yes'): 0.0018120821478078142}
        """
        from unbraid.model.exporting.adapters import Export  # few calls get here

        self._group_index(group)  # refuses an unknown group
        calls.check_counts(steps=steps)
        ids = None if prompts is None else [e["prompt_ids"] for e in self._prompt_rows(prompts)]
        export = Export(self._model, self._responder, self._folder, ids, steps)
        return export.write(Path(out).expanduser(), strategies, group)

    def _distribution(self, axis: Any, parameters: Parameters) -> Distribution:
        if axis is None:
            return self._latent.distribution(parameters)
        return self._latent.marginal(parameters, axis)

    def _group_index(self, group: str | None) -> int:
        if group is None:
            return UNKNOWN_GROUP
        if (codes := self._latent.codes) and group not in codes:  # a Gaussian model takes any
            raise UserError(f"There is no group {group!r}. Choose from {list(codes)}.")
        return self._latent.group_index(group)

    def _examples(self, prompts: Prompts, max_new_tokens: int, group: str | None) -> list[Example]:
        return examples_of(self._prompt_rows(prompts, max_new_tokens), self._group_index(group))

    @torch.no_grad()
    def _sample(
        self,
        examples: list[Example],
        latents: Tensor,
        max_new_tokens: int,
        rng: torch.Generator,
        temperature: float,
        strength: float | None,
    ) -> list[Response]:
        calls.check_temperature(temperature)
        requests = [
            Request(example.prompt_ids, stable_seed(rng.initial_seed(), row), temperature or 1.0)
            for row, example in enumerate(examples)
        ]
        model, greedy = self._model, temperature < calls.LEAST_TEMPERATURE
        condition = model.condition(latents, calls.checked_strengths(strength, len(latents)))
        rows = self._responder.respond(model.generator, requests, max_new_tokens, greedy, condition)
        return [
            Response(row["response"], self._latent.describe(z), row["finished"])
            for row, z in zip(rows, latents, strict=True)
        ]


def _axis_values(strategy: Any) -> AxisStrategy:
    if not isinstance(strategy, Mapping | None):
        raise UserError('Here, give the strategy as values of axes: {"approach": "equation"}.')
    return strategy or {}
