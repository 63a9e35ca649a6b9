"""An axis that counts what a grader said is not offered as a strategy."""

import random

import unbraid


def test_a_graders_reply_is_explained_by_the_environment_and_gets_no_advantage():
    rng, rows = random.Random(0), []
    for n in range(400):
        turns = [("user", f"Find the size of box {n // 4} for me.")]
        if rng.random() < 0.5:
            call = "I had better take a ruler to it. <measure>box</measure>"
            turns += [("assistant", call), ("user", f"{n} cm")]
        turns.append(("assistant", "<submit>4</submit>"))
        if is_wrong := rng.random() < 0.4:
            turns.append(("user", "Wrong answer."))
        messages = [{"role": role, "content": text} for role, text in turns]
        rows.append({"messages": messages, "score": not is_wrong})
    found = unbraid.discover(rows, scores="score")
    explained = dict(found.axes["axis_name", "explained_by"].rows())
    assert None in explained.values()  # whether to measure is a choice
    assert explained["gets a reply with a line that begins “Wrong answer”"] == "environment"
    assert "no strategy is clearly right" in repr(found)
