import re
from collections import Counter

import pytest
from support import CONFIG

from unbraid.errors import UserError
from unbraid.prompts.json_lines import read_prompts
from unbraid.prompts.splits import split_prompts

CLEAN = '{"prompt": "Café?\u2028"}\n{"prompt": "b", "group": "g"}\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n \r\n").encode(),
        CLEAN.replace("prompt", "Prompt").strip().encode(),
        (CLEAN * 2).encode(),
    ],
)
def test_files_as_people_save_them(data, tmp_path):
    (tmp_path / "p.jsonl").write_bytes(data)
    assert read_prompts(tmp_path / "p.jsonl") == {"default": ["Café?\u2028"], "g": ["b"]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n", "holds no prompts"),
        (b'{"prompt": "a"}\nhello', "line 2: not JSON"),
        (b'["a"]', "line 1: not an object"),
        (b'{"text": "a"}', "Its keys are ['text']"),
        (b'{"prompt": " "}', "holds text"),
        (b'{"prompt": "caf\xe9"}', "Save it as UTF-8"),
        (b'{"prompt": "\\ud83d"}', "half of a"),
        (b'{"prompt": "a", "group": "all"}', "reserved"),
        (b'{"prompt": "a"}\n{"prompt": "a", "group": "g"}', "already in the group"),
    ],
)
def test_a_bad_file_gets_its_cause(data, message, tmp_path):
    (tmp_path / "p.jsonl").write_bytes(data)
    with pytest.raises(UserError, match=re.escape(message)):
        read_prompts(tmp_path / "p.jsonl")


@pytest.mark.parametrize(
    ("count", "sizes"), [(6, (2, 2, 2)), (100, (70, 10, 20)), (3000, (2600, 200, 200))]
)
def test_splits_are_disjoint_whole_and_blind_to_order(count, sizes):
    prompts = [f"prompt {number}" for number in range(count)]
    rows = split_prompts({"g": prompts}, CONFIG["prompts"], seed=0)
    assert sorted(row["prompt"] for row in rows) == sorted(prompts)
    counts = Counter(row["split"] for row in rows)
    assert (counts["train"], counts["validation"], counts["test"]) == sizes
    assert rows == split_prompts({"g": prompts[::-1]}, CONFIG["prompts"], seed=0)
    assert rows != split_prompts({"g": prompts}, CONFIG["prompts"], seed=1)


def test_too_few_prompts_are_refused():
    with pytest.raises(UserError, match="'g' has 5 distinct prompts"):
        split_prompts({"g": list("abcde")}, CONFIG["prompts"], seed=0)
