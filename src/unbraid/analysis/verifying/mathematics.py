"""Numbers and formulas. math-verify parses and compares them, after its blind spots are mended."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify
from text_to_num import alpha2digit

from unbraid.analysis.verifying.statements import Statement, sentences, unhedged

POWERS = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
FUNCTIONS = "sqrt|sin|cos|tan|log|ln|exp"
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
# Rewrites typed mathematics as the LaTeX that math-verify reads. The order matters.
SPELLINGS: list[tuple[str, Any]] = [
    ("[\u2212\u2013]", "-"),
    (f"[{SUPERSCRIPTS}]+", lambda e: f"^{{{_compatible(e[0])}}}"),
    ("[¼-¾⅐-⅞]", lambda e: " " + _compatible(e[0])),
    (r"\\?[$€£¥₹]|\\[][()]|\\(?:left|right|displaystyle)\b", ""),
    (r"(?<=\d)(?:\{,\}|,\\!|\\,|\\ |[\u00a0\u202f\u2009 ])(?=\d{3}(?![\d/]))", ""),
    (r"(?<![\d(\[{,.])[1-9]\d{0,2}(?:,\d{3})+(?![\d,]*[)\]]|\d)", lambda e: e[0].replace(",", "")),
    (r"\\(?:text\w*|mathbf|mathrm|mbox)\s*\{([^{}a-zA-Z]*)\}", r"\1"),
    (r"(?<=\d)[eE]([+-]\d+|\d+)(?![\w.]*\w)", lambda e: rf" \times 10^{{{int(e[1])}}}"),
    (r"(?<=\d)\s*[x*]\s*10(?=\s*(?:\^|\*\*))", r" \\times 10"),
    (r"\s*(?:\^|\*\*)\s*(?:\((-?[\w./]+)\)|(-?\d+(?:\.\d+)?))", lambda e: f"^{{{e[1] or e[2]}}}"),
    (
        rf"(?<=\d)\s*(?:\\text\{{\s*)?({'|'.join(POWERS)})\b(?:\s*\}})?",
        lambda e: rf" \times 10^{{{POWERS[e[1]]}}}",
    ),
    (r"(?<![\d.^/])(\d+) +(\d+)/(\d+)", r"(\1 + \2/\3)"),
    (r"(?<=\d) +(?=\d)", ", "),  # math-verify would add up adjacent numbers
    (r"(?:(?<!\\)sqrt|√)\s*(?:\(([^()]*)\)|(\w+))", lambda e: rf"\sqrt{{{e[1] or e[2]}}}"),
    (rf"(?<![\\a-zA-Z])(pi|{FUNCTIONS})(?![a-zA-Z])", r"\\\1 "),
    (r"(?<![\\a-zA-Z])(?:infinity|inf)\b|∞", r"\\infty "),
    ("π", r"\\pi "),
    ("±", r"\\pm "),
    ("[\u00d7·]", r" \\times "),
    ("≤|<=", r" \\le "),
    ("≥|>=", r" \\ge "),
    (r"°\s*[CF]?", ""),
    (r"\s*(?:(?<!\\)%|per ?cent\b)", r"\\%"),
    (r"(?<=[\w})]),? (?:and|or) (?=[-+\\]?\d|\\|[a-z] ?=)", ", "),
]
# A word that is not a command or a product of variables is a unit or prose, and ends a formula.
UNIT = (
    r"(?:\s[a-zA-Z](?:/[a-zA-Z]+)?(?:\^\{-?\d\})?){1,3}\.?\s*$|(?:[kcm]m|kg|mg|ml|lbs?|ft|oz|mph)\b"
)
PROSE = re.compile(
    rf"(?<=[\d}}])(?:{UNIT})|\s\(?(?!d[xyt]\b)[^\W\d_]{{2,}}(?![\w^_]|\s?[-+*=^]\s?[\w(])"
    r"|[.;!](?:\s|$)|[\"”。]|\s\([^()]*[a-z]{3}"
)
BEGINS_AS_A_FORMULA = re.compile(
    r"[-+(\[{|\s]*(?:\.?\d|\\[a-zA-Z{]|[a-zA-Z]{1,2}\s*(?:[^\w\s,.']|$))"
)
LATEX = re.compile(
    r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|\$(?=\S)([^$\n]*[^$\s])\$(?!\d)", re.S
)
NUMBER = re.compile(
    r"(?<![\w.^{/])(?:(?<![)}])-)?(?:\(\d+ \+ \d+/\d+\)|\\[dt]?frac\{\d+\}\{\d+\}"
    r"|(?:\d+(?:\.\d+)?|\.\d+)(?:/\d+| \\times +10\^\{-?\d+\})?(?:\\%)?)"
)
ASIDE = re.compile(
    r"(?:, as| because| since) [^=]*$| \((?:[^()=]*[a-z]{3}[^()=]*)\)"
    r"| (?:in|after|over|within|during|across|among|per|out of|on|for(?: the| all)?) \d[\d,]* [a-z]"
)


@dataclass(frozen=True)
class Formula:
    """A right answer that is a number or a formula."""

    parsed: list[Any]

    @classmethod
    def of(cls, gold: str) -> "Formula | None":
        spelt = _in_digits(gold)
        latex = _with_factorials(_as_latex(spelt if re.fullmatch(r"[-\d./]+", spelt) else gold))
        is_prose = re.fullmatch(r"\\(?:text\w*|mathrm)\{[^{}]*\}", latex)
        formula = _leading_formula(latex)
        # In "12 Angry Men" or "2 cats and 3 dogs", the rest is more than a unit.
        has_more = re.search(r"\b[A-Z][a-z]{2}|(?<![{^])\d", latex[len(formula) :])
        is_formula = BEGINS_AS_A_FORMULA.match(latex) or re.search(r"[\\^=]", latex)
        is_a_name = re.fullmatch(r"[a-zA-Z]{2,}|[A-Z][+#]+|[A-Z]+-\d+", latex)
        if not is_formula or is_prose or has_more or is_a_name:
            return None
        return cls(parsed) if (parsed := _parsed(formula)) else None

    @property
    def has_several_parts(self) -> bool:
        return isinstance(self.parsed[0], sympy.FiniteSet | sympy.Tuple)

    def stated(self, statement: Statement) -> list[Any] | None:
        if statement.is_boxed:
            return _parsed(_as_latex(statement.text)) or None
        text = _in_digits(statement.text)
        latex, found = _as_latex(text), []
        if not self.has_several_parts:
            latex = re.sub(r"^(-?\d+),(\d\d?)(?![\d,])", r"\1.\2", latex)
        if "!" in self.parsed[-1]:  # otherwise it is an exclamation
            latex = _with_factorials(latex)
        if BEGINS_AS_A_FORMULA.match(latex) and "\n" not in latex:
            found = _parsed(_leading_formula(latex))
        return found or (self.implied(text) if statement.is_alone else None)

    def implied(self, text: str) -> list[Any] | None:
        """Return the last result in a text that announces none: bold, a formula, or a number."""
        for sentence in reversed(sentences(LATEX.sub(lambda e: e[0].replace("\n", " "), text))):
            if re.search(r"(?:\bnot|n't)\s+(?:be |equal to )?[-$]?\d[\d.,]*\W*$", sentence):
                sentence = re.split(r"\bnot\b|n't", sentence)[0]
            emphasised = re.findall(r"\*\*([^*]*\d[^*]*)\*\*", sentence)
            sentence = emphasised[-1] if emphasised else sentence
            latex = _as_latex(unhedged(sentence := _without_asides(sentence))).rstrip(".")
            is_formula = BEGINS_AS_A_FORMULA.match(latex) and _leading_formula(latex) == latex
            if is_formula and (self.parsed[0].free_symbols or not latex.isalpha()):
                return _parsed(latex) or None
            formulas = list(LATEX.finditer(sentence))
            if formulas and not re.search(r"\d", sentence[formulas[-1].end() :]):
                return _parsed(_as_latex(formulas[-1][0])) or None
            if not self.parsed[0].free_symbols and (numbers := NUMBER.findall(latex)):
                return _parsed(numbers[-1])
            tail = re.search(r".*(?:\bis|\bare|\bgets?|\bto|:)\s+(.+)", latex)
            if tail and (found := self.stated(Statement(tail[1]))):
                return found
        in_digits = _in_digits(text)
        return self.implied(in_digits) if in_digits != text else None

    def equals(self, given: list[Any]) -> bool:
        if not isinstance(given[0], sympy.Basic | sympy.MatrixBase):
            return False
        # The process has a limit on time already.
        is_alike = bool(verify(self.parsed, given, timeout_seconds=None))
        wanted, found = _number(self.parsed[0]), _number(given[0])
        if wanted is None or found is None or (is_alike and "%" in self.parsed[-1] + given[-1]):
            return is_alike
        # math-verify rounds to six decimals, so it equates all tiny numbers, and few large floats.
        is_rounded = self.parsed[0].has(sympy.Float) or given[0].has(sympy.Float)
        tolerance = (1e-3 if is_alike else 1e-12) if is_rounded else 1e-40
        return bool(abs(wanted - found) <= tolerance * max(abs(wanted), abs(found)))

    def written(self, given: list[Any]) -> str:
        """Return the same text for equal answers, so that a majority vote counts them together."""
        if (number := _number(given[0])) is not None:
            return f"{float(number):.12g}"
        return str(sympy.expand(given[0].doit()) if isinstance(given[0], sympy.Expr) else given[0])


def _parsed(latex: str) -> list[Any]:
    """Parse with math-verify. The result is [expression, its text], or [] if there is none."""
    found = parse(f"$${latex}$$", [LatexExtractionConfig()], parsing_timeout=None)
    return list(found) if found and not isinstance(found[0], str) else []


def _number(expression: Any) -> Any:
    """Return the value of a real number, or of an equation such as x = 2, or else None."""
    while isinstance(expression, sympy.And) and all(e.is_Equality for e in expression.args):
        expression = getattr(expression, "_unsorted_args", expression.args)[-1]
    if isinstance(expression, sympy.Equality) and (
        expression.lhs.is_Symbol or not expression.free_symbols
    ):
        expression = expression.rhs
    if not isinstance(expression, sympy.Expr) or expression.is_Matrix or expression.free_symbols:
        return None
    value = expression.doit().evalf(50)
    return value if value.is_Number and value.is_finite else None


def _as_latex(text: str) -> str:
    for pattern, replacement in SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def _with_factorials(latex: str) -> str:
    return re.sub(r"\b(\d+|[a-z])!", r"(\1!)", latex)


def _without_asides(sentence: str) -> str:
    """Remove incidental numbers: all but 72 in "She sold 72 in 2 days, as 8 * 9 shows"."""
    sentence = re.sub(r"(?i)\b(?:(?:step|case|part) \d+:?|between [\d.]+ and [\d.]+)", "", sentence)
    first = re.search(r"\d", sentence)
    start = first.end() if first else len(sentence)
    return sentence[:start] + ASIDE.sub("", sentence[start:])


def _leading_formula(latex: str) -> str:
    """Return the formula that a text begins with, up to its unit or the next words."""
    hidden = re.sub(r"\\(?:text\w*|mathrm|mbox)\s*\{[^{}]*\}", lambda e: "#" * len(e[0]), latex)
    end = PROSE.search(hidden)
    return latex[: end.start() if end else None].rstrip(", ")


def _in_digits(text: str) -> str:
    """In a text with no digits, rewrite numbers such as "minus two thirds" as "-2/3"."""
    if re.search(r"\d", text):
        return text
    text = re.sub(r"\b(?:negative|minus) (?=\d)", "-", alpha2digit(text, "en", threshold=0))
    text = re.sub(
        r"(\d)[ -](?:hal(?:f|ves)|(\d+)(?:rd|th)s?)\b", lambda e: f"{e[1]}/{e[2] or 2}", text
    )
    # In "one of them" and "the first", the numbers are not results.
    return re.sub(r"\b(?:1(?= of\b)|\d+(?:st|nd|rd|th)\b)", "some", text)


def _compatible(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2044", "/")
