"""`Model`, which generates, routes and infers from text, and the two calls that load one."""

import logging
import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from torch.distributions import Distribution
from transformers import LogitsProcessor, PreTrainedModel

from unbraid.defaults import (
    DISTILLATION_STEPS,
    MOST_DRAWS,
    MOST_EXACT_DRAWS,
    ROUTING_DRAWS,
    SAMPLING_BATCH,
    TOKENS_PER_PASS,
)
from unbraid.errors import UserError
from unbraid.model.backbone.batches import UNKNOWN_GROUP, examples_of
from unbraid.model.engines.interface import Guidance
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.folders.finding import find_model
from unbraid.model.folders.opening import Opened, open_exact, open_fitted
from unbraid.model.guiding.guided import Guided, Unguided
from unbraid.model.guiding.head import EARLIER_HEAD
from unbraid.model.guiding.in_generate import check_is_the_base, guiding
from unbraid.model.serving.options import ENGINE_OPTIONS
from unbraid.model.steering import calls, inference
from unbraid.model.steering.calls import Folder, Prompts
from unbraid.model.steering.generator import CheckedGenerator, Sampling
from unbraid.model.steering.responding import WHOLE_Z, respond
from unbraid.model.strategies import AxisStrategy, Parameters, rows_of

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
    define: Mapping[str, Any] | None = None,
) -> "Model":
    """Load a trained model.

    Args:
        path: A model's own folder (models/VARIANT/SEED), or the folder of the run that trained it.
        variant: Which of a run's variants to load. The default is the one that the run last
            asked for or, if it asked for several, `guided` and else `warm_start`.
        seed: Which of the variant's training seeds to load. By default it is the lowest.
        device: "cpu", "cuda", one such as "cuda:1", or "auto" for a GPU where there is one.
        precision: "float32", "bfloat16", or "auto" for bfloat16 on a GPU that has it.
        vllm: True to generate on vLLM, in an environment that is built on first use; or the path
            of a Python that has vLLM.
        trust_remote_code: Whether the base model may run Python code of its own.
        batch_size: How many responses to generate at once, where memory allows.
        define: To check an axis that was defined by a function, that function again, by its name.

    Returns:
        The model. Here and in its methods, a bad argument raises `unbraid.UserError`.

    Example:
        >>> model = unbraid.load("my-run")  # a guide for a tiny model that solves equations
        >>> model.generate("solve:3x+6=21", strategy={"subtracts": "yes"}, seed=0)
        ['3x=21-6;3x=15;x=15/3;ans:5']
    """
    options = calls.checked_options(device, precision, vllm, trust_remote_code, batch_size)
    folder = find_model(Path(path).expanduser(), variant, seed)
    return Model(open_fitted(folder, options.loading, define or {}), options)


def load_exact(
    path: Folder,
    *,
    device: str = "auto",
    precision: str = "auto",
    vllm: bool | Folder = False,
    trust_remote_code: bool = False,
    batch_size: int = SAMPLING_BATCH,
    define: Mapping[str, Any] | None = None,
) -> "Model":
    """Load a run's base model with no head, to steer it along all the run's axes by redrawing.

    Args:
        path: The folder of a run that has a model and found axes.
        device: As for `load`.
        precision: As for `load`.
        vllm: As for `load`.
        trust_remote_code: As for `load`.
        batch_size: As for `load`.
        define: To steer an axis that was defined by a function, that function again, by its name.

    Returns:
        A model whose responses are exactly the base model's own with the strategy. A value whose
        chance is r takes about 1/r draws.

    Example:
        >>> exact = unbraid.load_exact("my-run")  # a tiny model that solves equations
        >>> exact.generate("solve:3x+6=21", strategy={"subtracts": "yes"}, seed=0)
        ['3x=21-6;3x=15;x=15/3;ans:5']
    """
    options = calls.checked_options(device, precision, vllm, trust_remote_code, batch_size)
    return Model(open_exact(Path(path).expanduser(), options.loading, define or {}), options)


