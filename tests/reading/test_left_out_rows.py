"""Rows that are no responses: a line that is still being written, and a spreadsheet's totals."""

import json
import shutil
import zlib

import pandas as pd
import pyarrow as pa
import pytest

from unbraid.errors import UserError
from unbraid.library.input_copies import continues
from unbraid.reading import text_files
from unbraid.reading.formats import HALF_WRITTEN
from unbraid.reading.responses import ResponseTable
from unbraid.reading.totals import TOTALS

ROW = {"prompt": "p", "response": "é€😀\x01", "ok": True, "r": [-1.5e-7, None]}
LINE = json.dumps(ROW, ensure_ascii=False).encode() + b"\n"


def table(path):
    return ResponseTable(path, None, None, [])


def test_a_last_line_is_counted_wherever_it_is_cut(tmp_path):
    for end in range(1, len(LINE) - 1):
        (tmp_path / "1.jsonl").write_bytes(LINE + LINE[:end])
        found = table(tmp_path)
        assert [each.text for each in found.responses()] == [ROW["response"]], end
        assert found.left_out == {HALF_WRITTEN: 1}, end


@pytest.mark.parametrize("codec", ["gz", "zst"])
@pytest.mark.parametrize("rest", [b"", LINE[:31]])
def test_an_unfinished_compressed_file_gives_its_whole_lines(tmp_path, monkeypatch, codec, rest):
    monkeypatch.setattr(text_files, "BYTES_AT_ONCE", 200)
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, {"gz": "gzip", "zst": "zstd"}[codec]) as stream:
        stream.write(LINE * 9 + rest)
        stream.flush()
        flushed = sink.tell()
    (tmp_path / f"1.jsonl.{codec}").write_bytes(sink.getvalue().to_pybytes()[:flushed])
    found = table(tmp_path)
    assert (found.size, found.left_out) == (9, {HALF_WRITTEN: 1})


def test_a_line_that_is_completed_later_is_growth_and_is_read(tmp_path):
    packer = zlib.compressobj(wbits=31)
    (tmp_path / "1.jsonl").write_bytes(LINE)
    file = tmp_path / "2.jsonl.gz"
    file.write_bytes(packer.compress(LINE[:20]) + packer.flush(zlib.Z_SYNC_FLUSH))
    before = shutil.copytree(tmp_path, tmp_path / ".copy")
    assert table(tmp_path).size == 1
    file.write_bytes(file.read_bytes() + packer.compress(LINE[20:]) + packer.flush())
    assert continues(tmp_path, before, may_be_rewound=False)
    assert (table(tmp_path).size, table(tmp_path).left_out) == (2, {})


@pytest.mark.parametrize(
    "rest", [LINE[:20] + b"\n\n" + LINE, b'{"prompt": "p" "response": "a"}', b"Killed"]
)
def test_a_line_that_is_broken_in_another_way_is_refused(tmp_path, rest):
    (tmp_path / "1.jsonl").write_bytes(LINE + rest)
    with pytest.raises(UserError, match="line 2: not JSON"):
        table(tmp_path)


FIRST = ["Why?,a,10,0.5", "Why?,b,10,1", "Why?,c,10,0.25"]
SECOND = ["How?,d,20,0", "How?,e,20,1", "How?,f,20,1"]


def sheet(tmp_path, lines):
    (tmp_path / "t.csv").write_text("\n".join(["prompt,response,step,reward", *lines]))
    return tmp_path / "t.csv"


@pytest.mark.parametrize(
    "totals",
    [
        ["Total,,90,3.75"],
        ["Grand Total:,,,"],
        ['Gesamt,,90,"3,75"'],
        ["Yhteensä,,90,3.75"],
        ["Keskiarvo,,,0.63"],
        [",,90,3.75"],
        [",Average,15,62.5%"],
        [",,Sum,3.75"],
        ["Total,6,90,3.75"],
        ["Sum,-,90,3.75", "Average,#DIV/0!,15,0.625", "Spread,,5,0.4"],
    ],
)
def test_totals_at_the_end_are_left_out(tmp_path, totals):
    found = table(sheet(tmp_path, [*FIRST, *SECOND, *totals]))
    assert [each.text for each in found.responses()] == list("abcdef")
    assert found.left_out == {TOTALS: len(totals)}


@pytest.mark.parametrize(
    "lines",
    [
        [*FIRST, "Why? Total,,,1.75", *SECOND, "How? Total,,,2"],
        [*FIRST, ",,10 Average,0.58", *SECOND, "Subtotal,,60,2"],
        ["Total,,90,3.75", "Mean,,15,0.625", *FIRST, *SECOND],
    ],
)
def test_subtotals_and_totals_at_the_top_are_left_out(tmp_path, lines):
    found = table(sheet(tmp_path, lines))
    assert (found.size, found.left_out) == (6, {TOTALS: 2})


def test_a_total_survives_no_export(tmp_path):
    frame = pd.read_csv(sheet(tmp_path, [*FIRST, *SECOND, "Total,,90,3.75"]))
    frame.to_parquet(tmp_path / "t.parquet")
    frame.fillna("").to_json(tmp_path / "t.json", orient="records")
    for name in ("t.parquet", "t.json"):
        assert table(tmp_path / name).left_out == {TOTALS: 1}


@pytest.mark.parametrize(
    "lines",
    [
        [*FIRST, *SECOND, "How?,,15,0.625"],
        [*FIRST, *SECOND, "Find the sum,,20,0"],
        [*FIRST, "Say nothing,,10,1", *SECOND],
        [*FIRST, "Sum,7,20,1", "Sum,seven,20,1", "Sum,,20,0"],
        [*FIRST, "Average,,20,0", *SECOND],
        ["t1,a,1,0", "t2,a,1,0", "t3,a,1,0", "t4,,1,0"],
        ["t1,a,0,0", "t2,a,1,1", "t3,a,2,0.5", "t4,,3,0.5"],
    ],
)
def test_an_empty_response_to_a_real_prompt_stays(tmp_path, lines):
    assert table(sheet(tmp_path, lines)).size == len(lines)
