"""Facts about code: by Python's parser, and in other languages by the indentation."""

import polars as pl
import pytest
from axes.test_earlier_code import WALKS

from unbraid.axes.evidence.code_facts import CodeFacts


def facts(code):
    """Each fact, with the text that is marked for it."""
    found = CodeFacts().located(pl.DataFrame({"response": ["Plain words.", code]}))
    assert (found.row == 1).all()
    places = zip(found.name.tolist(), found.start, found.end, strict=True)
    return {found.names[name]: code[start:end] for name, start, end in places}


@pytest.mark.parametrize("language", sorted(WALKS.keys() - {"cut off in prose"}))
def test_recursion_in_a_loop_is_seen_in_any_language(language):
    assert {"calls itself", "has a loop"} <= facts(WALKS[language]).keys()
    assert "calls itself" not in facts(WALKS[language].replace("walk(e)", "visit(e)"))


@pytest.mark.parametrize(
    ("code", "fact", "marked"),
    [
        ("def f(\n    n,\n):\n    return f(n - 1)", "calls itself", "return f(n - 1)"),
        ("for a in x:\n  while a: a -= 1", "has a loop in a loop", "while a: a -= 1"),
        ("So:\n```python\nx.sort()\nprint(x +\n", "sorts", "x.sort()"),
        ("    for e in x:\n        n += e", "has a loop", "for e in x:"),
        ("y = [e for e in x]", "iterates, by a loop or a comprehension", "y = [e for e in x]"),
        (
            "def f(n):\n  if n in m: return m[n]\n  m[n] = f(n - 1)",
            "calls itself and stores the results",
            "def f(n):",
        ),
        (
            "if a == 3 and b == 7:\n    print(12)",
            "gives a fixed answer to particular inputs",
            "if a == 3 and b == 7:",
        ),
    ],
)
def test_a_fact_is_marked_on_its_line(code, fact, marked):
    assert facts(code)[fact] == marked


@pytest.mark.parametrize(
    "code",
    [
        "def pop(self, items):\n    return items.pop()",
        'def walk(n):\n    # walk(n)\n    print("for e in walk(n):")',
        "For each item, we walk on while it lasts.",
        "",
        "\0",
        "(" * 5000,
    ],
    ids=range(6),
)
def test_words_that_only_look_like_a_fact_give_none(code):
    assert not facts(code)
