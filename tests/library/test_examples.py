"""The examples in the docstrings and in the manual print what they say that they print."""

import doctest
import re
import shlex

import numpy
import polars
import pytest
from command_line import printed_by_main
from support import ROOT

import unbraid

LIGHT_NAMES = ["discover", "load_axes", "example", "Discovery", "Comparison", "Evidence", "Reader"]
CONSOLE = re.compile(
    r'^\$ (unbraid [^\n]*"\$\(unbraid example\)"[^\n#]*).*\n((?:[^$`].*\n)*)', re.M
)


@pytest.fixture(scope="module")
def names():
    found = unbraid.discover(unbraid.example())
    return {"unbraid": unbraid, "found": found, "numpy": numpy, "polars": polars, "re": re}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_passes(tests):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    results = [runner.run(test) for test in tests]
    assert sum(each.attempted for each in results) and not any(each.failed for each in results)


@pytest.mark.parametrize("name", LIGHT_NAMES)
def test_each_public_name_has_an_example_that_runs(name, names):
    assert_passes(doctest.DocTestFinder().find(getattr(unbraid, name), name, globs=names))


@pytest.mark.parametrize("page", ["find.md", "teach.md"])
def test_the_python_in_the_manual_runs(page, names):
    text = (ROOT / "docs" / page).read_text().replace("```", "")
    assert_passes([doctest.DocTestParser().get_doctest(text, dict(names), page, None, 0)])


def test_the_commands_on_the_example_table_print_what_the_manual_shows(monkeypatch, capfd, caplog):
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    examples = [each for page in pages for each in CONSOLE.findall(page.read_text())]
    assert len(examples) >= 5
    printed = {}
    for command, shown in examples:
        if command not in printed:
            words = shlex.split(command.replace("$(unbraid example)", str(unbraid.example())))
            monkeypatch.setattr("sys.argv", words)
            printed[command] = printed_by_main(capfd, caplog, fails=False)
        # The number of findings depends on phrases, which another processor may choose otherwise.
        for piece in re.split(r"…|\n|\d+ findings|The report is ", shown):
            assert piece.strip() in printed[command]

    # The README teaches in the folder that its first command made. Its figures may move a little.
    readme = (ROOT / "README.md").read_text()
    command, shown = re.search(r"^\$ (unbraid teach .*)\n([^`]*)", readme, re.M).groups()
    monkeypatch.setattr(
        "sys.argv", shlex.split(command.replace("examples", str(ROOT / "examples")))
    )
    said = printed_by_main(capfd, caplog, fails=False)
    assert re.sub(r"\d+", "N", shown) in re.sub(r"\d+", "N", said)
