"""The browsers, and some folders of results. Any error in a page's script fails its test."""

import random

import polars as pl
import pytest
from browser.driving import PROGRAMS, Tab, started
from planted import planted
from runs import pair_of_models, run

import unbraid
from unbraid.report.browsing import texts


@pytest.fixture(
    scope="session",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in PROGRAMS],
)
def window(request, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("Downloads")
    with started(request.param, downloads) as driver:
        yield Tab(driver, downloads)


@pytest.fixture
def tab(window):
    window.errors.clear()
    yield window
    window.driver.switch_to.default_content()
    window.run("try { localStorage.clear() } catch {}")
    assert not window.errors


def twenty_runs():
    """Most runs never write the hack, so that their dots have the same height."""
    runs = [
        run(20, 3, 4, shifts=n < 4, hacks_from=10 if n == 7 else None, seed=n) for n in range(20)
    ]
    return pl.concat(each.with_columns(run=pl.lit(f"run {n}")) for n, each in enumerate(runs))


def two_groups():
    rng = random.Random(0)
    parts = [
        planted(40, seed=n).with_columns(pl.col("prompt") + name, group=pl.lit(name))
        for n, name in enumerate(["sums & more", "poems/2"])
    ]
    table = pl.concat(parts)
    return table.with_columns(
        passed=pl.Series([rng.random() < 0.2 + 0.6 * each for each in table["check"]]),
        cost=pl.Series(
            [None if n % 7 == 0 else rng.random() + e for n, e in enumerate(table["method"])]
        ),
        model=pl.Series([rng.choice(["small", "large", None]) for _ in table["check"]]),
    )


SEARCHES = {
    "steps": lambda: (
        run(hacks_from=11, learns=True).with_columns(
            noise=pl.when(pl.col("noise") > 0.1).then("noise")
        ),
        {"by": "step", "scores": ["reward", "noise"]},
    ),
    "runs": lambda: (twenty_runs(), {"by": ["run", "step"], "scores": "reward"}),
    "models": lambda: (pair_of_models(), {"by": "model"}),
    "groups": lambda: (two_groups(), {"scores": ["passed", "cost"], "show": "model"}),
    "nothing": lambda: (
        planted(30, structure=False).with_columns(step=pl.col("method")),
        {"by": "step"},
    ),
}


@pytest.fixture(scope="session")
def found(tmp_path_factory):
    """Returns one of the searches by its name. With `sampled`, few of its texts fit in the page."""
    done = {}

    def found(name, sampled=False):
        if (name, sampled) not in done:
            table, options = SEARCHES[name]()
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(texts, "MOST_CHARACTERS", 100 * len(table) if sampled else 10**8)
                out = tmp_path_factory.mktemp(name)
                done[name, sampled] = unbraid.discover(table, out=out, **options)
        return done[name, sampled]

    return found


@pytest.fixture
def saved(tmp_path):
    def saved(html):
        (file := tmp_path / "page.html").write_text(html, encoding="utf-8")
        return file

    return saved