class Model:
    """A router r(z|x) and a generator g(y|x,z). Get one from `unbraid.load` or `load_exact`.

    A *prompt* is text, or a list of chat messages. A *strategy* is a code's number or name,
    "best", or a value for some axes, such as {"approach": "equation"}. Codes belong to a *group*
    of prompts, which the model infers from each prompt unless a call names it.

    The examples use a guide for a tiny model that solves equations:

        >>> model, prompt = unbraid.load("my-run"), "solve:3x+6=21"
        >>> model.axes
        {'default': {'subtracts': ['no', 'yes'], 'way': ['one', 'two', 'three']}}
    """

    def __init__(self, opened: Opened, options: calls.Options) -> None:
        self._opened, self._model, self._latent = opened, opened.model, opened.model.latent
        model, vllm = self._model, options.vllm
        self._encoder = calls.Encoder(model.base, opened.tokenizer, opened.framing)
        if vllm and isinstance(model, Guided) and model.head.reads_hidden_states:
            logger.warning("%s Until then, transformers runs it.", EARLIER_HEAD)
            vllm = None
        guide = opened.folder if isinstance(model, Guided) else None
        if vllm and guide:
            vllm = vllm | {"options": ENGINE_OPTIONS}
        engine = vllm_engine(vllm, opened.base_folder, options.loading, model.adapter_rank, guide)
        responder = Responder(opened.tokenizer, options.batch_size, engine, opened.framing["stop"])
        self._generator = CheckedGenerator(model, responder, opened.readers)
        weakref.finalize(self, responder.close)

    @property
    def axes(self) -> dict[str, dict[str, list[str | None]]]:
        """For each group, its axes with the names of their values. Flat codes are one axis."""
        return self._latent.axis_names()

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
        draws: int = ROUTING_DRAWS,
        max_new_tokens: int | None = None,
        seed: int | None = None,
    ) -> Distribution:
        """Tell how likely each strategy is on each prompt.

        Args:
            prompts: One text, or a list of prompts.
            group: The prompts' group, if the model should not infer it.
            strategy: Values of some axes to condition on.
            axis: An axis's name or number, to get the distribution over its values alone.
            draws: A model from `load_exact` has no router, so it reads this many of the base
                model's responses to each prompt.
            max_new_tokens: For those responses, as for `generate`.
            seed: Makes those responses repeatable.

        Returns:
            r(z|x), with a row for each prompt. Read `probs`, or a Gaussian's `mean` and `stddev`.

        Example:
            >>> model.route(prompt, axis="subtracts").probs
            tensor([[0.6358, 0.3642]])
        """
        calls.check_counts(draws=draws)
        index, cap = self._group_index(group), self._cap(max_new_tokens)
        rows = self._encoder.prompt_rows(prompts, cap if self._generator.is_exact else 0)
        prior = inference.prior(self._generator, rows, index, axis, Sampling(cap, draws), seed)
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
            For a guide, or a model from `load_exact`, it is what the axes' readers say.

        Example:
            >>> model.infer(prompt, "3x=21-6;3x=15;x=15/3;ans:5", axis="subtracts").mode
            tensor([1])
        """
        rows = self._encoder.sample_rows(prompts, responses, finished)
        read = inference.posterior(self._generator, rows, self._group_index(group), axis)
        return self._distribution(axis, read)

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
        draws: int = 1,
        most_draws: int | None = None,
        check: bool = True,
    ) -> list[Any]:
        """Generate one response to each prompt, and redraw any that lacks the strategy.

        Args:
            prompts: One text, or a list of prompts.
            strategy: One strategy for all prompts, or a list with one for each. The model decides
                whatever a strategy leaves open, and everything if there is no strategy and no `z`.
            z: In place of `strategy`, a code or a Gaussian model's vector, as `infer` gives it.
            group: The prompts' group, if the model should not infer it.
            max_new_tokens: A response is cut off here, with a warning. By default that is at 256,
                or at the run's own cap if that is longer.
            seed: Makes the call repeatable.
            greedy: Whether always to take the likeliest token.
            temperature: The sampling temperature. The factorization is trained to hold at 1.
            details: Whether to return `Response` objects in place of texts.
            strength: Overrides a guided model's default strengths. A higher one gives more control
                and a higher `marginal_kl`. At 0 the guide steers only as far as costs no KL.
            draws: How many responses a guide draws at least. One hit is chosen by its importance
                weight, which brings it nearer to the base model's own responses with the strategy.
            most_draws: The most draws for one response: by default 32, or 256 for a model from
                `load_exact`. A greedy call has only one.
            check: False takes the first draw as it is, like `unbraid serve`.

        Returns:
            The responses, in the order of the prompts. If a prompt gets no hit, `UserError` is
            raised, with every `Response` in its `responses`. With `details`, there is a warning
            instead, and the `accepted` of that prompt's response is False.

        Example:
            >>> asked = [{"subtracts": "yes"}, {"subtracts": "no"}]
            >>> model.generate([prompt, prompt], strategy=asked, seed=0)
            ['3x=21-6;3x=15;x=15/3;ans:5', 'x+6/3=21/3;x+2=7;x=7-2;ans:5']
        """
        if strategy is not None and z is not None:
            raise UserError("Give a strategy or a z, not both.")
        temperature = 0.0 if greedy else temperature
        how = self._sampling(max_new_tokens, temperature, draws, most_draws, check)
        rows, rng = (
            self._encoder.prompt_rows(prompts, how.max_new_tokens),
            calls.random_source(seed),
        )
        if z is not None:
            strategy = self._latent.as_strategy(z, len(rows))
        strategies = calls.for_each_prompt(strategy, len(rows))
        examples = examples_of(rows, self._group_index(group))
        latents = self._model.choose(examples, strategies, group, rng, TOKENS_PER_PASS)
        drawn = respond(self._generator, rows, latents, strategies, how, rng, strength, check)
        return calls.as_results(drawn, how.max_new_tokens, details)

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
        draws: int = 1,
        most_draws: int | None = None,
        check: bool = True,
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
            draws: As for `generate`.
            most_draws: As for `generate`. A miss is an error only if there is a `strategy`.
            check: As for `generate`.

        Returns:
            A list of `n` responses or, for a list of prompts, such a list for each.

        Example:
            >>> model.explore(prompt, n=2, seed=0)
            ['x+6/3=21/3;x+2=7;x=7-2;ans:5', '3x=21-6;3x=15;x=15/3;ans:5']
        """
        calls.check_counts(n=n)
        how = self._sampling(max_new_tokens, temperature, draws, most_draws, check)
        prompt = prompt if isinstance(prompt, str) else list(prompt)
        is_one = isinstance(prompt, str) or any(isinstance(turn, Mapping) for turn in prompt)
        rng, held = calls.random_source(seed), _axis_values(strategy)
        rows = self._encoder.prompt_rows([prompt] if is_one else prompt, how.max_new_tokens)
        routing = Sampling(how.max_new_tokens, ROUTING_DRAWS)
        priors = inference.prior(
            self._generator, rows, self._group_index(group), None, routing, seed
        )
        latents = torch.cat([self._model.spread(row, held, n, rng) for row in rows_of(priors)])
        repeated, asked = [row for row in rows for _ in range(n)], [WHOLE_Z] * len(latents)
        drawn = respond(self._generator, repeated, latents, asked, how, rng, strength, check)
        results = calls.as_results(drawn, how.max_new_tokens, details, needs_hits=bool(held))
        return results if is_one else [results[i : i + n] for i in range(0, len(results), n)]

    def guiding(
        self,
        model: PreTrainedModel,
        strategy: Any,
        *,
        group: str | None = None,
        strength: float | None = None,
    ) -> AbstractContextManager[LogitsProcessor]:
        r"""Steer transformers' own `generate` with a guided model's head, for one unchecked draw.

        Args:
            model: Your own copy of the base model, on the same device as this one.
            strategy: One strategy for all rows, or a list with one for each.
            group: The prompts' group, if the model has several.
            strength: As for `generate`.

        Returns:
            A context manager that yields the logits processor. Inside it, the model samples at
            temperature 1, without the top-k, top-p or penalties of its own generation config.

        Example:
            >>> base = AutoModelForCausalLM.from_pretrained("my-run/base")
            >>> tokenizer = AutoTokenizer.from_pretrained("my-run/base")
            >>> inputs = tokenizer(prompt + "\n", return_tensors="pt")
            >>> with model.guiding(base, {"subtracts": "yes"}) as processor:
            ...     ids = base.generate(**inputs, max_new_tokens=40, logits_processor=[processor])
            >>> tokenizer.decode(ids[0])
            'solve:3x+6=21\n3x=21-6;3x=15;x=15/3;ans:5<end>'
        """
        guided, groups = self._model, self._latent.groups()
        if not isinstance(guided, Guided):
            raise UserError("Only the variant `guided` has `guiding`. This model has no head.")
        if group is None and len(groups) > 1:
            raise UserError(f"Strategies belong to a group. Name it, from {groups}.")
        check_is_the_base(guided.base, model)
        index = self._group_index(group or groups[0])

        def guidance_for(rows: int) -> Guidance:
            z = [guided.latent.z_of(each, index) for each in calls.for_each_prompt(strategy, rows)]
            return guided.condition(torch.stack(z), calls.checked_strengths(strength, rows))

        return guiding(model, guidance_for, guided.head.reads_hidden_states)

    def export(
        self,
        out: Folder,
        strategies: Sequence[Any] | None = None,
        *,
        group: str | None = None,
        prompts: Prompts | None = None,
        steps: int = DISTILLATION_STEPS,
        verifier: str | None = None,
    ) -> dict[Path, float]:
        """Write a plain peft adapter for each strategy, which runs without unbraid.

        A guide's adapters are distilled from its checked responses, and their cards quote three
        responses each. Another model's are distilled too, unless they have `adapter_gates`.

        Args:
            out: A folder that is new or empty.
            strategies: The strategies to export. The default is each value of each axis or, for a
                guided model, of each axis that its report evaluates.
            group: The strategies' group. By default every group is exported.
            prompts: The prompts to distil on. The default is the run's training prompts.
            steps: How many training steps each distillation takes.
            verifier: FILE.py:FUNCTION, to score responses for the cards. A run's `answers` are used
                without this, but its function is never run unasked.

        Returns:
            For each adapter's folder, its KL from the generator in nats a response; 0 if exact.

        Example:
            >>> model.export("adapters", [{"subtracts": "yes"}])
            {PosixPath('adapters/subtracts-yes'): 0.0018120821478078142}
        """
        from unbraid.model.exporting.adapters import Export  # few calls get here

        self._group_index(group)  # refuses an unknown group
        calls.check_counts(steps=steps)
        if not (folder := self._opened.folder):
            raise UserError("Export needs a fitted model. Open the run with unbraid.load.")
        rows = None if prompts is None else self._encoder.prompt_rows(prompts)
        export = Export(self._generator, folder, rows, steps, verifier)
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

    def _cap(self, max_new_tokens: int | None) -> int:
        cap = self._opened.cap if max_new_tokens is None else max_new_tokens
        calls.check_counts(max_new_tokens=cap)
        return cap

    def _sampling(
        self, cap: int | None, temperature: float, draws: int, most_draws: int | None, check: bool
    ) -> Sampling:
        """Check the arguments that `generate` and `explore` share."""
        calls.check_temperature(temperature)
        if most_draws is None:
            most_draws = MOST_EXACT_DRAWS if self._generator.is_exact else MOST_DRAWS
        calls.check_counts(draws=draws, most_draws=most_draws)
        if self._generator.is_exact and not check:
            raise UserError("Only the check steers a model from load_exact. Leave out check=False.")
        can_weigh = isinstance(self._model, Unguided) and self._opened.readers and check
        if draws > 1 and not (can_weigh and temperature == 1):
            raise UserError(
                "`draws` needs a guide, its check and a temperature of 1. Leave it out."
            )
        if temperature < calls.LEAST_TEMPERATURE:
            return Sampling(self._cap(cap), most_draws=1, greedy=True)
        return Sampling(self._cap(cap), draws, most_draws, temperature)


ExactModel = Model  # the name under which the docs have shown the result of `load_exact`


def _axis_values(strategy: Any) -> AxisStrategy:
    if not isinstance(strategy, Mapping | None):
        raise UserError('Here, give the strategy as values of axes: {"approach": "equation"}.')
    return strategy or {}
