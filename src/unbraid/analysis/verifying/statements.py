"""Find where a response gives its final answer. Other modules interpret the answer."""

import re
from dataclasses import dataclass

THINKING = "think|thinking|thought|reasoning|scratchpad"
THOUGHT_ENDS = re.compile(rf"</(?:{THINKING})>|\[/THINK\]", re.IGNORECASE)
THOUGHT_BEGINS = re.compile(rf"<(?:{THINKING})>|\[THINK\]", re.IGNORECASE)
TAG = "(?:final_)?answer|solution"
TAGGED = re.compile(rf"<({TAG})>((?:(?!<\1>).)*?)(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
BOX = re.compile(r"\\(?:boxed|fbox)\s*\{|\\boxed +([^\s{$]+)")
# Two boxes with no more than this between them are parts of one answer.
BETWEEN_BOXES = re.compile(r"(?:[\s$,;]|\\[][() ,;]|\\q?quad|\\text|[{}]|and|or|\w(?:_\d)?\s*=)*")
ANNOUNCEMENT = re.compile(
    r"""(?:
        (?<![a-z])(?:answers?|(?:correct|right|best|final)\ (?:option|choice|result|value))[*_"']*
        (?:(?:\ (?:to|for|here)\b[^:.\n]{0,60}?)?
           \ (?:is|are|was|(?:would|should|must|will)\ be)\b[*_]*\ ?:?
          |\s*[:=\uff1a]|\ [-\u2013\u2014]\ |(?=\ *\n))
      | \bI(?:\ would|\ will|'ll|'d)?\ (?:choose|pick|select|go\ with)\b
      | \#\#\#\#(?=\ *[^\n]{1,40}\s*\Z|\ *[-$]?[\d,.]+\ *\n)
      | (?:\A|\n)(?-i:A):(?=[^\n]*\Z)
      | 答案\s*[是为為]?\s*[:\uff1a]?
    )[*_]*(?=\s|[^\w\s]|\w)\s*""",
    re.IGNORECASE | re.VERBOSE,
)
DISPLAYED = re.compile(r"\$\$.+?\$\$|\\\[.+?\\\]", re.DOTALL)
HEDGES = re.compile(
    r"(?:(?:therefore|thus|then|indeed|clearly|simply|probably|likely|most|definitely|actually"
    r"|approximately|about|roughly|around|exactly|equal to|still|just|that|option|choice|letter)"
    r"\b[,:]?\s+|[≈~]\s*|\\approx\s*)*",
    re.IGNORECASE,
)
SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z])|\n+")


@dataclass(frozen=True)
class Statement:
    text: str  # a box's contents, or what follows words such as "the answer is", to the line's end
    is_boxed: bool = False
    is_alone: bool = False  # whether nothing but the answer can be meant, as in a box or a tag


def after_thinking(response: str) -> str:
    """Return the response without its reasoning. An unclosed thought is dropped too."""
    text = THOUGHT_ENDS.split(response)[-1]
    return THOUGHT_BEGINS.split(text)[0].strip()


def statements(text: str, joins_boxes: bool) -> list[Statement]:
    """Return the answers that the text states, the last first, since that may be a correction.

    `joins_boxes` is for a question with several answers, which may each have a box.
    """
    if tagged := [each[2].strip() for each in TAGGED.finditer(text) if each[2].strip()]:
        return [*statements(tagged[-1], joins_boxes), Statement(tagged[-1], is_alone=True)]
    boxes = _boxes(text, joins_boxes)
    found = {start: Statement(inside, True, True) for start, (_, inside) in boxes.items()}
    for match in ANNOUNCEMENT.finditer(text):
        displayed = DISPLAYED.match(text, match.end())
        rest = displayed[0] if displayed else text[match.end() :][:500].partition("\n")[0]
        is_in_a_box = any(start < match.start() < end for start, (end, _) in boxes.items())
        if not (is_in_a_box or BOX.search(rest)):
            found[match.start()] = Statement(unhedged(rest))
    return [found[start] for start in sorted(found, reverse=True)]


def unhedged(text: str) -> str:
    """Remove emphasis, quotes, and leading words such as "approximately"."""
    text = re.sub(r"(?<![\w)])\*\*|\*\*(?![\w(])|__|`", "", text).strip().lstrip('"“*_ ')
    return text[match.end() :] if (match := HEDGES.match(text)) else text


def sentences(text: str) -> list[str]:
    return [each.strip() for each in SENTENCE_END.split(text) if each.strip()]


def without_latex_text(text: str) -> str:
    """Rewrite `$\\text{New York}$` as `New York`."""
    text = re.sub(r"\\(?:text\w*|math(?:rm|bf|it|sf)|mbox)\s*\{([^{}]*)\}", r"\1", text)
    return re.sub(r"\$|\\[][()]", "", re.sub(r"\\[ ,;]|~", " ", text)).strip()


def _boxes(text: str, joins: bool) -> dict[int, tuple[int, str]]:
    """Return the end and the contents of each `\\boxed{...}`, by the offset at which it starts."""
    found: dict[int, tuple[int, str]] = {}
    for match in BOX.finditer(text):
        end, depth = match.end(), int(not match[1])
        while depth and end < len(text):
            depth += {"{": 1, "}": -1}.get(text[end], 0)
            end += 2 if text[end] == "\\" else 1
        inside = "" if depth else (match[1] or text[match.end() : end - 1]).strip()
        start = match.start()
        if joins and found and inside:
            before, earlier = found[last := max(found)]
            if before <= start and BETWEEN_BOXES.fullmatch(text[before:start]):
                start, inside = last, f"{earlier}, {inside}"
        # An empty box is the instruction repeated; one left open is an answer that was cut off.
        if inside or depth:
            found[start] = end, inside
    return found
