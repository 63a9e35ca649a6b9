"""Corrections go from the page through the command that it shows, and back."""

import os
import subprocess
import sys
from pathlib import Path

from browser.driving import eventually
from command_line import command
from planted import planted
from selenium.webdriver import Keys

import unbraid

SELECT = """
const [box, text] = arguments;
const walker = document.createTreeWalker(box, NodeFilter.SHOW_TEXT);
while (!walker.nextNode().data.includes(text));
const [node, start] = [walker.currentNode, walker.currentNode.data.indexOf(text)];
getSelection().setBaseAndExtent(node, start, node, start + text.length);
"""


def test_marks_names_and_a_new_axis_come_back_in_the_page(tab, tmp_path):
    table, defined = planted(40).select("prompt", "response"), {"draws": "picture", "thus": "Thus"}
    found = unbraid.discover(table, define=defined, out=tmp_path / "it's $HOME & mine")
    rows, before = found.by_response, found.axes["axis"].n_unique()
    tab.open(found.report).click(".title", "draws")
    (wrong, right, undone, *_), count = tab.rows_shown(), rows["draws"].sum()
    for row, verdict in ((wrong, "Wrong"), (right, "Right"), (undone, "Wrong"), (undone, "Wrong")):
        tab.click(f'[data-row="{row}"] button', verdict)
    tab.click("summary", "Rename or drop")
    tab.find(".naming input").send_keys("thus", Keys.ENTER)
    assert tab.find(".naming input").get_property("validationMessage")
    tab.find(".naming input").send_keys(": it draws", Keys.ENTER)
    tab.visit("#responses?text=substituting")
    sentence = "Let me double-check the result by "
    tab.run(SELECT, tab.find(".response"), sentence)
    tab.settle(50)
    tab.find("#new-axis input").send_keys("checks", Keys.ENTER)
    tab.visit("#overview")
    tab.click(".title", "thus")
    tab.click("summary", "Rename or drop")
    tab.click("button", "Drop this axis")

    tab.reload().click("nav a", "Corrections")
    assert len(tab.texts("#pending li")) == 5
    file = tab.download("#save")
    (tmp_path / "Downloads").mkdir()
    file.rename(tmp_path / "Downloads" / file.name)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"HOME": str(tmp_path), "PATH": path}
    subprocess.run(tab.text("#command"), shell=True, check=True, env=environment)

    assert not tab.reload().texts("#pending li")
    tab.click("nav a", "Overview")
    titles = tab.texts(".title")
    assert len(titles) == before and "checks" in titles and not {"draws", "thus"} & set(titles)
    tab.click(".title", "thus: it draws")
    assert tab.text("#status").startswith(f"{count - 1} of")
    tab.click("#counts a", "without it")
    tab.type("Text or id", rows["sample_id"][wrong])
    assert tab.rows_shown() == [wrong] and "Checked before" in tab.text(".check")
    after = unbraid.load_axes(found.report.parent).by_response
    assert after["thus: it draws"][[wrong, right, undone]].to_list() == [False, True, True]
    assert after.filter("checks")["response"].str.contains(sentence).mean() > 0.9


def test_corrections_outlast_a_second_tab_and_a_command_that_takes_in_only_some(tab, tmp_path):
    rows = [{"prompt": str(n // 3), "response": f"{n} " + "so" * (n % 2)} for n in range(30)]
    found = unbraid.discover(rows, define={"so": "so"}, out=tmp_path / "found")
    first, second, third, *_ = tab.open(found.report, "#axis/0").rows_shown()
    own = tab.driver.current_window_handle
    tab.driver.switch_to.new_window("tab")
    tab.open(found.report, "#axis/0").click(f'[data-row="{first}"] button', "Wrong")
    tab.click("nav a", "Corrections (1)")
    file = tab.download("#save")
    tab.driver.close()
    tab.driver.switch_to.window(own)
    eventually(lambda: "(1)" in tab.text("nav"))
    for row in (second, third):
        tab.click(f'[data-row="{row}"] button', "Wrong")
    assert "(3)" in tab.text("nav")
    command("correct", found.report.parent, file)
    command("discover", "--out", found.report.parent, "--set", "axes.default.so=thus")
    assert "(2)" in tab.reload().text("nav") and tab.text("#status").startswith("14 of 30")


def test_an_axis_with_several_values_takes_the_true_one(tab, tmp_path):
    rows = [{"prompt": str(n // 3), "response": str(n), "kind": "abc"[n % 3]} for n in range(30)]
    found = unbraid.discover(rows, define={"kind": "column:kind"}, out=tmp_path / "found")
    (row, *_) = tab.open(found.report, "#axis/0").rows_shown()
    tab.find(".check select").send_keys(Keys.END)
    tab.click("nav a", "Corrections (1)")
    assert found.correct(tab.download("#save")).by_response["kind"][row] == "c"
    tab.click("button", "Undo")
    assert tab.texts("#nothing-pending") and not tab.texts("#command")


def test_the_page_of_apply_offers_no_corrections(tab, found, tmp_path):
    table = found("models").by_response["prompt", "response", "model"]
    found("steps").apply_to_folder(table, tmp_path / "applied", by="model")
    tab.open(tmp_path / "applied/comparison.html", "#axis/0?about=0.1")
    assert tab.rows_shown() and not tab.each(".check, .naming")
    assert "Corrections" not in tab.text("nav")
