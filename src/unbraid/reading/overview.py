"""Describes a table's prompts for `unbraid check`."""

from collections.abc import Iterator

from unbraid.errors import for_a_terminal
from unbraid.reading.prompts import Prompt, texts_by_group
from unbraid.reading.splits import FEWEST_IN_A_SPLIT

SHOWN, WIDTH = 3, 100


def overview(prompts: list[Prompt], everything: bool) -> Iterator[str]:
    """Yield the lines to print. The user's text is quoted, so that it cannot drive a terminal."""
    groups = texts_by_group(prompts)
    chats = sum(prompt.messages is not None for prompt in prompts)
    longest = max(len(prompt.text) for prompt in prompts)
    yield f"prompts: {len(prompts)}, conversations among them: {chats}, groups: {len(groups)}"
    if others := list({name: None for prompt in prompts for name in prompt.columns}):
        yield for_a_terminal(f"other columns, which are kept: {others}")
    yield f"longest: {longest} characters"
    for group, texts in groups.items():
        fewest = 3 * FEWEST_IN_A_SPLIT
        too_few = f" (too few: a run needs {fewest})" if len(texts) < fewest else ""
        yield f"\n{group[:WIDTH]!r}: {len(texts)}{too_few}"
        for text in texts if everything else texts[:SHOWN]:
            yield f"  {quoted(text, everything)}"
        if not everything and len(texts) > SHOWN:
            yield f"  and {len(texts) - SHOWN} more; --all shows them"


def quoted(text: str, is_whole: bool) -> str:
    """Quote a text, or both ends of a long one, since a response's answer comes last."""
    if is_whole or len(text) <= 2 * WIDTH:
        return repr(text)
    return f"{text[:WIDTH]!r} ... {text[-WIDTH:]!r}"
