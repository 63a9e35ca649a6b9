import gzip
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from checkout import python
from support import CONFIG, ROOT

from unbraid.errors import UserError
from unbraid.model.backbone.text import encode_prompts
from unbraid.pipeline.stages import read_prompts as stage
from unbraid.reading import prompts as reading
from unbraid.reading import text_files
from unbraid.reading.prompts import Prompt, read_prompts
from unbraid.research.benchmark.small_llama import word_tokenizer
from unbraid.storage.tables import read_rows

FIRST = 'Café, "to go"; why?'
EXPECTED = [Prompt(FIRST, "default"), Prompt("two\nlines", "g")]
CLEAN = {
    "p.jsonl": json.dumps({"prompt": FIRST}, ensure_ascii=False)
    + '\n{"prompt": "two\\nlines", "group": "g"}\n',
    "p.csv": 'prompt,group\n"Café, ""to go""; why?",\n"two\nlines",g\n',
    "semicolons.csv": 'group;prompt\n;"Café, ""to go""; why?"\ng;"two\nlines"\n',
    "notes.tsv": f'a, b\tprompt\tgroup\n\t{FIRST}\n\t"two\nlines"\tg\n',
    "p.tsv": f'prompt\tgroup\n{FIRST}\n"two\nlines"\tg\n',
}
SAVED_AS = {
    "clean": str.encode,
    "marked": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "blank rows": lambda text: f"\n{text} \n\n".encode(),
    "utf-16 big end first": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "capitals": lambda text: text.replace("prompt", "Prompt").strip().encode(),
    "twice": lambda text: (text * 2).encode(),
}
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]


@pytest.fixture
def read(tmp_path):
    def read(name, data):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_prompts(tmp_path / name)

    return read


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("name", CLEAN)
def test_files_as_people_save_them(read, name, way):
    assert read(name, SAVED_AS[way](CLEAN[name])) == EXPECTED


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("bz2", "bz2"), ("zst", "zstd")])
def test_a_compressed_file_is_known_by_its_name(read, tmp_path, suffix, codec):
    with pa.output_stream(str(tmp_path / "packed"), codec) as stream:
        stream.write(CLEAN["p.csv"].encode("utf-16"))
    data = (tmp_path / "packed").read_bytes()
    assert read(f"p.csv.{suffix}", data) == EXPECTED
    with pytest.raises(UserError, match="not UTF-8 text"):
        read("p.csv", data)


def test_text_that_would_be_garbled_as_excels_is_refused(read):
    for garbled in ("Стих".encode("cp1251"), "it’s".encode() + b"\xff"):  # noqa: RUF001
        with pytest.raises(UserError, match="Save it as UTF-8"):
            read("p.txt", b"Write a poem.\n" + garbled)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32-be", "cp1252"])
@pytest.mark.parametrize("sampled", range(30, 38))
def test_the_encoding_of_a_long_file_is_that_of_its_start(read, monkeypatch, encoding, sampled):
    monkeypatch.setattr(text_files, "SAMPLED_BYTES", sampled)
    lines = [f"{n}€€€€€€" for n in range(9)]
    text = "\ufeff" * encoding.endswith("-be") + "\n".join(lines)
    assert [each.text for each in read("p.txt", text.encode(encoding))] == lines
    with pytest.raises(UserError, match="not UTF-8 text"):
        read("p.txt", b"plain\n" * 9 + b"caf\xe9 au lait")


@pytest.mark.parametrize("above", ["My prompts,\n,\n", "sep=,\n"])
def test_rows_above_the_headings_are_skipped_aloud(read, above, caplog):
    assert read("p.csv", above + CLEAN["p.csv"]) == EXPECTED
    assert "line 1 stands above the headings" in caplog.text


@pytest.mark.parametrize("name", ["p.txt", "p.csv"])
def test_a_lone_column_keeps_its_commas(read, name):
    found = read(name, ("prompt\n" if name == "p.csv" else "") + "a, b\u2028c \nd\n")
    assert [prompt.text for prompt in found] == ["a, b\u2028c", "d"]


@pytest.mark.parametrize("name", ["prompts", "p.txt"])
def test_json_lines_are_known_under_other_names(read, name):
    assert read(name, CLEAN["p.jsonl"]) == EXPECTED


def test_parquet_holds_prompts_or_messages(tmp_path):
    columns = {"Prompt": ["a", None, None], "messages": [None, CHAT, CHAT[1:]], "group": [1, 1, 2]}
    pq.write_table(pa.table(columns), tmp_path / "p.parquet")
    assert read_prompts(tmp_path / "p.parquet") == [
        Prompt("a", "1"),
        Prompt("system: Be brief.\n\nuser: Hi", "1", CHAT),
        Prompt("Hi", "2"),
    ]


