"""Run one benchmark on some tables, and replace those tables' rows in its CSV file.

    python -m benchmarks.teaching taught TABLE.parquet ... --methods words encoder --out FOLDER
    python -m benchmarks.teaching planted TABLE.parquet ... --out FOLDER

`benchmarks/strategies/labelled.py` has the format of a labelled table. SetFit needs envs/peers.txt.
"""

import argparse
import logging
from importlib import import_module
from pathlib import Path

import polars as pl

# For each benchmark: its module, which has a function of the same name.
MODULES = {"taught": "learning", "judged": "real_judge"}
MODULES |= dict.fromkeys(["planted", "unchanged", "thinned", "cost"], "unusual")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=MODULES)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--methods", nargs="+", default=["words"])
    parser.add_argument("--wordings", type=Path, help="a further behaviour to plant, one to a line")
    parser.add_argument(
        "--judge", nargs=3, metavar=("URL", "MODEL", "FOLDER"), help="and its cache"
    )
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    logging.getLogger("unbraid").setLevel(logging.ERROR)
    module = import_module(f".{MODULES[arguments.benchmark]}", __package__)
    file = arguments.out / f"{arguments.benchmark}.csv"
    for table in arguments.tables:
        for method in arguments.methods:
            found = getattr(module, arguments.benchmark)(pl.read_parquet(table), method, arguments)
            keys = {"table": table.stem, "method": method}
            rows = pl.DataFrame([keys | row for row in found], infer_schema_length=None)
            print(
                *keys.values(),
                rows.select(pl.selectors.float().mean().round(3)).to_dicts(),
                flush=True,
            )
            earlier = (
                [pl.read_csv(file, infer_schema_length=None).remove(**keys)]
                if file.exists()
                else []
            )
            rows = pl.concat([*earlier, rows], how="diagonal_relaxed")
            arguments.out.mkdir(parents=True, exist_ok=True)
            rows.sort(*keys, maintain_order=True).write_csv(file, float_precision=3)


if __name__ == "__main__":
    main()
