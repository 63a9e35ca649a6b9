"""Make a run's generations small enough to publish, with every row and all that scoring needs.

    python experiments/pack_generations.py results/full/generations.parquet \\
        results/published/full/generations.parquet

Token ids and `z` are left out. Sorting by prompt puts equal responses near each other, and one
dictionary for the whole table stores each text once.
"""

import sys
from pathlib import Path

import pyarrow.parquet as pq

ORDER = ["group", "prompt", "variant", "seed", "kind", "draw"]
LEFT_OUT = ["response_ids", "z"]
LARGEST_PAGE = 2**26


def pack(source: Path, out: Path) -> None:
    columns = [name for name in pq.read_schema(source).names if name not in LEFT_OUT]
    table = pq.read_table(source, columns=columns)
    table = table.sort_by([(name, "ascending") for name in ORDER]).combine_chunks()
    pq.write_table(
        table,
        out,
        compression="brotli",
        compression_level=11,
        row_group_size=len(table),
        max_rows_per_page=len(table),
        write_batch_size=len(table),
        data_page_size=LARGEST_PAGE,
        dictionary_pagesize_limit=LARGEST_PAGE,
    )


if __name__ == "__main__":
    pack(*map(Path, sys.argv[1:]))
