"""The structure of code, as the readers that earlier releases stored see it."""

import polars as pl
import pytest

from unbraid.axes.earlier.evidence import IN_THE_TEXT, Code, observe
from unbraid.axes.features import Vocabulary

WORDS = ["for", "while", "if", "in", "return", "append", "pop", "[", "=", "{"]
WALKS = {
    "Python": "def walk(n):\n    for e in n:\n        walk(e)",
    "Java": "int walk(Node n) {\n  for (Node e : n) {\n    walk(e);\n  }\n}",
    "C#": "void walk(Node n)\n{\n  for (;;)\n  {\n    this.walk(e);\n  }\n}",
    "C++": "function<void(int)> walk = [&](int n) {\n  for (int e : g[n])\n    walk(e);\n};",
    "C++ method": "void Tree::walk(int n) {\n  for (int e : g[n]) {\n    Tree::walk(e);\n  }\n}",
    "JavaScript": "const walk = (n) => {\n  for (const e of n) {\n    walk(e);\n  }\n};",
    "JavaScript, spaced": "function walk (n) {\n  for (const e of n) {\n    walk(e)\n  }\n}",
    "Go": "func (t *Tree) walk(n Node) {\n\tfor _, e := range n {\n\t\tt.walk(e)\n\t}\n}",
    "Go closure": "walk := func(n int) {\n\tfor _, e := range g[n] {\n\t\twalk(e)\n\t}\n}",
    "Rust": "fn walk(n: &Node) {\n    for e in n {\n        Self::walk(e);\n    }\n}",
    "Ruby": "def walk(n)\n  for e in n do\n    walk(e)\n  end\nend",
    "cut off in prose": "Like so:\n```\ndef walk(n):\n    for e in n:\n        walk(e) + (",
}


def features(code):
    rows = pl.DataFrame({"response": [code]})
    _, found = observe(IN_THE_TEXT, rows, Vocabulary([Code()], [], WORDS))
    return {name for each in found for name in each.names.gather(each.name)}


@pytest.mark.parametrize("code", WALKS.values(), ids=WALKS)
def test_a_function_that_calls_itself_in_a_loop_is_seen_in_any_language(code):
    assert "recursion-in for" in features(code)
    assert "recursion" not in features(code.replace("walk(e)", "visit(e)"))


@pytest.mark.parametrize(
    "code",
    [
        "def pop(self, items):\n    return items.pop()",
        "def build(n) -> Node:\n    return Node(n)",
        "def walk(n):\n    '''\n    >>> walk(3)\n    '''\n    # walk(n)\n    print(\"walk(n)\")",
        "Node Node(int n) {\n  return new Node(n);\n}",
        "void Tree::walk() {\n  Base::walk();\n}",
        "total = size(a) +\n    size(b)",
    ],
)
def test_a_call_of_the_same_name_need_not_be_recursion(code):
    assert "recursion" not in features(code)


def test_structure_does_not_depend_on_the_names_of_variables():
    code = "def f(n):\n    if n in memo:\n        return memo[n]\n    memo[n] = f(n - 1)"
    assert features(code) == features(code.replace("memo", "cache"))
    assert {"recursive return [", "uses in <none> return ["} <= features(code)


def test_two_uses_go_together_only_if_they_are_of_one_variable():
    code = "def f(a, b):\n    a.append(1)\n    {}.pop()"
    assert "uses <none> append <none> pop" in features(code.format("a"))
    assert "uses <none> append <none> pop" not in features(code.format("b"))


@pytest.mark.parametrize("text", ["", " ", "}", "x", "# only a comment", '"""'])
def test_text_without_statements_has_no_structure(text):
    assert not features(text)
