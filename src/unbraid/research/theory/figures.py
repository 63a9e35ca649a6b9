"""What training on the toy comes to, beside what the theory predicts."""

import polars as pl
from matplotlib.figure import Figure

from unbraid.report.figures.style import COLOURS, GREY, legend_below, looks, panels
from unbraid.research.theory.fitting import PRIME, SAMPLE_SIZES, STRATEGIES


def information_by_beta(runs: pl.DataFrame) -> Figure:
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


def recovery_by_capacity(runs: pl.DataFrame) -> Figure:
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
