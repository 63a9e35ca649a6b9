"""Which of the candidates are reported."""

from types import SimpleNamespace

import numpy as np

from unbraid.axes.search import choice
from unbraid.axes.views import IN_THE_TEXT


class Fake:
    reader, finer, explained_by, is_clear_cut = (
        SimpleNamespace(needs_model=False),
        None,
        None,
        False,
    )
    channel = IN_THE_TEXT

    def __init__(self, holds):
        self.values = holds.astype(int)


def test_rare_parts_never_crowd_out_a_common_choice_even_if_a_late_part_repeats_it(monkeypatch):
    rng = np.random.default_rng(0)
    common = Fake(rng.random(500) < 0.5)
    parts = [*(Fake(rng.random(500) < 0.05) for _ in range(20)), Fake(common.values)]
    monkeypatch.setattr(choice, "find_parts", lambda *_: parts)
    # In prose no common choice is major, so this one follows the parts.
    context = common.context = SimpleNamespace(settings={"most_parts": 8}, is_prose=True)
    assert choice.with_parts(context, [common]) == [*parts[:8], common]