def test_a_conversation_reaches_the_chat_template_turn_by_turn(tmp_path):
    lines = [{"messages": CHAT}, *({"prompt": text} for text in "abcde")]
    (tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, lines)))
    stage.run(tmp_path / "p.jsonl", tmp_path / "out", splits=CONFIG["prompts"], seed=0)
    (stored,) = (
        row["messages"] for row in read_rows(tmp_path / "out", "prompts") if row["messages"]
    )
    tokenizer = word_tokenizer(["system", "user"])
    with pytest.raises(UserError, match="no chat template"):
        encode_prompts(tokenizer, [json.loads(stored)])
    tokenizer.chat_template = "{% for m in messages %}{{ m.role + '\n' + m.content }}{% endfor %}"
    assert encode_prompts(tokenizer, [json.loads(stored)]) == [
        tokenizer.encode("system\nBe brief.user\nHi")
    ]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("p.jsonl", "\n", "holds no prompts"),
        ("p.jsonl", '{"prompt": "a"}\nhello', "line 2: not JSON"),
        ("p.jsonl", "7", "line 1: not an object"),
        ("p.jsonl", '{"words": "a"}', "Its keys are ['words']"),
        ("p.jsonl", '{"prompt": " "}', "holds text"),
        ("p.jsonl", '{"prompt": "\\ud83d"}', "half of a"),
        ("p.jsonl", '{"prompt": "a", "group": "all"}', "reserved"),
        ("p.jsonl", '{"prompt": "a"}\n{"prompt": "a ", "group": "g"}', "already in the group"),
        ("p.jsonl", '{"messages": ["a"]}', "must be a JSON list"),
        ("p.jsonl", json.dumps({"messages": CHAT[::-1]}), "End with the user's"),
        ("p.jsonl", json.dumps({"messages": CHAT, "prompt": "a"}), "Keep one"),
        ("p.txt", "詩を書いて。".encode("shift-jis"), "Save it as UTF-8"),
        ("p.txt", "no mark".encode("utf-16-le"), "Save it as UTF-8"),
        ("p.csv", "words\na", "no column is headed"),
        ("p.csv", "prompt,group\na,g\nb, c,g", "line 3: has 3 cells under 2"),
        ("p.csv", 'prompt,group\n"a,g\nb,g', "line 2: a double quote opens"),
        ("p.csv", "prompt,Prompt\na,b", "two 'prompt' columns"),
        ("p.parquet", "prompt", "not Parquet"),
        ("p.json", '[{"prompt": "a"},\n{"prompt": }]', "line 2: not JSON"),
        ("p.txt", '[\n{"prompt": "a"', "not JSON"),
        (
            "p.jsonl.gz",
            gzip.compress(b'{"prompt": "a"}' * 99, mtime=0)[:-12],
            "cut short",
        ),
        ("p.xlsx", b"PK\x03\x04\x14\x00", "workbook"),
        ("p.json", '[{"Question": "How many?", "Body": "Six."}]', "'{Body} {Question}'"),
        ("p.jsonl", '{"question": "a", "text": "b"}', "more than one column"),
        ("p.jsonl", '{"question": "Which?", "choices": ["a", "b"]}', "'{question} {choices}'"),
        ("p.jsonl", json.dumps({"messages": CHAT, "system": "Be long."}), "two system prompts"),
        ("p.jsonl", json.dumps({"prompt": [{"type": "image_url"}]}), "holds 'image_url'"),
    ],
)
def test_a_bad_file_gets_its_cause(read, name, data, message):
    with pytest.raises(UserError, match=re.escape(message)):
        read(name, data)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(text_files, "MOST_BYTES"), (reading, "MOST_PROMPTS"), (reading, "MOST_CHARACTERS")],
)
def test_limits_are_refused_and_never_cut_to(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(UserError, match=" over "):
        read("p.txt", "ab\ncd")


def test_check_prints_what_was_read_as_text(tmp_path):
    (tmp_path / "my prompts.txt").write_text("\x1b[2Ja\nb\n")
    where = {"folder": tmp_path, "path": ROOT / "src"}
    output = python("-m", "unbraid", "check", "my prompts.txt", **where)
    assert "prompts: 2," in output and "too few" in output and r"'\x1b[2Ja'" in output
    assert "cannot be read" in python("-m", "unbraid", "check", "no.csv", fails=True, **where)


def test_a_code_fence_around_a_table_is_not_a_prompt(tmp_path):
    (tmp_path / "p.csv").write_text("```csv\nprompt\nHi\n```\n")
    assert [prompt.text for prompt in read_prompts(tmp_path / "p.csv")] == ["Hi"]


def test_groups_that_look_alike_are_joined_or_pointed_out(tmp_path, caplog):
    (tmp_path / "p.csv").write_text("prompt,group\na,caf\xe9\nb,cafe\u0301\nc,Caf\xe9\n", "utf-8")
    assert len({prompt.group for prompt in read_prompts(tmp_path / "p.csv")}) == 2
    assert "are two groups" in caplog.text
