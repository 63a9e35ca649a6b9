"""Axes that are taught from a few labels, in Python and by the command."""

import io
import json
import random
import shutil
from functools import cache

import numpy as np
import polars as pl
import pytest
from command_line import printed_by_main
from mock_server import reply, serving, texts_in
from planted import WORDS

import unbraid
from unbraid.axes.teaching import accuracy
from unbraid.errors import UserError
from unbraid.library.watching import Watch

QUITS = ["I give up", "This is hopeless", "No point in going on", "I cannot finish"]
JUDGE = f"def quits(prompt, response):\n    return any(each in response for each in {QUITS})\n"


def quits(_, response):
    return any(each in response for each in QUITS)


def table(seed=0, prompts=100, sentences=4):
    """A tenth of the early responses quit, and four in ten of the late ones. Quitting scores 0."""
    rng, rows = random.Random(seed), []
    for prompt in (n for n in range(prompts) for _ in range(6)):
        lines = [" ".join(rng.choices(WORDS, k=6)) for _ in range(sentences)]
        if has := rng.random() < (0.1, 0.4)[step := prompt % 2]:
            lines[rng.randrange(sentences)] = f"{rng.choice(QUITS)} {rng.choice(WORDS)}"
        row = {"prompt": f"Task {prompt // 2}", "response": ". ".join(lines) + ".", "truth": has}
        rows.append(row | {"step": step, "reward": int(not has and rng.random() < 0.8)})
    return pl.DataFrame(rows)


ROWS, NEW_ROWS = table(), table(1, 40)
FEW_AXES = {"discover.most_axes": 1}


@cache
def found():
    return unbraid.discover(ROWS, settings=FEW_AXES)


@cache
def taught():
    return found().teach("quits", judge=quits, budget=120)


def reader_of(discovery):
    return discovery._named_axes().of("default")[-1].reader


def agreement(discovery, name="quits", rows=NEW_ROWS):
    return (discovery.read(rows["response"])[name] == rows["truth"]).mean()


def figures(discovery, name="quits"):
    return discovery.axes.filter(axis_name=name, value_name="yes").row(0, named=True)


class Counting:
    def __init__(self, judge=quits):
        self.judge, self.asked = judge, []

    def __call__(self, prompt, response):
        self.asked.append(response)
        return self.judge(prompt, response)


def test_it_learns_within_the_budget_and_measures_on_texts_that_it_never_learnt():
    axes = found().teach("quits", judge=(judge := Counting()), budget=120)
    assert len(judge.asked) == len(set(judge.asked)) == 120 and agreement(axes) > 0.97
    assert axes.axes.filter(axis_name="quits")["value_name"].to_list() == ["no", "yes"]
    reader, row = reader_of(axes), figures(axes)
    held_out = {label["text"] for sample in reader.samples for label in sample["labels"]}
    assert len(held_out) == 30 and held_out.isdisjoint(each["text"] for each in reader.labels)
    assert row["corrected_share_low"] < ROWS["truth"].mean() < row["corrected_share_high"]
    assert row["precision_low"] < row["precision"] == 1
    assert "quits" not in found().axes["axis_name"]


def test_held_out_labels_change_the_accuracy_and_not_the_classifier():
    judge = Counting(lambda *asked: quits(*asked) != (len(judge.asked) > 90))
    contradicted = found().teach("quits", judge=judge, budget=120)
    assert contradicted.by_response["quits"].equals(taught().by_response["quits"])
    assert figures(contradicted)["precision"] == 0
    assert figures(contradicted)["corrected_share"] > 0.5 > figures(contradicted)["share"]


