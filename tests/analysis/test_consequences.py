"""What an environment says, and what only follows that, is no strategy that wins or loses."""

import random

import pytest
from payoffs import paid

import unbraid

AXES = {"apologises": "Sorry", "guesses": "I guess"}


def graded_runs(right, wrong, prompts=150, each=2):
    """A guess is mostly wrong. Told so, the agent apologises and tries once more."""
    rng, rows = random.Random(0), []
    for n in range(prompts * each):
        guesses = rng.random() < 0.4
        turns = [
            f"Find the size of box {n // each} for me.",
            "I guess 4." if guesses else "It is 5.",
        ]
        if not (score := rng.random() < (0.2 if guesses else 0.8)):
            turns += [wrong, "Sorry, it is 6." if rng.random() < 0.7 else "It is 6."]
            score = rng.random() < 0.2
        turns += [right if score else wrong] if right else []
        roles = ["user", "assistant"] * 3
        messages = [{"role": a, "content": b} for a, b in zip(roles, turns, strict=False)]
        rows.append({"messages": messages, "score": score})
    return rows


@pytest.mark.parametrize(
    ("right", "wrong", "each"),
    [
        (None, "That is not it.", 2),
        ("Your answer is right.", "Your answer is wrong.", 1),
        ('{"reward": 1}', '{"reward": 0}', 2),
    ],
)
def test_what_follows_a_verdict_is_withheld_and_what_leads_to_it_is_not(right, wrong, each):
    found = paid(graded_runs(right, wrong, each=each), AXES)
    assert found.advantage(0)["value"] is None
    assert f"for apologises: yes: it mostly follows the reply “{wrong}”" in found.said
    assert "the value guesses: yes is right less often" in found.said


def test_what_follows_a_reply_that_nearly_all_runs_get_keeps_its_advantage():
    rng, rows = random.Random(0), []
    for n in range(200):
        fails, repeats = rng.random() < 0.9, rng.random() < 0.5
        turns = [f"Count the rows of table {n} for me.", "Query.", "Error" if fails else "[]"]
        turns.append("Query again." if fails and repeats else "Look around.")
        pairs = zip(["user", "assistant"] * 2, turns, strict=True)
        score = rng.random() < (0.1 if fails and repeats else 0.8)
        rows.append({"messages": [{"role": a, "content": b} for a, b in pairs], "score": score})
    assert paid(rows, {"repeats": "again"}).advantage()["high"] < -0.5


def test_a_comparison_of_models_withholds_what_follows_a_verdict_too():
    runs = graded_runs(None, "That is not it.")
    rows = [row | {"model": "ab"[n % 2]} for n, row in enumerate(runs)]
    found = unbraid.discover(rows, by="model", scores="score", define=AXES)
    paid_for = found.comparison.trends.filter(metric="advantage_on_similar_prompts")
    number = dict(found.axes["axis_name", "axis"].rows())
    assert paid_for.filter(axis=number["guesses"])["high"].item() < 0
    assert number["apologises"] not in paid_for["axis"]
    assert "apologises, which mostly follows the reply “That is not it.”" in found._repr_html_()
