from pathlib import Path

import pyarrow.parquet as pq
import pytest

from unbraid.errors import UserError
from unbraid.storage import tables

ROWS = [{"sample_id": "a", "label": ["heap"]}, {"sample_id": "b", "label": []}]


@pytest.fixture
def path(tmp_path):
    tables.write_table(tmp_path / "labels.parquet", "labels", ROWS, {"seed": 3})
    return tmp_path / "labels.parquet"


def test_a_table_says_what_made_it(path):
    assert tables.read_rows(path, "labels") == ROWS
    stamp = pq.read_schema(path).metadata[b"unbraid"].decode()
    assert all(part in stamp for part in ('"format_version": 3', "package_version", '"seed": 3'))


def test_a_table_from_before_a_column_was_added_opens_with_it_empty():
    rows = tables.read_rows(Path(__file__).parents[1] / "stored" / "clusters.parquet", "clusters")
    assert [(row["group"], row["codes"], row["conditional_entropy"]) for row in rows] == [
        ("grid", 3, None),
        ("sort", 5, None),
        ("sum", 3, None),
    ]


def test_the_wrong_table_is_refused(path):
    with pytest.raises(UserError, match="not unbraid's samples file"):
        tables.read_rows(path, "samples")


def test_a_truncated_table_is_refused(path):
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match="cut short"):
        tables.read_rows(path, "labels")


def test_a_newer_format_is_refused(path, monkeypatch):
    monkeypatch.setattr(tables, "FORMAT_VERSION", 0)
    with pytest.raises(UserError, match="Upgrade unbraid"):
        tables.read_rows(path, "labels")