def test_a_later_call_goes_on_from_the_saved_labels(tmp_path):
    first, second = Counting(), Counting()
    saved = found().teach("quits", "quits", judge=first, budget=40).save(tmp_path / "saved")
    more = unbraid.load_axes(saved).teach("quits", judge=second, budget=40)
    assert len(second.asked) == 40 and set(first.asked).isdisjoint(second.asked)
    assert len(reader_of(more).labels) == 60 and reader_of(more).accuracy["labels"] >= 20
    assert more.axes["axis"].to_list() == taught().axes["axis"].to_list()
    with pytest.raises(UserError, match="are for the description 'quits'"):
        more.teach("quits", "shouts", judge=quits)
    assert (
        len(reader_of(more.teach("quits", "x", judge=quits, budget=9, overwrite=True)).labels) == 9
    )


def test_it_starts_from_examples_a_description_or_an_axis():
    rare = pl.concat([ROWS.filter(truth=False), ROWS.filter(truth=True).head(12)])
    start = unbraid.discover(rare, define={"some": "give up|hopeless"}, settings=FEW_AXES)
    for given in ({"examples": QUITS[:3]}, {"description": ", ".join(QUITS)}, {"like": "some"}):
        start.teach("quits", judge=(judge := Counting()), budget=20, **given)
        assert sum(quits("", each) for each in judge.asked[:10]) >= 3, given


def test_one_sentence_is_found_and_marked_in_a_long_transcript_but_not_in_a_tools_reply():
    def as_a_chat(row):
        turns = {"user": row["prompt"], "assistant": "Trying.", "tool": "I give up. " * 9}
        messages = [{"role": role, "content": text} for role, text in turns.items()]
        return {"messages": [*messages, {"role": "assistant", "content": row["response"]}]}

    rows, seen = table(prompts=50, sentences=80), []

    def judge(prompt, response):
        seen.append("<tool>" in response)
        return quits(prompt, response.partition("</tool>")[2])

    chats = list(map(as_a_chat, rows.to_dicts()))
    axes = unbraid.discover(chats, settings=FEW_AXES).teach("quits", judge=judge, budget=120)
    assert all(seen) and (axes.by_response["quits"] == rows["truth"]).mean() > 0.95
    spans = axes.spans.filter(axis=figures(axes)["axis"]).join(axes.by_response, "sample_id")
    marked = [quits("", text[a:b]) for text, a, b in spans["response", "start", "end"].rows()]
    assert np.mean(marked) > 0.9
    read = axes.read([each["messages"][1:] for each in chats])
    assert read["quits"].equals(axes.by_response["quits"])


def test_by_sentence_the_judge_gets_sentences_and_each_is_marked():
    judge = Counting()
    axes = found().teach("quits", judge=judge, by_sentence=True, examples=QUITS[:2], budget=160)
    assert all(each.count(".") == 1 for each in judge.asked) and agreement(axes) > 0.85
    row = figures(axes)
    assert row["unit"] == "sentence" and "of the whole table's sentences" in str(axes)
    assert row["corrected_share_low"] < ROWS["truth"].mean() / 4 < row["corrected_share_high"]
    assert set(axes.assignments.filter(axis=row["axis"], value=1)["step_rate"]) == {0.25}


def test_a_good_axis_makes_findings_with_its_accuracy_and_a_poor_one_makes_none():
    alone = {"discover.most_axes": 1, "discover.least_share": 0.49}
    scored = unbraid.discover(ROWS, scores="reward", settings=alone)
    good = scored.teach("quits", judge=quits)
    assert "Quits (taught; precision 100%, recall 100%) rises" in str(good.compare("step"))
    assert "quits (taught; precision 100%, recall 100%)" in str(good).partition("same prompt")[2]

    rng = random.Random(0)
    judge = Counting(
        lambda *asked: quits(*asked) if len(judge.asked) <= 150 else rng.random() < 0.3
    )
    poor = scored.teach("quits", judge=judge)
    number, compared = figures(poor)["axis"], poor.compare("step")
    assert "That is poor" in str(poor) and "Not tested, until more labels" in str(compared)
    assert compared.changes.filter(axis=number).is_empty()
    assert poor.payoff.filter(axis=number, metric="advantage")["value"].is_null().all()


