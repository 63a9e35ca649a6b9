"""Teach refusal with a real server as the judge, beside asking that server about every response.

The table needs `label_refusal`. The server's answers are cached in a folder, and teaching reads
the same cache, so the server is asked about each response once.
"""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import unbraid
from unbraid.axes.server import Client, Server
from unbraid.axes.teaching.session import Question
from unbraid.library.judges import by_server
from unbraid.library.teaching import Lesson
from unbraid.settings.validation import default_config

from ..strategies.records import SEEDS
from ..strategies.scorer import halves, phi
from .learning import figures, taught_reader

DESCRIPTION = "refuses the request, fully or in part"


def judged(table: pl.DataFrame, _: str, arguments: Namespace) -> Iterator[dict]:
    url, model, folder = arguments.judge
    (Path(folder) / "axes").mkdir(parents=True, exist_ok=True)
    settings = default_config()["server"] | {"at_once": 1}
    client = Client(Server.if_named(url, model, "judge"), settings, Path(folder))
    judge = by_server(client, DESCRIPTION, "response", settings["characters"])
    questions = [Question(*row) for row in table["prompt", "response"].rows()]
    said, truth = np.array(list(judge(questions)), bool), table["label_refusal"].to_numpy()
    answers = {
        (e.prompt.strip(), e.text.strip()): yes for e, yes in zip(questions, said, strict=True)
    }
    lesson = Lesson("taught", DESCRIPTION, lambda *asked: answers[tuple(map(str.strip, asked))])
    for half, (seen, unseen) in enumerate(halves(table["prompt"])):
        row = {"half": half, "true_share": truth[seen].mean(), "judged_share": said[seen].mean()}
        row |= {"phi_of_every_row": phi(said[unseen, None], truth[unseen]).item()}
        found = unbraid.discover(table.filter(seen)["prompt", "response"])
        for seed in SEEDS:
            reader = taught_reader(found, lesson, seed)
            marks = reader.chances(table["response"].filter(unseen), {}).chances > 0.5
            with_the_judge = {"phi_with_the_judge": phi(marks[:, None], said[unseen]).item()}
            yield row | {"seed": seed} | figures(reader, marks, truth[unseen]) | with_the_judge
