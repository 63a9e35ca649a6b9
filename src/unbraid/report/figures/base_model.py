"""Figures of the frozen model: where it holds the strategy, and where it chooses one."""

from collections.abc import Sequence

import polars as pl

from unbraid.report.figures.style import COLOURS, GREY, Captioned, legend_below, looks, panels

MAX_TOKENS_SHOWN = 48


def probes(results: pl.DataFrame) -> Captioned:
    figure, (axes,) = panels(1, 2, (3.4, 2.6), sharey=True)
    groups = results["group"].unique().sort().to_list()
    # Prefixed, since the family `base` is not the base model.
    style = looks([f"group {group}" for group in groups])
    names = {"layer": "Layer (0 is the embeddings)", "position": "Response tokens read"}
    for (axis, name), panel in zip(names.items(), axes, strict=True):
        for group in groups:
            real = results.filter(group=group, axis=axis, metric="accuracy")
            look = style[f"group {group}"]
            x, y, low, high = real.select("place", "value", "low", "high")
            panel.plot(x, y, label=group, markersize=4, **look)
            panel.fill_between(x, low, high, color=look["color"], alpha=0.12, lw=0)
        for control in results.filter(axis=axis, metric="shuffled").partition_by("group"):
            x, y = control.select("place", "value")
            panel.plot(x, y, color=GREY, lw=0.7, label="shuffled labels")
        panel.set(xlabel=name, ylim=(0, 1.03))
        panel.xaxis.get_major_locator().set_params(integer=True)
    axes[0].set(ylabel="Probe accuracy", title="Mean over the response")
    axes[1].set(title="One position, three quarters up")
    legend_below(figure)
    return Captioned(
        figure,
        "Strategy is already in the base model. A linear probe, fitted with labels on training "
        "prompts, reads a response's strategy from the frozen model's hidden states on held-out "
        "prompts; bands are 95% intervals. The grey lines are the same probes fitted to shuffled "
        "labels, one for each family. With no token read the strategy is not yet chosen, and a "
        "line rises where its family's strategies part. Responses that have ended are read at "
        "their last token.",
    )


def tokens(
    prompt: str,
    texts: Sequence[str],
    surprisal: Sequence[float],
    weights: Sequence[float],
    variant: str,
) -> Captioned:
    shown = range(min(len(texts), MAX_TOKENS_SHOWN))
    figure, ((above,), (below,)) = panels(2, 1, (max(4.5, 0.17 * len(shown)), 1.5), sharex=True)
    above.bar(shown, surprisal[: len(shown)], color=COLOURS[0])
    above.set(ylabel="Surprisal, nats", title=_printable(prompt)[:70])
    below.bar(shown, weights[: len(shown)], color=COLOURS[1], label=f"weights of {variant}")
    below.axhline(1 / len(texts), color=GREY, linestyle="--", label="uniform weights, 1/T")
    below.set(ylabel="Weight", xlim=(-0.7, len(shown) - 0.3))
    names = [_printable(text) for text in texts[: len(shown)]]
    below.set_xticks(shown, names, family="monospace")
    for label in below.get_xticklabels():
        label.set_rotation(90 if len(label.get_text()) > 1 else 0)
    legend_below(figure)
    return Captioned(
        figure,
        "One base sample, token by token: the one of median total surprisal. Most tokens follow "
        "from those before them, and cost the base model nothing. A strategy is chosen at the "
        "tall bars. Token weights keep the loss there, and take it off the other tokens.",
    )


def _printable(text: str) -> str:
    """Escape line ends, and characters that the figure's font may lack."""
    return text.encode("unicode_escape").decode()