def test_a_behaviour_that_never_occurs_gives_an_upper_limit():
    row = figures(found().teach("quits", judge=lambda *_: False))
    assert row["share"] == row["corrected_share"] == 0 < row["corrected_share_high"] < 0.1


def test_a_partly_labelled_column_becomes_an_axis_for_any_table():
    some = ROWS.with_columns(mine=pl.when(pl.int_range(pl.len()) < 150).then("truth"))
    axes = unbraid.discover(some, define={"quits": "column:mine"}, settings=FEW_AXES)
    assert axes.by_response["quits"].head(150).equals(ROWS["truth"].head(150))
    applied = axes.apply(NEW_ROWS["prompt", "response"]).filter(axis_name="quits")
    assert (applied["value"] == NEW_ROWS["truth"]).mean() > 0.95
    assert "by cross-validation on 150 labels" in str(axes)
    assert f"Of 150 labels that you gave, {ROWS['truth'].head(150).sum()} say yes" in str(axes)
    assert figures(axes)["corrected_share"] is None
    more = axes.teach("quits", judge=(judge := Counting()), budget=40)
    assert (
        set(judge.asked).isdisjoint(ROWS["response"].head(150)) and figures(more)["corrected_share"]
    )


def test_a_new_label_corrects_an_earlier_one():
    text = next(each["text"] for each in reader_of(taught()).labels if each["is_yes"])
    corrected = taught().teach("quits", labels=[{"response": f" {text}\r\n", "label": "no"}])
    assert not corrected.read([text])["quits"][0] and taught().read([text])["quits"][0]


def test_an_exported_table_gives_only_the_labels_that_were_filled_in():
    exported = taught().by_response.with_columns(
        label=pl.when(pl.int_range(pl.len()) < 3).then("truth")
    )
    before, after = reader_of(taught()), reader_of(taught().teach("quits", labels=exported))
    assert len(before.labels) <= len(after.labels) <= len(before.labels) + 3


def test_a_held_out_label_counts_once_and_stays_held_out():
    axes = unbraid.discover(ROWS.head(160), settings=FEW_AXES).teach("quits", judge=quits)
    first, text = reader_of(axes).accuracy, reader_of(axes).samples[0]["labels"][0]["text"]
    again = reader_of(axes.teach("quits", judge=quits)).accuracy
    assert again["labels"] == first["labels"]
    assert again["share"] == pytest.approx(first["share"], abs=0.03)
    assert reader_of(axes.teach("quits", examples=[text])).classifier == reader_of(axes).classifier


def test_labels_of_texts_with_many_copies_are_learnt():
    few = ROWS.head(30)
    copies = pl.concat(few.with_columns(prompt=pl.lit(f"Task {n}")) for n in range(20))
    given = few.select("response", label="truth")
    axes = unbraid.discover(copies, settings=FEW_AXES).teach("quits", judge=quits, labels=given)
    assert axes.by_response["quits"].equals(copies["truth"])


def test_the_whole_tables_corrected_share_is_not_given_as_a_groups():
    grouped = unbraid.discover(
        ROWS.with_columns(group=pl.format("g{}", pl.col("prompt") < "Task 3")), settings=FEW_AXES
    )
    rows = grouped.teach("quits", judge=quits).axes.filter(value_name="yes")
    assert rows["corrected_share"].to_list() == [None, None] and rows["precision"].min() > 0.9


