"""What the evidence says about a group's codes, without labels."""

from collections.abc import Mapping, Sequence

from unbraid.axes.names import OPENING_TOKENS
from unbraid.storage.tables import Row

# Of the accuracy above chance: what length must reach, and what the later tokens must keep.
LENGTH_EXPLAINS, LATER_TOKENS_KEEP = 0.85, 0.25


def verdict(of: Mapping[str, Row], tried: Sequence[Row]) -> tuple[bool, str]:
    """Whether one group's codes differ, and in what."""
    if "code_accuracy" not in of:
        was_split = any(row["chosen"] for row in tried)
        return False, "Only one code is in use." if was_split else why_nothing(bool(tried))
    chance, whole, later, length, forced = (
        of[name]["value"]
        for name in (
            "code_accuracy_chance",
            "code_accuracy",
            "code_accuracy_after_opening",
            "length_accuracy",
            "forced_accuracy_after_opening",
        )
    )
    if of["code_accuracy"]["low"] <= chance:
        return False, "There were clusters, but the trained codes cannot be told apart."
    said = (
        f"{round(1 / chance)} codes were surfaced, and on held-out prompts they are told apart "
        f"{whole:.0%} of the time, against {chance:.0%} by chance. "
    )
    if length - chance >= LENGTH_EXPLAINS * (whole - chance):
        return True, said + f"They differ only in length, which alone gives {length:.0%}."
    without = f"without the first {OPENING_TOKENS} tokens"
    is_chance = of["code_accuracy_after_opening"]["low"] <= chance
    if is_chance or later - chance < LATER_TOKENS_KEEP * (whole - chance):
        return True, said + f"They differ only in their opening: {without} it is {later:.0%}."
    said += f"The difference lasts: {without} it is {later:.0%}. "
    if of["lead_over_forced"]["low"] > 0:
        return True, said + (
            f"The codes say more than their openings: forcing those on the base model gives "
            f"{forced:.0%}."
        )
    return True, said + (
        f"But the opening is enough to bring it about: forcing that on the base model gives "
        f"{forced:.0%}."
    )


def why_nothing(was_tried: bool) -> str:
    if was_tried:
        return "No split of the responses was stable enough to keep."
    return "There were too few prompts, or too few different responses, to look for a split."
