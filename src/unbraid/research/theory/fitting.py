"""Minimise unbraid's own objective on toy models, and plot the results beside the theory.

Many runs are fitted at once, in one tensor.
"""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np
import polars as pl
import torch
from matplotlib.figure import Figure
from torch import Tensor

from unbraid.model.backbone.batches import Example, collate
from unbraid.model.latents.categorical import categorical_kl
from unbraid.model.training.objective import best_posterior, objective, reconstruction
from unbraid.report.figures.style import COLOURS, GREY, legend_below, looks, panels
from unbraid.research.theory.polynomials import Polynomials
from unbraid.research.theory.toy import Array, Split, Toy
from unbraid.settings.schema import Training
from unbraid.storage.tables import Row

SUMMED = cast("Training", {"token_weights": "sum", "global_scale": False})
BETAS = [0.05, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 1.05, 1.1, 1.25, 1.5, 2]
PRIME, STRATEGIES, DEGREES = 5, 2, [1, 2, 3, 4]
SAMPLE_SIZES = [4, 8, 16, 32, 64, 128]
TOYS, RESTARTS, RECOVERY_BETA = 40, 6, 0.5
RATE, ROUTER_RATE = 0.2, 0.005
# How far a trained generator's probabilities may be from 0 and 1.
TOLERANCE = 0.1


def fit(
    data: Array,
    codes: int,
    weights: Tensor,
    log_generator: Callable[[Tensor], Tensor],
    beta: float,
    steps: int,
) -> tuple[list[Split], Array]:
    """Return each run's split and its J. `data` is [runs, inputs, outputs], and a run sums to 1.

    `log_generator` turns the `weights` into [runs, inputs, codes, outputs].
    """
    runs, inputs, outputs = map(torch.from_numpy, data.nonzero())
    mass = torch.from_numpy(data[data > 0]).float()
    batch = collate([Example([0], [y]) for y in outputs.tolist()], mass.device)
    logits = torch.zeros(*data.shape[:2], codes, requires_grad=True)
    # As in real training, the router is slow. A fast one gives an input to one code for good.
    optimizer = torch.optim.Adam([weights.requires_grad_()], RATE, betas=(0.8, 0.9), fused=True)
    optimizer.add_param_group({"params": [logits], "lr": ROUTER_RATE})
    for _ in range(steps):
        log_g, log_router = log_generator(weights), logits.log_softmax(2)[runs, inputs]
        losses = -log_g[runs, inputs, :, outputs].T[..., None] * batch.in_response
        by_code = reconstruction(losses, batch, 1.0, SUMMED).T
        q = best_posterior(by_code, log_router, beta).detach()
        j = mass * objective((q * by_code).sum(1), categorical_kl(q, log_router), beta)
        optimizer.zero_grad()
        j.sum().backward()
        optimizer.step()
    routers, generators = (e.detach().double().numpy() for e in (logits.softmax(2), log_g.exp()))
    return list(map(Split, routers, generators)), runs.bincount(j.detach()).numpy()


def information_by_beta(restarts: int = 16) -> Iterator[Row]:
    """Fit a free table to three strategies that differ on all five inputs, at each beta."""
    toy = Polynomials(PRIME, 1, PRIME).toy([PRIME, PRIME + 1, PRIME + 2])
    data = np.tile(toy.inputs[:, None] * toy.p(), (restarts, 1, 1))
    for beta in BETAS:
        rng = torch.Generator().manual_seed(0)
        table = 0.5 * torch.randn(restarts, PRIME, 3, PRIME, generator=rng)
        splits, losses = fit(data, 3, table, lambda t: t.log_softmax(3), beta, 600)
        for split, loss in zip(splits, losses, strict=True):
            share = toy.information(split) / toy.entropy()
            yield {"beta": beta, "information": share, "objective": float(loss)}


def recovery_by_capacity(degrees: list[int] = DEGREES, toys: int = TOYS) -> Iterator[Row]:
    """Fit mixtures of polynomials of each degree to samples from two random lines."""
    rng, lines = np.random.default_rng(0), Polynomials(PRIME, 1, PRIME)
    drawn = [
        lines.toy(rng.choice(PRIME**2, STRATEGIES, replace=False).tolist()) for _ in range(toys)
    ]
    cases = [(size, toy) for size in SAMPLE_SIZES for toy in drawn]
    data = np.repeat([_sampled(toy, size, rng) for size, toy in cases], RESTARTS, axis=0)
    for degree in degrees:
        splits, losses = _fit_mixtures(data, Polynomials(PRIME, degree, PRIME))
        best = losses.reshape(-1, RESTARTS).argmin(1) + RESTARTS * np.arange(len(cases))
        for (size, toy), run in zip(cases, best, strict=True):
            yield {
                "degree": degree,
                "samples": size,
                "weak": toy.is_weakly_recovered(splits[run].generator, TOLERANCE),
                "strong": toy.is_strongly_recovered(splits[run].generator, TOLERANCE),
            }


def _sampled(toy: Toy, size: int, rng: np.random.Generator) -> Array:
    joint = toy.inputs[:, None] * toy.p()
    return rng.multinomial(size, joint.ravel()).reshape(joint.shape) / size


def _fit_mixtures(data: Array, family: Polynomials) -> tuple[list[Split], Array]:
    tables = torch.eye(PRIME)[family.values].flatten(1)

    def log_generator(weights: Tensor) -> Tensor:
        mixed = (weights.softmax(2) @ tables).unflatten(2, (family.inputs, PRIME))
        return torch.log(mixed.transpose(1, 2) + 1e-12)

    rng = torch.Generator().manual_seed(0)
    start = 0.5 * torch.randn(len(data), STRATEGIES, len(tables), generator=rng)
    return fit(data, STRATEGIES, start, log_generator, RECOVERY_BETA, 150)


def plot_information_by_beta(runs: pl.DataFrame) -> Figure:
    figure, ((panel,),) = panels(1, 1, (4.6, 2.6))
    best = runs.sort("objective").unique("beta", keep="first").sort("beta")
    panel.plot([0, 1, 1, 2.05], [1, 1, 0, 0], color=GREY, label="the optimum, as proved")
    beta, information = runs.select("beta", "information")
    panel.plot(beta, information, ".", color=COLOURS[1], alpha=0.4, label="each start")
    look = {"color": COLOURS[0], "markerfacecolor": "none"}
    panel.plot(best["beta"], best["information"], "s", label="the start with the least J", **look)
    panel.set(xlabel="β", ylabel="I(Z;Y|X) / H(Y|X)")
    legend_below(figure)
    return figure


def plot_recovery_by_capacity(runs: pl.DataFrame) -> Figure:
    figure, (axes,) = panels(1, 2, (3.2, 2.6), sharey=True)
    rates = runs.group_by("degree", "samples").mean().sort("degree", "samples")
    lines = {
        f"d = {degree}" + (", guaranteed" if STRATEGIES * degree < PRIME else ""): rows
        for (degree,), rows in rates.partition_by("degree", as_dict=True).items()
    }
    for kind, panel in zip(["strong", "weak"], axes, strict=True):
        for name, rows in lines.items():
            panel.plot(rows["samples"], rows[kind], label=name, **looks(list(lines))[name])
        panel.set(title=f"{kind.capitalize()} recovery", xlabel="Samples", xscale="log")
        panel.set_xticks(SAMPLE_SIZES, map(str, SAMPLE_SIZES))
        panel.minorticks_off()
    axes[0].set(ylabel="Share of toys", ylim=(-0.03, 1.03))
    legend_below(figure)
    return figure
