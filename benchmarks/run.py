"""`make bench`: prints the tables of docs/results.md. Name some parts to run only those."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import axes
import guiding
import memory
import products
import scaling
import speed
import torch
import transformers

PARTS = ["small", "smollm2", "vllm", "memory", "scaling", "7b", "products", "axes", "null"]


def table(headings: str, rows: Iterable[str]) -> None:
    print(f"\n| {headings} |\n|{'---|' * (headings.count('|') + 1)}", flush=True)
    for row in rows:
        print(row, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; vllm goes with smollm2")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--table", type=Path, action="append", default=[], help="more for null")
    parser.add_argument("--run", type=Path, help="a finished guided run, to measure only its costs")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    parts = arguments.parts or ([] if arguments.run else PARTS)
    torch.set_num_threads(arguments.threads)
    rates = "model | work | plain, tokens/s | unbraid, tokens/s | ratio | peak GFLOP/s"
    if "small" in parts:
        table(rates, speed.measure(speed.small(), with_vllm=False))
    if "smollm2" in parts:
        table(rates, speed.measure(speed.smollm2(), with_vllm="vllm" in parts))
    if arguments.run:
        table("work | unbraid | against | its figure | ratio", guiding.measure(arguments.run))
    if "memory" in parts:
        table("unbraid with | plain, MB | unbraid, MB | ratio", memory.measure())
    if "scaling" in parts:
        rows = scaling.ten_times_the_samples(arguments.threads)
        table("stage | seconds | ratio | peak MB | ratio", rows)
    if "7b" in parts:
        print(f"\n{scaling.features_of_a_7b_model()}")
    if "products" in parts:
        table("MKL | oneDNN's speed, as a multiple", products.measure())
    if "axes" in parts:
        table("responses | seconds | ratio | peak MB | axes | agreement", axes.scaling())
    if "null" in parts:
        table("found after shuffling | within prompts | across them", axes.null(arguments.table))


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    main()