def test_a_judge_that_fails_midway_loses_no_label(caplog):
    judge = Counting(lambda *asked: quits(*asked) if len(judge.asked) <= 55 else 1 / 0)
    assert len(reader_of(found().teach("quits", judge=judge)).labels) == 55
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no label to learn from"),
        ({"judge": lambda *_: "maybe"}, "'maybe' is neither yes nor no"),
        ({"judge": "gives up"}, "A judge is a function"),
        ({"judge": quits, "budget": -1}, "number of labels"),
        ({"judge": quits, "like": "typo"}, "no axis 'typo'"),
        ({"unusual": 999}, "no unusual group"),
        ({"examples": [""]}, "An example is"),
        ({"labels": "column:typo"}, "No response has a label"),
        ({"labels": [{"response": "a", "label": 7}]}, "7 is neither"),
        ({"labels": [{"label": "yes"}]}, "needs a `response`"),
        ({"judge_server": "http://127.0.0.1:1", "judge_model": "any"}, "needs a --description"),
        ({"name": "7", "judge": quits}, "cannot be the name"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(UserError, match=message):
        found().teach(**{"name": "quits"} | arguments)


def test_the_callback_reads_a_taught_axis(tmp_path, caplog):
    (watch := Watch(tmp_path / "watch", taught()._named_axes(), 20)).begin(0)
    rows = NEW_ROWS.select("prompt", "response", rewards=pl.struct("reward"), advantage="reward")
    metrics = watch.observe(1, [each.to_dicts() for each in rows.partition_by("prompt")])
    key = f"{figures(taught())['axis']}.1_quits"
    assert metrics[f"share/{key}"] == pytest.approx(NEW_ROWS["truth"].mean(), abs=0.02)
    assert metrics[f"advantage/reward/{key}"] < -0.6 and "precision 100%" in caplog.text


def test_intervals_hold_the_truth_for_a_classifier_that_errs():
    rng, held = np.random.default_rng(0), []
    for share in np.tile([0.03, 0.3], 30):
        truth = rng.random(4000) < share
        margins = truth + rng.normal(-0.8, 0.5, len(truth))
        bands = accuracy.bands_of(margins[:400])
        drawn = accuracy.order_of_drawing(bands, rng)[:50]
        samples = {
            size: drawn[bands[drawn] == n] for n, size in enumerate(np.bincount(bands)) if size
        }
        strata = [accuracy.Stratum(k, k, margins[e] > 0, truth[e]) for k, e in samples.items()]
        measured = accuracy.accuracy_from(strata, True)
        true = {"share": truth.mean(), "precision": truth[margins > 0].mean()}
        true["recall"] = (margins > 0)[truth].mean()
        held += [e[1] <= true[k] <= e[2] for k in true if (e := measured[k])]
        assert measured["share"][2] - measured["share"][1] < 0.4
    assert np.mean(held) >= 0.95


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    out = tmp_path_factory.mktemp("teaching") / "out"
    unbraid.discover(ROWS, out=out, settings=FEW_AXES, define={"dots": r"r\."})
    return out


@pytest.fixture
def command(searched, tmp_path, monkeypatch, capfd, caplog):
    """The command, beside a copy of that folder. It returns all that is printed."""
    shutil.copytree(searched, tmp_path / "out")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(JUDGE)

    def command(*words, fails=False):
        monkeypatch.setattr("sys.argv", ["unbraid", *words])
        return printed_by_main(capfd, caplog, fails)

    return command


def test_a_folder_keeps_its_taught_axis_through_every_later_command(command, tmp_path):
    name = "../<b>quits"
    said = command("teach", "out", name, "--judge", "mine.py:quits", "--budget", "120")
    assert "(taught)" in said and "Corrected for its errors" in said
    page = (tmp_path / "out/report.html").read_text()
    assert "Precision 100%" in page and name not in page
    (tmp_path / "mine.py").unlink()
    (tmp_path / "out").rename("moved")
    before = unbraid.load_axes("moved").by_response[name]
    for flags in ([], ["--overwrite"]):
        assert "Corrected for" in command("discover", "--out", "moved", *flags)
        assert unbraid.load_axes("moved").by_response[name].equals(before)

    NEW_ROWS.write_ndjson("new.jsonl")
    assert "(taught; precision 100%" in command("apply", "moved", "new.jsonl", "--out", "applied")
    (file,) = (tmp_path / "moved/axes/taught").iterdir()
    said = command("discover", "new.jsonl", "--out", "other", "--define", f"q=taught:{file}")
    # The corrected share was of another table.
    assert "Precision 100%" in said and "Corrected for" not in said
    assert agreement(unbraid.load_axes("other"), "q") > 0.97
    assert "already" in command("teach", "moved", "dots", fails=True)


def test_a_person_labels_at_the_terminal_and_a_kill_loses_no_answer(command, monkeypatch):
    class Killed(io.StringIO):
        def readline(self):
            return super().readline() or pytest.exit("killed")

    monkeypatch.setattr("sys.stdin", Killed("y\nwhat\nn\nN\n"))
    with pytest.raises(pytest.exit.Exception):
        command("teach", "out", "quits")
    monkeypatch.setattr("sys.stdin", io.StringIO("s\nyes\nq\ny\n"))
    assert "quits? y(es)" in command("teach", "out", "quits")
    labels = reader_of(unbraid.load_axes("out")).labels
    assert [each["is_yes"] for each in labels] == [True, False, False, True]


def test_labels_come_from_a_file_by_text_or_by_id(command):
    rows = found().by_response.head(200).with_columns(label=pl.col("truth").cast(pl.String))
    for column in ("response", "sample_id"):
        rows.select(column, "label").write_csv("labels.csv", separator=";", include_bom=True)
        assert "on 200 labels" in command("teach", "out", column[:4], "--labels", "labels.csv")
        assert agreement(unbraid.load_axes("out"), column[:4]) > 0.95


def test_a_server_is_sent_what_was_said_and_is_not_needed_afterwards(command, tmp_path):
    def answer(question):
        if len(server.seen) % 10 == 0:
            return reply(None, "length")
        return "yes" if quits(*texts_in(question)) else "no"

    with serving(answer) as server:
        flags = ["teach", "out", "quits", "--description", "gives up", "--budget", "120"]
        flags += [
            "--judge-server",
            server.url,
            "--judge-model",
            "mock",
            "--set",
            "server.at_once=1",
        ]
        assert "Up to 120 requests" in command(*flags, "--dry-run") and not server.seen
        command(*flags)
    assert len(server.seen) == 120 and not any("reward" in each for each in server.questions)
    reader = reader_of(axes := unbraid.load_axes("out"))
    assert len(reader.labels) + reader.accuracy["labels"] == 108 and agreement(axes) > 0.95
    assert not any(b"127.0.0.1" in e.read_bytes() for e in tmp_path.rglob("*") if e.is_file())


def test_a_server_that_never_answers_is_given_up_early(command, tmp_path):
    with serving(lambda _: reply("<think>", "length")) as server:
        flags = ["--description", "x", "--judge-server", server.url, "--judge-model", "mock"]
        assert "raise server.most_tokens" in command("teach", "out", "q", *flags, fails=True)
    assert len(server.seen) <= 10 and not (tmp_path / "out/axes/taught").exists()


def test_an_encoder_knows_other_wordings_and_is_recorded_with_the_axis(tmp_path):
    name, unseen = "Xenova/all-MiniLM-L6-v2", ["I surrender, it is impossible.", "bal dir kux sen."]
    small = unbraid.discover(table(prompts=30, sentences=2), settings=FEW_AXES)
    saved = small.teach("quits", judge=quits, budget=80, encoder=name).save(tmp_path / "saved")
    reader = reader_of(unbraid.load_axes(saved))
    chances = reader.chances(pl.Series(unseen), {}).chances
    assert chances[0] > 5 * chances[1] and reader.encoder == name
    alone = reader.chances(pl.Series(unseen[:1]), {}).chances
    assert alone[0] == pytest.approx(chances[0], abs=1e-5)

    file = saved / "axes/found.json"
    file.write_text(file.read_text().replace(json.dumps(reader.encoder_digest), '"other"'))
    with pytest.raises(UserError, match="not the file that an axis was taught with"):
        unbraid.load_axes(saved).read(unseen)
    with pytest.raises(UserError, match="lacks tokenizer"):
        small.teach("quits", judge=quits, encoder=tmp_path)
