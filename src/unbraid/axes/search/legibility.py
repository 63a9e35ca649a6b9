"""Which phrases say something to a reader. A sign or a function word alone does not."""

import polars as pl

from unbraid.axes.evidence.tokens import Array
from unbraid.axes.rules.phrases import OPENINGS, UNSPACED

FUNCTION_WORDS = """
    a an the this that these those some any each such all both other another own same more most
    i me my we us our you your he him his she her it its they them their there here one
    am is are was were be been being do does did have has had will would can could may
    of to in on at by for from with as into onto about over up out off than through between
    and or but if so then not no nor also just very too which who whom what when where how
    let like thing things something get make way well even still really much many because
    的 了 是 在 和 与 也 都 就 而 及 着 或 我 你 他 她 它 们 这 那 个 一 为 以 有 之 其
""".split()  # noqa: SIM905
# An apostrophe cuts a contraction into these. A phrase neither begins nor ends in the middle.
ENDINGS = ["s", "t", "m", "d", "re", "ve", "ll"]
STUMPS = [
    "don",
    "doesn",
    "didn",
    "isn",
    "aren",
    "wasn",
    "weren",
    "haven",
    "hasn",
    "couldn",
    "wouldn",
    "shouldn",
]
QUESTION = "?"


def is_legible(phrases: pl.Series, has_signs: bool) -> Array:
    """A phrase runs from a word to a word, and has a content word or enough function words.

    In a few formulas filled in with numbers, signs are all there is. `has_signs` admits them.
    """
    opens = pl.col("phrase").str.contains_any(list(OPENINGS))
    words, word = pl.col("phrase").str.split(" ").list.slice(opens.cast(pl.Int8)), pl.element()
    is_a_word = word.str.contains(r"\p{L}")
    is_content = is_a_word & ~word.is_in([*FUNCTION_WORDS, *ENDINGS, *STUMPS])
    # One letter says little, and one character of a script without spaces says half as much.
    is_unspaced = word.str.contains(f"[{UNSPACED}]")
    weight = pl.when(is_unspaced).then(0.5).otherwise(word.str.len_chars() > 1)
    content = words.list.eval(is_content * weight).list.sum()
    length = words.list.eval(
        is_a_word & (word.str.len_chars() > 1) | word.is_in(["i", "a"])
    ).list.sum()
    first, last = words.list.first(), words.list.last()
    is_whole = first.str.contains(r"\p{L}") & ~first.is_in(ENDINGS)
    is_whole &= last.str.contains(r"\p{L}") & ~last.is_in(STUMPS)
    is_whole &= ~pl.col("phrase").str.contains("[*#`]")  # which Markdown puts between words
    legible = is_whole & ((content >= 1) | (length + opens >= 3)) | (pl.col("phrase") == QUESTION)
    legible = words.list.len() > 0 if has_signs else legible.fill_null(False)
    return pl.DataFrame({"phrase": phrases}).select(legible).to_series().to_numpy()
