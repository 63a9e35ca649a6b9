"""Makes the table that `unbraid example` names: two small models answer python_tasks.csv.

python examples/example_table.py WORK_FOLDER src/unbraid/example.parquet
"""

import ast
import sys
from pathlib import Path

import polars as pl

import unbraid

PROMPTS = Path(__file__).with_name("python_tasks.csv")
MODELS = {
    "135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "360M": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
SETTINGS = {
    "sample": {
        "per_prompt": 4,
        "max_new_tokens": 160,
        "prefill": "```python\ndef",
        "stop": ["\n```", "\n\n#", "\n\nprint", "\n\nif", "\n\ndef"],
    },
    "discover": {"use_model": False},
}


def parses(code: str) -> bool:
    try:
        ast.parse(code)
    except (SyntaxError, ValueError):
        return False
    return True


def functions_by(size: str, work: Path) -> pl.DataFrame:
    folder = unbraid.run(
        PROMPTS, model=MODELS[size], out=work / size, settings=SETTINGS | {"run": []}
    )
    samples = pl.read_parquet(folder / "samples.parquet").sort("prompt", "sample_id")
    return samples.select(
        "prompt", "finished", response="def" + pl.col("response"), model=pl.lit(size)
    )


if __name__ == "__main__":
    work, out = map(Path, sys.argv[1:])
    table = pl.concat(functions_by(size, work) for size in MODELS)
    table = table.with_columns(parses=pl.Series(map(parses, table["response"])))
    table.select("prompt", "response", "model", "parses", "finished").write_parquet(
        out, compression_level=19
    )
